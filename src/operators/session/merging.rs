//! Merges the spans of each key into sessions.

use std::hint::select_unpredictable;

use super::Spans;
use crate::state::{Groups, Keys, States, all_rows};

/// The sessions that some spans make, in order of key and time, without their aggregates.
pub(super) struct Merging {
    /// By session.
    pub keys: Vec<u32>,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
    /// By span.
    sessions: Vec<u32>,
}

/// The keys of some spans, numbered from 0.
pub(super) struct Numbered<K> {
    pub table: Groups<K, Vec<()>>,
    /// By span.
    keys: Vec<u32>,
    /// By number, a span that has the key.
    key_rows: Vec<u32>,
    /// By number, where the key's first span starts.
    pub earliest: Vec<i64>,
}

impl<K: Keys> Numbered<K> {
    pub fn of<S: States>(spans: &Spans<K, S>) -> Self {
        let (mut table, rows) = (Groups::numbering(&spans.keys), all_rows(spans.len()));
        table.reserve(spans.len() / 2);
        let keys = table.find_or_add(&spans.keys, &rows, &vec![0; spans.len()]);
        let (mut key_rows, mut earliest) = (vec![0; table.len()], vec![i64::MAX; table.len()]);
        for ((&key, row), &start) in keys.iter().zip(rows).zip(&spans.values.0) {
            let key = key as usize;
            (key_rows[key], earliest[key]) = (row, earliest[key].min(start));
        }
        Self { table, keys, key_rows, earliest }
    }

    /// The sessions that `spans` make among themselves.
    pub fn merge<S: States>(&self, spans: &Spans<K, S>) -> Merging {
        Merging::of(self.key_rows.len(), self.keys.iter().copied(), bounds(spans))
    }

    /// The sessions that `spans` make with the `old` ones, whose keys have the numbers `old_keys`.
    /// Also returns the session that each old one has become.
    pub fn merge_with<S: States>(
        &self,
        spans: &Spans<K, S>,
        (old, old_keys): (&Spans<K, S>, &[u32]),
    ) -> (Spans<K, S>, Vec<u32>) {
        let keys = old_keys.iter().chain(&self.keys).copied();
        let mut merging = Merging::of(self.key_rows.len(), keys, bounds(old).chain(bounds(spans)));
        let (sessions, mut merged) = (merging.sessions.split_off(old.len()), spans.emptied());
        let rows: Vec<u32> = merging.keys.iter().map(|&key| self.key_rows[key as usize]).collect();
        merged.keys.extend_from(&spans.keys, &rows);
        merged.values.1.grow(rows.len());
        merged.values.1.merge_from(&sessions, &spans.values.1, &all_rows(spans.len()));
        merged.values.1.merge_from(&merging.sessions, &old.values.1, &all_rows(old.len()));
        (merged.values.0, merged.times) = (merging.starts, merging.ends);
        (merged, merging.sessions)
    }
}

fn bounds<K, S>(spans: &Spans<K, S>) -> impl Iterator<Item = (i64, i64)> {
    spans.values.0.iter().copied().zip(spans.times.iter().copied())
}

impl Merging {
    fn of(
        key_count: usize,
        keys: impl Iterator<Item = u32> + Clone,
        bounds: impl Iterator<Item = (i64, i64)>,
    ) -> Self {
        // A counting sort by key leaves only short, nearly ordered runs to sort by start.
        let mut ends_of_runs = vec![0u32; key_count];
        keys.clone().for_each(|key| ends_of_runs[key as usize] += 1);
        let len = ends_of_runs
            .iter_mut()
            .fold(0, |before, count| before + std::mem::replace(count, before))
            as usize;
        let mut sorted = vec![(0, 0, 0, 0); len];
        for ((row, key), (start, end)) in (0u32..).zip(keys).zip(bounds) {
            sorted[ends_of_runs[key as usize] as usize] = (start, end, row, key);
            ends_of_runs[key as usize] += 1;
        }
        let mut from = 0;
        for to in ends_of_runs {
            let run = &mut sorted[std::mem::replace(&mut from, to) as usize..to as usize];
            run.sort_unstable_by_key(|&(start, ..)| start);
        }

        // Whether a span opens a session cannot be foreseen, so that is not a branch.
        let (keys, sessions) = (vec![0; len], vec![0; len]);
        let mut merged = Self { keys, starts: vec![0; len], ends: vec![0; len], sessions };
        let (mut count, mut open) = (0, (u32::MAX, 0, 0));
        for (start, end, row, key) in sorted {
            let opens = (key != open.0) | (start > open.2);
            count += usize::from(opens);
            open = (
                key,
                select_unpredictable(opens, start, open.1),
                select_unpredictable(opens, end, end.max(open.2)),
            );
            (merged.keys[count - 1], merged.starts[count - 1], merged.ends[count - 1]) = open;
            merged.sessions[row as usize] = count as u32 - 1;
        }
        merged.keys.truncate(count);
        for bounds in [&mut merged.starts, &mut merged.ends] {
            *bounds = bounds[..count].to_vec();
        }
        merged
    }
}
