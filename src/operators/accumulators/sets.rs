//! Accumulators that keep values, and not just a summary of them.

use std::borrow::Cow;

use differential_dataflow::consolidation::consolidate;
use serde::{Deserialize, Serialize};
use smallvec::SmallVec;

use crate::state::{Accumulator, Storable};

/// Each distinct value, and how often it has come. It can take values back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bag<T> {
    /// Values are appended, and tallied only when they have doubled, so adding one touches little memory.
    counts: Vec<(T, i64)>,
    /// This many at the front are ascending and distinct.
    #[serde(skip)]
    tallied: usize,
}

impl<T> Default for Bag<T> {
    fn default() -> Self {
        Self { counts: Vec::new(), tallied: 0 }
    }
}

impl<T: Ord + Clone> Bag<T> {
    #[inline]
    pub(crate) fn add(&mut self, value: T) {
        self.counts.push((value, 1));
        self.tally_if_doubled();
    }

    #[inline]
    fn tally_if_doubled(&mut self) {
        const SLACK: usize = 64;
        if self.counts.len() > 2 * self.tallied + SLACK {
            consolidate(&mut self.counts);
            self.tallied = self.counts.len();
        }
    }

    pub(crate) fn tally(&self) -> Tally<'_, T> {
        let mut counts = Cow::Borrowed(&self.counts[..]);
        if self.tallied < counts.len() {
            consolidate(counts.to_mut());
        }
        Tally(counts)
    }
}

impl<T: Storable + Ord> Accumulator for Bag<T> {
    fn merge(&mut self, other: &Self) {
        // The longer tally goes in front, where it counts.
        if other.tallied > self.tallied {
            let shorter = std::mem::replace(self, other.clone());
            self.counts.extend(shorter.counts);
        } else {
            self.counts.extend_from_slice(&other.counts);
        }
        self.tally_if_doubled();
    }

    fn negated(&self) -> Option<Self> {
        let counts = self.counts.iter().map(|(value, count)| (value.clone(), -count)).collect();
        Some(Self { counts, tallied: self.tallied })
    }
}

/// A bag's distinct values, ascending, with their counts.
pub(crate) struct Tally<'a, T: Clone>(Cow<'a, [(T, i64)]>);

impl<T: Clone> Tally<'_, T> {
    pub fn distinct(&self) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.0.iter().map(|(value, _)| value)
    }

    /// Each as often as it has come.
    pub fn all(&self) -> impl Iterator<Item = &T> + Clone {
        self.0
            .iter()
            .flat_map(|(value, count)| std::iter::repeat_n(value, (*count).max(0) as usize))
    }

    /// The least value that at least `fraction` of the values do not exceed.
    pub fn percentile(&self, fraction: f64) -> Option<&T> {
        let total: i64 = self.0.iter().map(|(_, count)| count).sum();
        let mut short = (fraction * total as f64).ceil() as i64;
        self.0.iter().find_map(|(value, count)| {
            short -= count;
            (short <= 0).then_some(value)
        })
    }
}

/// The values of the few rows with the least orderings. The earlier row wins a tie.
#[derive(Debug, Serialize, Deserialize)]
pub struct Best<O, V> {
    limit: usize,
    rows: SmallVec<[(O, u64, V); 1]>,
}

impl<O: Clone, V: Clone> Clone for Best<O, V> {
    #[inline]
    fn clone(&self) -> Self {
        // Much quicker than the general way, and most groups have one row.
        let rows = match &self.rows[..] {
            [only] => SmallVec::from_buf([only.clone()]),
            rows => SmallVec::from_vec(rows.to_vec()),
        };
        Self { limit: self.limit, rows }
    }
}

impl<O, V> Default for Best<O, V> {
    fn default() -> Self {
        Self { limit: 0, rows: SmallVec::new() }
    }
}

impl<O: Ord + Clone, V> Best<O, V> {
    #[inline]
    pub(crate) fn add(
        &mut self,
        limit: usize,
        ordering: &O,
        position: u64,
        value: impl FnOnce() -> V,
    ) {
        self.limit = limit;
        let stays_ahead =
            |(other, earlier, _): &(O, u64, V)| (other, *earlier) <= (ordering, position);
        if self.rows.len() < limit || self.rows.last().is_some_and(|last| !stays_ahead(last)) {
            self.rows.truncate(limit - 1);
            if self.rows.len() == 1 {
                self.rows.reserve_exact(limit.min(4) - 1);
            }
            let rank = self.rows.partition_point(stays_ahead);
            self.rows.insert(rank, (ordering.clone(), position, value()));
        }
    }

    /// Best first.
    pub(crate) fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.rows.iter().map(|(_, _, value)| value)
    }
}

impl<O: Storable + Ord, V: Storable> Accumulator for Best<O, V> {
    #[inline]
    fn merge(&mut self, other: &Self) {
        if self.rows.is_empty() {
            return self.clone_from(other);
        }
        for (ordering, position, value) in &other.rows {
            self.add(other.limit, ordering, *position, || value.clone());
        }
    }
}
