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
//! # Time
//!
//! Input is cut into batches. A row is *late* by the watermark before its batch; results appear and
//! state is freed by the watermark after it. So nothing is late in the first batch, and the end of
//! input closes everything. A late row is counted in the [`Summary`] and kept in the
//! [rejects](Job::rejects). Each operator states its own rules: see [`Windowed`], [`Sessioned`],
//! [`Joined`], [`Events::deduplicate`] and [`Keyed::process`].
//!
//! # Features
//!
//! `sql` adds the module of that name, and `cli`, the default, adds that and the `ebbtide` command.

#![deny(unsafe_code)]
#![warn(missing_docs)]

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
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

#[cfg(doctest)]
#[doc = include_str!("../README.md")]
struct ReadmeExamples;

#[cfg(all(doctest, feature = "sql"))]
#[doc = include_str!("../docs/library.md")]
struct LibraryExamples;
