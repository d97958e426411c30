//! Where operators report what is not a result, and learn what is not in their input.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::path::Path;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use timely::dataflow::ProbeHandle;

use super::board::{Board, lock};
use super::stopwatch::Stopwatch;
use super::{Error, Meaning, Reject};
use crate::state::{PackWriter, Shard, StateSize};
use crate::time::{Duration, NO_TIME, Time, Timestamp};

/// One worker's link to its ebbtide operators.
///
/// A [`Job`](super::Job) has its own. In a bare timely scope, make one for each worker, step the
/// worker until [`Self::probe`] passes each batch, then call [`Self::check`] and
/// [`Self::take_rejects`].
#[derive(Clone, Default)]
pub struct Monitor {
    board: Arc<Board>,
    probe: ProbeHandle<Time>,
    worker: usize,
    driven: bool,
    /// How many stateful operators, and how many watermarks, this worker has declared.
    declared: Rc<[Cell<usize>; 2]>,
}

impl Monitor {
    /// A monitor for one worker of a dataflow that you drive yourself.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn of_job(board: &Arc<Board>, worker: usize) -> Self {
        Self { board: Arc::clone(board), worker, driven: true, ..Self::default() }
    }

    /// Watches the outputs of all the operators that report here.
    pub fn probe(&self) -> &ProbeHandle<Time> {
        &self.probe
    }

    /// Returns an operator's failure. After one, this worker's operators emit nothing more.
    pub fn check(&self) -> Result<(), Error> {
        self.board.take_failure().map_or(Ok(()), Err)
    }

    /// Takes the rows that this worker left out of a result since the last call.
    pub fn take_rejects(&self) -> Vec<Reject> {
        self.board.take_rejects(u64::MAX)
    }

    /// The state that each operator holds, by name.
    pub fn state(&self) -> BTreeMap<String, StateSize> {
        self.board.sizes()
    }

    /// Runs `step` unless something has failed, and records its failure.
    pub(crate) fn attempt<T>(&self, step: impl FnOnce() -> Result<T, Error>) -> Option<T> {
        if self.board.has_failed() {
            return None;
        }
        step().map_err(|error| self.board.fail(error)).ok()
    }

    pub(super) fn stopwatch(&self, operator: &str) -> Stopwatch {
        self.board.stopwatch(operator)
    }

    pub(crate) fn refuse(&self, why: impl ToString) {
        self.board.fail(Error::Refused(why.to_string()));
    }

    pub(crate) fn check_delay(&self, delay: Duration) {
        if delay.as_micros() < 0 {
            self.refuse(format!("a watermark's delay must not be negative, but is {delay}"));
        }
    }

    pub(crate) fn reject(&self, batch: u64, rejects: impl IntoIterator<Item = Reject>) {
        self.board.reject(batch, rejects);
    }

    /// Claims a name for an operator's state, and returns the operator's number.
    pub(super) fn declare_state(&self, name: &str, meaning: Meaning) -> usize {
        if lock(&self.board.sizes)
            .insert((name.to_owned(), self.worker), StateSize::default())
            .is_some()
        {
            self.refuse(format!("two operators are named {name:?}; give each its own name"));
        }
        lock(&self.board.meanings).insert(name.to_owned(), meaning);
        self.declared[0].replace(self.declared[0].get() + 1)
    }

    pub(super) fn report_size(&self, name: &str, size: StateSize) {
        lock(&self.board.sizes).insert((name.to_owned(), self.worker), size);
    }

    pub(crate) fn has_checkpoint(&self) -> bool {
        self.board.checkpoint.is_some()
    }

    /// Whether `batch` only brings state back. What it carries has been seen before.
    pub(crate) fn is_restoring(&self, batch: u64) -> bool {
        batch == 0 && self.board.restored.get().is_some()
    }

    /// The checkpoint's folder, and the operator's shards by old worker and by arrangement.
    pub(super) fn stored_state(&self, name: &str) -> Option<(&Path, &[Vec<Shard>])> {
        Some((
            self.board.checkpoint.as_ref()?,
            &self.board.restored.get()?.operators.get(name)?.shards,
        ))
    }

    /// Where operator `number` saves its state, if that is due after `batch`.
    pub(super) fn pack_if_due(&self, batch: u64, number: usize) -> Option<PackWriter> {
        let is_due = self.board.save_before.load(Ordering::SeqCst) == batch + 1;
        let folder = self.board.checkpoint.as_ref().filter(|_| is_due)?;
        Some(PackWriter::new(folder, &format!("{batch:06}-{number}-{}", self.worker)))
    }

    pub(super) fn report_saved(&self, name: &str, shards: Vec<Shard>) {
        lock(&self.board.saved).insert((name.to_owned(), self.worker), shards);
    }

    /// For a watermark that is derived in the dataflow. The function records how far it has come,
    /// and returns that or, if further, where a checkpoint had it.
    pub(crate) fn declare_watermark(&self) -> impl Fn(i64) -> i64 + use<> {
        let (board, number) =
            (Arc::clone(&self.board), self.declared[1].replace(self.declared[1].get() + 1));
        move |watermark| {
            let stored =
                board.restored.get().and_then(|manifest| manifest.watermarks.get(number).copied());
            let mut watermarks = lock(&board.watermarks);
            let length = watermarks.len().max(number + 1);
            watermarks.resize(length, NO_TIME);
            watermarks[number] = watermark.max(stored.unwrap_or(NO_TIME));
            watermarks[number]
        }
    }

    /// Processing time: the wall clock when `batch` began, the same on every worker of a job.
    pub(crate) fn wall_clock(&self, batch: u64) -> Timestamp {
        lock(&self.board.began)
            .get(&batch)
            .copied()
            .map_or_else(Timestamp::now, Timestamp::from_micros)
    }

    /// Whether a stream had rows in the open `batch`, even if none got as far as the operator that asks.
    pub(crate) fn has_input(&self, batch: u64) -> bool {
        self.board.input_before.load(Ordering::SeqCst) == batch + 1
    }

    pub(crate) fn declare_clock_timers(&self) {
        self.board.has_clock_timers.store(true, Ordering::SeqCst);
    }

    pub(crate) fn declare_whole_table(&self) {
        self.board.has_table.store(true, Ordering::SeqCst);
    }

    pub(crate) fn wants_whole_table(&self, batch: u64) -> bool {
        batch >= self.board.first_table.load(Ordering::SeqCst)
    }

    pub(super) fn is_driven(&self) -> bool {
        self.driven
    }
}
