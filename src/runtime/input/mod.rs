//! From files to batches.
//!
//! Any worker parses any block of a file, ahead of need. The [`planner`] then hands out the parsed
//! rows in an order that depends on the input alone, and says where each batch ends.

mod feed;
mod planner;
mod position;
mod recognize;
mod source;
mod survey;

pub(super) use feed::{BatchEnd, Feed, Task};
pub(super) use planner::{BlockId, Digest, Rules};
pub(super) use position::InputState;
pub(super) use source::{AnyRows, InputBlock, Table};
pub(crate) use source::{
    BadRecord, Cut, Extent, InputFile, Parsed, Records, Source, Start, TableSettings,
};
