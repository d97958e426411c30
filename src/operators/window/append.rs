//! Append mode: partial results are stored as they come, and merged once, when their group closes.

use std::borrow::Cow;

use super::{Aggregation, Emitter, Grouping, Partials, occupied, sliding};
use crate::runtime::{Block, Error, Stage, Stateful};
use crate::state::{Arrangement, Groups, Persistent};
use crate::time::{Time, Timestamp};

pub(super) struct Append<A: Aggregation> {
    state: Arrangement<A::Keys, A::States, Option<Timestamp>>,
    received: Vec<Partials<A>>,
    groups: Groups<A::Keys, A::States>,
    emitter: Emitter<A>,
}

impl<A: Aggregation> Append<A> {
    pub fn new(
        state: Arrangement<A::Keys, A::States, Option<Timestamp>>,
        emitter: Emitter<A>,
    ) -> Self {
        Self {
            state,
            groups: Groups::new(&emitter.aggregation.shape()),
            received: Vec::new(),
            emitter,
        }
    }

    /// The groups that close as the watermark moves from `before` to `after`.
    fn close(&mut self, before: i64, after: i64) -> Partials<A> {
        let schedule = self.emitter.schedule;
        let closing = schedule.groups_between(before, after);
        let stored = self
            .state
            .segments()
            .filter(|segment| segment.earliest_time <= after)
            .map(|segment| &segment.entries);
        if let Some((windows, starts)) = schedule.many_windows_between(before, after) {
            for partials in stored.chain(&self.received) {
                self.groups.absorb(partials, |pane| closing(pane).next().map(|_| pane).into_iter());
            }
            return sliding::assemble(&self.groups.take(), windows, starts);
        }
        let is_windowed = matches!(schedule.grouping, Grouping::Windows(_));
        for partials in stored {
            self.groups.absorb(partials, |pane| {
                let was_emitted = !is_windowed && schedule.lifetime().is_over(pane, before);
                closing(pane).take_while(move |_| !was_emitted)
            });
        }
        self.received.iter().for_each(|partials| self.groups.absorb(partials, &closing));
        self.groups.take()
    }
}

impl<A: Aggregation> Stateful for Append<A> {
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.state]
    }
}

impl<A: Aggregation> Stage for Append<A> {
    type Input = Partials<A>;
    type Output = Block<A::Output>;

    fn accept(
        &mut self,
        _: Time,
        partials: Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.received.push(partials);
        Ok(())
    }

    fn finish(
        &mut self,
        now: Time,
        next: Time,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        if self.emitter.schedule.may_close(now.inner, next.inner) {
            let closed = self.close(now.inner, next.inner);
            self.emitter.emit(&closed, output)?;
        }
        self.received.drain(..).for_each(|partials| self.state.insert(partials, None));
        self.state.advance_combining(
            next,
            Some(&mut |parts| {
                parts.for_each(|partials| self.groups.absorb(&partials, std::iter::once));
                let groups = self.groups.take();
                match occupied(&*self.emitter.aggregation, &groups) {
                    Cow::Borrowed(_) => groups,
                    Cow::Owned(occupied) => occupied,
                }
            }),
        );
        Ok(())
    }
}
