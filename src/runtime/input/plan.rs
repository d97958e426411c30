//! What the planner is told, and what it answers.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Cut, Extent, TableSettings};
use crate::runtime::Batching;
use crate::time::clock::{Limits, Sweep};
use crate::time::{END_OF_TIME, Timestamp, days, hours};

#[derive(Clone, Copy)]
pub(crate) struct Rules {
    pub batching: Batching,
    pub exact: bool,
    /// The wall clock, if input may arrive after this run.
    pub more_may_come: Option<Timestamp>,
    /// Whether input arrives during this run.
    pub is_live: bool,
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
    /// How many of the file's own bytes lie before the block's end.
    pub bytes: u64,
    /// Whether a record that is still being written follows.
    pub has_tail: bool,
    /// Whether its last line has no ending, and a later run may find it longer.
    pub has_open_line: bool,
    pub rows: usize,
    pub bad_rows: usize,
    /// Perhaps [abridged](crate::time::clock::abridge), if the block is sure to be taken whole.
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
