//! Decides which rows make up each batch, and the watermark after it.
//!
//! The file furthest behind in event time is read next, and the watermark waits for the slowest.
//! The planner does no I/O and sees only digests of blocks, so its decisions depend on the input
//! alone, never on workers or on how far parsing has run ahead.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::ops::Range;

use super::source::{BLOCK_BYTES, Table};
use super::survey::{Survey, block_after, lowest};
use super::{Batching, Cut, Extent, TableSettings};
use crate::time::clock::{Clock, Limits, Sweep, watermark_at};
use crate::time::{Duration, END_OF_TIME, NO_TIME, Timestamp, days, hours};

const BATCH_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct BlockId {
    /// Counted across all tables.
    pub file: usize,
    pub number: u64,
}

/// What the planner needs to know of a parsed block.
pub(super) struct Digest {
    pub extent: Extent,
    pub rows: usize,
    pub bad_rows: usize,
    pub times: Vec<i64>,
    pub sweep: Sweep,
}

/// Some of a block's rows, next in the open batch.
pub(super) struct Piece {
    pub block: BlockId,
    pub rows: Range<usize>,
    /// Whether the block has no further rows.
    pub is_last: bool,
    pub first_line: u64,
    /// The number of the block's first record among all that the job reads.
    pub first_number: u64,
}

pub(super) enum Step {
    Piece(Piece),
    /// Nothing can be decided until this block is parsed, from this cut.
    Need(BlockId, Cut),
    End {
        watermark: i64,
        input_ended: bool,
    },
}

/// Files are read in ascending order of this.
type Turn = (Rank, i64, usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Static,
    Stream,
}

struct File<R> {
    table: usize,
    /// Among its table's files.
    index: usize,
    blocks: u64,
    /// Where the next block starts.
    block: u64,
    offset: u64,
    line: u64,
    /// The rows of that block already handed out, and the number of its first record.
    begun: Option<(usize, u64)>,
    clock: Clock<R>,
    lowest_from: Vec<i64>,
    /// The watermark that this file allows while it is unfinished.
    hold: i64,
    /// How far the last block moved `hold`.
    pace: Option<i64>,
}

struct TableClock {
    settings: TableSettings,
    limits: Limits,
    /// The furthest that rows have moved any of its files' clocks.
    highest: i64,
    pace: i64,
}

#[derive(Clone, Copy)]
pub(super) struct Rules {
    pub batching: Batching,
    pub exact: bool,
    /// The wall clock, if input may arrive after this run.
    pub more_may_come: Option<Timestamp>,
}

impl Rules {
    pub fn limits(&self, table: &TableSettings) -> Limits {
        if self.exact || matches!(self.batching, Batching::Files(_)) {
            return Limits::NONE;
        }
        let max_jump = table.max_jump.unwrap_or(hours(1).max(table.delay.unwrap_or_default()));
        let ceiling = self.more_may_come.map_or(END_OF_TIME, |now| (now + days(1)).as_micros());
        Limits { max_jump: max_jump.as_micros(), ceiling }
    }
}

/// `R` identifies a row that may turn out to be a stray.
pub(super) struct Planner<R> {
    rules: Rules,
    tables: Vec<TableClock>,
    files: Vec<File<R>>,
    unfinished: BTreeSet<Turn>,
    digests: HashMap<BlockId, Digest>,
    batch: u64,
    batch_rows: u64,
    batch_bytes: u64,
    records: u64,
    watermark: i64,
    pub bytes_read: u64,
}

impl<R> Planner<R> {
    pub fn new(tables: &[Table], surveys: Vec<Survey>, rules: Rules) -> Self {
        let clock = |table: &Table| TableClock {
            settings: table.settings,
            limits: rules.limits(&table.settings),
            highest: NO_TIME,
            pace: 0,
        };
        let mut planner = Self {
            rules,
            tables: tables.iter().map(clock).collect(),
            files: Vec::new(),
            unfinished: BTreeSet::new(),
            digests: HashMap::new(),
            batch: 0,
            batch_rows: 0,
            batch_bytes: 0,
            records: 0,
            watermark: NO_TIME,
            bytes_read: 0,
        };
        let files = tables.iter().enumerate().flat_map(|(table, contents)| {
            contents.files.iter().enumerate().map(move |(index, file)| (table, index, file.bytes))
        });
        for (id, ((table, index, bytes), survey)) in files.zip(surveys).enumerate() {
            planner.files.push(File {
                table,
                index,
                blocks: bytes.div_ceil(BLOCK_BYTES),
                block: 0,
                offset: 0,
                line: 1,
                begun: None,
                clock: Clock::before(&survey.first_times),
                lowest_from: survey.lowest_from,
                hold: NO_TIME,
                pace: None,
            });
            planner.files[id].hold = planner.hold(id, &[]);
            planner.unfinished.insert(planner.turn(id));
        }
        planner
    }

    /// A file's table, and its index there.
    pub fn locate(&self, file: usize) -> (usize, usize) {
        (self.files[file].table, self.files[file].index)
    }

    pub fn learn(&mut self, block: BlockId, digest: Digest) {
        self.digests.insert(block, digest);
    }

    /// The next decision. `identify` names a row of a piece, and `stray` is told of strays.
    pub fn step(
        &mut self,
        identify: impl Fn(&Piece, usize) -> R,
        mut stray: impl FnMut(i64, R),
    ) -> Step {
        let Some(&turn) = self.unfinished.first().filter(|turn| !self.is_full(turn)) else {
            return self.end_batch();
        };
        let (rank, _, id) = turn;
        let file = &mut self.files[id];
        let block = BlockId { file: id, number: file.block };
        let digest = self.digests.remove(&block);
        let Some(digest) = digest.filter(|digest| digest.extent.start == file.offset) else {
            return Step::Need(block, Cut::block(file.block, Some(file.offset)));
        };

        let (taken, first_number) = file.begun.take().unwrap_or((0, self.records));
        if first_number == self.records {
            self.records += (digest.rows + digest.bad_rows) as u64;
        }
        let mut rows = taken..digest.rows;
        if let (Batching::Rows(limit), Rank::Stream) = (self.rules.batching, rank) {
            rows.end = rows.end.min(taken.saturating_add((limit - self.batch_rows) as usize));
            self.batch_rows += rows.len() as u64;
        }
        let is_last = rows.end == digest.rows;
        let piece =
            Piece { block, rows: rows.clone(), is_last, first_line: file.line, first_number };

        let table = &mut self.tables[file.table];
        let times = digest.times.get(rows.clone()).unwrap_or_default();
        let sweep =
            if rows.len() == digest.rows { digest.sweep } else { Sweep::of(times, table.limits) };
        let before = file.clock.now();
        file.clock.read(times, sweep, table.limits, |row| identify(&piece, row), &mut stray);
        if file.clock.now() > before {
            table.highest = table.highest.max(file.clock.now());
        }

        let extent = digest.extent;
        if is_last {
            (file.block, file.offset) = (block_after(file.block, extent), extent.end);
            file.line += extent.lines;
            self.bytes_read += extent.end - extent.start;
            if rank == Rank::Stream {
                self.batch_bytes += extent.end - extent.start;
            }
        } else {
            file.begun = Some((rows.end, first_number));
        }
        self.unfinished.remove(&turn);
        if is_last && extent.is_last {
            file.clock.end(stray);
        } else {
            self.requeue(
                id,
                digest.times.get(rows.end..).unwrap_or_default(),
                rows.len() == digest.rows,
            );
        }
        if !is_last {
            self.digests.insert(block, digest);
        }
        Step::Piece(piece)
    }

    /// The unparsed blocks among the `horizon` that will probably be read next, soonest first.
    pub fn upcoming(&self, horizon: usize) -> impl Iterator<Item = BlockId> {
        let heads = self.unfinished.iter().take(horizon);
        let mut queue: BinaryHeap<_> =
            heads.map(|&turn| Reverse((turn, self.files[turn.2].block))).collect();
        let forecast = std::iter::from_fn(move || {
            let Reverse(((rank, hold, id), number)) = queue.pop()?;
            let file = &self.files[id];
            if number + 1 < file.blocks {
                let by_time = !matches!(self.rules.batching, Batching::Files(_));
                let pace = file.pace.unwrap_or(self.tables[file.table].pace) * i64::from(by_time);
                queue.push(Reverse(((rank, hold.saturating_add(pace), id), number + 1)));
            }
            Some(BlockId { file: id, number })
        });
        // When many forecasts were wrong, their blocks are waiting: keep from adding to them.
        let horizon = if self.digests.len() > 4 * horizon { horizon / 8 } else { horizon };
        forecast.take(horizon).filter(|block| !self.digests.contains_key(block))
    }

    fn requeue(&mut self, id: usize, unread: &[i64], read_whole_block: bool) {
        let hold = self.hold(id, unread);
        let file = &mut self.files[id];
        if read_whole_block && file.hold != NO_TIME {
            let pace = hold.saturating_sub(file.hold);
            (file.pace, self.tables[file.table].pace) = (Some(pace), pace);
        }
        file.hold = hold;
        self.unfinished.insert(self.turn(id));
    }

    /// The watermark that an unfinished file allows, given the `unread` times of a begun block.
    fn hold(&self, id: usize, unread: &[i64]) -> i64 {
        let file = &self.files[id];
        let table = &self.tables[file.table];
        let Some(delay) = table.settings.delay else { return NO_TIME };
        let (clock, delay) = if self.rules.exact {
            let later = file.block as usize + usize::from(file.begun.is_some());
            let later = file.lowest_from.get(later).copied().unwrap_or(END_OF_TIME);
            (later.min(lowest(unread)) - 1, Duration::default())
        } else {
            (file.clock.now(), delay)
        };
        // A file with no believable time left holds nothing back.
        let is_spent = clock == END_OF_TIME - 1 || clock > table.limits.ceiling;
        if is_spent { END_OF_TIME } else { watermark_at(clock, delay) }
    }

    fn turn(&self, id: usize) -> Turn {
        let file = &self.files[id];
        match self.rules.batching {
            _ if self.tables[file.table].settings.is_static => (Rank::Static, 0, id),
            Batching::Files(count) => (Rank::Stream, (file.index as u64 / count) as i64, id),
            _ => (Rank::Stream, file.hold, id),
        }
    }

    fn is_full(&self, &&(rank, turn, _): &&Turn) -> bool {
        rank == Rank::Stream
            && match self.rules.batching {
                Batching::Bytes => self.batch_bytes >= BATCH_BYTES,
                Batching::Rows(limit) => self.batch_rows >= limit,
                Batching::Files(_) => turn as u64 > self.batch,
            }
    }

    fn end_batch(&mut self) -> Step {
        self.watermark = self.watermark.max(self.slowest());
        (self.batch, self.batch_rows, self.batch_bytes) = (self.batch + 1, 0, 0);
        Step::End { watermark: self.watermark, input_ended: self.unfinished.is_empty() }
    }

    /// The lowest watermark among the tables that have a say.
    fn slowest(&self) -> i64 {
        let plain = matches!(self.rules.batching, Batching::Files(_)) && !self.rules.exact;
        let mut holds = vec![END_OF_TIME; self.tables.len()];
        for file in self.unfinished.iter().filter(|_| !plain).map(|turn| &self.files[turn.2]) {
            holds[file.table] = holds[file.table].min(file.hold);
        }
        let mut reading = vec![false; self.tables.len()];
        self.unfinished.iter().for_each(|turn| reading[self.files[turn.2].table] = true);

        let lowest = |finished_too: bool| {
            let tables = self.tables.iter().zip(&holds).zip(&reading);
            let marks = tables.filter_map(|((table, &hold), &reading)| {
                let reached = watermark_at(table.highest, table.settings.delay?);
                (reading || finished_too).then_some(if hold == END_OF_TIME {
                    reached
                } else {
                    hold
                })
            });
            marks.min()
        };
        lowest(self.rules.more_may_come.is_some()).or_else(|| lowest(true)).unwrap_or(NO_TIME)
    }
}
