//! Shares out the reading of the input: tells each worker what to parse and which rows to take.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use super::identity::Identity;
use super::live::{LONGEST_WAIT, Live, Next, Occasion};
use super::mail::Mail;
use super::pace::{Pace, Scheduled};
use super::plan::{BlockId, Digest, Piece, Rules, Step};
use super::planner::Planner;
use super::position::{InputState, Suspect};
use super::recognize::{Recognized, recognize};
use super::source::{AnyParsed, AnyRows, BLOCK_BYTES, Table};
use super::survey::{Survey, survey};
use super::take::{input_block, record_of, take};
use super::{Cut, InputFile};
use crate::runtime::board::{Board, lock};
use crate::runtime::checkpoint::Manifest;
use crate::runtime::cluster::{Decision, Peers};
use crate::runtime::output::Ledger;
use crate::runtime::stopwatch::Stopwatch;
use crate::runtime::{Batching, Block, Error, Job, Place, Stray, WatermarkOverride};
use crate::time::Timestamp;
use crate::time::clock::{Sweep, abridge};

const STRAYS_SHOWN: usize = 10;

pub(crate) enum Task {
    /// Send these rows into the dataflow.
    Take { table: usize, block: Block<Box<dyn AnyRows>> },
    /// Call [`Feed::parse`].
    Parse(Box<Parse>),
    /// The open batch has all of its rows.
    End(BatchEnd),
    /// Until woken or, on live or paced input, for this long at most.
    Wait(Option<Duration>),
}

pub(crate) struct Parse {
    block: BlockId,
    cut: Cut,
    is_needed: bool,
    /// Whether some of its rows have been taken.
    is_begun: bool,
    table: usize,
    file: InputFile,
    /// That of a followed file, which may be rotated at any moment.
    identity: Option<Identity>,
}

#[derive(Clone, Default)]
pub(crate) struct BatchEnd {
    pub batch: u64,
    pub watermark: i64,
    pub event_time: Option<Timestamp>,
    pub held_back_by: Option<String>,
    /// Only for a paced replay.
    pub scheduled: Option<Scheduled>,
    /// Those that this process read.
    pub input_rows: u64,
    pub input_ended: bool,
    /// The run was asked to stop, and does so after this batch.
    pub interrupted: bool,
    /// Where the input stands, if the batch is to be checkpointed.
    pub checkpoint: Option<Arc<InputState>>,
    /// Whether the job reads live input.
    pub is_live: bool,
    /// Whether outputs are to show their rows now, although there is no checkpoint.
    pub publishes: bool,
    /// Records that were still being written when the run stopped.
    pub unfinished_records: Vec<Place>,
    pub bytes_read: u64,
    pub bytes_total: u64,
    pub stray_rows: u64,
    pub strays: Vec<Stray>,
}

pub(super) struct Queue {
    pub planner: Planner,
    live: Option<Live>,
    pace: Option<Pace>,
    /// Rows that wait for their turn on the schedule.
    early: Option<(Piece, Task)>,
    mail: Mail<Task>,
    pub parsed: HashMap<BlockId, AnyParsed>,
    parsing: HashSet<BlockId>,
    /// Blocks that gave an error when read ahead. They are left until they are needed.
    unguessable: HashSet<BlockId>,
    pub open: BatchEnd,
    ended: Option<BatchEnd>,
    /// The wall clock when the open batch began.
    pub began: i64,
    last_commit: Instant,
    /// Whether a batch has ended since then.
    owes_commit: bool,
}

pub(crate) struct Feed<'job> {
    job: &'job Job,
    tables: Vec<Table>,
    rules: Rules,
    /// Whether a commit shows or saves anything, and so is worth a batch with no rows.
    commits_live: bool,
    /// How many blocks parsing may run ahead.
    horizon: usize,
    board: Arc<Board>,
    stopwatch: Stopwatch,
    peers: Arc<Peers>,
    queue: Mutex<Queue>,
}

impl<'job> Feed<'job> {
    /// Goes on from the ledger's checkpoint, if the job has one. `now` is the same in every process.
    pub fn new(
        job: &'job Job,
        tables: Vec<Table>,
        ledger: &Ledger,
        now: Timestamp,
        (board, peers): (Arc<Board>, Arc<Peers>),
    ) -> Result<Self, Error> {
        let (stored, written) = (ledger.stored(), ledger.written_paths());
        let rules = Rules {
            batching: job.batching_in_force(),
            exact: job.watermark == Some(WatermarkOverride::Exact),
            more_may_come: (job.keep_open || job.follow || stored.is_some()).then_some(now),
            is_live: job.is_live(&tables),
        };
        let mut live = rules.is_live.then(|| Live::new(job, &tables, &board)).transpose()?;
        let fresh = Manifest::default();
        let Manifest { batch, input, .. } = stored.unwrap_or(&fresh);
        let mut planner = Planner::new(rules, *batch, input);
        planner.disorder = job.dry_run.as_ref().and_then(|run| run.disorder.clone());
        for (number, table) in tables.iter().enumerate() {
            let state = input.tables.get(&table.name).cloned().unwrap_or_default();
            let known = &state.files;
            let followed = match live.as_mut().filter(|_| job.follow) {
                Some(live) => live.follow((number, table), known, rules, &written)?,
                None => None,
            };
            let (surveys, gone) = match followed {
                Some(followed) => followed,
                None => {
                    let Recognized { files, gone, .. } =
                        recognize(table, table.files.first(), table.files.clone(), known, rules)?;
                    (survey(table, files, stored.is_some(), rules, job.threads())?, gone)
                }
            };
            planner.add_table(table, &state, now.as_micros());
            planner.set_files(number, surveys, gone);
        }
        board.begin_batch(*batch, now.as_micros());
        let queue = Queue {
            open: BatchEnd { batch: *batch, is_live: rules.is_live, ..BatchEnd::default() },
            planner,
            live,
            pace: job.rate.map(Pace::new),
            early: None,
            mail: Mail::new(),
            parsed: HashMap::new(),
            parsing: HashSet::new(),
            unguessable: HashSet::new(),
            ended: None,
            began: now.as_micros(),
            last_commit: Instant::now(),
            owes_commit: false,
        };
        let horizon = 48.max(4 * job.threads()) * peers.processes();
        let commits_live = stored.is_some() || ledger.holds_rows_back();
        Ok(Self {
            job,
            tables,
            rules,
            commits_live,
            horizon,
            stopwatch: board.stopwatch("read"),
            board,
            peers,
            queue: Mutex::new(queue),
        })
    }

    /// Before the first batch: what the last run's last batch would say now.
    pub fn start(&self) -> (u64, BatchEnd) {
        let queue = lock(&self.queue);
        let Queue { planner, open, .. } = &*queue;
        let checkpoint = Some(Arc::new(planner.state()));
        (
            planner.batch,
            BatchEnd {
                watermark: planner.watermark,
                input_ended: queue.has_input_ended(),
                bytes_total: planner.bytes_total,
                checkpoint,
                ..open.clone()
            },
        )
    }

    /// What a worker that is filling `batch` should do next.
    pub fn task(&self, batch: u64) -> Result<Task, Error> {
        let queue = &mut *lock(&self.queue);
        if let Some(task) = queue.mail.collect() {
            return Ok(task);
        } else if let Some(end) = queue.ended.as_ref().filter(|end| end.batch == batch) {
            return Ok(Task::End(end.clone()));
        }
        self.peers
            .take_digests()
            .into_iter()
            .for_each(|(block, digest)| queue.planner.learn(block, digest));
        loop {
            if let Some(time) = self.time_to_wait(queue) {
                return Ok(match self.speculate(queue) {
                    Task::Wait(_) => Task::Wait(Some(time)),
                    parse => parse,
                });
            } else if let Some((piece, task)) = queue.early.take() {
                if queue.mail.post(piece.block, piece.is_last, task) {
                    self.board.wake_all();
                } else if let Some(task) = queue.mail.collect() {
                    return Ok(task);
                }
            }
            let is_stale = queue.live.as_ref().is_some_and(Live::is_stale);
            return match if is_stale { Step::Full } else { Self::step(queue) } {
                Step::Piece(piece) => {
                    queue.early = self.hand_out(queue, &piece)?.map(|task| (piece, task));
                    continue;
                }
                Step::Need(block, cut)
                    if self.is_ours(queue, block) && queue.parsing.insert(block) =>
                {
                    Ok(queue.parse_task(block, cut, true))
                }
                Step::Need(..) => Ok(self.speculate(queue)),
                Step::Full => match self.await_input(queue)? {
                    Next::Read => continue,
                    Next::Wait(time) => Ok(Task::Wait(Some(time))),
                    Next::EndBatch => {
                        Ok(self.end_batch(queue).map_or_else(|| self.speculate(queue), Task::End))
                    }
                },
            };
        }
    }

    /// Parses a block ahead of need, if there is one. For a worker that waits for the others.
    pub fn read_ahead(&self) -> Result<bool, Error> {
        let task = self.speculate(&mut lock(&self.queue));
        let Task::Parse(parse) = task else { return Ok(false) };
        self.parse(&parse).map(|()| true)
    }

    /// An error counts only if the block is needed: a guess may be wrong, and earlier batches come first.
    pub fn parse(&self, task: &Parse) -> Result<(), Error> {
        let Parse { block, file, .. } = task;
        let table = &self.tables[task.table];
        let outcome = self.stopwatch.time(|| (table.read)(file, task.cut));
        let is_stale = task.identity.as_ref().is_some_and(|identity| !identity.is_in_place(file));
        let outcome = match outcome {
            _ if is_stale => None,
            Ok(parsed) => Some((self.digest(task, &parsed), parsed)),
            Err(_) if !task.is_needed => None,
            Err(error) => return Err(error),
        };
        outcome.iter().for_each(|(digest, _)| self.peers.share_digest(*block, digest));
        let mut queue = lock(&self.queue);
        queue.parsing.remove(block);
        let planner = &queue.planner;
        if planner.wants(*block) && planner.survey(block.file).file.is_same_view(file) {
            match (outcome, &mut queue.live) {
                (Some((digest, parsed)), _) => {
                    queue.planner.learn(*block, digest);
                    queue.parsed.insert(*block, parsed);
                    queue.mail.note_parsed_here(*block);
                }
                (None, Some(live)) if is_stale => live.note_stale(task.table),
                (None, _) => _ = queue.unguessable.insert(*block),
            }
        }
        drop(queue);
        self.board.wake_all();
        Ok(())
    }

    /// How long a paced replay is ahead of its schedule. One that is to stop hurries through its batch.
    fn time_to_wait(&self, queue: &Queue) -> Option<Duration> {
        let left = queue.pace.as_ref()?.time_left()?;
        (!self.job.stop.load(Ordering::SeqCst)).then_some(left.min(LONGEST_WAIT))
    }

    /// `None` if another process has the rows.
    fn hand_out(&self, queue: &mut Queue, piece: &Piece) -> Result<Option<Task>, Error> {
        let table = queue.planner.table_of(piece.block.file);
        if let Some(pace) = queue.pace.as_mut().filter(|_| !self.tables[table].settings.is_static) {
            pace.schedule(piece.rows.len());
        }
        if !piece.rows.is_empty() && !self.tables[table].settings.is_static {
            self.board.input_before.store(queue.open.batch + 1, Ordering::SeqCst);
        }
        let block = self
            .is_ours(queue, piece.block)
            .then(|| take(queue, piece, &self.tables[table], &self.board))
            .transpose()?;
        let Survey { file, cursor, .. } = queue.planner.survey(piece.block.file);
        // A long record takes the cursor far past blocks that other workers have yet to read. Were
        // their text dropped, an archive would be decoded from its start for each of them.
        let must_wait = file.decoded().is_some() && !cursor.is_finished;
        let parsing = queue.parsing.iter().filter(|it| must_wait && it.file == piece.block.file);
        file.keep_from(parsing.map(|it| it.number * BLOCK_BYTES).fold(cursor.offset, u64::min));
        if cursor.is_finished {
            file.close();
            queue.forget_unwanted();
        }
        Ok(block.map(|block| Task::Take { table, block }))
    }

    /// The planner has no more rows for the open batch, but live input may bring some.
    fn await_input(&self, queue: &mut Queue) -> Result<Next, Error> {
        let Queue { live: Some(live), planner, open, began, .. } = queue else {
            return Ok(Next::EndBatch);
        };
        if open.input_rows == 0 {
            // A batch begins with its first rows, however long it has waited for them.
            *began = Timestamp::now().as_micros().max(*began);
            self.board.begin_batch(open.batch, *began);
        }
        let is_commit_due = queue.last_commit.elapsed() >= self.job.checkpoint_interval();
        let has_work = open.input_rows > 0
            || (queue.owes_commit && is_commit_due)
            || self.board.has_clock_timers()
            || self.tables.iter().any(|table| table.settings.follows_wall_clock);
        let occasion = Occasion { stop: self.job.stop.load(Ordering::SeqCst), has_work };
        let next = live.next(planner, &self.tables, occasion)?;
        if matches!(next, Next::Read) {
            queue.forget_unwanted();
            self.board.wake_all();
        }
        Ok(next)
    }

    fn step(Queue { planner, parsed, open, .. }: &mut Queue) -> Step {
        let identify = |file: &InputFile, piece: &Piece, row| match parsed.get(&piece.block) {
            Some(parsed) => {
                let record = record_of(parsed, piece.rows.start + row);
                Suspect::Read(input_block(file, piece, parsed), piece.first_number + record)
            }
            None => Suspect::At(None),
        };
        let stray = |time, suspect: Suspect| {
            open.stray_rows += u64::from(!matches!(suspect, Suspect::At(None)));
            if open.strays.len() < STRAYS_SHOWN {
                let stray = |place| Stray { place, time: Timestamp::from_micros(time) };
                open.strays.extend(Option::<Place>::from(suspect).map(stray));
            }
        };
        planner.step(identify, stray)
    }

    /// `None` while the first process has yet to say what happens after the batch.
    fn end_batch(&self, queue: &mut Queue) -> Option<BatchEnd> {
        let (batch, input_ended) = (queue.open.batch, queue.has_input_ended());
        let is_due = queue.last_commit.elapsed() >= self.job.checkpoint_interval();
        let is_at_end = input_ended || queue.planner.has_only_put_off_lines();
        let decide = |stop: bool| {
            Decision {
                checkpoint: self.job.checkpoint.is_some() && (is_due || is_at_end || stop),
                stop,
                // A later batch must be later than any watermark that this one's time gives.
                wall_clock: Timestamp::now().as_micros().max(queue.began + 1),
            }
        };
        let decision = self.peers.decide(batch, self.job.stop.load(Ordering::SeqCst), decide)?;
        let slowest =
            queue.planner.end_batch(std::mem::replace(&mut queue.began, decision.wall_clock));
        self.board.begin_batch(batch + 1, decision.wall_clock);
        let publishes = queue.open.is_live && self.job.checkpoint.is_none() && is_due;
        let commits = decision.checkpoint || publishes;
        if commits {
            queue.last_commit = Instant::now();
        }
        queue.owes_commit = !commits && self.commits_live;
        queue.live.iter_mut().for_each(Live::begin_batch);
        let waiting = queue.planner.surveys().filter(|it| decision.stop && it.cursor.has_tail);
        let place = |Survey { file, cursor, .. }: &Survey| Place {
            file: file.path.display().to_string(),
            line: cursor.line,
        };
        let held_back_by =
            slowest.map(|id| queue.planner.survey(id).file.path.display().to_string());
        let end = BatchEnd {
            event_time: queue.planner.event_time(),
            held_back_by,
            scheduled: queue.pace.as_mut().and_then(Pace::end_batch).filter(|_| !decision.stop),
            watermark: queue.planner.watermark,
            input_ended,
            interrupted: decision.stop && !input_ended,
            checkpoint: decision.checkpoint.then(|| Arc::new(queue.planner.state())),
            publishes,
            unfinished_records: waiting.map(place).collect(),
            bytes_read: queue.planner.bytes_read,
            bytes_total: queue.planner.bytes_total,
            ..queue.open.clone()
        };
        (queue.open.batch, queue.open.input_rows) = (batch + 1, 0);
        queue.ended = Some(end.clone());
        self.board.wake_all();
        Some(end)
    }

    /// Only one process decodes a file that cannot be entered midway.
    fn is_ours(&self, queue: &Queue, block: BlockId) -> bool {
        let is_decoded = queue.planner.survey(block.file).file.decoded().is_some();
        let number = if is_decoded { 0 } else { block.number as usize };
        (block.file + number) % self.peers.processes() == self.peers.process()
    }

    fn digest(&self, task: &Parse, parsed: &AnyParsed) -> Digest {
        let (file, extent) = (&task.file, parsed.extent);
        let limits = self.rules.limits(&self.tables[task.table].settings);
        let may_be_split =
            task.is_begun || extent.is_last || matches!(self.rules.batching, Batching::Rows(_));
        // Every time would otherwise cross the network.
        let abridged =
            (self.peers.processes() > 1 && !may_be_split).then(|| abridge(&parsed.times, limits));
        let has_tail = extent.is_last && file.is_growing() && extent.end < file.text_bytes();
        let is_whole = extent.is_last && !has_tail;
        Digest {
            extent,
            bytes: if is_whole { file.bytes } else { file.bytes_before(extent.end) },
            has_tail,
            has_open_line: self.job.checkpoint.is_some()
                && parsed.records.lacks_ending()
                && !file.is_archive(),
            rows: parsed.rows.count(),
            bad_rows: parsed.bad.len(),
            sweep: Sweep::of(&parsed.times, limits),
            times: abridged.flatten().unwrap_or_else(|| parsed.times.clone()),
        }
    }

    fn speculate(&self, queue: &mut Queue) -> Task {
        let is_stale = queue.live.as_ref().is_some_and(Live::is_stale);
        let is_free = |block: &BlockId| {
            !is_stale
                && self.is_ours(queue, *block)
                && !queue.parsing.contains(block)
                && !queue.unguessable.contains(block)
        };
        let Some(block) = queue.planner.upcoming(self.horizon).find(is_free) else {
            self.peers.send_digests(1);
            return Task::Wait(None);
        };
        queue.parsing.insert(block);
        queue.parse_task(block, queue.planner.cut_of(block), false)
    }
}

impl Queue {
    fn has_input_ended(&self) -> bool {
        !self.planner.has_input() && !self.live.as_ref().is_some_and(|it| it.is_open(&self.planner))
    }

    fn parse_task(&self, block: BlockId, cut: Cut, is_needed: bool) -> Task {
        let Survey { file, identity, cursor, .. } = self.planner.survey(block.file);
        let is_begun = cursor.begun.is_some() && cursor.block == block.number;
        let identity = identity.as_ref().filter(|_| file.may_grow).cloned();
        let (table, file) = (self.planner.table_of(block.file), file.clone());
        Task::Parse(Box::new(Parse { block, cut, is_needed, is_begun, table, file, identity }))
    }

    /// Drops the blocks that were read ahead and that the planner has no more use for.
    fn forget_unwanted(&mut self) {
        self.parsed.retain(|&block, _| self.planner.knows(block));
        self.mail.retain(|block| self.planner.knows(block));
        self.unguessable.retain(|&block| self.planner.wants(block));
    }
}
