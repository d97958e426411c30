//! What a second worker gains on one file, also with a hot key, and what a second process costs.

use std::net::TcpListener;

use crate::cases::{self, Case};
use crate::measure::{self, Bench, Result, Usage};

pub fn run(bench: &Bench) -> Result<()> {
    println!(
        "| job | 2 workers (s) | gain over 1 | with a hot key | time of 2 processes ÷ 2 threads |"
    );
    println!("| --- | ---: | ---: | ---: | ---: |");
    for case in ["tumble", "slide", "wide", "session", "dedup"].map(cases::named) {
        let hot = Case { log: "hot.csv", ..case };
        bench.log(case.log).and(bench.log(hot.log))?;
        let usages = bench.medians(&[
            &|| bench.sql(&case, "--workers 1"),
            &|| bench.sql(&case, "--workers 2"),
            &|| bench.sql(&hot, "--workers 1"),
            &|| bench.sql(&hot, "--workers 2"),
            &|| two_processes(bench, &case),
        ])?;
        let [one, two, hot_one, hot_two, processes] = [0, 1, 2, 3, 4].map(|at| usages[at].seconds);
        let (name, gain, hot_gain, cost) =
            (case.name, one / two, hot_one / hot_two, processes / two);
        println!("| {name} | {two:.2} | {gain:.2} | {hot_gain:.2} | {cost:.2} |");
    }
    Ok(())
}

/// One worker each, on loopback.
fn two_processes(bench: &Bench, case: &Case) -> Result<Usage> {
    let free = [TcpListener::bind("127.0.0.1:0")?, TcpListener::bind("127.0.0.1:0")?];
    let addresses = format!("{},{}", free[0].local_addr()?, free[1].local_addr()?);
    drop(free);
    let log = bench.log(case.log)?;
    let run = |process: &str| {
        let mut command = bench.command(case.query.unwrap_or_default(), &log);
        command.env("EBBTIDE_CLUSTER_SECRET", "a secret for a benchmark on loopback");
        command.args([
            "--output",
            "result/",
            "--workers",
            "1",
            "--cluster",
            &addresses,
            "--process",
            process,
        ]);
        measure::run(&mut command).map_err(|error| error.to_string())
    };
    let (first, second) = std::thread::scope(|scope| {
        let second = scope.spawn(|| run("1"));
        (run("0"), second.join().expect("measuring does not panic"))
    });
    Ok(std::cmp::max_by(first?, second?, |a, b| a.seconds.total_cmp(&b.seconds)))
}
