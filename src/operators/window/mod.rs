//! Aggregates by key and by window, instant or nothing.
//!
//! Each worker first [combines](combine) its own rows into partial results by key and pane, and
//! sends them to the key's owner. In append mode the owner only stores them, and [merges](append)
//! a window's panes when it closes. In the other modes it keeps running [totals](totals).

mod append;
mod combine;
mod grouping;
mod sliding;
mod totals;

use std::borrow::Cow;
use std::rc::Rc;

use differential_dataflow::Data;
use differential_dataflow::operators::arrange::TraceAgent;

pub(crate) use self::grouping::Grouping;
use self::grouping::Schedule;
use self::{append::Append, combine::Combine, totals::Totals};
use crate::runtime::{
    Block, Blocks, Error, Meaning, Mode, Monitor, Origin, Outbox, Rows, add_stage, add_stateful,
    meaning,
};
use crate::state::{Arrangement, Entries, Groups, Keys, Presenter, SegmentTrace, States};
use crate::time::END_OF_TIME;

pub(super) const OUTPUT_ROWS: usize = 4096;

/// Groups, each with a key, a time (its window's start, its instant, or 0) and accumulators.
pub(crate) type Partials<A> = Entries<<A as Aggregation>::Keys, <A as Aggregation>::States>;

/// What to compute, as the library or SQL sees it. Every call covers a whole block.
pub(crate) trait Aggregation: 'static {
    type Input: Rows;
    type Keys: Keys;
    type States: States;
    type Output: Rows;

    /// Columns with no rows.
    fn shape(&self) -> Partials<Self>;

    /// The one key of an aggregate that has a result even with no input.
    fn only_key(&self) -> Option<Self::Keys>;

    /// Not called for [`Grouping::Whole`].
    fn times<'a>(&self, block: &'a Block<Self::Input>) -> Cow<'a, [i64]>;

    fn keys(&self, rows: &Self::Input) -> Self::Keys;

    /// Adds row `i` to `states[groups[i]]`.
    fn add(
        &self,
        states: &mut Self::States,
        groups: &[u32],
        block: &Block<Self::Input>,
    ) -> Result<(), Error>;

    /// Whether all of a group's rows have been taken back.
    fn is_empty(&self, states: &Self::States, group: usize) -> bool;

    fn finish(
        &self,
        keys: &Self::Keys,
        times: &[i64],
        states: &Self::States,
    ) -> Result<Self::Output, Error>;

    /// Row by row, whether two outputs for the same groups differ.
    fn differ(&self, old: &Self::Output, new: &Self::Output) -> Result<Vec<bool>, Error>;
}

pub(crate) struct Aggregate<'a, A> {
    pub name: &'a str,
    /// What the keys, times and aggregates are.
    pub meaning: Meaning,
    pub aggregation: A,
    pub grouping: Grouping,
    /// Whether the watermark applies to the times. If not, nothing is late or closes early.
    pub watermarked: bool,
    pub mode: Mode,
    /// If not, or if the aggregates cannot be undone, a retraction is an error.
    pub takes_retractions: bool,
}

impl<A: Aggregation> Aggregate<'_, A> {
    pub fn apply<'scope>(
        self,
        input: Blocks<'scope, A::Input>,
        monitor: &Monitor,
    ) -> Blocks<'scope, A::Output> {
        let (name, mode, meaning) =
            (self.name, self.mode, self.whole_meaning(&self.mode.to_string()));
        let (partials, emitter) = self.combine(input, monitor);
        let arrange = |operator, emitter: &Emitter<A>| {
            Arrangement::of_times(
                operator,
                emitter.aggregation.shape(),
                emitter.schedule.lifetime(),
            )
        };
        if mode == Mode::Append {
            add_stateful(partials, name, meaning, monitor, |operator| {
                Append::new(arrange(operator, &emitter), emitter)
            })
        } else {
            if mode == Mode::Complete {
                monitor.declare_whole_table();
            }
            add_stateful(partials, name, meaning, monitor, |operator| {
                let state = arrange(operator, &emitter);
                Totals::new(state, emitter, Some((mode, monitor.clone())))
            })
        }
    }

    /// Emits nothing, and offers the running results of the open groups to stock operators.
    pub fn arrange<P: Data>(
        self,
        input: Blocks<'_, A::Input>,
        monitor: &Monitor,
        present: impl Fn(A::Output) -> Vec<P> + 'static,
    ) -> TraceAgent<SegmentTrace<<A::Keys as Keys>::Key, P>> {
        let (name, meaning) = (self.name, self.whole_meaning("arranged"));
        let (partials, emitter) = self.combine(input, monitor);
        let (aggregation, reporter) = (Rc::clone(&emitter.aggregation), monitor.clone());
        let present: Presenter<_, _, _> = Rc::new(move |groups| {
            reporter
                .attempt(|| aggregation.finish(&groups.keys, &groups.times, &groups.values))
                .map(&present)
                .unwrap_or_default()
        });
        let mut trace = None;
        add_stateful(partials, name, meaning, monitor, |operator| {
            let mut state = Arrangement::new(
                operator,
                emitter.aggregation.shape(),
                emitter.schedule.lifetime(),
                present,
            );
            trace = Some(state.share());
            Totals::new(state, emitter, None)
        });
        trace.expect("a stage is constructed at once")
    }

    /// The results so far of the groups that are open in `stored` state.
    #[cfg_attr(not(feature = "cli"), expect(dead_code, reason = "for `ebbtide state`"))]
    pub fn open_groups(
        &self,
        stored: impl Iterator<Item = Result<Partials<A>, Error>>,
        watermark: i64,
    ) -> Result<Vec<A::Output>, Error> {
        let mut groups = Groups::new(&self.aggregation.shape());
        for entries in stored {
            match self.mode {
                Mode::Append => {
                    groups.absorb(&entries?, self.schedule().groups_between(watermark, END_OF_TIME))
                }
                _ => groups.absorb(&entries?, std::iter::once),
            }
        }
        let finish =
            |piece: Partials<A>| self.aggregation.finish(&piece.keys, &piece.times, &piece.values);
        occupied(&self.aggregation, &groups.take()).by_time(OUTPUT_ROWS).map(finish).collect()
    }

    fn schedule(&self) -> Schedule {
        Schedule {
            grouping: self.grouping,
            closes: self.watermarked && self.mode != Mode::Complete,
        }
    }

    fn whole_meaning(&self, mode: &str) -> Meaning {
        let mut whole =
            meaning([("grouping", self.grouping.to_string()), ("mode", mode.to_owned())]);
        whole.extend(self.meaning.clone());
        whole
    }

    fn combine<'scope>(
        self,
        input: Blocks<'scope, A::Input>,
        monitor: &Monitor,
    ) -> (Outbox<'scope, Partials<A>>, Emitter<A>) {
        let schedule = self.schedule();
        let Self { name, aggregation, grouping, mode, takes_retractions, .. } = self;
        if let Grouping::Windows(windows) = grouping {
            monitor.attempt(|| Ok(windows.validate()?));
        }
        let (aggregation, scope) = (Rc::new(aggregation), input.scope());
        let mut combine = Combine::new(
            name,
            Rc::clone(&aggregation),
            (schedule, takes_retractions),
            scope.peers(),
            monitor,
        );
        match (scope.index(), mode) {
            (0, Mode::Update) => combine.repeats_only_key = true,
            (0, _) => _ = combine.add_only_key(),
            _ => {}
        }
        (add_stage(input, name, monitor, combine), Emitter { aggregation, schedule })
    }
}

/// Turns groups into blocks of results.
struct Emitter<A> {
    aggregation: Rc<A>,
    schedule: Schedule,
}

impl<A: Aggregation> Emitter<A> {
    fn emit(&self, groups: &Partials<A>, output: &mut Vec<Block<A::Output>>) -> Result<(), Error> {
        for piece in occupied(&*self.aggregation, groups).by_time(OUTPUT_ROWS) {
            output.push(self.block(&piece)?);
        }
        Ok(())
    }

    fn block(&self, groups: &Partials<A>) -> Result<Block<A::Output>, Error> {
        let rows = self.aggregation.finish(&groups.keys, &groups.times, &groups.values)?;
        Ok(result_block(rows, groups, |time| self.schedule.event_time(time)))
    }
}

/// The groups that have rows.
fn occupied<'a, A: Aggregation>(aggregation: &A, groups: &'a Partials<A>) -> Cow<'a, Partials<A>> {
    let has_rows = |group| !aggregation.is_empty(&groups.values, group);
    if (0..groups.len()).all(has_rows) {
        Cow::Borrowed(groups)
    } else {
        Cow::Owned(groups.filtered(has_rows))
    }
}

/// `rows` are the results of `groups`. A result's position comes from its group, so that its
/// retraction has the same one.
pub(super) fn result_block<R, K: Keys, V>(
    rows: R,
    groups: &Entries<K, V>,
    event_time: impl Fn(i64) -> Option<i64>,
) -> Block<R> {
    let mut positions = vec![0; groups.times.len()];
    groups.keys.route_each(positions.len(), |row, hash| {
        positions[row] = hash ^ (groups.times[row] as u64).rotate_left(16)
    });
    let times = groups.times.iter().filter_map(|&time| event_time(time)).collect();
    Block { rows, times, positions, origin: Origin::Result, retraction: false }
}
