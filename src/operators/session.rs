//! Session windows: a row spans from its time to a gap later, and a key's spans merge when they touch.
//!
//! A row is late when its span ends at or before the watermark. In append mode a session comes out,
//! and is freed, when the watermark reaches its end.

use std::rc::Rc;

use super::lateness::{Cutoffs, refuse_retraction, screen};
use super::window::{Aggregation, OUTPUT_ROWS, result_block};
use crate::runtime::{
    Block, Blocks, Error, Meaning, Mode, Monitor, Stage, Stateful, add_stateful, map_blocks,
    meaning,
};
use crate::state::{
    Arrangement, Entries, Found, Groups, Keys, Lifetime, Persistent, States, all_rows,
};
use crate::time::{NO_TIME, Time, Timestamp};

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
        let (operator, adder, reporter, mut blocks_to_pass) =
            (name.to_owned(), Rc::clone(&aggregation), monitor.clone(), 0);
        let spans = map_blocks(input, name, monitor, move |block, now| {
            refuse_retraction(&operator, &block)?;
            let cutoffs = Cutoffs {
                needs_time: true,
                ..if closes { Cutoffs::at(now.inner) } else { Cutoffs::NONE }
            };
            let mut spans = spans_of(&*adder, block, cutoffs, (&reporter, now))?;
            // Merging before the exchange pays only while a block has several rows of each session.
            if blocks_to_pass == 0 {
                let (merged, _) = merge(&spans);
                blocks_to_pass = if merged.len() * 2 > spans.len() { 32 } else { 0 };
                spans = merged;
            } else {
                blocks_to_pass -= 1;
            }
            Ok(spans.shared_out(workers))
        });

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

fn spans_of<A: SessionAggregation>(
    aggregation: &A,
    block: Block<A::Input>,
    cutoffs: Cutoffs,
    reporting: (&Monitor, Time),
) -> Result<Spans<A::Keys, A::States>, Error> {
    let end = |(&time, gap): (&i64, i64)| {
        if time == NO_TIME || gap <= 0 { NO_TIME } else { time.saturating_add(gap) }
    };
    let ends: Vec<i64> =
        aggregation.times(&block).iter().zip(aggregation.gaps(&block.rows)).map(end).collect();
    let (block, ends) = screen(block, ends, cutoffs, reporting)?;
    let mut states = aggregation.shape().values;
    states.grow(block.len());
    aggregation.add(&mut states, &all_rows(block.len()), &block)?;
    Ok(Entries {
        keys: aggregation.keys(&block.rows),
        times: ends,
        values: (aggregation.times(&block).into_owned(), states),
    })
}

/// The sessions that `spans` make, and for each span the row of its session.
fn merge<K: Keys, S: States>(spans: &Spans<K, S>) -> (Spans<K, S>, Vec<u32>) {
    let (rows, (starts, states)) = (all_rows(spans.len()), &spans.values);
    let mut numbering = Groups::numbering(&spans.keys);
    let keys = numbering.find_or_add(&spans.keys, &rows, &vec![0; spans.len()]);

    // A counting sort by key leaves only short, nearly ordered runs to sort by start.
    let mut ends_of_runs = vec![0; numbering.len()];
    keys.iter().for_each(|&key| ends_of_runs[key as usize] += 1);
    ends_of_runs.iter_mut().fold(0, |before, count| before + std::mem::replace(count, before));
    let mut sorted = vec![(0, 0, 0); spans.len()];
    for (row, &key) in keys.iter().enumerate() {
        sorted[ends_of_runs[key as usize]] = (starts[row], spans.times[row], row as u32);
        ends_of_runs[key as usize] += 1;
    }

    let (mut merged, mut first_rows, mut sessions) =
        (spans.emptied(), Vec::new(), vec![0; spans.len()]);
    let mut from = 0;
    for to in ends_of_runs {
        let run = &mut sorted[std::mem::replace(&mut from, to)..to];
        run.sort_unstable_by_key(|&(start, ..)| start);
        for (index, &(start, end, row)) in run.iter().enumerate() {
            match merged.times.last_mut() {
                Some(open_end) if index > 0 && start <= *open_end => *open_end = end.max(*open_end),
                _ => {
                    first_rows.push(row);
                    merged.values.0.push(start);
                    merged.times.push(end);
                }
            }
            sessions[row as usize] = first_rows.len() as u32 - 1;
        }
    }
    merged.keys.extend_from(&spans.keys, &first_rows);
    merged.values.1.grow(first_rows.len());
    merged.values.1.merge_from(&sessions, states, &rows);
    (merged, sessions)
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
        let (mut new, _) = merge(spans);
        self.state.index_by_time();
        let search = self.state.search(&new.keys, new.len());
        // A key's sessions do not overlap, so in order of end they are in order of start too.
        let touched = |row: usize| {
            let (start, end) = (new.values.0[row], new.times[row]);
            search
                .find(row, start..=i64::MAX)
                .take_while(move |(_, old, at)| old.values.0[*at] <= end)
                .map(|(found, ..)| found)
        };
        let mut touched: Vec<Found> = (0..new.len()).flat_map(touched).collect();
        touched.sort_unstable();
        touched.dedup();
        let old = self.state.gather(&touched);
        self.state.remove(&touched);

        let (first_old, mut successors) = (new.len(), Vec::new());
        if !old.is_empty() {
            new.extend_from(&old, &all_rows(old.len()));
            (new, successors) = merge(&new);
        }
        if self.mode == Mode::Changelog {
            self.emit_changes(&old, &new, successors.get(first_old..).unwrap_or_default(), output)?;
        }
        self.state.insert(new, None);
        Ok(())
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
