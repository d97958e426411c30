//! Runs a job: cuts the input into batches, moves all workers through them in step, and commits
//! output and state.

mod block;
mod board;
mod checkpoint;
mod cluster;
#[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "partly for `ebbtide bench`"))]
mod dry_run;
mod error;
mod input;
mod job;
mod mode;
mod monitor;
mod output;
mod report;
mod scope;
mod stage;
mod stateful;
mod stopwatch;
mod worker;

pub(crate) use block::{Block, Blocks, Origin, Rows, map_blocks, retain};
#[cfg(feature = "sql")]
pub(crate) use board::lock;
pub use checkpoint::{Checkpoint, FilePosition};
pub use cluster::Cluster;
pub(crate) use dry_run::DryRun;
pub use error::{Error, Place};
pub(crate) use input::{
    BadRecord, Cut, Disorder, Extent, InputFile, Listing, Parsed, Reach, Records, Source, Start,
    TableSettings, UNDECODABLE,
};
pub use job::{Batching, Job, WatermarkOverride};
pub use mode::Mode;
pub use monitor::Monitor;
pub(crate) use output::{Formatted, Journal, OutputState, Sink, Writing, resolve};
pub use output::{Reason, Reject};
pub use report::{BatchReport, Stray, Summary};
pub use scope::JobScope;
pub(crate) use stage::{Stage, add_stage};
pub(crate) use stateful::{Addressed, Meaning, Outbox, Stateful, add_stateful, meaning, send};
