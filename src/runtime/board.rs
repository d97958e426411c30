//! What the workers of one process share, outside the dataflow.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, OnceLock, PoisonError};
use std::thread::Thread;
use std::time::Duration;

use super::checkpoint::Manifest;
use super::stopwatch::Stopwatch;
use super::{Error, Job, Meaning, Reject};
use crate::state::{Shard, StateSize};

/// A panic is reported once, as the run's failure, so a poisoned lock is no further news.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

#[derive(Default)]
pub(crate) struct Board {
    failed: AtomicBool,
    failure: Mutex<Option<Error>>,
    pub(super) rejects: Mutex<Vec<(u64, Reject)>>,
    pub(super) sizes: Mutex<BTreeMap<(String, usize), StateSize>>,
    stopwatches: Mutex<BTreeMap<String, Stopwatch>>,
    threads: Mutex<Vec<Thread>>,
    workers_are_done: AtomicBool,
    pub(super) meanings: Mutex<BTreeMap<String, Meaning>>,
    /// Complete mode emits its table from this batch on.
    pub(super) first_table: AtomicU64,
    pub(super) has_table: AtomicBool,
    pub(super) has_clock_timers: AtomicBool,
    /// One more than the latest batch in which any process has read a row.
    pub(super) input_before: AtomicU64,
    /// The last few batches, and the wall clock when each began.
    pub(super) began: Mutex<BTreeMap<u64, i64>>,
    pub(super) checkpoint: Option<PathBuf>,
    pub(super) restored: OnceLock<Manifest>,
    /// One more than the batch after which state is to be saved.
    pub(super) save_before: AtomicU64,
    pub(super) saved: Mutex<BTreeMap<(String, usize), Vec<Shard>>>,
    pub(super) watermarks: Mutex<Vec<i64>>,
}

impl Board {
    pub(super) fn new(job: &Job) -> Self {
        let first_table = AtomicU64::new(if job.every_table { 0 } else { u64::MAX });
        Self { first_table, checkpoint: job.checkpoint.clone(), ..Self::default() }
    }

    /// Keeps the first failure, and wakes every worker to see it.
    pub fn fail(&self, error: Error) {
        lock(&self.failure).get_or_insert(error);
        self.failed.store(true, Ordering::SeqCst);
        self.wake_all();
    }

    pub fn has_failed(&self) -> bool {
        self.failed.load(Ordering::SeqCst)
    }

    pub fn take_failure(&self) -> Option<Error> {
        lock(&self.failure).take()
    }

    pub fn enrol_this_thread(&self) {
        lock(&self.threads).push(std::thread::current());
    }

    pub fn wake_all(&self) {
        lock(&self.threads).iter().for_each(Thread::unpark);
    }

    pub fn reject(&self, batch: u64, rejects: impl IntoIterator<Item = Reject>) {
        let rejects: Vec<_> = rejects.into_iter().map(|reject| (batch, reject)).collect();
        lock(&self.rejects).extend(rejects);
    }

    /// The rejects up to `batch`, in input order, each row once however many operators refused it.
    pub fn take_rejects(&self, batch: u64) -> Vec<Reject> {
        let mut all = lock(&self.rejects);
        let mut rejects: Vec<Reject> =
            all.extract_if(.., |(at, _)| *at <= batch).map(|(_, reject)| reject).collect();
        rejects.sort_by(|a, b| (a.number, &a.row, a.reason).cmp(&(b.number, &b.row, b.reason)));
        rejects.dedup_by(|a, b| a.number.is_some() && a.number == b.number);
        rejects
    }

    pub fn note_workers_done(&self) {
        self.workers_are_done.store(true, Ordering::SeqCst);
    }

    pub fn workers_are_done(&self) -> bool {
        self.workers_are_done.load(Ordering::SeqCst)
    }

    pub fn meanings(&self) -> BTreeMap<String, Meaning> {
        lock(&self.meanings).clone()
    }

    pub fn has_table_to_emit(&self) -> bool {
        self.has_table.load(Ordering::SeqCst) && self.first_table.load(Ordering::SeqCst) > 0
    }

    /// Whether an operator has set a timer by the wall clock, and so needs batches even with no input.
    pub fn has_clock_timers(&self) -> bool {
        self.has_clock_timers.load(Ordering::SeqCst)
    }

    pub fn emit_tables_from(&self, batch: u64) {
        self.first_table.fetch_min(batch, Ordering::SeqCst);
    }

    pub fn begin_batch(&self, batch: u64, wall_clock: i64) {
        let mut began = lock(&self.began);
        began.retain(|&earlier, _| earlier + 2 >= batch);
        began.insert(batch, wall_clock);
    }

    pub fn restore_from(&self, manifest: Manifest) {
        self.restored.get_or_init(|| manifest);
    }

    pub fn save_state_after(&self, batch: u64) {
        self.save_before.fetch_max(batch + 1, Ordering::SeqCst);
    }

    /// By operator, the shards that each worker saved.
    pub fn take_saved(&self) -> BTreeMap<String, Vec<Vec<Shard>>> {
        let mut operators = BTreeMap::<_, Vec<_>>::new();
        for ((name, _), shards) in std::mem::take(&mut *lock(&self.saved)) {
            operators.entry(name).or_default().push(shards);
        }
        operators
    }

    pub fn watermarks(&self) -> Vec<i64> {
        lock(&self.watermarks).clone()
    }

    /// Operators of one name share one, across the workers.
    pub fn stopwatch(&self, operator: &str) -> Stopwatch {
        lock(&self.stopwatches).entry(operator.to_owned()).or_default().clone()
    }

    /// The time that each operator has taken since the last call.
    pub fn laps(&self) -> BTreeMap<String, Duration> {
        lock(&self.stopwatches).iter().map(|(name, watch)| (name.clone(), watch.lap())).collect()
    }

    /// Each operator's state, summed over the workers.
    pub fn sizes(&self) -> BTreeMap<String, StateSize> {
        let mut totals = BTreeMap::<String, StateSize>::new();
        for ((name, _), size) in lock(&self.sizes).iter() {
            let total = totals.entry(name.clone()).or_default();
            total.rows += size.rows;
            total.bytes += size.bytes;
        }
        totals
    }
}
