//! Local days, weeks and months, whose lengths follow a time zone's clock changes.

use std::{fmt, ops::Range};

use chrono::{DateTime, Datelike, NaiveDate};
use chrono_tz::Tz;

use super::{InvalidTime, days, local_to_utc, parse_zone};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Unit {
    Day,
    Week,
    Month,
}

/// Windows from one local midnight to another. Weeks start on Monday, and longer windows are
/// counted from the start of 1970.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Calendar {
    unit: Unit,
    count: i64,
    zone: Tz,
}

/// Windows of `length` (`1 day`, `2 weeks`, `3 months`) in a `zone` such as `America/Los_Angeles`.
pub fn calendar(length: &str, zone: &str) -> Result<Calendar, InvalidTime> {
    let lower = length.trim().to_lowercase();
    let parsed = lower.split_once(' ').and_then(|(count, unit)| {
        let count = count.parse::<i64>().ok().filter(|count| (1..=10_000).contains(count))?;
        match unit.trim().trim_end_matches('s') {
            "day" => Some((Unit::Day, count)),
            "week" => Some((Unit::Week, count)),
            "month" => Some((Unit::Month, count)),
            "year" => Some((Unit::Month, count * 12)),
            _ => None,
        }
    });
    let invalid = || {
        InvalidTime(format!("{length:?} is not a number of days, weeks or months, such as '1 day'"))
    };
    let (unit, count) = parsed.ok_or_else(invalid)?;
    Ok(Calendar { unit, count, zone: parse_zone(zone)? })
}

impl Calendar {
    /// The window that holds `time`, which must be within 200,000 years of 1970.
    pub(crate) fn window(&self, time: i64) -> Range<i64> {
        let date = DateTime::from_timestamp_micros(time)
            .unwrap_or_default()
            .with_timezone(&self.zone)
            .date_naive();
        let day = i64::from(date.to_epoch_days());
        let mut number = match self.unit {
            Unit::Day => day,
            // 1970 began on a Thursday.
            Unit::Week => (day + 3).div_euclid(7),
            Unit::Month => i64::from(date.year() - 1970) * 12 + i64::from(date.month0()),
        }
        .div_euclid(self.count);
        // Where clocks go back across midnight, the date is behind the window.
        while self.start_of(number + 1) <= time {
            number += 1;
        }
        self.start_of(number)..self.start_of(number + 1)
    }

    fn start_of(&self, number: i64) -> i64 {
        let units = number * self.count;
        let day = match self.unit {
            Unit::Day => units,
            Unit::Week => units * 7 - 3,
            Unit::Month => {
                let first = NaiveDate::from_ymd_opt(
                    1970 + units.div_euclid(12) as i32,
                    units.rem_euclid(12) as u32 + 1,
                    1,
                );
                first.map_or(0, |first| first.to_epoch_days().into())
            }
        };
        let midnight = day * days(1).as_micros();
        local_to_utc(midnight, self.zone).unwrap_or(midnight)
    }
}

impl fmt::Display for Calendar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let unit = match self.unit {
            Unit::Day => "day",
            Unit::Week => "week",
            Unit::Month => "month",
        };
        write!(
            f,
            "windows of {} {unit}{} in {}",
            self.count,
            if self.count == 1 { "" } else { "s" },
            self.zone
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Timestamp;

    #[test]
    fn windows_follow_local_midnights() {
        for (length, zone, time, start, end) in [
            (
                "1 day",
                "America/Los_Angeles",
                "2024-03-10 20:00",
                "2024-03-10 08:00",
                "2024-03-11 07:00",
            ),
            (
                "1 day",
                "America/Los_Angeles",
                "2024-11-04 07:59",
                "2024-11-03 07:00",
                "2024-11-04 08:00",
            ),
            (
                "1 day",
                "America/Sao_Paulo",
                "2018-11-04 03:00",
                "2018-11-04 03:00",
                "2018-11-05 02:00",
            ),
            ("1 week", "Europe/Berlin", "2024-03-31 21:59", "2024-03-24 23:00", "2024-03-31 22:00"),
            ("1 month", "UTC", "1969-02-28 23:59", "1969-02-01 00:00", "1969-03-01 00:00"),
            ("3 months", "Asia/Tokyo", "2024-06-30 15:00", "2024-06-30 15:00", "2024-09-30 15:00"),
        ] {
            let [time, start, end] =
                [time, start, end].map(|text| text.parse::<Timestamp>().unwrap().as_micros());
            assert_eq!(
                calendar(length, zone).unwrap().window(time),
                start..end,
                "{length} in {zone}"
            );
        }
        assert!(calendar("1 hour", "UTC").is_err() && calendar("1 day", "Mars").is_err());
    }
}
