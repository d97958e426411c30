//! Spark's rules, recomputed from scratch in the slowest and plainest way.

use std::collections::{BTreeMap, BTreeSet};

use ebbtide::Mode;
use ebbtide::time::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Event {
    pub t: Option<Timestamp>,
    pub k: Option<String>,
    pub v: Option<i64>,
    /// A multiple of a quarter, so that a plain sum is exact.
    pub x: f64,
    /// Counts up in the order of reading.
    pub id: u64,
}

impl Event {
    pub fn micros(&self) -> Option<i64> {
        self.t.map(Timestamp::as_micros)
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dedup {
    Key,
    KeyAndTime,
    WithinWatermark,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Groups {
    Key,
    Windows { size: i64, slide: i64, offset: i64 },
}

#[derive(Clone, Debug)]
pub struct Query {
    pub delay: i64,
    pub dedup: Option<Dedup>,
    pub groups: Option<Groups>,
    pub mode: Mode,
}

/// A batch's rows, and the watermark after it.
pub type Batch = (Vec<Event>, i64);

#[derive(Debug, Default, PartialEq)]
pub struct Answer {
    /// As made by [`line`], sorted.
    pub rows: Vec<String>,
    pub late: u64,
    pub without_time: u64,
}

/// A result in a form that all three ways of computing it can reach.
pub fn line(batch: u64, diff: i64, values: &Value) -> String {
    let show = |value: &Value| match value.as_f64() {
        Some(number) if value.is_f64() => format!("{:.7}", number + 1e-10),
        _ => value.to_string(),
    };
    format!(
        "{batch} {diff:+} {}",
        values.as_array().unwrap().iter().map(show).collect::<Vec<_>>().join(" ")
    )
}

type Group = (Option<i64>, Option<String>);

pub fn answer(query: &Query, batches: &[Batch]) -> Answer {
    let (mut answer, mut before) = (Answer::default(), i64::MIN);
    let mut kept: Vec<(Event, i64)> = Vec::new();
    let mut groups: BTreeMap<Group, Vec<Event>> = BTreeMap::new();
    let closing = (Vec::new(), i64::MAX);
    for (batch, (rows, after)) in (0..).zip(batches.iter().chain([&closing])) {
        let mut rows = rows.clone();
        if let Some(dedup) = query.dedup {
            rows.retain(|row| {
                let is_late = row.micros().is_some_and(|t| t <= before);
                let same = |(other, _): &(Event, i64)| {
                    other.k == row.k && (dedup != Dedup::KeyAndTime || other.t == row.t)
                };
                let is_first = !is_late && !kept.iter().any(same);
                answer.late += u64::from(is_late);
                if is_first {
                    kept.push((row.clone(), row.micros().unwrap_or(before)));
                }
                is_first
            });
            kept.retain(|(_, t)| {
                dedup != Dedup::WithinWatermark || *after == i64::MIN || t + query.delay > *after
            });
        }
        let Some(grouping) = query.groups else {
            answer.rows.extend(rows.iter().map(|row| line(batch, 1, &json!([row.id]))));
            before = *after;
            continue;
        };

        let end = |start: Option<i64>| match grouping {
            Groups::Windows { size, .. } if query.mode != Mode::Complete => start.unwrap() + size,
            _ => i64::MAX,
        };
        let (previous, mut touched) = (groups.clone(), BTreeSet::new());
        for row in rows {
            let starts = starts(grouping, row.micros());
            answer.without_time += u64::from(starts.is_empty());
            answer.late += u64::from(starts.iter().any(|&start| end(start) <= before));
            for start in starts.into_iter().filter(|&start| end(start) > before) {
                groups.entry((start, row.k.clone())).or_default().push(row.clone());
                touched.insert((start, row.k.clone()));
            }
        }
        for (group, members) in &groups {
            let (new, old) =
                (result(group, members), previous.get(group).map(|members| result(group, members)));
            let emits = match query.mode {
                Mode::Append => before < end(group.0) && end(group.0) <= *after,
                Mode::Update => touched.contains(group),
                Mode::Complete => true,
                Mode::Changelog => old.as_ref() != Some(&new),
            };
            if emits {
                answer.rows.push(line(batch, 1, &new));
                answer.rows.extend(
                    old.filter(|_| query.mode == Mode::Changelog).map(|old| line(batch, -1, &old)),
                );
            }
        }
        before = *after;
    }
    answer.rows.sort();
    answer
}

fn starts(grouping: Groups, time: Option<i64>) -> Vec<Option<i64>> {
    let Groups::Windows { size, slide, offset } = grouping else { return vec![None] };
    let holding = |time: i64| {
        let near = (time - size) / slide - 2..time / slide + 3;
        near.map(move |n| offset + n * slide)
            .filter(move |start| (*start..start + size).contains(&time))
    };
    time.into_iter().flat_map(holding).map(Some).collect()
}

fn result((start, key): &Group, rows: &[Event]) -> Value {
    let values: Vec<i64> = rows.iter().filter_map(|row| row.v).collect();
    let sum = (!values.is_empty()).then(|| values.iter().sum::<i64>());
    let (count, float_sum) = (rows.len() as f64, rows.iter().map(|row| row.x).sum::<f64>());
    let squares = rows.iter().map(|row| (row.x - float_sum / count).powi(2)).sum::<f64>();
    let variance = (rows.len() > 1).then(|| squares / (count - 1.0));
    let first_with = |v: Option<&i64>| {
        rows.iter().find(|row| v.is_some() && row.v.as_ref() == v).map(|row| row.id)
    };
    let (distinct, mut floats) =
        (BTreeSet::from_iter(&values), Vec::from_iter(rows.iter().map(|row| row.x)));
    floats.sort_by(f64::total_cmp);
    let mut result = json!([
        start.map(Timestamp::from_micros),
        key,
        rows.len(),
        sum,
        sum.map(|sum| sum as f64 / values.len() as f64),
        values.iter().min(),
        rows.iter().map(|row| row.x).reduce(f64::max),
        float_sum,
        variance,
        variance.map(f64::sqrt),
        first_with(values.iter().min()),
        first_with(values.iter().max()),
        values.iter().filter(|v| **v > 0).count(),
        values.iter().map(|v| *v > 0).min(),
        values.iter().map(|v| *v > 0).max(),
        distinct.len(),
        floats[(floats.len() - 1) / 2],
    ]);
    result.as_array_mut().unwrap().extend(distinct.iter().map(|value| json!(value)));
    result
}
