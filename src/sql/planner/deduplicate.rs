//! `DISTINCT`, `DISTINCT ON` and `drop_duplicates_within_watermark`.

use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::storable_parts;
use super::error::{Result, SqlError, refuse};
use super::grouping::Groups;
use super::modes;
use super::relation::{Deduplication, Relation, Step, Widened};
use super::table::WATERMARK_EXAMPLE;
use crate::operators::Retention;
use crate::runtime::Mode;
use crate::sql::expression::{EventTime, Typed, window};

/// Keeps the first row of each key. The input's columns keep their positions.
pub fn distinct_on(input: Relation, mut keys: Vec<Typed>, span: Span) -> Result<Relation> {
    let time_key = keys.iter().position(|key| key.event_time != EventTime::No);
    let (time, retention) = match time_key {
        // A window's end alone does not tell it from a window of another size.
        Some(key) if window::is_window(&keys[key]) => {
            (Some(keys[key].clone()), Retention::UntilEventTime)
        }
        Some(key) => (Some(keys.remove(key)), Retention::UntilEventTime),
        None => (event_time_of(&input), Retention::Forever),
    };
    build(input, keys, time, retention, span)
}

/// Keeps the first row of each whole row.
pub fn distinct(input: Relation, mode: Mode, span: Span) -> Result<Relation> {
    if modes::changes(&input, mode) {
        return Groups::distinct(input, mode, span);
    }
    let columns = input.outputs();
    let keys = columns.iter().map(|column| column.value.clone()).collect();
    distinct_on(input, keys, span)?.project(columns)
}

/// With no keys, every column is one.
pub fn within_watermark(input: Relation, mut keys: Vec<Typed>, span: Span) -> Result<Relation> {
    let (columns, time) = (input.outputs(), event_time_of(&input));
    let event_time = time.as_ref().map_or(EventTime::No, |time| time.event_time);
    refuse_mixed(event_time, span)?;
    let EventTime::Watermarked(delay) = event_time else {
        return refuse(
            span,
            "drop_duplicates_within_watermark needs a watermarked column, and its input has none",
            format!(
                "add {WATERMARK_EXAMPLE} to the table, and keep that column unchanged in views"
            ),
        );
    };
    if keys.is_empty() {
        keys.extend(columns.iter().map(|column| column.value.clone()));
    }
    build(input, keys, time, Retention::Within(delay), span)?.project(columns)
}

pub fn refuse_mixed(event_time: EventTime, span: Span) -> Result<()> {
    if event_time != EventTime::Mixed {
        return Ok(());
    }
    refuse(
        span,
        "the event time comes from a union in which only some inputs have a watermark",
        "give every table of the union a watermark on that column, and select it unchanged",
    )
}

fn event_time_of(input: &Relation) -> Option<Typed> {
    let mut values = input.columns.iter().map(|column| &column.value);
    values.find(|value| value.event_time != EventTime::No).cloned()
}

fn build(
    input: Relation,
    keys: Vec<Typed>,
    time: Option<Typed>,
    retention: Retention,
    span: Span,
) -> Result<Relation> {
    let mut input = Widened::new(input);
    let mut positions = Vec::new();
    for key in keys {
        let parts = storable_parts(&key, "a key").map_err(|refusal| SqlError::at(span, refusal))?;
        for position in parts.iter().map(|part| input.position(part)) {
            if !positions.contains(&position) {
                positions.push(position);
            }
        }
    }
    let time = time.map(|time| -> Result<_> {
        refuse_mixed(time.event_time, span)?;
        Ok(input.position(&if window::is_window(&time) {
            window::last_instant(&time)?
        } else {
            time
        }))
    });
    let (time, input) = (time.transpose()?, input.finish()?);
    let columns = input.columns.clone();
    let step = Deduplication { input, keys: positions, time, retention, span };
    Relation::new(Step::Deduplicate(step), &columns)
}
