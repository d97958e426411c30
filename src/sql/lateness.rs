//! What each watermark delay costs a job, found by running the job with it.
//!
//! A late row says how much more delay it needed. But a longer delay also lets clocks take longer
//! jumps, and lets rows reach operators further on, so each estimate is tried until one holds.

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};

use super::SqlJob;
use crate::runtime::{Disorder, DryRun, Error, lock};
use crate::state::StateSize;
use crate::time::{Duration, micros, millis};

/// The shares of the rows to keep, in thousandths, in ascending order.
const SHARES_KEPT: [u64; 3] = [990, 999, 1000];
/// How many delays are tried, besides the job's own, if none is asked for.
const DEFAULT_DELAYS: usize = 5;

/// How late a job's rows are. See [`SqlJob::lateness`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Lateness {
    /// Rows read.
    pub rows: u64,
    /// How far rows are behind their file's clock, whatever the batches: for each length, the rows
    /// that are at most that far behind, and further than the length before.
    pub histogram: Vec<(Duration, u64)>,
    /// For 99, 99.9 and 100 percent of the rows, the fewest whole milliseconds that keep as many.
    pub smallest: Vec<(f64, DelayCost)>,
    /// The delays that were asked for.
    pub delays: Vec<DelayCost>,
}

/// What a run comes to with one delay for every table.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct DelayCost {
    /// The delay.
    pub delay: Duration,
    /// Rows left out of a result for being late.
    pub late_rows: u64,
    /// The most state after any batch.
    pub peak_state: StateSize,
}

impl SqlJob {
    /// Runs the job several times, writing nothing, to find how late its rows are and what each of
    /// `delays` would cost. With none, it tries the job's own and some from the histogram.
    pub fn lateness(&self, delays: &[Duration]) -> Result<Lateness, Error> {
        let declared = self.declared_delays();
        if declared.is_empty() {
            return Err(Error::Refused(
                "no table that the job reads has a watermark on a time from its rows, so no row can be late; \
                 declare one, as in WATERMARK FOR t AS t - INTERVAL '10 minutes'"
                    .to_owned(),
            ));
        }
        let disorder = Arc::new(Mutex::new(Disorder::new()));
        let rows = self.measure(&Arc::new(DryRun::measuring(&disorder)))?.input_rows;
        let histogram = lock(&disorder).histogram();
        let delays = match delays {
            [] => {
                let ends = histogram.iter().rev().skip(1).take(DEFAULT_DELAYS).map(|&(end, _)| end);
                Vec::from_iter(ends.chain(declared).collect::<BTreeSet<_>>())
            }
            asked => asked.to_vec(),
        };
        let costs = delays.into_iter().map(|delay| Ok(self.try_delay(delay, 0)?.0));
        let delays = costs.collect::<Result<_, Error>>()?;
        Ok(Lateness { rows, histogram, smallest: self.smallest_delays(rows)?, delays })
    }

    fn smallest_delays(&self, rows: u64) -> Result<Vec<(f64, DelayCost)>, Error> {
        let may_be_late = |kept: u64| (rows * (1000 - kept) / 1000) as usize;
        let attempt = |delay| self.try_delay(delay, may_be_late(SHARES_KEPT[0]) + 1);
        let (mut cost, mut shortfalls) = attempt(Duration::default())?;
        let mut smallest = Vec::new();
        for kept in SHARES_KEPT {
            while let Some(&shortfall) = shortfalls.get(may_be_late(kept)) {
                let more = millis((shortfall - 1).max(0) / 1000 + 1);
                let delay = micros(cost.delay.as_micros() + more.as_micros());
                if delay == cost.delay {
                    let problem = "some rows are late even with the longest delay, of 10,000 years";
                    return Err(Error::BadResult(problem.to_owned()));
                }
                (cost, shortfalls) = attempt(delay)?;
            }
            smallest.push((kept as f64 / 10.0, cost));
        }
        Ok(smallest)
    }

    /// Also returns the `latest` largest shortfalls among the late rows.
    fn try_delay(&self, delay: Duration, latest: usize) -> Result<(DelayCost, Vec<i64>), Error> {
        let run = Arc::new(DryRun::keeping_shortfalls(latest));
        let summary = self.with_delay(delay)?.measure(&run)?;
        let cost =
            DelayCost { delay, late_rows: summary.late_rows, peak_state: summary.peak_state };
        Ok((cost, run.take_shortfalls()))
    }
}
