//! `ebbtide lateness`, held to what `run` does.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::support::{COUNTS, Scratch, json_lines, log, padded_log};

const ROWS: u64 = 3000;

/// Two files with a heavy tail of late rows. Some rows jump ahead by more than a short delay allows.
fn disordered(query: &str) -> Scratch {
    let (scratch, mut rng) = (Scratch::with_query(query), StdRng::seed_from_u64(6));
    for name in ["in/a.csv", "in/b.csv"] {
        let time = |row: i64| match rng.random_range(0..200) {
            0 => row * 60 + 5000,
            _ => row * 60 - (200.0 / rng.random_range(0.002..1.0)) as i64,
        };
        scratch.write(name, log((0..ROWS as i64 / 2).map(time)));
    }
    scratch
}

fn of_kind(rows: &[Value], kind: &str) -> Vec<Value> {
    rows.iter().filter(|row| row["kind"] == kind).cloned().collect()
}

/// The late rows, and the peak rows and bytes of state.
fn run_with(scratch: &Scratch, flags: &str, delay: &str) -> [u64; 3] {
    scratch.run(&format!("{flags} --watermark {delay} --progress p --overwrite")).succeeds();
    let batches = json_lines(&scratch.read("p"));
    let column = |name| batches.iter().map(move |batch| batch[name].as_u64().unwrap());
    let peak = |name| column(name).max().unwrap();
    [column("late_rows").sum(), peak("state_rows"), peak("state_bytes")]
}

#[test]
fn its_figures_are_those_of_run_and_no_shorter_delay_keeps_the_share() {
    let sliding =
        "SELECT k, count(*) FROM events GROUP BY window(t, '25 minutes', '10 minutes'), k";
    let chain = "SELECT count(*) FROM drop_duplicates_within_watermark(events, v) \
                 GROUP BY window(t, '1 hour')";
    let sessions = "SELECT count(*) FROM events GROUP BY session_window(t, '5 minutes'), k";
    let days = "SELECT count(*) FROM events GROUP BY calendar_window(t, '1 day', 'Asia/Tokyo')";
    for (query, flags) in [
        (sliding, "--batch-rows 100"),
        (chain, "--batch-rows 70"),
        (sessions, "--batch-files 1"),
        (days, "--batch-rows 50 --mode update"),
    ] {
        let (scratch, flags) = (disordered(query), format!("{flags} --workers 1"));
        let call = format!("lateness job.sql --delays 1m,2h --format json {flags}");
        let rows = json_lines(&scratch.ebbtide(&call).succeeds().stdout);
        assert_eq!(scratch.names(""), ["in", "job.sql"], "it writes no file");
        let (smallest, delays) = (of_kind(&rows, "smallest"), of_kind(&rows, "delay"));
        assert_eq!((smallest.len(), delays.len()), (3, 2));
        assert!(delays[0]["late_rows"].as_u64() > Some(0), "{query}");
        for row in smallest.iter().chain(&delays) {
            let figures =
                json!([row["late_rows"], row["peak_state_rows"], row["peak_state_bytes"]]);
            let delay = row["delay"].as_str().unwrap();
            assert_eq!(figures, json!(run_with(&scratch, &flags, delay)), "{query} at {delay}");
        }
        for (row, may_be_late) in smallest.iter().zip([ROWS / 100, ROWS / 1000, 0]) {
            assert!(row["late_rows"].as_u64() <= Some(may_be_late));
            let shorter = row["delay_ms"].as_f64().unwrap() - 1.0;
            if shorter >= 0.0 {
                let [late, ..] = run_with(&scratch, &flags, &format!("{shorter}ms"));
                assert!(late > may_be_late, "{query}: {shorter} ms would do for {row}");
            }
        }
    }
}

#[test]
fn the_histogram_counts_how_far_each_row_is_behind_its_own_file() {
    let scratch = Scratch::with_query(COUNTS);
    // The wild time moves no clock, and so puts no row behind.
    scratch.write("in/a.csv", log([100, 99, 900_000, 101, 41, 40, 1000, 300]));
    scratch.write("in/b.csv", log([0, 1]));
    let outcome = scratch.ebbtide("lateness job.sql --format json").succeeds().says("--batch-rows");
    let rows = json_lines(&outcome.stdout);
    let listed = |kind, column: &str| {
        json!(Vec::from_iter(of_kind(&rows, kind).iter().map(|row| row[column].clone())))
    };
    assert_eq!(listed("histogram", "delay"), json!(["0s", "1s", "1m", "2m", "11m40s"]));
    assert_eq!(listed("histogram", "rows"), json!([6, 1, 1, 1, 1]));
    assert_eq!(listed("delay", "delay"), json!(["0s", "1s", "1m", "2m"]));
    let table = scratch.ebbtide("lateness job.sql --format table").succeeds().stdout;
    assert!(table.contains(&"█".repeat(40)) && table.contains("99.9%"), "{table}");
}

#[test]
fn the_limit_on_late_rows_does_not_stop_it() {
    let scratch = Scratch::with_query(COUNTS);
    // Long rows, so that few of them fill more than one default batch.
    scratch
        .write("in/a.csv", padded_log((0..2000).rev(), 10_000))
        .run("")
        .fails(1)
        .says("--max-late");
    let outcome = scratch.ebbtide("lateness job.sql --delays 1m --format json").succeeds();
    let late = &of_kind(&json_lines(&outcome.stdout), "delay")[0]["late_rows"];
    scratch.run("--max-late 100").succeeds().says(&format!(" {late} late"));
}

#[test]
fn it_refuses_what_it_cannot_answer() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..5));
    scratch.write("plain.sql", "CREATE TABLE e (k STRING) WITH (path = 'in'); SELECT * FROM e");
    for (call, message) in [
        ("plain.sql", "WATERMARK FOR"),
        ("job.sql --input events=-", "only once"),
        ("job.sql --delays -1m", "not negative"),
        ("job.sql --delays=", "such as"),
        ("job.sql --batch-rows 0", "at least one"),
    ] {
        assert_eq!(scratch.ebbtide(&format!("lateness {call}")).fails(2).says(message).stdout, "");
    }
}
