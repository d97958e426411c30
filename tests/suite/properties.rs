//! Windows, groups, deduplication and union, by the library and by SQL, against the model.

use ebbtide::folds::*;
use ebbtide::time::{micros, sliding};
use serde_json::json;

use crate::cases::{Case, check, columns};
use crate::model::{self, Answer, Dedup, Event, Groups, Query};

fn by_library(case: &Case) -> Answer {
    let Query { dedup, groups, mode, .. } = case.query;
    case.by_library(|_, events| {
        let key = |row: &Event| row.k.clone();
        let events = match dedup {
            None => events,
            Some(Dedup::Key) => events.deduplicate("seen", key),
            Some(Dedup::KeyAndTime) => events.deduplicate_with_time("seen", key),
            Some(Dedup::WithinWatermark) => events.deduplicate_within_watermark("seen", key),
        };
        match groups {
            None => events.map(|row| json!([row.id])),
            Some(Groups::Key) => events
                .key_by(key)
                .mode(mode)
                .aggregate("all", every_fold())
                .map(|(k, values)| json!([null, k, values])),
            Some(Groups::Windows { size, slide, offset }) => events
                .key_by(key)
                .window(sliding(micros(size), micros(slide)).offset(micros(offset)))
                .mode(mode)
                .aggregate("all", every_fold())
                .map(|(k, (window, values))| json!([window.start, k, values])),
        }
    })
}

fn by_sql(case: &Case) -> Answer {
    let first = match case.query.dedup {
        None => "* FROM merged",
        Some(Dedup::Key) => "DISTINCT ON (k) * FROM merged",
        Some(Dedup::KeyAndTime) => "DISTINCT ON (k, t) * FROM merged",
        Some(Dedup::WithinWatermark) => "* FROM drop_duplicates_within_watermark(merged, k)",
    };
    let calls = "k; count(*); sum(v); avg(v); min(v); max(x); sum(x); variance(x); stddev(x); min_by(id, v); max_by(id, v);
        count_if(v > 0); bool_and(v > 0); bool_or(v > 0); count(DISTINCT v); percentile_approx(x, 0.5); collect_set(v)";
    let select = match case.query.groups {
        None => "id AS ca FROM fresh".to_owned(),
        Some(Groups::Key) => format!(
            "{} FROM fresh GROUP BY k",
            columns(&format!("CAST(NULL AS TIMESTAMP); {calls}"))
        ),
        Some(Groups::Windows { size, slide, offset }) => format!(
            "{} FROM fresh GROUP BY window(t, '{size} microseconds', '{slide} microseconds', '{offset} microseconds'), k",
            columns(&format!("window.start; {calls}"))
        ),
    };
    case.by_sql(&format!("CREATE VIEW fresh AS SELECT {first}; SELECT {select}"))
}

fn every_fold() -> impl Fold<Event, Output: serde::Serialize> {
    let (v, x, id) = (|row: &Event| row.v, |row: &Event| row.x, |row: &Event| row.id);
    let positive = |row: &Event| row.v.map(|v| v > 0);
    (
        (count(), sum(v), avg(v), min(v), max(x), sum(x), variance(x), stddev(x)),
        (
            min_by(id, v),
            max_by(id, v),
            count_if(move |row| positive(row) == Some(true)),
            bool_and(positive),
            bool_or(positive),
            count_distinct(v),
            percentile(0.5, x),
            collect_set(v),
        ),
    )
}

#[test]
fn the_library_agrees_with_the_model() {
    assert!(
        check(0..150, |case| (by_library(case), model::answer(&case.query, &case.batches))) > 100
    );
}

#[test]
fn sql_agrees_with_the_model() {
    assert!(
        check(1000..1150, |case| (by_sql(case), model::answer(&case.query, &case.batches))) > 100
    );
}
