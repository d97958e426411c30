//! Where operators report what is not a result: failures, rejects and the size of their state.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::thread::Thread;

use timely::dataflow::ProbeHandle;

use super::{Error, Reject};
use crate::state::StateSize;
use crate::time::{Duration, Time};

/// A panic is reported once, as the run's failure, so a poisoned lock is no further news.
pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// What the workers of one process share.
#[derive(Default)]
pub(super) struct Board {
    failed: AtomicBool,
    failure: Mutex<Option<Error>>,
    rejects: Mutex<Vec<(u64, Reject)>>,
    sizes: Mutex<BTreeMap<(String, usize), StateSize>>,
    threads: Mutex<Vec<Thread>>,
    /// Complete mode emits its table from this batch on.
    pub first_table: AtomicU64,
}

impl Board {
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
}

impl Monitor {
    /// A monitor for one worker of a dataflow that you drive yourself.
    pub fn new() -> Self {
        Self::default()
    }

    pub(super) fn of_job(board: &Arc<Board>, worker: usize) -> Self {
        Self { board: Arc::clone(board), probe: ProbeHandle::new(), worker, driven: true }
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

    /// Claims a name for an operator's state, and returns the way to report its size.
    pub(crate) fn register_state(&self, name: &str) -> impl Fn(StateSize) + use<> {
        let (board, key) = (Arc::clone(&self.board), (name.to_owned(), self.worker));
        if lock(&board.sizes).insert(key.clone(), StateSize::default()).is_some() {
            self.refuse(format!("two operators are named {name:?}; give each its own name"));
        }
        move |size| {
            lock(&board.sizes).entry(key.clone()).insert_entry(size);
        }
    }

    pub(crate) fn wants_whole_table(&self, batch: u64) -> bool {
        batch >= self.board.first_table.load(Ordering::SeqCst)
    }

    pub(super) fn is_driven(&self) -> bool {
        self.driven
    }
}
