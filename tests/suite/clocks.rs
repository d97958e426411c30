//! The promises about time: repeatable batches, file order, wild timestamps, and late rows.

use serde_json::json;

use crate::support::{COUNTS, EVENTS, Scratch, at, json_lines, log, sorted_lines};

fn total(csv: &str) -> u64 {
    csv.lines().skip(1).map(|line| line.split(',').nth(1).unwrap().parse::<u64>().unwrap()).sum()
}

#[test]
fn batches_and_doubles_do_not_depend_on_the_workers() {
    let scratch = Scratch::with_query(
        "SELECT window.start, k, sum(v * 0.1D), stddev(sqrt(v)), min_by(v, v % 3)
         FROM drop_duplicates_within_watermark(events, v) GROUP BY window(t, '1 hour', '20 minutes'), k",
    );
    for file in 0..3 {
        scratch.write(
            &format!("in/{file}.csv"),
            log((0..30_000).map(|n| n * (file + 1) + (n * 7919) % 200)),
        );
    }
    let run = |workers| {
        scratch
            .run(&format!("--batch-rows 7001 --mode update --workers {workers}"))
            .succeeds()
            .stdout
    };
    let alone = run(1);
    for workers in [2, 5] {
        assert_eq!(sorted_lines(&run(workers)), sorted_lines(&alone));
    }
}

#[test]
fn file_order_loses_nothing() {
    let scratch = Scratch::with_query(COUNTS);
    scratch
        .write("in/a.csv", log(5000..9000))
        .write("in/b.csv", log(0..6000))
        .write("in/deep/c.csv", log(3000..3100));
    scratch.write("in/_SUCCESS", "").write("in/.hidden.csv", "junk").write("in/empty.csv", "");
    let outcome = scratch
        .run("--batch-rows 100 --progress p.jsonl")
        .succeeds()
        .says("10100 rows read, 15 written, 0 late");
    assert_eq!(total(&outcome.stdout), 10_100);
    let progress = json_lines(&scratch.read("p.jsonl"));
    assert!(progress[..101].iter().all(|line| line["input_rows"] == 100));
    assert!(
        progress.iter().all(|line| line["output_rows"].as_u64() <= Some(1)),
        "windows close one by one"
    );

    scratch.run("--batch-files 1").succeeds().says(" late").says("rejects are in");
}

#[test]
fn a_finished_table_holds_the_watermark_only_if_more_may_come() {
    let scratch = Scratch::new();
    let other = EVENTS.replace("events", "other").replace("'in'", "'other.csv'");
    let query = COUNTS.replace("events", "(SELECT * FROM events UNION ALL SELECT * FROM other)");
    scratch
        .write("job.sql", format!("{EVENTS}{other}{query}"))
        .write("in/a.csv", log(0..3000))
        .write("other.csv", log(0..700));
    let last_watermark = |flags: &str| {
        scratch.run(&format!("--batch-rows 100 --progress p.jsonl --overwrite {flags}")).succeeds();
        json_lines(&scratch.read("p.jsonl")).last().unwrap()["watermark"].clone()
    };
    assert!(last_watermark("").as_str() >= Some(&at(2800).to_string()));
    assert_eq!(last_watermark("--keep-open"), json!(at(699 - 60)));
}

#[test]
fn a_wild_timestamp_is_reported_and_loses_nothing() {
    let scratch = Scratch::with_query(COUNTS);
    let wild = 400 * 86_400;
    scratch.write(
        "in/a.csv",
        log([wild]
            .into_iter()
            .chain(0..1000)
            .chain([wild; 7])
            .chain(1000..2000)
            .chain(50_000..51_000)),
    );
    let outcome = scratch
        .run("--batch-rows 10")
        .succeeds()
        .says("a.csv:2: 2025-04-05")
        .says("a.csv:1009: ")
        .says("0 late");
    assert_eq!(outcome.stderr.matches("far ahead").count(), 8, "the real gap is no stray");
    assert_eq!(total(&outcome.stdout), 3008);
}

#[test]
fn where_more_may_come_no_clock_runs_a_day_past_the_wall_clock() {
    let scratch = Scratch::with_query(COUNTS);
    let far = 500 * 365 * 86_400;
    scratch.write("in/a.csv", log((0..100).chain(far..far + 100).chain(100..200)));
    scratch.run("--batch-rows 10 --keep-open --progress p.jsonl").succeeds().says("0 late");
    assert_eq!(
        json_lines(&scratch.read("p.jsonl")).last().unwrap()["watermark"],
        json!(at(199 - 60))
    );
}

#[test]
fn a_rejected_row_is_counted_once_and_written_whole() {
    let scratch = Scratch::new();
    let table = EVENTS.replace("path = 'in'", "path = 'in', on_error = 'skip'");
    let query =
        "SELECT window.start, sum(v) FROM (SELECT * FROM events UNION ALL SELECT * FROM events)
                 GROUP BY window(t, '10 minutes', '5 minutes')";
    let late = format!("{},\"two\nlines\",1,extra", at(700));
    let rows = format!("t,k,v,note\n{},a,1,\n\n,a,2,x\n{},a,three,\n{late}\n", at(1000), at(1001));
    scratch.write("job.sql", table + query).write("in/a.csv", rows);
    scratch
        .run("--batch-rows 1 --output out.csv")
        .succeeds()
        .says("4 rows read")
        .says("1 late, 1 bad, 1 without a time");
    let rejects = json_lines(&scratch.read("out.csv.rejects.jsonl"));
    let found: Vec<_> = rejects
        .iter()
        .map(|reject| json!([reject["reason"], reject["file"], reject["line"], reject["row"]]))
        .collect();
    let bad = format!("{},a,three,", at(1001));
    assert_eq!(
        found,
        [
            json!(["no_time", "in/a.csv", 4, ",a,2,x"]),
            json!(["bad", "in/a.csv", 5, bad]),
            json!(["late", "in/a.csv", 6, late])
        ]
    );

    scratch.write("in/a.csv", log(0..3)).run("--output out.csv --overwrite").succeeds();
    assert!(
        !scratch.path("out.csv.rejects.jsonl").exists(),
        "old rejects would be taken for this run's"
    );
}

#[test]
fn a_newest_first_export_stops_and_an_exact_watermark_reads_it() {
    let scratch = Scratch::with_query(COUNTS);
    let padding = "x".repeat(2000);
    let rows = (0..10_000).rev().map(|second| format!("{},{padding},1\n", at(second)));
    scratch.write("in/a.csv", "t,k,v\n".to_owned() + &rows.collect::<String>());
    scratch.run("").fails(1).says("--watermark exact").says("--max-late");
    scratch.run("--max-late 50").succeeds().says("rejects are in");
    assert_eq!(total(&scratch.run("--watermark exact").succeeds().says("0 late").stdout), 10_000);
    assert_eq!(total(&scratch.run("--watermark 3h").succeeds().says("0 late").stdout), 10_000);
}

#[test]
fn an_exact_watermark_still_closes_windows_on_the_way() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log((0..40_000).map(|n| if n % 1000 == 999 { n - 900 } else { n })));
    let outcome = scratch
        .run("--batch-rows 777 --watermark exact --batch-column b")
        .succeeds()
        .says("0 late");
    assert!(outcome.stdout.contains("2024-03-01T00:00:00Z,601,1\n"), "{}", outcome.stdout);
}

#[test]
fn the_end_of_input_closes_everything_unless_kept_open() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..700));
    assert_eq!(
        scratch.run("--batch-column b").stdout,
        "start,n,b\n2024-03-01T00:00:00Z,600,0\n2024-03-01T00:10:00Z,100,1\n"
    );
    assert_eq!(scratch.run("--keep-open").stdout, "start,n\n2024-03-01T00:00:00Z,600\n");

    scratch.write("job.sql", format!("{EVENTS}SELECT count(*) AS n, max(v) AS top FROM events"));
    assert_eq!(scratch.run("--batch-rows 100").stdout, "n,top\n700,699\n");
    assert_eq!(scratch.write("in/a.csv", log(0..0)).run("").stdout, "n,top\n0,\n");
}
