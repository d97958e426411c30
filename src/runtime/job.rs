//! A job's settings, and the scope in which its dataflow is built.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::path::PathBuf;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, Mutex};

use timely::container::CapacityContainerBuilder;
use timely::dataflow::Scope;
use timely::dataflow::operators::Probe;
use timely::dataflow::operators::core::UnorderedInput;

use super::ledger::{Output, Tray};
use super::monitor::lock;
use super::source::{AnyRows, Table};
use super::{
    BatchReport, Block, Blocks, Error, Formatted, Mode, Monitor, Rows, Sink, Source, Summary,
    TableSettings, map_blocks, worker,
};
use crate::time::{Duration, Time};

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

type Observer = Box<dyn Fn(&BatchReport, &Summary) + Send + Sync>;

/// Runs a dataflow over files, batch by batch, on any number of threads.
///
/// The same input and settings give the same rows in the same batches, whatever the workers.
#[derive(Default)]
pub struct Job {
    pub(super) workers: Option<usize>,
    pub(super) batching: Batching,
    pub(super) watermark: Option<WatermarkOverride>,
    pub(super) max_late: Option<f64>,
    pub(super) keep_open: bool,
    pub(super) every_table: bool,
    pub(super) overwrite: bool,
    pub(super) rejects: Option<PathBuf>,
    pub(super) progress: Option<PathBuf>,
    pub(super) protected: Vec<PathBuf>,
    pub(super) observer: Option<Observer>,
    pub(super) stop: Arc<AtomicBool>,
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
    /// [`Batching::Bytes`], and otherwise no limit.
    pub fn max_late(self, percent: f64) -> Self {
        Self { max_late: Some(percent), ..self }
    }

    /// Leaves open windows unemitted at the end of input, as more may come.
    pub fn keep_open(self, keep_open: bool) -> Self {
        Self { keep_open, ..self }
    }

    /// Makes complete mode emit its table in every batch, and not only in the last.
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

    /// Refuses any output that would replace this file.
    pub fn protect(mut self, path: impl Into<PathBuf>) -> Self {
        self.protected.push(path.into());
        self
    }

    /// Calls `observe` after each batch, with the batch's figures and the totals so far.
    pub fn on_batch(
        self,
        observe: impl Fn(&BatchReport, &Summary) + Send + Sync + 'static,
    ) -> Self {
        Self { observer: Some(Box::new(observe)), ..self }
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
        worker::run_all(self, &build)
    }

    #[cfg(feature = "sql")]
    pub(crate) fn keeps_open(&self) -> bool {
        self.keep_open
    }

    pub(crate) fn replaced_delay(&self) -> Option<Duration> {
        match self.watermark? {
            WatermarkOverride::Delay(delay) => Some(delay),
            WatermarkOverride::Exact => None,
        }
    }

    fn validate(&self) -> Result<(), Error> {
        let problem = if self.workers.is_some_and(|n| !(1..=Self::MAX_WORKERS).contains(&n)) {
            format!("the number of workers must be from 1 to {}", Self::MAX_WORKERS)
        } else if matches!(self.batching, Batching::Rows(0) | Batching::Files(0)) {
            "a batch must hold at least one row or file".to_owned()
        } else if self.max_late.is_some_and(|percent| !(0.0..=100.0).contains(&percent)) {
            "the share of late rows must be from 0 to 100 percent".to_owned()
        } else {
            return Ok(());
        };
        Err(Error::Refused(problem))
    }
}

/// The tables and outputs of a job. Every worker declares the same ones, and the first's are used.
#[derive(Default)]
pub(super) struct Declarations {
    pub tables: Vec<Table>,
    pub outputs: Vec<Output>,
}

pub(super) enum InputEvent {
    Rows(Block<Box<dyn AnyRows>>),
    Advance(Time),
}

/// One worker's end of a table.
pub(super) type Input = Box<dyn FnMut(InputEvent)>;

/// One worker's view of a job while its dataflow is built.
pub struct JobScope<'scope> {
    pub(super) scope: Scope<'scope, Time>,
    pub(super) monitor: Monitor,
    pub(super) replaced_delay: Option<Duration>,
    pub(super) every_table: bool,
    pub(super) declarations: Arc<Mutex<Declarations>>,
    pub(super) inputs: RefCell<Vec<Input>>,
    pub(super) output_count: Cell<usize>,
}

impl<'scope> JobScope<'scope> {
    /// The timely scope, for stock operators.
    pub fn scope(&self) -> Scope<'scope, Time> {
        self.scope
    }

    /// The monitor that ebbtide operators over stock collections report to.
    pub fn monitor(&self) -> &Monitor {
        &self.monitor
    }

    /// The delay in force for a watermark that was declared with `declared`.
    pub(crate) fn delay(&self, declared: Duration) -> Duration {
        self.replaced_delay.unwrap_or(declared)
    }

    /// Whether rows in `mode` must say their batch, so as not to be counted twice.
    pub(crate) fn batch_column(&self, mode: Mode) -> bool {
        mode != Mode::Append && (mode != Mode::Complete || self.every_table)
    }

    /// All tables share one clock: they hold a batch's stamp, then move on together.
    pub(crate) fn add_table<S: Source>(
        &self,
        source: S,
        settings: TableSettings,
    ) -> Blocks<'scope, S::Rows> {
        self.monitor.check_delay(settings.delay.unwrap_or_default());
        let mut inputs = self.inputs.borrow_mut();
        let tables = &mut lock(&self.declarations).tables;
        if tables.len() == inputs.len() {
            tables.push(Table::new(source, settings));
        }
        let ((mut handle, mut capability), stream) =
            self.scope.new_unordered_input::<CapacityContainerBuilder<Vec<Block<S::Rows>>>>();
        inputs.push(Box::new(move |event| match event {
            InputEvent::Advance(time) => capability.downgrade(&time),
            InputEvent::Rows(Block { rows, times, positions, origin, retraction }) => {
                let rows =
                    (rows as Box<dyn Any>).downcast().expect("workers build the same dataflow");
                let block = Block { rows: *rows, times, positions, origin, retraction };
                handle.activate().session(&capability).give_container(&mut vec![block]);
            }
        }));
        stream.probe_with(self.monitor.probe())
    }

    /// Every worker formats its own blocks; one then writes the batch.
    pub(crate) fn add_output<R: Rows>(
        &self,
        blocks: Blocks<'scope, R>,
        sink: Box<dyn Sink>,
        header: Vec<u8>,
        mut format: impl FnMut(&Block<R>, u64) -> Result<Formatted, Error> + 'static,
    ) {
        let number = self.output_count.replace(self.output_count.get() + 1);
        let outputs = &mut lock(&self.declarations).outputs;
        if outputs.len() == number {
            outputs.push(Output { sink, header, tray: Tray::default() });
        }
        let tray = Arc::clone(&outputs[number].tray);
        let done = map_blocks(blocks, "write", &self.monitor, move |block, now| {
            if !block.is_empty() {
                let formatted = format(&block, now.outer)?;
                lock(&tray).push((now.outer, formatted));
            }
            Ok(None::<()>)
        });
        done.probe_with(self.monitor.probe());
    }
}
