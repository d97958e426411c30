//! Segments: immutable, unsorted runs of state that are dropped whole.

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

pub(crate) struct Segment<K, V> {
    pub entries: Entries<K, V>,
    /// The versions that `entries` supersede, kept only where stock operators must see them go.
    pub(super) replaces: Option<Entries<K, V>>,
    pub(super) entered: Time,
    pub earliest_time: i64,
    /// The watermark at which every entry has expired.
    pub(super) expiry: i64,
    pub(super) bytes: usize,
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
        Self { entries, replaces, entered, earliest_time, expiry, bytes }
    }

    pub(super) fn may_have_expired(&self, lifetime: Lifetime, watermark: i64) -> bool {
        // An entry with no time hides the earliest real one.
        lifetime.is_over(self.earliest_time.max(NO_TIME + 1), watermark)
    }

    /// An estimate, from evenly spaced entries, of how many have expired.
    pub(super) fn expired(&self, lifetime: Lifetime, watermark: i64) -> usize {
        const SAMPLES: usize = 32;
        if !self.may_have_expired(lifetime, watermark) {
            return 0;
        }
        let samples = self.entries.times.iter().step_by(self.entries.len().div_ceil(SAMPLES));
        let taken = samples.len();
        samples.filter(|&&time| lifetime.is_over(time, watermark)).count() * self.entries.len()
            / taken
    }
}
