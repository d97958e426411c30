//! Gives the keys of a column small numbers, by their hash alone.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::RandomState;

use super::Keys;
use super::slots::{Probe, STRIDE, Slots, Tag};

/// Keys with one tag share a place. Places count from 0.
#[derive(Default)]
pub(super) struct Places {
    slots: Slots,
    len: u32,
    hasher: RandomState,
}

impl Places {
    pub fn len(&self) -> usize {
        self.len as usize
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes()
    }

    fn tags(&self, keys: &impl Keys, rows: &[u32]) -> [Tag; STRIDE] {
        let mut tags = [Tag::default(); STRIDE];
        keys.hash_each(rows, &self.hasher.build_hasher(), |at, hasher| {
            tags[at] = Tag::of(hasher.finish())
        });
        self.slots.warm(&tags[..rows.len()]);
        tags
    }

    /// Passes on each of `rows` whose key has a place, and the place.
    pub fn find(&self, keys: &impl Keys, rows: &[u32], mut found: impl FnMut(u32, u32)) {
        for rows in rows.chunks(STRIDE).filter(|_| self.len > 0) {
            for (&row, tag) in rows.iter().zip(self.tags(keys, rows)) {
                if let Probe::Found { value, .. } = self.slots.probe(tag, |_| true) {
                    found(row, value);
                }
            }
        }
    }

    pub fn find_or_add(&mut self, keys: &impl Keys, rows: &[u32]) -> Vec<u32> {
        if !self.slots.has_room_for(rows.len()) {
            self.slots.rebuild(rows.len(), |_| true);
        }
        let mut places = Vec::with_capacity(rows.len());
        for rows in rows.chunks(STRIDE) {
            let tags = self.tags(keys, rows);
            places.extend(tags[..rows.len()].iter().map(
                |&tag| match self.slots.probe(tag, |_| true) {
                    Probe::Found { value, .. } => value,
                    vacant => {
                        self.slots.put(vacant, tag, self.len);
                        self.len += 1;
                        self.len - 1
                    }
                },
            ));
        }
        places
    }
}
