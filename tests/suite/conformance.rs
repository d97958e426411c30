//! The answers recorded from Spark, batch by batch.

use std::fs;
use std::path::{Path, PathBuf};

use ebbtide::time::Timestamp;
use serde_json::Value;

use crate::support::{Outcome, Scratch, json_lines, repository};

pub fn cases() -> Vec<PathBuf> {
    let folders = fs::read_dir(repository("tests/conformance/cases"))
        .unwrap()
        .map(|entry| entry.unwrap().path());
    let mut cases: Vec<_> = folders.collect();
    cases.sort();
    cases
}

pub fn specification(case: &Path) -> Value {
    serde_json::from_str(&fs::read_to_string(case.join("case.json")).unwrap()).unwrap()
}

/// Each row with its batch, in a form in which equal values have equal text.
pub fn canonical(lines: &str, columns: &Value) -> Vec<String> {
    let row = |line: &str| {
        let row: std::collections::BTreeMap<String, Box<serde_json::value::RawValue>> =
            serde_json::from_str(line).unwrap();
        let values = row.iter().filter(|(_, raw)| raw.get() != "null").map(|(name, raw)| {
            let text = raw.get().trim_matches('"');
            let value = match columns[name].as_str() {
                Some("timestamp") => text.parse::<Timestamp>().unwrap().to_string(),
                Some("double") => format!("{:.9e}", text.parse::<f64>().unwrap()),
                Some("string") => serde_json::from_str::<String>(raw.get()).unwrap(),
                _ => raw.get().to_owned(),
            };
            format!("{name}={value:?}")
        });
        values.collect::<Vec<_>>().join(" ")
    };
    let mut rows: Vec<_> = lines.lines().map(row).collect();
    rows.sort();
    rows
}

fn check(workers: usize) {
    let (scratch, cases) = (Scratch::new(), cases());
    assert!(cases.len() >= 93);
    for case in cases {
        let specification = specification(&case);
        let flags = format!(
            "run --mode {} --batch-files 1 --keep-open --batch-column _batch --format json --workers {workers} \
             --progress progress.jsonl --overwrite",
            specification["mode"].as_str().unwrap()
        );
        let outcome = Outcome::of(scratch.command(&flags).arg(case.join("job.sql"))).succeeds();
        let expected = fs::read_to_string(case.join("expected.jsonl")).unwrap();
        let columns = &specification["columns"];
        assert_eq!(
            canonical(&outcome.stdout, columns),
            canonical(&expected, columns),
            "{}",
            case.display()
        );

        let steps = specification["steps"].as_array().unwrap();
        assert_eq!(
            json_lines(&scratch.read("progress.jsonl")).len(),
            steps.len(),
            "{}",
            case.display()
        );
    }
}

#[test]
fn one_worker_gives_sparks_answers() {
    check(1);
}

#[test]
fn three_workers_give_sparks_answers() {
    check(3);
}

#[test]
fn so_does_a_run_that_stops_and_resumes_on_other_workers_after_each_step() {
    for case in cases() {
        let (scratch, specification) = (Scratch::new(), specification(&case));
        scratch.write("job.sql", fs::read(case.join("job.sql")).unwrap());
        let tables: Vec<_> = fs::read_dir(&case)
            .unwrap()
            .map(|entry| entry.unwrap().path())
            .filter(|path| path.is_dir())
            .collect();
        for (step, workers) in
            (0..specification["steps"].as_array().unwrap().len()).zip([1, 3, 2].into_iter().cycle())
        {
            for table in &tables {
                let name = format!("{}/{step:03}.csv", table.file_name().unwrap().display());
                fs::read(case.join(&name))
                    .into_iter()
                    .for_each(|rows| _ = scratch.write(&name, rows));
            }
            let mode = specification["mode"].as_str().unwrap();
            let flags = "--batch-files 1 --keep-open --batch-column _batch --checkpoint state --output out.jsonl";
            scratch.run(&format!("--mode {mode} --workers {workers} {flags}")).succeeds();
        }
        let (expected, columns) =
            (fs::read_to_string(case.join("expected.jsonl")).unwrap(), &specification["columns"]);
        assert_eq!(
            canonical(&scratch.read("out.jsonl"), columns),
            canonical(&expected, columns),
            "{}",
            case.display()
        );
    }
}
