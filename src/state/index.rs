//! Finding entries by key, through a hash table that points into the segments.
//!
//! Nothing is ever removed from the table. A pointer to an expired entry matches nothing, and when
//! the table fills up it is built again from the live entries.

use differential_dataflow::Data;
use hashbrown::HashTable;

use super::arrangement::Held;
use super::entries::EntryHasher;
use super::{Arrangement, Column, Entries, Keys, States, all_rows};

#[derive(Clone, Copy)]
struct Location {
    segment: u32,
    row: u32,
}

#[derive(Default)]
pub(super) struct Index {
    table: HashTable<Location>,
    hasher: EntryHasher,
    /// Whether entries of one key and different times are the same entry.
    ignores_time: bool,
}

impl Index {
    /// Frees the table. The next lookup builds it again.
    pub fn clear(&mut self) {
        self.table = HashTable::new();
    }

    pub fn bytes(&self) -> usize {
        self.table.allocation_size()
    }

    #[inline]
    fn hash<K: Keys, V>(&self, entries: &Entries<K, V>, row: usize) -> u64 {
        self.hasher.hash(&entries.keys, row, if self.ignores_time { 0 } else { entries.times[row] })
    }

    #[inline]
    fn add(&mut self, hash: u64, segment: u32, row: usize) {
        let location = Location { segment, row: row as u32 };
        self.table.insert_unique(hash, location, |_| unreachable!("room was reserved"));
    }
}

impl<K: Keys, V: Column, P: Data> Arrangement<K, V, P> {
    /// Makes the key alone identify an entry; its time only says when it expires.
    pub fn keyed_without_time(mut self) -> Self {
        self.index.ignores_time = true;
        self
    }

    /// Makes sure that the index is built, and has room for `additional` entries.
    fn reserve(&mut self, additional: usize) {
        let table = &self.index.table;
        if table.capacity() - table.len() >= additional {
            return;
        }
        let wanted = 2 * self.rows() + additional;
        if (wanted..4 * wanted).contains(&table.capacity()) {
            self.index.table.clear();
        } else {
            self.index.clear();
            self.index.table = HashTable::with_capacity(wanted);
        }
        for (offset, held) in self.held.iter().enumerate() {
            let Some(held) = held else { continue };
            let number = self.first_number.wrapping_add(offset as u32);
            for row in held.live_rows(self.lifetime, self.now.inner) {
                let hash = self.index.hash(&held.segment.entries, row as usize);
                self.index.add(hash, number, row as usize);
            }
        }
    }

    fn next_number(&self) -> u32 {
        self.first_number.wrapping_add(self.held.len() as u32)
    }

    #[inline]
    fn held(&self, number: u32) -> Option<&Held<K, V>> {
        self.held.get(number.wrapping_sub(self.first_number) as usize)?.as_ref()
    }
}

impl<K: Keys, P: Data> Arrangement<K, Vec<()>, P> {
    /// Inserts, in order, the candidates that equal no live entry, and says which they were.
    pub fn insert_new<V: Column>(&mut self, candidates: &[&Entries<K, V>]) -> Vec<Vec<bool>> {
        let count = candidates.iter().map(|entries| entries.len()).sum();
        self.reserve(count);
        let (number, mut added) = (self.next_number(), self.shape.emptied());
        added.times.reserve(count);
        let mut hashes = Vec::new();
        let mut admit = |entries: &Entries<K, V>| -> Vec<bool> {
            hashes.clear();
            hashes.extend((0..entries.len()).map(|row| self.index.hash(entries, row)));
            let verdicts = hashes.iter().enumerate().map(|(row, &hash)| {
                let time = entries.times[row];
                let same = |at: &Location| {
                    let other_row = at.row as usize;
                    let other = match self.held(at.segment) {
                        Some(held) => &held.segment.entries,
                        None if at.segment == number => &added,
                        None => return false,
                    };
                    let other_time = other.times[other_row];
                    (self.index.ignores_time || other_time == time)
                        && other.keys.same(other_row, &entries.keys, row)
                        && (at.segment == number
                            || !self.lifetime.is_over(other_time, self.now.inner))
                };
                let new = self.index.table.find(hash, same).is_none();
                if new {
                    self.index.add(hash, number, added.len());
                    added.keys.push_from(&entries.keys, row);
                    added.times.push(time);
                }
                new
            });
            verdicts.collect()
        };
        let verdicts = candidates.iter().map(|entries| admit(entries)).collect();
        added.values = vec![(); added.len()];
        self.insert(added, None);
        verdicts
    }
}

/// The result of [`Arrangement::accumulate`].
pub(crate) struct Versions<K, S> {
    /// The totals that the batch replaced.
    pub old: Entries<K, S>,
    /// For each of `old`, its row among the new totals.
    pub successors: Vec<u32>,
}

impl<K: Keys, S: States, P: Data> Arrangement<K, S, P> {
    /// Adds the live totals to `changes`, whose groups must be distinct and unexpired, and stores
    /// the sums as the new versions. `inspect` sees the new and the replaced totals.
    pub fn accumulate<R>(
        &mut self,
        mut changes: Entries<K, S>,
        inspect: impl FnOnce(&Entries<K, S>, &Versions<K, S>) -> R,
    ) -> R {
        self.reserve(changes.len());
        let number = self.next_number();
        let mut replaced = vec![(Vec::new(), Vec::new()); self.held.len()];
        let hashes: Vec<u64> =
            (0..changes.len()).map(|row| self.index.hash(&changes, row)).collect();
        for (row, hash) in hashes.into_iter().enumerate() {
            let offset = |at: &Location| at.segment.wrapping_sub(self.first_number) as usize;
            let same = |at: &Location| {
                self.held.get(offset(at)).and_then(Option::as_ref).is_some_and(|held| {
                    let other = &held.segment.entries;
                    other.times[at.row as usize] == changes.times[row]
                        && other.keys.same(at.row as usize, &changes.keys, row)
                })
            };
            match self.index.table.find_mut(hash, same) {
                Some(at) => {
                    let (old_rows, new_rows) = &mut replaced[offset(at)];
                    old_rows.push(at.row);
                    new_rows.push(row as u32);
                    *at = Location { segment: number, row: row as u32 };
                }
                None => self.index.add(hash, number, row),
            }
        }

        let mut versions = Versions { old: self.shape.emptied(), successors: Vec::new() };
        for (held, (old_rows, new_rows)) in self.held.iter_mut().zip(replaced) {
            if let Some(held) = held.as_mut().filter(|_| !old_rows.is_empty()) {
                held.supersede(&old_rows);
                versions.old.extend_from(&held.segment.entries, &old_rows);
                versions.successors.extend(new_rows);
            }
        }
        let old = &versions.old;
        changes.values.merge_from(&versions.successors, &old.values, &all_rows(old.len()));
        let result = inspect(&changes, &versions);
        self.insert(changes, self.shared.then_some(versions.old));
        result
    }
}
