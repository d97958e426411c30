//! Queries: `WITH`, `UNION`, `ORDER BY` and `LIMIT`.

use arrow::compute::SortOptions;
use datafusion_sql::sqlparser::ast::{
    Expr, LimitClause, OrderByExpr, OrderByKind, OrderBySort, Query, SetExpr, SetOperator,
    SetQuantifier, Spanned,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::storable;
use super::error::{Result, SqlError, refuse, unsupported};
use super::from::column_names;
use super::relation::{Output, Relation, Sorting, Step, Widened};
use super::scalar::{Binder, SEE_REFERENCE};
use super::scope::Scope;
use super::select::{Selection, bind_reference};
use super::{Planner, deduplicate};
use crate::sql::expression::types::require_common_type;
use crate::sql::expression::{Built, EventTime, Typed, cast, logic, window};

impl Planner<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Relation> {
        let span = first_word(&query.body);
        if query.fetch.is_some() || !query.locks.is_empty() || query.for_clause.is_some() {
            return unsupported(span, "FETCH or FOR after a query", "use LIMIT");
        }
        let outer_names = self.named.len();
        if let Some(with) = &query.with {
            if with.recursive {
                return unsupported(with.with_token.0.span, "WITH RECURSIVE", SEE_REFERENCE);
            }
            for definition in &with.cte_tables {
                let relation =
                    self.query(&definition.query)?.renamed(&column_names(&definition.alias))?;
                self.named.push((definition.alias.name.value.clone(), relation));
            }
        }
        let order = match query.order_by.as_ref().map(|order| &order.kind) {
            None => &[][..],
            Some(OrderByKind::Expressions(order)) => order,
            Some(OrderByKind::All(_)) => {
                return unsupported(span, "ORDER BY ALL", "list the columns");
            }
        };
        let selection = match &*query.body {
            SetExpr::Select(select) => self.select(select, order)?,
            other => Selection::of_all(self.body(other)?, order)?,
        };
        self.named.truncate(outer_names);
        sort(selection, order, query.limit_clause.as_ref())
    }

    fn body(&mut self, body: &SetExpr) -> Result<Relation> {
        let span = first_word(body);
        match body {
            SetExpr::Select(select) => sort(self.select(select, &[])?, &[], None),
            SetExpr::Query(query) => self.query(query),
            SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, .. } => {
                let merged = self.union(body)?;
                match set_quantifier {
                    SetQuantifier::All => Ok(merged),
                    SetQuantifier::None | SetQuantifier::Distinct => {
                        deduplicate::distinct(merged, self.settings.mode, span)
                    }
                    _ => unsupported(span, "UNION BY NAME", "list the columns in the same order"),
                }
            }
            SetExpr::SetOperation { op, right, .. } => {
                unsupported(first_word(right), &op.to_string(), "streams combine with UNION")
            }
            _ => unsupported(body.span(), "this form of query", "write a SELECT"),
        }
    }

    /// Takes in the chain of `UNION ALL`s to the left, as one step.
    fn union(&mut self, mut chain: &SetExpr) -> Result<Relation> {
        let mut branches = Vec::new();
        while let SetExpr::SetOperation { op: SetOperator::Union, set_quantifier, left, right } =
            chain
            && (branches.is_empty() || *set_quantifier == SetQuantifier::All)
        {
            branches.push(&**right);
            chain = left;
        }
        let mut inputs = vec![self.body(chain)?];
        let mut columns = inputs[0].outputs();
        for branch in branches.into_iter().rev() {
            let input = self.body(branch)?;
            widen_types(&mut columns, &input, first_word(branch))?;
            inputs.push(input);
        }
        let inputs: Vec<_> =
            inputs.into_iter().map(|input| conform(input, &columns)).collect::<Result<_>>()?;
        for (position, column) in columns.iter_mut().enumerate() {
            let times = inputs.iter().map(|input| input.columns[position].value.event_time);
            column.value.event_time = times.reduce(merge_event_times).unwrap_or_default();
            let origin = inputs[0].columns[position].value.origin;
            let is_shared =
                inputs.iter().all(|input| input.columns[position].value.origin == origin);
            column.value.origin = origin.filter(|_| is_shared);
        }
        Relation::new(Step::Union { inputs }, &columns)
    }
}

fn first_word(mut body: &SetExpr) -> Span {
    loop {
        body = match body {
            SetExpr::Select(select) => return select.select_token.0.span,
            SetExpr::Query(query) => &query.body,
            SetExpr::SetOperation { left, .. } => left,
            _ => return Span::empty(),
        };
    }
}

/// Gives each of a union's `columns` a type that also holds the values of `input`.
fn widen_types(columns: &mut [Output], input: &Relation, span: Span) -> Result<()> {
    if input.columns.len() != columns.len() {
        let (first, this) = (columns.len(), input.columns.len());
        let problem =
            format!("the first input of the union has {first} columns, and this has {this}");
        return refuse(span, problem, "select the same columns, in the same order");
    }
    for (column, other) in columns.iter_mut().zip(input.columns.iter()) {
        let common = require_common_type(&column.value.data_type, &other.value.data_type);
        column.value.data_type = common.map_err(|refusal| SqlError::at(other.span, refusal))?;
    }
    Ok(())
}

fn conform(input: Relation, columns: &[Output]) -> Result<Relation> {
    let outputs = input.outputs().into_iter().zip(columns).map(|(own, wanted)| {
        Ok(Output { value: cast(own.value, &wanted.value.data_type)?, ..wanted.clone() })
    });
    let outputs = outputs.collect::<Result<_>>()?;
    input.project(outputs)
}

/// As in Spark, a union takes its delay from its first input.
fn merge_event_times(first: EventTime, second: EventTime) -> EventTime {
    match (first, second) {
        (EventTime::Watermarked(_), EventTime::Watermarked(_)) | (EventTime::No, EventTime::No) => {
            first
        }
        _ => EventTime::Mixed,
    }
}

impl Selection {
    /// Every column of `input`, ordered by expressions over those columns.
    pub fn of_all(input: Relation, order: &[OrderByExpr]) -> Result<Self> {
        let (scope, outputs) = (Scope::of(&input, None, 0), input.outputs());
        let mut binder = Binder::new(&scope);
        let keys = order.iter().map(|key| bind_reference(&mut binder, &key.expr, &outputs));
        Ok(Self { sort_keys: keys.collect::<Result<_>>()?, input, outputs })
    }
}

fn sort(
    selection: Selection,
    order: &[OrderByExpr],
    cut: Option<&LimitClause>,
) -> Result<Relation> {
    let Selection { input, mut outputs, sort_keys } = selection;
    let (limit, offset) = match cut {
        None => (None, None),
        Some(LimitClause::LimitOffset { limit_by, .. }) if !limit_by.is_empty() => {
            return unsupported(limit_by[0].span(), "LIMIT BY", "use a plain LIMIT");
        }
        Some(LimitClause::LimitOffset { limit, offset, .. }) => {
            (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
        }
        Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
    };
    let Some(first) = order.first().map(|key| &key.expr).or(limit).or(offset) else {
        return input.project(outputs);
    };
    // The keys are computed beside the result's columns, and left behind after the sort.
    let visible = outputs.len();
    let positions = sort_keys.into_iter().map(|key| {
        outputs.iter().position(|output| output.value == key).unwrap_or_else(|| {
            outputs.push(Output::unnamed(key, first.span()));
            outputs.len() - 1
        })
    });
    let positions: Vec<_> = positions.collect();
    let input = input.project(outputs)?;
    let keys = positions.iter().map(|position| sortable(&input.columns[*position].value));
    let keys: Vec<_> = keys.collect::<Result<_, _>>().map_err(|r| SqlError::at(first.span(), r))?;
    let mut input = Widened::new(input);
    let order =
        keys.iter().zip(order).map(|(key, written)| (input.position(key), direction(written)));
    let (order, input) = (order.collect(), input.finish()?);
    let columns = input.outputs();
    let (skip, limit) = (offset.map(row_count).transpose()?, limit.map(row_count).transpose()?);
    let sorting = Sorting { input, order, skip: skip.unwrap_or(0), limit, span: first.span() };
    Relation::new(Step::Sort(sorting), &columns)?.project(columns[..visible].to_vec())
}

pub fn sortable(key: &Typed) -> Built {
    if window::is_window(key) {
        return window::bound(key, window::Bound::Start);
    }
    logic::comparable(storable(key.clone(), "a key of ORDER BY")?)
}

/// To Spark, NULL is the lowest value.
pub fn direction(key: &OrderByExpr) -> SortOptions {
    let descending = key.options.sort == Some(OrderBySort::Desc);
    SortOptions { descending, nulls_first: key.options.nulls_first.unwrap_or(!descending) }
}

fn row_count(expr: &Expr) -> Result<usize> {
    let count = Binder::new(&Scope::default()).bind(expr)?.as_integer();
    match count.and_then(|count| usize::try_from(count).ok()) {
        Some(count) => Ok(count),
        None => {
            refuse(expr.span(), "this is not a number of rows", "write a whole number, 0 or more")
        }
    }
}
