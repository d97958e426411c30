//! The half of an aggregate before the exchange: rows become partial results by key and pane.

use std::rc::Rc;

use super::{Aggregation, Grouping, Partials, Schedule};
use crate::operators::combiner::Combiner;
use crate::operators::lateness::{refuse_retraction, screen};
use crate::runtime::{Addressed, Block, Error, Monitor, Stage};
use crate::state::States;
use crate::time::Time;

pub(super) struct Combine<A: Aggregation> {
    name: String,
    aggregation: Rc<A>,
    schedule: Schedule,
    takes_retractions: bool,
    workers: usize,
    monitor: Monitor,
    combiner: Combiner<A::Keys, A::States>,
    /// Whether every batch with input touches the only key, even if a filter took all of its rows.
    pub repeats_only_key: bool,
}

impl<A: Aggregation> Combine<A> {
    pub fn new(
        name: &str,
        aggregation: Rc<A>,
        (schedule, takes_retractions): (Schedule, bool),
        workers: usize,
        monitor: &Monitor,
    ) -> Self {
        Self {
            name: name.to_owned(),
            combiner: Combiner::new(&aggregation.shape()),
            aggregation,
            schedule,
            takes_retractions,
            workers,
            monitor: monitor.clone(),
            repeats_only_key: false,
        }
    }

    /// Returns it if it is to be sent at once, which it is not before the first batch.
    pub fn add_only_key(&mut self) -> Option<Partials<A>> {
        let key = self.aggregation.only_key()?;
        self.combiner.add(key, vec![0], |_, _| Ok(())).expect("adding nothing cannot fail")
    }
}

impl<A: Aggregation> Stage for Combine<A> {
    type Input = Block<A::Input>;
    type Output = Addressed<Partials<A>>;

    fn accept(
        &mut self,
        now: Time,
        block: Self::Input,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        let (aggregation, schedule) = (&self.aggregation, self.schedule);
        let times = match schedule.grouping {
            Grouping::Whole => vec![0; block.len()],
            _ => aggregation.times(&block).into_owned(),
        };
        let (block, mut times) =
            screen(block, times, schedule.cutoffs(now.inner), (&self.monitor, now))?;
        schedule.to_panes(&mut times);
        let keys = aggregation.keys(&block.rows);
        let add = |states: &mut _, groups: &[u32]| aggregation.add(states, groups, &block);
        let ready = if block.retraction && !block.is_empty() {
            let mut rows = self.combiner.apart(keys, times, add)?;
            match rows.values.negated().filter(|_| self.takes_retractions) {
                Some(negated) => rows.values = negated,
                None => refuse_retraction(&self.name, &block)?,
            }
            Some(rows)
        } else {
            self.combiner.add(keys, times, add)?
        };
        output.extend(ready.into_iter().flat_map(|groups| groups.shared_out(self.workers)));
        Ok(())
    }

    fn finish(&mut self, now: Time, _: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        if self.repeats_only_key && self.monitor.has_input(now.outer) {
            output
                .extend(self.add_only_key().into_iter().flat_map(|it| it.shared_out(self.workers)));
        }
        output.extend(self.combiner.flush().shared_out(self.workers));
        Ok(())
    }
}
