//! The command line, and the jobs that the project ships.

use crate::support::{COUNTS, Outcome, Scratch, json_lines, log, repository};

fn shipped(job: &str) -> Outcome {
    Outcome::of(Scratch::new().command("run").arg(repository(job))).succeeds().says("0 late, 0 bad")
}

#[test]
fn the_shipped_jobs_run() {
    let flights = shipped("dataflows/flights.sql").says("26483 rows read");
    assert!(flights.stdout.contains("\n2013-01-01T10:00:00Z,EWR,2,0,-1.0,2\n"));
    let column_total = |csv: &str, column| -> u64 {
        csv.lines()
            .skip(1)
            .map(|line| line.split(',').nth(column).unwrap().parse::<u64>().unwrap())
            .sum()
    };
    assert_eq!(column_total(&flights.stdout, 2), 26_483);
    assert_eq!(column_total(&shipped("dataflows/word_count.sql").stdout, 3), 2 * 60);
    shipped("dataflows/iot_dedup.sql").says("60 written");
    shipped("dataflows/ad_clicks.sql").says("40 written");
    assert_eq!(column_total(&shipped("dataflows/busiest_hour.sql").stdout, 2), 26_483);
    assert_eq!(column_total(&shipped("dataflows/arrival_rate.sql").stdout, 1), 60);
    assert!(
        shipped("dataflows/local_days.sql")
            .says("93 written")
            .stdout
            .contains("\n2013-01-01T05:00:00Z,LaGuardia,")
    );
    assert_eq!(column_total(&shipped("dataflows/top_carriers.sql").stdout, 1), 32 * (1 + 2 + 3));
    assert!(column_total(&shipped("dataflows/sessions.sql").stdout, 3) > 100);
}

#[test]
fn a_wrong_call_is_refused_with_what_would_work() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..5));
    std::fs::create_dir(scratch.path("empty")).unwrap();
    for (flags, message) in [
        ("--workers 0", "from 1 to"),
        ("--batch-rows 0", "at least one"),
        ("--batch-rows 1 --batch-files 1", "cannot be used with"),
        ("--watermark soon", "10m"),
        ("--max-late 101", "0 to 100"),
        ("--input other=in", "it has events"),
        ("--input events=missing.csv", "missing.csv: no such file"),
        ("--input events=s3://bucket/logs", "only local paths"),
        ("--batch-column n", "name of its own"),
        ("--output empty", "is a folder"),
        ("--rejects nowhere/r.jsonl", "existing folder"),
    ] {
        assert_eq!(scratch.run(flags).fails(2).says(message).stdout, "");
    }
    scratch.ebbtide("run missing.sql").fails(2).says("missing.sql");
}

#[test]
fn a_wrong_job_is_refused_before_its_files_are_looked_for() {
    Scratch::with_query("SELECT k,\n  vv FROM events")
        .run("")
        .fails(2)
        .says("job.sql:4:3")
        .says("vv FROM events");
    Scratch::with_query("SELECT * FROM events").run("--mode complete").fails(2).says("job.sql:3:");
}

#[test]
fn state_that_is_never_freed_gets_a_warning() {
    let scratch = Scratch::with_query("SELECT DISTINCT ON (k) * FROM events");
    scratch
        .write("in/a.csv", log(0..20))
        .run("")
        .succeeds()
        .says("warning: ")
        .says("drop_duplicates_within_watermark");
}

#[test]
fn explain_says_when_state_is_freed() {
    let rows = json_lines(
        &Scratch::with_query(COUNTS).ebbtide("explain job.sql --format json").succeeds().stdout,
    );
    let window =
        rows.iter().find(|row| row["operator"].as_str().unwrap().trim() == "window").unwrap();
    assert!(window["freed"].as_str().unwrap().contains("watermark"));
}

#[test]
fn explain_refuses_an_input_for_no_table() {
    let outcome = Scratch::with_query(COUNTS).ebbtide("explain job.sql --input other=in");
    assert_eq!(outcome.fails(2).says("it has events").stdout, "");
}

#[test]
fn progress_has_a_line_for_each_batch() {
    let scratch = Scratch::with_query(COUNTS);
    scratch
        .write("in/a.csv", log(0..1000))
        .run("--batch-rows 700 --workers 1 --progress p.jsonl")
        .succeeds();
    let lines = json_lines(&scratch.read("p.jsonl"));
    let column =
        |name: &str| lines.iter().map(|line| line[name].to_string()).collect::<Vec<_>>().join(" ");
    assert_eq!(column("batch"), "0 1 2");
    assert_eq!(column("input_rows"), "700 300 0");
    assert_eq!(column("output_rows"), "1 0 1");
    assert_eq!(lines[0]["watermark"], "2024-03-01T00:10:39Z");
    assert!(lines[0]["state_bytes"].as_u64() > Some(0) && lines[2]["state_rows"] == 0);
    assert!(lines.iter().all(|line| line["duration_ms"].is_number()
        && line["late_rows"] == 0
        && line["bad_rows"] == 0));
}

#[test]
fn every_command_has_examples_and_completions() {
    let scratch = Scratch::new();
    let help = scratch.ebbtide("--help").succeeds().stdout;
    let script = scratch.ebbtide("completions bash").succeeds().stdout;
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let entries =
        listed.take_while(|line| !line.is_empty()).filter(|line| !line.starts_with("   "));
    let commands = Vec::from_iter(entries.filter_map(|line| line.split_whitespace().next()));
    assert!(commands.contains(&"lateness") && script.contains("--batch-rows"));
    for command in commands.into_iter().filter(|&command| command != "help") {
        let help = scratch.ebbtide(&format!("{command} --help")).succeeds().stdout;
        assert!(help.contains(&format!("Examples:\n  ebbtide {command} ")), "{help}");
        assert!(script.contains(command));
    }
    scratch.ebbtide("completions dos").fails(2).says("zsh");
}
