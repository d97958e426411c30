//! From completed batches to outputs, rejects, progress and commits.

mod journal;
mod ledger;
mod paths;
mod rejects;
mod sink;
mod tally;

pub(crate) use journal::Journal;
pub(super) use ledger::Ledger;
pub(super) use paths::own_output;
pub(crate) use paths::resolve;
pub use rejects::{Reason, Reject};
pub(crate) use sink::{Formatted, OutputState, Sink, Writing};
pub(super) use sink::{Output, Tray};
pub(super) use tally::Lateness;
