//! Aggregate functions for typed rows. A tuple of folds is a fold.
//!
//! The functions take a closure that picks a value from a row. It may return an `Option`, and then
//! `None` is skipped, as SQL skips NULL. No result depends on the order or the sharing-out of rows.

mod values;

use std::cmp::Reverse;
use std::marker::PhantomData;

pub use self::values::{Number, Ordered};
use super::{Row, type_name};
use crate::operators::accumulators::{Bag, Best, Count, Extreme, Moments, Pick, Tally};
use crate::state::{Accumulator, Storable};

/// A result does not fit its type.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the result overflows")]
pub struct Overflow;

/// An aggregate function over rows of type `D`. [`fold`] makes one from closures.
pub trait Fold<D>: 'static {
    /// What is kept for each group.
    type State: Accumulator;
    /// The result.
    type Output: Row + PartialEq;

    /// Takes in a row. `position` orders rows as they were read, for breaking ties.
    fn add(&self, state: &mut Self::State, row: &D, position: u64);

    /// The result for the rows taken in so far.
    fn finish(&self, state: &Self::State) -> Result<Self::Output, Overflow>;

    /// What the state means. A checkpoint resumes only while this stays the same.
    fn describe(&self) -> String {
        format!("fold({})", type_name::<Self::State>())
    }

    /// Passes the result through `logic`.
    fn map<O: Row + PartialEq>(
        self,
        logic: impl Fn(Self::Output) -> O + 'static,
    ) -> impl Fold<D, Output = O>
    where
        Self: Sized,
        D: 'static,
    {
        let fold = std::rc::Rc::new(self);
        let adder = std::rc::Rc::clone(&fold);
        from_parts(
            fold.describe(),
            move |state, row, position| adder.add(state, row, position),
            move |state| fold.finish(state).map(&logic),
        )
    }
}

struct Parts<S, Add, Finish> {
    description: String,
    add: Add,
    finish: Finish,
    state: PhantomData<S>,
}

impl<D, S, O, Add, Finish> Fold<D> for Parts<S, Add, Finish>
where
    S: Accumulator,
    O: Row + PartialEq,
    Add: Fn(&mut S, &D, u64) + 'static,
    Finish: Fn(&S) -> Result<O, Overflow> + 'static,
{
    type State = S;
    type Output = O;

    #[inline]
    fn add(&self, state: &mut S, row: &D, position: u64) {
        (self.add)(state, row, position);
    }

    fn finish(&self, state: &S) -> Result<O, Overflow> {
        (self.finish)(state)
    }

    fn describe(&self) -> String {
        self.description.clone()
    }
}

fn from_parts<D, S: Accumulator, O: Row + PartialEq>(
    description: String,
    add: impl Fn(&mut S, &D, u64) + 'static,
    finish: impl Fn(&S) -> Result<O, Overflow> + 'static,
) -> impl Fold<D, Output = O> {
    Parts { description, add, finish, state: PhantomData }
}

/// Your own aggregate: `add` takes a row into an [`Accumulator`], and `finish` reads the result.
pub fn fold<D, S: Accumulator, O: Row + PartialEq>(
    add: impl Fn(&mut S, &D) + 'static,
    finish: impl Fn(&S) -> O + 'static,
) -> impl Fold<D, Output = O> {
    named(format!("fold({})", type_name::<S>()), add, finish)
}

fn named<D, S: Accumulator, O: Row + PartialEq>(
    description: String,
    add: impl Fn(&mut S, &D) + 'static,
    finish: impl Fn(&S) -> O + 'static,
) -> impl Fold<D, Output = O> {
    from_parts(description, move |state, row, _| add(state, row), move |state| Ok(finish(state)))
}

/// The number of rows.
pub fn count<D: 'static>() -> impl Fold<D, Output = u64> {
    named("count".to_owned(), |count: &mut Count, _| count.0 += 1, |count| count.0 as u64)
}

/// The number of rows that satisfy `predicate`.
pub fn count_if<D>(predicate: impl Fn(&D) -> bool + 'static) -> impl Fold<D, Output = u64> {
    named(
        "count_if".to_owned(),
        move |count: &mut Count, row| count.0 += i64::from(predicate(row)),
        |count| count.0 as u64,
    )
}

/// The sum, as an `i64` or `f64`, or `None` with no values. Doubles are rounded only once, and an
/// integer sum that does not fit fails the run.
pub fn sum<D, N: Number>(
    value: impl Fn(&D) -> N + 'static,
) -> impl Fold<D, Output = Option<N::Total>> {
    from_parts(
        format!("sum({})", type_name::<N::Total>()),
        move |sum, row, _| value(row).add_to(sum),
        N::total,
    )
}

/// The mean, or `None` with no values.
pub fn avg<D, N: Number>(value: impl Fn(&D) -> N + 'static) -> impl Fold<D, Output = Option<f64>> {
    named(
        format!("avg({})", type_name::<N::Total>()),
        move |sum, row| value(row).add_to(sum),
        N::mean,
    )
}

fn spread<D, N: Number>(
    value: impl Fn(&D) -> N + 'static,
    sample: bool,
    root: bool,
) -> impl Fold<D, Output = Option<f64>> {
    let add = move |moments: &mut Moments, row: &D| {
        value(row).as_float().into_iter().for_each(|x| moments.add(x))
    };
    named("moments".to_owned(), add, move |moments| moments.spread(sample, root))
}

/// The sample variance, or `None` with fewer than two values.
pub fn variance<D, N: Number>(
    value: impl Fn(&D) -> N + 'static,
) -> impl Fold<D, Output = Option<f64>> {
    spread(value, true, false)
}

/// The population variance, or `None` with no values.
pub fn variance_pop<D, N: Number>(
    value: impl Fn(&D) -> N + 'static,
) -> impl Fold<D, Output = Option<f64>> {
    spread(value, false, false)
}

/// The sample standard deviation, or `None` with fewer than two values.
pub fn stddev<D, N: Number>(
    value: impl Fn(&D) -> N + 'static,
) -> impl Fold<D, Output = Option<f64>> {
    spread(value, true, true)
}

/// The population standard deviation, or `None` with no values.
pub fn stddev_pop<D, N: Number>(
    value: impl Fn(&D) -> N + 'static,
) -> impl Fold<D, Output = Option<f64>> {
    spread(value, false, true)
}

fn extreme<D, T: Ordered, const GREATEST: bool>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<T::Value>> {
    let add = move |best: &mut Extreme<T::Rank, GREATEST>, row: &D| {
        value(row).rank().iter().for_each(|rank| best.add(rank, Clone::clone));
    };
    named(
        format!("{}({})", if GREATEST { "max" } else { "min" }, type_name::<T::Value>()),
        add,
        |best| best.0.clone().map(T::value),
    )
}

/// The least value, or `None` with no values.
pub fn min<D, T: Ordered>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<T::Value>> {
    extreme::<D, T, false>(value)
}

/// The greatest value, or `None` with no values. NaN is above every number.
pub fn max<D, T: Ordered>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<T::Value>> {
    extreme::<D, T, true>(value)
}

/// Whether every value is true, or `None` with no values.
pub fn bool_and<D, T: Ordered<Value = bool>>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<bool>> {
    min(value)
}

/// Whether any value is true, or `None` with no values.
pub fn bool_or<D, T: Ordered<Value = bool>>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<bool>> {
    max(value)
}

fn pick<D, V: Storable + Row + PartialEq, T: Ordered, const GREATEST: bool>(
    value: impl Fn(&D) -> V + 'static,
    ordering: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<V>> {
    let add = move |best: &mut Pick<T::Rank, V, GREATEST>, row: &D, position| {
        ordering(row)
            .rank()
            .iter()
            .for_each(|rank| best.add(rank, position, || (rank.clone(), value(row))));
    };
    let name = if GREATEST { "max_by" } else { "min_by" };
    from_parts(format!("{name}({}, {})", type_name::<V>(), type_name::<T::Value>()), add, |best| {
        Ok(best.value().cloned())
    })
}

/// The `value` of the row with the least `ordering`. Of rows that tie, the first read wins.
pub fn min_by<D, V: Storable + Row + PartialEq, T: Ordered>(
    value: impl Fn(&D) -> V + 'static,
    ordering: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<V>> {
    pick::<D, V, T, false>(value, ordering)
}

/// The `value` of the row with the greatest `ordering`. Of rows that tie, the first read wins.
pub fn max_by<D, V: Storable + Row + PartialEq, T: Ordered>(
    value: impl Fn(&D) -> V + 'static,
    ordering: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<V>> {
    pick::<D, V, T, true>(value, ordering)
}

/// The `value`s of the `limit` rows with the greatest `ordering`, greatest first. Of rows that tie,
/// the first read wins. With a limit of 1 and the event time, it keeps the latest row.
pub fn top<D, V: Storable + Row + PartialEq, T: Ordered>(
    limit: usize,
    ordering: impl Fn(&D) -> T + 'static,
    value: impl Fn(&D) -> V + 'static,
) -> impl Fold<D, Output = Vec<V>> {
    let add = move |best: &mut Best<Reverse<T::Rank>, V>, row: &D, position| {
        ordering(row)
            .rank()
            .into_iter()
            .for_each(|rank| best.add(limit, &Reverse(rank), position, || value(row)));
    };
    let description = format!("top({limit}, {}, {})", type_name::<T::Value>(), type_name::<V>());
    from_parts(description, add, |best| Ok(best.values().cloned().collect()))
}

fn bag<D, T: Ordered, O: Row + PartialEq>(
    value: impl Fn(&D) -> T + 'static,
    finish: impl Fn(Tally<T::Rank>) -> O + 'static,
) -> impl Fold<D, Output = O> {
    let add = move |bag: &mut Bag<T::Rank>, row: &D| {
        value(row).rank().into_iter().for_each(|rank| bag.add(rank))
    };
    named(format!("set({})", type_name::<T::Value>()), add, move |bag| finish(bag.tally()))
}

/// The number of distinct values. Like the other sets, it keeps each of them.
pub fn count_distinct<D, T: Ordered>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = u64> {
    bag(value, |bag| bag.distinct().len() as u64)
}

/// The distinct values, ascending.
pub fn collect_set<D, T: Ordered>(
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Vec<T::Value>> {
    bag(value, |bag| bag.distinct().cloned().map(T::value).collect())
}

/// The least value that at least `fraction` of the values do not exceed, or `None` with no values.
/// Fractions 0 and 1 give a minimum and a maximum that can take rows back.
pub fn percentile<D, T: Ordered>(
    fraction: f64,
    value: impl Fn(&D) -> T + 'static,
) -> impl Fold<D, Output = Option<T::Value>> {
    bag(value, move |bag| bag.percentile(fraction.clamp(0.0, 1.0)).cloned().map(T::value))
}

macro_rules! tuple_fold {
    ($($member:ident $index:tt),+) => {
        impl<$($member: Accumulator),+> Accumulator for ($($member,)+) {
            #[inline]
            fn merge(&mut self, other: &Self) {
                $(self.$index.merge(&other.$index);)+
            }

            fn negated(&self) -> Option<Self> {
                Some(($(self.$index.negated()?,)+))
            }
        }

        impl<Data, $($member: Fold<Data>),+> Fold<Data> for ($($member,)+) {
            type State = ($($member::State,)+);
            type Output = ($($member::Output,)+);

            #[inline]
            fn add(&self, state: &mut Self::State, row: &Data, position: u64) {
                $(self.$index.add(&mut state.$index, row, position);)+
            }

            fn finish(&self, state: &Self::State) -> Result<Self::Output, Overflow> {
                Ok(($(self.$index.finish(&state.$index)?,)+))
            }

            fn describe(&self) -> String {
                [$(self.$index.describe()),+].join(", ")
            }
        }
    };
}

tuple_fold!(A 0, B 1);
tuple_fold!(A 0, B 1, C 2);
tuple_fold!(A 0, B 1, C 2, D 3);
tuple_fold!(A 0, B 1, C 2, D 3, E 4);
tuple_fold!(A 0, B 1, C 2, D 3, E 4, F 5);
tuple_fold!(A 0, B 1, C 2, D 3, E 4, F 5, G 6);
tuple_fold!(A 0, B 1, C 2, D 3, E 4, F 5, G 6, H 7);
