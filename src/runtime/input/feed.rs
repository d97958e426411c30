//! Shares out the reading of the input: tells each worker what to parse and which rows to take.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::planner::{BlockId, Digest, Piece, Planner, Rules, Step};
use super::position::{InputState, Suspect, TableState};
use super::recognize::recognize;
use super::source::{AnyParsed, AnyRows, InputBlock, Table};
use super::survey::survey;
use super::{BadRecord, Cut, InputFile};
use crate::runtime::board::{Board, lock};
use crate::runtime::checkpoint::Manifest;
use crate::runtime::cluster::{Decision, Peers};
use crate::runtime::{Block, Error, Job, Origin, Place, Reason, Stray, WatermarkOverride};
use crate::time::Timestamp;
use crate::time::clock::Sweep;

const STRAYS_SHOWN: usize = 10;

pub(crate) enum Task {
    /// Send these rows into the dataflow.
    Take {
        table: usize,
        block: Block<Box<dyn AnyRows>>,
    },
    /// Call [`Feed::parse`].
    Parse {
        block: BlockId,
        cut: Cut,
        is_needed: bool,
    },
    /// The open batch has all of its rows.
    End(BatchEnd),
    Wait,
}

#[derive(Clone, Default)]
pub(crate) struct BatchEnd {
    pub batch: u64,
    pub watermark: i64,
    /// Those that this process read.
    pub input_rows: u64,
    pub input_ended: bool,
    /// The run was asked to stop, and does so after this batch.
    pub interrupted: bool,
    /// Where the input stands, if the batch is to be checkpointed.
    pub checkpoint: Option<Arc<InputState>>,
    pub bytes_read: u64,
    pub bytes_total: u64,
    pub stray_rows: u64,
    pub strays: Vec<Stray>,
}

struct Queue {
    planner: Planner,
    parsed: HashMap<BlockId, AnyParsed>,
    parsing: HashSet<BlockId>,
    /// Blocks that gave an error when read ahead. They are left until they are needed.
    unguessable: HashSet<BlockId>,
    open: BatchEnd,
    ended: Option<BatchEnd>,
    /// The wall clock when the open batch began.
    began: i64,
    last_checkpoint: Instant,
}

pub(crate) struct Feed<'job> {
    job: &'job Job,
    tables: Vec<Table>,
    rules: Rules,
    /// How many blocks parsing may run ahead.
    horizon: usize,
    board: Arc<Board>,
    peers: Arc<Peers>,
    queue: Mutex<Queue>,
}

impl<'job> Feed<'job> {
    /// Goes on from `stored`, if the job has a checkpoint. `now` is the same in every process.
    pub fn new(
        job: &'job Job,
        mut tables: Vec<Table>,
        stored: Option<&Manifest>,
        now: Timestamp,
        (board, peers): (Arc<Board>, Arc<Peers>),
    ) -> Result<Self, Error> {
        let rules = Rules {
            batching: job.batching,
            exact: job.watermark == Some(WatermarkOverride::Exact),
            more_may_come: (job.keep_open || stored.is_some()).then_some(now),
        };
        let fresh = Manifest::default();
        let Manifest { batch, input, .. } = stored.unwrap_or(&fresh);
        let mut planner = Planner::new(rules, *batch, input);
        for table in &mut tables {
            let TableState { highest, files } =
                input.tables.get(&table.name).cloned().unwrap_or_default();
            let recognized =
                stored.map(|_| recognize(table, &files, rules.is_by_files())).transpose()?;
            let (known, gone) =
                recognized.map(|recognized| (recognized.known, recognized.gone)).unzip();
            let surveys = survey(table, known, rules, job.threads())?;
            planner.add_table(
                table,
                surveys,
                TableState { highest, files: gone.unwrap_or_default() },
            );
        }
        board.begin_batch(*batch, now.as_micros());
        let queue = Queue {
            open: BatchEnd {
                batch: *batch,
                bytes_total: planner.bytes_total,
                ..BatchEnd::default()
            },
            planner,
            parsed: HashMap::new(),
            parsing: HashSet::new(),
            unguessable: HashSet::new(),
            ended: None,
            began: now.as_micros(),
            last_checkpoint: Instant::now(),
        };
        let horizon = 48.max(4 * job.threads()) * peers.processes();
        Ok(Self { job, tables, rules, horizon, board, peers, queue: Mutex::new(queue) })
    }

    /// Before the first batch: what the last run's last batch would say now.
    pub fn start(&self) -> (u64, BatchEnd) {
        let Queue { planner, open, .. } = &*lock(&self.queue);
        let checkpoint = Some(Arc::new(planner.state()));
        (
            planner.batch,
            BatchEnd {
                watermark: planner.watermark,
                input_ended: !planner.has_input(),
                checkpoint,
                ..open.clone()
            },
        )
    }

    /// What a worker that is filling `batch` should do next.
    pub fn task(&self, batch: u64) -> Result<Task, Error> {
        let queue = &mut *lock(&self.queue);
        if let Some(end) = queue.ended.as_ref().filter(|end| end.batch == batch) {
            return Ok(Task::End(end.clone()));
        }
        self.peers
            .take_digests()
            .into_iter()
            .for_each(|(block, digest)| queue.planner.learn(block, digest));
        loop {
            return match self.step(queue) {
                Step::Piece(piece) if self.is_ours(piece.block) => self.take(queue, &piece),
                Step::Piece(_) => continue,
                Step::Need(block, cut) if self.is_ours(block) && queue.parsing.insert(block) => {
                    Ok(Task::Parse { block, cut, is_needed: true })
                }
                Step::Need(..) => Ok(self.speculate(queue)),
                Step::Full => {
                    Ok(self.end_batch(queue).map_or_else(|| self.speculate(queue), Task::End))
                }
            };
        }
    }

    /// Parses a block ahead of need, if there is one. For a worker that waits for the others.
    pub fn read_ahead(&self) -> Result<bool, Error> {
        let task = self.speculate(&mut lock(&self.queue));
        let Task::Parse { block, cut, is_needed } = task else { return Ok(false) };
        self.parse(block, cut, is_needed).map(|()| true)
    }

    /// An error counts only if the block `is_needed`: a guess may be wrong, and earlier batches come first.
    pub fn parse(&self, block: BlockId, cut: Cut, is_needed: bool) -> Result<(), Error> {
        let (table, file) = self.locate(block.file);
        let table = &self.tables[table];
        let outcome = match (table.read)(file, cut) {
            Ok(parsed) => Some((self.digest(table, &parsed), parsed)),
            Err(_) if !is_needed => None,
            Err(error) => return Err(error),
        };
        outcome.iter().for_each(|(digest, _)| self.peers.share_digest(block, digest));
        let mut queue = lock(&self.queue);
        queue.parsing.remove(&block);
        if let Some((digest, parsed)) = outcome {
            queue.planner.learn(block, digest);
            queue.parsed.insert(block, parsed);
        } else {
            queue.unguessable.insert(block);
        }
        drop(queue);
        self.board.wake_all();
        Ok(())
    }

    fn step(&self, Queue { planner, parsed, open, .. }: &mut Queue) -> Step {
        let identify = |piece: &Piece, row| match parsed.get(&piece.block) {
            Some(parsed) => {
                let record = record_of(parsed, piece.rows.start + row);
                Suspect::Read(self.input_block(piece, parsed), piece.first_number + record)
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
        let (batch, input_ended) = (queue.open.batch, !queue.planner.has_input());
        let decide = |stop: bool| {
            let is_due = queue.last_checkpoint.elapsed() >= self.job.checkpoint_interval();
            Decision {
                checkpoint: self.job.checkpoint.is_some() && (is_due || input_ended || stop),
                stop,
                // A later batch must be later than any watermark that this one's time gives.
                wall_clock: Timestamp::now().as_micros().max(queue.began + 1),
            }
        };
        let decision = self.peers.decide(batch, self.job.stop.load(Ordering::SeqCst), decide)?;
        queue.planner.end_batch(std::mem::replace(&mut queue.began, decision.wall_clock));
        self.board.begin_batch(batch + 1, decision.wall_clock);
        if decision.checkpoint {
            queue.last_checkpoint = Instant::now();
        }
        let end = BatchEnd {
            watermark: queue.planner.watermark,
            input_ended,
            interrupted: decision.stop && !input_ended,
            checkpoint: decision.checkpoint.then(|| Arc::new(queue.planner.state())),
            bytes_read: queue.planner.bytes_read,
            ..queue.open.clone()
        };
        (queue.open.batch, queue.open.input_rows) = (batch + 1, 0);
        queue.ended = Some(end.clone());
        self.board.wake_all();
        Some(end)
    }

    fn is_ours(&self, block: BlockId) -> bool {
        (block.file + block.number as usize) % self.peers.processes() == self.peers.process()
    }

    fn digest(&self, table: &Table, parsed: &AnyParsed) -> Digest {
        Digest {
            extent: parsed.extent,
            rows: parsed.rows.count(),
            bad_rows: parsed.bad.len(),
            sweep: Sweep::of(&parsed.times, self.rules.limits(&table.settings)),
            times: parsed.times.clone(),
        }
    }

    fn speculate(&self, queue: &mut Queue) -> Task {
        let is_free = |block: &BlockId| {
            self.is_ours(*block)
                && !queue.parsing.contains(block)
                && !queue.unguessable.contains(block)
        };
        let Some(block) = queue.planner.upcoming(self.horizon).find(is_free) else {
            return Task::Wait;
        };
        queue.parsing.insert(block);
        Task::Parse { block, cut: queue.planner.cut_of(block), is_needed: false }
    }

    fn take(&self, queue: &mut Queue, piece: &Piece) -> Result<Task, Error> {
        let (table, _) = self.locate(piece.block.file);
        let mut parsed =
            queue.parsed.remove(&piece.block).expect("a block with a digest is parsed");
        let input = self.input_block(piece, &parsed);

        // Bad records go with the piece that reaches them.
        let record = |row| record_of(&parsed, row);
        let first = piece.rows.start.checked_sub(1).map_or(0, |row| record(row) + 1);
        let end = if piece.is_last { u64::MAX } else { record(piece.rows.end - 1) };
        let bad: Vec<_> =
            parsed.bad.iter().filter(|bad| (first..end).contains(&(bad.index as u64))).collect();
        if let Some(bad) = bad.first().filter(|_| !self.tables[table].settings.skip_bad_rows) {
            let place = input.place(piece.first_number + bad.index as u64);
            return Err(Error::BadRow { place, problem: bad.problem.clone() });
        }
        if !bad.is_empty() {
            let rejects = bad.iter().map(|bad| {
                let mut reject = input.reject(piece.first_number + bad.index as u64, Reason::Bad);
                reject.error = Some(bad.problem.clone());
                reject
            });
            self.board.reject(queue.open.batch, rejects);
        }
        queue.open.input_rows += (piece.rows.len() + bad.len()) as u64;

        let position = |record| Block::position_of(piece.first_number + record);
        let positions = if parsed.bad.is_empty() {
            piece.rows.clone().map(|row| position(row as u64)).collect()
        } else {
            piece.rows.clone().map(|row| position(record(row))).collect()
        };
        let already_taken = parsed.rows.count() + piece.rows.start - piece.rows_in_block;
        if already_taken > 0 {
            // An earlier run took them.
            parsed.rows.split_front(already_taken);
        }
        let (rows, mut times) = if piece.is_last {
            parsed.times.drain(..piece.rows.start.min(parsed.times.len()));
            (parsed.rows, parsed.times)
        } else {
            let times = parsed.times.get(piece.rows.clone()).unwrap_or_default().to_vec();
            let rows = parsed.rows.split_front(piece.rows.len());
            queue.parsed.insert(piece.block, parsed);
            (rows, times)
        };
        if self.tables[table].settings.follows_wall_clock {
            times = vec![queue.began; piece.rows.len()];
        }
        let block =
            Block { rows, times, positions, origin: Origin::Input(input), retraction: false };
        Ok(Task::Take { table, block })
    }

    /// A file, and the number of its table.
    fn locate(&self, mut file: usize) -> (usize, &InputFile) {
        for (number, table) in self.tables.iter().enumerate() {
            match table.files.get(file) {
                Some(found) => return (number, found),
                None => file -= table.files.len(),
            }
        }
        unreachable!("files are numbered across the tables")
    }

    fn input_block(&self, piece: &Piece, parsed: &AnyParsed) -> Arc<InputBlock> {
        let file = self.locate(piece.block.file).1.path.to_string_lossy().into();
        let (first_line, first_number) = (piece.first_line, piece.first_number);
        Arc::new(InputBlock {
            file,
            first_line,
            first_number,
            records: Arc::clone(&parsed.records),
        })
    }
}

fn record_of(parsed: &AnyParsed, row: usize) -> u64 {
    BadRecord::index_of_row(&parsed.bad, row) as u64
}
