//! `run --rate`. Only lower bounds on time are asserted, which a slow machine cannot break.

use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::support::{COUNTS, Outcome, Scratch, json_lines, log, padded_log, sorted_lines};

/// The p50, p99 and maximum of the summary.
fn latencies(outcome: &Outcome) -> [f64; 3] {
    let line = outcome.stderr.lines().find(|line| line.starts_with("latency: ")).unwrap();
    Vec::from_iter(line.split(' ').filter_map(|word| word.parse().ok())).try_into().unwrap()
}

#[test]
fn a_paced_replay_keeps_to_its_schedule_and_gives_the_same_batches() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log((0..2001).map(|row| row * 3 - row % 5 * 100)));
    let unpaced = scratch.run("--mode update --batch-rows 5").succeeds();
    assert!(!unpaced.stderr.contains("latency"));
    let began = Instant::now();
    let paced = scratch.run("--mode update --rate 5000 --workers 2 --max-late 100").succeeds();
    assert!(began.elapsed() >= Duration::from_millis(400));
    assert_eq!(sorted_lines(&paced.stdout), sorted_lines(&unpaced.stdout));
    assert!(latencies(&paced).is_sorted());
    scratch.run("--mode update --rate 5000").fails(1).says("--max-late");
}

#[test]
fn the_wait_for_a_batch_to_fill_counts() {
    let scratch = Scratch::with_query("SELECT * FROM events");
    scratch.write("in/a.csv", log(0..21));
    let outcome = scratch.run("--rate 100 --batch-rows 1000000 --progress p").succeeds();
    assert!(latencies(&outcome)[0] >= 200.0);
    assert!(json_lines(&scratch.read("p"))[0]["latency_ms"].as_f64() >= Some(200.0));
}

#[test]
fn a_stalled_reader_counts_against_every_row_that_had_to_wait() {
    let scratch = Scratch::with_query("SELECT * FROM events");
    // A fifth of a second of rows, of which a pipe holds only the first few.
    scratch.write("in/a.csv", padded_log(0..2000, 2000));
    let mut command = scratch.command("run job.sql --rate 10000");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0; 10]).unwrap();
    std::thread::sleep(Duration::from_millis(1200));
    let outcome = Outcome::from(child.wait_with_output().unwrap()).succeeds().says("2000 written");
    let [p50, _, max] = latencies(&outcome);
    assert!(p50 >= 1000.0 && max >= 1100.0, "{}", outcome.stderr);
}

#[test]
fn an_impossible_rate_is_refused() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..5));
    for rate in ["0", "-5", "NaN", "inf", "1e-300", "fast"] {
        scratch.run(&format!("--rate {rate}")).fails(2).says("rows a second");
    }
    scratch.run("--rate 10 --follow").fails(2).says("finished files");
}
