//! Sources, sinks and their text formats.

#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "partly for SQL alone"))]
pub(crate) mod bulk;
#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "partly for SQL alone"))]
pub(crate) mod cells;
#[cfg_attr(not(feature = "sql"), expect(unused, reason = "partly for SQL alone"))]
pub(crate) mod csv;
mod destination;
#[cfg(test)]
mod faults;
pub(crate) mod files;
#[cfg_attr(not(feature = "sql"), expect(unused, reason = "partly for SQL alone"))]
pub(crate) mod json;
mod output;
#[cfg(feature = "sql")]
pub(crate) mod table;
pub(crate) mod text;
mod typed;
#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "partly for SQL alone"))]
pub(crate) mod value;

pub use destination::Destination;
#[cfg(feature = "sql")]
pub(crate) use destination::{Encoded, Encoding, PART_BYTES};
pub use output::Output;
pub use typed::{Csv, JsonLines};
