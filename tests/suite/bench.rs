//! `ebbtide bench`.

use serde_json::json;

use crate::support::{COUNTS, Scratch, json_lines, log};

fn scratch() -> Scratch {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log((0..500).map(|row| row * 10 - row % 4 * 300)));
    scratch
}

#[test]
fn a_sweep_has_a_row_for_each_combination_with_the_checksum_of_its_result() {
    let scratch = scratch();
    let call = "bench job.sql --workers 1,2 --batch-rows 20 --delays 0s,exact --repeat 2 --seed 7";
    let outcome = scratch.ebbtide(&format!("{call} --format json")).succeeds();
    assert_eq!(scratch.names(""), ["in", "job.sql"], "it writes no file");
    assert_eq!(outcome.stderr.matches("--workers").count(), 4 * 3, "a warm-up and two runs each");
    let rows = json_lines(&outcome.stdout);
    let settings = Vec::from_iter(rows.iter().map(|row| json!([row["workers"], row["delay"]])));
    assert_eq!(json!(settings), json!([[1, "0s"], [1, "exact"], [2, "0s"], [2, "exact"]]));
    for row in &rows {
        let delay = row["delay"].as_str().unwrap();
        let run = scratch.run(&format!("--batch-rows 20 --watermark {delay}")).succeeds();
        let lines = run.stdout.lines().skip(1);
        let sum: u64 = lines.map(|line| u64::from(crc32fast::hash(line.as_bytes()))).sum();
        assert_eq!(row["checksum"], format!("{sum:016x}"));
        run.says(&format!(
            "500 rows read, {} written, {} late",
            row["output_rows"], row["late_rows"]
        ));
        for figure in ["rows_per_second", "seconds", "cpu_seconds", "peak_mib"] {
            assert!(row[figure].as_f64() > Some(0.0), "{figure} in {row}");
        }
        assert!(row["p99_ms"].is_null() && row["seed"] == 7 && row["repeat"] == 2);
        assert_eq!(row["version"], env!("CARGO_PKG_VERSION"));
        assert!(row["machine"].as_str().unwrap().contains("GiB"));
    }
    assert_ne!(rows[0]["checksum"], rows[1]["checksum"]);
}

#[test]
fn a_rate_gives_latency() {
    let call = "bench job.sql --rate 5000 --batch-rows 500 --repeat 1 --warmup 0 --format json";
    let row = &json_lines(&scratch().ebbtide(call).succeeds().stdout)[0];
    assert!(row["max_ms"].as_f64() >= Some(99.0) && row["p50_ms"].is_number(), "{row}");
}

#[test]
fn the_seed_decides_the_order_of_the_runs() {
    let scratch = scratch();
    let order = |seed| {
        let call = format!(
            "bench job.sql --batch-rows 100,200,300,400 --repeat 1 --warmup 0 --seed {seed}"
        );
        let stderr = scratch.ebbtide(&call).succeeds().stderr;
        Vec::from_iter(stderr.lines().take(4).map(str::to_owned))
    };
    let first = order(1);
    assert_eq!(first, order(1));
    assert_ne!(first, order(2));
}

#[test]
fn an_impossible_sweep_is_refused_before_any_run() {
    let scratch = scratch();
    for (flags, message) in [
        ("--workers=", "from 1 up"),
        ("--workers 1,,2", "from 1 up"),
        ("--workers 1,9999", "from 1 to"),
        ("--batch-rows 10,0", "from 1 up"),
        ("--delays 1m,-1m", "not negative"),
        ("--rate 100,-1", "rows a second"),
        ("--rate NaN", "rows a second"),
        ("--repeat 0", "from 1 up"),
        ("--warmup -1", "from 0 up"),
        ("--input events=-", "only once"),
        ("--input events=missing.csv", "no such file"),
    ] {
        let outcome = scratch.ebbtide(&format!("bench job.sql {flags}")).fails(2).says(message);
        assert!(!outcome.stderr.contains("warm-up"), "{flags}");
    }
}

#[test]
fn a_run_that_fails_ends_it_with_the_cause() {
    let scratch = scratch();
    scratch.write("in/b.csv", "t,k,v\nsoon,a,1\n");
    assert_eq!(scratch.ebbtide("bench job.sql").fails(1).says("b.csv:2").stdout, "");
}
