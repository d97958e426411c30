//! Fails each write, sync and rename of a run with a checkpoint in turn, and resumes.

use std::fs;
use std::path::Path;

use crate::folds::count;
use crate::state::durable::fail_after;
use crate::time::{Timestamp, seconds, tumbling};
use crate::{Batching, Csv, Error, Job, Output};

fn run(folder: &Path, workers: usize) -> Result<(), Error> {
    let job = Job::new().workers(workers).batching(Batching::Rows(10));
    let job = job.checkpoint(folder.join("state")).checkpoint_every(Default::default());
    let outcome = job.run(|job| {
        let events = job
            .source(Csv::<(Timestamp, u8)>::open(folder.join("../in.csv"))?)
            .watermark(|row| row.0, seconds(2));
        let counts = events
            .deduplicate_with_time("seen", |row| row.1)
            .key_by(|row| row.1)
            .window(tumbling(seconds(5)));
        let counts = counts.aggregate("counts", count());
        counts.clone().write(job, Output::csv(folder.join("out.csv")));
        counts.write(job, Output::json(folder.join("parts/")));
        Ok(())
    });
    outcome.map(drop)
}

fn lines(folder: &Path) -> Vec<String> {
    let parts = fs::read_dir(folder.join("parts")).unwrap().map(|entry| entry.unwrap().path());
    let texts = parts
        .chain(["out.csv", "out.csv.rejects.jsonl"].map(|name| folder.join(name)))
        .map(fs::read_to_string);
    let text = texts.map(Result::unwrap).collect::<String>().replace(folder.to_str().unwrap(), "");
    let mut lines: Vec<String> = text.lines().map(str::to_owned).collect();
    lines.sort();
    lines
}

#[test]
fn a_failure_anywhere_in_a_commit_loses_and_repeats_nothing() {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().canonicalize().unwrap();
    let rows = (0..30)
        .map(|n| format!("2024-03-01 00:00:{:02},{}\n", if n % 9 == 8 { 0 } else { n }, n % 3));
    fs::write(root.join("in.csv"), "time,key\n".to_owned() + &rows.collect::<String>()).unwrap();
    let folder = |name: String| fs::create_dir(root.join(&name)).map(|()| root.join(name)).unwrap();
    let calm = folder("calm".to_owned());
    run(&calm, 1).unwrap();

    for operations in 0.. {
        let folder = folder(operations.to_string());
        fail_after(&folder, operations);
        let Err(error) = run(&folder, 1) else {
            return assert!(operations > 60, "only {operations} operations");
        };
        assert!(
            matches!(&error, Error::Io { source, .. } if source.kind() == std::io::ErrorKind::StorageFull),
            "{error}"
        );
        run(&folder, 2).unwrap();
        assert_eq!(lines(&folder), lines(&calm), "after {error} at operation {operations}");
    }
}
