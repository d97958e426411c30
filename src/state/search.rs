//! Finding entries by key and time, for operators that keep many under one key.
//!
//! A large batch sweeps the segments once, past a table of its own keys. A small one looks its keys up
//! in the [timeline](super::timeline).

use std::ops::RangeInclusive;

use differential_dataflow::Data;

use super::moments::Moment;
use super::places::Places;
use super::{Arrangement, Column, Entries, Keys, Lifetime, all_rows};
use crate::cpu::prefetch;
use crate::time::END_OF_TIME;

/// Keeping the timeline costs a key about as much as sweeping this many entries.
const SWEPT_PER_KEY: usize = 8;

/// A live entry. It is valid until the arrangement advances.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Found {
    segment: u32,
    row: u32,
    key_place: u32,
}

impl Found {
    /// Rises with where the entry is stored.
    pub fn place(&self) -> u64 {
        u64::from(self.segment) << 32 | u64::from(self.row)
    }
}

/// Looks up the keys of one column in an arrangement.
pub(crate) struct Search<'a, K: Keys, V, P: Data> {
    pub arrangement: &'a Arrangement<K, V, P>,
    keys: &'a K,
    places: Vec<Option<u32>>,
    /// After a sweep, place `n` has the `moments` from `starts[n]` to `starts[n + 1]`.
    starts: Vec<u32>,
    moments: Vec<Moment>,
}

impl<'a, K: Keys, V: Column, P: Data> Search<'a, K, V, P> {
    /// The live entries that have the key in `row` and one of `times`, earliest first, each with the
    /// entries and the row that hold it.
    #[inline]
    pub fn find(
        &self,
        row: usize,
        times: RangeInclusive<i64>,
    ) -> impl Iterator<Item = (Found, &'a Entries<K, V>, usize)> {
        let (state, place, last) = (self.arrangement, self.places[row], *times.end());
        let (mut swept, mut indexed) = (&[][..], None);
        match place.map(|place| place as usize) {
            Some(place) if self.starts.is_empty() => {
                indexed = Some(state.timeline.by_place[place].within(times))
            }
            Some(place) => {
                let moments =
                    &self.moments[self.starts[place] as usize..self.starts[place + 1] as usize];
                swept = &moments[moments.partition_point(|(time, _)| time < times.start())..];
            }
            None => {}
        }
        let next = move || match &mut indexed {
            Some(indexed) => indexed.next(),
            None => swept.split_off_first().copied().filter(|&(time, _)| time <= last),
        };
        std::iter::from_fn(next).filter_map(move |(time, number)| {
            let (segment, stored_row) =
                state.locate(number).filter(|_| !state.lifetime.is_over(time, state.now.inner))?;
            let entries = &state.held[segment].segment.entries;
            let found =
                Found { segment: segment as u32, row: stored_row as u32, key_place: place? };
            entries.keys.same(stored_row, self.keys, row).then_some((found, entries, stored_row))
        })
    }
}

impl<K: Keys, V: Column, P: Data> Arrangement<K, V, P> {
    /// Readies a search for the first `len` of `keys`.
    pub fn search<'a>(&'a mut self, keys: &'a K, len: usize) -> Search<'a, K, V, P> {
        // Leaving the timeline throws it away, so that takes a clearer case.
        let reach = if self.timeline.is_in_use() { SWEPT_PER_KEY / 2 } else { SWEPT_PER_KEY };
        if self.rows() <= len * reach {
            self.timeline.clear();
            return self.sweep(keys, len);
        }
        let mut places = vec![None; len];
        if len > 0 {
            self.index_by_time();
            self.timeline.places.find(keys, &all_rows(len), |row, place| {
                prefetch(self.timeline.by_place.get(place as usize));
                places[row as usize] = Some(place);
            });
        }
        Search { arrangement: self, keys, places, starts: Vec::new(), moments: Vec::new() }
    }

    fn sweep<'a>(&'a self, keys: &'a K, len: usize) -> Search<'a, K, V, P> {
        let (mut table, mut matches) = (Places::default(), Vec::new());
        let places = table.find_or_add(keys, &all_rows(len));
        for held in &self.held {
            let (entries, live) =
                (&held.segment.entries, held.live_rows(self.lifetime, self.now.inner));
            table.find(&entries.keys, &live, |row, place| {
                matches.push((
                    place,
                    held.first_number.wrapping_add(row),
                    entries.times[row as usize],
                ));
            });
        }
        // A counting sort by place leaves short, nearly ordered runs to sort by time.
        let (mut starts, mut moments) = (vec![0; table.len() + 1], vec![(0, 0); matches.len()]);
        matches.iter().for_each(|&(place, ..)| starts[place as usize] += 1);
        starts.iter_mut().fold(0, |before, count| {
            *count += before;
            *count
        });
        for &(place, number, time) in matches.iter().rev() {
            starts[place as usize] -= 1;
            moments[starts[place as usize] as usize] = (time, number);
        }
        for run in starts.windows(2).filter(|run| run[1] - run[0] > 1) {
            moments[run[0] as usize..run[1] as usize].sort();
        }
        Search {
            arrangement: self,
            keys,
            places: places.into_iter().map(Some).collect(),
            starts,
            moments,
        }
    }

    /// A copy of the entries, in this order. Sorted order is the quickest.
    pub fn gather(&self, found: &[Found]) -> Entries<K, V> {
        let mut gathered = self.shape.emptied();
        gathered.reserve(found.len());
        for run in found.chunk_by(|a, b| a.segment == b.segment) {
            let rows: Vec<u32> = run.iter().map(|found| found.row).collect();
            gathered.extend_from(&self.held[run[0].segment as usize].segment.entries, &rows);
        }
        gathered
    }

    /// Ends entries of the last search before their expiry. They must be distinct.
    pub fn remove(&mut self, found: &[Found]) {
        for &Found { segment, row, key_place } in found {
            let held = &mut self.held[segment as usize];
            held.supersede(&[row]);
            if self.timeline.is_in_use() {
                let moment =
                    (held.segment.entries.times[row as usize], held.first_number.wrapping_add(row));
                self.timeline.edit(key_place, |moments| moments.remove(moment));
            }
        }
    }

    /// A copy of the entries that expire as the open batch moves the watermark to `watermark`, and
    /// that are `wanted`. At the end of time that is all of them.
    pub fn expiring(&self, watermark: i64, wanted: impl Fn(&V, usize) -> bool) -> Entries<K, V> {
        let (mut expiring, lifetime) = (self.shape.emptied(), self.lifetime);
        let may_expire = |time: i64| lifetime.expiry(time.max(i64::MIN + 1)) <= watermark;
        for held in self.held.iter().filter(|held| may_expire(held.segment.earliest_time)) {
            // What came in this batch has not been offered yet, however old it is.
            let before = if held.segment.entered == self.now { i64::MIN } else { self.now.inner };
            let entries = &held.segment.entries;
            let mut rows = held.segment.rows_within(match lifetime {
                Lifetime::For(length) if watermark != END_OF_TIME => {
                    before.saturating_sub(length)..=watermark.saturating_sub(length)
                }
                _ => i64::MIN..=i64::MAX,
            });
            rows.retain(|&row| {
                let (row, time) = (row as usize, entries.times[row as usize]);
                lifetime.expiry(time) <= watermark
                    && !lifetime.is_over(time, before)
                    && !held.is_superseded(row)
                    && wanted(&entries.values, row)
            });
            if !rows.is_empty() {
                expiring.extend_from(entries, &rows);
            }
        }
        expiring
    }

    /// The keys of the entries whose time is not after `time`, in state that never expires.
    pub fn keys_until(&self, time: i64) -> K {
        let mut keys = self.shape.keys.emptied();
        for held in self.held.iter().filter(|held| held.segment.earliest_time <= time) {
            let mut rows = held.segment.rows_within(i64::MIN..=time);
            rows.retain(|&row| !held.is_superseded(row as usize));
            keys.extend_from(&held.segment.entries.keys, &rows);
        }
        keys
    }
}
