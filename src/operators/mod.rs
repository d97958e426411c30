//! The operators, each written once over columns. The library and SQL both build on them.

#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "partly for SQL alone"))]
pub(crate) mod accumulators;
mod combiner;
mod deduplicate;
pub(crate) mod join;
mod lateness;
mod persist;
mod process;
pub(crate) mod session;
mod timers;
mod union;
mod watermark;
mod window;

pub(crate) use deduplicate::{Deduplication, Retention};
pub(crate) use persist::persist;
pub(crate) use process::Process;
pub use process::{Context, Wake};
pub(crate) use union::union;
pub(crate) use watermark::{Stamping, into_blocks};
pub(crate) use window::{Aggregate, Aggregation, Grouping};
