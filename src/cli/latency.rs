//! The latency of a paced replay's results.

use std::fmt;

use hdrhistogram::Histogram;
use serde::{Deserialize, Serialize};

use crate::BatchReport;

/// In microseconds, to three digits, with one entry for each row written.
pub struct Latencies(Histogram<u64>);

/// In milliseconds.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Latency {
    pub p50: f64,
    pub p99: f64,
    pub max: f64,
}

impl Default for Latencies {
    fn default() -> Self {
        Self(Histogram::new(3).expect("three digits are allowed"))
    }
}

impl Latencies {
    pub fn record(&mut self, batch: &BatchReport) {
        if let Some(millis) = batch.latency_ms.filter(|_| batch.output_rows > 0) {
            let recorded = self.0.record_n((millis * 1000.0).round() as u64, batch.output_rows);
            recorded.expect("the histogram grows to fit");
        }
    }

    /// `None` if no paced result was written.
    pub fn latency(&self) -> Option<Latency> {
        let at = |quantile| self.0.value_at_quantile(quantile) as f64 / 1000.0;
        (!self.0.is_empty()).then(|| Latency { p50: at(0.5), p99: at(0.99), max: at(1.0) })
    }
}

impl fmt::Display for Latency {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "p50 {:.2} ms, p99 {:.2} ms, max {:.2} ms", self.p50, self.p99, self.max)
    }
}
