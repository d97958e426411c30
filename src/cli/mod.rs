//! Turns the command line into settings, and errors into messages and an exit status.

mod explain;
mod generate;
mod job_file;
mod run;
mod state;
mod summary;

use std::io::{IsTerminal, Write};
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use ebbtide::sql::Format;

/// Event-time windows, watermarks and deduplication over log files, with Spark's answers.
#[derive(Parser)]
#[command(version, max_term_width = 100)]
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
    Explain(explain::Explain),
    /// Show what a checkpoint holds.
    State(state::State),
    /// Write seeded data for experiments and benchmarks.
    #[command(after_help = generate::EXAMPLES)]
    Generate(generate::Generate),
}

enum Failure {
    /// The call or the job is wrong, and nothing was read.
    Refused(String),
    Run(ebbtide::Error),
}

impl From<ebbtide::Error> for Failure {
    fn from(error: ebbtide::Error) -> Self {
        Self::Run(error)
    }
}

pub fn main() -> ExitCode {
    let outcome = match Cli::parse().command {
        Command::Run(run) => run.execute(),
        Command::Explain(explain) => explain.execute(),
        Command::State(state) => state.execute(),
        Command::Generate(generate) => generate.execute(),
    };
    let (message, status) = match outcome {
        Ok(()) => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) if error.is_closed_pipe() => return ExitCode::SUCCESS,
        Err(Failure::Run(error)) => (error.to_string(), if error.is_refusal() { 2 } else { 1 }),
        Err(Failure::Refused(message)) => (message, 2),
    };
    say(&format!("error: {message}"));
    ExitCode::from(status)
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

fn format_for_stdout() -> Format {
    if std::io::stdout().is_terminal() { Format::Table } else { Format::Csv }
}
