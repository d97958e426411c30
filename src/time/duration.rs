//! Lengths of event time.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

use super::InvalidTime;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// Each unit's length, and its names with the full one first.
const UNITS: [(i64, &[&str]); 7] = [
    (7 * DAY, &["week", "weeks", "w"]),
    (DAY, &["day", "days", "d"]),
    (3600 * SECOND, &["hour", "hours", "h", "hr", "hrs"]),
    (60 * SECOND, &["minute", "minutes", "m", "min", "mins"]),
    (SECOND, &["second", "seconds", "s", "sec", "secs"]),
    (1000, &["millisecond", "milliseconds", "ms"]),
    (1, &["microsecond", "microseconds", "us"]),
];

/// A signed length of time in microseconds, of at most 10,000 years.
///
/// It parses from Spark's intervals (`1 day 12 hours`, `-90 seconds`) and from `10m` or `1h30m`.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize,
)]
pub struct Duration(i64);

impl Duration {
    /// Keeps sums of a few durations and an event time far from overflow.
    const LIMIT: i64 = 3_652_500 * DAY;

    /// The length in microseconds.
    pub const fn as_micros(self) -> i64 {
        self.0
    }
}

/// `count` microseconds. This and the other constructors saturate at 10,000 years.
pub fn micros(count: i64) -> Duration {
    Duration(count.clamp(-Duration::LIMIT, Duration::LIMIT))
}

/// `count` milliseconds.
pub fn millis(count: i64) -> Duration {
    micros(count.saturating_mul(1000))
}

/// `count` seconds.
pub fn seconds(count: i64) -> Duration {
    micros(count.saturating_mul(SECOND))
}

/// `count` minutes.
pub fn minutes(count: i64) -> Duration {
    seconds(count.saturating_mul(60))
}

/// `count` hours.
pub fn hours(count: i64) -> Duration {
    seconds(count.saturating_mul(3600))
}

/// `count` days of 24 hours.
pub fn days(count: i64) -> Duration {
    micros(count.saturating_mul(DAY))
}

impl FromStr for Duration {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        let invalid = |why: &str| InvalidTime(format!("{text:?} is not a duration: {why}"));
        let malformed = || invalid("write a number and a unit, such as '10 minutes' or 10m");
        let lower = text.trim().to_ascii_lowercase();
        let mut rest = lower.strip_prefix("interval").unwrap_or(&lower).trim_start();
        if rest.is_empty() {
            return Err(malformed());
        }
        let mut total = 0i128;
        while !rest.is_empty() {
            let (number, after) =
                rest.split_at(rest.find(char::is_alphabetic).ok_or_else(malformed)?);
            let (unit, after) =
                after.split_at(after.find(|c: char| !c.is_alphabetic()).unwrap_or(after.len()));
            if matches!(unit, "month" | "months" | "year" | "years") {
                return Err(invalid("months and years vary in length; use days or weeks"));
            }
            let (length, _) =
                UNITS.iter().find(|(_, names)| names.contains(&unit)).ok_or_else(malformed)?;
            let (whole, fraction) = number.trim().split_once('.').unwrap_or((number.trim(), ""));
            let digits: i64 = format!("{whole}{fraction}").parse().map_err(|_| malformed())?;
            let scale = 10i128.checked_pow(fraction.len() as u32).ok_or_else(malformed)?;
            let scaled = i128::from(digits) * i128::from(*length);
            if scaled % scale != 0 {
                return Err(invalid("the finest unit is a microsecond"));
            }
            total += scaled / scale;
            rest = after.trim_start();
        }
        if total.abs() > i128::from(Self::LIMIT) {
            return Err(invalid("the limit is 10,000 years"));
        }
        Ok(Self(total as i64))
    }
}

impl fmt::Display for Duration {
    /// Uses the largest unit that divides the duration, as in `90 seconds`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match UNITS.iter().find(|(length, _)| self.0 != 0 && self.0 % length == 0) {
            Some((length, names)) => {
                let count = self.0 / length;
                write!(f, "{count} {}", names[usize::from(count.abs() != 1)])
            }
            None => f.write_str("0 seconds"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parses_spark_and_short_forms() {
        for (text, expected) in [
            ("10 minutes", minutes(10)),
            ("1 day 12 hours", hours(36)),
            ("-90 SECONDS", seconds(-90)),
            ("1h30m", minutes(90)),
            ("1.5 seconds", millis(1500)),
            ("interval 1 week", days(7)),
            ("0s", micros(0)),
        ] {
            assert_eq!(text.parse(), Ok(expected), "{text}");
            assert_eq!(expected.to_string().parse(), Ok(expected));
        }
    }

    #[test]
    fn refuses_what_has_no_fixed_length() {
        for text in ["", "10", "minutes", "1 month", "0.5 us", "1 fortnight", "99999999 weeks"] {
            assert!(text.parse::<Duration>().is_err(), "{text}");
        }
    }
}
