//! Random logs, cut into random batches, and the means to run them by the library and by SQL.

use std::sync::{Arc, Mutex};

use ebbtide::sql::{Format, Paths, SqlJob};
use ebbtide::time::{Timestamp, micros};
use ebbtide::{Batching, Csv, Events, Job, JobScope, Mode, Summary, WatermarkOverride};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;

use crate::model::{Answer, Batch, Dedup, Event, Groups, Query, line};
use crate::support::{Scratch, json_lines};

pub const SECOND: i64 = 1_000_000;

pub struct Case {
    pub seed: u64,
    pub scratch: Scratch,
    tables: usize,
    pub query: Query,
    batching: Batching,
    workers: usize,
    pub batches: Vec<Batch>,
    /// Keeps the watermark below every row.
    pub is_exact: bool,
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
    pub fn random(seed: u64) -> Self {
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
        Self {
            seed,
            is_exact: false,
            scratch,
            tables,
            query,
            batching,
            workers: rng.random_range(1..=4),
            batches,
        }
    }

    fn job(&self) -> Job {
        let job = Job::new().workers(self.workers).batching(self.batching).every_table(true);
        let job = if self.is_exact { job.watermark(WatermarkOverride::Exact) } else { job };
        job.rejects(self.scratch.path("rejects.jsonl")).overwrite(true)
    }

    pub fn rows(&self) -> Vec<Event> {
        self.batches.iter().flat_map(|(rows, _)| rows.clone()).collect()
    }

    /// `build` gives each result as an array, which may have arrays in it.
    pub fn by_library(
        &self,
        build: impl for<'scope> Fn(&JobScope<'scope>, Events<'scope, Event>) -> Events<'scope, Value>
        + Sync,
    ) -> Answer {
        let lines = Arc::new(Mutex::new(Vec::new()));
        let summary = self.job().run(|job| {
            let table = |table| {
                let csv = Csv::<Event>::open(self.scratch.path(&format!("t{table}"))).unwrap();
                job.source(csv).watermark(|row| row.t, micros(self.query.delay))
            };
            let (results, lines) = (
                build(job, (0..self.tables).map(table).reduce(Events::union).unwrap()),
                Arc::clone(&lines),
            );
            results.for_each(move |row, batch, diff| {
                lines.lock().unwrap().push(line(batch, diff as i64, &flatten(row).into()))
            });
            Ok(())
        });
        answer(lines.lock().unwrap().clone(), &summary.unwrap())
    }

    /// `sql` reads the view `merged`, and names its result's columns `ca`, `cb` and so on.
    pub fn by_sql(&self, sql: &str) -> Answer {
        let table = |table| {
            format!(
                "CREATE TABLE t{table} (t TIMESTAMP, k STRING, v BIGINT, x DOUBLE, id BIGINT,
                 WATERMARK FOR t AS t - INTERVAL '{} microseconds') WITH (path = 't{table}');",
                self.query.delay
            )
        };
        let scans: Vec<_> =
            (0..self.tables).map(|table| format!("SELECT * FROM t{table}")).collect();
        let sql = format!(
            "{} CREATE VIEW merged AS {}; {sql}",
            (0..self.tables).map(table).collect::<String>(),
            scans.join(" UNION ALL ")
        );
        let paths = Paths::relative_to(self.scratch.path(""));
        let job = SqlJob::plan(&sql, self.query.mode, self.job(), paths).expect(&sql);
        let summary = job
            .batch_column("_batch")
            .unwrap()
            .run(self.scratch.path("out.jsonl"), Format::Json)
            .expect(&sql);
        let as_line = |row: &Value| {
            let values = row.as_object().unwrap().iter().filter(|(name, _)| name.starts_with('c'));
            let values: Value = values.flat_map(|(_, value)| flatten(value)).collect();
            line(row["_batch"].as_u64().unwrap(), row["_diff"].as_i64().unwrap_or(1), &values)
        };
        answer(json_lines(&self.scratch.read("out.jsonl")).iter().map(as_line).collect(), &summary)
    }
}

/// A select list of `expressions`, which are separated by semicolons.
pub fn columns(expressions: &str) -> String {
    let named = expressions
        .split(';')
        .zip('a'..)
        .map(|(expression, name)| format!("{expression} AS c{name}"));
    named.collect::<Vec<_>>().join(", ")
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

/// `compute` gives what was found and what the model expects. Returns how many rows were late.
pub fn check(seeds: std::ops::Range<u64>, compute: impl Fn(&mut Case) -> (Answer, Answer)) -> u64 {
    let (mut late, mut rows) = (0, 0);
    for seed in seeds {
        let mut case = Case::random(seed);
        let (found, mut expected) = compute(&mut case);
        expected.rows.sort();
        let difference =
            found.rows.iter().zip(&expected.rows).find(|(found, expected)| found != expected);
        assert_eq!(difference, None, "seed {seed}: {:?}", case.query);
        let counts = |answer: &Answer| (answer.rows.len(), answer.late, answer.without_time);
        assert_eq!(counts(&found), counts(&expected), "seed {seed}: {:?}", case.query);
        (late, rows) = (late + expected.late, rows + expected.rows.len());
    }
    assert!(rows > 500, "the cases should give results");
    late
}
