//! The batch loop that every worker runs.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{thread, time::Instant};

use timely::WorkerConfig;
use timely::worker::Worker;

use super::board::{Board, lock};
use super::cluster::{self, AllocatorMaker, Peers};
use super::input::{BatchEnd, Feed, Live, Scheduled, Task};
use super::output::Ledger;
use super::scope::{Declarations, Input, InputEvent};
use super::{Error, Job, JobScope, Monitor, Summary};
use crate::time::{END_OF_TIME, Time, Timestamp};

const STACK_BYTES: usize = 16 << 20;

/// A small batch is complete in less time than it takes to sleep and be woken, or to parse a block.
const EAGER_WAIT: std::time::Duration = std::time::Duration::from_micros(150);

type Build<'a> = &'a (dyn Fn(&JobScope) -> Result<(), Error> + Sync);

/// What the workers of one process share.
struct Run<'job> {
    job: &'job Job,
    board: Arc<Board>,
    peers: Arc<Peers>,
    declarations: Arc<Mutex<Declarations>>,
    workers_built: AtomicUsize,
    /// The feed, the first batch, and how the one before it ended.
    start: OnceLock<(Feed<'job>, u64, BatchEnd)>,
    ledger: Mutex<Option<Ledger<'job>>>,
    batches_claimed: AtomicU64,
}

pub(super) fn run_all(job: &Job, build: Build) -> Result<Summary, Error> {
    let board = Arc::new(Board::new(job));
    let (peers, allocators) = cluster::join(job, &board)?;
    let run = Run {
        job,
        board,
        peers,
        declarations: Arc::default(),
        workers_built: AtomicUsize::new(0),
        start: OnceLock::new(),
        ledger: Mutex::new(None),
        batches_claimed: AtomicU64::new(0),
    };
    thread::scope(|scope| {
        for (index, allocator) in allocators.into_iter().enumerate() {
            let builder =
                thread::Builder::new().name(format!("worker-{index}")).stack_size(STACK_BYTES);
            if let Err(error) = builder.spawn_scoped(scope, || run.work_or_fail(allocator, build)) {
                return run.board.fail(Error::Refused(format!(
                    "cannot start {} workers: {error}",
                    job.threads()
                )));
            }
        }
    });
    run.board.note_workers_done();
    let outcome = match run.board.take_failure() {
        Some(error) => {
            if let (Error::BadRow { place, .. }, Some(ledger)) = (&error, lock(&run.ledger).take())
            {
                ledger.allow_correction(place);
            }
            Err(error)
        }
        None => lock(&run.ledger).take().expect("a run that did not fail has begun").close(),
    };
    run.peers.leave(outcome.as_ref().err());
    outcome
}

fn panic_error(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    Error::Panic(text.unwrap_or("no message").to_owned())
}

impl Run<'_> {
    fn work_or_fail(&self, allocator: AllocatorMaker, build: Build) {
        self.board.enrol_this_thread();
        let work = || {
            self.work(
                &mut Worker::new(WorkerConfig::default(), allocator(), Some(Instant::now())),
                build,
            )
        };
        if let Err(error) =
            catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| Err(panic_error(&*panic)))
        {
            self.board.fail(error);
        }
    }

    /// Returns early, without an error of its own, when another worker has failed.
    fn work(&self, worker: &mut Worker, build: Build) -> Result<(), Error> {
        let monitor = Monitor::of_job(&self.board, worker.index());
        let inputs = worker.dataflow::<u64, _, _>(|root| {
            root.scoped::<Time, _, _>("job", |scope| {
                let job = JobScope::new(scope, self.job, &monitor, &self.declarations);
                build(&job).map(|()| job.into_inputs())
            })
        })?;
        if self.workers_built.fetch_add(1, Ordering::SeqCst) + 1 == self.job.threads()
            && !self.board.has_failed()
        {
            self.begin()?;
        }
        let (feed, batch, before) = loop {
            match self.start.get() {
                _ if self.board.has_failed() => return Ok(()),
                Some(start) => break start,
                None => thread::park(),
            }
        };
        Driver { run: self, feed, worker, monitor, inputs }.drive(*batch, before.clone())
    }

    fn begin(&self) -> Result<(), Error> {
        let declarations = std::mem::take(&mut *lock(&self.declarations));
        let now = self.agree(&declarations)?;
        let Declarations { tables, outputs } = declarations;
        Live::check(self.job, &tables)?;
        if self.job.is_live(&tables) {
            self.board.emit_tables_from(0);
        }
        let shared = || (Arc::clone(&self.board), Arc::clone(&self.peers));
        let mut ledger = Ledger::open(self.job, &tables, outputs, shared())?;
        let feed = Feed::new(self.job, tables, &ledger, now, shared())?;
        let (batch, mut before) = feed.start();
        ledger.start(&before.checkpoint.take().unwrap_or_default())?;
        if let Some(stored) = ledger.stored().filter(|_| batch > 0) {
            self.board.restore_from(stored.clone());
        }
        *lock(&self.ledger) = Some(ledger);
        self.start.get_or_init(|| (feed, batch, before));
        self.board.wake_all();
        Ok(())
    }

    /// Checks that every process runs the same job over the same files, and returns the first's time.
    fn agree(&self, declarations: &Declarations) -> Result<Timestamp, Error> {
        let operators = ("operators", format!("{:?}", self.board.meanings()));
        let aspects =
            self.job.aspects().into_iter().chain([operators]).chain(declarations.aspects());
        let (names, ours): (Vec<_>, Vec<_>) =
            aspects.map(|(name, value)| (name, crc32fast::hash(value.as_bytes()))).unzip();
        let all = self.peers.gather((Timestamp::now().as_micros(), ours.clone()))?;
        for (process, (_, theirs)) in all.iter().enumerate() {
            if let Some(aspect) =
                (0..ours.len()).find(|&aspect| theirs.get(aspect) != ours.get(aspect))
            {
                return Err(Error::PeerMismatch(format!(
                    "process {process} runs another job: its {} differ",
                    names[aspect]
                )));
            }
        }
        Ok(Timestamp::from_micros(all[0].0))
    }
}

struct Driver<'a, 'job> {
    run: &'a Run<'job>,
    feed: &'a Feed<'job>,
    worker: &'a mut Worker,
    monitor: Monitor,
    inputs: Vec<Input>,
}

impl Driver<'_, '_> {
    fn drive(mut self, mut batch: u64, mut end: BatchEnd) -> Result<(), Error> {
        let board = &self.run.board;
        if batch > 0 {
            // State comes back in batch 0, and the frontier then jumps to where it was.
            self.advance(0, Time::new(batch, end.watermark))?;
        }
        while batch == 0 || !(end.input_ended || end.interrupted) {
            let Some(filled) = self.fill(batch)? else { return Ok(()) };
            self.complete(&filled)?;
            (end, batch) = (filled, batch + 1);
        }
        // No checkpoint covers this batch, so a later run goes on from before it.
        let closes = end.input_ended && !self.run.job.keep_open;
        if closes || board.has_table_to_emit() {
            board.emit_tables_from(batch);
            let watermark = if closes { END_OF_TIME } else { end.watermark };
            let scheduled = end.scheduled.map(Scheduled::closing);
            self.complete(&BatchEnd {
                batch,
                watermark,
                input_rows: 0,
                checkpoint: None,
                scheduled,
                ..end
            })?;
        }
        // Stock operators that no probe watches may still have work to do.
        self.inputs.clear();
        while self.worker.has_dataflows() && !board.has_failed() {
            self.worker.step_or_park(None);
        }
        Ok(())
    }

    /// Parses and takes rows until the batch has them all. `None` if the run has failed.
    fn fill(&mut self, batch: u64) -> Result<Option<BatchEnd>, Error> {
        while !self.run.board.has_failed() {
            match self.feed.task(batch)? {
                Task::Take { table, block } if !block.positions.is_empty() => {
                    (self.inputs[table])(InputEvent::Rows(block));
                    self.catch_up();
                }
                Task::Take { .. } => {}
                Task::Parse(parse) => self.feed.parse(&parse)?,
                Task::End(end) => return Ok(Some(end)),
                Task::Wait(at_most) => _ = self.worker.step_or_park(at_most),
            }
        }
        Ok(None)
    }

    /// The first worker to see the batch complete settles it, while the others go on to the next.
    fn complete(&mut self, end: &BatchEnd) -> Result<(), Error> {
        let run = self.run;
        if end.checkpoint.is_some() {
            run.board.save_state_after(end.batch);
        }
        if self.advance(end.batch, Time::new(end.batch + 1, end.watermark))?
            && run.batches_claimed.fetch_max(end.batch + 1, Ordering::SeqCst) <= end.batch
        {
            lock(&run.ledger).as_mut().map_or(Ok(()), |ledger| ledger.settle(end))?;
        }
        Ok(())
    }

    /// Moves the frontier to `next`, and waits until every operator on every worker has finished
    /// `batch`. False if the run has failed.
    fn advance(&mut self, batch: u64, next: Time) -> Result<bool, Error> {
        self.inputs.iter_mut().for_each(|input| input(InputEvent::Advance(next)));
        let began = Instant::now();
        loop {
            self.catch_up();
            let is_open = self.monitor.probe().less_equal(&Time::new(batch, END_OF_TIME));
            // A failed operator would let its batch pass, so look for failure after the probe.
            if self.run.board.has_failed() || !is_open {
                return Ok(!self.run.board.has_failed());
            } else if began.elapsed() < EAGER_WAIT {
                thread::yield_now();
            } else if !self.feed.read_ahead()? {
                self.worker.step_or_park(None);
            }
        }
    }

    /// Steps until this worker's operators have nothing left to do.
    fn catch_up(&mut self) {
        self.worker.step();
        while self.worker.activations().borrow().empty_for().is_some_and(|idle| idle.is_zero()) {
            self.worker.step();
        }
    }
}
