//! Nexmark and the Yahoo benchmark, against DuckDB's answers on the same generated data.
//!
//! `benches/peers/nexmark.py --record` writes the answers: for each, the number of rows and the
//! sum of the CRC-32s of their lines.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use crate::support::{Outcome, Scratch, json_lines, repository};

const ANSWERS: &str = include_str!("../nexmark/answers.csv");

struct Answer {
    /// The arguments of `ebbtide generate`.
    data: &'static str,
    query: &'static str,
    digest: (u64, u64),
}

fn answers() -> impl Iterator<Item = Answer> {
    ANSWERS.lines().skip(1).map(|line| {
        let cells: Vec<_> = line.split(',').collect();
        let digest = (cells[2].parse().unwrap(), cells[3].parse().unwrap());
        Answer { data: cells[0], query: cells[1], digest }
    })
}

fn digest<S: AsRef<str>>(lines: impl IntoIterator<Item = S>) -> (u64, u64) {
    lines.into_iter().fold((0, 0), |(rows, sum), line| {
        (rows + 1, sum + u64::from(crc32fast::hash(line.as_ref().as_bytes())))
    })
}

/// A copy of the repository's layout, so that each job finds its data by its own paths.
struct Checkout {
    scratch: Scratch,
    data: &'static str,
}

impl Checkout {
    fn new() -> Self {
        Self { scratch: Scratch::new(), data: "" }
    }

    fn run(&mut self, answer: &Answer, flags: &str) -> Outcome {
        if std::mem::replace(&mut self.data, answer.data) != answer.data {
            let workload = answer.data.split(' ').next().unwrap();
            let call = format!("generate {} --output data/{workload}/ --overwrite", answer.data);
            self.scratch.ebbtide(&call).succeeds();
        }
        let folder = if answer.query == "ysb" { "dataflows" } else { "dataflows/nexmark" };
        let job = format!("{folder}/{}.sql", answer.query);
        self.scratch.write(&job, fs::read(repository(&job)).unwrap());
        let outcome = self.scratch.ebbtide(&format!("run {job} --batch-rows 1000 {flags}"));
        outcome.succeeds().says("0 late, 0 bad")
    }
}

#[test]
fn every_query_has_an_answer_with_rows() {
    let wanted = (0..=22).map(|number| format!("q{number}")).chain(["ysb".to_owned()]);
    let recorded: BTreeSet<_> = answers().map(|answer| answer.query.to_owned()).collect();
    assert_eq!(recorded, wanted.collect());
    assert!(answers().all(|answer| answer.digest.0 > 0));
}

#[test]
fn one_worker_and_two_give_duckdbs_answers() {
    let mut checkout = Checkout::new();
    for answer in answers().filter(|answer| answer.query != "q12") {
        for workers in [1, 2] {
            let result = checkout.run(&answer, &format!("--workers {workers}")).stdout;
            let Answer { query, data, digest: expected } = answer;
            assert_eq!(digest(result.lines().skip(1)), expected, "{query}, {workers}, {data}");
        }
    }
}

#[test]
fn windows_of_processing_time_count_every_bid_once() {
    let mut checkout = Checkout::new();
    let answer = answers().find(|answer| answer.query == "q12").unwrap();
    for workers in [1, 2] {
        let mut totals = BTreeMap::<String, u64>::new();
        let result = checkout.run(&answer, &format!("--workers {workers} --format json")).stdout;
        for row in json_lines(&result) {
            *totals.entry(row["bidder"].to_string()).or_default() += row["bids"].as_u64().unwrap();
        }
        let lines = totals.iter().map(|(bidder, bids)| format!("{bidder},{bids}"));
        assert_eq!(digest(lines), answer.digest);
    }
}

#[test]
fn the_changelog_of_a_running_result_ends_at_the_same_answer() {
    let mut checkout = Checkout::new();
    for query in ["q4", "q6", "q15", "q16", "q17", "q18", "q19"] {
        let answer = answers().find(|answer| answer.query == query).unwrap();
        let changes = checkout.run(&answer, "--workers 2 --mode changelog").stdout;
        let mut counts = BTreeMap::<&str, i64>::new();
        for line in changes.lines().skip(1) {
            let diff_batch_row: Vec<_> = line.rsplitn(3, ',').collect();
            *counts.entry(diff_batch_row[2]).or_default() +=
                diff_batch_row[0].parse::<i64>().unwrap();
        }
        assert!(changes.contains(",-1\n"), "{query} took no row back");
        let rows = counts.into_iter().flat_map(|(row, count)| vec![row; count.try_into().unwrap()]);
        assert_eq!(digest(rows), answer.digest, "{query}");
    }
}
