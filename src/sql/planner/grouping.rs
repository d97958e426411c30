//! `GROUP BY`: its window, its keys, and the aggregates asked of its groups.

use datafusion_sql::sqlparser::ast::{Expr, Function, Ident, Spanned};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::{BoundAggregate, storable};
use super::error::{Result, SqlError, refuse};
use super::function::{arguments_of, name_of};
use super::is_named;
use super::relation::{Aggregation, Output, Relation, Step, Widened};
use super::scalar::{Binder, path_of};
use super::scope::{Scope, path_span};
use crate::operators::Grouping;
use crate::runtime::Mode;
use crate::sql::expression::functions::Parameter;
use crate::sql::expression::{EventTime, Refusal, Typed, window};
use crate::sql::plan::AggregateCall;
use crate::time::{Duration, Windows, micros, sliding};

/// `window(time, size [, slide [, offset]])`.
#[derive(PartialEq)]
pub struct WindowCall {
    time: Typed,
    windows: Windows,
}

impl WindowCall {
    pub fn bind(call: &Function, scope: &Scope) -> Result<Self> {
        const USAGE: &str =
            "write window(t, size [, slide [, offset]]), as in window(t, '10 minutes')";
        let arguments = arguments_of(call)?;
        if !(2..=4).contains(&arguments.len()) {
            return refuse(call.span(), "window takes 2 to 4 arguments", USAGE);
        }
        let time = Binder::new(scope).bind(arguments[0])?;
        let time = match window::is_window(&time) {
            true => window::last_instant(&time),
            false => Parameter::Time.convert(time, "window"),
        };
        let time = time.map_err(|refusal| SqlError::at(arguments[0].span(), refusal))?;
        let length = |expr: &&Expr| {
            let value = Binder::new(scope).bind(expr)?;
            match (value.as_text(), value.as_interval()) {
                (Some(text), _) => text.parse().or_else(|error| refuse(expr.span(), error, USAGE)),
                (_, Some(length)) => Ok(micros(length)),
                _ => refuse(expr.span(), "a window's lengths must be fixed durations", USAGE),
            }
        };
        let lengths: Vec<Duration> = arguments[1..].iter().map(length).collect::<Result<_>>()?;
        let (size, slide) = (lengths[0], *lengths.get(1).unwrap_or(&lengths[0]));
        let windows = sliding(size, slide).offset(lengths.get(2).copied().unwrap_or_default());
        windows.validate().or_else(|error| refuse(call.span(), error, USAGE))?;
        Ok(Self { time, windows })
    }
}

/// An aggregation being bound. Its columns are the group's time, the keys, then the aggregates.
pub struct Groups {
    grouping: Grouping,
    /// What `grouping` divides.
    time: Option<Typed>,
    keys: Vec<Typed>,
    aggregates: Vec<BoundAggregate>,
    columns: Vec<Output>,
    /// The value of `window`, if this `GROUP BY` makes one.
    window: Option<Typed>,
    /// Each expression over rows that is constant in a group, and its value over groups.
    grouped: Vec<(Typed, Typed)>,
    mode: Mode,
    span: Span,
}

impl Groups {
    /// `select` is the place to blame if `written` is empty.
    pub fn bind(written: &[&Expr], scope: &Scope, mode: Mode, select: Span) -> Result<Self> {
        let mut groups = Self {
            grouping: Grouping::Whole,
            time: None,
            keys: Vec::new(),
            aggregates: Vec::new(),
            columns: Vec::new(),
            window: None,
            grouped: Vec::new(),
            mode,
            span: written.first().map_or(select, |first| first.span()),
        };
        let mut others = Vec::new();
        for expr in written {
            match expr {
                Expr::Function(call) if name_of(call) == "window" => {
                    groups.set_window(call, scope)?
                }
                other => others.push(*other),
            }
        }
        others.retain(|expr| path_of(expr).is_none_or(|path| groups.own_window(path).is_none()));
        let keys = others.iter().map(|expr| Ok((Binder::new(scope).bind(expr)?, expr.span())));
        let mut keys: Vec<_> = keys.collect::<Result<_>>()?;
        // The group's time is its first column, so an event time has to be added first.
        keys.sort_by_key(|(key, _)| key.event_time == EventTime::No);
        for (key, span) in keys {
            groups.add_key(key).map_err(|refusal| SqlError::at(span, refusal))?;
        }
        Ok(groups)
    }

    fn set_window(&mut self, written: &Function, scope: &Scope) -> Result<()> {
        let call = WindowCall::bind(written, scope)?;
        if self.window.is_some() && self.window_for(&call).is_none() {
            let advice = "put one in a view, and group that by window(window, size)";
            return refuse(written.span(), "a GROUP BY can have only one window", advice);
        } else if self.window.is_none() {
            let [start, end] =
                ["window.start", "window.end"].map(|name| self.add_time(name, &call.time));
            self.window =
                Some(window::from_bounds(start, end)?.with_event_time(call.time.event_time));
            (self.grouping, self.time) = (Grouping::Windows(call.windows), Some(call.time));
        }
        Ok(())
    }

    fn add_key(&mut self, key: Typed) -> Result<(), Refusal> {
        if self.key_for(&key).is_some() || key.as_constant().is_some() && !self.columns.is_empty() {
            return Ok(());
        }
        // Complete mode closes nothing, so there an event time is a key like any other.
        let closes =
            self.time.is_none() && key.event_time != EventTime::No && self.mode != Mode::Complete;
        let mut value = if window::is_window(&key) {
            if closes {
                self.set_instant(window::last_instant(&key)?);
            }
            let start = self.add_plain_key(window::field(&key, "start")?);
            window::from_bounds(start, self.add_plain_key(window::field(&key, "end")?))?
        } else if closes {
            self.set_instant(key.clone())
        } else {
            self.add_plain_key(storable(key.clone(), "a key")?)
        };
        if closes {
            value.event_time = key.event_time;
            self.columns[0].value.event_time = key.event_time;
        }
        self.grouped.push((key, value));
        Ok(())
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
        column.value.event_time = EventTime::No;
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
        self.grouped.iter().any(|(key, _)| key.as_column().is_none())
    }

    /// The value over groups of an expression over rows, if it is a key and not a constant.
    pub fn key_for(&self, over_rows: &Typed) -> Option<Typed> {
        let key =
            self.grouped.iter().find(|(key, _)| key == over_rows && key.as_constant().is_none());
        key.map(|(_, over_groups)| over_groups.clone())
    }

    pub fn window_for(&self, call: &WindowCall) -> Option<Typed> {
        let same = self.grouping == Grouping::Windows(call.windows)
            && self.time.as_ref() == Some(&call.time);
        self.window.clone().filter(|_| same)
    }

    fn own_window(&self, path: &[Ident]) -> Option<Typed> {
        self.window.clone().filter(|_| is_named(&path[0], "window"))
    }

    /// Like [`Scope::resolve`], but over groups.
    pub fn column<'a>(&self, scope: &Scope, path: &'a [Ident]) -> Result<(Typed, &'a [Ident])> {
        if let Some(window) = self.own_window(path) {
            return Ok((window, &path[1..]));
        }
        let (column, fields) = scope.resolve(path)?;
        let field = || self.key_for(&window::field(&column, &fields.first()?.value).ok()?);
        match (self.key_for(&column), field()) {
            (Some(key), _) => Ok((key, fields)),
            (_, Some(key)) => Ok((key, &fields[1..])),
            _ => ungrouped(&path[path.len() - 1].value, path_span(path)),
        }
    }

    pub fn finish(self, input: Relation) -> Result<Relation> {
        let event_time = self.time.as_ref().map_or(EventTime::No, |time| time.event_time);
        if self.mode != Mode::Complete {
            super::deduplicate::refuse_mixed(event_time, self.span)?;
        }
        let mut input = Widened::new(input);
        let time = self.time.as_ref().map(|time| input.position(time));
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
