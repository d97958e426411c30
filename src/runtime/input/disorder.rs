//! How far rows are behind the clocks of their files. Batches have no part in that.

use super::position::Suspect;
use crate::time::clock::{Clock, Limits, Sweep};
use crate::time::{Duration, NO_TIME, days, hours, micros, millis, minutes, seconds};

/// A histogram whose buckets end at round lengths of time.
pub(crate) struct Disorder {
    /// Each bucket's inclusive end, and its rows.
    buckets: Vec<(Duration, u64)>,
    furthest: Duration,
}

impl Disorder {
    pub fn new() -> Self {
        let ends = ([0, 1, 10, 100].map(millis).into_iter())
            .chain([1, 2, 5, 10, 30].map(seconds))
            .chain([1, 2, 5, 10, 30].map(minutes))
            .chain([1, 2, 6, 12].map(hours))
            .chain([1, 2, 7, 30, 365, i64::MAX].map(days));
        Self { buckets: ends.map(|end| (end, 0)).collect(), furthest: Duration::default() }
    }

    /// Counts the rows at `times`, which `clock` is about to read.
    pub(super) fn read(&mut self, mut clock: Clock<Suspect>, times: &[i64], limits: Limits) {
        for &time in times.iter().filter(|&&time| time != NO_TIME) {
            let behind = micros(clock.now().saturating_sub(time));
            let bucket = self.buckets.partition_point(|&(end, _)| end < behind);
            self.buckets[bucket].1 += 1;
            self.furthest = self.furthest.max(behind);
            let sweep = Sweep::of(&[time], limits);
            clock.read(&[time], sweep, limits, |_| Suspect::At(None), |_, _| {});
        }
    }

    /// The buckets that have rows. The last one ends at the row that was furthest behind.
    pub fn histogram(&self) -> Vec<(Duration, u64)> {
        let filled = self.buckets.iter().filter(|(_, rows)| *rows > 0);
        filled.map(|&(end, rows)| (end.min(self.furthest), rows)).collect()
    }
}
