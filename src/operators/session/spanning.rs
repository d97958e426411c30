//! The half of sessions before the exchange: rows become spans, and those that surely touch are joined.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use super::{SessionAggregation, Spans};
use crate::operators::combiner::Combiner;
use crate::operators::lateness::{Cutoffs, refuse_retraction, screen};
use crate::runtime::{Addressed, Block, Error, Monitor, Stage};
use crate::state::{Accumulator, Entries};
use crate::time::{NO_TIME, Time};

#[derive(Clone, Serialize, Deserialize)]
struct Bounds {
    start: i64,
    end: i64,
}

impl Default for Bounds {
    fn default() -> Self {
        Self { start: i64::MAX, end: i64::MIN }
    }
}

impl Accumulator for Bounds {
    #[inline]
    fn merge(&mut self, other: &Self) {
        *self = Self { start: self.start.min(other.start), end: self.end.max(other.end) };
    }
}

impl Bounds {
    /// Names a stretch of time that holds the start, and is no longer than the span. So two spans with
    /// one stretch overlap. Its length is a power of two, which the lowest bit of the name gives.
    #[inline]
    fn stretch(&self) -> i64 {
        let length = 1 << self.end.abs_diff(self.start).clamp(1, 1 << 60).ilog2();
        (self.start & -length) << 1 | length
    }
}

type Combined<S> = (Vec<Bounds>, S);

pub(super) struct Spanning<A: SessionAggregation> {
    name: String,
    aggregation: Rc<A>,
    /// Whether the watermark closes sessions.
    closes: bool,
    workers: usize,
    monitor: Monitor,
    combiner: Combiner<A::Keys, Combined<A::States>>,
}

impl<A: SessionAggregation> Spanning<A> {
    pub fn new(
        name: &str,
        aggregation: Rc<A>,
        closes: bool,
        workers: usize,
        monitor: &Monitor,
    ) -> Self {
        let Entries { keys, values, .. } = aggregation.shape();
        let combiner = Combiner::new(&Entries::shaped(&keys, &(Vec::new(), values)));
        Self {
            name: name.to_owned(),
            aggregation,
            closes,
            workers,
            monitor: monitor.clone(),
            combiner,
        }
    }

    fn send(
        &self,
        groups: Entries<A::Keys, Combined<A::States>>,
        output: &mut Vec<<Self as Stage>::Output>,
    ) {
        let Entries { keys, values: (bounds, states), .. } = groups;
        let (starts, times) = bounds.iter().map(|bounds| (bounds.start, bounds.end)).unzip();
        output.extend(Entries { keys, times, values: (starts, states) }.shared_out(self.workers));
    }
}

impl<A: SessionAggregation> Stage for Spanning<A> {
    type Input = Block<A::Input>;
    type Output = Addressed<Spans<A::Keys, A::States>>;

    fn accept(
        &mut self,
        now: Time,
        block: Self::Input,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        refuse_retraction(&self.name, &block)?;
        let aggregation = &self.aggregation;
        let mut ends = aggregation.gaps(&block.rows);
        for (end, &time) in ends.iter_mut().zip(&*aggregation.times(&block)) {
            *end = if time == NO_TIME || *end <= 0 { NO_TIME } else { time.saturating_add(*end) };
        }
        let late = if self.closes { Cutoffs::at(now.inner) } else { Cutoffs::NONE };
        let cutoffs = Cutoffs { needs_time: true, ..late };
        let (block, ends) = screen(block, ends, cutoffs, (&self.monitor, now))?;
        let starts = aggregation.times(&block);
        let spans = || starts.iter().zip(&ends).map(|(&start, &end)| Bounds { start, end });
        let add = |(bounds, states): &mut Combined<A::States>, groups: &[u32]| {
            spans().zip(groups).for_each(|(span, &group)| bounds[group as usize].merge(&span));
            aggregation.add(states, groups, &block)
        };
        let stretches = spans().map(|span| span.stretch()).collect();
        if let Some(groups) = self.combiner.add(aggregation.keys(&block.rows), stretches, add)? {
            self.send(groups, output);
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, _: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        let groups = self.combiner.flush();
        self.send(groups, output);
        Ok(())
    }
}
