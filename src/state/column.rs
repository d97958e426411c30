//! The columns that state is made of. `Vec<T>` serves the library, and SQL brings its own.

use std::hash::{Hash, Hasher};

use differential_dataflow::{Data, Hashable};
use serde::{Serialize, de::DeserializeOwned};

/// A value that can be kept as state and sent between workers.
pub trait Storable: Clone + Send + Serialize + DeserializeOwned + 'static {}

impl<T: Clone + Send + Serialize + DeserializeOwned + 'static> Storable for T {}

/// The running state of an aggregate. The default value stands for no rows.
///
/// Workers merge partial states in no fixed order, so results are repeatable only if `merge` is
/// exactly associative and commutative.
pub trait Accumulator: Storable + Default {
    /// Takes in the rows that `other` stands for.
    fn merge(&mut self, other: &Self);
}

pub(crate) trait Column: Storable {
    /// A column of the same shape with no rows.
    fn emptied(&self) -> Self;

    /// Appends the given rows of `other`.
    fn extend_from(&mut self, other: &Self, rows: &[u32]);

    /// The size of the column's own buffers, without what its values point to.
    fn bytes(&self) -> usize;
}

pub(crate) trait Keys: Column {
    /// One key, as stock operators see it.
    type Key: Data;

    fn key(&self, row: usize) -> Self::Key;

    fn hash(&self, row: usize, hasher: &mut impl Hasher);

    /// A hash that is the same in every process, which picks the key's worker.
    fn route(&self, row: usize) -> u64;

    fn same(&self, row: usize, other: &Self, other_row: usize) -> bool;

    fn push_from(&mut self, other: &Self, row: usize);
}

/// A column of accumulators.
pub(crate) trait States: Column {
    /// Grows to `len` accumulators; the new ones stand for no rows.
    fn grow(&mut self, len: usize);

    /// Merges `other[from[i]]` into `self[into[i]]` for every `i`.
    fn merge_from(&mut self, into: &[u32], other: &Self, from: &[u32]);
}

pub(crate) fn all_rows(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

impl<T: Storable> Column for Vec<T> {
    fn emptied(&self) -> Self {
        Vec::new()
    }

    fn extend_from(&mut self, other: &Self, rows: &[u32]) {
        self.extend(rows.iter().map(|&row| other[row as usize].clone()));
    }

    fn bytes(&self) -> usize {
        size_of_val(self.as_slice())
    }
}

impl<K: Storable + Data + Hash> Keys for Vec<K> {
    type Key = K;

    fn key(&self, row: usize) -> K {
        self[row].clone()
    }

    #[inline]
    fn hash(&self, row: usize, hasher: &mut impl Hasher) {
        self[row].hash(hasher);
    }

    /// Stock joins route by this hash, and would lose matches against state routed otherwise.
    #[inline]
    fn route(&self, row: usize) -> u64 {
        self[row].hashed()
    }

    #[inline]
    fn same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self[row] == other[other_row]
    }

    #[inline]
    fn push_from(&mut self, other: &Self, row: usize) {
        self.push(other[row].clone());
    }
}

impl<A: Accumulator> States for Vec<A> {
    fn grow(&mut self, len: usize) {
        self.resize_with(len, A::default);
    }

    fn merge_from(&mut self, into: &[u32], other: &Self, from: &[u32]) {
        for (&into, &from) in into.iter().zip(from) {
            self[into as usize].merge(&other[from as usize]);
        }
    }
}
