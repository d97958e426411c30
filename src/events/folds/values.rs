//! The types that the built-in folds take.

use super::Overflow;
use crate::events::Row;
use crate::operators::accumulators::{FloatSum, IntegerSum, float_of_rank, rank_of_float};
use crate::state::{Accumulator, Storable};
use crate::time::Timestamp;

/// An integer, a float, or an `Option` of one.
pub trait Number: 'static {
    /// The running sum.
    type Sum: Accumulator;
    /// The type of a finished sum.
    type Total: Row + PartialEq;

    /// Adds the number, if there is one.
    fn add_to(self, sum: &mut Self::Sum);

    /// The number as a double, if there is one.
    fn as_float(&self) -> Option<f64>;

    /// The sum, or `None` if nothing was added.
    fn total(sum: &Self::Sum) -> Result<Option<Self::Total>, Overflow>;

    /// The mean, or `None` if nothing was added.
    fn mean(sum: &Self::Sum) -> Option<f64>;
}

/// A value that has an order, or an `Option` of one.
pub trait Ordered: 'static {
    /// The value without its `Option`.
    type Value: Row + PartialEq;
    /// A form of the value that is totally ordered.
    type Rank: Storable + Ord;

    /// The rank, if there is a value.
    fn rank(self) -> Option<Self::Rank>;

    /// The value that has this rank.
    fn value(rank: Self::Rank) -> Self::Value;
}

macro_rules! number {
    ($sum:ty, $total:ty, $widened:ty, $finish:expr, $($number:ty),+) => {$(
        impl Number for $number {
            type Sum = $sum;
            type Total = $total;

            #[inline]
            fn add_to(self, sum: &mut $sum) {
                sum.add(self as $widened);
            }

            fn as_float(&self) -> Option<f64> {
                Some(*self as f64)
            }

            fn total(sum: &$sum) -> Result<Option<$total>, Overflow> {
                $finish(sum)
            }

            fn mean(sum: &$sum) -> Option<f64> {
                sum.mean()
            }
        }
    )+};
}

fn integer_total(sum: &IntegerSum) -> Result<Option<i64>, Overflow> {
    (sum.count > 0).then(|| sum.total().ok_or(Overflow)).transpose()
}

fn float_total(sum: &FloatSum) -> Result<Option<f64>, Overflow> {
    Ok(sum.total())
}

number!(IntegerSum, i64, i128, integer_total, i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);
number!(FloatSum, f64, f64, float_total, f32, f64);

impl<N: Number> Number for Option<N> {
    type Sum = N::Sum;
    type Total = N::Total;

    #[inline]
    fn add_to(self, sum: &mut N::Sum) {
        if let Some(number) = self {
            number.add_to(sum);
        }
    }

    fn as_float(&self) -> Option<f64> {
        self.as_ref()?.as_float()
    }

    fn total(sum: &N::Sum) -> Result<Option<N::Total>, Overflow> {
        N::total(sum)
    }

    fn mean(sum: &N::Sum) -> Option<f64> {
        N::mean(sum)
    }
}

macro_rules! ordered {
    ($($value:ty => $rank:ty, $to_rank:expr, $to_value:expr;)+) => {$(
        impl Ordered for $value {
            type Value = $value;
            type Rank = $rank;

            #[inline]
            fn rank(self) -> Option<$rank> {
                Some($to_rank(self))
            }

            fn value(rank: $rank) -> $value {
                $to_value(rank)
            }
        }
    )+};
    ($($value:ty),+) => {
        ordered! { $($value => $value, std::convert::identity, std::convert::identity;)+ }
    };
}

ordered!(
    bool, char, String, Timestamp, i8, i16, i32, i64, i128, isize, u8, u16, u32, u64, u128, usize
);
ordered! {
    f64 => i64, rank_of_float, float_of_rank;
    f32 => i64, |value| rank_of_float(f64::from(value)), |rank| float_of_rank(rank) as f32;
}

impl<T: Ordered> Ordered for Option<T> {
    type Value = T::Value;
    type Rank = T::Rank;

    #[inline]
    fn rank(self) -> Option<T::Rank> {
        self?.rank()
    }

    fn value(rank: T::Rank) -> T::Value {
        T::value(rank)
    }
}
