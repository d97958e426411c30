//! Judges rows by their event time, before they leave the worker that has their text.

use super::Grouping;
use crate::runtime::{Block, Error, Monitor, Origin, Reason, Rows, retain};
use crate::time::{NO_TIME, Time, Timestamp};

/// What an operator does with the event times of one batch.
#[derive(Clone, Copy)]
pub(super) struct Cutoffs {
    /// Earlier rows miss at least one result, and are reported as late.
    pub late_before: i64,
    /// Earlier rows miss every result, and are dropped.
    pub dropped_before: i64,
    /// Whether rows with no time are reported and dropped.
    pub needs_time: bool,
    /// Says from which watermark on a row is late.
    pub grouping: Grouping,
}

impl Cutoffs {
    pub const NONE: Self = Self {
        late_before: NO_TIME,
        dropped_before: NO_TIME,
        needs_time: false,
        grouping: Grouping::Instant,
    };

    /// Rows at or behind the watermark are late.
    pub fn at(watermark: i64) -> Self {
        let before = watermark.saturating_add(1);
        Self { late_before: before, dropped_before: before, ..Self::NONE }
    }
}

/// For an operator that cannot take a row back.
pub(super) fn refuse_retraction<R: Rows>(operator: &str, block: &Block<R>) -> Result<(), Error> {
    if block.retraction {
        Err(Error::Retraction { operator: operator.to_owned(), row: block.rows.describe(0) })
    } else {
        Ok(())
    }
}

/// Reports the rows that miss a result, and returns those that are still wanted, with their times.
pub(super) fn screen<R: Rows>(
    block: Block<R>,
    times: Vec<i64>,
    mut cutoffs: Cutoffs,
    (monitor, now): (&Monitor, Time),
) -> Result<(Block<R>, Vec<i64>), Error> {
    if matches!(block.origin, Origin::Result) {
        cutoffs = Cutoffs { needs_time: cutoffs.needs_time, ..Cutoffs::NONE };
    }
    let usual = cutoffs.late_before.max(-Timestamp::LIMIT)..Timestamp::LIMIT;
    // Sign bits, so that the check needs no 64-bit vector comparison.
    let outside = |&time: &i64| time.wrapping_sub(usual.start) | (usual.end - 1).wrapping_sub(time);
    if !usual.is_empty() && times.iter().map(outside).fold(0, |all, bits| all | bits) >= 0 {
        return Ok((block, times));
    }

    let (mut keep, mut rejects) = (vec![true; times.len()], Vec::new());
    for (row, &time) in times.iter().enumerate() {
        if time == NO_TIME {
            keep[row] = !cutoffs.needs_time;
            rejects.extend(cutoffs.needs_time.then(|| block.reject(row, Reason::NoTime)));
        } else if time.abs() >= Timestamp::LIMIT {
            let time = Timestamp::from_micros(time);
            return Err(block
                .error_at(row, format!("the event time {time} is over 73,000 years from 1970")));
        } else if time < cutoffs.late_before {
            keep[row] = time >= cutoffs.dropped_before;
            let mut reject = block.reject(row, Reason::Late);
            reject.shortfall = now.inner.saturating_sub(cutoffs.grouping.first_close(time) - 1);
            rejects.push(reject);
        }
    }
    monitor.reject(now.outer, rejects);
    Ok((block.retain(&keep), retain(times, &keep)))
}
