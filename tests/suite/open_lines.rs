//! Nightly runs over files whose last line has no ending: it may be whole, or half written.

use std::fs;

use crate::checkpoints::NIGHTLY;
use crate::support::{EVENTS, Scratch, at, log, sorted_lines};

const SUMS: &str = "SELECT window.start, sum(v) AS n FROM events GROUP BY window(t, '10 minutes')";

/// The log of `seconds`, without its last line's ending and last digit.
fn half_written(seconds: std::ops::Range<i64>) -> String {
    let log = log(seconds);
    log[..log.len() - 2].to_owned()
}

/// The result of [`SUMS`] over `seconds`.
fn sums(seconds: std::ops::Range<i64>) -> Vec<String> {
    let sum = |start| seconds.clone().filter(|second| second / 600 == start).sum::<i64>();
    let windows = seconds.start / 600..=(seconds.end - 1) / 600;
    windows.map(|start| format!("{},{}", at(start * 600), sum(start))).collect()
}

#[test]
fn a_half_written_line_is_taken_back_and_read_again() {
    for output in ["out.csv", "out/"] {
        for flags in ["", "--batch-rows 70", "--workers 3"] {
            let scratch = Scratch::with_query(SUMS);
            let flags = format!("--checkpoint state --output {output} {flags}");
            for end in [700, 701, 1300, 1300, 9000] {
                scratch.write("in/a.csv", half_written(0..end)).run(&flags).succeeds();
            }
            scratch.write("in/a.csv", log(0..9100)).run(&flags).succeeds().says(" 0 late");
            assert_eq!(scratch.rows(output), sums(0..9100), "{flags}");
        }
    }
}

#[test]
fn lines_of_several_logs_are_read_again_through_rotation_and_deletion() {
    let scratch = Scratch::new();
    scratch.write("job.sql", EVENTS.replace("'in'", "'in/*.csv'") + "SELECT * FROM events");
    scratch.write("in/old.csv", log(0..100)).write("in/a.csv", half_written(100..120));
    scratch.write("in/b.csv", half_written(200..220)).run(NIGHTLY).succeeds();
    fs::remove_file(scratch.path("in/old.csv")).unwrap();
    scratch.write("in/a.csv", half_written(100..150)).run(NIGHTLY).succeeds();
    scratch.write("in/a.csv", log(100..200));
    fs::rename(scratch.path("in/a.csv"), scratch.path("in/a.csv.1")).unwrap();
    scratch.write("in/b.csv", log(200..300)).run(NIGHTLY).succeeds();
    assert_eq!(sorted_lines(&scratch.read("out.csv")), sorted_lines(&log(0..300)));
}

#[test]
fn a_line_may_stay_half_written_while_other_logs_go_on() {
    let scratch = Scratch::with_query(SUMS);
    scratch.write("in/a.csv", half_written(0..100)).run(NIGHTLY).succeeds();
    scratch.write("in/b.csv", log(100..130)).run(NIGHTLY).succeeds().says("\n30 rows read");
    scratch.write("in/a.csv", log(0..100)).run(NIGHTLY).succeeds();
    assert_eq!(scratch.rows("out.csv"), sums(0..130));
}

#[test]
fn a_half_written_line_that_was_skipped_leaves_the_rejects() {
    let scratch = Scratch::new();
    scratch.write("job.sql", EVENTS.replace("'in'", "'in', on_error = 'skip'") + SUMS);
    let whole = log(0..100);
    for end in [20, whole.len() - 12] {
        scratch.write("in/a.csv", &whole[..end]).run(NIGHTLY).succeeds().says("1 bad");
    }
    scratch.write("in/a.csv", whole).run(NIGHTLY).succeeds();
    assert_eq!(scratch.rows("out.csv"), sums(0..100));
    assert!(!scratch.path("out.csv.rejects.jsonl").exists());
}

#[test]
fn a_whole_row_without_an_ending_is_on_time_and_outlives_its_file() {
    let scratch = Scratch::with_query(SUMS);
    scratch.write("in/1.csv", log(0..700).trim_end()).write("in/2.csv", log(700..2000).trim_end());
    scratch.run(NIGHTLY).succeeds().says("2000 rows read, 4 written, 0 late");
    fs::remove_dir_all(scratch.path("in")).unwrap();
    scratch.write("in/3.csv", log(2000..2500).trim_end()).run(NIGHTLY).succeeds();
    assert_eq!(scratch.rows("out.csv"), sums(0..2500));
}

#[test]
fn a_line_is_not_read_again_if_that_would_lose_or_repeat_rows() {
    let scratch = Scratch::with_query(SUMS);
    scratch.write("in/a.csv", half_written(0..100)).write("in/b.csv", log(100..110).trim_end());
    scratch.run(NIGHTLY).succeeds();
    scratch.run("--checkpoint piped --keep-open").succeeds();
    scratch.write("in/a.csv", log(0..100));
    scratch.run("--checkpoint piped --keep-open").fails(1).says("line 101 was only half written");

    fs::rename(scratch.path("in/b.csv"), scratch.path("b.csv")).unwrap();
    scratch.run(NIGHTLY).fails(1).says("b.csv").says("put it back");
    fs::rename(scratch.path("b.csv"), scratch.path("in/b.csv")).unwrap();
    scratch.run(NIGHTLY).succeeds();
    assert_eq!(scratch.rows("out.csv"), sums(0..110));
}
