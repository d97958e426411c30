//! `ebbtide lateness`.

use std::io::Write;

use clap::Args;
use serde_json::{Value, json};

use super::batches::Batches;
use super::job_file::JobFile;
use super::table::{format_for_stdout, print_table};
use super::values::{self, short_duration};
use super::{Failure, failed_to_write, say};
use crate::Batching;
use crate::sql::{self, DelayCost, Format};
use crate::time::Duration;

pub const EXAMPLES: &str = "Examples:
  ebbtide lateness dataflows/flights.sql --batch-rows 100
  ebbtide lateness job.sql --delays 1m,10m,1h --batch-files 1
  ebbtide lateness job.sql --input events=logs/ --batch-rows 1000 --format json";

const COST_COLUMNS: [&str; 5] =
    ["delay", "late_rows", "late_percent", "peak_state_rows", "peak_state_bytes"];
const BAR_WIDTH: u64 = 40;

#[derive(Args)]
pub struct Lateness {
    #[command(flatten)]
    job: JobFile,

    /// The delays to try [default: the job's own, and some from the histogram]
    #[arg(
        long,
        value_name = "DELAY,...",
        value_delimiter = ',',
        allow_hyphen_values = true,
        value_parser = values::duration
    )]
    delays: Vec<Duration>,

    #[command(flatten)]
    batches: Batches,

    /// [default: table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,
}

impl Lateness {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let lateness = self.job.plan(self.batches.job())?.lateness(&self.delays)?;
        match self.format.unwrap_or_else(format_for_stdout) {
            Format::Table => print_sections(&lateness)?,
            format => print_rows(&lateness, format)?,
        }
        if self.batches.batching() == Batching::Bytes {
            say("note: a row is late only across batches, and these hold about 16 MiB each; \
                 for a stream's figures, pass the size of its batches, such as --batch-rows 100");
        }
        say(&format!("{} rows read", lateness.rows));
        Ok(())
    }
}

fn print_sections(lateness: &sql::Lateness) -> Result<(), Failure> {
    let heading =
        |text| writeln!(std::io::stdout(), "{text}").map_err(failed_to_write("standard output"));
    heading("How far rows are behind their file's clock\n")?;
    let counts = || lateness.histogram.iter().map(|&(_, rows)| rows);
    let (total, most, mut so_far) = (counts().sum(), counts().max().unwrap_or(1), 0);
    let buckets = lateness.histogram.iter().map(|&(end, rows)| {
        so_far += rows;
        let bar = "█".repeat((rows * BAR_WIDTH / most) as usize);
        let bar = if bar.is_empty() { "▏" } else { &bar };
        [json!(short_duration(end)), json!(rows), percent(so_far, total), json!(bar)]
    });
    print_table(["up_to", "rows", "percent_so_far", "histogram"], buckets, Format::Table)?;

    heading("\nThe smallest delay that keeps a share of the rows\n")?;
    let smallest = lateness.smallest.iter().map(|(kept, cost)| {
        [&[json!(format!("{kept}%"))][..], &cost_values(cost, lateness.rows)].concat()
    });
    print_table(["keeps"].into_iter().chain(COST_COLUMNS), smallest, Format::Table)?;

    heading("\nWhat each delay costs\n")?;
    let costs = lateness.delays.iter().map(|cost| cost_values(cost, lateness.rows));
    Ok(print_table(COST_COLUMNS, costs, Format::Table)?)
}

/// All three sections as one table, told apart by `kind`.
fn print_rows(lateness: &sql::Lateness, format: Format) -> Result<(), Failure> {
    let row = |kind: &str, kept: Option<f64>, rows: u64, delay: Duration, rest: &[Value]| {
        let millis = delay.as_micros() as f64 / 1000.0;
        [&[json!(kind), json!(kept), json!(rows), json!(millis)], rest].concat()
    };
    let cost_row = |kind, kept, cost: &DelayCost| {
        row(kind, kept, lateness.rows, cost.delay, &cost_values(cost, lateness.rows))
    };
    let histogram = (lateness.histogram.iter())
        .map(|&(end, rows)| row("histogram", None, rows, end, &[json!(short_duration(end))]));
    let smallest = lateness.smallest.iter().map(|(kept, it)| cost_row("smallest", Some(*kept), it));
    let delays = lateness.delays.iter().map(|cost| cost_row("delay", None, cost));
    let names = ["kind", "keeps_percent", "rows", "delay_ms"].into_iter().chain(COST_COLUMNS);
    Ok(print_table(names, histogram.chain(smallest).chain(delays), format)?)
}

fn cost_values(cost: &DelayCost, rows: u64) -> [Value; COST_COLUMNS.len()] {
    [
        json!(short_duration(cost.delay)),
        json!(cost.late_rows),
        percent(cost.late_rows, rows),
        json!(cost.peak_state.rows),
        json!(cost.peak_state.bytes),
    ]
}

fn percent(part: u64, whole: u64) -> Value {
    json!((part as f64 * 1e5 / whole.max(1) as f64).round() / 1e3)
}
