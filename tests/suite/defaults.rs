//! With no option given, nothing is silently wrong, lost or shown to others.

use std::fs;

use ebbtide::Cluster;
use ebbtide::time::Timestamp;

use crate::checkpoints::{NIGHTLY, counts};
use crate::support::{COUNTS, EVENTS, Scratch, at, json_lines, log};

#[test]
fn a_short_file_with_a_wild_time_makes_no_later_row_late() {
    let now = (Timestamp::now().as_micros() - at(0).as_micros()) / 1_000_000;
    for (start, wild) in [(0, 400 * 86_400), (now - 7200, now + 36_000)] {
        for batches in ["", "--batch-rows 100"] {
            let (scratch, flags) = (Scratch::with_query(COUNTS), format!("{NIGHTLY} {batches}"));
            scratch.write("in/1.csv", log(start..start + 700)).write("in/wild.csv", log([wild]));
            scratch.run(&flags).succeeds().says("wild.csv:2: ").says("far ahead");
            scratch.write("in/2.csv", log(start + 700..start + 800));
            scratch.run(&flags).succeeds().says("100 rows read").says(" 0 late");
        }
    }
}

#[test]
fn short_files_move_the_watermark_by_days_and_together_over_any_gap() {
    let scratch = Scratch::with_query(COUNTS);
    let closed_after = |day: i64| {
        scratch.write(&format!("in/{day}.csv"), log([day * 86_400]));
        scratch.run(&format!("{NIGHTLY} --keep-open")).succeeds();
        scratch.rows("out.csv").len()
    };
    assert_eq!([0, 1, 5].map(closed_after), [0, 1, 2]);
    assert_eq!(Vec::from_iter((100..109).map(closed_after)), [2, 2, 2, 2, 2, 2, 2, 10, 11]);
}

#[test]
fn a_new_file_with_the_bytes_of_a_deleted_one_is_read() {
    for (old, new) in [("a", "b"), ("part-1", "part-10"), ("day=1/part", "day=2/part")] {
        let (scratch, old) = (Scratch::with_query(COUNTS), format!("in/{old}.csv"));
        scratch.write(&old, log(0..10));
        // Two files that are written in quick succession may get one time.
        let file = fs::File::options().append(true).open(scratch.path(&old)).unwrap();
        file.set_modified(std::time::SystemTime::UNIX_EPOCH).unwrap();
        scratch.run(NIGHTLY).succeeds();
        scratch.write(&format!("in/{new}.csv"), log(0..10));
        fs::remove_file(scratch.path(&old)).unwrap();
        scratch.run(NIGHTLY).succeeds();
        assert_eq!(scratch.rows("out.csv"), counts(&[20]), "{new}");
    }
}

#[test]
fn a_file_that_was_moved_to_another_disk_is_not_read_again() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..10)).run(NIGHTLY).succeeds();
    let written = scratch.path("in/a.csv").metadata().unwrap().modified().unwrap();
    scratch.write("in/b.csv", log(0..10));
    let copy = fs::File::options().append(true).open(scratch.path("in/b.csv")).unwrap();
    copy.set_modified(written).unwrap();
    fs::remove_file(scratch.path("in/a.csv")).unwrap();
    scratch.run(NIGHTLY).succeeds();
    assert_eq!(scratch.rows("out.csv"), counts(&[10]));
}

#[test]
fn a_failed_night_leaves_the_last_parts() {
    let (scratch, flags) = (Scratch::with_query(COUNTS), "--checkpoint state --output out/");
    scratch.write("in/1.csv", log(0..700)).run(flags).succeeds();
    scratch.write("in/2.csv", log(700..800).replace("00:13:00", "noon")).run(flags).fails(1);
    assert_eq!(scratch.rows("out/"), counts(&[600, 100]));
    scratch.write("in/2.csv", log(700..800)).run(flags).succeeds();
    assert_eq!(scratch.rows("out/"), counts(&[600, 200]));
}

#[test]
fn what_the_next_run_would_read_back_is_refused_at_once() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..10));
    for flags in [
        "--output in/out.csv",
        "--output in/../in/out/",
        "--rejects in/r.csv",
        "--progress in/p.csv",
        "--report in/r.html",
        "--checkpoint in/state",
        "--input events=in/*.csv --output in/out.csv",
        "--input events=i?/**/*.csv --output in/deep/out.csv",
    ] {
        scratch.run(flags).fails(2).says("its own output");
    }
    assert_eq!(scratch.names("in"), ["a.csv"]);
    for flags in [
        "--output in/_out.csv --checkpoint in/.state",
        "--input events=in/*.csv --output in/deep/out.csv",
        "--input events=in/*.csv --output in/out.jsonl",
        "--input events=in/a.csv --output in/out.csv",
    ] {
        scratch.run(flags).succeeds().says("10 rows read");
    }
}

#[test]
fn overwrite_removes_part_files_alone() {
    let scratch = Scratch::new();
    let theirs = ["part-000001.csv.bak", "part-000001.notes"];
    for name in theirs.iter().chain(&["part-000001.jsonl"]) {
        scratch.write(&format!("out/{name}"), "text");
    }
    scratch.ebbtide("generate events --rows 5 --output out/ --overwrite").succeeds();
    assert_eq!(scratch.names("out"), ["part-000000.csv", theirs[0], theirs[1]]);
}

#[test]
fn bytes_that_are_not_in_the_declared_encoding_make_a_bad_row() {
    let scratch = Scratch::new();
    let job = |options: &str| {
        let table = format!("CREATE TABLE x (k STRING) WITH (path = 'a.csv', {options})");
        scratch.write("job.sql", table + "; SELECT * FROM x").run("")
    };
    let rows = [&b"k\n"[..], &b"\x93\xfa\nab\x81\n".repeat(5000)].concat();
    scratch.write("a.csv", rows);
    job("encoding = 'shift_jis'").fails(1).says("a.csv:3").says("not in the table's encoding");
    let skipped = job("encoding = 'shift_jis', on_error = 'skip'").succeeds().says("5000 bad");
    assert_eq!(skipped.stdout, format!("k\n{}", "日\n".repeat(5000)));

    let utf16 = "k\n\u{fffd}\n".encode_utf16().flat_map(u16::to_le_bytes);
    scratch.write("a.csv", Vec::from_iter(utf16));
    assert_eq!(job("encoding = 'utf-16le'").succeeds().stdout, "k\n\u{fffd}\n");
}

#[test]
fn a_total_is_updated_even_if_a_filter_takes_the_whole_batch() {
    let scratch = Scratch::with_query("SELECT count(*) AS n FROM events WHERE v = 15");
    let outcome = scratch.write("in/a.csv", log(0..40)).run("--mode update --batch-rows 10");
    assert_eq!(outcome.succeeds().stdout, "n,_batch\n0,0\n1,1\n1,2\n1,3\n");
}

#[test]
#[cfg(unix)]
fn rejects_and_state_are_private() {
    use std::os::unix::fs::PermissionsExt;
    let scratch = Scratch::new();
    scratch.write("job.sql", EVENTS.replace("'in'", "'in', on_error = 'skip'") + COUNTS);
    scratch.write("in/a.csv", "t,k,v,card\nsoon,a,1,1234\n");
    scratch.run("--checkpoint deep/state/ --output out.csv").succeeds();
    scratch.run("").succeeds();
    let temporary =
        scratch.names("").into_iter().find(|name| name.starts_with("ebbtide-")).unwrap();
    assert_eq!(json_lines(&scratch.read(&temporary))[0]["row"], "soon,a,1,1234");
    for name in ["deep/state", "out.csv.rejects.jsonl", &temporary] {
        assert_eq!(
            scratch.path(name).metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{name}"
        );
    }
}

#[test]
fn a_short_secret_is_for_loopback_alone() {
    let cluster = |other, secret| Cluster::new(["127.0.0.1:7000", other], 0, secret).map(drop);
    let refusal = cluster("b.invalid:7000", "hunter2").unwrap_err().to_string();
    assert!(refusal.contains("at least 16") && !refusal.contains("hunter2"), "{refusal}");
    cluster("b.invalid:7000", "0123456789abcdef").unwrap();
    cluster("localhost:7001", "hunter2").unwrap();
}
