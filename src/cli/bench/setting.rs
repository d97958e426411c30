//! The settings that a benchmark sweeps over.

use std::fmt;
use std::num::NonZero;

use clap::Args;

use crate::cli::values;
use crate::{Batching, Job, WatermarkOverride};

#[derive(Args)]
pub struct Sweep {
    /// Numbers of worker threads [default: every core]
    #[arg(long, value_name = "N,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(value_parser = values::count::<usize>)]
    workers: Vec<usize>,

    /// Numbers of rows in a batch [default: as for run]
    #[arg(long, value_name = "N,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(value_parser = values::count::<u64>)]
    batch_rows: Vec<u64>,

    /// Watermark delays, or exact [default: the job's own]
    #[arg(long, value_name = "DELAY,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(alias = "watermark", value_parser = values::watermark)]
    delays: Vec<WatermarkOverride>,

    /// Rows a second, to pace the replay and measure latency [default: as fast as it goes]
    #[arg(long, value_name = "RATE,...", value_delimiter = ',', allow_hyphen_values = true)]
    #[arg(alias = "rates", value_parser = values::rate)]
    rate: Vec<f64>,
}

/// One combination.
pub struct Setting {
    pub workers: usize,
    pub batch_rows: Option<u64>,
    watermark: Option<WatermarkOverride>,
    pub rate: Option<f64>,
}

impl Sweep {
    /// Every combination. There is at least one.
    pub fn settings(&self) -> Vec<Setting> {
        let cores = std::thread::available_parallelism().map_or(1, NonZero::get);
        let mut settings = Vec::new();
        for workers in or_default(&self.workers) {
            let workers = workers.unwrap_or(cores);
            for batch_rows in or_default(&self.batch_rows) {
                for watermark in or_default(&self.delays) {
                    let with_rate = |rate| Setting { workers, batch_rows, watermark, rate };
                    settings.extend(or_default(&self.rate).map(with_rate));
                }
            }
        }
        settings
    }
}

fn or_default<T: Copy>(values: &[T]) -> impl Iterator<Item = Option<T>> {
    values.iter().copied().map(Some).chain(values.is_empty().then_some(None))
}

impl Setting {
    pub fn job(&self) -> Job {
        let batching = self.batch_rows.map(Batching::Rows).unwrap_or_default();
        let job = Job::new().workers(self.workers).batching(batching);
        self.rate.into_iter().fold(self.watermark.into_iter().fold(job, Job::watermark), Job::rate)
    }

    pub fn delay(&self) -> Option<String> {
        self.watermark.map(|watermark| match watermark {
            WatermarkOverride::Delay(delay) => values::short_duration(delay),
            WatermarkOverride::Exact => "exact".to_owned(),
        })
    }
}

impl fmt::Display for Setting {
    /// As the flags of `run`.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "--workers {}", self.workers)?;
        self.batch_rows.iter().try_for_each(|rows| write!(f, " --batch-rows {rows}"))?;
        self.delay().iter().try_for_each(|delay| write!(f, " --watermark {delay}"))?;
        self.rate.iter().try_for_each(|rate| write!(f, " --rate {rate}"))
    }
}
