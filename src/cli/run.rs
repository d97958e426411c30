//! `ebbtide run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Args;
use signal_hook::consts::{SIGINT, SIGTERM};

use super::batches::Batches;
use super::job_file::{JobFile, Watermark};
use super::report::{self, Page};
use super::summary::Reporter;
use super::table::format_for_stdout;
use super::{Failure, values};
use crate::sql::Format;
use crate::{Cluster, Destination, Job};

pub const EXAMPLES: &str = "Examples:
  ebbtide run dataflows/flights.sql
  ebbtide run job.sql --input events='logs/*.csv' --output windows.csv
  ebbtide run job.sql --mode update --batch-rows 1000 --format json
  ebbtide run job.sql --watermark exact
  ebbtide run job.sql --checkpoint state --output results/
  ebbtide run job.sql --follow --checkpoint state --output results/
  ebbtide run job.sql --rate 100000 --output /dev/null
  ebbtide run job.sql --batch-rows 1000 --output windows.csv --report report.html
  tail -F app.log | ebbtide run job.sql --input events=-";

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    job: JobFile,

    #[command(flatten)]
    watermark: Watermark,

    /// A file, or a folder of part files if it ends in / [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// [default: by the output's extension; table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// Replace an existing output.
    #[arg(long)]
    overwrite: bool,

    /// Where late and bad rows go [default: OUTPUT.rejects.jsonl, or a temporary file]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    #[command(flatten)]
    batches: Batches,

    /// Pace a replay, and measure latency against that schedule. A batch then holds a millisecond's
    /// rows by default.
    #[arg(long, value_name = "ROWS_PER_SECOND", allow_hyphen_values = true, value_parser = values::rate)]
    rate: Option<f64>,

    /// Keep watching for new files and appended rows, until Ctrl-C.
    #[arg(long)]
    follow: bool,

    /// How long a batch gathers live input before it ends unfilled [default: 100ms]
    #[arg(long, value_name = "TIME", value_parser = parse_interval)]
    batch_interval: Option<std::time::Duration>,

    /// Fail once over this share of the rows is late [default: 1 for a replay with default batches]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    max_late: Option<f64>,

    /// Keep state and positions here, and go on from what is there.
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,

    /// The time between checkpoints; 0s is every batch [default: 1s]
    #[arg(long, value_name = "TIME", requires = "checkpoint", value_parser = parse_interval)]
    checkpoint_every: Option<std::time::Duration>,

    /// The address of every process. They share the secret in EBBTIDE_CLUSTER_SECRET, which needs
    /// at least 16 characters unless all the addresses are loopback.
    #[arg(long, value_name = "HOST:PORT,...", value_delimiter = ',', requires = "process")]
    cluster: Vec<String>,

    /// Which of those this is, from 0.
    #[arg(long, value_name = "I", requires = "cluster")]
    process: Option<usize>,

    /// Add a column with the number of the batch that emitted each row.
    #[arg(long, value_name = "NAME")]
    batch_column: Option<String>,

    /// Write one line of JSON for each batch.
    #[arg(long, value_name = "FILE")]
    progress: Option<PathBuf>,

    /// Write one page of charts when the run ends.
    #[arg(long, value_name = "FILE.html")]
    report: Option<PathBuf>,
}

impl Run {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let output = self.output.filter(|path| path != Path::new("-"));
        let format = match (self.format, &output) {
            (Some(format), _) => format,
            (None, Some(path)) => format_for(path)?,
            (None, None) => format_for_stdout(),
        };
        let reporter = Reporter::new(output.is_some(), self.report.is_some());
        let mut job = self.watermark.apply(self.batches.job()).overwrite(self.overwrite);
        job = self.rate.into_iter().fold(job, Job::rate);
        job = self.report.iter().fold(job, Job::reserve);
        job = self.batch_interval.into_iter().fold(job.follow(self.follow), Job::batch_interval);
        job = self.max_late.into_iter().fold(job, Job::max_late);
        job = self.rejects.into_iter().fold(job, Job::rejects);
        job = self.progress.into_iter().fold(job, Job::progress);
        job = self.checkpoint.into_iter().fold(job, Job::checkpoint);
        job = self.checkpoint_every.into_iter().fold(job, Job::checkpoint_every);
        if let Some(process) = self.process {
            job = job.cluster(Cluster::new(self.cluster, process, secret()?)?);
        }
        job = job.stop_on(stop_signal()?).on_batch(reporter.observer());

        let mut planned = self.job.plan(job)?;
        if let Some(name) = &self.batch_column {
            planned = planned.batch_column(name)?;
        }
        let outcome = planned.run(output.map_or(Destination::Stdout, Destination::from), format);
        let (observed, summary) = (reporter.finish(&outcome), outcome?);
        let Some((path, history)) = self.report.zip(observed.history) else { return Ok(()) };
        let page = Page {
            title: &self.job.title(),
            operators: &planned.explain(),
            summary: &summary,
            history: &history,
            latency: observed.latencies.latency(),
        };
        report::write(&page, &path, self.overwrite)
    }
}

fn format_for(path: &Path) -> Result<Format, Failure> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    match &*extension {
        "json" | "jsonl" | "ndjson" => Ok(Format::Json),
        "parquet" => Ok(Format::Parquet),
        "gz" | "zst" | "tsv" | "xlsx" => Err(Failure::Refused(format!(
            "cannot write .{extension} files; name a .csv, .jsonl or .parquet file"
        ))),
        _ => Ok(Format::Csv),
    }
}

fn parse_interval(text: &str) -> Result<std::time::Duration, String> {
    values::duration(text)
        .map(|time| std::time::Duration::from_micros(time.as_micros().unsigned_abs()))
}

fn secret() -> Result<Vec<u8>, Failure> {
    let secret = std::env::var_os("EBBTIDE_CLUSTER_SECRET").filter(|secret| !secret.is_empty());
    let missing = || {
        Failure::Refused(
            "set EBBTIDE_CLUSTER_SECRET to the same random text for every process; it needs at least \
             16 characters unless all the addresses are loopback"
                .to_owned(),
        )
    };
    Ok(secret.ok_or_else(missing)?.into_encoded_bytes())
}

fn parse_percent(text: &str) -> Result<f64, &'static str> {
    text.trim_end_matches('%').parse().map_err(|_| "write a number from 0 to 100")
}

/// The first Ctrl-C or SIGTERM sets the flag, and the second ends the process.
fn stop_signal() -> Result<Arc<AtomicBool>, Failure> {
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [SIGINT, SIGTERM] {
        signal_hook::flag::register_conditional_default(signal, Arc::clone(&stop))
            .and_then(|_| signal_hook::flag::register(signal, Arc::clone(&stop)))
            .map_err(|error| Failure::Refused(format!("cannot handle signals: {error}")))?;
    }
    Ok(stop)
}
