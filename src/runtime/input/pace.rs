//! The schedule of a paced replay. It is fixed from the first row on, so a job that stalls falls
//! behind it, and the rows that had to wait show as latency.

use std::time::{Duration, Instant};

/// When the first and the last row of a batch were scheduled.
#[derive(Clone, Copy)]
pub(crate) struct Scheduled {
    pub first: Instant,
    pub last: Instant,
}

impl Scheduled {
    /// For the batch that the end of input brings about.
    pub fn closing(self) -> Self {
        Self { first: self.last, ..self }
    }
}

pub(super) struct Pace {
    rows_per_second: f64,
    start: Option<Instant>,
    rows: u64,
    rows_before_batch: u64,
}

impl Pace {
    pub fn new(rows_per_second: f64) -> Self {
        Self { rows_per_second, start: None, rows: 0, rows_before_batch: 0 }
    }

    pub fn schedule(&mut self, rows: usize) {
        self.start.get_or_insert_with(Instant::now);
        self.rows += rows as u64;
    }

    /// How long it is until all the rows so far are due, unless they are.
    pub fn time_left(&self) -> Option<Duration> {
        self.time_of(self.rows)?.checked_duration_since(Instant::now())
    }

    pub fn end_batch(&mut self) -> Option<Scheduled> {
        let first = std::mem::replace(&mut self.rows_before_batch, self.rows) + 1;
        Some(Scheduled {
            first: self.time_of(first.min(self.rows))?,
            last: self.time_of(self.rows)?,
        })
    }

    /// Rows count from 1.
    fn time_of(&self, row: u64) -> Option<Instant> {
        let seconds = row.checked_sub(1)? as f64 / self.rows_per_second;
        Some(self.start? + Duration::from_secs_f64(seconds))
    }
}
