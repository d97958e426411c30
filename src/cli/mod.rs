//! Turns the command line into settings, and errors into messages and an exit status.

mod batches;
mod bench;
mod completions;
mod explain;
mod generate;
mod job_file;
mod latency;
mod lateness;
mod report;
mod run;
mod state;
mod summary;
mod table;
mod values;

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::Error;

const EXAMPLES: &str = "Examples:
  ebbtide run dataflows/flights.sql
  ebbtide explain dataflows/flights.sql
  ebbtide lateness dataflows/flights.sql --batch-rows 100
  ebbtide help run";

/// Event-time windows, watermarks and deduplication over log files, with Spark's answers.
#[derive(Parser)]
#[command(version, max_term_width = 100, after_help = EXAMPLES)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Run a job over its input.
    #[command(after_help = run::EXAMPLES)]
    Run(Box<run::Run>),
    /// Show a job's dataflow, what state each operator holds, and when it is freed.
    #[command(after_help = explain::EXAMPLES)]
    Explain(explain::Explain),
    /// Show how late a job's rows are, and what each watermark delay would cost.
    #[command(after_help = lateness::EXAMPLES)]
    Lateness(lateness::Lateness),
    /// Measure a job's speed, memory and latency over a sweep of settings.
    #[command(after_help = bench::EXAMPLES)]
    Bench(bench::Bench),
    /// Show what a checkpoint holds.
    #[command(after_help = state::EXAMPLES)]
    State(state::State),
    /// Write seeded data for experiments and benchmarks.
    #[command(after_help = generate::EXAMPLES)]
    Generate(generate::Generate),
    /// Print a script that lets a shell complete commands and flags.
    #[command(after_help = completions::EXAMPLES)]
    Completions(completions::Completions),
}

enum Failure {
    /// The call or the job is wrong, and nothing was read.
    Refused(String),
    Run(Error),
    /// Something other than a job went wrong on the way.
    Failed(String),
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Run(error)
    }
}

/// The whole `ebbtide` command. It is public for the binary alone.
pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(run) => run.execute(),
        Command::Explain(explain) => explain.execute(),
        Command::Lateness(lateness) => lateness.execute(),
        Command::Bench(bench) => bench.execute(),
        Command::State(state) => state.execute(),
        Command::Generate(generate) => generate.execute(),
        Command::Completions(completions) => completions.execute(),
    };
    let (message, status) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) if error.is_closed_pipe() => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) => (error.to_string(), if error.is_refusal() { 2 } else { 1 }),
        Err(Failure::Refused(message)) => (message, 2),
        Err(Failure::Failed(message)) => (message, 1),
    };
    say(&format!("error: {message}"));
    ExitCode::from(status)
}

/// For `map_err`.
fn failed_to_write(path: impl Into<PathBuf>) -> impl FnOnce(std::io::Error) -> Failure {
    |source| Failure::Run(Error::Io { path: path.into(), source })
}

/// Writes a line to standard error. Control characters from names or data are escaped.
fn say(message: &str) {
    let is_safe = |c: char| !c.is_control() || matches!(c, '\n' | '\t');
    let escaped: String = message
        .chars()
        .map(|c| if is_safe(c) { c.to_string() } else { c.escape_default().to_string() })
        .collect();
    // With standard error closed there is nobody left to tell.
    let _ = writeln!(std::io::stderr(), "{escaped}");
}
