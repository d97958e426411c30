//! Times the same jobs through SQL and through the library, from CSV files to a CSV file.
//!
//! `cargo bench --bench jobs -- [--rows N] [--keys N] [--input FOLDER] [JOB...]`

mod generate;
mod library;

use std::path::{Path, PathBuf};
use std::time::Instant;

use clap::Parser;
use ebbtide::sql::{Format, Paths, SqlJob};
use ebbtide::{Error, Job, Mode, Summary};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

const TABLE: &str =
    "CREATE TABLE events (id BIGINT, ts TIMESTAMP, user_id BIGINT, word STRING, value BIGINT,
    WATERMARK FOR ts AS ts - INTERVAL '10 minutes');";

const JOBS: [(&str, &str); 5] = [
    (
        "tumble",
        "SELECT window.start, window.end, word, count(*), sum(value), max(value)
         FROM events GROUP BY window(ts, '1 minute'), word",
    ),
    (
        "slide",
        "SELECT window.start, window.end, word, count(*)
         FROM events GROUP BY window(ts, '10 minutes', '5 minutes'), word",
    ),
    ("dedup", "SELECT DISTINCT ON (id, ts) * FROM events"),
    (
        "dedup_slide",
        "SELECT window.start, window.end, word, count(*) FROM (SELECT DISTINCT ON (id, ts) * FROM events)
         GROUP BY window(ts, '10 minutes', '5 minutes'), word",
    ),
    (
        "wide",
        "SELECT window.start, window.end, user_id, count(*), sum(value)
         FROM events GROUP BY window(ts, '10 minutes'), user_id",
    ),
];

#[derive(Parser)]
struct Arguments {
    /// Rows to generate.
    #[arg(long, default_value_t = 5_000_000)]
    rows: u64,
    /// Distinct words among them.
    #[arg(long, default_value_t = 10_000)]
    keys: u64,
    /// Read these files, with the columns id, ts, user_id, word and value, instead.
    #[arg(long)]
    input: Option<PathBuf>,
    #[arg(long, default_value_t = 3)]
    repeat: usize,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
    /// The jobs to run [default: all]
    jobs: Vec<String>,
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments = Arguments::parse();
    let scratch = tempfile::tempdir()?;
    let (generated, output) =
        (scratch.path().join("events.csv"), scratch.path().join("result.csv"));
    if arguments.input.is_none() {
        generate::events(&generated, arguments.rows, arguments.keys)?;
    }
    let input = arguments.input.as_deref().unwrap_or(&generated);

    println!("| job | rows out | SQL (ms) | library (ms) |\n| --- | ---: | ---: | ---: |");
    for (name, query) in JOBS {
        if !arguments.jobs.is_empty() && !arguments.jobs.iter().any(|job| job == name) {
            continue;
        }
        let (sql_millis, rows) = median(arguments.repeat, &output, || {
            let paths = Paths::default().input("events", input);
            let job = SqlJob::plan(&format!("{TABLE}{query}"), Mode::Append, Job::new(), paths);
            job.expect("the job is valid").run(&output, Format::Csv)
        })?;
        let (library_millis, library_rows) =
            median(arguments.repeat, &output, || library::run(name, input, &output))?;
        assert_eq!(rows, library_rows, "{name} gives different results");
        println!("| {name} | {rows} | {sql_millis:.1} | {library_millis:.1} |");
    }
    Ok(())
}

/// The median time in milliseconds, and the number of rows written.
fn median(
    repeat: usize,
    output: &Path,
    run: impl Fn() -> Result<Summary, Error>,
) -> Result<(f64, u64), Box<dyn std::error::Error>> {
    let mut runs = Vec::new();
    for _ in 0..repeat.max(1) {
        let began = Instant::now();
        let rows = run()?.output_rows;
        runs.push((began.elapsed(), rows));
        std::fs::remove_file(output)?;
    }
    runs.sort();
    let (elapsed, rows) = runs[runs.len() / 2];
    Ok((elapsed.as_secs_f64() * 1000.0, rows))
}
