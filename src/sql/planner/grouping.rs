//! `GROUP BY`: its window, its keys, and the aggregates asked of its groups.

use datafusion_sql::sqlparser::ast::{Expr, Function, Ident, Spanned};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::{BoundAggregate, storable_parts};
use super::error::{Result, SqlError, refuse};
use super::is_named;
use super::relation::{Aggregation, NOW, Output, Relation, Step, Widened};
use super::scalar::{Binder, path_of};
use super::scope::{Scope, path_span};
use super::window_call::{self, WindowCall};
use crate::operators::Grouping;
use crate::runtime::Mode;
use crate::sql::expression::{Built, EventTime, Typed, structure, window};
use crate::sql::plan::AggregateCall;

/// An aggregation being bound. Its columns are the group's time, the keys, then the aggregates.
pub struct Groups {
    grouping: Grouping,
    /// What `grouping` divides.
    time: Option<Typed>,
    keys: Vec<Typed>,
    aggregates: Vec<BoundAggregate>,
    columns: Vec<Output>,
    /// The call that makes a window, if any, and its value.
    window: Option<(WindowCall, Typed)>,
    /// Each expression over rows that is constant in a group, and its value over groups.
    grouped: Vec<(Typed, Typed)>,
    mode: Mode,
    span: Span,
}

impl Groups {
    fn new(mode: Mode, span: Span) -> Self {
        Self {
            grouping: Grouping::Whole,
            time: None,
            keys: Vec::new(),
            aggregates: Vec::new(),
            columns: Vec::new(),
            window: None,
            grouped: Vec::new(),
            mode,
            span,
        }
    }

    /// Groups by every column, which unlike deduplication can take a row back.
    pub fn distinct(input: Relation, mode: Mode, span: Span) -> Result<Relation> {
        let (mut groups, mut columns) = (Self::new(mode, span), input.outputs());
        groups
            .add_keys(columns.iter().map(|column| (column.value.clone(), column.span)).collect())?;
        for Output { value, .. } in &mut columns {
            *value = groups.key_for(value).unwrap_or_else(Typed::null);
        }
        groups.finish(input)?.project(columns)
    }

    /// `select` is the place to blame if `written` is empty.
    pub fn bind(written: &[&Expr], scope: &Scope, mode: Mode, select: Span) -> Result<Self> {
        let mut groups = Self::new(mode, written.first().map_or(select, |first| first.span()));
        let mut others = Vec::new();
        for expr in written {
            match expr {
                Expr::Function(call) if window_call::is_window(call) => {
                    groups.set_window(call, scope)?
                }
                other => others.push(*other),
            }
        }
        others.retain(|expr| path_of(expr).is_none_or(|path| groups.own_window(path).is_none()));
        let keys = others.iter().map(|expr| Ok((Binder::new(scope).bind(expr)?, expr.span())));
        groups.add_keys(keys.collect::<Result<_>>()?)?;
        Ok(groups)
    }

    fn set_window(&mut self, written: &Function, scope: &Scope) -> Result<()> {
        let call = WindowCall::bind(written, scope)?;
        if self.window.is_some() && self.window_for(&call).is_none() {
            let advice = "put one in a view, and group that by window(window, size)";
            return refuse(written.span(), "a GROUP BY can have only one window", advice);
        } else if self.window.is_none() {
            let [start, end] = ["start", "end"]
                .map(|bound| self.add_time(&format!("{}.{bound}", call.column_name()), &call.time));
            let value = window::from_bounds(start, end)?;
            let value = if self.mode == Mode::Complete { value } else { call.mark(value) };
            (self.grouping, self.time) = (call.grouping, Some(call.time.clone()));
            self.window = Some((call, value));
        }
        Ok(())
    }

    fn add_keys(&mut self, mut keys: Vec<(Typed, Span)>) -> Result<()> {
        // The group's time is its first column, so a key that settles one has to be added first.
        keys.sort_by_cached_key(|(key, _)| {
            (key.event_time == EventTime::No, !matches!(window::event_time_of(key), Ok(Some(_))))
        });
        for (key, span) in keys {
            if self.key_for(&key).is_none()
                && (key.as_constant().is_none() || self.columns.is_empty())
            {
                let value = self.add_key(&key).map_err(|refusal| SqlError::at(span, refusal))?;
                self.grouped.push((key, value));
            }
        }
        Ok(())
    }

    fn add_key(&mut self, key: &Typed) -> Built {
        // Complete mode closes nothing, so there an event time is a key like any other.
        let may_close = self.time.is_none() && self.mode != Mode::Complete;
        let time = window::event_time_of(key)?.filter(|_| may_close);
        let instant = time.clone().map(|time| self.set_instant(time));
        let value = match instant.filter(|_| time.as_ref() == Some(key)) {
            Some(instant) => instant,
            None => {
                let parts = storable_parts(key, "a key")?.into_iter();
                structure::assemble(
                    &key.data_type,
                    &mut parts.map(|part| self.add_plain_key(part)),
                )?
            }
        };
        Ok(if time.is_some() { value.timed_like(key) } else { value })
    }

    fn set_instant(&mut self, time: Typed) -> Typed {
        (self.grouping, self.time) = (Grouping::Instant, Some(time.clone()));
        self.add_column(Output::unnamed(time, self.span))
    }

    fn add_time(&mut self, name: &str, time: &Typed) -> Typed {
        self.add_column(Output { name: name.to_owned(), span: self.span, value: time.clone() })
    }

    fn add_plain_key(&mut self, key: Typed) -> Typed {
        self.keys.push(key.clone());
        self.add_column(Output::unnamed(key, self.span))
    }

    fn add_column(&mut self, mut column: Output) -> Typed {
        column.value = column.value.timeless();
        let column = column.at(self.columns.len());
        self.columns.push(column.clone());
        column.value
    }

    pub fn add_aggregate(&mut self, aggregate: BoundAggregate) -> Typed {
        if let Some(known) = self.aggregates.iter().position(|other| other.is_same(&aggregate)) {
            return self.columns[self.columns.len() - self.aggregates.len() + known].value.clone();
        }
        let (name, result) = (aggregate.label.clone(), aggregate.result.clone());
        self.aggregates.push(aggregate);
        let value = Typed::column(0, &name, result, EventTime::No);
        self.add_column(Output { name, span: self.span, value })
    }

    pub fn has_computed_keys(&self) -> bool {
        self.grouped.iter().any(|(key, _)| key.as_column().is_none_or(|column| column == NOW))
    }

    /// The value over groups of an expression over rows, if it is a key and not a constant.
    pub fn key_for(&self, over_rows: &Typed) -> Option<Typed> {
        let key =
            self.grouped.iter().find(|(key, _)| key == over_rows && key.as_constant().is_none());
        key.map(|(_, over_groups)| over_groups.clone())
    }

    pub fn window_for(&self, call: &WindowCall) -> Option<Typed> {
        self.window.as_ref().filter(|(own, _)| own == call).map(|(_, value)| value.clone())
    }

    fn own_window(&self, path: &[Ident]) -> Option<Typed> {
        let (call, value) = self.window.as_ref()?;
        is_named(&path[0], call.column_name()).then(|| value.clone())
    }

    /// Like [`Scope::resolve`], but over groups.
    pub fn column<'a>(&self, scope: &Scope, path: &'a [Ident]) -> Result<(Typed, &'a [Ident])> {
        if let Some(window) = self.own_window(path) {
            return Ok((window, &path[1..]));
        }
        let (mut value, fields) = scope.resolve(path)?;
        for taken in 0..=fields.len() {
            if let Some(key) = self.key_for(&value) {
                return Ok((key, &fields[taken..]));
            } else if let Some(name) = fields.get(taken) {
                value = structure::field(&value, &name.value)
                    .map_err(|r| SqlError::at(name.span, r))?;
            }
        }
        ungrouped(&path[path.len() - 1].value, path_span(path))
    }

    pub fn finish(self, input: Relation) -> Result<Relation> {
        let event_time = self.time.as_ref().map_or(EventTime::No, |time| time.event_time);
        if self.mode != Mode::Complete {
            super::deduplicate::refuse_mixed(event_time, self.span)?;
        }
        let mut input = Widened::new(input);
        let time = self.time.as_ref().map(|time| input.position(time));
        let gap = self.window.and_then(|(call, _)| call.gap).map(|gap| input.position(&gap));
        let keys = self.keys.iter().map(|key| input.position(key)).collect();
        let aggregates = self.aggregates.into_iter().map(|aggregate| AggregateCall {
            function: aggregate.function,
            arguments: aggregate.arguments.iter().map(|value| input.position(value)).collect(),
            filter: aggregate.filter.map(|filter| input.position(&filter)),
            result: aggregate.result,
        });
        let aggregation = Aggregation {
            aggregates: aggregates.collect(),
            input: input.finish()?,
            grouping: self.grouping,
            time,
            gap,
            watermarked: event_time != EventTime::No && self.mode != Mode::Complete,
            keys,
            span: self.span,
        };
        Relation::new(Step::Aggregate(aggregation), &self.columns)
    }
}

pub fn ungrouped<T>(name: &str, span: Span) -> Result<T> {
    refuse(
        span,
        format!("{name} is neither in GROUP BY nor inside an aggregate"),
        format!("add it to GROUP BY, or aggregate it, as in max({name})"),
    )
}
