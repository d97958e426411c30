//! Top N: `row_number() OVER (…)`, and the condition that limits it.

use std::ops::ControlFlow;

use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use datafusion_sql::sqlparser::ast::{
    Expr, Function, Select, Spanned, WindowType, visit_expressions,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::storable_parts;
use super::deduplicate::refuse_mixed;
use super::error::{Result, SqlError, refuse, unsupported};
use super::function::{arguments_of, name_of};
use super::query::{direction, sortable};
use super::relation::{Output, RANK, RANKED_WINDOW, Ranked, Relation, Step, Widened};
use super::scalar::Binder;
use super::window_call::{self, WindowCall};
use crate::operators::Grouping;
use crate::runtime::Mode;
use crate::sql::expression::{Built, EventTime, Typed, window};

pub const TOP_N: &str = "select row_number() OVER (PARTITION BY … ORDER BY …) AS rank in a \
                         subquery, and keep WHERE rank <= 10; or write QUALIFY rank <= 10";

/// What follows `OVER`.
#[derive(PartialEq)]
pub struct Ranking {
    window: Option<WindowCall>,
    keys: Vec<Typed>,
    order: Vec<(Typed, SortOptions)>,
}

/// The rows that a [`Ranking`] keeps: the input's columns, a window if it made one, then the rank.
pub struct RankedRows {
    pub relation: Relation,
    /// The event time that closes a partition, if it is one of the input's.
    time: Option<Typed>,
    mode: Mode,
}

impl Binder<'_> {
    /// Binds the ranking ahead of its turn if it makes a window, which earlier columns may select.
    pub fn rank_first(&mut self, select: &Select) -> Result<()> {
        let is_window =
            |key: &Expr| matches!(key, Expr::Function(call) if window_call::is_window(call));
        // Boxed, because the search recurses as deep as the syntax goes.
        let mut bind = |expr: &Expr| match expr {
            Expr::Function(call @ Function { over: Some(WindowType::WindowSpec(clauses)), .. })
                if self.groups.is_none() && clauses.partition_by.iter().any(is_window) =>
            {
                ControlFlow::Break(Box::new(self.rank(call)))
            }
            _ => ControlFlow::Continue(()),
        };
        let found = visit_expressions(&select.projection, &mut bind).break_value();
        let found = found.or_else(|| visit_expressions(&select.qualify, &mut bind).break_value());
        found.map_or(Ok(()), |bound| bound.map(drop))
    }

    /// A call with `OVER`.
    pub fn rank(&mut self, function: &Function) -> Result<Typed> {
        let span = function.name.span();
        let clauses = match &function.over {
            Some(WindowType::WindowSpec(clauses))
                if name_of(function) == "row_number"
                    && arguments_of(function)?.is_empty()
                    && function.filter.is_none()
                    && clauses.window_name.is_none()
                    && clauses.window_frame.is_none() =>
            {
                clauses
            }
            _ => {
                let advice = format!("aggregate with GROUP BY window(…); for the top N, {TOP_N}");
                return unsupported(span, "this use of OVER", &advice);
            }
        };
        if !self.may_rank {
            return refuse(span, "row_number cannot be used here", TOP_N);
        } else if clauses.order_by.is_empty() {
            return refuse(span, "row_number needs an ORDER BY", TOP_N);
        }
        self.may_rank = false;
        let mut ranking = Ranking { window: None, keys: Vec::new(), order: Vec::new() };
        for key in &clauses.partition_by {
            match key {
                Expr::Function(call) if self.groups.is_none() && window_call::is_window(call) => {
                    let call = WindowCall::bind(call, self.scope)?;
                    if call.gap.is_some() || ranking.window.replace(call).is_some() {
                        let advice = "group by it in a view, and rank that view's rows";
                        return unsupported(key.span(), "a session or second window here", advice);
                    }
                }
                _ => ranking.keys.push(self.bind(key)?),
            }
        }
        for key in &clauses.order_by {
            let value = sortable(&self.bind(&key.expr)?);
            ranking
                .order
                .push((value.map_err(|r| SqlError::at(key.expr.span(), r))?, direction(key)));
        }
        self.may_rank = true;
        if self.ranking.as_ref().is_some_and(|(known, _)| *known != ranking) {
            let advice = "put one in a view, and rank that view's rows";
            return refuse(span, "a SELECT can have only one row_number", advice);
        }
        self.ranking.get_or_insert((ranking, span));
        Ok(Typed::column(RANK, "row_number()", DataType::Int32, EventTime::No))
    }
}

impl Ranking {
    /// The window that `call` stands for, if the rows are partitioned by it.
    pub fn window_for(&self, call: &WindowCall) -> Option<Typed> {
        let value = Typed::column(RANKED_WINDOW, "window", window::data_type(), EventTime::No);
        (self.window.as_ref() == Some(call)).then(|| call.mark(value))
    }

    pub fn apply(self, input: Relation, mode: Mode, span: Span) -> Result<RankedRows> {
        let times = self.keys.iter().filter(|_| mode != Mode::Complete).map(window::event_time_of);
        let instant = times.collect::<Result<Vec<_>, _>>()?.into_iter().flatten().next();
        let (grouping, time, names) = match (&self.window, instant) {
            (Some(call), _) => {
                (call.grouping, Some(call.time.clone()), &["window.start", "window.end"][..])
            }
            (None, Some(time)) => (Grouping::Instant, Some(time), &["event time"][..]),
            (None, None) => (Grouping::Whole, None, &[][..]),
        };
        let event_time = time.as_ref().filter(|_| mode != Mode::Complete).map(|t| t.event_time);
        let event_time = event_time.unwrap_or_default();
        refuse_mixed(event_time, span)?;
        let instant = time.clone().filter(|_| grouping == Grouping::Instant);

        let originals = input.outputs();
        let mut input = Widened::new(input);
        let mut keys = Vec::new();
        for key in self.keys.iter().filter(|key| Some(*key) != instant.as_ref()) {
            keys.extend(storable_parts(key, "a key")?.iter().map(|part| input.position(part)));
        }
        let order =
            self.order.iter().map(|(key, options)| (input.position(key), *options)).collect();
        let time = time.map(|time| input.position(&time));
        // A column that is the group's time or a key is not stored again with each row.
        let place = |position: usize| match keys.iter().position(|key| *key == position) {
            _ if instant.is_some() && time == Some(position) => 0,
            Some(key) => names.len() + key,
            None => names.len() + keys.len() + position,
        };
        let outputs = originals
            .into_iter()
            .map(|column| Ok(Output { value: input.stored(&column.value, place)?, ..column }));
        let mut outputs: Vec<_> = outputs.collect::<Result<_>>()?;
        let input = input.finish()?;

        let named =
            |name: &str, value: &Typed| Output { name: name.into(), span, value: value.clone() };
        let times = names.iter().zip(time.iter().cycle());
        let mut columns: Vec<_> =
            times.map(|(name, t)| named(name, &input.columns[*t].value)).collect();
        columns.extend(keys.iter().map(|key| input.columns[*key].clone()));
        columns.extend(input.outputs());
        columns.push(named("row_number()", &Typed::constant(0)));
        let watermarked = event_time != EventTime::No;
        let step = Ranked { input, grouping, time, watermarked, keys, order, limit: None, span };
        let ranked = Relation::new(Step::TopN(step), &columns)?;
        if self.window.is_some() {
            let [start, end] = [0, 1].map(|position| ranked.columns[position].value.clone());
            outputs.push(named("window", &window::from_bounds(start, end)?));
        }
        outputs.push(ranked.columns[columns.len() - 1].clone());
        Ok(RankedRows { relation: ranked.project(outputs)?, time: instant, mode })
    }
}

impl RankedRows {
    /// A value that was bound before the ranking, over its rows. These come out when their partition
    /// closes, by when any other event time may be behind the watermark.
    pub fn resolve(&self, value: &Typed) -> Built {
        let keeps_time = value.uses(RANKED_WINDOW) && self.mode != Mode::Complete
            || self.time.is_some() && window::event_time_of(value)? == self.time;
        let last = self.relation.columns.len() - 1;
        let value = value.renumbered(|column| match column {
            RANK => last,
            RANKED_WINDOW => last - 1,
            other => other,
        })?;
        Ok(if keeps_time { value } else { value.timeless() })
    }
}

/// `relation` with only the first `limit` rows of each partition, if `column` is their rank.
pub fn limited(relation: &Relation, column: usize, limit: i64) -> Result<Option<Relation>> {
    let step = match &*relation.step {
        Step::Project { input, values } => {
            let Some(column) = values.get(column).and_then(Typed::as_column) else {
                return Ok(None);
            };
            limited(input, column, limit)?
                .map(|input| Step::Project { input, values: values.clone() })
        }
        Step::Filter { input, predicate } => limited(input, column, limit)?
            .map(|input| Step::Filter { input, predicate: predicate.clone() }),
        Step::TopN(step) if column == relation.columns.len() - 1 => {
            // The condition itself stays, and removes the first row if it has to.
            let limit = limit.clamp(1, i32::MAX.into()) as usize;
            let limit = Some(step.limit.map_or(limit, |known| known.min(limit)));
            Some(Step::TopN(Ranked { limit, ..step.clone() }))
        }
        _ => None,
    };
    step.map(|step| Relation::new(step, &relation.columns)).transpose()
}
