//! Aggregates of typed rows, by key and by window.

use std::{borrow::Cow, hash::Hash, marker::PhantomData};

use differential_dataflow::Data;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};

use super::deduplicate::event_times;
use super::folds::Fold;
use super::{Events, Row, Timing, type_name};
use crate::operators::accumulators::Count;
use crate::operators::{Aggregate, Aggregation, Grouping};
use crate::runtime::{Block, Error, Meaning, Mode, meaning};
use crate::state::{Entries, SegmentTrace, Storable};
use crate::time::{Calendar, Window, Windows};

type Planned<'a, D, KeyOf, F, ValueOf> = Aggregate<'a, Folding<D, KeyOf, F, ValueOf>>;

/// By key, each open window and its result so far. An entry is retracted when the watermark reaches
/// its window's end.
pub type RunningResults<'scope, K, O> = Arranged<'scope, TraceAgent<SegmentTrace<K, (Window, O)>>>;

impl<'scope, D: Row> Events<'scope, D> {
    /// Groups the rows for an aggregate, a join or a `process`. Use `|_| ()` for a single group.
    pub fn key_by<K, KeyOf>(self, key: KeyOf) -> Keyed<'scope, D, KeyOf>
    where
        K: Storable + Data + Hash,
        KeyOf: Fn(&D) -> K + 'static,
    {
        Keyed { events: self, key, mode: Mode::Append }
    }
}

/// Rows grouped by key.
#[must_use = "grouped rows do nothing until they are aggregated"]
pub struct Keyed<'scope, D: Row, KeyOf> {
    pub(super) events: Events<'scope, D>,
    pub(super) key: KeyOf,
    pub(super) mode: Mode,
}

impl<'scope, D: Row, K: Storable + Data + Hash, KeyOf: Fn(&D) -> K + 'static>
    Keyed<'scope, D, KeyOf>
{
    /// Sets when results come out. The default is [`Mode::Append`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { mode, ..self }
    }

    /// Divides each key's rows among windows of event time. [`Windowed`] says when a row is late and
    /// when a window is freed.
    pub fn window(self, windows: Windows) -> Windowed<'scope, D, KeyOf> {
        Windowed { keyed: self, grouping: Grouping::Windows(windows) }
    }

    /// Divides each key's rows among local days, weeks or months, under the rules of [`Windowed`].
    pub fn calendar_window(self, calendar: Calendar) -> Windowed<'scope, D, KeyOf> {
        Windowed { keyed: self, grouping: Grouping::Calendar(calendar) }
    }

    /// Folds all the rows of each key. No row is late and no state is freed; in append mode the
    /// results come out at the end of input.
    pub fn aggregate<F: Fold<D>>(self, name: &str, fold: F) -> Events<'scope, (K, F::Output)> {
        let results = self.results(name, fold, Grouping::Whole, |_, result| result);
        Events { timing: Timing::None, ..results }
    }

    fn results<F: Fold<D>, V: Row + PartialEq>(
        self,
        name: &str,
        fold: F,
        grouping: Grouping,
        value: impl Fn(i64, F::Output) -> V + 'static,
    ) -> Events<'scope, (K, V)> {
        let (events, aggregate) = self.plan(name, fold, grouping, value);
        let mode = aggregate.mode;
        let blocks = aggregate.apply(events.blocks, &events.monitor);
        Events { blocks, monitor: events.monitor, mode, timing: events.timing }
    }

    fn plan<F: Fold<D>, ValueOf>(
        self,
        name: &str,
        fold: F,
        grouping: Grouping,
        value: ValueOf,
    ) -> (Events<'scope, D>, Planned<'_, D, KeyOf, F, ValueOf>) {
        let Self { events, key, mode } = self;
        events.require_final_rows(name);
        if grouping != Grouping::Whole {
            events.require_watermark(name);
        }
        let aggregation = Folding::new(name, key, fold, value, ());
        let (meaning, takes_retractions) = (aggregation.meaning(), mode != Mode::Update);
        (
            events,
            Aggregate {
                name,
                meaning,
                aggregation,
                grouping,
                watermarked: true,
                mode,
                takes_retractions,
            },
        )
    }
}

/// Rows grouped by key and window.
///
/// A row is late for each of its windows that ended at or before the watermark of the batch before.
/// It still counts in the others, and goes to the rejects once. A row with no time is in no window,
/// and goes there too. A window's state is freed when the watermark reaches its end. Complete mode
/// is the exception: it finds no row late, and frees nothing.
///
/// Except in update mode, rows can be taken back if the fold can be undone, as counts, sums, means,
/// spreads and sets can.
#[must_use = "grouped rows do nothing until they are aggregated"]
pub struct Windowed<'scope, D: Row, KeyOf> {
    keyed: Keyed<'scope, D, KeyOf>,
    grouping: Grouping,
}

impl<'scope, D: Row, K: Storable + Data + Hash, KeyOf: Fn(&D) -> K + 'static>
    Windowed<'scope, D, KeyOf>
{
    /// Sets when results come out. The default is [`Mode::Append`].
    pub fn mode(self, mode: Mode) -> Self {
        Self { keyed: self.keyed.mode(mode), ..self }
    }

    /// Folds the rows of each key and window. In append mode a result comes out in the batch that
    /// takes the watermark to the window's end. Its event time is the window's last microsecond.
    pub fn aggregate<F: Fold<D>>(
        self,
        name: &str,
        fold: F,
    ) -> Events<'scope, (K, (Window, F::Output))> {
        let Self { keyed, grouping } = self;
        keyed.results(name, fold, grouping, with_window(grouping))
    }

    /// Offers the state itself to stock operators: the result so far of every open window. An entry
    /// appears in the batch that reads its rows, and is retracted when its window is freed.
    pub fn arrange<F: Fold<D, Output: Data>>(
        self,
        name: &str,
        fold: F,
    ) -> RunningResults<'scope, K, F::Output> {
        let Self { keyed, grouping } = self;
        let (events, aggregate) = keyed.plan(name, fold, grouping, with_window(grouping));
        let (scope, aggregate) =
            (events.blocks.scope(), Aggregate { takes_retractions: false, ..aggregate });
        let values = |results: Vec<(K, _)>| results.into_iter().map(|(_, value)| value).collect();
        aggregate.arrange(events.blocks, &events.monitor, values).import_named(scope, name)
    }
}

fn with_window<O>(grouping: Grouping) -> impl Fn(i64, O) -> (Window, O) {
    move |time, result| (grouping.window(time).expect("the grouping has windows"), result)
}

/// Lifts a row-wise fold into an aggregation over columns. Only sessions have a `gap`.
pub(super) struct Folding<D, KeyOf, F, ValueOf, Gap = ()> {
    name: String,
    key: KeyOf,
    fold: F,
    value: ValueOf,
    pub gap: Gap,
    rows: PhantomData<D>,
}

impl<D, K, KeyOf: Fn(&D) -> K, F: Fold<D>, ValueOf, Gap> Folding<D, KeyOf, F, ValueOf, Gap> {
    pub fn new(name: &str, key: KeyOf, fold: F, value: ValueOf, gap: Gap) -> Self {
        Self { name: name.to_owned(), key, fold, value, gap, rows: PhantomData }
    }

    pub fn meaning(&self) -> Meaning {
        meaning([("key type", type_name::<K>()), ("aggregates", self.fold.describe())])
    }
}

impl<D, K, KeyOf, F, V, ValueOf, Gap: 'static> Aggregation for Folding<D, KeyOf, F, ValueOf, Gap>
where
    D: Row,
    K: Storable + Data + Hash,
    KeyOf: Fn(&D) -> K + 'static,
    F: Fold<D>,
    V: Row + PartialEq,
    ValueOf: Fn(i64, F::Output) -> V + 'static,
{
    type Input = Vec<D>;
    type Keys = Vec<K>;
    /// The count tells when all of a group's rows have been taken back.
    type States = Vec<(Count, F::State)>;
    type Output = Vec<(K, V)>;

    fn shape(&self) -> Entries<Vec<K>, Self::States> {
        Entries::shaped(&Vec::new(), &Vec::new())
    }

    fn only_key(&self) -> Option<Vec<K>> {
        None
    }

    fn times<'a>(&self, block: &'a Block<Vec<D>>) -> Cow<'a, [i64]> {
        event_times(block)
    }

    fn keys(&self, rows: &Vec<D>) -> Vec<K> {
        rows.iter().map(&self.key).collect()
    }

    fn add(
        &self,
        states: &mut Self::States,
        groups: &[u32],
        block: &Block<Vec<D>>,
    ) -> Result<(), Error> {
        for ((row, &group), &position) in block.rows.iter().zip(groups).zip(&block.positions) {
            let (count, state) = &mut states[group as usize];
            count.0 += 1;
            self.fold.add(state, row, position);
        }
        Ok(())
    }

    fn is_empty(&self, states: &Self::States, group: usize) -> bool {
        states[group].0.0 == 0
    }

    fn finish(
        &self,
        keys: &Vec<K>,
        times: &[i64],
        states: &Self::States,
    ) -> Result<Self::Output, Error> {
        let rows = keys.iter().zip(times).zip(states);
        rows.map(|((key, &time), (_, state))| match self.fold.finish(state) {
            Ok(result) => Ok((key.clone(), (self.value)(time, result))),
            Err(overflow) => {
                Err(Error::Overflow(format!("{}: {overflow} for the key {key:?}", self.name)))
            }
        })
        .collect()
    }

    fn differ(&self, old: &Self::Output, new: &Self::Output) -> Result<Vec<bool>, Error> {
        Ok(old.iter().zip(new).map(|((_, old), (_, new))| old != new).collect())
    }
}
