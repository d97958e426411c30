//! Update, complete and changelog modes: a batch writes a new version of each group that it touches.

use differential_dataflow::Data;

use super::{Aggregation, Emitter, OUTPUT_ROWS, Partials};
use crate::runtime::{Block, Error, Mode, Monitor, Stage, Stateful};
use crate::state::{Arrangement, Groups, Persistent, Versions};
use crate::time::{END_OF_TIME, Time};

pub(super) struct Totals<A: Aggregation, P: Data> {
    state: Arrangement<A::Keys, A::States, P>,
    changes: Groups<A::Keys, A::States>,
    emitter: Emitter<A>,
    /// `None` if the results are read only through the arrangement.
    mode: Option<(Mode, Monitor)>,
}

impl<A: Aggregation, P: Data> Totals<A, P> {
    pub fn new(
        state: Arrangement<A::Keys, A::States, P>,
        emitter: Emitter<A>,
        mode: Option<(Mode, Monitor)>,
    ) -> Self {
        Self { state, changes: Groups::new(&emitter.aggregation.shape()), emitter, mode }
    }
}

impl<A: Aggregation, P: Data> Stateful for Totals<A, P> {
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.state]
    }
}

impl<A: Aggregation, P: Data> Stage for Totals<A, P> {
    type Input = Partials<A>;
    type Output = Block<A::Output>;

    fn accept(
        &mut self,
        now: Time,
        partials: Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.changes
            .absorb(&partials, self.emitter.schedule.groups_between(now.inner, END_OF_TIME));
        Ok(())
    }

    fn finish(
        &mut self,
        now: Time,
        next: Time,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        let emitter = &self.emitter;
        let is_empty = |states: &A::States, group| emitter.aggregation.is_empty(states, group);
        self.state.accumulate(self.changes.take(), is_empty, |totals, versions| {
            match self.mode {
                Some((Mode::Update, _)) => emitter.emit(totals, output),
                Some((Mode::Changelog, _)) => emit_changes(emitter, totals, versions, output),
                _ => Ok(()),
            }
        })?;
        if matches!(&self.mode, Some((Mode::Complete, monitor)) if monitor.wants_whole_table(now.outer))
        {
            self.state.live_parts().try_for_each(|groups| emitter.emit(&groups, output))?;
        }
        self.state.advance(next);
        Ok(())
    }
}

/// Emits new groups, and for each changed result the old one as a retraction and the new one.
fn emit_changes<A: Aggregation>(
    emitter: &Emitter<A>,
    totals: &Partials<A>,
    Versions { old, successors }: &Versions<A::Keys, A::States>,
    output: &mut Vec<Block<A::Output>>,
) -> Result<(), Error> {
    let mut is_new = vec![true; totals.len()];
    successors.iter().for_each(|&row| is_new[row as usize] = false);
    emitter.emit(&totals.filtered(|row| is_new[row]), output)?;

    let is_emptied =
        |row: usize| emitter.aggregation.is_empty(&totals.values, successors[row] as usize);
    for emptied in old.filtered(is_emptied).by_time(OUTPUT_ROWS) {
        output.push(Block { retraction: true, ..emitter.block(&emptied)? });
    }
    let (old_rows, new_rows): (Vec<u32>, Vec<u32>) =
        (0..).zip(successors).filter(|&(row, _)| !is_emptied(row as usize)).unzip();
    for (old_rows, new_rows) in old_rows.chunks(OUTPUT_ROWS).zip(new_rows.chunks(OUTPUT_ROWS)) {
        let before = Block { retraction: true, ..emitter.block(&old.gather(old_rows))? };
        let after = emitter.block(&totals.gather(new_rows))?;
        let changed = emitter.aggregation.differ(&before.rows, &after.rows)?;
        if changed.contains(&true) {
            output.extend([before.retain(&changed), after.retain(&changed)]);
        }
    }
    Ok(())
}
