//! What a checkpoint every second costs, and how fast state comes back.

use std::fmt::Write;

use crate::cases::{self, Case};
use crate::measure::{self, Bench, Result};

const RESTORED_KEYS: u64 = 10_000_000;
const DEDUP_SLIDE: &str = "SELECT window.start, window.end, word, count(*)
    FROM (SELECT DISTINCT ON (id, ts) * FROM events) GROUP BY window(ts, '10 minutes', '5 minutes'), word";

pub fn run(bench: &Bench) -> Result<()> {
    println!(
        "| job | plain (s) | checkpoint every second (s) | cost |\n| --- | ---: | ---: | ---: |"
    );
    let [slide, dedup, session] = ["slide", "dedup", "session"].map(cases::named);
    let chained = Case { name: "dedup_slide", query: Some(DEDUP_SLIDE), ..slide };
    for case in [slide, dedup, chained, session] {
        bench.log(case.log)?;
        let usages = bench
            .medians(&[&|| bench.sql(&case, ""), &|| bench.sql(&case, "--checkpoint state")])?;
        let (name, plain, saving) = (case.name, usages[0].seconds, usages[1].seconds);
        println!("| {name} | {plain:.2} | {saving:.2} | {:+.0}% |", (saving / plain - 1.0) * 100.0);
    }

    // The second run has a new row, so it must also be ready to look keys up.
    let folder = bench.folder.join("keys");
    let keys = |ids: std::ops::Range<u64>| {
        ids.fold("id,ts,user_id,word,value\n".to_owned(), |mut text, id| {
            let _ = writeln!(text, "{id},,,,");
            text
        })
    };
    let run = |workers: &str| {
        let mut command = bench.command("SELECT DISTINCT ON (id) id FROM events", &folder);
        measure::run(command.args([
            "--output",
            "result.csv",
            "--checkpoint",
            "state",
            "--workers",
            workers,
        ]))
    };
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("1.csv"), keys(0..RESTORED_KEYS))?;
    let resume = |workers| {
        std::fs::write(folder.join("2.csv"), "")?;
        run("2")?;
        std::fs::write(folder.join("2.csv"), keys(RESTORED_KEYS..RESTORED_KEYS + 1))?;
        run(workers)
    };
    let usages = bench.medians(&[&|| resume("2"), &|| resume("3")])?;
    println!(
        "\n| a whole run that restores {RESTORED_KEYS} keys and adds one | seconds |\n| --- | ---: |"
    );
    println!(
        "| on the same 2 workers | {:.2} |\n| on 3 workers | {:.2} |",
        usages[0].seconds, usages[1].seconds
    );
    Ok(())
}
