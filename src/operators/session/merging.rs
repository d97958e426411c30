//! Merges the spans of each key into sessions.

use super::Spans;
use crate::state::{Groups, Keys, States, all_rows};

/// The sessions that some spans make, in order of key and time, without their aggregates.
#[derive(Default)]
pub(super) struct Merging {
    /// By the number of each key, a span that has it.
    pub key_rows: Vec<u32>,
    /// By session.
    pub keys: Vec<u32>,
    pub starts: Vec<i64>,
    pub ends: Vec<i64>,
    /// By span.
    sessions: Vec<u32>,
}

impl Merging {
    pub fn of<K: Keys, S: States>(spans: &Spans<K, S>) -> Self {
        let (mut numbering, rows) = (Groups::numbering(&spans.keys), all_rows(spans.len()));
        let keys = numbering.find_or_add(&spans.keys, &rows, &vec![0; spans.len()]);
        let mut key_rows = vec![0; numbering.len()];
        keys.iter().zip(rows).for_each(|(&key, row)| key_rows[key as usize] = row);
        Self::of_numbered(key_rows, &keys, &spans.values.0, &spans.times)
    }

    fn of_numbered(key_rows: Vec<u32>, keys: &[u32], starts: &[i64], ends: &[i64]) -> Self {
        // A counting sort by key leaves only short, nearly ordered runs to sort by start.
        let mut ends_of_runs = vec![0u32; key_rows.len()];
        keys.iter().for_each(|&key| ends_of_runs[key as usize] += 1);
        ends_of_runs.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
        let mut sorted = vec![(0, 0, 0); keys.len()];
        for (row, &key) in (0u32..).zip(keys) {
            sorted[ends_of_runs[key as usize] as usize] =
                (starts[row as usize], ends[row as usize], row);
            ends_of_runs[key as usize] += 1;
        }

        let mut merged = Self { key_rows, sessions: vec![0; keys.len()], ..Self::default() };
        let mut from = 0;
        for (key, to) in (0..).zip(ends_of_runs) {
            let run = &mut sorted[std::mem::replace(&mut from, to) as usize..to as usize];
            run.sort_unstable_by_key(|&(start, ..)| start);
            for (index, &(start, end, row)) in run.iter().enumerate() {
                match merged.ends.last_mut() {
                    Some(open) if index > 0 && start <= *open => *open = end.max(*open),
                    _ => {
                        merged.keys.push(key);
                        merged.starts.push(start);
                        merged.ends.push(end);
                    }
                }
                merged.sessions[row as usize] = merged.keys.len() as u32 - 1;
            }
        }
        merged
    }

    /// Takes in more spans of the same keys, and returns the session of each.
    pub fn add(&mut self, keys: &[u32], starts: &[i64], ends: &[i64]) -> Vec<u32> {
        let mut old = std::mem::take(self);
        let first_added = old.keys.len();
        old.keys.extend(keys);
        old.starts.extend(starts);
        old.ends.extend(ends);
        *self = Self::of_numbered(old.key_rows, &old.keys, &old.starts, &old.ends);
        let added = self.sessions.split_off(first_added);
        old.sessions.iter_mut().for_each(|session| *session = self.sessions[*session as usize]);
        self.sessions = old.sessions;
        added
    }

    /// The sessions, with the keys and aggregates of the `spans` that they were made from.
    pub fn gather<K: Keys, S: States>(self, spans: &Spans<K, S>) -> Spans<K, S> {
        let mut merged = spans.emptied();
        let rows: Vec<u32> = self.keys.iter().map(|&key| self.key_rows[key as usize]).collect();
        merged.keys.extend_from(&spans.keys, &rows);
        merged.values.1.grow(rows.len());
        merged.values.1.merge_from(&self.sessions, &spans.values.1, &all_rows(spans.len()));
        (merged.values.0, merged.times) = (self.starts, self.ends);
        merged
    }
}
