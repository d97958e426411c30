//! Accumulators that keep values, and not just a summary of them.

use std::collections::{BTreeMap, btree_map::Entry};

use serde::{Deserialize, Serialize};

use crate::state::{Accumulator, Storable};

/// Each distinct value, and how often it has come. It can take values back.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Bag<T: Ord>(BTreeMap<T, i64>);

impl<T: Ord> Default for Bag<T> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

impl<T: Ord> Bag<T> {
    pub(crate) fn add(&mut self, value: T, count: i64) {
        match self.0.entry(value) {
            Entry::Vacant(slot) => _ = slot.insert(count),
            Entry::Occupied(slot) if *slot.get() == -count => _ = slot.remove(),
            Entry::Occupied(mut slot) => *slot.get_mut() += count,
        }
    }

    /// Ascending.
    pub(crate) fn distinct(
        &self,
    ) -> impl DoubleEndedIterator<Item = &T> + ExactSizeIterator + Clone {
        self.0.keys()
    }

    /// Ascending, each as often as it has come.
    pub(crate) fn all(&self) -> impl Iterator<Item = &T> + Clone {
        self.0.iter().flat_map(|(value, &count)| std::iter::repeat_n(value, count.max(0) as usize))
    }

    /// The least value that at least `fraction` of the values do not exceed.
    pub(crate) fn percentile(&self, fraction: f64) -> Option<&T> {
        let mut short = (fraction * self.0.values().sum::<i64>() as f64).ceil() as i64;
        let reaches = |(value, count)| {
            short -= count;
            (short <= 0).then_some(value)
        };
        self.0.iter().map(|(value, &count)| (value, count)).find_map(reaches)
    }
}

impl<T: Storable + Ord> Accumulator for Bag<T> {
    fn merge(&mut self, other: &Self) {
        if self.0.len() < other.0.len() {
            let smaller = std::mem::replace(self, other.clone());
            smaller.0.into_iter().for_each(|(value, count)| self.add(value, count));
        } else {
            other.0.iter().for_each(|(value, &count)| self.add(value.clone(), count));
        }
    }

    fn negated(&self) -> Option<Self> {
        Some(Self(self.0.iter().map(|(value, count)| (value.clone(), -count)).collect()))
    }
}

/// The values of the few rows with the least orderings. The earlier row wins a tie.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Best<O, V> {
    limit: usize,
    rows: Vec<(O, u64, V)>,
}

impl<O, V> Default for Best<O, V> {
    fn default() -> Self {
        Self { limit: 0, rows: Vec::new() }
    }
}

impl<O, V> Best<O, V> {
    pub(crate) fn add<Q>(
        &mut self,
        limit: usize,
        ordering: &Q,
        position: u64,
        value: impl FnOnce() -> V,
    ) where
        Q: Ord + ToOwned<Owned = O> + ?Sized,
        O: std::borrow::Borrow<Q>,
    {
        self.limit = limit;
        let rank = self.rows.partition_point(|(other, earlier, _)| {
            (other.borrow(), *earlier) <= (ordering, position)
        });
        if rank < limit {
            self.rows.truncate(limit - 1);
            self.rows.reserve_exact(usize::from(limit <= 4));
            self.rows.insert(rank, (ordering.to_owned(), position, value()));
        }
    }

    /// Best first.
    pub(crate) fn values(&self) -> impl Iterator<Item = &V> + Clone {
        self.rows.iter().map(|(_, _, value)| value)
    }
}

impl<O: Storable + Ord, V: Storable> Accumulator for Best<O, V> {
    fn merge(&mut self, other: &Self) {
        for (ordering, position, value) in &other.rows {
            self.add(other.limit, ordering, *position, || value.clone());
        }
    }
}
