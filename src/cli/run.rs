//! `ebbtide run`.

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use clap::Args;
use ebbtide::sql::Format;
use ebbtide::{Batching, Cluster, Destination, Job};
use signal_hook::consts::{SIGINT, SIGTERM};

use super::job_file::JobFile;
use super::summary::Reporter;
use super::{Failure, format_for_stdout};

pub const EXAMPLES: &str = "Examples:
  ebbtide run dataflows/flights.sql
  ebbtide run job.sql --input events='logs/*.csv' --output windows.csv
  ebbtide run job.sql --mode update --batch-rows 1000 --format json
  ebbtide run job.sql --watermark exact
  ebbtide run job.sql --checkpoint state --output results/";

#[derive(Args)]
pub struct Run {
    #[command(flatten)]
    job: JobFile,

    /// A file, or a folder of part files if it ends in / [default: standard output]
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,

    /// [default: by the output's extension; table on a terminal, otherwise csv]
    #[arg(long, value_enum)]
    format: Option<Format>,

    /// Replace an existing output.
    #[arg(long)]
    overwrite: bool,

    /// Where late and bad rows go [default: <output>.rejects.jsonl, or a temporary file]
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,

    /// Worker threads [default: every core]
    #[arg(long, value_name = "N")]
    workers: Option<usize>,

    /// Put exactly N rows in each batch [default: about 16 MiB of input]
    #[arg(long, value_name = "N")]
    batch_rows: Option<u64>,

    /// Put N files of each table in each batch, in name order, as Spark does.
    #[arg(long, value_name = "N", conflicts_with = "batch_rows")]
    batch_files: Option<u64>,

    /// Fail once over this share of the rows is late [default: 1 with default batches]
    #[arg(long, value_name = "PERCENT", value_parser = parse_percent)]
    max_late: Option<f64>,

    /// Keep state and positions here, and go on from what is there.
    #[arg(long, value_name = "DIR")]
    checkpoint: Option<PathBuf>,

    /// The time between checkpoints; 0s is every batch [default: 1s]
    #[arg(long, value_name = "TIME", requires = "checkpoint", value_parser = parse_interval)]
    checkpoint_every: Option<std::time::Duration>,

    /// The address of every process. They share the secret in EBBTIDE_CLUSTER_SECRET.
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
}

impl Run {
    pub(super) fn execute(self) -> Result<(), Failure> {
        let output = self.output.filter(|path| path != Path::new("-"));
        let format = match (self.format, &output) {
            (Some(format), _) => format,
            (None, Some(path)) => format_for(path)?,
            (None, None) => format_for_stdout(),
        };
        let reporter = Reporter::new(output.is_some());
        let batching =
            self.batch_rows.map(Batching::Rows).or(self.batch_files.map(Batching::Files));
        let mut job = Job::new().overwrite(self.overwrite).batching(batching.unwrap_or_default());
        job = self.workers.into_iter().fold(job, Job::workers);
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
        reporter.finish(&outcome);
        Ok(outcome.map(drop)?)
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
    let interval = text.parse::<ebbtide::time::Duration>().map_err(|error| error.to_string())?;
    u64::try_from(interval.as_micros())
        .map(std::time::Duration::from_micros)
        .map_err(|_| "it must not be negative".to_owned())
}

fn secret() -> Result<Vec<u8>, Failure> {
    let secret = std::env::var_os("EBBTIDE_CLUSTER_SECRET").filter(|secret| !secret.is_empty());
    let missing = || {
        Failure::Refused(
            "set EBBTIDE_CLUSTER_SECRET to the same long random text for every process".to_owned(),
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
