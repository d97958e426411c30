//! Cost as windows overlap more, and cost and memory as the input grows tenfold, hot keys included.

use crate::cases::{self, Case};
use crate::measure::{self, Bench, Result};

const ONE_KEY: [(&str, &str); 2] = [
    ("session, one key", "SELECT session_window.start, count(*) FROM events GROUP BY session_window(ts, '2 milliseconds')"),
    (
        "join, one key",
        "SELECT a.id, b.id AS other FROM (SELECT * FROM events WHERE id % 2 = 0) a JOIN (SELECT * FROM events WHERE id % 2 = 1) b
        ON a.id * 0 = b.id * 0 AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 millisecond'",
    ),
];

pub fn run(bench: &Bench) -> Result<()> {
    let rows = bench.rows;
    println!("| window by 1 second, 10 keys | ns a row |\n| --- | ---: |");
    let few_keys = Bench { keys: 10, ..bench.with_rows(rows) }.log("plain.csv")?;
    for size in ["1 second", "1 minute", "1 hour"] {
        let query = format!(
            "SELECT window.start, word, count(*), max(value) FROM events GROUP BY window(ts, '{size}', '1 second'), word"
        );
        let usages = bench.medians(&[&|| {
            measure::run(bench.command(&query, &few_keys).args(["--output", "result.csv"]))
        }])?;
        println!("| {size} | {:.0} |", usages[0].seconds * 1e9 / rows as f64);
    }

    let tenth = bench.with_rows(rows / 10);
    println!(
        "\n| job | ns a row at {} rows | at {rows} | peak MiB | at {rows} |\n| --- | ---: | ---: | ---: | ---: |",
        tenth.rows
    );
    let one_key =
        ONE_KEY.map(|(name, query)| Case { name, query: Some(query), ..cases::named("join") });
    let usual =
        ["tumble", "slide", "wide", "dedup", "session", "outer join", "top 3"].map(cases::named);
    for case in usual.iter().chain(&one_key) {
        tenth.log(case.log).and(bench.log(case.log))?;
        let usages = bench.medians(&[&|| tenth.sql(case, ""), &|| bench.sql(case, "")])?;
        let (small, large) = (usages[0], usages[1]);
        let [small_cost, large_cost] =
            [small.seconds * 10.0, large.seconds].map(|seconds| seconds * 1e9 / rows as f64);
        println!(
            "| {} | {small_cost:.0} | {large_cost:.0} | {} | {} |",
            case.name, small.peak_mib, large.peak_mib
        );
    }
    Ok(())
}
