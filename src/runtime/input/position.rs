//! How far the input has been read: the part of a checkpoint that the planner resumes from.

use std::collections::{BTreeMap, HashSet};
use std::io;
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::InputBlock;
use super::identity::{Identity, absolute};
use super::source::BLOCK_BYTES;
use crate::runtime::Place;
use crate::runtime::checkpoint::Fingerprint;
use crate::time::clock::Clock;

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct InputState {
    pub watermark: Option<i64>,
    /// Where the numbering of records goes on.
    pub records: u64,
    pub tables: BTreeMap<String, TableState>,
}

impl InputState {
    /// The lines that were read as rows although they had no ending: each one's file, and its end.
    pub fn open_lines(&self) -> HashSet<(Fingerprint, u64)> {
        let files = self.tables.values().flat_map(|table| &table.files);
        let finished = files.filter(|file| file.cursor.is_finished);
        finished.filter_map(|file| Some((file.identity.head, file.cursor.open_line?))).collect()
    }

    /// Whether such a line is in a file that the watermark has not left behind.
    pub fn has_timely_open_line(&self) -> bool {
        let mut cursors =
            self.tables.values().flat_map(|table| &table.files).map(|file| &file.cursor);
        cursors
            .any(|cursor| cursor.open_line.is_some() && Some(cursor.clock.now()) >= self.watermark)
    }

    /// Makes the last lines that were put off wait once more, as their files' writers are at work.
    pub fn put_off_again(&mut self) {
        let files = self.tables.values_mut().flat_map(|table| &mut table.files);
        files.filter(|file| !file.cursor.is_finished).for_each(|file| file.cursor.open_line = None);
    }

    /// Lets the user correct the row at `place`, which has not been consumed.
    pub fn allow_correction(&mut self, place: &Place) -> io::Result<()> {
        let path = absolute(Path::new(&place.file));
        let files = self.tables.values_mut().flat_map(|table| &mut table.files);
        files
            .filter(|file| file.identity.path == path && !file.cursor.is_finished)
            .try_for_each(|file| file.identity.forget_from(place.line, file.cursor.bytes))
    }
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct TableState {
    /// The furthest that rows have moved any of its files' clocks.
    pub highest: Option<i64>,
    /// How many rows running have come in short files far ahead of that.
    #[serde(default)]
    pub rows_ahead: u64,
    pub files: Vec<FileState>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct FileState {
    pub identity: Identity,
    pub cursor: Cursor,
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct Cursor {
    /// The next block's number, first byte and first line.
    pub block: u64,
    pub offset: u64,
    pub line: u64,
    /// How many of the file's own bytes lie before that block.
    pub bytes: u64,
    /// The rows of that block already handed out, and the number of its first record.
    pub begun: Option<(usize, u64)>,
    /// Rows handed out, and bad records passed.
    pub rows: u64,
    pub is_finished: bool,
    /// Whether it finished before a record that was still being written.
    pub has_tail: bool,
    /// Where a last line with no ending stops, once that line has been put off or read.
    #[serde(default)]
    pub open_line: Option<u64>,
    pub clock: Clock<Suspect>,
    /// The watermark that the file allows while it is unfinished.
    pub hold: i64,
}

impl Default for Cursor {
    fn default() -> Self {
        let clock = Clock::before(&[]);
        Self {
            block: 0,
            offset: 0,
            line: 1,
            bytes: 0,
            has_tail: false,
            open_line: None,
            begun: None,
            rows: 0,
            is_finished: false,
            hold: clock.now(),
            clock,
        }
    }
}

impl Cursor {
    pub fn has_begun(&self) -> bool {
        self.offset > 0 || self.begun.is_some() || self.is_finished
    }

    /// Goes on in a finished file that has grown.
    pub fn reopened(self) -> Self {
        Self { block: self.offset / BLOCK_BYTES, is_finished: false, has_tail: false, ..self }
    }
}

/// A row that ran ahead of its clock. Finding its line is put off until that is needed.
#[derive(Clone, Serialize, Deserialize)]
#[serde(from = "Option<Place>", into = "Option<Place>")]
pub(crate) enum Suspect {
    /// Its block, and its number among the job's records.
    Read(Arc<InputBlock>, u64),
    /// `None` if another process read it.
    At(Option<Place>),
}

impl From<Option<Place>> for Suspect {
    fn from(place: Option<Place>) -> Self {
        Self::At(place)
    }
}

impl From<Suspect> for Option<Place> {
    fn from(suspect: Suspect) -> Self {
        match suspect {
            Suspect::Read(block, number) => Some(block.place(number)),
            Suspect::At(place) => place,
        }
    }
}
