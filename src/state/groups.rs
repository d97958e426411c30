//! A scratch table that brings rows of equal key and time together within one batch.

use hashbrown::HashTable;

use super::{Entries, Keys, States, entries::EntryHasher};

/// How many rows go through the table at once, so that the lists between the passes stay in cache.
const STRIDE: usize = 2048;

pub(crate) struct Groups<K, S> {
    entries: Entries<K, S>,
    table: HashTable<u32>,
    hasher: EntryHasher,
    hashes: Vec<u64>,
}

impl<K: Keys, S: States> Groups<K, S> {
    pub fn new(shape: &Entries<K, S>) -> Self {
        Self {
            entries: shape.emptied(),
            table: HashTable::new(),
            hasher: EntryHasher::default(),
            hashes: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn states(&mut self) -> &mut S {
        &mut self.entries.values
    }

    /// Takes the groups out, and keeps the table's memory for the next use.
    pub fn take(&mut self) -> Entries<K, S> {
        self.table.clear();
        let emptied = self.entries.emptied();
        std::mem::replace(&mut self.entries, emptied)
    }

    /// The group of each `(keys[rows[i]], times[i])`, adding the groups that are new.
    pub fn find_or_add(&mut self, keys: &K, rows: &[u32], times: &[i64]) -> Vec<u32> {
        let Self { entries, table, hasher, hashes } = self;
        hashes.clear();
        hashes.extend(
            rows.iter().zip(times).map(|(&row, &time)| hasher.hash(keys, row as usize, time)),
        );
        let found = rows.iter().zip(times).zip(hashes.iter()).map(|((&row, &time), &hash)| {
            let same = |&group: &u32| {
                entries.times[group as usize] == time
                    && entries.keys.same(group as usize, keys, row as usize)
            };
            if let Some(&group) = table.find(hash, same) {
                return group;
            }
            let group = entries.len() as u32;
            entries.keys.push_from(keys, row as usize);
            entries.times.push(time);
            table.insert_unique(hash, group, |&group| {
                hasher.hash(&entries.keys, group as usize, entries.times[group as usize])
            });
            group
        });
        let groups = found.collect();
        self.entries.values.grow(self.entries.len());
        groups
    }

    /// Merges each row of `source` into the groups that have its key and one of `targets(its time)`.
    pub fn absorb<T>(&mut self, source: &Entries<K, S>, targets: impl Fn(i64) -> T)
    where
        T: Iterator<Item = i64> + Clone,
    {
        let Some(&first) = source.times.first() else { return };
        let mut last = (first, targets(first));
        let (mut rows, mut times) = (Vec::with_capacity(STRIDE), Vec::with_capacity(STRIDE));
        for (row, &time) in source.times.iter().enumerate() {
            if time != last.0 {
                last = (time, targets(time));
            }
            for target in last.1.clone() {
                rows.push(row as u32);
                times.push(target);
            }
            if rows.len() >= STRIDE || row + 1 == source.len() {
                let groups = self.find_or_add(&source.keys, &rows, &times);
                self.entries.values.merge_from(&groups, &source.values, &rows);
                rows.clear();
                times.clear();
            }
        }
    }
}
