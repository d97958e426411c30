//! Joins of typed rows.

use std::{borrow::Cow, hash::Hash, marker::PhantomData};

use differential_dataflow::Data;

use super::{Events, Keyed, Row, Timing, type_name};
use crate::operators::join::{Enrichment, Join, JoinInput, Pairing, Side, lookup};
use crate::runtime::{Block, Error, Mode, meaning};
use crate::state::Storable;
use crate::time::{Duration, millis};

/// A row that a join can keep.
pub trait JoinRow: Row + Storable + PartialEq {}

impl<T: Row + Storable + PartialEq> JoinRow for T {}

type KeyOf<D, K> = Box<dyn Fn(&D) -> K>;

impl<'scope, L: Row, K: Storable + Data + Hash, F: Fn(&L) -> K + 'static> Keyed<'scope, L, F> {
    /// Pairs these rows with those of `other` that have the same key. [`Joined`] says when a row
    /// is late, when a pair appears and when a row is freed.
    pub fn join<R: JoinRow>(
        self,
        other: Keyed<'scope, R, impl Fn(&R) -> K + 'static>,
    ) -> Joined<'scope, K, L, R>
    where
        L: JoinRow,
    {
        Joined {
            left: (self.events, Box::new(self.key)),
            right: (other.events, Box::new(other.key)),
            range: None,
            condition: None,
        }
    }

    /// Gives each row with each row of the static `table` that has its key, or with `None` if there is
    /// none. Rows come out at once and keep their time, and none is late. Every worker holds the whole
    /// table to the end. It must come from [`JobScope::table`](crate::JobScope::table).
    pub fn lookup<R: JoinRow>(
        self,
        name: &str,
        table: Keyed<'scope, R, impl Fn(&R) -> K + 'static>,
    ) -> Events<'scope, (L, Option<R>)> {
        let Events { blocks, monitor, mode, timing } = self.events;
        let described = meaning([("key type", type_name::<K>()), ("row type", type_name::<R>())]);
        let stream = (blocks, Lookup { key: Box::new(self.key), table: PhantomData });
        let table = (table.events.blocks, Input { key: Box::new(table.key), is_timed: false });
        Events {
            blocks: lookup(stream, table, true, (name, described), &monitor),
            monitor,
            mode,
            timing,
        }
    }
}

/// Two streams that are about to be joined on their keys.
///
/// A pair comes out in the batch of its second row, at the later of the two times. Under a watermark
/// a row at or behind it is late. A row is freed when no row that is still welcome could be its
/// partner, and an outer row with no partner comes out then; without [`Self::within`], that is at
/// the end of input. If either input is a changelog, so is the result.
#[must_use = "a join does nothing until its kind is chosen"]
pub struct Joined<'scope, K, L: Row, R: Row> {
    left: (Events<'scope, L>, KeyOf<L, K>),
    right: (Events<'scope, R>, KeyOf<R, K>),
    range: Option<(Duration, Duration)>,
    condition: Option<Condition<L, R>>,
}

impl<'scope, K: Storable + Data + Hash, L: JoinRow, R: JoinRow> Joined<'scope, K, L, R> {
    /// The right row's time must be this far after the left row's. Two windowed results join on their
    /// window with a range of just zero. The result's watermark trails by the range.
    pub fn within(self, range: std::ops::RangeInclusive<Duration>) -> Self {
        Self { range: Some(range.into_inner()), ..self }
    }

    /// A pair must also satisfy `condition`.
    pub fn on(self, condition: impl Fn(&L, &R) -> bool + 'static) -> Self {
        Self { condition: Some(Box::new(condition)), ..self }
    }

    /// The pairs, each in the batch of its second row.
    pub fn inner(self, name: &str) -> Events<'scope, (L, R)> {
        self.outer(name, false, false).flat_map(|(left, right)| left.zip(right))
    }

    /// The pairs, and each left row that has no partner, once it is freed.
    pub fn left_outer(self, name: &str) -> Events<'scope, (L, Option<R>)> {
        self.outer(name, true, false).flat_map(|(left, right)| Some((left?, right)))
    }

    /// The pairs, and each right row that has no partner, once it is freed.
    pub fn right_outer(self, name: &str) -> Events<'scope, (Option<L>, R)> {
        self.outer(name, false, true).flat_map(|(left, right)| Some((left, right?)))
    }

    /// The pairs, and each row that has no partner, once it is freed.
    pub fn full_outer(self, name: &str) -> Events<'scope, (Option<L>, Option<R>)> {
        self.outer(name, true, true)
    }

    fn outer(
        self,
        name: &str,
        keeps_left: bool,
        keeps_right: bool,
    ) -> Events<'scope, (Option<L>, Option<R>)> {
        let Self { left: (lefts, left_key), right: (rights, right_key), range, condition } = self;
        let (least, greatest) =
            range.map(|(least, greatest)| (least.as_micros(), greatest.as_micros())).unzip();
        if least > greatest {
            lefts.monitor.refuse(format!("the time range of {name} is empty"));
        }
        // As in Spark, an inclusive bound keeps a row a millisecond longer, unless the times are equal.
        let slack = if (least, greatest) == (Some(0), Some(0)) { 0 } else { millis(1).as_micros() };
        let join = Join {
            name,
            meaning: meaning([
                ("key type", type_name::<K>()),
                ("row types", type_name::<(L, R)>()),
            ]),
            left: side(
                name,
                &lefts,
                left_key,
                greatest.map(|greatest| greatest + slack),
                keeps_left,
            ),
            right: side(name, &rights, right_key, least.map(|least| slack - least), keeps_right),
            range: (least, greatest),
            pairing: Pairs(condition),
        };
        let mode = if rights.mode == Mode::Changelog { rights.mode } else { lefts.mode };
        let timing = if range.is_some() { lefts.timing.max(rights.timing) } else { Timing::None };
        let blocks = join.apply(lefts.blocks, rights.blocks, &lefts.monitor);
        Events { blocks, monitor: lefts.monitor, mode, timing }.without_unknown_times()
    }
}

fn side<D: Row, K>(
    name: &str,
    events: &Events<D>,
    key: KeyOf<D, K>,
    lifetime: Option<i64>,
    is_outer: bool,
) -> Side<Input<D, K>> {
    events.require_final_rows(name);
    if lifetime.is_some() {
        events.require_watermark(name);
    }
    let input = Input { key, is_timed: events.timing != Timing::None };
    Side { input, lifetime, is_outer, takes_retractions: events.mode.has_retractions() }
}

struct Input<D, K> {
    key: KeyOf<D, K>,
    is_timed: bool,
}

impl<D: JoinRow, K: Storable + Data + Hash> JoinInput for Input<D, K> {
    type Rows = Vec<D>;
    type Keys = Vec<K>;
    type Stored = Vec<D>;

    fn shape(&self) -> (Vec<K>, Vec<D>) {
        Default::default()
    }

    fn keys(&self, rows: &Vec<D>) -> Vec<K> {
        rows.iter().map(&self.key).collect()
    }

    fn null_keys(&self, _: &Vec<D>) -> Option<Vec<bool>> {
        None
    }

    fn times<'a>(&self, block: &'a Block<Vec<D>>) -> Option<Cow<'a, [i64]>> {
        self.is_timed.then_some(Cow::Borrowed(&block.times))
    }

    fn store(&self, rows: Vec<D>) -> Vec<D> {
        rows
    }

    fn same(&self, stored: &Vec<D>, row: usize, other: &Vec<D>, other_row: usize) -> bool {
        stored[row] == other[other_row]
    }
}

type Condition<L, R> = Box<dyn Fn(&L, &R) -> bool>;

struct Pairs<L, R>(Option<Condition<L, R>>);

impl<L: Row, R: Row> Pairing<Vec<L>, Vec<R>> for Pairs<L, R> {
    type Output = Vec<(Option<L>, Option<R>)>;

    fn pair(
        &self,
        left: Option<&Vec<L>>,
        right: Option<&Vec<R>>,
        len: usize,
    ) -> Result<(Self::Output, Option<Vec<bool>>), Error> {
        let pairs = (0..len)
            .map(|row| (left.map(|left| left[row].clone()), right.map(|right| right[row].clone())));
        let judge = self.0.as_ref().zip(left.zip(right));
        let keep = judge.map(|(condition, (left, right))| {
            left.iter().zip(right).map(|(left, right)| condition(left, right)).collect()
        });
        Ok((pairs.collect(), keep))
    }
}

struct Lookup<L, K, R> {
    key: KeyOf<L, K>,
    table: PhantomData<R>,
}

impl<L: Row, K: Storable + Data + Hash, R: JoinRow> Enrichment<Input<R, K>> for Lookup<L, K, R> {
    type Input = Vec<L>;
    type Table = Vec<R>;
    type Output = Vec<(L, Option<R>)>;

    fn keys(&self, rows: &Vec<L>) -> Vec<K> {
        rows.iter().map(&self.key).collect()
    }

    fn load(&self, table: Vec<R>) -> Vec<R> {
        table
    }

    fn enrich(&self, rows: Vec<L>, table: &Vec<R>, partners: &[Option<u32>]) -> Self::Output {
        rows.into_iter()
            .zip(partners.iter().map(|partner| partner.map(|row| table[row as usize].clone())))
            .collect()
    }

    fn accepts(&self, _: &Block<Self::Output>) -> Result<Option<Vec<bool>>, Error> {
        Ok(None)
    }
}
