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
    let mut cases: Vec<_> = folders.filter(|case| !needs_sessions_or_joins(case)).collect();
    cases.sort();
    cases
}

fn needs_sessions_or_joins(case: &Path) -> bool {
    let name = case.file_name().unwrap().to_str().unwrap();
    name.contains("session") || name.contains("join")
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
    assert!(cases.len() >= 60);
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
