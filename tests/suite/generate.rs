//! `ebbtide generate`.

use std::collections::BTreeSet;
use std::fs;

use ebbtide::time::Timestamp;

use crate::support::{Outcome, Scratch, repository, sorted_lines};

/// The files that `arguments` give, by path, with their bytes.
fn files(arguments: &str) -> Vec<(String, Vec<u8>)> {
    let scratch = Scratch::new();
    scratch.ebbtide(&format!("generate {arguments} --output out/")).succeeds();
    let entries = walkdir::WalkDir::new(scratch.path("out")).sort_by_file_name().into_iter();
    let paths = entries.map(|entry| entry.unwrap().into_path()).filter(|path| path.is_file());
    let named = paths.map(|path| {
        let name = path.strip_prefix(scratch.path("out")).unwrap().display().to_string();
        (name, fs::read(path).unwrap())
    });
    named.collect()
}

/// The rows of the CSV files whose paths start with `folder`, in order.
fn rows_in(files: &[(String, Vec<u8>)], folder: &str) -> Vec<Vec<String>> {
    let texts = files.iter().filter(|(name, _)| name.starts_with(folder));
    let lines = texts.flat_map(|(_, bytes)| str::from_utf8(bytes).unwrap().lines().skip(1));
    lines.map(|line| line.split(',').map(str::to_owned).collect()).collect()
}

fn events(options: &str) -> Vec<Vec<String>> {
    rows_in(&files(&format!("events --rows 10000 {options}")), "")
}

fn distinct(rows: &[Vec<String>], column: usize) -> BTreeSet<&str> {
    rows.iter().map(|row| &*row[column]).collect()
}

/// How many seconds each row is behind the latest before it, ascending.
fn lateness(rows: &[Vec<String>]) -> Vec<f64> {
    let mut latest = 0;
    let times = rows.iter().map(|row| row[1].parse::<Timestamp>().unwrap().as_micros());
    let behind = times.map(|time| {
        latest = latest.max(time);
        (latest - time) as f64 / 1e6
    });
    let mut behind: Vec<_> = behind.collect();
    behind.sort_by(f64::total_cmp);
    behind
}

#[test]
fn a_seed_settles_every_byte() {
    for (workload, format) in [("events", "parquet"), ("nexmark", "csv"), ("ysb", "json")] {
        let [first, again, other] = [5, 5, 6].map(|seed| {
            files(&format!("{workload} --rows 300 --format {format} --seed {seed} --duplicates 5%"))
        });
        assert!(first == again, "{workload}");
        for (own, other) in first.iter().zip(&other) {
            assert_eq!(own == other, own.0.starts_with("side_input"), "{}", own.0);
        }
    }
}

#[test]
fn every_format_holds_the_same_rows_for_the_word_count() {
    let results = ["csv", "json", "parquet"].map(|format| {
        let scratch = Scratch::new();
        let options = format!("--rows 5000 --rate 5 --keys 3 --files 3 --format {format}");
        scratch.ebbtide(&format!("generate events {options} --output in")).succeeds();
        assert_eq!(scratch.names("in").len(), 3);
        let job = repository("benches/peers/jobs/slide.sql");
        let outcome = Outcome::of(scratch.command("run --input events=in").arg(job));
        outcome.succeeds().says("5000 rows read, 15 written, 0 late").stdout
    });
    assert!(results.iter().all(|result| sorted_lines(result) == sorted_lines(&results[0])));
}

#[test]
fn delays_have_their_distribution_and_change_only_the_order() {
    let in_order = events("--rate 50 --delay none --start 2024-03-01");
    assert_eq!(in_order[9999][..2], ["9999", "2024-03-01T00:03:19.980Z"]);
    // The median and the greatest. The latest row was delayed too, so lateness is a little less.
    for (delay, median, greatest) in [
        ("bounded:2s", 0.7..1.0, 1.9..2.0),
        ("exponential:1s", 0.5..0.7, 6.0..16.0),
        ("heavy-tailed:1s", 0.15..0.3, 50.0..200.0),
    ] {
        let mut rows = events(&format!("--rate 50 --delay {delay} --start 2024-03-01 --files 7"));
        let behind = lateness(&rows);
        assert!(median.contains(&behind[5000]), "{delay}: {}", behind[5000]);
        assert!(greatest.contains(&behind[9999]), "{delay}: {}", behind[9999]);
        rows.sort_by_key(|row| row[0].parse::<u64>().unwrap());
        assert!(rows == in_order, "{delay}");
    }
}

#[test]
fn duplicates_are_whole_copies_and_count_as_rows() {
    let rows = events("--duplicates 25");
    let unique = BTreeSet::from_iter(&rows).len();
    assert_eq!((rows.len(), distinct(&rows, 0).len()), (10_000, unique));
    assert!((7850..8150).contains(&unique), "{unique}");
}

#[test]
fn keys_follow_their_skew() {
    // The first of 50 keys has a share of 1 / (1 + 2^-skew + … + 50^-skew).
    for (skew, expected) in [(0, 150..250), (1, 2050..2400), (2, 5950..6350)] {
        let rows = events(&format!("--keys 50 --skew {skew}"));
        let first = rows.iter().filter(|row| row[3] == "ba").count();
        assert!(expected.contains(&first), "{skew}: {first}");
        assert!(skew == 2 || distinct(&rows, 3).len() == 50);
    }
}

#[test]
fn nexmark_keeps_its_proportions_and_refers_to_what_exists() {
    let files = files("nexmark --rows 5000 --seed 9");
    let [people, auctions, bids] = ["person", "auction", "bid"].map(|name| rows_in(&files, name));
    assert_eq!([people.len(), auctions.len(), bids.len()], [100, 300, 4600]);
    // A bid may be up to ten ids ahead.
    for (rows, column, known) in
        [(&bids, 0, &auctions), (&bids, 1, &people), (&auctions, 7, &people)]
    {
        let (named, known) = (distinct(rows, column), distinct(known, 0));
        assert!(named.len() > 20 && named.difference(&known).count() <= 10);
    }
}

#[test]
fn an_existing_output_is_replaced_only_on_request() {
    let scratch = Scratch::new();
    scratch.ebbtide("generate ysb --rows 9 --files 3 --output out").succeeds();
    scratch.write("out/notes.txt", "mine");
    scratch.ebbtide("generate ysb --rows 4 --output out").fails(2).says("--overwrite");
    assert_eq!(scratch.rows("out/events/").len(), 9);
    scratch.ebbtide("generate ysb --rows 4 --output out --overwrite").succeeds();
    assert_eq!(scratch.rows("out/events/").len(), 4);
    assert_eq!(scratch.read("out/notes.txt"), "mine");
    scratch
        .ebbtide("generate ysb --output out/notes.txt --overwrite")
        .fails(2)
        .says("not a folder");
}

#[test]
fn impossible_options_are_refused_with_what_is_allowed() {
    let scratch = Scratch::new();
    for (arguments, message) in [
        ("tpch", "events, nexmark, ysb"),
        ("events --rate -5", "from 0.001 to"),
        ("events --rate NaN", "from 0.001 to"),
        ("events --rows 0", "whole number from 1 to"),
        ("events --seed -1", "whole number from 0 to"),
        ("events --keys 0", "from 1 to"),
        ("events --skew inf", "from 0 to 10"),
        ("events --duplicates 101", "from 0 to 100"),
        ("events --delay normal:1s", "bounded, exponential or heavy-tailed"),
        ("events --delay bounded:-1s", "above zero"),
        ("events --format table", "csv, json, parquet"),
        ("events --start soon", "2024-03-01"),
        ("events --rows 2 --files 3", "the number of rows, 2"),
        ("events --rows 1000000000 --rate 0.001", "year 9999"),
        ("events --rows 1000000000 --rate 1e6 --delay bounded:1h", "wait in memory"),
        ("nexmark --keys 5", "for events and ysb"),
        ("nexmark --skew 1", "for events and ysb"),
        ("ysb --keys 1000000", "from 1 to 100000"),
    ] {
        scratch.ebbtide(&format!("generate {arguments} --output out")).fails(2).says(message);
        assert!(!scratch.path("out").exists());
    }
    scratch.ebbtide("generate events --rows 5 --output out.parquet").fails(2).says("--format");
    scratch.ebbtide("generate events --rows 5 --output out.parquet/").succeeds();
}
