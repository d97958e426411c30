//! The columns that state is made of. `Vec<T>` serves the library, and SQL brings its own.

use std::hash::{Hash, Hasher};

use differential_dataflow::{Data, Hashable};
use serde::{Serialize, de::DeserializeOwned};

use crate::cpu::prefetch;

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

    /// The state that cancels this one when merged with it, if the aggregate can be undone. Without
    /// one, a retraction is an error.
    fn negated(&self) -> Option<Self> {
        None
    }
}

impl Accumulator for () {
    fn merge(&mut self, (): &Self) {}
}

pub(crate) trait Column: Storable {
    /// A column of the same shape with no rows.
    fn emptied(&self) -> Self;

    fn reserve(&mut self, additional: usize);

    /// Appends the given rows of `other`.
    fn extend_from(&mut self, other: &Self, rows: &[u32]);

    /// The size of the column's own buffers, without what its values point to.
    fn bytes(&self) -> usize;
}

pub(crate) trait Keys: Column {
    /// One key, as stock operators see it.
    type Key: Data;

    fn key(&self, row: usize) -> Self::Key;

    /// For each of `rows`, passes on its place in that list and a copy of `start` fed with its key.
    fn hash_each<H: Hasher + Clone>(&self, rows: &[u32], start: &H, each: impl FnMut(usize, H));

    /// For each of the `len` rows, passes on a hash that is the same in every process. It picks the
    /// key's worker.
    fn route_each(&self, len: usize, each: impl FnMut(usize, u64));

    fn same(&self, row: usize, other: &Self, other_row: usize) -> bool;

    /// Readies a key for a comparison that will come soon.
    fn prefetch(&self, row: usize);

    /// Whether `self[rows[i]]` is `other[other_rows[i]]` for every `i`, as it nearly always is.
    fn all_same(&self, rows: &[u32], other: &Self, other_rows: &[u32]) -> bool {
        rows.iter()
            .zip(other_rows)
            .all(|(&row, &other_row)| self.same(row as usize, other, other_row as usize))
    }
}

/// A column of accumulators.
pub(crate) trait States: Column {
    /// Grows to `len` accumulators; the new ones stand for no rows.
    fn grow(&mut self, len: usize);

    /// Merges `other[from[i]]` into `self[into[i]]` for every `i`.
    fn merge_from(&mut self, into: &[u32], other: &Self, from: &[u32]);

    /// Merges the first row of each pair into the second, pair after pair.
    fn merge_within(&mut self, pairs: &[(u32, u32)]);

    fn negated(&self) -> Option<Self>;
}

pub(crate) fn all_rows(len: usize) -> Vec<u32> {
    (0..len as u32).collect()
}

impl<T: Storable> Column for Vec<T> {
    fn emptied(&self) -> Self {
        Vec::new()
    }

    fn reserve(&mut self, additional: usize) {
        Vec::reserve(self, additional);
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
    fn hash_each<H: Hasher + Clone>(
        &self,
        rows: &[u32],
        start: &H,
        mut each: impl FnMut(usize, H),
    ) {
        for (at, &row) in rows.iter().enumerate() {
            let mut hasher = start.clone();
            self[row as usize].hash(&mut hasher);
            each(at, hasher);
        }
    }

    /// Stock joins route by this hash, and would lose matches against state routed otherwise.
    #[inline]
    fn route_each(&self, _: usize, mut each: impl FnMut(usize, u64)) {
        self.iter().enumerate().for_each(|(row, key)| each(row, key.hashed()));
    }

    #[inline]
    fn same(&self, row: usize, other: &Self, other_row: usize) -> bool {
        self[row] == other[other_row]
    }

    #[inline]
    fn prefetch(&self, row: usize) {
        prefetch(self.get(row));
    }
}

impl<A: Accumulator> States for Vec<A> {
    fn grow(&mut self, len: usize) {
        self.resize_with(len, A::default);
    }

    fn merge_from(&mut self, into: &[u32], other: &Self, from: &[u32]) {
        /// How many rows ahead a state is fetched.
        const LEAD: usize = 16;
        for (at, (&target, &from)) in into.iter().zip(from).enumerate() {
            prefetch(into.get(at + LEAD).and_then(|&later| self.get(later as usize)));
            self[target as usize].merge(&other[from as usize]);
        }
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)]) {
        for &(from, into) in pairs {
            let [from, into] = self
                .get_disjoint_mut([from as usize, into as usize])
                .expect("two rows of the column");
            into.merge(from);
        }
    }

    fn negated(&self) -> Option<Self> {
        self.iter().map(A::negated).collect()
    }
}

impl<A: States, B: States> States for (A, B) {
    fn grow(&mut self, len: usize) {
        self.0.grow(len);
        self.1.grow(len);
    }

    fn merge_from(&mut self, into: &[u32], other: &Self, from: &[u32]) {
        self.0.merge_from(into, &other.0, from);
        self.1.merge_from(into, &other.1, from);
    }

    fn merge_within(&mut self, pairs: &[(u32, u32)]) {
        self.0.merge_within(pairs);
        self.1.merge_within(pairs);
    }

    fn negated(&self) -> Option<Self> {
        self.0.negated().zip(self.1.negated())
    }
}

impl<A: Column, B: Column> Column for (A, B) {
    fn emptied(&self) -> Self {
        (self.0.emptied(), self.1.emptied())
    }

    fn reserve(&mut self, additional: usize) {
        self.0.reserve(additional);
        self.1.reserve(additional);
    }

    fn extend_from(&mut self, other: &Self, rows: &[u32]) {
        self.0.extend_from(&other.0, rows);
        self.1.extend_from(&other.1, rows);
    }

    fn bytes(&self) -> usize {
        self.0.bytes() + self.1.bytes()
    }
}
