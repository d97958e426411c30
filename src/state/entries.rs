//! Rows of key, time and value: the one shape of operators' messages and state.

use std::hash::{BuildHasher, Hasher};

use serde::{Deserialize, Serialize};

use super::slots::Tag;
use super::{Column, Keys, all_rows};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Entries<K, V> {
    pub keys: K,
    #[serde(with = "super::words")]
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

    pub fn reserve(&mut self, additional: usize) {
        self.keys.reserve(additional);
        self.times.reserve(additional);
        self.values.reserve(additional);
    }

    pub fn extend_from(&mut self, other: &Self, rows: &[u32]) {
        self.keys.extend_from(&other.keys, rows);
        self.times.extend_from(&other.times, rows);
        self.values.extend_from(&other.values, rows);
    }

    /// All the rows of `parts`, or `None` if there are none.
    pub fn concat(mut parts: Vec<Self>) -> Option<Self> {
        if parts.len() <= 1 {
            return parts.pop();
        }
        let mut whole = parts[0].emptied();
        whole.reserve(parts.iter().map(Self::len).sum());
        parts.iter().for_each(|part| whole.extend_from(part, &all_rows(part.len())));
        Some(whole)
    }

    pub fn gather(&self, rows: &[u32]) -> Self {
        let mut gathered = self.emptied();
        gathered.extend_from(self, rows);
        gathered
    }

    pub fn filtered(&self, keep: impl Fn(usize) -> bool) -> Self {
        self.gather(&(0..self.len() as u32).filter(|&row| keep(row as usize)).collect::<Vec<_>>())
    }

    /// The rows, each addressed to the worker that owns its key.
    pub fn shared_out(self, workers: usize) -> Vec<(u64, Self)> {
        if workers == 1 && !self.is_empty() {
            return vec![(0, self)];
        }
        let shares = (0..).zip(self.rows_by_worker(workers)).filter(|(_, rows)| !rows.is_empty());
        shares.map(|(worker, rows)| (worker, self.gather(&rows))).collect()
    }

    /// The rows in order of time, at most `piece_rows` at once.
    pub fn by_time(&self, piece_rows: usize) -> impl Iterator<Item = Self> {
        let mut order = all_rows(self.len());
        if !self.times.is_sorted() {
            // Windows come in long runs of one time, and only the runs need sorting.
            let (mut runs, mut start) = (Vec::new(), 0);
            for run in self.times.chunk_by(|a, b| a == b) {
                runs.push((run[0], start, start + run.len() as u32));
                start += run.len() as u32;
            }
            runs.sort_by_key(|&(time, ..)| time);
            order.clear();
            runs.into_iter().for_each(|(_, start, end)| order.extend(start..end));
        }
        (0..order.len())
            .step_by(piece_rows)
            .map(move |start| self.gather(&order[start..order.len().min(start + piece_rows)]))
    }

    /// For each worker, the rows whose keys it owns. The choice is timely's: hash modulo workers.
    pub fn rows_by_worker(&self, workers: usize) -> Vec<Vec<u32>> {
        if workers == 1 {
            return vec![all_rows(self.len())];
        }
        let workers = workers as u64;
        let mut owners = vec![0; self.len()];
        self.keys.route_each(self.len(), |row, hash| {
            owners[row] =
                if workers.is_power_of_two() { hash & (workers - 1) } else { hash % workers }
                    as u16;
        });
        if workers <= 4 {
            let owned_by = |worker| {
                let (mut rows, mut count) = (vec![0; owners.len()], 0);
                for (row, &owner) in (0..).zip(&owners) {
                    rows[count] = row;
                    count += usize::from(owner == worker);
                }
                rows.truncate(count);
                rows
            };
            return (0..workers as u16).map(owned_by).collect();
        }
        let mut rows = vec![Vec::new(); workers as usize];
        (0..).zip(owners).for_each(|(row, owner)| rows[usize::from(owner)].push(row));
        rows
    }
}

/// Hashes a key and a time for a worker's own tables, with a seed that input cannot be tuned to.
#[derive(Clone, Default)]
pub(super) struct EntryHasher(foldhash::fast::RandomState);

impl EntryHasher {
    /// Sets `tags` to those of each of `rows` with its `time`.
    #[inline]
    pub fn tags(
        &self,
        keys: &impl Keys,
        rows: &[u32],
        time: impl Fn(usize) -> i64,
        tags: &mut Vec<Tag>,
    ) {
        tags.resize(rows.len(), Tag::default());
        let start = self.0.build_hasher();
        let tags = &mut tags[..];
        keys.hash_each(rows, &start, move |at, mut hasher| {
            hasher.write_i64(time(at));
            tags[at] = Tag::of(hasher.finish());
        });
    }
}
