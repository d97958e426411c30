//! Sources, sinks and their text formats.

pub(crate) mod bulk;
pub(crate) mod cells;
pub(crate) mod csv;
mod destination;
#[cfg(test)]
mod faults;
pub(crate) mod files;
pub(crate) mod json;
mod output;
#[cfg(feature = "sql")]
pub(crate) mod table;
pub(crate) mod text;
mod typed;
pub(crate) mod value;

pub use destination::Destination;
#[cfg(feature = "sql")]
pub(crate) use destination::{Encoded, Encoding, PART_BYTES};
pub use output::Output;
pub use typed::{Csv, JsonLines};
