//! A hash table of row numbers, built for lookups that come a block at a time.
//!
//! State outgrows the cache, so a lookup costs a trip to memory. General-purpose tables make those
//! trips one after another; here a first pass over the block makes them all at once. Each slot
//! keeps 32 bits of its hash, so that growing reads no key and a mismatch rarely does.

use crate::cpu::prefetch;

const EMPTY: u64 = 0;
const FEWEST_SLOTS: usize = 16;
/// Lookups to warm at once: enough to overlap, and few enough to stay in the nearest cache.
pub(super) const STRIDE: usize = 256;

/// The part of a hash that the table uses. It is never zero.
#[derive(Clone, Copy, Default)]
pub(super) struct Tag(u32);

impl Tag {
    #[inline(always)]
    pub fn of(hash: u64) -> Self {
        Self((hash >> 32) as u32 | 1)
    }
}

/// Open addressing with linear probing, at most half full.
#[derive(Default)]
pub(super) struct Slots {
    slots: Vec<u64>,
    len: usize,
}

/// The end of a search.
pub(super) enum Probe {
    Found { slot: usize, value: u32 },
    Vacant { slot: usize },
}

#[derive(Default)]
pub(super) struct Guesses {
    pub hits: Positions,
    pub misses: Positions,
}

/// Some of the positions in a stride.
#[derive(Default)]
pub(super) struct Positions([u64; STRIDE / 64]);

impl Positions {
    #[inline(always)]
    pub fn each(&self, mut visit: impl FnMut(usize)) {
        for (word, mut bits) in self.0.into_iter().enumerate() {
            while bits != 0 {
                visit(word * 64 + bits.trailing_zeros() as usize);
                bits &= bits - 1;
            }
        }
    }
}

impl Slots {
    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }

    pub fn has_room_for(&self, additional: usize) -> bool {
        (self.len + additional) * 2 < self.slots.len()
    }

    /// Empties the table, at a cost that follows what it held and not its greatest size ever.
    pub fn clear(&mut self) {
        self.slots.truncate((self.len * 16).max(FEWEST_SLOTS));
        self.slots.fill(EMPTY);
        self.len = 0;
    }

    /// Keeps the values that satisfy `keep`, with room for `additional` and half as many again.
    pub fn rebuild(&mut self, additional: usize, keep: impl Fn(u32) -> bool) {
        let mut kept = 0;
        for index in 0..self.slots.len() {
            let entry = self.slots[index];
            self.slots[kept] = entry;
            kept += usize::from((entry != EMPTY) & keep(entry as u32));
        }
        let (kept, size) =
            (self.slots[..kept].to_vec(), ((kept + additional) * 3).max(FEWEST_SLOTS));
        // A table that is swept at a steady size stays in its memory.
        if !(size..2 * size).contains(&self.slots.capacity()) {
            self.slots = Vec::new();
            self.slots.reserve_exact(size + size / 8);
        }
        self.slots.clear();
        self.slots.resize(size, EMPTY);
        self.len = 0;
        for entry in kept {
            self.insert(Tag((entry >> 32) as u32), entry as u32);
        }
    }

    /// Homes ascend with tags, so a rebuild walks both tables in order.
    #[inline(always)]
    fn home(&self, tag: Tag) -> usize {
        ((u64::from(tag.0) * self.slots.len() as u64) >> 32) as usize
    }

    /// Sets `values` to what is in the first slot that each of a stride of `tags` would try, and says
    /// which of those slots have their tag. No branch depends on a slot, so the loads overlap.
    #[inline(always)]
    pub fn guess(&self, tags: &[Tag], values: &mut [u32]) -> Guesses {
        let mut guesses = Guesses::default();
        for (word, (tags, values)) in tags.chunks(64).zip(values.chunks_mut(64)).enumerate() {
            let mut misses = 0;
            for (&tag, value) in tags.iter().zip(values).rev() {
                let entry = self.slots[self.home(tag)];
                *value = entry as u32;
                misses = 2 * misses + u64::from((entry >> 32) as u32 != tag.0);
            }
            guesses.misses.0[word] = misses;
            guesses.hits.0[word] = !misses & u64::MAX >> (64 - tags.len());
        }
        guesses
    }

    /// Brings the slots of `tags` into the cache.
    #[inline(always)]
    pub fn warm(&self, tags: &[Tag]) {
        tags.iter().for_each(|&tag| prefetch(self.slots.get(self.home(tag))));
    }

    /// Looks for a value with `tag` that satisfies `is_match`.
    #[inline(always)]
    pub fn probe(&self, tag: Tag, mut is_match: impl FnMut(u32) -> bool) -> Probe {
        let mut slot = self.home(tag);
        loop {
            let entry = self.slots[slot];
            if (entry >> 32) as u32 == tag.0 && is_match(entry as u32) {
                return Probe::Found { slot, value: entry as u32 };
            } else if entry == EMPTY {
                return Probe::Vacant { slot };
            }
            slot = if slot + 1 == self.slots.len() { 0 } else { slot + 1 };
        }
    }

    /// Stores `value` where a probe for `tag` ended.
    #[inline(always)]
    pub fn put(&mut self, probe: Probe, tag: Tag, value: u32) {
        let (Probe::Found { slot, .. } | Probe::Vacant { slot }) = probe;
        self.len += usize::from(matches!(probe, Probe::Vacant { .. }));
        self.slots[slot] = u64::from(tag.0) << 32 | u64::from(value);
    }

    #[inline(always)]
    pub fn insert(&mut self, tag: Tag, value: u32) {
        self.put(self.probe(tag, |_| false), tag, value);
    }
}
