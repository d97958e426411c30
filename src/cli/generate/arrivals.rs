//! The order in which events arrive.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::str::FromStr;

use rand::RngExt;
use rand_distr::Exp1;
use rand_pcg::Pcg64Mcg;

use super::workload::{Purpose, Stream};
use crate::time::Duration;

/// Between 1 and 2, a Pareto distribution has a mean but no variance.
const TAIL_SHAPE: f64 = 1.5;

/// The distribution of the time from an event to its arrival.
#[derive(Clone, Copy)]
pub enum Delay {
    None,
    /// Uniform, from zero to this.
    Bounded(Duration),
    /// With this mean.
    Exponential(Duration),
    /// Pareto, moved to start at zero, with this mean.
    HeavyTailed(Duration),
}

impl Delay {
    pub fn mean_seconds(self) -> f64 {
        match self {
            Self::None => 0.0,
            Self::Bounded(most) => most.as_micros() as f64 / 2e6,
            Self::Exponential(mean) | Self::HeavyTailed(mean) => mean.as_micros() as f64 / 1e6,
        }
    }

    /// In microseconds.
    fn draw(self, random: &mut Pcg64Mcg) -> i64 {
        let means = match self {
            Self::None => return 0,
            Self::Bounded(_) => 2.0 * random.random::<f64>(),
            Self::Exponential(_) => random.sample(Exp1),
            Self::HeavyTailed(_) => {
                (TAIL_SHAPE - 1.0) * (random.sample::<f64, _>(Exp1) / TAIL_SHAPE).exp_m1()
            }
        };
        (means * self.mean_seconds() * 1e6) as i64
    }
}

impl FromStr for Delay {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        const FORMS: &str = "write none, or bounded, exponential or heavy-tailed with a time above \
                             zero, as in bounded:10s";
        let (kind, time): (fn(Duration) -> Self, _) = match text.split_once(':') {
            None if text == "none" => return Ok(Self::None),
            Some(("bounded", time)) => (Self::Bounded, time),
            Some(("exponential", time)) => (Self::Exponential, time),
            Some(("heavy-tailed", time)) => (Self::HeavyTailed, time),
            _ => return Err(FORMS.to_owned()),
        };
        let time = time.parse::<Duration>().ok().filter(|time| time.as_micros() > 0);
        time.map(kind).ok_or_else(|| FORMS.to_owned())
    }
}

/// The numbers of events, as they arrive. Every event that happens arrives, however late.
pub struct Arrivals {
    stream: Stream,
    delay: Delay,
    duplicate_share: f64,
    delays: Pcg64Mcg,
    duplicates: Pcg64Mcg,
    /// The next event to happen.
    next: u64,
    /// The rows that are yet to set out.
    unsent: u64,
    /// By time of arrival.
    under_way: BinaryHeap<Reverse<(i64, u64)>>,
}

impl Arrivals {
    pub fn new(stream: Stream, delay: Delay, duplicate_share: f64, rows: u64) -> Self {
        Self {
            stream,
            delay,
            duplicate_share,
            delays: stream.random(Purpose::Delays, 0),
            duplicates: stream.random(Purpose::Duplicates, 0),
            next: 0,
            unsent: rows,
            under_way: BinaryHeap::new(),
        }
    }
}

impl Iterator for Arrivals {
    type Item = u64;

    fn next(&mut self) -> Option<u64> {
        while self.unsent > 0 {
            let now = self.stream.time_of(self.next);
            if self.under_way.peek().is_some_and(|Reverse((arrival, _))| *arrival <= now) {
                break;
            }
            let copies = 1 + u64::from(self.duplicates.random_bool(self.duplicate_share));
            for _ in 0..copies.min(self.unsent) {
                let arrival = now.saturating_add(self.delay.draw(&mut self.delays));
                self.under_way.push(Reverse((arrival, self.next)));
                self.unsent -= 1;
            }
            self.next += 1;
        }
        self.under_way.pop().map(|Reverse((_, number))| number)
    }
}
