//! Shares out the reading of the input: tells each worker what to parse and which rows to take.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};

use super::monitor::{Board, lock};
use super::planner::{BlockId, Digest, Piece, Planner, Rules, Step};
use super::source::{AnyParsed, AnyRows, InputBlock, Table};
use super::survey::survey;
use super::{BadRecord, Block, Cut, Error, Origin, Reason, Start, Stray};
use crate::time::Timestamp;
use crate::time::clock::Sweep;

const STRAYS_SHOWN: usize = 10;

pub(super) enum Task {
    /// Send these rows into the dataflow.
    Take {
        table: usize,
        block: Block<Box<dyn AnyRows>>,
    },
    /// Call [`Feed::parse`].
    Parse(BlockId, Cut),
    /// The open batch has all of its rows.
    End(BatchEnd),
    Wait,
}

#[derive(Clone, Debug, Default)]
pub(super) struct BatchEnd {
    pub batch: u64,
    pub watermark: i64,
    pub input_rows: u64,
    pub input_ended: bool,
    /// The run was asked to stop, and does so after this batch.
    pub interrupted: bool,
    pub bytes_read: u64,
    pub stray_rows: u64,
    pub strays: Vec<Stray>,
}

/// A row that ran ahead of its clock: its block, and its number among the job's records.
type RowId = (Arc<InputBlock>, u64);

struct Queue {
    planner: Planner<RowId>,
    parsed: HashMap<BlockId, AnyParsed>,
    parsing: HashSet<BlockId>,
    /// Blocks whose guessed start gave an error, which means nothing until the start is known.
    unguessable: HashSet<BlockId>,
    open: BatchEnd,
    ended: Option<BatchEnd>,
}

pub(super) struct Feed {
    tables: Vec<Table>,
    rules: Rules,
    /// How many blocks parsing may run ahead.
    horizon: usize,
    board: Arc<Board>,
    queue: Mutex<Queue>,
}

impl Feed {
    pub fn new(
        tables: Vec<Table>,
        rules: Rules,
        workers: usize,
        board: Arc<Board>,
    ) -> Result<Self, Error> {
        let queue = Queue {
            planner: Planner::new(&tables, survey(&tables, rules.exact, workers)?, rules),
            parsed: HashMap::new(),
            parsing: HashSet::new(),
            unguessable: HashSet::new(),
            open: BatchEnd::default(),
            ended: None,
        };
        Ok(Self { tables, rules, horizon: 32.max(4 * workers), board, queue: Mutex::new(queue) })
    }

    /// What a worker that is filling `batch` should do next.
    pub fn task(&self, batch: u64, interrupted: bool) -> Result<Task, Error> {
        let mut guard = lock(&self.queue);
        let queue = &mut *guard;
        if let Some(end) = queue.ended.as_ref().filter(|end| end.batch == batch) {
            return Ok(Task::End(end.clone()));
        }
        let Queue { planner, parsed, open, .. } = queue;
        let names = |file| self.name_of(file);
        let identify = |piece: &Piece, row| {
            let parsed = &parsed[&piece.block];
            let record = record_of(parsed, piece.rows.start + row);
            (input_block(names(piece.block.file), piece, parsed), piece.first_number + record)
        };
        let stray = |time, (block, number): RowId| {
            open.stray_rows += 1;
            if open.strays.len() < STRAYS_SHOWN {
                open.strays
                    .push(Stray { place: block.place(number), time: Timestamp::from_micros(time) });
            }
        };
        match planner.step(identify, stray) {
            Step::Piece(piece) => self.take(queue, &piece),
            Step::Need(block, cut) if queue.parsing.insert(block) => Ok(Task::Parse(block, cut)),
            Step::Need(..) => Ok(self.speculate(queue)),
            Step::End { watermark, input_ended } => {
                let end = BatchEnd {
                    batch,
                    watermark,
                    input_ended,
                    interrupted: interrupted && !input_ended,
                    bytes_read: queue.planner.bytes_read,
                    ..queue.open.clone()
                };
                (queue.open.batch, queue.open.input_rows) = (batch + 1, 0);
                queue.ended = Some(end.clone());
                self.board.wake_all();
                Ok(Task::End(end))
            }
        }
    }

    /// Parses a block ahead of need, if there is one. For a worker that waits for the others.
    pub fn read_ahead(&self) -> Result<bool, Error> {
        let task = self.speculate(&mut lock(&self.queue));
        let Task::Parse(block, cut) = task else { return Ok(false) };
        self.parse(block, cut).map(|()| true)
    }

    pub fn parse(&self, block: BlockId, cut: Cut) -> Result<(), Error> {
        let (table, index) = self.locate(block.file);
        let outcome = match (table.read)(index, cut) {
            Ok(parsed) => Some((self.digest(table, &parsed), parsed)),
            Err(_) if matches!(cut.start, Start::Guess(_)) => None,
            Err(error) => return Err(error),
        };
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
        let is_free =
            |block: &BlockId| !queue.parsing.contains(block) && !queue.unguessable.contains(block);
        let Some(block) = queue.planner.upcoming(self.horizon).find(is_free) else {
            return Task::Wait;
        };
        queue.parsing.insert(block);
        Task::Parse(block, Cut::block(block.number, None))
    }

    fn take(&self, queue: &mut Queue, piece: &Piece) -> Result<Task, Error> {
        let (table, _) = queue.planner.locate(piece.block.file);
        let mut parsed =
            queue.parsed.remove(&piece.block).expect("a block with a digest is parsed");
        let input = input_block(self.name_of(piece.block.file), piece, &parsed);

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
        let (rows, times) = if piece.is_last {
            parsed.times.drain(..piece.rows.start.min(parsed.times.len()));
            (parsed.rows, parsed.times)
        } else {
            let times = parsed.times.get(piece.rows.clone()).unwrap_or_default().to_vec();
            let rows = parsed.rows.split_front(piece.rows.len());
            queue.parsed.insert(piece.block, parsed);
            (rows, times)
        };
        let block =
            Block { rows, times, positions, origin: Origin::Input(input), retraction: false };
        Ok(Task::Take { table, block })
    }

    fn locate(&self, mut file: usize) -> (&Table, usize) {
        for table in &self.tables {
            if file < table.files.len() {
                return (table, file);
            }
            file -= table.files.len();
        }
        unreachable!("files are numbered across the tables")
    }

    fn name_of(&self, file: usize) -> Arc<str> {
        let (table, index) = self.locate(file);
        table.files[index].path.to_string_lossy().into()
    }
}

fn input_block(file: Arc<str>, piece: &Piece, parsed: &AnyParsed) -> Arc<InputBlock> {
    let (first_line, first_number) = (piece.first_line, piece.first_number);
    Arc::new(InputBlock { file, first_line, first_number, records: Arc::clone(&parsed.records) })
}

fn record_of(parsed: &AnyParsed, row: usize) -> u64 {
    BadRecord::index_of_row(&parsed.bad, row) as u64
}
