//! The hour that local clocks repeat in autumn.
//!
//! A time in that hour stands for two instants. It is taken as the one nearer to the row before it,
//! so a file whose clock steps back has moved to the later offset.

use chrono::{DateTime, Offset, TimeZone};
use chrono_tz::Tz;

const HOUR: i64 = 3_600_000_000;
/// Rows further than about this from a change of offset say nothing of which side a file is on.
const REACH: i64 = 3 * HOUR;

/// A row near a repeated hour, and the instants that it may stand for, which are often the same.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Reading {
    pub row: usize,
    pub earlier: i64,
    pub later: i64,
}

impl Reading {
    pub fn is_ambiguous(&self) -> bool {
        self.earlier != self.later
    }

    /// Its instant, given that of the reading before it.
    pub fn after(&self, previous: Option<i64>) -> i64 {
        let halfway = self.earlier.midpoint(self.later);
        let is_later = previous.is_some_and(|time| (halfway..halfway + 2 * REACH).contains(&time));
        if is_later { self.later } else { self.earlier }
    }
}

/// The readings among `times`, which were given the earlier offset. `is_local` tells whether a row
/// lacked an offset of its own.
pub(crate) fn readings(
    zone: Tz,
    times: impl Iterator<Item = Option<i64>>,
    is_local: impl Fn(usize) -> bool,
) -> Vec<Reading> {
    let offset = |time: i64| {
        let time = DateTime::from_timestamp_micros(time).unwrap_or_default().naive_utc();
        i64::from(zone.offset_from_utc_datetime(&time).fix().local_minus_utc()) * 1_000_000
    };
    // How far clocks are set back near this hour.
    let (mut hour, mut step) = (i64::MIN, 0);
    let reading = |(row, time): (usize, Option<i64>)| {
        let earlier = time.filter(|time| time.unsigned_abs() < 1 << 62)?;
        if earlier / HOUR != hour {
            hour = earlier / HOUR;
            step = offset(hour * HOUR - REACH) - offset(hour * HOUR + REACH);
        }
        (step > 0).then(|| {
            let is_repeated = offset(earlier) - offset(earlier + step) == step && is_local(row);
            Reading { row, earlier, later: if is_repeated { earlier + step } else { earlier } }
        })
    };
    times.enumerate().filter_map(reading).collect()
}

/// What some readings do to a file's clock, whatever came before them.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Passage {
    first: Reading,
    /// The last instant if the first is the earlier, and if it is the later.
    last: [i64; 2],
}

impl Passage {
    pub fn of(readings: &[Reading]) -> Option<Self> {
        let (&first, rest) = readings.split_first()?;
        let last = [first.earlier, first.later]
            .map(|start| rest.iter().fold(start, |time, reading| reading.after(Some(time))));
        Some(Self { first, last })
    }

    pub fn after(&self, previous: Option<i64>) -> i64 {
        self.last[usize::from(self.first.after(previous) == self.first.later)]
    }
}
