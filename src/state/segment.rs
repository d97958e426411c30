//! Segments: immutable, unsorted runs of state that are dropped whole.

use std::cell::{Cell, OnceCell};
use std::ops::RangeInclusive;

use super::{Column, Entries, Keys};
use crate::time::{END_OF_TIME, NO_TIME, Time};

/// How far past an entry's time the watermark frees it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub(crate) enum Lifetime {
    For(i64),
    Forever,
}

impl Lifetime {
    /// An entry with no time never expires.
    #[inline]
    pub fn expiry(self, time: i64) -> i64 {
        match self {
            Self::For(length) if time != NO_TIME => time.saturating_add(length),
            _ => END_OF_TIME,
        }
    }

    #[inline]
    pub fn is_over(self, time: i64, watermark: i64) -> bool {
        has_expired(self.expiry(time), watermark)
    }
}

/// What never expires outlasts even the last watermark, so that it can still be read.
#[inline]
pub(super) fn has_expired(expiry: i64, watermark: i64) -> bool {
    expiry <= watermark && expiry != END_OF_TIME
}

const SAMPLES: usize = 16;

pub(crate) struct Segment<K, V> {
    pub entries: Entries<K, V>,
    /// The versions that `entries` supersede, kept only where stock operators must see them go.
    pub(super) replaces: Option<Entries<K, V>>,
    pub(super) entered: Time,
    pub earliest_time: i64,
    /// The watermark at which every entry has expired.
    pub(super) expiry: i64,
    pub(super) bytes: usize,
    /// The times of evenly spaced entries, in order of expiry.
    samples: [i64; SAMPLES],
    scans: Cell<u8>,
    /// Each entry's time and row, ascending.
    by_time: OnceCell<Vec<(i64, u32)>>,
}

impl<K: Keys, V: Column> Segment<K, V> {
    pub(super) fn new(
        entries: Entries<K, V>,
        replaces: Option<Entries<K, V>>,
        entered: Time,
        lifetime: Lifetime,
    ) -> Self {
        let (earliest_time, latest_time) = (entries.times.iter())
            .fold((END_OF_TIME, NO_TIME), |(low, high), &time| (low.min(time), high.max(time)));
        let expiry = lifetime.expiry(earliest_time).max(lifetime.expiry(latest_time));
        let bytes = entries.bytes() + replaces.as_ref().map_or(0, Entries::bytes);
        let sample = |at| entries.times.get((2 * at + 1) * entries.len() / (2 * SAMPLES));
        let mut samples = std::array::from_fn(|at| sample(at).copied().unwrap_or(NO_TIME));
        samples.sort_unstable_by_key(|&time| lifetime.expiry(time));
        let (scans, by_time) = Default::default();
        Self { entries, replaces, entered, earliest_time, expiry, bytes, samples, scans, by_time }
    }

    pub(super) fn may_have_expired(&self, lifetime: Lifetime, watermark: i64) -> bool {
        // An entry with no time hides the earliest real one.
        lifetime.is_over(self.earliest_time.max(NO_TIME + 1), watermark)
    }

    /// An estimate, from evenly spaced entries, of how many have expired.
    pub(super) fn expired(&self, lifetime: Lifetime, watermark: i64) -> usize {
        if !self.may_have_expired(lifetime, watermark) {
            return 0;
        }
        self.samples.partition_point(|&time| lifetime.is_over(time, watermark)) * self.entries.len()
            / SAMPLES
    }

    /// The rows with one of `times`, those of equal time in order of arrival. Small batches ask again
    /// and again, and then it sorts them.
    pub(super) fn rows_within(&self, times: RangeInclusive<i64>) -> Vec<u32> {
        const MOST_SCANS: u8 = 8;
        let rows = self.entries.times.iter().copied().zip(0..);
        if self.scans.get() < MOST_SCANS {
            self.scans.update(|scans| scans + 1);
            let (mut found, mut count) = (vec![0; self.entries.len()], 0);
            for (time, row) in rows {
                found[count] = row;
                count += usize::from((*times.start() <= time) & (time <= *times.end()));
            }
            found.truncate(count);
            return found;
        }
        let sorted = self.by_time.get_or_init(|| {
            let mut sorted: Vec<_> = rows.collect();
            sorted.sort_unstable();
            sorted
        });
        let first = sorted.partition_point(|(time, _)| time < times.start());
        sorted[first..]
            .iter()
            .take_while(|(time, _)| time <= times.end())
            .map(|&(_, row)| row)
            .collect()
    }
}
