//! Finding a key's entries by time, for operators that keep many under one key.

use std::hash::{BuildHasher, Hasher};
use std::ops::RangeInclusive;

use differential_dataflow::Data;
use foldhash::fast::RandomState;

use super::moments::{Moment, Moments};
use super::slots::{Probe, STRIDE, Slots, Tag};
use super::{Arrangement, Column, Entries, Keys, all_rows};

const SLACK: usize = 4096;

/// Keys with one tag share their moments. Expired entries stay until they outnumber the rest.
#[derive(Default)]
pub(super) struct Timeline {
    /// Places in `by_tag`.
    slots: Slots,
    by_tag: Vec<Moments>,
    len: usize,
    /// The number of the first entry that is not in it yet. `None` while it is empty.
    covers: Option<u32>,
    hasher: RandomState,
}

impl Timeline {
    pub fn clear(&mut self) {
        self.slots.clear();
        self.by_tag.clear();
        (self.len, self.covers) = (0, None);
    }

    pub fn bytes(&self) -> usize {
        self.slots.bytes()
            + self.by_tag.capacity() * size_of::<Moments>()
            + self.len.saturating_sub(self.by_tag.len()) * size_of::<Moment>()
    }

    fn tags(&self, keys: &impl Keys, rows: &[u32]) -> Vec<Tag> {
        let mut tags = vec![Tag::default(); rows.len()];
        keys.hash_each(rows, &self.hasher.build_hasher(), |at, hasher| {
            tags[at] = Tag::of(hasher.finish())
        });
        tags
    }

    fn find(&self, tags: &[Tag]) -> Vec<Option<u32>> {
        let mut places = vec![None; tags.len()];
        let strides = tags.chunks(STRIDE).zip(places.chunks_mut(STRIDE));
        for (tags, places) in strides.filter(|_| !self.by_tag.is_empty()) {
            self.slots.warm(tags);
            for (&tag, place) in tags.iter().zip(places) {
                if let Probe::Found { value, .. } = self.slots.probe(tag, |_| true) {
                    *place = Some(value);
                }
            }
        }
        places
    }

    fn find_or_add(&mut self, tags: &[Tag]) -> Vec<u32> {
        if !self.slots.has_room_for(tags.len()) {
            self.slots.rebuild(tags.len(), |_| true);
        }
        let mut places = Vec::with_capacity(tags.len());
        for tags in tags.chunks(STRIDE) {
            self.slots.warm(tags);
            places.extend(tags.iter().map(|&tag| match self.slots.probe(tag, |_| true) {
                Probe::Found { value, .. } => value,
                vacant => {
                    let place = self.by_tag.len() as u32;
                    self.slots.put(vacant, tag, place);
                    self.by_tag.push(Moments::default());
                    place
                }
            }));
        }
        places
    }

    fn edit(&mut self, place: u32, edit: impl FnOnce(&mut Moments)) {
        let moments = &mut self.by_tag[place as usize];
        self.len -= moments.len();
        edit(moments);
        self.len += moments.len();
    }
}

/// A live entry. It is valid until the arrangement advances.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Found {
    segment: u32,
    row: u32,
    moments: u32,
}

impl Found {
    /// Rises with where the entry is stored.
    pub fn place(&self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.row)
    }
}

/// Looks up the keys of one column in an arrangement.
pub(crate) struct Search<'a, K: Keys, V, P: Data> {
    arrangement: &'a Arrangement<K, V, P>,
    keys: &'a K,
    places: Vec<Option<u32>>,
}

impl<'a, K: Keys, V: Column, P: Data> Search<'a, K, V, P> {
    /// The live entries that have the key in `row` and one of `times`, earliest first, each with the
    /// entries and the row that hold it.
    pub fn find(
        &self,
        row: usize,
        times: RangeInclusive<i64>,
    ) -> impl Iterator<Item = (Found, &'a Entries<K, V>, usize)> {
        let (state, place) = (self.arrangement, self.places[row]);
        let mut moments = place.map(|place| state.timeline.by_tag[place as usize].within(times));
        std::iter::from_fn(move || moments.as_mut()?.next()).filter_map(move |(time, number)| {
            let (segment, stored_row) =
                state.locate(number).filter(|_| !state.lifetime.is_over(time, state.now.inner))?;
            let entries = &state.held[segment].segment.entries;
            let found = Found { segment: segment as u32, row: stored_row as u32, moments: place? };
            entries.keys.same(stored_row, self.keys, row).then_some((found, entries, stored_row))
        })
    }
}

impl<K: Keys, V: Column, P: Data> Arrangement<K, V, P> {
    /// Brings the timeline up to date with what has been inserted. Searches need that first.
    pub fn index_by_time(&mut self) {
        if self.timeline.len.max(self.timeline.by_tag.len()) > 3 * self.rows() + SLACK {
            self.timeline.clear();
        }
        let unindexed = self
            .timeline
            .covers
            .replace(self.next_number)
            .map(|covered| self.next_number.wrapping_sub(covered));
        let is_new = |first: u32| {
            unindexed.is_none_or(|count| self.next_number.wrapping_sub(first) <= count)
        };
        for held in self.held.iter().rev().take_while(|held| is_new(held.first_number)) {
            let (entries, rows) = (
                &held.segment.entries,
                Vec::from_iter(held.live_rows(self.lifetime, self.now.inner)),
            );
            let tags = self.timeline.tags(&entries.keys, &rows);
            for (&row, place) in rows.iter().zip(self.timeline.find_or_add(&tags)) {
                let moment = (entries.times[row as usize], held.first_number.wrapping_add(row));
                let is_over = |time| self.lifetime.is_over(time, self.now.inner);
                self.timeline.edit(place, |moments| moments.insert(moment, is_over));
            }
        }
    }

    pub fn search<'a>(&'a self, keys: &'a K, len: usize) -> Search<'a, K, V, P> {
        debug_assert_eq!(self.timeline.covers, Some(self.next_number));
        let places = self.timeline.find(&self.timeline.tags(keys, &all_rows(len)));
        Search { arrangement: self, keys, places }
    }

    /// A copy of the entries, in this order. Sorted order is the quickest.
    pub fn gather(&self, found: &[Found]) -> Entries<K, V> {
        let mut gathered = self.shape.emptied();
        for run in found.chunk_by(|a, b| a.segment == b.segment) {
            let rows: Vec<u32> = run.iter().map(|found| found.row).collect();
            gathered.extend_from(&self.held[run[0].segment as usize].segment.entries, &rows);
        }
        gathered
    }

    /// Ends the entries before their expiry. They must be distinct.
    pub fn remove(&mut self, found: &[Found]) {
        for &Found { segment, row, moments: place } in found {
            let held = &mut self.held[segment as usize];
            held.supersede(&[row]);
            let time = held.segment.entries.times[row as usize];
            let moment = (time, held.first_number.wrapping_add(row));
            self.timeline.edit(place, |moments| moments.remove(moment));
        }
    }

    /// A copy of the entries that expire as the open batch moves the watermark to `watermark`, and
    /// that are `wanted`. At the end of time that is all of them.
    pub fn expiring(&self, watermark: i64, wanted: impl Fn(&V, usize) -> bool) -> Entries<K, V> {
        let mut expiring = self.shape.emptied();
        let may_expire = |time: i64| self.lifetime.expiry(time.max(i64::MIN + 1)) <= watermark;
        for held in self.held.iter().filter(|held| may_expire(held.segment.earliest_time)) {
            // What came in this batch has not been offered yet, however old it is.
            let before = if held.segment.entered == self.now { i64::MIN } else { self.now.inner };
            let entries = &held.segment.entries;
            let is_due = |&row: &u32| {
                self.lifetime.expiry(entries.times[row as usize]) <= watermark
                    && wanted(&entries.values, row as usize)
            };
            expiring.extend_from(
                entries,
                &held.live_rows(self.lifetime, before).filter(is_due).collect::<Vec<_>>(),
            );
        }
        expiring
    }
}
