//! Checkpoints written by earlier versions, which every later one must resume.
//!
//! Each folder of `tests/checkpoints` holds a job that has read its first file, the file that comes
//! next, and the rows expected after that. They are never edited. `cargo test record_fixtures --
//! --ignored` adds one for each kind of operator that has none in the current format.

use std::fs;
use std::path::Path;

use ebbtide::folds::{avg, count, max_by, min, stddev, sum, top};
use ebbtide::time::{Timestamp, minutes, seconds, sliding};
use ebbtide::{Batching, Csv, Job, Output, Wake};

use crate::kinds::{KINDS, NAMES, TABLES, messy_log};
use crate::support::{Scratch, repository};

const FORMAT: &str = "tests/checkpoints/1";

fn copy(from: &Path, to: &Path) {
    if from.is_file() {
        fs::copy(from, to).unwrap();
        return;
    }
    fs::create_dir_all(to).unwrap();
    fs::read_dir(from)
        .unwrap()
        .map(Result::unwrap)
        .for_each(|entry| copy(&entry.path(), &to.join(entry.file_name())));
}

/// The library's own state: typed keys and folds, `process`, and a persisted collection.
fn run_library(scratch: &Scratch, workers: usize) {
    type Event = (Option<Timestamp>, String, i64);
    let job =
        Job::new().workers(workers).batching(Batching::Rows(50)).checkpoint(scratch.path("state"));
    let outcome = job.run(|job| {
        let (key, value) = (|row: &Event| row.1.clone(), |row: &Event| row.2);
        let events = job
            .source(Csv::<Event>::open(scratch.path("in"))?)
            .skip_bad_rows()
            .watermark(|row| row.0, minutes(1));
        let events = events.deduplicate_with_time("seen", key);
        let folds = (
            count(),
            sum(value),
            avg(value),
            stddev(value),
            min(key),
            max_by(key, value),
            top(2, value, key),
        );
        let windows = events
            .clone()
            .key_by(key)
            .window(sliding(minutes(4), minutes(2)))
            .aggregate("windows", folds);
        let quiet = events.clone().key_by(key).in_event_time_order().process(
            "quiet",
            |key, wake, context| match wake {
                Wake::Row(row) => {
                    *context.state() = Some(context.state().unwrap_or(0) + row.2);
                    context.cancel_timers();
                    context.set_timer(row.0.unwrap() + seconds(30));
                }
                _ => {
                    let total = context.state().take();
                    context.emit(format!("{key} {total:?}"));
                }
            },
        );
        let keys = ebbtide::IntoEvents::timed(
            events.map(|row| row.2).persist("values").distinct(),
            job.monitor(),
            |_| None,
        );
        let all = windows
            .map(|row| format!("{row:?}"))
            .union(quiet)
            .union(keys.map(|value| value.to_string()));
        all.write(job, Output::csv(scratch.path("out.csv")));
        Ok(())
    });
    outcome.unwrap();
}

fn run(scratch: &Scratch, workers: usize) {
    match fs::read_to_string(scratch.path("mode")) {
        Ok(mode) => drop(scratch.run(&format!("--mode {mode} --batch-rows 50 --checkpoint state --output out.csv --workers {workers}")).succeeds()),
        Err(_) => run_library(scratch, workers),
    }
}

#[test]
fn every_recorded_checkpoint_resumes() {
    let folders = |path: &Path| fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path());
    let fixtures: Vec<_> = folders(&repository("tests/checkpoints"))
        .filter(|path| path.is_dir())
        .flat_map(|format| folders(&format))
        .collect();
    assert!(fixtures.len() > KINDS.len());
    for (fixture, workers) in fixtures.iter().zip([2, 3, 1].into_iter().cycle()) {
        let scratch = Scratch::new();
        copy(fixture, &scratch.path(""));
        run(&scratch, workers);
        assert_eq!(
            scratch.rows("out.csv").join("\n"),
            scratch.read("expected.txt"),
            "{}",
            fixture.display()
        );
    }
}

#[test]
#[ignore = "writes to the repository"]
fn record_fixtures() {
    for (name, mode, query) in KINDS.into_iter().chain([("library", "", "")]) {
        let (fixture, scratch) = (repository(FORMAT).join(name), Scratch::new());
        if fixture.exists() {
            continue;
        }
        if !query.is_empty() {
            scratch
                .write("job.sql", format!("{TABLES}{query}\n"))
                .write("names.csv", NAMES)
                .write("mode", mode);
        }
        run(scratch.write("in/1.csv", messy_log(1, 0, 120)), 2);
        fs::remove_file(scratch.path("in/1.csv")).unwrap();
        copy(&scratch.write("in/2.csv", messy_log(2, 120, 60)).path(""), &fixture);
        run(&scratch, 2);
        fs::write(fixture.join("expected.txt"), scratch.rows("out.csv").join("\n")).unwrap();
    }
}
