//! Decides which rows make up each batch, and the watermark after it.
//!
//! The file furthest behind in event time is read next, and the watermark waits for the slowest.
//! The planner does no I/O and sees only digests of blocks, so its decisions depend on the input
//! alone: never on workers, on processes (each runs its own), or on how far parsing has run ahead.

use std::cmp::Reverse;
use std::collections::{BTreeSet, BinaryHeap, HashMap};
use std::sync::{Arc, Mutex};

use super::plan::{BlockId, Digest, Piece, Rules, Step};
use super::position::{Cursor, FileState, InputState, Suspect, TableState};
use super::source::{BLOCK_BYTES, Table};
use super::survey::{Survey, block_after, lowest};
use super::table_clock::TableClock;
use super::{Cut, Disorder, InputFile};
use crate::runtime::Batching;
use crate::runtime::board::lock;
use crate::time::clock::{Sweep, watermark_at};
use crate::time::{Duration, END_OF_TIME, NO_TIME, Timestamp};

const BATCH_BYTES: u64 = 16 << 20;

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
    survey: Survey,
    /// How far the last block moved its hold on the watermark.
    pace: Option<i64>,
}

impl File {
    fn is_open_pipe(&self) -> bool {
        self.survey.file.is_pipe() && self.survey.file.may_grow
    }
}

pub(super) struct Planner {
    rules: Rules,
    tables: Vec<TableClock>,
    /// By table, and then in the order of their names.
    files: Vec<File>,
    unfinished: BTreeSet<Turn>,
    /// Files whose last line has no ending, and waits for the next batch. So a checkpoint can stand
    /// just before it, to go back to if the line grows.
    put_off: Vec<Turn>,
    digests: HashMap<BlockId, Digest>,
    pub batch: u64,
    batch_rows: u64,
    batch_bytes: u64,
    records: u64,
    pub watermark: i64,
    pub bytes_read: u64,
    pub bytes_total: u64,
    pub disorder: Option<Arc<Mutex<Disorder>>>,
}

impl Planner {
    /// Starts at `batch`, with no tables yet.
    pub fn new(rules: Rules, batch: u64, stored: &InputState) -> Self {
        Self {
            rules,
            tables: Vec::new(),
            files: Vec::new(),
            unfinished: BTreeSet::new(),
            put_off: Vec::new(),
            digests: HashMap::new(),
            batch,
            batch_rows: 0,
            batch_bytes: 0,
            records: stored.records,
            watermark: stored.watermark.unwrap_or(NO_TIME),
            bytes_read: 0,
            bytes_total: 0,
            disorder: None,
        }
    }

    /// `now` is the wall clock.
    pub fn add_table(&mut self, table: &Table, stored: &TableState, now: i64) {
        self.tables.push(TableClock::new(table, stored, self.watermark, now));
    }

    /// Replaces a table's files. That numbers all files anew, so digests are forgotten.
    pub fn set_files(&mut self, table: usize, surveys: Vec<Survey>, gone: Vec<FileState>) {
        self.tables[table].gone = gone;
        let per_batch = if let Batching::Files(count) = self.rules.batching { count } else { 1 };
        let (first_batch, mut waiting) = (self.batch, 0);
        let files = surveys.into_iter().map(|survey| {
            let batch = first_batch + waiting / per_batch;
            waiting += u64::from(!survey.cursor.is_finished);
            File { table, batch, survey, pace: None }
        });
        let place = |table| self.files.partition_point(|file| file.table < table);
        let replaced = place(table)..place(table + 1);
        self.files.splice(replaced, files);
        self.digests.clear();
        self.unfinished.clear();
        self.bytes_total = self.bytes_read;
        for id in 0..self.files.len() {
            let File { table: its_table, survey: Survey { file, cursor, .. }, .. } =
                &self.files[id];
            if !cursor.is_finished {
                self.bytes_total += file.bytes.saturating_sub(cursor.bytes);
                if *its_table == table && !(self.rules.exact && cursor.begun.is_some()) {
                    self.files[id].survey.cursor.hold = self.hold(id, &[]);
                }
                self.unfinished.insert(self.turn(id));
            }
        }
    }

    /// Goes on with a pipe, now that `file` has more of it.
    pub fn extend(&mut self, id: usize, file: InputFile, cursor: Cursor) {
        let survey = &mut self.files[id].survey;
        self.bytes_total += file.bytes - survey.file.bytes;
        (survey.file, survey.cursor) = (file, cursor);
        self.requeue(id, &[], false);
    }

    /// Where the input stands between two batches.
    pub fn state(&self) -> InputState {
        let names = self.tables.iter().map(|table| table.name.clone());
        let tables = names.zip(0..).map(|(name, table)| (name, self.table_state(table))).collect();
        InputState { watermark: known(self.watermark), records: self.records, tables }
    }

    pub fn table_state(&self, table: usize) -> TableState {
        let surveys = self.files.iter().filter(|file| file.table == table).map(|file| &file.survey);
        let begun = surveys.filter(|survey| survey.cursor.has_begun()).filter_map(|survey| {
            Some(FileState { identity: survey.identity.clone()?, cursor: survey.cursor.clone() })
        });
        let TableClock { highest, rows_ahead, gone, .. } = &self.tables[table];
        TableState {
            highest: known(*highest),
            rows_ahead: *rows_ahead,
            files: gone.iter().cloned().chain(begun).collect(),
        }
    }

    pub fn rules(&self) -> Rules {
        self.rules
    }

    pub fn table_of(&self, id: usize) -> usize {
        self.files[id].table
    }

    pub fn survey(&self, id: usize) -> &Survey {
        &self.files[id].survey
    }

    pub fn surveys(&self) -> impl Iterator<Item = &Survey> {
        self.files.iter().map(|file| &file.survey)
    }

    /// The pipes that have not ended, each with its table.
    pub fn open_pipes(&self) -> impl Iterator<Item = (usize, usize)> {
        let files = self.files.iter().enumerate();
        files.filter(|(_, file)| file.is_open_pipe()).map(|(id, file)| (id, file.table))
    }

    /// The furthest that any clock has come.
    pub fn event_time(&self) -> Option<Timestamp> {
        Timestamp::unless_null(self.tables.iter().map(|table| table.highest).max()?)
    }

    pub fn has_input(&self) -> bool {
        !self.unfinished.is_empty() || !self.put_off.is_empty()
    }

    pub fn has_only_put_off_lines(&self) -> bool {
        self.unfinished.is_empty() && !self.put_off.is_empty()
    }

    /// Whether the batch would take no more rows even if there were any.
    pub fn is_batch_full(&self) -> bool {
        match self.rules.batching {
            Batching::Bytes => self.batch_bytes >= BATCH_BYTES,
            Batching::Rows(limit) => self.batch_rows >= limit,
            Batching::Files(_) => self.batch_bytes > 0 || self.has_input(),
        }
    }

    /// The shortest `idle_after` among the tables that have been silent that long.
    pub fn shortest_passed_silence(&self, wall_clock: i64) -> Option<std::time::Duration> {
        let micros = self.tables.iter().filter_map(|table| table.passed_silence(wall_clock)).min();
        Some(std::time::Duration::from_micros(micros?.unsigned_abs()))
    }

    /// Whether `block` is still to be read. One that was read ahead may lie beyond its file's end.
    pub fn wants(&self, block: BlockId) -> bool {
        let cursor = self.files.get(block.file).map(|file| &file.survey.cursor);
        cursor.is_some_and(|cursor| !cursor.is_finished && cursor.block <= block.number)
    }

    pub fn learn(&mut self, block: BlockId, digest: Digest) {
        if self.wants(block) {
            self.digests.insert(block, digest);
        }
    }

    /// Whether it has a digest of `block`.
    pub fn knows(&self, block: BlockId) -> bool {
        self.digests.contains_key(&block)
    }

    /// The next decision. `identify` names a row of a piece, and `stray` is told of strays.
    pub fn step(
        &mut self,
        identify: impl Fn(&InputFile, &Piece, usize) -> Suspect,
        mut stray: impl FnMut(i64, Suspect),
    ) -> Step {
        let Some(&turn) = self.unfinished.first().filter(|turn| !self.is_full(turn)) else {
            return Step::Full;
        };
        let (rank, _, id) = turn;
        let File { table, survey: Survey { file, cursor, .. }, .. } = &mut self.files[id];
        let block = BlockId { file: id, number: cursor.block };
        let digest = self.digests.remove(&block);
        let Some(digest) = digest.filter(|digest| digest.extent.start == cursor.offset) else {
            return Step::Need(block, Cut::block(cursor.block, Some(cursor.offset)));
        };

        let extent = digest.extent;
        let taken = cursor.begun.map_or(0, |(taken, _)| taken);
        let mut rows = taken.min(digest.rows)..digest.rows;
        if let (Batching::Rows(limit), Rank::Stream) = (self.rules.batching, rank) {
            rows.end = rows.end.min(taken.saturating_add((limit - self.batch_rows) as usize));
            self.batch_rows += rows.len() as u64;
        }
        let open_line = digest.has_open_line.then_some(extent.end);
        let was_put_off = std::mem::replace(&mut cursor.open_line, open_line) == open_line
            && digest.has_open_line;
        let will_fail = digest.bad_rows > 0 && !self.tables[*table].settings.skip_bad_rows;
        let puts_off = digest.has_open_line
            && (self.rules.batching, rank) == (Batching::Bytes, Rank::Stream)
            && !(was_put_off || will_fail);
        if puts_off {
            rows.end = rows.end.saturating_sub(1).max(rows.start);
        }
        let (is_last, is_whole) = (rows.end == digest.rows && !puts_off, rows.len() == digest.rows);
        let first_number = cursor.begun.take().map(|(_, first)| first).unwrap_or_else(|| {
            // A file's last block may have grown by the time a later run goes on with it.
            let reserved = (digest.rows + digest.bad_rows) as u64
                + if extent.is_last && !is_last { BLOCK_BYTES } else { 0 };
            self.records += reserved;
            self.records - reserved
        });
        let piece = Piece {
            block,
            rows: rows.clone(),
            rows_in_block: digest.rows,
            is_last,
            first_line: cursor.line,
            first_number,
        };

        let table = &mut self.tables[*table];
        table.has_rows |= !rows.is_empty();
        let limits = self.rules.limits(&table.settings);
        let times = if is_whole {
            &digest.times
        } else {
            digest.times.get(rows.clone()).unwrap_or_default()
        };
        let sweep = if is_whole { digest.sweep } else { Sweep::of(times, limits) };
        if let Some(disorder) = &self.disorder {
            lock(disorder).read(cursor.clock.clone(), times, limits);
        }
        let before = cursor.clock.now();
        cursor.clock.read(times, sweep, limits, |row| identify(file, &piece, row), &mut stray);
        cursor.rows += rows.len() as u64;
        if cursor.clock.now() > before
            && !table.follow(cursor, rows.len() as u64, self.rules)
            && extent.is_last
            && is_last
        {
            let timed = times.iter().enumerate().filter(|(_, time)| **time == cursor.clock.now());
            timed.for_each(|(row, &time)| stray(time, identify(file, &piece, row)));
        }

        if rank == Rank::Stream && (is_last || puts_off) && !was_put_off {
            self.batch_bytes += extent.end - extent.start;
        }
        if is_last {
            (cursor.block, cursor.offset) = (block_after(cursor.block, extent), extent.end);
            cursor.line += extent.lines;
            cursor.rows += digest.bad_rows as u64;
            self.bytes_read += digest.bytes.saturating_sub(cursor.bytes);
            cursor.bytes = digest.bytes;
        } else {
            cursor.begun = Some((rows.end, first_number));
        }
        self.unfinished.remove(&turn);
        if is_last && extent.is_last {
            (cursor.is_finished, cursor.has_tail) = (true, digest.has_tail);
            if !file.may_grow {
                // If rows are appended, those that ran ahead may yet prove to be a real gap.
                cursor.clock.clone().end(stray);
            }
            self.digests.retain(|block, _| block.file != id);
        } else {
            self.requeue(id, digest.times.get(rows.end..).unwrap_or_default(), is_whole);
        }
        if puts_off {
            self.put_off.extend(self.unfinished.take(&self.turn(id)));
        }
        if !is_last {
            self.digests.insert(block, digest);
        }
        Step::Piece(piece)
    }

    /// Moves the watermark, and opens the next batch. The one that ends began at `wall_clock`.
    ///
    /// Returns the file that holds the watermark back.
    pub fn end_batch(&mut self, wall_clock: i64) -> Option<usize> {
        self.unfinished.extend(self.put_off.drain(..));
        if self.rules.is_live {
            let backlog: BTreeSet<_> =
                self.unfinished.iter().map(|it| self.table_of(it.2)).collect();
            for (number, table) in self.tables.iter_mut().enumerate() {
                table.listen(wall_clock, backlog.contains(&number));
            }
            let now = Timestamp::from_micros(wall_clock);
            self.rules.more_may_come = self.rules.more_may_come.and(Some(now));
        }
        let (mark, slowest) = self.slowest(wall_clock);
        self.watermark = self.watermark.max(mark);
        (self.batch, self.batch_rows, self.batch_bytes) = (self.batch + 1, 0, 0);
        slowest
    }

    /// The unparsed blocks among the `horizon` that will probably be read next, soonest first.
    pub fn upcoming(&self, horizon: usize) -> impl Iterator<Item = BlockId> {
        let heads = self.unfinished.iter().take(horizon);
        let mut queue: BinaryHeap<_> =
            heads.map(|&turn| Reverse((turn, self.files[turn.2].survey.cursor.block))).collect();
        let forecast = std::iter::from_fn(move || {
            let Reverse(((rank, hold, id), number)) = queue.pop()?;
            let file = &self.files[id];
            if (number + 1) * BLOCK_BYTES < file.survey.file.text_bytes() {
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
        let is_spent =
            clock == END_OF_TIME - 1 || clock > self.rules.limits(&table.settings).ceiling;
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
            && if self.rules.is_by_files() {
                turn as u64 > self.batch
            } else {
                self.is_batch_full()
            }
    }

    /// The lowest watermark among the tables that have a say, and the file that it waits for.
    fn slowest(&self, wall_clock: i64) -> (i64, Option<usize>) {
        // By table, the lowest hold among its unfinished files and open pipes, and whose it is.
        let mut holds = vec![None; self.tables.len()];
        let unfinished =
            self.unfinished.iter().map(|&(_, _, id)| (id, self.survey(id).cursor.hold));
        let pipes = self.open_pipes().map(|(id, _)| (id, self.hold(id, &[])));
        for (id, hold) in unfinished.chain(pipes) {
            let lowest: &mut Option<(i64, usize)> = &mut holds[self.table_of(id)];
            *lowest = Some(lowest.unwrap_or((hold, id)).min((hold, id)));
        }
        let is_plain = self.rules.is_by_files() && !self.rules.exact;
        let lowest = |finished_too: bool| {
            let tables =
                holds.iter().enumerate().filter(|(_, hold)| finished_too || hold.is_some());
            let marks = tables.filter_map(|(table, hold)| {
                let (hold, file) = hold.filter(|_| !is_plain).unzip();
                let hold = hold.filter(|&hold| !self.tables[table].doubts_hold(hold, self.rules));
                Some((self.tables[table].mark(hold, wall_clock, self.rules.is_live)?, table, file))
            });
            marks.min()
        };
        match lowest(self.rules.more_may_come.is_some()) {
            Some((mark, table, file)) => {
                let file = file.or_else(|| self.furthest_file(table));
                (mark, file.filter(|_| self.tables[table].settings.has_clock()))
            }
            None => (lowest(true).map_or(NO_TIME, |(mark, ..)| mark), None),
        }
    }

    /// The file that has set a table's own clock.
    fn furthest_file(&self, table: usize) -> Option<usize> {
        let files = (0..self.files.len()).filter(|&id| self.table_of(id) == table);
        let begun = files.filter(|&id| self.survey(id).cursor.has_begun());
        begun.max_by_key(|&id| self.survey(id).cursor.clock.now())
    }
}

fn known(time: i64) -> Option<i64> {
    Timestamp::unless_null(time).map(Timestamp::as_micros)
}
