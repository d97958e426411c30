//! Timestamps, durations, clocks and window arithmetic: plain functions, no dataflow.

mod calendar;
pub(crate) mod clock;
mod duration;
#[cfg(feature = "sql")]
pub(crate) mod fold;
#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "partly for SQL alone"))]
mod format;
#[cfg_attr(not(feature = "sql"), expect(dead_code, reason = "partly for SQL alone"))]
mod pattern;
pub(crate) mod shape;
mod text;
mod timestamp;
mod window;

pub use calendar::{Calendar, calendar};
pub use duration::{Duration, days, hours, micros, millis, minutes, seconds};
#[cfg(any(feature = "sql", test, fuzzing))]
pub(crate) use format::TimeFormat;
pub(crate) use format::parse_zone;
pub(crate) use pattern::Pattern;
#[cfg(feature = "sql")]
pub(crate) use text::parse_date;
pub(crate) use text::{TimeParser, TimeWriter, local_to_utc, parse_offset};
pub use timestamp::Timestamp;
pub use window::{Window, Windows, sliding, tumbling};

/// A dataflow timestamp: the batch, and event time in microseconds since 1970.
///
/// The frontier `(next batch, watermark)` says that earlier batches are complete and that earlier
/// event times are final.
pub type Time = timely::order::Product<u64, i64>;

/// Stands for a NULL event time, and for the watermark before any row is read.
pub(crate) const NO_TIME: i64 = i64::MIN;

/// The watermark at the end of input, and the expiry of state that no earlier watermark frees.
pub(crate) const END_OF_TIME: i64 = i64::MAX;

/// A duration, window or timestamp that cannot be used, with the reason.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct InvalidTime(pub(crate) String);
