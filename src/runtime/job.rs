//! A job's settings.

use std::collections::BTreeMap;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::input::Table;
use super::{BatchReport, Cluster, DryRun, Error, InputFile, JobScope, Mode, Summary, worker};
use crate::time::Duration;

const DEFAULT_BATCH_INTERVAL: std::time::Duration = std::time::Duration::from_millis(100);
/// A paced replay that sets no batches has this many a second.
const PACED_BATCHES_PER_SECOND: f64 = 1000.0;
/// Any slower, and a row's time might not fit the clock.
const LOWEST_RATE: f64 = 0.001;

/// The text and mode of a SQL job, and by table the columns that were inferred.
pub(crate) type SqlText = (String, Mode, BTreeMap<String, String>);

/// Where one batch ends and the next begins.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Batching {
    /// About 16 MiB of input, from the files furthest behind in event time.
    #[default]
    Bytes,
    /// Exactly this many rows across all tables, chosen the same way.
    Rows(u64),
    /// As in Spark: this many files of each table in natural name order, under one plain clock.
    Files(u64),
}

/// Replaces the watermarks that a job declares.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum WatermarkOverride {
    /// Use this delay for every table.
    Delay(Duration),
    /// Read the files once beforehand, and keep the watermark below every row still to come.
    Exact,
}

type Observer = Arc<dyn Fn(&BatchReport, &Summary) + Send + Sync>;

/// Runs a dataflow over files, batch by batch, on any number of threads.
///
/// The same input and settings give the same rows in the same batches, whatever the workers.
#[derive(Clone, Default)]
pub struct Job {
    pub(super) workers: Option<usize>,
    pub(super) batching: Batching,
    pub(super) watermark: Option<WatermarkOverride>,
    pub(super) max_late: Option<f64>,
    pub(super) rate: Option<f64>,
    pub(super) keep_open: bool,
    pub(super) follow: bool,
    batch_interval: Option<std::time::Duration>,
    pub(super) every_table: bool,
    pub(super) overwrite: bool,
    pub(super) rejects: Option<PathBuf>,
    pub(super) progress: Option<PathBuf>,
    pub(super) protected: Vec<PathBuf>,
    pub(super) reserved: Vec<PathBuf>,
    pub(super) dry_run: Option<Arc<DryRun>>,
    pub(super) observer: Option<Observer>,
    pub(super) stop: Arc<AtomicBool>,
    pub(super) checkpoint: Option<PathBuf>,
    checkpoint_every: Option<std::time::Duration>,
    pub(super) cluster: Option<Cluster>,
    pub(crate) sql: Option<SqlText>,
}

impl Job {
    /// The most worker threads that a job may have.
    pub const MAX_WORKERS: usize = 512;

    /// A job with a worker for every core, and default batches.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the number of worker threads.
    pub fn workers(self, workers: usize) -> Self {
        Self { workers: Some(workers), ..self }
    }

    /// Sets where batches end. Lateness is judged by the watermark before a row's batch.
    pub fn batching(self, batching: Batching) -> Self {
        Self { batching, ..self }
    }

    /// Replaces the declared watermarks.
    pub fn watermark(self, watermark: WatermarkOverride) -> Self {
        Self { watermark: Some(watermark), ..self }
    }

    /// Fails the run once over this share of the input is late. The default is 1 with
    /// [`Batching::Bytes`] on input that is not live, and otherwise no limit.
    pub fn max_late(self, percent: f64) -> Self {
        Self { max_late: Some(percent), ..self }
    }

    /// Paces a replay: no row enters the dataflow before its turn on a fixed schedule, and
    /// [`BatchReport::latency_ms`] is measured against that schedule. Static tables are not paced.
    /// In place of [`Batching::Bytes`], a batch holds a millisecond's rows.
    pub fn rate(self, rows_per_second: f64) -> Self {
        Self { rate: Some(rows_per_second), ..self }
    }

    /// Leaves open windows unemitted at the end of input, as more may come.
    pub fn keep_open(self, keep_open: bool) -> Self {
        Self { keep_open, ..self }
    }

    /// Keeps watching the tables' paths for new files and appended rows, until it is
    /// [stopped](Self::stop_on). A line counts once it has its ending.
    pub fn follow(self, follow: bool) -> Self {
        Self { follow, ..self }
    }

    /// Sets how long a batch gathers live input before it ends unfilled. The default is 100 ms.
    pub fn batch_interval(self, interval: std::time::Duration) -> Self {
        Self { batch_interval: Some(interval), ..self }
    }

    /// Makes complete mode emit its table in every batch, as it does on live input, and not only in
    /// the last.
    pub fn every_table(self, every_table: bool) -> Self {
        Self { every_table, ..self }
    }

    /// Allows outputs to replace existing files. An input is never replaced.
    pub fn overwrite(self, overwrite: bool) -> Self {
        Self { overwrite, ..self }
    }

    /// Sets the file for rows that are late, bad or without a time. By default it is beside the
    /// first output, or else temporary; [`Summary::rejects`] names it.
    pub fn rejects(self, path: impl Into<PathBuf>) -> Self {
        Self { rejects: Some(path.into()), ..self }
    }

    /// Writes each batch's [`BatchReport`] to a file, as a line of JSON.
    pub fn progress(self, path: impl Into<PathBuf>) -> Self {
        Self { progress: Some(path.into()), ..self }
    }

    /// Keeps the job's state and positions in `folder`, and goes on from what is there.
    ///
    /// After any crash, file and folder outputs and the rejects hold each row once. The batch that
    /// closes everything is provisional: a later run takes its rows back, and reads what is new.
    pub fn checkpoint(self, folder: impl Into<PathBuf>) -> Self {
        Self { checkpoint: Some(folder.into()), ..self }
    }

    /// Sets the time between checkpoints. The default is a second, and zero is every batch.
    pub fn checkpoint_every(self, interval: std::time::Duration) -> Self {
        Self { checkpoint_every: Some(interval), ..self }
    }

    /// Runs as one process of a cluster. Each has the same number of workers, reads its share of the
    /// input, and writes its own part files.
    pub fn cluster(self, cluster: Cluster) -> Self {
        Self { cluster: Some(cluster), ..self }
    }

    /// Refuses any output that would replace this file.
    #[cfg(feature = "cli")]
    pub(crate) fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// Names a file that the caller will write after the run. The job is refused if that is an input
    /// or an output, or if it exists and may not be [overwritten](Self::overwrite).
    #[cfg(feature = "cli")]
    pub(crate) fn reserve(mut self, path: impl Into<PathBuf>) -> Self {
        self.reserved.push(path.into());
        self
    }

    /// Calls `observe` after each batch, with the batch's figures and the totals so far.
    pub fn on_batch(
        self,
        observe: impl Fn(&BatchReport, &Summary) + Send + Sync + 'static,
    ) -> Self {
        Self { observer: Some(Arc::new(observe)), ..self }
    }

    /// Once `stop` is set, the run finishes its batch and ends, closing no window early.
    pub fn stop_on(self, stop: Arc<AtomicBool>) -> Self {
        Self { stop, ..self }
    }

    /// Calls `build` on every worker, where it must build the same dataflow, and runs to the end
    /// of input. A failure or panic on one worker ends them all.
    pub fn run(
        &self,
        build: impl Fn(&JobScope) -> Result<(), Error> + Sync,
    ) -> Result<Summary, Error> {
        self.validate()?;
        self.once_input_exists(|| worker::run_all(self, &build))
    }

    /// A job that follows its input may start before the first file, and then waits for it.
    pub(crate) fn once_input_exists(
        &self,
        run: impl Fn() -> Result<Summary, Error>,
    ) -> Result<Summary, Error> {
        loop {
            match run() {
                Err(Error::NoFiles(_)) if self.follow => std::thread::sleep(DEFAULT_BATCH_INTERVAL),
                outcome => return outcome,
            }
            if self.stop.load(Ordering::SeqCst) {
                return Ok(Summary { interrupted: true, ..Summary::default() });
            }
        }
    }

    /// The same job as one process that reads its input once and writes no file.
    #[cfg(feature = "sql")]
    pub(crate) fn dry(&self, run: &Arc<DryRun>) -> Self {
        Self {
            dry_run: Some(Arc::clone(run)),
            follow: false,
            rejects: None,
            progress: None,
            checkpoint: None,
            checkpoint_every: None,
            cluster: None,
            ..self.clone()
        }
    }

    pub(super) fn batching_in_force(&self) -> Batching {
        match (self.batching, self.rate) {
            (Batching::Bytes, Some(rate)) => {
                Batching::Rows((rate / PACED_BATCHES_PER_SECOND).clamp(1.0, 100_000.0) as u64)
            }
            (batching, _) => batching,
        }
    }

    /// Whether input arrives while the job runs.
    pub(super) fn is_live(&self, tables: &[Table]) -> bool {
        self.follow || tables.iter().flat_map(|table| &table.files).any(InputFile::is_pipe)
    }

    pub(super) fn batch_time(&self) -> std::time::Duration {
        self.batch_interval.unwrap_or(DEFAULT_BATCH_INTERVAL)
    }

    #[cfg(feature = "sql")]
    pub(crate) fn keeps_open(&self) -> bool {
        self.keep_open || self.follow
    }

    /// Whether a table with no files is in order, as earlier runs have read them.
    #[cfg(feature = "sql")]
    pub(crate) fn may_have_consumed_all(&self) -> bool {
        let has_read = |folder| {
            super::checkpoint::Manifest::read(folder)
                .is_ok_and(|it| it.is_some_and(|it| it.batch > 0))
        };
        !self.follow && self.checkpoint.as_deref().is_some_and(has_read)
    }

    pub(crate) fn replaced_delay(&self) -> Option<Duration> {
        match self.watermark? {
            WatermarkOverride::Delay(delay) => Some(delay),
            WatermarkOverride::Exact => None,
        }
    }

    /// The workers of this process.
    pub(crate) fn threads(&self) -> usize {
        self.workers.unwrap_or_else(|| std::thread::available_parallelism().map_or(1, NonZero::get))
    }

    pub(super) fn checkpoint_interval(&self) -> std::time::Duration {
        self.checkpoint_every.unwrap_or(std::time::Duration::from_secs(1))
    }

    /// What must be the same in every process.
    pub(super) fn aspects(&self) -> [(&'static str, String); 2] {
        let checkpoint = self.checkpoint.as_ref().map(|folder| folder.file_name());
        let settings = (
            self.batching,
            self.rate,
            self.watermark,
            self.keep_open,
            self.every_table,
            checkpoint,
        );
        [("SQL and mode", format!("{:?}", self.sql)), ("settings", format!("{settings:?}"))]
    }

    pub(crate) fn validate(&self) -> Result<(), Error> {
        let problem = if self.workers.is_some_and(|n| !(1..=Self::MAX_WORKERS).contains(&n)) {
            format!("the number of workers must be from 1 to {}", Self::MAX_WORKERS)
        } else if matches!(self.batching, Batching::Rows(0) | Batching::Files(0)) {
            "a batch must hold at least one row or file".to_owned()
        } else if self.max_late.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
            "the share of late rows must be from 0 to 100 percent".to_owned()
        } else if self.rate.is_some_and(|rate| !(LOWEST_RATE..f64::INFINITY).contains(&rate)) {
            format!("the rate must be a number of rows a second, from {LOWEST_RATE} up")
        } else if self.batch_time().as_millis() == 0 {
            "the batch interval must be at least a millisecond".to_owned()
        } else if self.checkpoint_every.is_some() && self.checkpoint.is_none() {
            "an interval between checkpoints needs a checkpoint".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::BadSetting(problem))
    }
}
