//! The same jobs through SQL and through the library.

use std::cell::Cell;
use std::path::Path;
use std::time::Instant;

use ebbtide::sql::{Format, Paths, SqlJob};
use ebbtide::{Job, Mode, Summary};

use crate::library;
use crate::measure::{Bench, Result, TABLE, Usage};

pub const JOBS: [(&str, &str); 6] = [
    ("tumble", "SELECT window.start, window.end, word, count(*), sum(value), max(value) FROM events GROUP BY window(ts, '1 minute'), word"),
    ("slide", "SELECT window.start, window.end, word, count(*) FROM events GROUP BY window(ts, '10 minutes', '5 minutes'), word"),
    ("dedup", "SELECT DISTINCT ON (id, ts) * FROM events"),
    (
        "dedup_slide",
        "SELECT window.start, window.end, word, count(*) FROM (SELECT DISTINCT ON (id, ts) * FROM events)
         GROUP BY window(ts, '10 minutes', '5 minutes'), word",
    ),
    (
        "session",
        "SELECT session_window.start, session_window.end, user_id, count(*), sum(value)
         FROM events GROUP BY session_window(ts, '5 minutes'), user_id",
    ),
    ("wide", "SELECT window.start, window.end, user_id, count(*), sum(value) FROM events GROUP BY window(ts, '10 minutes'), user_id"),
];

pub fn run(bench: &Bench, input: &Path) -> Result<()> {
    println!("| job | rows out | SQL (ms) | library (ms) |\n| --- | ---: | ---: | ---: |");
    for (name, query) in JOBS {
        let (output, rows) = (bench.path("result.csv"), Cell::new(None));
        let timed = |run: &dyn Fn() -> Result<Summary>| {
            let began = Instant::now();
            let written = run()?.output_rows;
            assert_eq!(
                rows.replace(Some(written)).unwrap_or(written),
                written,
                "{name} gives different results"
            );
            Ok(Usage { seconds: began.elapsed().as_secs_f64(), peak_mib: 0 })
        };
        let by_sql = || {
            let paths = Paths::default().input("events", input);
            Ok(SqlJob::plan(&format!("{TABLE}{query}"), Mode::Append, Job::new(), paths)?
                .run(&output, Format::Csv)?)
        };
        let [sql, library] = bench.medians([&|| timed(&by_sql), &|| {
            timed(&|| Ok(library::run(name, input, &output)?))
        }])?;
        println!(
            "| {name} | {} | {:.1} | {:.1} |",
            rows.get().unwrap_or(0),
            sql.seconds * 1000.0,
            library.seconds * 1000.0
        );
    }
    Ok(())
}
