//! Adds up the time that the workers spend in one operator.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

/// It reads the clock twice a call, so it is for whole blocks and never for single rows.
#[derive(Clone, Default)]
pub(crate) struct Stopwatch {
    nanos: Arc<AtomicU64>,
}

impl Stopwatch {
    pub fn time<T>(&self, work: impl FnOnce() -> T) -> T {
        let began = Instant::now();
        let outcome = work();
        self.nanos.fetch_add(began.elapsed().as_nanos() as u64, Ordering::Relaxed);
        outcome
    }

    /// The time since the last call.
    pub fn lap(&self) -> Duration {
        Duration::from_nanos(self.nanos.swap(0, Ordering::Relaxed))
    }
}
