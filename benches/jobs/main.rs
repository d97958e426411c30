//! Benchmarks over generated logs, from CSV files to a CSV file. Each prints a Markdown table.
//!
//! `cargo bench --bench jobs -- [fronts] [checkpoints] [scaling] [--rows N] [--input FOLDER]`

mod checkpoints;
mod fronts;
mod generate;
mod library;
mod measure;
mod scaling;

use std::path::PathBuf;

use clap::{Parser, ValueEnum};

use self::measure::{Bench, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// The same jobs through SQL and through the library.
    Fronts,
    /// What checkpoints cost, and how fast state comes back.
    Checkpoints,
    /// Cost and memory as overlap, skew and input grow.
    Scaling,
}

#[derive(Parser)]
struct Arguments {
    #[arg(value_enum, default_values = ["fronts", "checkpoints", "scaling"])]
    suites: Vec<Suite>,
    /// Rows to generate.
    #[arg(long, default_value_t = 5_000_000)]
    rows: u64,
    /// Distinct words among them.
    #[arg(long, default_value_t = 10_000)]
    keys: u64,
    /// Read these files, with the columns id, ts, user_id, word and value, instead.
    #[arg(long)]
    input: Option<PathBuf>,
    /// Runs of each measurement; the median counts.
    #[arg(long, default_value_t = 3)]
    repeat: usize,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
}

fn main() -> Result<()> {
    let Arguments { suites, rows, keys, input, repeat, .. } = Arguments::parse();
    let bench = Bench { scratch: tempfile::tempdir()?, repeat: repeat.max(1) };
    let input = || input.clone().map_or_else(|| bench.log(rows, keys), Ok);
    for suite in suites {
        match suite {
            Suite::Fronts => fronts::run(&bench, &input()?)?,
            Suite::Checkpoints => checkpoints::run(&bench, &input()?)?,
            Suite::Scaling => scaling::run(&bench, rows)?,
        }
        println!();
    }
    Ok(())
}
