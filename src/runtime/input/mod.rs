//! From files to batches.
//!
//! Any worker parses any block of a file, ahead of need. The [`planner`] then hands out the parsed
//! rows in an order that depends on the input alone, and says where each batch ends.

#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "only SQL starts one"))]
mod disorder;
mod feed;
mod file;
mod identity;
mod live;
mod mail;
mod pace;
mod plan;
mod planner;
mod position;
mod recognize;
mod reread;
mod rotation;
mod source;
mod survey;
mod table_clock;
mod take;
mod text;

pub(crate) use disorder::Disorder;
pub(super) use feed::{BatchEnd, Feed, Task};
pub(crate) use file::{InputFile, Listing};
pub(super) use live::Live;
pub(super) use pace::Scheduled;
pub(super) use plan::{BlockId, Digest, Rules};
pub(super) use position::InputState;
pub(super) use reread::should_reread;
pub(super) use source::{AnyRows, InputBlock, Table};
pub(crate) use source::{BadRecord, Cut, Extent, Parsed, Records, Source, Start, TableSettings};
pub(crate) use text::{Reach, UNDECODABLE};
