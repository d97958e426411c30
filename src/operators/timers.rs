//! One key's timers of one kind.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

/// A set of times. Most keys have one, which then needs no allocation.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(from = "Vec<i64>", into = "Vec<i64>")]
pub(super) struct Timers {
    first: Option<i64>,
    later: BTreeSet<i64>,
}

impl Timers {
    pub fn first(&self) -> Option<i64> {
        self.first
    }

    pub fn iter(&self) -> impl Iterator<Item = i64> {
        self.first.into_iter().chain(self.later.iter().copied())
    }

    pub fn insert(&mut self, time: i64) {
        let first = self.first.get_or_insert(time);
        if time != *first {
            self.later.insert(time.max(*first));
            *first = time.min(*first);
        }
    }

    /// Whether the time was there.
    pub fn remove(&mut self, time: i64) -> bool {
        if self.first != Some(time) {
            return self.later.remove(&time);
        }
        self.first = self.later.pop_first();
        true
    }
}

impl From<Vec<i64>> for Timers {
    fn from(times: Vec<i64>) -> Self {
        let mut later = BTreeSet::from_iter(times);
        Self { first: later.pop_first(), later }
    }
}

impl From<Timers> for Vec<i64> {
    fn from(timers: Timers) -> Self {
        timers.iter().collect()
    }
}
