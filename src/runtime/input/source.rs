//! What the runtime asks of an input.

use std::any::Any;
use std::sync::Arc;

use super::InputFile;
use crate::runtime::{Error, Place, Reason, Reject, Rows};
use crate::time::Duration;

/// Files are cut at multiples of this, which keeps a block and its columns in a core's cache.
pub(super) const BLOCK_BYTES: u64 = 128 << 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Start {
    /// A record starts here.
    Exact(u64),
    /// At the first line from here on. That may be inside a quoted field, so the planner checks
    /// the guess against the end of the block before.
    Guess(u64),
}

/// The records from `start` that begin before `until`, or fewer, but at least one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cut {
    pub start: Start,
    pub until: u64,
}

impl Cut {
    pub(super) fn block(number: u64, start: Option<u64>) -> Self {
        let start = start.map_or(Start::Guess(number * BLOCK_BYTES), Start::Exact);
        Self { start, until: (number + 1) * BLOCK_BYTES }
    }
}

/// Files whose blocks any worker can read, in any order. A cut always gives the same rows.
pub(crate) trait Source: Send + Sync + 'static {
    type Rows: Rows + Send;

    /// In natural order of their names.
    fn files(&self) -> &[InputFile];

    fn read(&self, file: &InputFile, cut: Cut) -> Result<Parsed<Self::Rows>, Error>;
}

/// A block's text, kept to show a record again.
pub(crate) trait Records: Send + Sync {
    /// The number of lines in the block before a record, and its bytes.
    fn record(&self, index: usize) -> (u64, &[u8]);

    fn lines_before(&self, index: usize) -> u64 {
        self.record(index).0
    }

    /// Whether the file ends within the last record's line, whose writer may not have finished it.
    fn lacks_ending(&self) -> bool {
        false
    }
}

#[derive(Clone, Debug)]
pub(crate) struct BadRecord {
    pub index: usize,
    pub problem: String,
}

impl BadRecord {
    /// Adds to the `bad` records the rows of the rest that `failed`, by their index among those.
    pub fn merge(mut bad: Vec<Self>, mut failed: Vec<Self>) -> Vec<Self> {
        failed.iter_mut().for_each(|row| row.index = Self::index_of_row(&bad, row.index));
        bad.extend(failed);
        bad.sort_by_key(|bad| bad.index);
        bad
    }

    /// The index of the record that gave `row`, which the `bad` records before it push on.
    pub fn index_of_row(bad: &[Self], row: usize) -> usize {
        let (mut before, mut after) = (0, bad.len());
        while before < after {
            let middle = (before + after) / 2;
            if bad[middle].index - middle <= row {
                before = middle + 1;
            } else {
                after = middle;
            }
        }
        row + before
    }
}

pub(crate) struct Parsed<R> {
    /// One for each record that is not bad.
    pub rows: R,
    /// Their event times, or empty if the table has no watermark.
    pub times: Vec<i64>,
    /// In order of index.
    pub bad: Vec<BadRecord>,
    pub records: Arc<dyn Records>,
    pub extent: Extent,
}

/// The part of its file that a block turned out to cover.
#[derive(Clone, Copy, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Extent {
    pub start: u64,
    pub end: u64,
    pub lines: u64,
    pub is_last: bool,
}

/// How a table takes part in the job's clock.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct TableSettings {
    /// `None` if the table has no watermark.
    pub delay: Option<Duration>,
    pub max_jump: Option<Duration>,
    /// Live input that is silent this long lets the watermark follow the wall clock's pace.
    pub idle_after: Option<Duration>,
    pub skip_bad_rows: bool,
    /// Read whole in the first batch.
    pub is_static: bool,
    /// A row's event time is the wall clock when its batch began.
    pub follows_wall_clock: bool,
}

impl TableSettings {
    /// Whether its files have clocks.
    pub(super) fn has_clock(&self) -> bool {
        self.delay.is_some() && !self.follows_wall_clock
    }
}

/// A block once its place in the input is settled.
pub(crate) struct InputBlock {
    pub(super) file: Arc<str>,
    pub(super) first_line: u64,
    /// How many records the job had come to before this block.
    pub(super) first_number: u64,
    pub(super) records: Arc<dyn Records>,
}

impl InputBlock {
    pub fn place(&self, number: u64) -> Place {
        let lines_before = self.records.lines_before((number - self.first_number) as usize);
        Place { file: self.file.to_string(), line: self.first_line + lines_before }
    }

    pub fn reject(&self, number: u64, reason: Reason) -> Reject {
        let (_, bytes) = self.records.record((number - self.first_number) as usize);
        Reject::input(reason, self.place(number), bytes, number)
    }
}

/// Rows of any type, so that one planner serves all of a job's tables.
pub(crate) trait AnyRows: Any + Send {
    fn count(&self) -> usize;

    fn split_front(&mut self, count: usize) -> Box<dyn AnyRows>;
}

impl<R: Rows + Send> AnyRows for R {
    fn count(&self) -> usize {
        Rows::count(self)
    }

    fn split_front(&mut self, count: usize) -> Box<dyn AnyRows> {
        Box::new(Rows::split_front(self, count))
    }
}

pub(super) type AnyParsed = Parsed<Box<dyn AnyRows>>;

type ReadBlock = dyn Fn(&InputFile, Cut) -> Result<AnyParsed, Error> + Send + Sync;

pub(crate) struct Table {
    pub name: String,
    pub settings: TableSettings,
    /// As they were when the job began.
    pub files: Vec<InputFile>,
    pub(super) read: Box<ReadBlock>,
}

impl Table {
    pub fn new(name: String, source: impl Source, settings: TableSettings) -> Self {
        let files = source.files().to_vec();
        let read = move |file: &InputFile, cut| {
            let Parsed { rows, times, bad, records, extent } = source.read(file, cut)?;
            Ok(Parsed { rows: Box::new(rows) as Box<dyn AnyRows>, times, bad, records, extent })
        };
        Self { name, settings, files, read: Box::new(read) }
    }
}
