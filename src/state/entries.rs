//! Rows of key, time and value: the one shape of operators' messages and state.

use std::hash::{BuildHasher, Hasher};

use serde::{Deserialize, Serialize};

use super::{Column, Keys, all_rows};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entries<K, V> {
    pub keys: K,
    pub times: Vec<i64>,
    pub values: V,
}

impl<K: Keys, V: Column> Entries<K, V> {
    /// No rows, in columns shaped like these.
    pub fn shaped(keys: &K, values: &V) -> Self {
        Self { keys: keys.emptied(), times: Vec::new(), values: values.emptied() }
    }

    pub fn emptied(&self) -> Self {
        Self::shaped(&self.keys, &self.values)
    }

    pub fn len(&self) -> usize {
        self.times.len()
    }

    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.keys.bytes() + self.times.bytes() + self.values.bytes()
    }

    pub fn extend_from(&mut self, other: &Self, rows: &[u32]) {
        self.keys.extend_from(&other.keys, rows);
        self.times.extend_from(&other.times, rows);
        self.values.extend_from(&other.values, rows);
    }

    pub fn append(&mut self, other: Self) {
        if self.is_empty() {
            *self = other;
        } else {
            self.extend_from(&other, &all_rows(other.len()));
        }
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        let mut gathered = self.emptied();
        gathered.extend_from(self, rows);
        gathered
    }

    /// The rows in order of time, at most `piece_rows` at once.
    pub fn by_time(&self, piece_rows: usize) -> impl Iterator<Item = Self> {
        let mut order = all_rows(self.len());
        order.sort_by_key(|&row| self.times[row as usize]);
        (0..order.len())
            .step_by(piece_rows)
            .map(move |start| self.gather(&order[start..order.len().min(start + piece_rows)]))
    }

    /// For each worker, the rows whose keys it owns. The choice is timely's: hash modulo workers.
    pub fn rows_by_worker(&self, workers: usize) -> Vec<Vec<u32>> {
        if workers == 1 {
            return vec![all_rows(self.len())];
        }
        let share = self.len() / workers * 9 / 8 + 8;
        let mut rows: Vec<Vec<u32>> = (0..workers).map(|_| Vec::with_capacity(share)).collect();
        let workers = workers as u64;
        for row in 0..self.len() {
            let hash = self.keys.route(row);
            let worker =
                if workers.is_power_of_two() { hash & (workers - 1) } else { hash % workers };
            rows[worker as usize].push(row as u32);
        }
        rows
    }
}

/// Hashes a key and a time for a worker's own tables, with a seed that input cannot be tuned to.
#[derive(Clone, Default)]
pub(super) struct EntryHasher(foldhash::fast::RandomState);

impl EntryHasher {
    #[inline]
    pub fn hash(&self, keys: &impl Keys, row: usize, time: i64) -> u64 {
        let mut hasher = self.0.build_hasher();
        hasher.write_i64(time);
        keys.hash(row, &mut hasher);
        hasher.finish()
    }
}
