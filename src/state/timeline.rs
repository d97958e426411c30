//! The index by key and time that an arrangement keeps while its batches are small beside its state.

use differential_dataflow::Data;

use super::moments::{Moment, Moments};
use super::places::Places;
use super::{Arrangement, Column, Keys};
use crate::cpu::prefetch;

const SLACK: usize = 4096;

/// Expired entries stay until they outnumber the rest.
#[derive(Default)]
pub(super) struct Timeline {
    pub places: Places,
    pub by_place: Vec<Moments>,
    len: usize,
    /// The number of the first entry that is not in it yet. `None` while it is not in use.
    covers: Option<u32>,
}

impl Timeline {
    pub fn clear(&mut self) {
        *self = Self::default();
    }

    pub fn is_in_use(&self) -> bool {
        self.covers.is_some()
    }

    pub fn bytes(&self) -> usize {
        self.places.bytes()
            + self.by_place.capacity() * size_of::<Moments>()
            + self.len.saturating_sub(self.by_place.len()) * size_of::<Moment>()
    }

    pub fn edit(&mut self, place: u32, edit: impl FnOnce(&mut Moments)) {
        let moments = &mut self.by_place[place as usize];
        self.len -= moments.len();
        edit(moments);
        self.len += moments.len();
    }
}

impl<K: Keys, V: Column, P: Data> Arrangement<K, V, P> {
    /// Brings the timeline up to date with what has been inserted.
    pub(super) fn index_by_time(&mut self) {
        /// How many rows ahead a key's moments are fetched.
        const LEAD: usize = 16;
        if self.timeline.len.max(self.timeline.by_place.len()) > 3 * self.rows() + SLACK {
            self.timeline.clear();
        }
        let covered = self.timeline.covers.replace(self.next_number);
        let unindexed = covered.map(|covered| self.next_number.wrapping_sub(covered));
        let is_new = |first: u32| {
            unindexed.is_none_or(|count| self.next_number.wrapping_sub(first) <= count)
        };
        for held in self.held.iter().rev().take_while(|held| is_new(held.first_number)) {
            let (entries, timeline) = (&held.segment.entries, &mut self.timeline);
            let rows = held.live_rows(self.lifetime, self.now.inner);
            let places = timeline.places.find_or_add(&entries.keys, &rows);
            timeline.by_place.resize_with(timeline.places.len(), Moments::default);
            for (at, (&row, &place)) in rows.iter().zip(&places).enumerate() {
                prefetch(places.get(at + LEAD).map(|&place| &timeline.by_place[place as usize]));
                let moment = (entries.times[row as usize], held.first_number.wrapping_add(row));
                let is_over = |time| self.lifetime.is_over(time, self.now.inner);
                timeline.edit(place, |moments| moments.insert(moment, is_over));
            }
        }
    }
}
