//! `ebbtide explain`.

use clap::Args;
use ebbtide::Job;
use ebbtide::sql::{Format, print_table};

use super::job_file::JobFile;
use super::{Failure, format_for_stdout};

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    job: JobFile,

    /// [default: table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

impl Explain {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let job = self.job.plan(Job::new())?;
        job.check_inputs()?;
        let operators = job.explain().into_iter();
        let rows = operators.map(|row| {
            ["  ".repeat(row.depth) + &row.operator, row.detail, row.state, row.freed]
                .map(Into::into)
        });
        Ok(print_table(
            ["operator", "detail", "state", "freed"],
            rows,
            self.format.unwrap_or_else(format_for_stdout),
        )?)
    }
}
