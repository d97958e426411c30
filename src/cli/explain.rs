//! `ebbtide explain`.

use clap::Args;

use super::Failure;
use super::job_file::{JobFile, Watermark};
use super::table::{format_for_stdout, print_table};
use crate::Job;
use crate::sql::Format;

pub const EXAMPLES: &str = "Examples:
  ebbtide explain dataflows/flights.sql
  ebbtide explain job.sql --mode update --format json";

#[derive(Args)]
pub struct Explain {
    #[command(flatten)]
    job: JobFile,

    #[command(flatten)]
    watermark: Watermark,

    /// [default: table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

impl Explain {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let job = self.job.plan(self.watermark.apply(Job::new()))?;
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
