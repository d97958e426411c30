//! SQL jobs: a job file is planned into plain data, which is then built from the shared operators.

mod dataflow;
mod explain;
mod expression;
mod job;
mod lateness;
mod options;
mod paths;
mod plan;
mod planner;
mod print;

pub use dataflow::{Format, RowWriter, clear_parts};
pub use explain::ExplainRow;
pub use job::SqlJob;
pub use lateness::{DelayCost, Lateness};
pub use paths::Paths;
pub use planner::SqlError;
pub use print::{print_state, print_table};
