//! Columns of accumulators, chosen while planning: one for each aggregate of a query.

use serde::{Deserialize, Serialize};

use super::datum::Datum;
use crate::operators::accumulators::{
    Bag, Best, Count, Extreme, FloatSum, IntegerSum, Moments, Pick, WordSum,
};
use crate::state::{Column, States};

/// A value in its byte form, or NULL.
pub(super) type Picked = Option<Datum>;

macro_rules! state_columns {
    ($($variant:ident($accumulator:ty),)+) => {
        #[derive(Clone, Serialize, Deserialize)]
        pub(crate) enum StateColumn {
            $($variant(Vec<$accumulator>),)+
        }

        impl Column for StateColumns {
            fn emptied(&self) -> Self {
                Self(self.0.iter().map(|column| match column {
                    $(StateColumn::$variant(_) => StateColumn::$variant(Vec::new()),)+
                }).collect())
            }

            fn reserve(&mut self, additional: usize) {
                self.0.iter_mut().for_each(|column| match column {
                    $(StateColumn::$variant(states) => states.reserve(additional),)+
                });
            }

            fn extend_from(&mut self, other: &Self, rows: &[u32]) {
                self.0.iter_mut().zip(&other.0).for_each(|pair| match pair {
                    $((StateColumn::$variant(ours), StateColumn::$variant(theirs)) => ours.extend_from(theirs, rows),)+
                    _ => unreachable!("an operator's states have one shape"),
                });
            }

            fn bytes(&self) -> usize {
                self.0.iter().map(|column| match column {
                    $(StateColumn::$variant(states) => states.bytes(),)+
                }).sum()
            }
        }

        impl States for StateColumns {
            fn grow(&mut self, len: usize) {
                self.0.iter_mut().for_each(|column| match column {
                    $(StateColumn::$variant(states) => states.grow(len),)+
                });
            }

            fn merge_within(&mut self, pairs: &[(u32, u32)]) {
                self.0.iter_mut().for_each(|column| match column {
                    $(StateColumn::$variant(states) => states.merge_within(pairs),)+
                });
            }

            fn negated(&self) -> Option<Self> {
                self.0.iter().map(|column| match column {
                    $(StateColumn::$variant(states) => states.negated().map(StateColumn::$variant),)+
                }).collect::<Option<_>>().map(Self)
            }

            fn merge_from(&mut self, into: &[u32], other: &Self, from: &[u32]) {
                self.0.iter_mut().zip(&other.0).for_each(|pair| match pair {
                    $((StateColumn::$variant(ours), StateColumn::$variant(theirs)) => ours.merge_from(into, theirs, from),)+
                    _ => unreachable!("an operator's states have one shape"),
                });
            }
        }
    };
}

#[derive(Clone, Serialize, Deserialize)]
pub(crate) struct StateColumns(pub Vec<StateColumn>);

// Checkpoints store a variant by its place in this list, so add new ones at the end.
state_columns! {
    Count(Count),
    IntegerSum(IntegerSum),
    FloatSum(FloatSum),
    Moments(Moments),
    LeastWord(Extreme<i64, false>),
    GreatestWord(Extreme<i64, true>),
    LeastBytes(Extreme<Datum, false>),
    GreatestBytes(Extreme<Datum, true>),
    PickLeast(Pick<Datum, Picked, false>),
    PickGreatest(Pick<Datum, Picked, true>),
    Bag(Bag<Datum>),
    Best(Best<Datum, Datum>),
    Ranked(Bag<(Datum, Datum)>),
    WordBag(Bag<i64>),
    WordSum(WordSum),
}
