//! What happens between nightly runs: rotations, corrections, moves and failed runs.

use std::fs;
use std::process::{Command, Stdio};

use crate::checkpoints::{NIGHTLY, append, counts};
use crate::support::{COUNTS, EVENTS, Scratch, gzip, log, wait_until};

fn reading(path: &str) -> Scratch {
    let scratch = Scratch::new();
    scratch.write("job.sql", EVENTS.replace("'in'", &format!("'{path}'")) + COUNTS);
    scratch
}

fn rename(scratch: &Scratch, from: &str, to: &str) {
    fs::rename(scratch.path(from), scratch.path(to)).unwrap();
}

fn night(scratch: &Scratch) -> Vec<String> {
    scratch.run(NIGHTLY).succeeds();
    scratch.rows("out.csv")
}

#[test]
fn a_log_that_was_empty_is_followed_through_rotation() {
    for (empty, is_copied) in [("", false), ("", true), (&*log(0..0), false), (&*log(0..0), true)] {
        let scratch = reading("in/app.csv");
        night(scratch.write("in/app.csv.2", log(0..7)).write("in/app.csv", empty));
        scratch.write("in/app.csv", log(0..100));
        match is_copied {
            true => _ = scratch.write("in/app.csv.1", log(0..100)),
            false => rename(&scratch, "in/app.csv", "in/app.csv.1"),
        }
        assert_eq!(night(scratch.write("in/app.csv", empty)), counts(&[100]));
        assert_eq!(night(&scratch), counts(&[100]));
    }
}

#[test]
fn several_rotations_between_runs_lose_nothing() {
    let scratch = reading("in/app.csv");
    night(scratch.write("in/app.csv", log(0..100)));
    rename(&scratch, "in/app.csv", "in/app.csv.3");
    scratch.write("in/app.csv.2.gz", gzip(log(100..200))).write("in/app.csv.1", log(200..300));
    scratch.write("in/app.csv.bak", log(0..9)).write("in/app.csv", log(300..400));
    assert_eq!(night(&scratch), counts(&[400]));

    for (from, to) in [(".3", ".4"), (".2.gz", ".3.gz"), (".1", ".2"), ("", ".1")] {
        rename(&scratch, &format!("in/app.csv{from}"), &format!("in/app.csv{to}"));
    }
    assert_eq!(night(scratch.write("in/app.csv", log(400..500))), counts(&[500]));
}

#[test]
fn a_log_that_grew_is_found_under_any_rotated_name() {
    for path in ["in/*.csv", "in"] {
        let scratch = reading(path);
        night(scratch.write("in/a.csv", log(0..100)));
        append(&scratch, "in/a.csv", 100..200);
        rename(&scratch, "in/a.csv", "in/a.csv.1");
        assert_eq!(night(scratch.write("in/b.csv", log(200..300))), counts(&[300]));

        scratch.write("in/b-1.csv", log(200..400));
        fs::remove_file(scratch.path("in/b.csv")).unwrap();
        assert_eq!(night(&scratch), counts(&[400]));
    }
}

#[test]
fn a_night_without_files_changes_nothing() {
    let scratch = reading("in");
    night(scratch.write("in/a.csv", log(0..700)));
    fs::remove_file(scratch.path("in/a.csv")).unwrap();
    assert_eq!(night(&scratch), counts(&[600, 100]));
    assert_eq!(night(scratch.write("in/b.csv", log(700..800))), counts(&[600, 200]));
}

#[test]
fn a_bad_row_leaves_the_last_result_and_can_be_corrected() {
    for mode in ["append", "complete"] {
        let (scratch, flags) = (reading("in"), format!("{NIGHTLY} --mode {mode}"));
        scratch.write("in/a.csv", log(0..100)).run(&flags).succeeds();
        let broken = log(0..200).replace("00:02:30", "noon");
        scratch.write("in/a.csv", broken).run(&flags).fails(1).says("a.csv:152");
        assert_eq!(scratch.rows("out.csv"), counts(&[100]));

        scratch.write("in/a.csv", log(1..200)).run(&flags).fails(1).says("rewritten");
        scratch.write("in/a.csv", log(0..200)).run(&flags).succeeds();
        assert_eq!(scratch.rows("out.csv"), counts(&[200]));
    }
}

#[test]
fn running_again_does_not_get_round_the_limit_on_late_rows() {
    let scratch = reading("in");
    scratch.write("in/a.csv", log((3000..3010).chain(0..15).chain(3010..3085)));
    let flags = format!("{NIGHTLY} --batch-rows 5 --checkpoint-every 0s --max-late");
    for _ in 0..2 {
        scratch.run(&format!("{flags} 10")).fails(1).says("15 of the 100");
    }
    scratch.run(&format!("{flags} 15")).succeeds();
    scratch.write("in/b.csv", log(3100..3110)).run(&format!("{flags} 0")).succeeds();
}

#[test]
fn provisional_rows_are_taken_back_from_their_own_file_alone() {
    let scratch = reading("in");
    night(scratch.write("in/1.csv", log(0..100)));
    rename(&scratch, "out.csv", "moved.csv");
    scratch.write("in/2.csv", log(100..200));
    scratch.run("--checkpoint state --output other.csv").fails(2).says("cannot take them back");
    scratch.write("out.csv", "someone else's\n").run(NIGHTLY).fails(2);
    assert_eq!(scratch.read("out.csv"), "someone else's\n");

    scratch.run("--checkpoint state --output moved.csv").succeeds();
    assert_eq!(scratch.rows("moved.csv"), counts(&[200]));
}

#[test]
fn a_checkpoint_may_lie_in_the_output_folder() {
    let scratch = reading("in");
    for (rows, file) in [(100, "in/1.csv"), (200, "in/2.csv")] {
        scratch.write(file, log(rows - 100..rows));
        scratch.run("--checkpoint out/_state --output out/").succeeds().says("1 written");
    }
}

#[test]
fn a_static_table_cannot_be_replaced_under_a_checkpoint() {
    let scratch = Scratch::new();
    let job = "CREATE TABLE names (name STRING) WITH (path = 'names', static = true);
        SELECT name FROM events JOIN names ON length(name) > 0";
    scratch.write("job.sql", format!("{EVENTS}{job}")).write("names/1.csv", "name\nold\n");
    assert_eq!(night(scratch.write("in/1.csv", log(0..1))), ["old"]);
    fs::remove_file(scratch.path("names/1.csv")).unwrap();
    scratch.write("names/2.csv", "name\nnew\n").write("in/2.csv", log(1..2));
    scratch.run(NIGHTLY).fails(2).says("static table names");
}

#[test]
#[cfg(unix)]
fn a_stopped_replay_without_a_checkpoint_keeps_the_earlier_output() {
    let scratch = reading("in");
    scratch.write("in/a.csv", log(0..200_000)).write("out.csv", "earlier\n");
    let mut command =
        scratch.command("run job.sql --output out.csv --overwrite --batch-rows 1 --progress p");
    let mut child = command.stderr(Stdio::null()).spawn().unwrap();
    wait_until(|| scratch.path("p").metadata().is_ok_and(|progress| progress.len() > 0));
    assert!(Command::new("kill").arg(child.id().to_string()).status().unwrap().success());
    assert_eq!(child.wait().unwrap().code(), Some(1));
    assert_eq!(scratch.read("out.csv"), "earlier\n");
}
