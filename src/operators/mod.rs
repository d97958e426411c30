use crate::time::{Duration, Windows};

/// How an aggregate divides event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    /// Not at all: one group a key.
    Whole,
    /// The event time itself is part of the key.
    Instant,
    Windows(Windows),
}

/// How long deduplication remembers a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Retention {
    Forever,
    /// The event time is part of the key, which is freed when the watermark reaches it.
    UntilEventTime,
    /// Until the watermark is this far past the event time of the row that was kept.
    Within(Duration),
}
