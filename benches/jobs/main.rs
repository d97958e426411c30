//! Benchmarks over generated logs. Every job is a process of its own, and each suite prints a
//! Markdown table.
//!
//! `cargo bench --bench jobs -- [SUITE…] [--rows N] [--duckdb PYTHON]`

mod cases;
mod checkpoints;
mod library;
mod logs;
mod measure;
mod paths;
mod scaling;
mod stock;
mod workers;

use std::path::PathBuf;

use clap::{Parser, Subcommand, ValueEnum};

use self::measure::{Bench, Result};

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Clone, Copy, ValueEnum)]
enum Suite {
    /// Every operator, aggregate, mode and format, through SQL and through the library.
    Paths,
    /// The segment trace beside stock differential operators.
    Stock,
    /// A second worker, and a second process.
    Workers,
    /// What checkpoints cost, and how fast state comes back.
    Checkpoints,
    /// Cost and memory as overlap, skew and input grow.
    Scaling,
}

#[derive(Parser)]
struct Arguments {
    #[arg(value_enum, default_values = ["paths", "stock", "workers", "checkpoints", "scaling"])]
    suites: Vec<Suite>,
    /// Rows to generate.
    #[arg(long, default_value_t = 5_000_000)]
    rows: u64,
    /// Distinct words among them.
    #[arg(long, default_value_t = 10_000)]
    keys: u64,
    /// Runs of each measurement; the median counts.
    #[arg(long, default_value_t = 3)]
    repeat: usize,
    /// Only the paths whose title has this in it.
    #[arg(long, default_value = "")]
    only: String,
    /// A Python that has DuckDB, to time the paths in too.
    #[arg(long, value_name = "PYTHON")]
    duckdb: Option<PathBuf>,
    /// Keep the logs here for the next time.
    #[arg(long)]
    folder: Option<PathBuf>,
    /// Cargo passes this to every benchmark.
    #[arg(long, hide = true)]
    bench: bool,
    #[command(subcommand)]
    child: Option<Child>,
}

#[derive(Subcommand)]
enum Child {
    #[command(hide = true)]
    Library(library::Arguments),
}

fn main() -> Result<()> {
    // As the command does.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, 10_000);
    let Arguments { suites, rows, keys, repeat, only, duckdb, folder, child, .. } =
        Arguments::parse();
    if let Some(Child::Library(job)) = child {
        return Ok(job.run()?);
    }
    let scratch = tempfile::tempdir()?;
    let folder = std::path::absolute(folder.as_deref().unwrap_or(scratch.path()))?;
    std::fs::create_dir_all(&folder)?;
    logs::write_teams(&folder.join("teams.csv"), keys)?;
    let bench = Bench { folder, rows, keys, repeat: repeat.max(1) };
    for suite in suites {
        match suite {
            Suite::Paths => paths::run(&bench, duckdb.as_deref(), &only)?,
            Suite::Stock => stock::run(&bench)?,
            Suite::Workers => workers::run(&bench)?,
            Suite::Checkpoints => checkpoints::run(&bench)?,
            Suite::Scaling => scaling::run(&bench)?,
        }
        println!();
    }
    Ok(())
}
