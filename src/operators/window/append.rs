//! Append mode: partial results are stored as they come, and merged once, when their group closes.

use super::{Aggregation, Emitter, Grouping, Partials};
use crate::runtime::{Addressed, Block, Error, Stage};
use crate::state::{Arrangement, Groups, StateSize};
use crate::time::{Time, Timestamp};

pub(super) struct Append<A: Aggregation, Report> {
    state: Arrangement<A::Keys, A::States, Timestamp>,
    received: Partials<A>,
    groups: Groups<A::Keys, A::States>,
    emitter: Emitter<A>,
    report: Report,
}

impl<A: Aggregation, Report> Append<A, Report> {
    pub fn new(
        state: Arrangement<A::Keys, A::States, Timestamp>,
        emitter: Emitter<A>,
        report: Report,
    ) -> Self {
        let received = emitter.aggregation.shape();
        Self { state, groups: Groups::new(&received), received, emitter, report }
    }

    /// The groups that close as the watermark moves from `before` to `after`.
    fn close(&mut self, before: i64, after: i64) -> Partials<A> {
        let schedule = self.emitter.schedule;
        let closing = schedule.groups_between(before, after);
        let is_windowed = matches!(schedule.grouping, Grouping::Windows(_));
        for segment in self.state.segments().filter(|segment| segment.earliest_time <= after) {
            self.groups.absorb(&segment.entries, |pane| {
                let was_emitted = !is_windowed && schedule.lifetime().is_over(pane, before);
                closing(pane).take_while(move |_| !was_emitted)
            });
        }
        self.groups.absorb(&self.received, &closing);
        self.groups.take()
    }
}

impl<A: Aggregation, Report: Fn(StateSize) + 'static> Stage for Append<A, Report> {
    type Input = Addressed<Partials<A>>;
    type Output = Block<A::Output>;

    fn accept(
        &mut self,
        _: Time,
        (_, partials): Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.received.append(partials);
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
        let emptied = self.received.emptied();
        self.state.insert(std::mem::replace(&mut self.received, emptied), None);
        let combine = |partials| {
            self.groups.absorb(&partials, std::iter::once);
            self.groups.take()
        };
        self.state.advance_combining(next, Some(combine));
        (self.report)(self.state.size());
        Ok(())
    }
}
