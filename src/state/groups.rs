//! A scratch table that brings rows of equal key and time together within one batch.

use super::slots::{Probe, STRIDE, Slots, Tag};
use super::{Entries, Keys, States, all_rows, entries::EntryHasher};

/// How many rows are merged at once, so that the lists between the passes stay in cache.
const MERGE_ROWS: usize = 2048;

pub(crate) struct Groups<K, S> {
    entries: Entries<K, S>,
    slots: Slots,
    hasher: EntryHasher,
    tags: Vec<Tag>,
}

impl<K: Keys> Groups<K, Vec<()>> {
    /// A table that only gives each key a number, from 0. Use it with all times 0.
    pub fn numbering(shape: &K) -> Self {
        Self::new(&Entries::shaped(shape, &Vec::new()))
    }

    /// The number of each of `len` keys, if it has one.
    pub fn find(&self, keys: &K, len: usize) -> Vec<Option<u32>> {
        let mut numbers = vec![None; len];
        self.find_each(keys, &all_rows(len), |row, number| numbers[row as usize] = Some(number));
        numbers
    }

    /// Passes on each of `rows` whose key has a number, and the number.
    pub fn find_each(&self, keys: &K, rows: &[u32], mut found: impl FnMut(u32, u32)) {
        let mut tags = Vec::new();
        for rows in rows.chunks(STRIDE).filter(|_| !self.entries.is_empty()) {
            self.hasher.tags(keys, rows, |_| 0, &mut tags);
            self.slots.warm(&tags);
            // As in `find_or_add`, the tags are trusted at first.
            let (mut numbers, mut hits, mut places, mut count) =
                ([0; STRIDE], [0; STRIDE], [0; STRIDE], 0);
            for (at, &tag) in tags.iter().enumerate() {
                if let Probe::Found { value, .. } = self.slots.probe(tag, |_| true) {
                    (numbers[count], hits[count], places[count]) = (value, rows[at], at as u32);
                    count += 1;
                }
            }
            if self.entries.keys.all_same(&numbers[..count], keys, &hits[..count]) {
                (0..count).for_each(|hit| found(hits[hit], numbers[hit]));
                continue;
            }
            for (&row, &at) in hits.iter().zip(&places).take(count) {
                let is_same = |number| self.entries.keys.same(number as usize, keys, row as usize);
                if let Probe::Found { value, .. } = self.slots.probe(tags[at as usize], is_same) {
                    found(row, value);
                }
            }
        }
    }

    /// The keys, by number.
    pub fn keys(&self) -> &K {
        &self.entries.keys
    }
}

impl<K: Keys, S: States> Groups<K, S> {
    pub fn new(shape: &Entries<K, S>) -> Self {
        Self {
            entries: shape.emptied(),
            slots: Slots::default(),
            hasher: EntryHasher::default(),
            tags: Vec::new(),
        }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn reserve(&mut self, groups: usize) {
        self.entries.reserve(groups);
        self.slots.rebuild(groups + STRIDE, |_| true);
    }

    pub fn states(&mut self) -> &mut S {
        &mut self.entries.values
    }

    /// Takes the groups out, and keeps the table's memory for the next use.
    pub fn take(&mut self) -> Entries<K, S> {
        self.slots.clear();
        let mut emptied = self.entries.emptied();
        emptied.reserve(self.len() + self.len() / 8);
        std::mem::replace(&mut self.entries, emptied)
    }

    /// The group of each `(keys[rows[i]], times[i])`, adding the groups that are new.
    pub fn find_or_add(&mut self, keys: &K, rows: &[u32], times: &[i64]) -> Vec<u32> {
        let mut groups = vec![0; rows.len()];
        for ((rows, times), groups) in
            rows.chunks(STRIDE).zip(times.chunks(STRIDE)).zip(groups.chunks_mut(STRIDE))
        {
            self.find_or_add_stride(keys, rows, times, groups);
        }
        self.entries.values.grow(self.entries.len());
        groups
    }

    /// Trusts the tags at first, then checks all the keys in one pass whose loads overlap.
    fn find_or_add_stride(&mut self, keys: &K, rows: &[u32], times: &[i64], groups: &mut [u32]) {
        let Self { entries, slots, hasher, tags } = self;
        if !slots.has_room_for(rows.len()) {
            slots.rebuild(rows.len() + entries.len() / 3, |_| true);
        }
        hasher.tags(keys, rows, move |at| times[at], tags);
        let (mut new_rows, mut new_count) = ([0; STRIDE], 0);
        slots.guess(tags, groups).misses.each(
            #[inline(always)]
            |at| {
                groups[at] = match slots.probe(tags[at], |_| true) {
                    Probe::Found { value, .. } => value,
                    vacant => {
                        slots.put(vacant, tags[at], entries.times.len() as u32);
                        entries.times.push(times[at]);
                        (new_rows[new_count], new_count) = (rows[at], new_count + 1);
                        entries.times.len() as u32 - 1
                    }
                }
            },
        );
        entries.keys.extend_from(keys, &new_rows[..new_count]);

        let stored = groups.iter().map(|&group| entries.times[group as usize]);
        let same_times = stored.zip(times).fold(0, |all, (stored, time)| all | stored ^ time) == 0;
        if same_times && entries.keys.all_same(groups, keys, rows) {
            return;
        }
        for at in 0..rows.len() {
            let probe = slots.probe(tags[at], |group| {
                entries.times[group as usize] == times[at]
                    && entries.keys.same(group as usize, keys, rows[at] as usize)
            });
            groups[at] = match probe {
                Probe::Found { value, .. } => value,
                Probe::Vacant { .. } => {
                    entries.keys.extend_from(keys, &rows[at..=at]);
                    entries.times.push(times[at]);
                    entries.len() as u32 - 1
                }
            };
            slots.put(probe, tags[at], groups[at]);
        }
    }

    /// Merges each row of `source` into the groups that have its key and one of `targets(its time)`.
    pub fn absorb<T>(&mut self, source: &Entries<K, S>, targets: impl Fn(i64) -> T)
    where
        T: Iterator<Item = i64> + Clone,
    {
        let Some(&first) = source.times.first() else { return };
        let mut last = (first, targets(first));
        let (mut rows, mut times) =
            (Vec::with_capacity(MERGE_ROWS), Vec::with_capacity(MERGE_ROWS));
        for (row, &time) in source.times.iter().enumerate() {
            if time != last.0 {
                last = (time, targets(time));
            }
            for target in last.1.clone() {
                rows.push(row as u32);
                times.push(target);
            }
            if rows.len() >= MERGE_ROWS || row + 1 == source.len() {
                let groups = self.find_or_add(&source.keys, &rows, &times);
                self.entries.values.merge_from(&groups, &source.values, &rows);
                rows.clear();
                times.clear();
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::hash::{Hash, Hasher};

    use serde::{Deserialize, Serialize};

    use super::*;
    use crate::state::Accumulator;

    #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
    struct Colliding(u32);

    impl Hash for Colliding {
        fn hash<H: Hasher>(&self, hasher: &mut H) {
            hasher.write_u32(self.0 % 3);
        }
    }

    impl Accumulator for Colliding {
        fn merge(&mut self, _: &Self) {}
    }

    #[test]
    fn keys_with_one_hash_stay_apart() {
        let keys: Vec<_> = (0..1000).map(|row| Colliding(row * 7 % 100)).collect();
        let mut groups = Groups::new(&Entries::shaped(&keys, &keys));
        let found = groups.find_or_add(&keys, &all_rows(1000), &[0; 1000]);
        let entries = groups.take();
        assert_eq!((entries.len(), entries.gather(&found).keys), (100, keys));
    }

    #[test]
    fn a_key_is_not_found_by_the_hash_of_another() {
        let keys = |count| Vec::from_iter((0..count).map(Colliding));
        let mut groups = Groups::numbering(&keys(0));
        let numbers = groups.find_or_add(&keys(300), &all_rows(300), &[0; 300]);
        let expected = numbers.into_iter().map(Some).chain([None; 300]);
        assert_eq!(groups.find(&keys(600), 600), Vec::from_iter(expected));
    }
}
