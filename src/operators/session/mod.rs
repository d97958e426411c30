//! Session windows: a row spans from its time to a gap later, and a key's spans merge when they touch.
//!
//! A row is late when its span ends at or before the watermark. In append mode a session comes out,
//! and is freed, when the watermark reaches its end.

mod merging;
mod spanning;

use std::rc::Rc;

use self::merging::Numbered;
use self::spanning::Spanning;
use super::window::{Aggregation, OUTPUT_ROWS, result_block};
use crate::runtime::{
    Block, Blocks, Error, Meaning, Mode, Monitor, Stage, Stateful, add_stage, add_stateful, meaning,
};
use crate::state::{Arrangement, Entries, Found, Lifetime, Persistent};
use crate::time::{Time, Timestamp};

/// Each with its end as its time, and its start beside its accumulators.
pub(crate) type Spans<K, S> = Entries<K, (Vec<i64>, S)>;

/// An aggregation over sessions. Its own `finish` gives the keys and the aggregates.
pub(crate) trait SessionAggregation: Aggregation {
    type Bounded: crate::runtime::Rows;

    /// In microseconds. A row whose gap is not above zero is in no session.
    fn gaps(&self, rows: &Self::Input) -> Vec<i64>;

    fn with_bounds(&self, results: Self::Output, starts: &[i64], ends: &[i64]) -> Self::Bounded;
}

pub(crate) struct Sessions<'a, A> {
    pub name: &'a str,
    /// What the keys, times, gaps and aggregates are.
    pub meaning: Meaning,
    pub aggregation: A,
    pub watermarked: bool,
    pub mode: Mode,
}

impl<A: SessionAggregation> Sessions<'_, A> {
    pub fn apply<'scope>(
        self,
        input: Blocks<'scope, A::Input>,
        monitor: &Monitor,
    ) -> Blocks<'scope, A::Bounded> {
        let Self { name, meaning: mut described, aggregation, watermarked, mode } = self;
        match mode {
            Mode::Update => monitor
                .refuse("update mode cannot take back sessions that merge; use changelog mode"),
            Mode::Complete => monitor.declare_whole_table(),
            Mode::Append | Mode::Changelog => {}
        }
        let (aggregation, closes, workers) =
            (Rc::new(aggregation), watermarked && mode != Mode::Complete, input.scope().peers());
        let spanning = Spanning::new(name, Rc::clone(&aggregation), closes, workers, monitor);
        let spans = add_stage(input, name, monitor, spanning);
        described
            .extend(meaning([("grouping", "sessions".to_owned()), ("mode", mode.to_string())]));
        add_stateful(spans, name, described, monitor, |operator| {
            let Entries { keys, values, .. } = aggregation.shape();
            let lifetime = if closes { Lifetime::For(0) } else { Lifetime::Forever };
            let state = Arrangement::of_times(
                operator,
                Entries::shaped(&keys, &(Vec::new(), values)),
                lifetime,
            );
            Owner { aggregation, state, received: Vec::new(), mode, monitor: monitor.clone() }
        })
    }
}

/// Each session's other bound, and its aggregates.
type Bounded<States> = (Vec<i64>, States);

/// Owns the open sessions of some keys.
struct Owner<A: SessionAggregation> {
    aggregation: Rc<A>,
    state: Arrangement<A::Keys, Bounded<A::States>, Option<Timestamp>>,
    received: Vec<Spans<A::Keys, A::States>>,
    mode: Mode,
    monitor: Monitor,
}

impl<A: SessionAggregation> Owner<A> {
    /// Merges the batch's spans with the open sessions that they touch.
    fn absorb(
        &mut self,
        spans: &Spans<A::Keys, A::States>,
        output: &mut Vec<Block<A::Bounded>>,
    ) -> Result<(), Error> {
        let numbered = Numbered::of(spans);
        // A sweep also takes the few sessions that lie between or after a key's spans. They are stored
        // again as they were, but a changelog could show that.
        let swept = (self.mode != Mode::Changelog)
            .then(|| self.state.sweep_for(&numbered.table, &numbered.earliest));
        let touched = swept.flatten().unwrap_or_else(|| self.touching(spans, &numbered));
        let (touched, keys): (Vec<_>, Vec<_>) = touched.into_iter().unzip();
        let old = self.state.gather(&touched);
        self.state.remove(&touched);
        let (new, successors) = numbered.merge_with(spans, (&old, &keys));
        if self.mode == Mode::Changelog {
            self.emit_changes(&old, &new, &successors, output)?;
        }
        self.state.insert(new, None);
        Ok(())
    }

    /// The open sessions that `spans` touch, with the numbers of their keys.
    fn touching(
        &mut self,
        spans: &Spans<A::Keys, A::States>,
        numbered: &Numbered<A::Keys>,
    ) -> Vec<(Found, u32)> {
        let (merged, mut touched) = (numbered.merge(spans), Vec::new());
        let search = self.state.search(numbered.table.keys(), numbered.table.len());
        for ((&key, &start), &end) in merged.keys.iter().zip(&merged.starts).zip(&merged.ends) {
            // A key's sessions do not overlap, so in order of end they are in order of start too.
            let later = search.find(key as usize, start..=i64::MAX);
            for (found, ..) in later.take_while(|(_, old, at)| old.values.0[*at] <= end) {
                if touched.last() != Some(&(found, key)) {
                    touched.push((found, key));
                }
            }
        }
        touched.sort_unstable_by_key(|(found, _)| found.place());
        touched
    }

    /// Retracts the parts and emits the wholes, except where a row changed neither bounds nor result.
    fn emit_changes(
        &self,
        old: &Spans<A::Keys, A::States>,
        new: &Spans<A::Keys, A::States>,
        successors: &[u32],
        output: &mut Vec<Block<A::Bounded>>,
    ) -> Result<(), Error> {
        let after = new.gather(successors);
        let differs = self
            .aggregation
            .differ(&results(&*self.aggregation, old)?, &results(&*self.aggregation, &after)?)?;
        let (mut retracted, mut is_changed) = (Vec::new(), vec![true; new.len()]);
        for (row, &successor) in successors.iter().enumerate() {
            let is_same = !differs[row]
                && old.times[row] == after.times[row]
                && old.values.0[row] == after.values.0[row];
            is_changed[successor as usize] &= !is_same;
            retracted.extend((!is_same).then_some(row as u32));
        }
        self.emit(&old.gather(&retracted), true, output)?;
        self.emit(&new.filtered(|row| is_changed[row]), false, output)
    }

    fn emit(
        &self,
        sessions: &Spans<A::Keys, A::States>,
        retraction: bool,
        output: &mut Vec<Block<A::Bounded>>,
    ) -> Result<(), Error> {
        for piece in sessions.by_time(OUTPUT_ROWS) {
            let block =
                result_block(bounded(&*self.aggregation, &piece)?, &piece, |end| Some(end - 1));
            output.push(Block { retraction, ..block });
        }
        Ok(())
    }
}

fn results<A: Aggregation>(
    aggregation: &A,
    spans: &Spans<A::Keys, A::States>,
) -> Result<A::Output, Error> {
    aggregation.finish(&spans.keys, &spans.times, &spans.values.1)
}

/// The result of each session, with its bounds.
pub(crate) fn bounded<A: SessionAggregation>(
    aggregation: &A,
    spans: &Spans<A::Keys, A::States>,
) -> Result<A::Bounded, Error> {
    Ok(aggregation.with_bounds(results(aggregation, spans)?, &spans.values.0, &spans.times))
}

impl<A: SessionAggregation> Stage for Owner<A> {
    type Input = Spans<A::Keys, A::States>;
    type Output = Block<A::Bounded>;

    fn accept(
        &mut self,
        _: Time,
        spans: Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.received.push(spans);
        Ok(())
    }

    fn finish(
        &mut self,
        now: Time,
        next: Time,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        if let Some(spans) = Entries::concat(std::mem::take(&mut self.received)) {
            self.absorb(&spans, output)?;
        }
        match self.mode {
            Mode::Append => {
                self.emit(&self.state.expiring(next.inner, |_, _| true), false, output)?
            }
            Mode::Complete if self.monitor.wants_whole_table(now.outer) => {
                self.emit(&self.state.live(), false, output)?
            }
            _ => {}
        }
        self.state.advance(next);
        Ok(())
    }
}

impl<A: SessionAggregation> Stateful for Owner<A> {
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.state]
    }
}
