//! Cost as windows overlap more, and cost and memory as the input grows tenfold, hot keys included.

use crate::fronts::JOBS;
use crate::measure::{Bench, Result};

const GROWING: [(&str, &str); 4] = [
    ("session, one key", "SELECT session_window.start, count(*) FROM events GROUP BY session_window(ts, '2 milliseconds')"),
    (
        "join",
        "SELECT a.id, b.id AS other FROM (SELECT * FROM events WHERE id % 2 = 0) a LEFT JOIN (SELECT * FROM events WHERE id % 2 = 1) b
         ON a.user_id = b.user_id AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 minute'",
    ),
    (
        "join, one key",
        "SELECT a.id, b.id AS other FROM (SELECT * FROM events WHERE id % 2 = 0) a JOIN (SELECT * FROM events WHERE id % 2 = 1) b
         ON a.id * 0 = b.id * 0 AND b.ts BETWEEN a.ts AND a.ts + INTERVAL '1 millisecond'",
    ),
    (
        "top 3 by minute",
        "SELECT id FROM (SELECT id, row_number() OVER (PARTITION BY window(ts, '1 minute') ORDER BY value DESC) AS n FROM events) WHERE n <= 3",
    ),
];

pub fn run(bench: &Bench, rows: u64) -> Result<()> {
    println!("| window by 1 second, 10 keys | ns a row |\n| --- | ---: |");
    let few_keys = bench.log(rows, 10)?;
    for size in ["1 second", "1 minute", "1 hour"] {
        let query = format!(
            "SELECT window.start, word, count(*), max(value) FROM events GROUP BY window(ts, '{size}', '1 second'), word"
        );
        let [usage] = bench.medians([&|| bench.command(&query, &few_keys, "")])?;
        println!("| {size} | {:.0} |", usage.seconds * 1e9 / rows as f64);
    }

    let (small, large) = (bench.log(rows / 10, 10_000)?, bench.log(rows, 10_000)?);
    println!(
        "\n| job | ns a row at {} rows | at {rows} | peak MiB | at {rows} |\n| --- | ---: | ---: | ---: | ---: |",
        rows / 10
    );
    for (name, query) in
        JOBS.into_iter().filter(|(name, _)| ["slide", "session"].contains(name)).chain(GROWING)
    {
        let [small, large] = bench.medians([&|| bench.command(query, &small, ""), &|| {
            bench.command(query, &large, "")
        }])?;
        let [small_cost, large_cost] =
            [small.seconds * 10.0, large.seconds].map(|seconds| seconds * 1e9 / rows as f64);
        println!(
            "| {name} | {small_cost:.0} | {large_cost:.0} | {} | {} |",
            small.peak_mib, large.peak_mib
        );
    }
    Ok(())
}
