//! Finding entries by key and time, for operators that keep many under one key.
//!
//! A large batch sweeps the segments once, past a table of its own keys. A small one looks its keys up
//! in the [timeline](super::timeline).

use std::ops::RangeInclusive;

use differential_dataflow::Data;

use super::moments::Moment;
use super::places::Places;
use super::{Arrangement, Column, Entries, Groups, Keys, Lifetime, all_rows};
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
    /// Whether to sweep for this many keys. If so, the timeline is thrown away.
    fn prefers_sweep(&mut self, keys: usize) -> bool {
        // Building the timeline again is costly, so leaving it takes a clearer case.
        let reach = if self.timeline.is_in_use() { SWEPT_PER_KEY / 2 } else { SWEPT_PER_KEY };
        let sweeps = self.rows() <= keys * reach;
        if sweeps {
            self.timeline.clear();
        }
        sweeps
    }

    /// Every live entry that has one of the `numbered` keys, and a time no earlier than that key's in
    /// `earliest`. Each comes with its key's number, in the order of storage. `None` if the keys are
    /// too few to be worth a sweep.
    pub fn sweep_for(
        &mut self,
        numbered: &Groups<K, Vec<()>>,
        earliest: &[i64],
    ) -> Option<Vec<(Found, u32)>> {
        self.prefers_sweep(numbered.len()).then(|| {
            let mut found = Vec::new();
            for (segment, held) in (0..).zip(&self.held) {
                let (entries, live) =
                    (&held.segment.entries, held.live_rows(self.lifetime, self.now.inner));
                numbered.find_each(&entries.keys, &live, |row, key| {
                    if entries.times[row as usize] >= earliest[key as usize] {
                        // The timeline has just been cleared, so nothing reads the place.
                        found.push((Found { segment, row, key_place: 0 }, key));
                    }
                });
            }
            found
        })
    }

    /// Readies a search for the first `len` of `keys`.
    pub fn search<'a>(&'a mut self, keys: &'a K, len: usize) -> Search<'a, K, V, P> {
        if self.prefers_sweep(len) {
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

    /// Ends entries of the last search or sweep before their expiry. They must be distinct.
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

    /// The keys of the entries whose time is not after `time`, in state that never expires. The caller
    /// is to remove those entries: no later call looks at them again.
    pub fn keys_until(&mut self, time: i64) -> K {
        let mut keys = self.shape.keys.emptied();
        for held in self.held.iter_mut().filter(|held| held.due_from <= time) {
            let mut rows = held.segment.rows_within(held.due_from..=time);
            held.due_from = time.saturating_add(1);
            rows.retain(|&row| !held.is_superseded(row as usize));
            keys.extend_from(&held.segment.entries.keys, &rows);
        }
        keys
    }
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng, rngs::StdRng};
    use timely::dataflow::operators::generic::OperatorInfo;

    use super::*;
    use crate::time::{Time, Timestamp};

    /// A key, a time, and a value that counts up.
    type Row = (u32, i64, u64);
    type State = Arrangement<Vec<u32>, Vec<u64>, Option<Timestamp>>;

    fn state(lifetime: Lifetime) -> State {
        Arrangement::of_times(OperatorInfo::new(0, 0, [].into()), entries(&[]), lifetime)
    }

    fn entries(rows: &[Row]) -> Entries<Vec<u32>, Vec<u64>> {
        let (keys, times, values) = rows.iter().copied().collect();
        Entries { keys, times, values }
    }

    #[test]
    fn a_sweep_and_the_timeline_agree_with_a_list_through_every_switch() {
        let (mut switches, mut was_indexed, mut ids) = (0, false, 0..);
        for (seed, lifetime) in (0..).zip([Lifetime::Forever, Lifetime::For(0), Lifetime::For(40)])
        {
            let (mut state, mut model) = (state(lifetime), Vec::<Row>::new());
            let rng = &mut StdRng::seed_from_u64(seed);
            // The entries' numbers wrap around on the way.
            state.next_number = u32::MAX - 2000;
            for (batch, watermark) in (1..).zip(-75..75) {
                let count = *[0, 1, 2, 5, 9, 30, 250].choose(rng).unwrap();
                let mut keys = Vec::from_iter((0..count).map(|_| rng.random_range(0..300)));
                keys.iter_mut().for_each(|key| *key %= *[3, 300].choose(rng).unwrap());
                let (search, mut removed) = (state.search(&keys, count), Vec::new());
                for (row, &key) in keys.iter().enumerate() {
                    let first = watermark + rng.random_range(-60..30);
                    let times = first..=first + rng.random_range(0..20);
                    let found = search.find(row, times.clone());
                    let found =
                        Vec::from_iter(found.map(|(found, rows, at)| {
                            (found, (key, rows.times[at], rows.values[at]))
                        }));
                    let mut expected = model.clone();
                    expected.retain(|row| row.0 == key && times.contains(&row.1));
                    expected.sort_unstable();
                    let mut rows = Vec::from_iter(found.iter().map(|it| it.1));
                    assert!(rows.is_sorted_by_key(|row| row.1));
                    rows.sort_unstable();
                    assert_eq!(rows, expected);
                    removed.extend(found.into_iter().filter(|_| rng.random_ratio(1, 30)));
                }
                removed.sort_unstable();
                removed.dedup();
                let (found, removed): (Vec<_>, Vec<_>) = removed.into_iter().unzip();
                state.remove(&found);
                model.retain(|row| !removed.contains(row));
                let is_indexed = state.timeline.is_in_use();
                switches +=
                    u32::from(std::mem::replace(&mut was_indexed, is_indexed) != is_indexed);

                let new = keys.iter().zip(&mut ids);
                let new = Vec::from_iter(
                    new.map(|(&key, id)| (key, watermark + rng.random_range(0..30), id)),
                );
                state.insert(entries(&new), None);
                model.extend(new);
                let Entries { keys, times, values } = state.expiring(watermark, |_, _| true);
                let mut expired =
                    Vec::from_iter((0..keys.len()).map(|at| (keys[at], times[at], values[at])));
                let mut expected =
                    Vec::from_iter(model.extract_if(.., |row| lifetime.is_over(row.1, watermark)));
                // Stable sorts, as entries of one time are to come in order of arrival.
                expired.sort_by_key(|row| row.1);
                expected.sort_by_key(|row| row.1);
                assert_eq!(expired, expected);
                state.advance(Time::new(batch, watermark));
            }
        }
        assert!(switches > 30, "{switches}");
    }

    #[test]
    fn a_sweep_leaves_out_other_keys_and_earlier_times() {
        let mut state = state(Lifetime::Forever);
        state.insert(entries(&[(7, 9, 0), (8, 50, 1), (7, 10, 2), (9, 19, 3), (9, 25, 4)]), None);
        let mut numbered = Groups::numbering(&Vec::new());
        numbered.find_or_add(&vec![9, 7], &[0, 1], &[0, 0]);
        let (found, keys): (Vec<_>, Vec<_>) =
            state.sweep_for(&numbered, &[20, 10]).unwrap().into_iter().unzip();
        assert_eq!((state.gather(&found).values, keys), (vec![2, 4], vec![1, 0]));
    }

    #[test]
    fn a_key_is_due_once_however_often_its_segment_is_asked() {
        let mut state = state(Lifetime::Forever);
        let rows = Vec::from_iter((0..100).map(|key| (key, 49 - i64::from(key), 0)));
        state.insert(entries(&rows), None);
        for time in -50..50 {
            assert_eq!(state.keys_until(time), [(49 - time) as u32]);
            assert_eq!(state.keys_until(time), [0; 0]);
        }
    }
}
