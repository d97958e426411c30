//! What a checkpoint every second costs, and how fast state comes back.

use std::fmt::Write;
use std::path::Path;

use crate::fronts::JOBS;
use crate::measure::{Bench, Result};

const RESTORED_KEYS: u64 = 10_000_000;

pub fn run(bench: &Bench, input: &Path) -> Result<()> {
    println!(
        "| job | plain (s) | checkpoint every second (s) | cost |\n| --- | ---: | ---: | ---: |"
    );
    for (name, query) in JOBS.into_iter().filter(|(name, _)| name.ends_with("slide")) {
        let [plain, saving] = bench.medians([&|| bench.command(query, input, ""), &|| {
            bench.command(query, input, "--checkpoint state")
        }])?;
        println!(
            "| {name} | {:.2} | {:.2} | {:+.0}% |",
            plain.seconds,
            saving.seconds,
            (saving.seconds / plain.seconds - 1.0) * 100.0
        );
    }

    // The second run has a new row, so it must also be ready to look keys up.
    let (folder, query) = (bench.path("keys"), "SELECT DISTINCT ON (id) id FROM events");
    let keys = |ids: std::ops::Range<u64>| {
        ids.fold("id,ts,user_id,word,value\n".to_owned(), |mut text, id| {
            let _ = writeln!(text, "{id},,,,");
            text
        })
    };
    std::fs::create_dir_all(&folder)?;
    std::fs::write(folder.join("1.csv"), keys(0..RESTORED_KEYS))?;
    let resume = |workers: usize| {
        std::fs::write(folder.join("2.csv"), "")?;
        bench.command(query, &folder, "--checkpoint state --workers 2")?;
        std::fs::write(folder.join("2.csv"), keys(RESTORED_KEYS..RESTORED_KEYS + 1))?;
        bench.command(query, &folder, &format!("--checkpoint state --workers {workers}"))
    };
    let [same, other] = bench.medians([&|| resume(2), &|| resume(3)])?;
    println!(
        "\n| a whole run that restores {RESTORED_KEYS} keys and adds one | seconds |\n| --- | ---: |"
    );
    println!(
        "| on the same 2 workers | {:.2} |\n| on 3 workers | {:.2} |",
        same.seconds, other.seconds
    );
    Ok(())
}
