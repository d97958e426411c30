//! An event-time stream engine on timely and differential dataflow.
//!
//! A [`Job`] reads files in batches on every core. Its sources give [`Events`], which go through
//! windows, deduplication and stock differential operators to an [`Output`]. Results are those of
//! Spark Structured Streaming, and are the same for any number of workers.
//!
//! ```
//! use ebbtide::folds::count;
//! use ebbtide::time::{Timestamp, minutes, sliding};
//! use ebbtide::{Csv, Destination, Job, Output};
//!
//! #[derive(Clone, Debug, serde::Deserialize)]
//! struct Word {
//!     timestamp: Timestamp,
//!     word: String,
//! }
//!
//! let summary = Job::new().run(|job| {
//!     job.source(Csv::<Word>::open("datasets/words.csv")?)
//!         .watermark(|row| row.timestamp, minutes(10))
//!         .key_by(|row| row.word.clone())
//!         .window(sliding(minutes(10), minutes(5)))
//!         .aggregate("words", count())
//!         .write(job, Output::csv(Destination::Stdout));
//!     Ok(())
//! })?;
//! assert_eq!(summary.late_rows, 0);
//! # Ok::<(), ebbtide::Error>(())
//! ```
//!
//! The default features add SQL jobs and the command line. Without them, this is the library alone.

// Only SQL uses some of the readers and operators. The full build still finds what is truly unused.
#![cfg_attr(not(feature = "sql"), allow(dead_code, unused_imports))]
#![deny(unsafe_code)]
#![warn(missing_docs)]

mod cpu;
mod events;
#[cfg(any(test, fuzzing))]
#[doc(hidden)]
pub mod fuzzing;
mod io;
mod operators;
mod runtime;
#[cfg(feature = "sql")]
pub mod sql;
mod state;
pub mod time;

pub use events::{
    Events, InOrder, Input, IntoEvents, JoinRow, Joined, Keyed, Persist, Row, RunningResults,
    SeenKeys, Sessioned, Table, Windowed, folds,
};
pub use io::{Csv, Destination, JsonLines, Output};
pub use operators::{Context, Wake};
pub use runtime::{
    BatchReport, Batching, Checkpoint, Cluster, Error, FilePosition, Job, JobScope, Mode, Monitor,
    Place, Reason, Reject, Stray, Summary, WatermarkOverride,
};
pub use state::{Accumulator, SegmentBatch, SegmentCursor, SegmentTrace, StateSize, Storable};
pub use {differential_dataflow, timely};
