//! What a run tells its caller.

use std::{collections::BTreeMap, path::PathBuf};

use serde::Serialize;

use super::Place;
use crate::state::StateSize;
use crate::time::Timestamp;

/// What one batch did. It serializes as a line of `--progress`.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct BatchReport {
    /// Counted from 0.
    pub batch: u64,
    /// Rows read, including bad ones.
    pub input_rows: u64,
    /// Rows written.
    pub output_rows: u64,
    /// Rows left out of a result for being late.
    pub late_rows: u64,
    /// Rows that could not be read.
    pub bad_rows: u64,
    /// Rows left out of a window for having no time.
    pub no_time_rows: u64,
    /// The watermark after the batch. The batch that closes everything repeats the one before.
    pub watermark: Option<Timestamp>,
    /// The furthest that any file's clock has come.
    pub event_time: Option<Timestamp>,
    /// The file that holds the watermark back, if one does.
    pub held_back_by: Option<String>,
    /// Entries in all operators' state.
    pub state_rows: u64,
    /// Their size.
    pub state_bytes: u64,
    /// The same by operator.
    pub state: BTreeMap<String, StateSize>,
    /// Wall-clock time since the batch before.
    pub duration_ms: f64,
    /// How the workers spent that time, by operator, with `read` and `write`. Reading runs ahead of
    /// its batch. Stock timely and differential operators are not timed.
    pub operator_ms: BTreeMap<String, f64>,
    /// With a [rate](super::Job::rate): from when the batch's first row was scheduled until its results
    /// were written. None of them was due any earlier. The closing batch counts from the last row.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_ms: Option<f64>,
}

/// A row so far ahead of its file's clock that it was not allowed to move it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Stray {
    /// Where it is.
    pub place: Place,
    /// Its event time.
    pub time: Timestamp,
}

/// Totals of a run so far. In a cluster they cover one process.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Summary {
    /// The batch at which the run went on from a checkpoint.
    pub resumed_from: Option<u64>,
    /// Batches completed.
    pub batches: u64,
    /// Rows read, including bad ones.
    pub input_rows: u64,
    /// Rows written.
    pub output_rows: u64,
    /// Rows left out of a result for being late.
    pub late_rows: u64,
    /// Rows that could not be read.
    pub bad_rows: u64,
    /// Rows left out of a window for having no time.
    pub no_time_rows: u64,
    /// The file that holds those three kinds, if there were any.
    pub rejects: Option<PathBuf>,
    /// The most entries, and the most bytes, that state held after any batch.
    pub peak_state: StateSize,
    /// Rows that were processed but too far ahead to move a clock.
    pub stray_rows: u64,
    /// The first few of them.
    pub strays: Vec<Stray>,
    /// Records of live input that were not read, as they had no end yet when the run stopped.
    pub unfinished_records: Vec<Place>,
    /// Bytes of input read.
    pub bytes_read: u64,
    /// Bytes of input in all.
    pub bytes_total: u64,
    /// Whether the run was asked to stop before its input ended.
    pub interrupted: bool,
}
