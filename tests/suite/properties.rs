//! Random logs through random operators, by the library and by SQL, against the model.

use std::sync::{Arc, Mutex};

use ebbtide::folds::*;
use ebbtide::sql::{Format, SqlJob};
use ebbtide::time::{Timestamp, micros, sliding};
use ebbtide::{Batching, Csv, Events, Job, Mode, Summary};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::model::{self, Answer, Batch, Dedup, Event, Groups, Query, line};
use crate::support::{Scratch, json_lines};

const SECOND: i64 = 1_000_000;

struct Case {
    scratch: Scratch,
    tables: usize,
    query: Query,
    batching: Batching,
    workers: usize,
    batches: Vec<Batch>,
}

fn random_query(rng: &mut StdRng) -> Query {
    let slide = rng.random_range(1..8);
    let size =
        slide + [0, slide, rng.random_range(0..20), rng.random_range(0..90)].choose(rng).unwrap();
    let offset = rng.random_range(1 - slide..slide) * SECOND;
    let windows = Some(Groups::Windows { size: size * SECOND, slide: slide * SECOND, offset });
    let groups = *[None, Some(Groups::Key), windows, windows, windows].choose(rng).unwrap();
    let dedups =
        [Some(Dedup::Key), Some(Dedup::KeyAndTime), Some(Dedup::WithinWatermark), None, None, None];
    let modes = [Mode::Append, Mode::Append, Mode::Update, Mode::Complete, Mode::Changelog];
    Query {
        delay: rng.random_range(0..12) * SECOND,
        dedup: *dedups[..if groups.is_some() { 6 } else { 3 }].choose(rng).unwrap(),
        groups,
        mode: if groups.is_some() { *modes.choose(rng).unwrap() } else { Mode::Append },
    }
}

/// Disordered rows around 1970, with repeats, NULLs, and keys both short and long.
fn random_rows(rng: &mut StdRng, count: usize) -> Vec<Event> {
    let (keys, disorder) = (rng.random_range(1..40), rng.random_range(1..25));
    let (mut now, mut rows) = (-40 * SECOND, Vec::<Event>::new());
    for _ in 0..count {
        now += rng.random_range(0..3) * SECOND / 2;
        let time = now - rng.random_range(0..disorder) * SECOND
            + [0, 0, 0, 1, 999, -1].choose(rng).unwrap();
        let key = rng.random_range(0..keys);
        let fresh = Event {
            t: rng.random_ratio(29, 30).then_some(Timestamp::from_micros(time)),
            k: (key != 3).then(|| format!("{key:width$}.", width = key % 4 * 7)),
            v: rng.random_ratio(9, 10).then(|| rng.random_range(-3..6)),
            x: f64::from(rng.random_range(-400..400)) / 4.0,
            id: 0,
        };
        let repeat =
            rows[rows.len().saturating_sub(20)..].choose(rng).filter(|_| rng.random_ratio(1, 4));
        rows.push(repeat.map_or(fresh.clone(), |old| Event { v: fresh.v, ..old.clone() }));
    }
    rows
}

impl Case {
    /// One file cut by rows, or one or two tables with a file for each batch.
    fn random(seed: u64) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (query, scratch, count) =
            (random_query(rng), Scratch::new(), rng.random_range(10..250));
        let (tables, by_rows) = *[(1, true), (1, false), (2, false)].choose(rng).unwrap();
        let (size, mut rows) = (rng.random_range(1..60), random_rows(rng, count).into_iter());
        let first_times =
            rows.clone().filter_map(|row| row.micros()).take(8).min().filter(|_| by_rows);
        let mut clocks = vec![first_times.map(|lowest| lowest - 1); tables];

        let (mut batches, mut id) = (Vec::<Batch>::new(), 0..);
        while rows.len() > 0 {
            let mut batch = Vec::new();
            for (table, clock) in clocks.iter_mut().enumerate() {
                let taken =
                    rows.by_ref().take(if by_rows { size } else { rng.random_range(0..=size) });
                let taken: Vec<_> =
                    taken.map(|row| Event { id: id.next().unwrap(), ..row }).collect();
                *clock = taken.iter().map(Event::micros).fold(*clock, Option::max);
                if !by_rows {
                    write(&scratch, &format!("t{table}/part-{}.csv", batches.len()), &taken);
                }
                batch.extend(taken);
            }
            let slowest = clocks
                .iter()
                .min()
                .unwrap()
                .map(|clock| clock.div_euclid(1000) * 1000 - query.delay);
            batches.push((batch, slowest.unwrap_or(i64::MIN)));
        }
        if by_rows {
            write(
                &scratch,
                "t0/all.csv",
                &batches.iter().flat_map(|(rows, _)| rows.clone()).collect::<Vec<_>>(),
            );
        }
        let batching = if by_rows { Batching::Rows(size as u64) } else { Batching::Files(1) };
        Self { scratch, tables, query, batching, workers: rng.random_range(1..=4), batches }
    }

    fn job(&self) -> Job {
        let job = Job::new().workers(self.workers).batching(self.batching).every_table(true);
        job.rejects(self.scratch.path("rejects.jsonl"))
    }

    fn by_library(&self) -> Answer {
        let (Query { delay, dedup, groups, mode }, lines) =
            (self.query.clone(), Arc::new(Mutex::new(Vec::new())));
        let summary = self.job().run(|job| {
            let table = |table| {
                let csv = Csv::<Event>::open(self.scratch.path(&format!("t{table}"))).unwrap();
                job.source(csv).watermark(|row| row.t, micros(delay))
            };
            let (events, key) =
                ((0..self.tables).map(table).reduce(Events::union).unwrap(), |row: &Event| {
                    row.k.clone()
                });
            let events = match dedup {
                None => events,
                Some(Dedup::Key) => events.deduplicate("seen", key),
                Some(Dedup::KeyAndTime) => events.deduplicate_with_time("seen", key),
                Some(Dedup::WithinWatermark) => events.deduplicate_within_watermark("seen", key),
            };
            let results = match groups {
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
            };
            let lines = Arc::clone(&lines);
            results.for_each(move |row, batch, diff| {
                lines.lock().unwrap().push(line(batch, diff as i64, &flatten(row).into()))
            });
            Ok(())
        });
        answer(lines.lock().unwrap().clone(), &summary.unwrap())
    }

    fn by_sql(&self) -> Answer {
        let Query { delay, dedup, groups, mode } = self.query;
        let table = |table| {
            format!(
                "CREATE TABLE t{table} (t TIMESTAMP, k STRING, v BIGINT, x DOUBLE, id BIGINT,
                 WATERMARK FOR t AS t - INTERVAL '{delay} microseconds') WITH (path = 't{table}');"
            )
        };
        let scans: Vec<_> =
            (0..self.tables).map(|table| format!("SELECT * FROM t{table}")).collect();
        let first = match dedup {
            None => "* FROM merged",
            Some(Dedup::Key) => "DISTINCT ON (k) * FROM merged",
            Some(Dedup::KeyAndTime) => "DISTINCT ON (k, t) * FROM merged",
            Some(Dedup::WithinWatermark) => "* FROM drop_duplicates_within_watermark(merged, k)",
        };
        let columns = |start: &str| {
            let calls = "k; count(*); sum(v); avg(v); min(v); max(x); sum(x); variance(x); stddev(x); min_by(id, v); \
                         max_by(id, v); count_if(v > 0); bool_and(v > 0); bool_or(v > 0)";
            let named = [start]
                .into_iter()
                .chain(calls.split("; "))
                .zip('a'..)
                .map(|(call, name)| format!("{call} AS c{name}"));
            named.collect::<Vec<_>>().join(", ")
        };
        let select = match groups {
            None => "id AS ca FROM fresh".to_owned(),
            Some(Groups::Key) => {
                format!("{} FROM fresh GROUP BY k", columns("CAST(NULL AS TIMESTAMP)"))
            }
            Some(Groups::Windows { size, slide, offset }) => format!(
                "{} FROM fresh GROUP BY window(t, '{size} microseconds', '{slide} microseconds', '{offset} microseconds'), k",
                columns("window.start")
            ),
        };
        let sql = format!(
            "{} CREATE VIEW merged AS {}; CREATE VIEW fresh AS SELECT {first}; SELECT {select}",
            (0..self.tables).map(table).collect::<String>(),
            scans.join(" UNION ALL ")
        );
        let job =
            SqlJob::plan(&sql, mode, self.job()).expect(&sql).relative_to(self.scratch.path(""));
        let summary =
            job.batch_column("_batch").unwrap().run(self.scratch.path("out.jsonl"), Format::Json);
        let summary = summary.unwrap();
        let as_line = |row: &Value| {
            let values = row.as_object().unwrap().iter().filter(|(name, _)| name.starts_with('c'));
            let values: Value = values.map(|(_, value)| value.clone()).collect();
            line(row["_batch"].as_u64().unwrap(), row["_diff"].as_i64().unwrap_or(1), &values)
        };
        answer(json_lines(&self.scratch.read("out.jsonl")).iter().map(as_line).collect(), &summary)
    }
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
        ),
    )
}

fn flatten(value: &Value) -> Vec<Value> {
    value.as_array().map_or(vec![value.clone()], |values| values.iter().flat_map(flatten).collect())
}

fn write(scratch: &Scratch, name: &str, rows: &[Event]) {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().for_each(|row| writer.serialize(row).unwrap());
    scratch.write(name, writer.into_inner().unwrap());
}

fn answer(mut rows: Vec<String>, summary: &Summary) -> Answer {
    rows.sort();
    Answer { rows, late: summary.late_rows, without_time: summary.no_time_rows }
}

fn check(seeds: std::ops::Range<u64>, compute: impl Fn(&Case) -> Answer) {
    let mut late = 0;
    for seed in seeds {
        let case = Case::random(seed);
        let (found, expected) = (compute(&case), model::answer(&case.query, &case.batches));
        let difference =
            found.rows.iter().zip(&expected.rows).find(|(found, expected)| found != expected);
        assert_eq!(difference, None, "seed {seed}: {:?}", case.query);
        let counts = |answer: &Answer| (answer.rows.len(), answer.late, answer.without_time);
        assert_eq!(counts(&found), counts(&expected), "seed {seed}: {:?}", case.query);
        late += expected.late;
    }
    assert!(late > 100, "the logs should be disordered enough to have late rows");
}

#[test]
fn the_library_agrees_with_the_model() {
    check(0..150, Case::by_library);
}

#[test]
fn sql_agrees_with_the_model() {
    check(1000..1150, Case::by_sql);
}
