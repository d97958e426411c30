//! Resuming: nightly runs, rotated logs, edited jobs, and damage.

use std::fs;
use std::io::Write;
use std::process::{Command, Stdio};

use ebbtide::folds::count;
use ebbtide::time::{Timestamp, minutes, tumbling};
use ebbtide::{Batching, Csv, Error, IntoEvents, Job, Output};

use crate::support::{COUNTS, EVENTS, Scratch, json_lines, log, wait_until};

pub const NIGHTLY: &str = "--checkpoint state --output out.csv";

pub fn append(scratch: &Scratch, name: &str, seconds: std::ops::Range<i64>) {
    let mut file = fs::File::options().append(true).open(scratch.path(name)).unwrap();
    file.write_all(log(seconds).split_once('\n').unwrap().1.as_bytes()).unwrap();
}

pub fn counts(rows: &[u64]) -> Vec<String> {
    (0..)
        .zip(rows)
        .map(|(window, rows)| format!("{},{rows}", crate::support::at(window * 600)))
        .collect()
}

#[test]
fn each_nightly_run_reads_what_is_new_and_leaves_a_whole_output() {
    for output in ["out.csv", "out/"] {
        let scratch = Scratch::with_query(COUNTS);
        let night = |read: &str| {
            scratch
                .run(&format!("--checkpoint state --output {output}"))
                .succeeds()
                .says(&format!("{read} rows read"));
            scratch.rows(output)
        };
        scratch.write("in/1.csv", log(0..700));
        assert_eq!(night("700"), counts(&[600, 100]));
        assert_eq!(night("\n0"), counts(&[600, 100]));
        append(&scratch, "in/1.csv", 700..800);
        assert_eq!(night("\n100"), counts(&[600, 200]));
        fs::remove_file(scratch.path("in/1.csv")).unwrap();
        scratch.write("in/2.csv", log(800..1300));
        assert_eq!(night("\n500"), counts(&[600, 600, 100]));
    }
}

#[test]
fn a_rotated_log_is_neither_read_twice_nor_missed() {
    let scratch = Scratch::new();
    scratch
        .write("job.sql", EVENTS.replace("'in'", "'in/app.csv'") + COUNTS)
        .write("in/app.csv", log(0..100));
    scratch.run(NIGHTLY).succeeds();

    append(&scratch, "in/app.csv", 100..200);
    fs::rename(scratch.path("in/app.csv"), scratch.path("in/app.csv.1")).unwrap();
    scratch.write("in/app.csv", log(200..300)).run(NIGHTLY).succeeds().says("\n200 rows read");

    append(&scratch, "in/app.csv", 300..400);
    fs::copy(scratch.path("in/app.csv"), scratch.path("in/app-2.csv")).unwrap();
    scratch.write("in/app.csv", log(400..500));
    scratch.run(&format!("{NIGHTLY} --input events=in/*.csv")).succeeds().says("\n200 rows read");
    assert_eq!(scratch.rows("out.csv"), counts(&[500]));
}

#[test]
fn a_rewritten_input_or_output_is_an_error_that_names_it() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/a.csv", log(0..700)).run(NIGHTLY).succeeds();
    let output = scratch.read("out.csv");
    for rewritten in [log(0..700).replace(",350\n", ",351\n"), log(0..10), log(900..2000)] {
        scratch
            .write("in/a.csv", rewritten)
            .run(NIGHTLY)
            .fails(1)
            .says("a.csv: the file was rewritten");
        assert_eq!(scratch.read("out.csv"), output);
    }
    scratch.write("in/a.csv", log(0..700)).write("out.csv", "start,n\n");
    scratch.run(&format!("{NIGHTLY} --overwrite")).fails(1).says("out.csv: the file has lost rows");
}

#[test]
fn standard_output_cannot_take_back_the_closing_batch() {
    let scratch = Scratch::with_query(COUNTS);
    let run = |flags: &str| scratch.run(&format!("--checkpoint state {flags}"));
    scratch.write("in/1.csv", log(0..100));
    assert_eq!(run("--keep-open").succeeds().stdout, "start,n\n");
    scratch.write("in/2.csv", log(100..200));
    assert_eq!(run("").succeeds().stdout, "start,n\n2024-03-01T00:00:00Z,200\n");
    run("").fails(2).says("--keep-open");
}

#[test]
fn only_edits_that_change_the_meaning_of_state_are_refused() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/1.csv", log(0..700)).run(NIGHTLY).succeeds();
    for (query, change) in [
        (
            COUNTS.replace("count(*)", "sum(v)"),
            "aggregates of the operator window changed from count(*) BIGINT to sum(v) BIGINT",
        ),
        (
            COUNTS.replace("'10 minutes'", "'5 minutes'"),
            "from windows of 10 minutes to windows of 5 minutes",
        ),
        (format!("{COUNTS}, k"), "keys of the operator window changed from none to k STRING"),
        (
            COUNTS.replace("events", "(SELECT DISTINCT * FROM events)"),
            "the operator deduplicate is new",
        ),
        (COUNTS.replace("AS n", "AS rows"), "name a new output"),
    ] {
        scratch.write("job.sql", format!("{EVENTS}{query}")).run(NIGHTLY).fails(2).says(change);
    }
    scratch
        .write("job.sql", format!("{EVENTS}{COUNTS}"))
        .run(&format!("{NIGHTLY} --mode update"))
        .fails(2)
        .says("from append to update");

    fs::rename(scratch.path("in"), scratch.path("moved")).unwrap();
    let edited = EVENTS.replace("'in'", "'moved'").replace("1 minute", "2 hours")
        + "-- Even values only.\nCREATE VIEW even AS SELECT t AS t FROM events WHERE v % 2 = 0;"
        + &COUNTS.replace("events", "even");
    scratch.write("job.sql", edited).write("moved/2.csv", log(700..800)).run(NIGHTLY).succeeds();
    assert_eq!(scratch.rows("out.csv"), counts(&[600, 150]));
}

#[test]
fn damage_is_refused_with_the_files_name_and_changes_nothing() {
    let scratch = Scratch::with_query(COUNTS);
    scratch.write("in/1.csv", log(0..700)).run(&format!("{NIGHTLY} --workers 2")).succeeds();
    let output = scratch.read("out.csv");
    let names: Vec<_> = scratch.names("state").into_iter().filter(|name| name != "lock").collect();
    assert!(names.len() >= 2);
    for name in names.iter().map(|name| format!("state/{name}")) {
        let whole = fs::read(scratch.path(&name)).unwrap();
        let flipped = |at: usize| [&whole[..at], &[whole[at] ^ 4], &whole[at + 1..]].concat();
        for damaged in [
            flipped(0),
            flipped(whole.len() / 2),
            flipped(whole.len() - 1),
            whole[..whole.len() - 1].to_vec(),
            vec![],
        ] {
            scratch
                .write(&name, damaged)
                .run(NIGHTLY)
                .fails(1)
                .says(&format!("{name}: the checkpoint is damaged"));
        }
        fs::remove_file(scratch.path(&name)).unwrap();
        scratch.run(&format!("{NIGHTLY} --overwrite")).fails(1).says(&name);
        scratch.write(&name, whole);
    }
    let manifest = scratch.read("state/manifest");
    scratch
        .write("state/manifest", manifest.replacen(" 1 ", " 99 ", 1))
        .run(NIGHTLY)
        .fails(1)
        .says("manifest: the checkpoint has format version 99");
    assert_eq!(scratch.read("out.csv"), output);
    scratch.write("state/manifest", manifest).run(NIGHTLY).succeeds();
    scratch.run("--checkpoint in").fails(2).says("overwrite the input");
    scratch.run("--checkpoint job.sql/state").fails(1).says("job.sql/state");
}

#[test]
fn a_checkpoint_costs_what_changed_and_keeps_only_what_is_needed() {
    let scratch = Scratch::with_query("SELECT DISTINCT ON (v) * FROM events");
    let sizes = || -> Vec<(String, u64)> {
        let packs = scratch.names("state").into_iter().filter(|name| name.ends_with(".segments"));
        packs
            .map(|name| (name.clone(), scratch.path("state").join(name).metadata().unwrap().len()))
            .collect()
    };
    scratch.write("in/1.csv", log(0..10_000)).run(&format!("{NIGHTLY} --workers 1")).succeeds();
    let before = sizes();
    scratch
        .write("in/2.csv", log(10_000..10_010))
        .run(&format!("{NIGHTLY} --workers 1"))
        .succeeds();
    let after = sizes();
    assert!(
        after.len() == 2 && after[0] == before[0] && after[1].1 < before[0].1 / 100,
        "{after:?}"
    );

    let scratch = Scratch::with_query("SELECT DISTINCT * FROM events");
    scratch
        .write("in/1.csv", log(0..5000))
        .run(&format!("{NIGHTLY} --workers 1 --batch-rows 100 --checkpoint-every 0s"))
        .succeeds();
    assert!(scratch.names("state").len() <= 4, "{:?}", scratch.names("state"));
}

#[test]
#[cfg(unix)]
fn a_signal_finishes_the_batch_and_a_second_run_is_locked_out() {
    for signal in ["-INT", "-TERM"] {
        let scratch = Scratch::with_query("SELECT DISTINCT * FROM events");
        scratch.write("in/a.csv", log(0..20_000));
        // The output is not read yet, so the run blocks on it, holding the lock.
        let mut command = scratch.command(
            "run job.sql --checkpoint state --checkpoint-every 1h --batch-rows 500 --progress p",
        );
        let child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        wait_until(|| scratch.path("p").metadata().is_ok_and(|progress| progress.len() > 0));
        scratch.run("--checkpoint state").fails(1).says("in use");

        assert!(
            Command::new("kill")
                .args([signal, &child.id().to_string()])
                .status()
                .unwrap()
                .success()
        );
        let first = child.wait_with_output().unwrap();
        assert!(
            first.status.success()
                && String::from_utf8_lossy(&first.stderr).contains("stopped before the end")
        );
        let rest = scratch.run("--checkpoint state").succeeds().stdout;
        assert!(
            String::from_utf8(first.stdout).unwrap() + rest.split_once('\n').unwrap().1
                == log(0..20_000)
        );
    }
}

#[test]
fn state_shows_positions_sizes_and_rows() {
    let scratch =
        Scratch::with_query(&COUNTS.replace("events", "(SELECT DISTINCT ON (k, t) * FROM events)"));
    scratch.write("in/a.csv", log(0..700)).run(&format!("{NIGHTLY} --batch-rows 350")).succeeds();
    let rows = json_lines(&scratch.ebbtide("state state --format json").succeeds().stdout);
    let row = |name: &str| rows.iter().find(|row| row["name"] == name).unwrap();
    assert_eq!(
        (&row("state")["batch"], &row("state")["watermark"]),
        (&1.into(), &"2024-03-01T00:10:39Z".into())
    );
    assert_eq!(
        (&row("events")["rows"], &row("events")["bytes"]),
        (&700.into(), &log(0..700).len().into())
    );
    assert!(row("deduplicate")["rows"] == 60 && row("deduplicate")["bytes"].as_u64() > Some(0));

    let window = scratch.ebbtide("state state --operator window").succeeds().stdout;
    assert!(
        window.ends_with("\n2024-03-01T00:10:00Z,2024-03-01T00:20:00Z,100\n")
            && window.lines().count() == 2,
        "{window}"
    );
    assert!(
        scratch
            .ebbtide("state state --operator deduplicate")
            .stdout
            .contains("\nk6,2024-03-01T00:11:39Z\n")
    );
    scratch.ebbtide("state state --operator other").fails(2).says("window");
    scratch.ebbtide("state in").fails(2).says("no checkpoint");
}

#[test]
fn persisted_collections_bring_stock_operators_back() {
    type Event = (Timestamp, String, i64);
    let scratch = Scratch::new();
    scratch.write("teams.csv", "key,team\nk1,red\nk2,red\nk3,blue\n");
    let night = |workers, persists: bool| {
        Job::new()
            .workers(workers)
            .batching(Batching::Rows(200))
            .checkpoint(scratch.path("state"))
            .run(|job| {
                let teams = job.table(Csv::<(String, String)>::open(scratch.path("teams.csv"))?);
                let teams = if persists { teams.persist("teams") } else { teams.collection() };
                let windows = job
                    .source(Csv::<Event>::open(scratch.path("in"))?)
                    .watermark(|row| row.0, minutes(1));
                let windows = windows
                    .key_by(|row| row.1.clone())
                    .window(tumbling(minutes(10)))
                    .aggregate("counts", count());
                let totals =
                    windows.persist("results").join(teams).map(|(_, (_, team))| team).count();
                totals.changes(job.monitor()).write(job, Output::csv(scratch.path("out.csv")));
                Ok(())
            })
    };
    let totals = || {
        let lines = scratch.read("out.csv");
        let parse = |line: &str| {
            (
                line.rsplitn(3, ',').last().unwrap().to_owned(),
                line.rsplit(',').next().unwrap().parse().unwrap(),
            )
        };
        let mut rows: Vec<(String, isize)> = lines.lines().map(parse).collect();
        ebbtide::differential_dataflow::consolidation::consolidate(&mut rows);
        rows
    };
    scratch.write("in/1.csv", log(0..1500));
    assert!(matches!(night(1, false), Err(Error::Refused(why)) if why.contains("persist")));
    night(1, true).unwrap();
    assert_eq!(totals(), [("blue,3".to_owned(), 1), ("red,6".to_owned(), 1)]);
    scratch.write("in/2.csv", log(1500..3000));
    night(3, true).unwrap();
    assert_eq!(totals(), [("blue,5".to_owned(), 1), ("red,10".to_owned(), 1)]);
}
