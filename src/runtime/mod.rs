//! Runs a job: cuts the input into batches, moves all workers through them in step, and gathers
//! output, rejects and progress.
//!
//! Any worker parses any block of a file, ahead of need. The [`planner`] then hands out the parsed
//! rows in an order that depends on the input alone, and says where each batch ends.

mod block;
mod error;
mod feed;
mod job;
mod ledger;
mod mode;
mod monitor;
mod paths;
mod planner;
mod rejects;
mod report;
mod sink;
mod source;
mod stage;
mod survey;
mod worker;

pub(crate) use block::{Block, Blocks, Origin, Rows, map_blocks, retain};
pub use error::{Error, Place};
pub use job::{Batching, Job, JobScope, WatermarkOverride};
pub use mode::Mode;
pub use monitor::Monitor;
pub use rejects::{Reason, Reject};
pub use report::{BatchReport, Stray, Summary};
pub(crate) use sink::{Formatted, Sink};
pub(crate) use source::{
    BadRecord, Cut, Extent, InputFile, Parsed, Records, Source, Start, TableSettings,
};
pub(crate) use stage::{Addressed, Stage, add_stage, to_addressee};
