//! The scope in which a job's dataflow is built: its tables and its outputs.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::sync::{Arc, Mutex};

use timely::container::CapacityContainerBuilder;
use timely::dataflow::Scope;
use timely::dataflow::operators::Probe;
use timely::dataflow::operators::core::UnorderedInput;

use super::board::lock;
use super::dry_run::Discard;
use super::input::{AnyRows, Table};
use super::output::{Output, Tray};
use super::{
    Block, Blocks, DryRun, Error, Formatted, InputFile, Job, Mode, Monitor, Rows, Sink, Source,
    TableSettings, map_blocks,
};
use crate::time::{Duration, Time};

/// The tables and outputs of a job. Every worker declares the same ones, and the first's are used.
#[derive(Default)]
pub(super) struct Declarations {
    pub tables: Vec<Table>,
    pub outputs: Vec<Output>,
}

impl Declarations {
    /// What must be the same in every process.
    pub fn aspects(&self) -> [(&'static str, String); 3] {
        let settings: Vec<_> =
            self.tables.iter().map(|table| (&table.name, table.settings)).collect();
        let files = self.tables.iter().flat_map(|table| &table.files);
        let files: Vec<_> = files.map(|file| (file.path.file_name(), file.bytes)).collect();
        let outputs: Vec<_> = self
            .outputs
            .iter()
            .map(|output| (&output.shape, output.sink.path().map(|path| path.file_name())))
            .collect();
        [
            ("tables", format!("{settings:?}")),
            ("input files", format!("{files:?}")),
            ("outputs", format!("{outputs:?}")),
        ]
    }
}

pub(super) enum InputEvent {
    Rows(Block<Box<dyn AnyRows>>),
    Advance(Time),
}

/// One worker's end of a table.
pub(super) type Input = Box<dyn FnMut(InputEvent)>;

/// One worker's view of a job while its dataflow is built.
pub struct JobScope<'scope> {
    scope: Scope<'scope, Time>,
    monitor: Monitor,
    replaced_delay: Option<Duration>,
    every_table: bool,
    dry_run: Option<Arc<DryRun>>,
    is_live: Cell<bool>,
    declarations: Arc<Mutex<Declarations>>,
    inputs: RefCell<Vec<Input>>,
    output_count: Cell<usize>,
}

impl<'scope> JobScope<'scope> {
    pub(super) fn new(
        scope: Scope<'scope, Time>,
        job: &Job,
        monitor: &Monitor,
        declarations: &Arc<Mutex<Declarations>>,
    ) -> Self {
        Self {
            scope,
            monitor: monitor.clone(),
            replaced_delay: job.replaced_delay(),
            every_table: job.every_table,
            dry_run: job.dry_run.clone(),
            is_live: Cell::new(job.follow),
            declarations: Arc::clone(declarations),
            inputs: RefCell::default(),
            output_count: Cell::default(),
        }
    }

    pub(super) fn into_inputs(self) -> Vec<Input> {
        self.inputs.into_inner()
    }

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

    /// Whether rows in `mode` must say their batch, so as not to be counted twice. A file need keep
    /// only the latest of live input's tables.
    pub(crate) fn batch_column(&self, mode: Mode, is_file: bool) -> bool {
        let has_many_tables = self.every_table || (self.is_live.get() && !is_file);
        mode != Mode::Append && (mode != Mode::Complete || has_many_tables)
    }

    /// All tables share one clock: they hold a batch's stamp, then move on together.
    ///
    /// A checkpoint knows a table by its `name`, or else by its number.
    pub(crate) fn add_table<S: Source>(
        &self,
        name: Option<&str>,
        source: S,
        settings: TableSettings,
    ) -> Blocks<'scope, S::Rows> {
        self.monitor.check_delay(settings.delay.unwrap_or_default());
        self.is_live.update(|is_live| is_live || source.files().iter().any(InputFile::is_pipe));
        let mut inputs = self.inputs.borrow_mut();
        let tables = &mut lock(&self.declarations).tables;
        if tables.len() == inputs.len() {
            let name =
                name.map_or_else(|| format!("source {}", tables.len() + 1), str::to_lowercase);
            tables.push(Table::new(name, source, settings));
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
    ///
    /// `shape` names the format and the columns, which must not change while a file is added to.
    pub(crate) fn add_output<R: Rows>(
        &self,
        blocks: Blocks<'scope, R>,
        sink: Box<dyn Sink>,
        (header, shape, mode): (Vec<u8>, String, Mode),
        mut format: impl FnMut(&Block<R>, u64) -> Result<Formatted, Error> + 'static,
    ) {
        let number = self.output_count.replace(self.output_count.get() + 1);
        let outputs = &mut lock(&self.declarations).outputs;
        if outputs.len() == number {
            let replaces_table =
                !self.batch_column(mode, sink.is_one_file()) && mode == Mode::Complete;
            let sink = if self.dry_run.is_some() { Box::new(Discard) } else { sink };
            outputs.push(Output { sink, header, shape, replaces_table, tray: Tray::default() });
        }
        let tray = Arc::clone(&outputs[number].tray);
        let (monitor, dry_run) = (self.monitor.clone(), self.dry_run.clone());
        let done = map_blocks(blocks, "write", &self.monitor, move |block, now| {
            if !block.is_empty() && !monitor.is_restoring(now.outer) {
                let formatted = format(&block, now.outer)?;
                dry_run.iter().for_each(|run| run.note_results(&formatted.text));
                lock(&tray).push((now.outer, formatted));
            }
            Ok(None::<()>)
        });
        done.probe_with(self.monitor.probe());
    }
}
