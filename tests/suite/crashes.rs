//! Kills the real binary at random moments, and resumes it on other workers.

use std::process::Stdio;
use std::time::Duration;

use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng, rngs::StdRng};

use crate::kinds::{KINDS, NAMES, TABLES, messy_log};
use crate::support::{Scratch, sorted_lines, wait_until};

const KILLS_PER_JOB: usize = 9;

fn survives_kills(output: &str, seed: u64) {
    let rng = &mut StdRng::seed_from_u64(seed);
    for (name, mode, query) in KINDS {
        let scratch = Scratch::new();
        scratch.write("job.sql", format!("{TABLES}{query}")).write("names.csv", NAMES);
        scratch
            .write("in/a.csv", messy_log(seed, 0, 700))
            .write("in/b.csv", messy_log(seed + 1, 300, 600));
        let flags = format!("--mode {mode} --batch-rows 40");
        scratch
            .run(&format!("{flags} --output calm/{output} --rejects calm.jsonl --workers 1"))
            .succeeds();

        let flags = format!(
            "{flags} --output {output} --rejects rejects.jsonl --checkpoint state --progress progress"
        );
        let (mut kills, mut workers) = (0, 0);
        while kills < KILLS_PER_JOB {
            workers = (workers + rng.random_range(1..4)) % 4;
            let every = ["0s", "0s", "10ms"].choose(rng).unwrap();
            let mut command = scratch.command(&format!(
                "run job.sql {flags} --workers {} --checkpoint-every {every}",
                workers + 1
            ));
            let batches = || {
                std::fs::read_to_string(scratch.path("progress"))
                    .map_or(0, |text| text.lines().count())
            };
            let goal = batches() + rng.random_range(0..7);
            let mut child = command.stderr(Stdio::piped()).spawn().unwrap();
            wait_until(|| batches() >= goal || child.try_wait().unwrap().is_some());
            std::thread::sleep(Duration::from_micros(
                rng.random_range(0..40_000) >> rng.random_range(0..8),
            ));
            child.kill().unwrap();
            let ended = child.wait_with_output().unwrap();
            assert!(
                matches!(ended.status.code(), None | Some(0)),
                "{name}: {}",
                String::from_utf8_lossy(&ended.stderr)
            );
            kills += usize::from(ended.status.code().is_none());
        }
        scratch.run(&flags).succeeds();

        let calm = scratch.rows(&format!("calm/{output}"));
        assert!(!calm.is_empty(), "{name}");
        assert_eq!(scratch.rows(output), calm, "{name}");
        assert_eq!(
            sorted_lines(&scratch.read("rejects.jsonl")),
            sorted_lines(&scratch.read("calm.jsonl")),
            "{name}"
        );
    }
}

#[test]
fn a_file_holds_each_row_once() {
    const { assert!(2 * KINDS.len() * KILLS_PER_JOB >= 200) };
    survives_kills("out.csv", 10);
}

#[test]
fn a_folder_holds_each_row_once() {
    survives_kills("out/", 20);
}
