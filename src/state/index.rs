//! Finding entries by key, through a hash table that points into the segments.
//!
//! Entries are numbered in order of arrival, and the table holds those numbers. Nothing is removed
//! from it: the number of an expired entry matches nothing, and is swept out when the table fills.

use differential_dataflow::Data;

use super::arrangement::Held;
use super::entries::EntryHasher;
use super::slots::{Probe, STRIDE, Slots, Tag};
use super::{Arrangement, Column, Entries, Keys, States, all_rows};
use crate::cpu::prefetch;

#[derive(Default)]
pub(super) struct Index {
    /// `None` until a lookup needs it.
    slots: Option<Slots>,
    hasher: EntryHasher,
    /// Whether entries of one key and different times are the same entry.
    ignores_time: bool,
}

impl Index {
    /// Frees the table. The next lookup builds it again.
    pub fn clear(&mut self) {
        self.slots = None;
    }

    pub fn bytes(&self) -> usize {
        self.slots.as_ref().map_or(0, Slots::bytes)
    }

    fn tags<K: Keys, V>(&self, entries: &Entries<K, V>, rows: &[u32], tags: &mut Vec<Tag>) {
        let time = |at: usize| if self.ignores_time { 0 } else { entries.times[rows[at] as usize] };
        self.hasher.tags(&entries.keys, rows, time, tags);
    }
}

impl<K: Keys, V: Column, P: Data> Arrangement<K, V, P> {
    /// Makes the key alone identify an entry; its time only says when it expires.
    pub fn keyed_without_time(mut self) -> Self {
        self.index.ignores_time = true;
        self
    }

    /// Takes the table out, built and with room for `additional` entries.
    fn take_slots(&mut self, additional: usize) -> Slots {
        if let Some(mut slots) = self.index.slots.take() {
            if !slots.has_room_for(additional) {
                let first = self.held.first().map_or(self.next_number, |held| held.first_number);
                let span = self.next_number.wrapping_sub(first);
                slots.rebuild(additional, |number| number.wrapping_sub(first) < span);
            }
            return slots;
        }
        let (mut slots, mut tags) = (Slots::default(), Vec::new());
        slots.rebuild(self.rows() + additional, |_| true);
        for held in &self.held {
            let live = held.live_rows(self.lifetime, self.now.inner);
            for rows in live.chunks(STRIDE) {
                self.index.tags(&held.segment.entries, rows, &mut tags);
                slots.warm(&tags);
                rows.iter().zip(&tags).for_each(|(&row, &tag)| {
                    slots.insert(tag, held.first_number.wrapping_add(row))
                });
            }
        }
        slots
    }

    /// Brings the slots of a stride of `tags` into the cache, and the entries that they likely match.
    fn warm(&self, slots: &Slots, tags: &[Tag]) {
        let mut numbers = [0; STRIDE];
        slots.guess(tags, &mut numbers).hits.each(|at| self.prefetch(numbers[at]));
    }

    #[inline]
    pub(super) fn prefetch(&self, number: u32) {
        if let Some((place, row)) = self.locate(number) {
            let Held { segment, superseded, .. } = &self.held[place];
            segment.entries.keys.prefetch(row);
            prefetch(segment.entries.times.get(row));
            prefetch(superseded.get(row));
        }
    }

    /// The place of an entry's segment among those held, and its row there.
    #[inline]
    pub(super) fn locate(&self, number: u32) -> Option<(usize, usize)> {
        let first = self.held.first()?.first_number;
        let offset = number.wrapping_sub(first);
        let place =
            self.held.partition_point(|held| held.first_number.wrapping_sub(first) <= offset) - 1;
        let row = number.wrapping_sub(self.held[place].first_number) as usize;
        (row < self.held[place].segment.entries.len()).then_some((place, row))
    }
}

impl<K: Keys, P: Data> Arrangement<K, Vec<()>, P> {
    /// Inserts, in order, the candidates that equal no live entry, and says which they were.
    pub fn insert_new<V: Column>(&mut self, candidates: &[&Entries<K, V>]) -> Vec<Vec<bool>> {
        let count = candidates.iter().map(|entries| entries.len()).sum();
        let (mut slots, mut added, mut tags) =
            (self.take_slots(count), self.shape.emptied(), Vec::new());
        added.reserve(count);
        let mut all_tags = Vec::with_capacity(count);
        for entries in candidates {
            self.index.tags(entries, &all_rows(entries.len()), &mut tags);
            all_tags.extend_from_slice(&tags);
        }
        // The table is far larger than the cache, so a slot is fetched a stride before it is needed.
        let (mut unseen, mut upcoming) = (&all_tags[..], all_tags.iter().skip(STRIDE));
        let mut admit = |entries: &Entries<K, V>| -> Vec<bool> {
            let (mut verdicts, mut admitted) =
                (vec![false; entries.len()], Vec::with_capacity(entries.len()));
            for rows in all_rows(entries.len()).chunks(STRIDE) {
                let tags = unseen.split_off(..rows.len()).expect("a tag for each row");
                self.warm(&slots, tags);
                for (&row, &tag) in rows.iter().zip(tags) {
                    slots.warm(upcoming.next().map_or(&[], std::slice::from_ref));
                    let same = |keys: &K, times: &[i64], other: usize| {
                        (self.index.ignores_time || times[other] == entries.times[row as usize])
                            && keys.same(other, &entries.keys, row as usize)
                    };
                    let probe = slots.probe(tag, |number| {
                        let recent = number.wrapping_sub(self.next_number) as usize;
                        if recent < added.len() {
                            same(&added.keys, &added.times, recent)
                        } else if let Some(&other) = admitted.get(recent - added.len()) {
                            same(&entries.keys, &entries.times, other as usize)
                        } else {
                            self.locate(number).is_some_and(|(place, other)| {
                                let stored = &self.held[place].segment.entries;
                                same(&stored.keys, &stored.times, other)
                                    && !self.lifetime.is_over(stored.times[other], self.now.inner)
                            })
                        }
                    });
                    if let Probe::Vacant { .. } = probe {
                        slots.put(
                            probe,
                            tag,
                            self.next_number.wrapping_add((added.len() + admitted.len()) as u32),
                        );
                        admitted.push(row);
                        verdicts[row as usize] = true;
                    }
                }
            }
            added.keys.extend_from(&entries.keys, &admitted);
            added.times.extend_from(&entries.times, &admitted);
            verdicts
        };
        let verdicts = candidates.iter().map(|entries| admit(entries)).collect();
        added.values = vec![(); added.len()];
        self.index.slots = Some(slots);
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
    /// the sums as the new versions, except those that are `empty`. `inspect` sees the new and the
    /// replaced totals.
    pub fn accumulate<R>(
        &mut self,
        mut changes: Entries<K, S>,
        is_empty: impl Fn(&S, usize) -> bool,
        inspect: impl FnOnce(&Entries<K, S>, &Versions<K, S>) -> R,
    ) -> R {
        let (mut slots, mut tags) = (self.take_slots(changes.len()), Vec::new());
        let mut replaced = vec![(Vec::new(), Vec::new()); self.held.len()];
        for rows in all_rows(changes.len()).chunks(STRIDE) {
            self.index.tags(&changes, rows, &mut tags);
            self.warm(&slots, &tags);
            for (&row, &tag) in rows.iter().zip(&tags) {
                let probe = slots.probe(tag, |number| {
                    let Some((place, old_row)) = self.locate(number) else { return false };
                    let stored = &self.held[place].segment.entries;
                    let is_match = !self.held[place].is_superseded(old_row)
                        && stored.times[old_row] == changes.times[row as usize]
                        && stored.keys.same(old_row, &changes.keys, row as usize);
                    if is_match {
                        replaced[place].0.push(old_row as u32);
                        replaced[place].1.push(row);
                    }
                    is_match
                });
                slots.put(probe, tag, self.next_number.wrapping_add(row));
            }
        }
        self.index.slots = Some(slots);

        let mut versions = Versions { old: self.shape.emptied(), successors: Vec::new() };
        for (held, (old_rows, new_rows)) in self.held.iter_mut().zip(replaced) {
            if !old_rows.is_empty() {
                held.supersede(&old_rows);
                versions.old.extend_from(&held.segment.entries, &old_rows);
                versions.successors.extend(new_rows);
            }
        }
        let old = &versions.old;
        changes.values.merge_from(&versions.successors, &old.values, &all_rows(old.len()));
        let result = inspect(&changes, &versions);
        let empty: Vec<u32> = (0..changes.len() as u32)
            .filter(|&row| is_empty(&changes.values, row as usize))
            .collect();
        self.insert(changes, self.shared.then_some(versions.old));
        self.held.last_mut().into_iter().for_each(|held| held.supersede(&empty));
        result
    }
}
