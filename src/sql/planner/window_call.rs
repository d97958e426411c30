//! Calls of `window`, `session_window` and `calendar_window`.

use datafusion_sql::sqlparser::ast::{Expr, Function, Spanned};

use super::error::{Result, SqlError, refuse};
use super::function::{arguments_of, name_of};
use super::scalar::Binder;
use super::scope::Scope;
use crate::operators::Grouping;
use crate::sql::expression::functions::Parameter;
use crate::sql::expression::{Typed, window};
use crate::time::{Duration, calendar, micros, sliding};

pub const NAMES: [&str; 3] = ["window", "session_window", "calendar_window"];

pub fn is_window(call: &Function) -> bool {
    NAMES.contains(&name_of(call).as_str())
}

#[derive(Clone, PartialEq)]
pub struct WindowCall {
    pub time: Typed,
    /// [`Grouping::Whole`] for sessions.
    pub grouping: Grouping,
    /// Of sessions, in microseconds.
    pub gap: Option<Typed>,
}

impl WindowCall {
    pub fn bind(call: &Function, scope: &Scope) -> Result<Self> {
        let (name, arguments) = (name_of(call), arguments_of(call)?);
        let (arities, usage) = match name.as_str() {
            "session_window" => {
                (2..=2, "write session_window(t, gap), as in session_window(t, '5 minutes')")
            }
            "calendar_window" => (2..=3, "write calendar_window(t, '1 day', 'Europe/Paris')"),
            _ => {
                (2..=4, "write window(t, size [, slide [, offset]]), as in window(t, '10 minutes')")
            }
        };
        if !arities.contains(&arguments.len()) {
            let problem =
                format!("{name} is given the wrong number of arguments, {}", arguments.len());
            return refuse(call.span(), problem, usage);
        }
        let time = Binder::new(scope).bind(arguments[0])?;
        let time = match window::is_window(&time) {
            true => window::last_instant(&time),
            false => Parameter::Time.convert(time, &name),
        };
        let time = time.map_err(|refusal| SqlError::at(arguments[0].span(), refusal))?;
        let mut rest = Arguments { binder: Binder::new(scope), usage };
        let (grouping, gap) = match name.as_str() {
            "session_window" => (Grouping::Whole, Some(rest.gap(arguments[1])?)),
            "calendar_window" => {
                let zone = arguments.get(2).map(|zone| rest.text(zone)).transpose()?;
                let calendar =
                    calendar(&rest.text(arguments[1])?, zone.as_deref().unwrap_or("UTC"));
                (
                    Grouping::Calendar(
                        calendar.or_else(|error| refuse(call.span(), error, usage))?,
                    ),
                    None,
                )
            }
            _ => {
                let lengths = arguments[1..].iter().map(|length| rest.length(length));
                let lengths: Vec<_> = lengths.collect::<Result<_>>()?;
                let (size, slide) = (lengths[0], *lengths.get(1).unwrap_or(&lengths[0]));
                let windows =
                    sliding(size, slide).offset(lengths.get(2).copied().unwrap_or_default());
                windows.validate().or_else(|error| refuse(call.span(), error, usage))?;
                (Grouping::Windows(windows), None)
            }
        };
        Ok(Self { time, grouping, gap })
    }

    /// What a `SELECT` calls the window.
    pub fn column_name(&self) -> &'static str {
        if self.gap.is_some() { "session_window" } else { "window" }
    }

    /// Gives `window` the watermark of the time that this divides.
    pub fn mark(&self, window: Typed) -> Typed {
        window::made_by(window, self.grouping, self.time.event_time)
    }
}

/// Binds the arguments that follow the time.
struct Arguments<'a> {
    binder: Binder<'a>,
    usage: &'static str,
}

impl Arguments<'_> {
    fn length(&mut self, written: &Expr) -> Result<Duration> {
        let value = self.binder.bind(written)?;
        let advice = format!(
            "{}; calendar_window(t, '1 month', 'UTC') gives days, weeks and months of the calendar",
            self.usage
        );
        match (value.as_text(), value.as_interval()) {
            (Some(text), _) => text.parse().or_else(|error| refuse(written.span(), error, advice)),
            (_, Some(length)) => Ok(micros(length)),
            _ => refuse(written.span(), "a window's lengths must be fixed durations", advice),
        }
    }

    fn gap(&mut self, written: &Expr) -> Result<Typed> {
        let gap = self.binder.bind(written)?;
        if gap.as_constant().is_some() && self.length(written)?.as_micros() <= 0 {
            return refuse(written.span(), "a session's gap must be longer than zero", self.usage);
        }
        window::gap_micros(gap).map_err(|refusal| SqlError::at(written.span(), refusal))
    }

    fn text(&mut self, written: &Expr) -> Result<String> {
        match self.binder.bind(written)?.as_text() {
            Some(text) => Ok(text.to_owned()),
            None => refuse(written.span(), "this must be a string in quotes", self.usage),
        }
    }
}
