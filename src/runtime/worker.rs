//! The batch loop that every worker runs.

use std::any::Any;
use std::num::NonZero;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, OnceLock};
use std::{thread, time::Instant};

use timely::WorkerConfig;
use timely::communication::Hooks;
use timely::communication::allocator::{Allocator, ProcessBuilder};
use timely::worker::Worker;

use super::feed::{BatchEnd, Feed, Task};
use super::job::{Declarations, Input, InputEvent};
use super::ledger::Ledger;
use super::monitor::{Board, lock};
use super::planner::Rules;
use super::{Error, Job, JobScope, Monitor, Summary, WatermarkOverride};
use crate::time::{END_OF_TIME, Time, Timestamp};

const STACK_BYTES: usize = 16 << 20;

type Build<'a> = &'a (dyn Fn(&JobScope) -> Result<(), Error> + Sync);

/// What the workers of one run share.
struct Run<'job> {
    job: &'job Job,
    workers: usize,
    board: Arc<Board>,
    declarations: Arc<Mutex<Declarations>>,
    workers_built: AtomicUsize,
    feed: OnceLock<Feed>,
    ledger: Mutex<Option<Ledger<'job>>>,
    batches_claimed: AtomicU64,
}

pub(super) fn run_all(job: &Job, build: Build) -> Result<Summary, Error> {
    let workers =
        job.workers.unwrap_or_else(|| thread::available_parallelism().map_or(1, NonZero::get));
    let run = Run {
        job,
        workers,
        board: Arc::default(),
        declarations: Arc::default(),
        workers_built: AtomicUsize::new(0),
        feed: OnceLock::new(),
        ledger: Mutex::new(None),
        batches_claimed: AtomicU64::new(0),
    };
    run.board.first_table.store(if job.every_table { 0 } else { u64::MAX }, Ordering::SeqCst);
    let allocators = ProcessBuilder::new_typed_vector(workers, Hooks::default().refill, None);
    thread::scope(|scope| {
        for (index, allocator) in allocators.into_iter().enumerate() {
            let run = &run;
            let work = move || {
                run.board.enrol_this_thread();
                let outcome = catch_unwind(AssertUnwindSafe(|| {
                    let mut worker = Worker::new(
                        WorkerConfig::default(),
                        Allocator::Process(allocator.build()),
                        Some(Instant::now()),
                    );
                    run.work(&mut worker, build)
                }));
                if let Err(error) = outcome.unwrap_or_else(|panic| Err(panic_error(&*panic))) {
                    run.board.fail(error);
                }
            };
            let builder =
                thread::Builder::new().name(format!("worker-{index}")).stack_size(STACK_BYTES);
            if let Err(error) = builder.spawn_scoped(scope, work) {
                return run
                    .board
                    .fail(Error::Refused(format!("cannot start {workers} workers: {error}")));
            }
        }
    });
    match run.board.take_failure() {
        Some(error) => Err(error),
        None => lock(&run.ledger).take().expect("a run that did not fail has begun").close(),
    }
}

fn panic_error(panic: &(dyn Any + Send)) -> Error {
    let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref().copied());
    Error::Panic(text.unwrap_or("no message").to_owned())
}

impl Run<'_> {
    /// Returns early, without an error of its own, when another worker has failed.
    fn work(&self, worker: &mut Worker, build: Build) -> Result<(), Error> {
        let monitor = Monitor::of_job(&self.board, worker.index());
        let inputs = worker.dataflow::<u64, _, _>(|root| {
            root.scoped::<Time, _, _>("job", |scope| {
                let job = JobScope {
                    scope,
                    monitor: monitor.clone(),
                    replaced_delay: self.job.replaced_delay(),
                    every_table: self.job.every_table,
                    declarations: Arc::clone(&self.declarations),
                    inputs: Default::default(),
                    output_count: Default::default(),
                };
                build(&job).map(|()| job.inputs.take())
            })
        })?;
        if self.workers_built.fetch_add(1, Ordering::SeqCst) + 1 == self.workers
            && !self.board.has_failed()
        {
            self.begin()?;
        }
        let feed = loop {
            match self.feed.get() {
                _ if self.board.has_failed() => return Ok(()),
                Some(feed) => break feed,
                None => thread::park(),
            }
        };
        Driver { run: self, feed, worker, monitor, inputs }.drive()
    }

    fn begin(&self) -> Result<(), Error> {
        let Declarations { tables, outputs } = std::mem::take(&mut *lock(&self.declarations));
        let ledger = Ledger::open(self.job, Arc::clone(&self.board), &tables, outputs)?;
        *lock(&self.ledger) = Some(ledger);
        let wall_clock = || Timestamp::from_micros(chrono::Utc::now().timestamp_micros());
        let rules = Rules {
            batching: self.job.batching,
            exact: self.job.watermark == Some(WatermarkOverride::Exact),
            more_may_come: self.job.keep_open.then(wall_clock),
        };
        let feed = Feed::new(tables, rules, self.workers, Arc::clone(&self.board))?;
        self.feed.get_or_init(|| feed);
        self.board.wake_all();
        Ok(())
    }
}

struct Driver<'a, 'job> {
    run: &'a Run<'job>,
    feed: &'a Feed,
    worker: &'a mut Worker,
    monitor: Monitor,
    inputs: Vec<Input>,
}

impl Driver<'_, '_> {
    fn drive(mut self) -> Result<(), Error> {
        for batch in 0.. {
            let Some(end) = self.fill(batch)? else { return Ok(()) };
            let closes = end.input_ended && !self.run.job.keep_open;
            let is_last = end.input_ended || end.interrupted;
            self.complete(end.clone(), is_last && !closes)?;
            if closes {
                self.complete(
                    BatchEnd { batch: batch + 1, watermark: END_OF_TIME, input_rows: 0, ..end },
                    true,
                )?;
            }
            if is_last {
                break;
            }
        }
        // Stock operators that no probe watches may still have work to do.
        self.inputs.clear();
        while self.worker.has_dataflows() && !self.run.board.has_failed() {
            self.worker.step_or_park(None);
        }
        Ok(())
    }

    /// Parses and takes rows until the batch has them all. `None` if the run has failed.
    fn fill(&mut self, batch: u64) -> Result<Option<BatchEnd>, Error> {
        while !self.run.board.has_failed() {
            match self.feed.task(batch, self.run.job.stop.load(Ordering::SeqCst))? {
                Task::Take { table, block } if !block.positions.is_empty() => {
                    (self.inputs[table])(InputEvent::Rows(block));
                    self.catch_up();
                }
                Task::Take { .. } => {}
                Task::Parse(block, cut) => self.feed.parse(block, cut)?,
                Task::End(end) => return Ok(Some(end)),
                Task::Wait => _ = self.worker.step_or_park(None),
            }
        }
        Ok(None)
    }

    /// Moves the frontier past the batch, and waits until every operator on every worker has too.
    /// The first worker to see that settles the batch, while the others go on to the next.
    fn complete(&mut self, end: BatchEnd, is_last: bool) -> Result<(), Error> {
        let (run, batch) = (self.run, end.batch);
        if is_last {
            run.board.first_table.fetch_min(batch, Ordering::SeqCst);
        }
        let next = Time::new(batch + 1, end.watermark);
        self.inputs.iter_mut().for_each(|input| input(InputEvent::Advance(next)));
        loop {
            self.catch_up();
            let is_open = self.monitor.probe().less_equal(&Time::new(batch, END_OF_TIME));
            // A failed operator lets its batch pass, so look for failure after the probe.
            if run.board.has_failed() {
                return Ok(());
            } else if !is_open {
                break;
            } else if is_last || !self.feed.read_ahead()? {
                self.worker.step_or_park(None);
            }
        }
        if run.batches_claimed.fetch_max(batch + 1, Ordering::SeqCst) == batch {
            lock(&run.ledger).as_mut().map_or(Ok(()), |ledger| ledger.settle(end))?;
        }
        Ok(())
    }

    /// Steps until this worker's operators have nothing left to do.
    fn catch_up(&mut self) {
        self.worker.step();
        while self.worker.activations().borrow().empty_for().is_some_and(|idle| idle.is_zero()) {
            self.worker.step();
        }
    }
}
