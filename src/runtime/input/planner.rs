//! Decides which rows make up each batch, and the watermark after it.
//!
//! The file furthest behind in event time is read next, and the watermark waits for the slowest.
//! The planner does no I/O and sees only digests of blocks, so its decisions depend on the input
//! alone: never on workers, on processes (each runs its own), or on how far parsing has run ahead.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::position::{FileState, InputState, Suspect, TableState};
use super::source::{BLOCK_BYTES, Table};
use super::survey::{Survey, block_after, lowest};
use super::{Cut, Extent, TableSettings};
use crate::runtime::Batching;
use crate::time::clock::{Limits, Sweep, watermark_at};
use crate::time::{Duration, END_OF_TIME, NO_TIME, Timestamp, days, hours};

const BATCH_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct BlockId {
    /// Counted across all tables.
    pub file: usize,
    pub number: u64,
}

/// What the planner needs to know of a parsed block.
#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Digest {
    pub extent: Extent,
    pub rows: usize,
    pub bad_rows: usize,
    #[serde(with = "crate::state::words")]
    pub times: Vec<i64>,
    pub sweep: Sweep,
}

/// Some of a block's rows, next in the open batch.
pub(super) struct Piece {
    pub block: BlockId,
    pub rows: Range<usize>,
    pub rows_in_block: usize,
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
    /// The batch has all of its rows.
    Full,
}

/// Files are read in ascending order of this.
type Turn = (Rank, i64, usize);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Static,
    Stream,
}

struct File {
    table: usize,
    /// With batches of files, the one that it is in.
    batch: u64,
    blocks: u64,
    survey: Survey,
    /// How far the last block moved its hold on the watermark.
    pace: Option<i64>,
}

struct TableClock {
    name: String,
    settings: TableSettings,
    limits: Limits,
    /// The furthest that rows have moved any of its files' clocks.
    highest: i64,
    pace: i64,
    /// Files that were read in earlier runs and are gone.
    gone: Vec<FileState>,
}

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub batching: Batching,
    pub exact: bool,
    /// The wall clock, if input may arrive after this run.
    pub more_may_come: Option<Timestamp>,
}

impl Rules {
    pub fn limits(&self, table: &TableSettings) -> Limits {
        if self.exact || self.is_by_files() {
            return Limits::NONE;
        }
        let max_jump = table.max_jump.unwrap_or(hours(1).max(table.delay.unwrap_or_default()));
        let ceiling = self.more_may_come.map_or(END_OF_TIME, |now| (now + days(1)).as_micros());
        Limits { max_jump: max_jump.as_micros(), ceiling }
    }

    pub fn is_by_files(&self) -> bool {
        matches!(self.batching, Batching::Files(_))
    }
}

pub(super) struct Planner {
    rules: Rules,
    tables: Vec<TableClock>,
    files: Vec<File>,
    unfinished: BTreeSet<Turn>,
    digests: HashMap<BlockId, Digest>,
    pub batch: u64,
    batch_rows: u64,
    batch_bytes: u64,
    records: u64,
    pub watermark: i64,
    pub bytes_read: u64,
    pub bytes_total: u64,
}

impl Planner {
    /// Starts at `batch`, with no tables yet.
    pub fn new(rules: Rules, batch: u64, stored: &InputState) -> Self {
        Self {
            rules,
            tables: Vec::new(),
            files: Vec::new(),
            unfinished: BTreeSet::new(),
            digests: HashMap::new(),
            batch,
            batch_rows: 0,
            batch_bytes: 0,
            records: stored.records,
            watermark: stored.watermark.unwrap_or(NO_TIME),
            bytes_read: 0,
            bytes_total: 0,
        }
    }

    /// `stored` has only the files that are gone; the surveys cover the others.
    pub fn add_table(&mut self, table: &Table, surveys: Vec<Survey>, stored: TableState) {
        self.tables.push(TableClock {
            name: table.name.clone(),
            settings: table.settings,
            limits: self.rules.limits(&table.settings),
            highest: stored.highest.unwrap_or(NO_TIME),
            pace: 0,
            gone: stored.files,
        });
        let (per_batch, mut waiting) =
            (if let Batching::Files(count) = self.rules.batching { count } else { 1 }, 0);
        for (file, survey) in table.files.iter().zip(surveys) {
            let (id, cursor) = (self.files.len(), &survey.cursor);
            let (is_finished, keeps_hold) =
                (cursor.is_finished, self.rules.exact && cursor.begun.is_some());
            self.bytes_total +=
                if is_finished { 0 } else { file.bytes.saturating_sub(cursor.offset) };
            let (batch, blocks) =
                (self.batch + waiting / per_batch, file.bytes.div_ceil(BLOCK_BYTES));
            self.files.push(File {
                table: self.tables.len() - 1,
                batch,
                blocks,
                survey,
                pace: None,
            });
            if !is_finished {
                if !keeps_hold {
                    self.files[id].survey.cursor.hold = self.hold(id, &[]);
                }
                self.unfinished.insert(self.turn(id));
                waiting += 1;
            }
        }
    }

    /// Where the input stands between two batches.
    pub fn state(&self) -> InputState {
        let known = |time| Timestamp::unless_null(time).map(Timestamp::as_micros);
        let mut states: Vec<_> = self
            .tables
            .iter()
            .map(|table| TableState { highest: known(table.highest), files: table.gone.clone() })
            .collect();
        for File { table, survey, .. } in
            self.files.iter().filter(|file| file.survey.cursor.has_begun())
        {
            let state = survey
                .identity
                .clone()
                .map(|identity| FileState { identity, cursor: survey.cursor.clone() });
            states[*table].files.extend(state);
        }
        let tables = self.tables.iter().map(|table| table.name.clone()).zip(states).collect();
        InputState { watermark: known(self.watermark), records: self.records, tables }
    }

    pub fn has_input(&self) -> bool {
        !self.unfinished.is_empty()
    }

    pub fn learn(&mut self, block: BlockId, digest: Digest) {
        self.digests.insert(block, digest);
    }

    /// The next decision. `identify` names a row of a piece, and `stray` is told of strays.
    pub fn step(
        &mut self,
        identify: impl Fn(&Piece, usize) -> Suspect,
        mut stray: impl FnMut(i64, Suspect),
    ) -> Step {
        let Some(&turn) = self.unfinished.first().filter(|turn| !self.is_full(turn)) else {
            return Step::Full;
        };
        let (rank, _, id) = turn;
        let File { table, survey: Survey { cursor, .. }, .. } = &mut self.files[id];
        let block = BlockId { file: id, number: cursor.block };
        let digest = self.digests.remove(&block);
        let Some(digest) = digest.filter(|digest| digest.extent.start == cursor.offset) else {
            return Step::Need(block, Cut::block(cursor.block, Some(cursor.offset)));
        };

        let extent = digest.extent;
        let (taken, first_number) = cursor.begun.take().unwrap_or_else(|| {
            // A file's last block may have grown by the time a later run goes on with it.
            let reserved = (digest.rows + digest.bad_rows) as u64
                + if extent.is_last { BLOCK_BYTES } else { 0 };
            self.records += reserved;
            (0, self.records - reserved)
        });
        let mut rows = taken.min(digest.rows)..digest.rows;
        if let (Batching::Rows(limit), Rank::Stream) = (self.rules.batching, rank) {
            rows.end = rows.end.min(taken.saturating_add((limit - self.batch_rows) as usize));
            self.batch_rows += rows.len() as u64;
        }
        let (is_last, is_whole) = (rows.end == digest.rows, rows.len() == digest.rows);
        let piece = Piece {
            block,
            rows: rows.clone(),
            rows_in_block: digest.rows,
            is_last,
            first_line: cursor.line,
            first_number,
        };

        let table = &mut self.tables[*table];
        let times = digest.times.get(rows.clone()).unwrap_or_default();
        let sweep = if is_whole { digest.sweep } else { Sweep::of(times, table.limits) };
        let before = cursor.clock.now();
        cursor.clock.read(times, sweep, table.limits, |row| identify(&piece, row), &mut stray);
        if cursor.clock.now() > before {
            table.highest = table.highest.max(cursor.clock.now());
        }

        cursor.rows += rows.len() as u64;
        if is_last {
            (cursor.block, cursor.offset) = (block_after(cursor.block, extent), extent.end);
            cursor.line += extent.lines;
            cursor.rows += digest.bad_rows as u64;
            self.bytes_read += extent.end - extent.start;
            if rank == Rank::Stream {
                self.batch_bytes += extent.end - extent.start;
            }
        } else {
            cursor.begun = Some((rows.end, first_number));
        }
        self.unfinished.remove(&turn);
        if is_last && extent.is_last {
            cursor.is_finished = true;
            // If rows are appended, those that ran ahead may yet prove to be a real gap.
            let mut clock = cursor.clock.clone();
            clock.end(stray);
        } else {
            self.requeue(id, digest.times.get(rows.end..).unwrap_or_default(), is_whole);
        }
        if !is_last {
            self.digests.insert(block, digest);
        }
        Step::Piece(piece)
    }

    /// Moves the watermark, and opens the next batch. The one that ends began at `wall_clock`.
    pub fn end_batch(&mut self, wall_clock: i64) {
        self.watermark = self.watermark.max(self.slowest(wall_clock));
        (self.batch, self.batch_rows, self.batch_bytes) = (self.batch + 1, 0, 0);
    }

    /// The unparsed blocks among the `horizon` that will probably be read next, soonest first.
    pub fn upcoming(&self, horizon: usize) -> impl Iterator<Item = BlockId> {
        let heads = self.unfinished.iter().take(horizon);
        let mut queue: BinaryHeap<_> =
            heads.map(|&turn| Reverse((turn, self.files[turn.2].survey.cursor.block))).collect();
        let forecast = std::iter::from_fn(move || {
            let Reverse(((rank, hold, id), number)) = queue.pop()?;
            let file = &self.files[id];
            if number + 1 < file.blocks {
                let pace = file.pace.unwrap_or(self.tables[file.table].pace)
                    * i64::from(!self.rules.is_by_files());
                queue.push(Reverse(((rank, hold.saturating_add(pace), id), number + 1)));
            }
            Some(BlockId { file: id, number })
        });
        // When many forecasts were wrong, their blocks are waiting: keep from adding to them.
        let horizon = if self.digests.len() > 4 * horizon { horizon / 8 } else { horizon };
        forecast.take(horizon).filter(|block| !self.digests.contains_key(block))
    }

    /// Where to cut a block that is read ahead of need.
    pub fn cut_of(&self, block: BlockId) -> Cut {
        let cursor = &self.files[block.file].survey.cursor;
        Cut::block(block.number, (block.number == cursor.block).then_some(cursor.offset))
    }

    fn requeue(&mut self, id: usize, unread: &[i64], read_whole_block: bool) {
        let hold = self.hold(id, unread);
        let file = &mut self.files[id];
        let before = std::mem::replace(&mut file.survey.cursor.hold, hold);
        if read_whole_block && before != NO_TIME {
            let pace = hold.saturating_sub(before);
            (file.pace, self.tables[file.table].pace) = (Some(pace), pace);
        }
        self.unfinished.insert(self.turn(id));
    }

    /// The watermark that an unfinished file allows, given the `unread` times of a begun block.
    fn hold(&self, id: usize, unread: &[i64]) -> i64 {
        let File { table, survey: Survey { cursor, lowest_from, .. }, .. } = &self.files[id];
        let table = &self.tables[*table];
        let Some(delay) = table.settings.delay.filter(|_| table.settings.has_clock()) else {
            return NO_TIME;
        };
        let (clock, delay) = if self.rules.exact {
            let later = cursor.block as usize + usize::from(cursor.begun.is_some());
            let later = lowest_from.get(later).copied().unwrap_or(END_OF_TIME);
            (later.min(lowest(unread)) - 1, Duration::default())
        } else {
            (cursor.clock.now(), delay)
        };
        // A file with no believable time left holds nothing back.
        let is_spent = clock == END_OF_TIME - 1 || clock > table.limits.ceiling;
        if is_spent { END_OF_TIME } else { watermark_at(clock, delay) }
    }

    fn turn(&self, id: usize) -> Turn {
        let file = &self.files[id];
        match self.rules.batching {
            _ if self.tables[file.table].settings.is_static => (Rank::Static, 0, id),
            Batching::Files(_) => (Rank::Stream, file.batch as i64, id),
            _ => (Rank::Stream, file.survey.cursor.hold, id),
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

    /// The lowest watermark among the tables that have a say.
    fn slowest(&self, wall_clock: i64) -> i64 {
        // By table, the lowest hold among its unfinished files.
        let mut holds = vec![None; self.tables.len()];
        for file in self.unfinished.iter().map(|turn| &self.files[turn.2]) {
            holds[file.table] =
                Some(holds[file.table].unwrap_or(END_OF_TIME).min(file.survey.cursor.hold));
        }
        let is_plain = self.rules.is_by_files() && !self.rules.exact;
        let lowest = |finished_too: bool| {
            let tables =
                self.tables.iter().zip(&holds).filter(|(_, hold)| finished_too || hold.is_some());
            let marks = tables.filter_map(|(table, hold)| {
                let delay = table.settings.delay?;
                Some(match *hold {
                    _ if table.settings.follows_wall_clock => watermark_at(wall_clock, delay),
                    Some(hold) if hold != END_OF_TIME && !is_plain => hold,
                    _ => watermark_at(table.highest, delay),
                })
            });
            marks.min()
        };
        lowest(self.rules.more_may_come.is_some()).or_else(|| lowest(true)).unwrap_or(NO_TIME)
    }
}
