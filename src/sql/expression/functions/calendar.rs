//! Calendar arithmetic in UTC, on microseconds since 1970. `None` is beyond the calendar.

use chrono::{DateTime, Datelike, Months, NaiveDateTime, NaiveTime, Timelike};

use crate::sql::expression::Refusal;
use crate::sql::expression::cast::{DAY, SECOND};

pub fn civil(micros: i64) -> Option<NaiveDateTime> {
    Some(DateTime::from_timestamp_micros(micros)?.naive_utc())
}

/// A day that the new month lacks becomes its last.
pub fn add_months(micros: i64, months: i64) -> Option<i64> {
    let (time, count) = (civil(micros)?, Months::new(months.unsigned_abs().try_into().ok()?));
    let moved =
        if months < 0 { time.checked_sub_months(count) } else { time.checked_add_months(count) };
    Some(moved?.and_utc().timestamp_micros())
}

fn month_number(time: NaiveDateTime) -> i64 {
    i64::from(time.year()) * 12 + i64::from(time.month0())
}

/// Whole if both fall on the same day of the month or both on the last; else in months of 31 days.
pub fn months_between(end: i64, start: i64) -> Option<f64> {
    let (end, start) = (civil(end)?, civil(start)?);
    let months = (month_number(end) - month_number(start)) as f64;
    let is_last = |time: NaiveDateTime| time.day() == u32::from(time.num_days_in_month());
    if end.day() == start.day() || is_last(end) && is_last(start) {
        return Some(months);
    }
    let seconds =
        |time: NaiveDateTime| f64::from(time.day() * 86_400 + time.num_seconds_from_midnight());
    Some(((months + (seconds(end) - seconds(start)) / (31.0 * 86_400.0)) * 1e8).round() / 1e8)
}

#[derive(Clone, Copy)]
pub enum Unit {
    Micros(i64),
    Months(i64),
}

impl Unit {
    pub fn named(name: &str) -> Result<Self, Refusal> {
        Ok(match name.to_ascii_lowercase().as_str() {
            "year" | "yyyy" | "yy" => Self::Months(12),
            "quarter" => Self::Months(3),
            "month" | "mon" | "mm" => Self::Months(1),
            "week" => Self::Micros(7 * DAY),
            "day" | "dd" | "dayofyear" => Self::Micros(DAY),
            "hour" => Self::Micros(3600 * SECOND),
            "minute" => Self::Micros(60 * SECOND),
            "second" => Self::Micros(SECOND),
            "millisecond" => Self::Micros(1000),
            "microsecond" => Self::Micros(1),
            _ => {
                return Err(Refusal::new(
                    format!("'{name}' is not a unit of time"),
                    "use year, quarter, month, week, day, hour, minute, second, millisecond or \
                     microsecond",
                ));
            }
        })
    }

    pub fn truncate(self, micros: i64) -> Option<i64> {
        match self {
            Self::Micros(length) => {
                // Weeks start on Monday, which 1970-01-05 was.
                micros.checked_sub(micros.checked_sub(4 * DAY)?.rem_euclid(length))
            }
            Self::Months(length) => {
                let date = civil(micros)?.date().with_day(1)?;
                let first = date.with_month0(date.month0() - date.month0() % length as u32)?;
                Some(first.and_time(NaiveTime::MIN).and_utc().timestamp_micros())
            }
        }
    }

    pub fn add(self, count: i64, micros: i64) -> Option<i64> {
        match self {
            Self::Micros(length) => micros.checked_add(count.checked_mul(length)?),
            Self::Months(length) => add_months(micros, count.checked_mul(length)?),
        }
    }

    /// How many whole units pass from `start` to `end`.
    pub fn between(self, start: i64, end: i64) -> Option<i64> {
        match self {
            Self::Micros(length) => Some(end.checked_sub(start)? / length),
            Self::Months(_) if end < start => Some(-self.between(end, start)?),
            Self::Months(length) => {
                let (start, end) = (civil(start)?, civil(end)?);
                let unfinished = (end.day(), end.time()) < (start.day(), start.time());
                Some((month_number(end) - month_number(start) - i64::from(unfinished)) / length)
            }
        }
    }
}
