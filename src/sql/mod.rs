//! SQL jobs: a job file is planned into plain data, which is then built from the shared operators.
//!
//! Rows are late, results appear and state is freed by the same rules as in the library.
//! [`SqlJob::explain`] gives them for each operator of a job.

mod dataflow;
mod explain;
mod expression;
mod job;
mod lateness;
mod options;
mod paths;
mod plan;
mod planner;
#[cfg(feature = "cli")]
mod stored;

pub use dataflow::Format;
#[cfg(feature = "cli")]
pub(crate) use dataflow::{RowWriter, clear_parts};
pub use explain::ExplainRow;
pub use job::SqlJob;
pub use lateness::{DelayCost, Lateness};
pub use paths::Paths;
pub use planner::SqlError;
#[cfg(feature = "cli")]
pub(crate) use stored::stored_state;
