//! The half of an aggregate before the exchange: rows become partial results by key and pane.

use std::rc::Rc;

use super::{Aggregation, Grouping, Partials, Schedule};
use crate::operators::lateness::{refuse_retraction, screen};
use crate::runtime::{Addressed, Block, Error, Monitor, Stage};
use crate::state::{Column, Entries, Groups, States, all_rows};
use crate::time::Time;

/// Beyond this the table falls out of the cache, and the owner may as well do the merging.
const MOST_GROUPS: usize = 1 << 16;

pub(super) struct Combine<A: Aggregation> {
    name: String,
    aggregation: Rc<A>,
    schedule: Schedule,
    takes_retractions: bool,
    workers: usize,
    monitor: Monitor,
    groups: Groups<A::Keys, A::States>,
    rows_in_groups: usize,
    /// Combining did not shrink the data, so this many rows skip it before it is tried again.
    rows_to_pass: usize,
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
            groups: Groups::new(&aggregation.shape()),
            aggregation,
            schedule,
            takes_retractions,
            workers,
            monitor: monitor.clone(),
            rows_in_groups: 0,
            rows_to_pass: 0,
        }
    }

    pub fn add_only_key(&mut self) {
        if let Some(key) = self.aggregation.only_key() {
            self.groups.find_or_add(&key, &[0], &[0]);
        }
    }

    fn flush(&mut self, output: &mut Vec<Addressed<Partials<A>>>) {
        let rows = std::mem::take(&mut self.rows_in_groups);
        if self.groups.len() * 4 > rows * 3 {
            self.rows_to_pass = 16 * rows;
        }
        output.extend(self.groups.take().shared_out(self.workers));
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
        let (keys, rows) = (aggregation.keys(&block.rows), all_rows(block.len()));

        if self.rows_to_pass > 0 || block.retraction {
            self.rows_to_pass = self.rows_to_pass.saturating_sub(block.len());
            let mut values = self.groups.states().emptied();
            values.grow(block.len());
            aggregation.add(&mut values, &rows, &block)?;
            if block.retraction && !block.is_empty() {
                match values.negated().filter(|_| self.takes_retractions) {
                    Some(negated) => values = negated,
                    None => refuse_retraction(&self.name, &block)?,
                }
            }
            output.extend(Entries { keys, times, values }.shared_out(self.workers));
        } else {
            let groups = self.groups.find_or_add(&keys, &rows, &times);
            aggregation.add(self.groups.states(), &groups, &block)?;
            self.rows_in_groups += block.len();
            if self.groups.len() >= MOST_GROUPS {
                self.flush(output);
            }
        }
        Ok(())
    }

    fn finish(&mut self, _: Time, _: Time, output: &mut Vec<Self::Output>) -> Result<(), Error> {
        self.flush(output);
        Ok(())
    }
}
