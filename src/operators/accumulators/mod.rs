//! The running states of the built-in aggregates.
//!
//! All are exactly associative and commutative, so no result depends on how rows were shared out.
//! Overflow is checked when a result is asked for.

mod exact;
mod sets;

use num_bigint::BigInt;
use serde::{Deserialize, Serialize};

use self::exact::{ExactSum, Scaled};
pub(crate) use self::sets::Tally;
pub use self::sets::{Bag, Best};
use crate::state::{Accumulator, Storable};

/// A number of rows.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Count(pub(crate) i64);

impl Accumulator for Count {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 += other.0;
    }

    fn negated(&self) -> Option<Self> {
        Some(Self(-self.0))
    }
}

/// A sum of integers or decimals that cannot overflow on the way.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct IntegerSum {
    wrapped: i128,
    /// How often, on balance, `wrapped` has passed its greatest value.
    wraps: i64,
    pub(crate) count: i64,
}

impl IntegerSum {
    #[inline]
    pub(crate) fn add(&mut self, value: i128) {
        self.merge(&Self { wrapped: value, wraps: 0, count: 1 });
    }

    /// `None` if the sum does not fit in `T`.
    #[inline]
    pub(crate) fn total<T: TryFrom<i128>>(&self) -> Option<T> {
        T::try_from(self.wrapped).ok().filter(|_| self.wraps == 0)
    }

    pub(crate) fn exact(&self) -> BigInt {
        (BigInt::from(self.wraps) << 128) + self.wrapped
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        let total = || {
            self.total::<i128>().map_or_else(|| Scaled::from(self.exact()).round(), |n| n as f64)
        };
        (self.count > 0).then(|| total() / self.count as f64)
    }
}

impl Accumulator for IntegerSum {
    #[inline]
    fn merge(&mut self, other: &Self) {
        let (wrapped, overflowed) = self.wrapped.overflowing_add(other.wrapped);
        if overflowed {
            self.wraps += other.wrapped.signum() as i64;
        }
        self.wrapped = wrapped;
        self.wraps += other.wraps;
        self.count += other.count;
    }

    fn negated(&self) -> Option<Self> {
        let (wrapped, overflowed) = self.wrapped.overflowing_neg();
        Some(Self { wrapped, wraps: i64::from(overflowed) - self.wraps, count: -self.count })
    }
}

/// A sum of 64-bit integers that is never averaged or taken back, in half the space of an
/// [`IntegerSum`]: twice the sum, and one more if there have been any.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub(crate) struct WordSum(i128);

impl WordSum {
    #[inline]
    pub fn add(&mut self, value: i64) {
        self.0 = (self.0 + 2 * i128::from(value)) | 1;
    }

    /// `None` for no values.
    #[inline]
    pub fn total(&self) -> Option<i128> {
        (self.0 != 0).then_some(self.0 >> 1)
    }
}

impl Accumulator for WordSum {
    #[inline]
    fn merge(&mut self, other: &Self) {
        self.0 = ((self.0 & !1) + other.0) | (self.0 & 1);
    }
}

const SPECIALS: [f64; 3] = [f64::INFINITY, f64::NEG_INFINITY, f64::NAN];

/// An exact sum of doubles, rounded once.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct FloatSum {
    finite: ExactSum,
    /// How many of each of [`SPECIALS`] there are, if there have been any.
    specials: Option<Box<[i64; 3]>>,
    count: i64,
}

impl FloatSum {
    #[inline]
    pub(crate) fn add(&mut self, value: f64) {
        self.count += 1;
        match exact::decompose(value) {
            Some((mantissa, exponent)) => self.finite.add(mantissa.into(), exponent),
            None => {
                self.specials.get_or_insert_default()
                    [SPECIALS.iter().position(|&special| special == value).unwrap_or(2)] += 1
            }
        }
    }

    /// The sum of the values that are not finite, if there are any.
    fn special(&self) -> Option<f64> {
        let present =
            SPECIALS.into_iter().zip(**self.specials.as_ref()?).filter(|&(_, count)| count != 0);
        present.map(|(special, _)| special).reduce(|_, _| f64::NAN)
    }

    pub(crate) fn total(&self) -> Option<f64> {
        (self.count > 0).then(|| self.special().unwrap_or_else(|| self.finite.round()))
    }

    pub(crate) fn mean(&self) -> Option<f64> {
        Some(self.total()? / self.count as f64)
    }
}

impl Accumulator for FloatSum {
    fn merge(&mut self, other: &Self) {
        self.finite.merge(&other.finite);
        if let Some(theirs) = &other.specials {
            self.specials
                .get_or_insert_default()
                .iter_mut()
                .zip(**theirs)
                .for_each(|(ours, theirs)| *ours += theirs);
        }
        self.count += other.count;
    }

    fn negated(&self) -> Option<Self> {
        let specials = self.specials.as_ref().map(|counts| Box::new(counts.map(|count| -count)));
        Some(Self { finite: self.finite.negated(), specials, count: -self.count })
    }
}

/// Exact sums of doubles and of their squares, so that variance suffers no cancellation.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Moments {
    sum: FloatSum,
    /// A square has twice a double's bits. Its halves are summed apart to stay in fixed width.
    squares: [ExactSum; 2],
}

impl Moments {
    #[inline]
    pub(crate) fn add(&mut self, value: f64) {
        self.sum.add(value);
        if let Some((mantissa, exponent)) = exact::decompose(value) {
            let square = i128::from(mantissa) * i128::from(mantissa);
            self.squares[0].add(square & ((1 << 53) - 1), 2 * exponent);
            self.squares[1].add(square >> 53, 2 * exponent + 53);
        }
    }

    /// The variance of a `sample` or of a population, or its `root`. `None` for too few values.
    pub(crate) fn spread(&self, sample: bool, root: bool) -> Option<f64> {
        let count = self.sum.count;
        let freedom = Some(count - i64::from(sample)).filter(|&freedom| freedom > 0)?;
        if self.sum.special().is_some() {
            return Some(f64::NAN);
        }
        let sum = self.sum.finite.value();
        let squares = self.squares[0].value().plus(self.squares[1].value());
        let excess = squares.times(&BigInt::from(count).into()).plus(sum.times(&sum).negated());
        let variance = excess.divided(i128::from(count) * i128::from(freedom)).round();
        Some(if root { variance.sqrt() } else { variance })
    }
}

impl Accumulator for Moments {
    fn merge(&mut self, other: &Self) {
        self.sum.merge(&other.sum);
        self.squares.iter_mut().zip(&other.squares).for_each(|(ours, theirs)| ours.merge(theirs));
    }

    fn negated(&self) -> Option<Self> {
        Some(Self {
            sum: self.sum.negated()?,
            squares: self.squares.each_ref().map(ExactSum::negated),
        })
    }
}

#[inline]
fn beats<T: Ord + ?Sized, const GREATEST: bool>(challenger: &T, holder: &T) -> bool {
    if GREATEST { challenger > holder } else { challenger < holder }
}

/// The least value so far, or the greatest.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Extreme<T, const GREATEST: bool>(pub(crate) Option<T>);

impl<T, const GREATEST: bool> Default for Extreme<T, GREATEST> {
    fn default() -> Self {
        Self(None)
    }
}

impl<T, const GREATEST: bool> Extreme<T, GREATEST> {
    #[inline]
    pub(crate) fn add<Q: Ord + ?Sized>(&mut self, value: &Q, own: impl Fn(&Q) -> T)
    where
        T: std::borrow::Borrow<Q>,
    {
        if !std::mem::needs_drop::<T>() {
            // In small groups a new extreme is too common to be a branch.
            let best = self.0.take().unwrap_or_else(|| own(value));
            let is_better = beats::<Q, GREATEST>(value, best.borrow());
            self.0 = Some(std::hint::select_unpredictable(is_better, own(value), best));
        } else if self.0.as_ref().is_none_or(|best| beats::<Q, GREATEST>(value, best.borrow())) {
            self.0 = Some(own(value));
        }
    }
}

impl<T: Storable + Ord, const GREATEST: bool> Accumulator for Extreme<T, GREATEST> {
    #[inline]
    fn merge(&mut self, other: &Self) {
        if let Some(value) = &other.0 {
            self.add(value, T::clone);
        }
    }
}

/// The value of the row with the least ordering so far, or the greatest. The earlier row wins a tie.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Pick<O, V, const GREATEST: bool>(Option<(O, u64, V)>);

impl<O, V, const GREATEST: bool> Default for Pick<O, V, GREATEST> {
    fn default() -> Self {
        Self(None)
    }
}

impl<O, V, const GREATEST: bool> Pick<O, V, GREATEST> {
    #[inline]
    pub(crate) fn add<Q: Ord + ?Sized>(
        &mut self,
        ordering: &Q,
        position: u64,
        own: impl FnOnce() -> (O, V),
    ) where
        O: std::borrow::Borrow<Q>,
    {
        let wins = |(best, first, _): &(O, u64, V)| {
            beats::<Q, GREATEST>(ordering, best.borrow())
                || (position < *first && ordering == best.borrow())
        };
        if self.0.as_ref().is_none_or(wins) {
            let (ordering, value) = own();
            self.0 = Some((ordering, position, value));
        }
    }

    pub(crate) fn value(&self) -> Option<&V> {
        self.0.as_ref().map(|(_, _, value)| value)
    }
}

impl<O: Storable + Ord, V: Storable, const GREATEST: bool> Accumulator for Pick<O, V, GREATEST> {
    fn merge(&mut self, other: &Self) {
        if let Some((ordering, position, value)) = &other.0 {
            self.add(ordering, *position, || (ordering.clone(), value.clone()));
        }
    }
}

/// An integer that orders as Spark orders doubles, with one NaN above every number.
#[inline]
pub(crate) fn rank_of_float(value: f64) -> i64 {
    flip_if_negative(if value.is_nan() { f64::NAN } else { value }.to_bits() as i64)
}

#[inline]
pub(crate) fn float_of_rank(rank: i64) -> f64 {
    f64::from_bits(flip_if_negative(rank) as u64)
}

#[inline]
fn flip_if_negative(bits: i64) -> i64 {
    bits ^ ((bits >> 63) & i64::MAX)
}

#[cfg(test)]
mod tests {
    use rand::seq::SliceRandom;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    fn moments(values: &[f64], piece: usize) -> Moments {
        let mut whole = Moments::default();
        for values in values.chunks(piece) {
            let mut part = Moments::default();
            values.iter().for_each(|&value| part.add(value));
            whole.merge(&part);
        }
        whole
    }

    #[test]
    fn doubles_sum_to_the_same_bits_in_any_order() {
        let mut rng = StdRng::seed_from_u64(3);
        for range in [1, 20, 150, 300] {
            let mut random =
                || rng.random_range(-1.0..1.0) * 10f64.powi(rng.random_range(-range..range));
            let (cancelling, kept): (Vec<f64>, f64) =
                ((0..200).map(|_| random()).collect(), random());
            let mut values: Vec<f64> =
                cancelling.iter().flat_map(|&x| [x, -x]).chain([kept]).collect();
            let expected = moments(&values, 1).spread(true, false).unwrap();
            for piece in [1, 7, 1000] {
                values.shuffle(&mut rng);
                assert_eq!(moments(&values, piece).sum.total(), Some(kept));
                assert_eq!(moments(&values, piece).spread(true, false), Some(expected));
            }
        }
    }

    #[test]
    fn a_sum_of_two_doubles_rounds_as_the_hardware_does() {
        let mut rng = StdRng::seed_from_u64(4);
        for _ in 0..20_000 {
            let a = f64::from_bits(rng.random::<u64>() >> rng.random_range(0..14));
            let b = f64::from_bits(a.to_bits() ^ rng.random::<u64>() >> rng.random_range(0..20));
            let total = moments(&[a, b], 2).sum.total().unwrap();
            assert!(total == a + b || (total.is_nan() && (a + b).is_nan()), "{a:e} + {b:e}");
        }
    }

    #[test]
    fn variance_survives_a_large_mean() {
        let values = [1e15 + 4.0, 1e15 + 7.0, 1e15 + 13.0, 1e15 + 16.0];
        assert_eq!(moments(&values, 3).spread(true, false), Some(30.0));
        assert_eq!(moments(&values, 3).spread(false, false), Some(22.5));
        assert_eq!(moments(&[0.1; 3], 2).spread(true, true), Some(0.0));
        assert_eq!(moments(&[0.1], 2).spread(true, true), None);
        assert!(moments(&[1.0, f64::INFINITY], 1).spread(true, true).unwrap().is_nan());
    }

    #[test]
    fn integers_may_overflow_on_the_way_but_not_at_the_end() {
        let mut sum = IntegerSum::default();
        [i128::MAX, i128::MAX, 5].into_iter().for_each(|value| sum.add(value));
        assert_eq!(sum.total::<i128>(), None);
        [-i128::MAX, -i128::MAX].into_iter().for_each(|value| sum.add(value));
        assert_eq!(sum.total::<i64>(), Some(5));
    }

    #[test]
    fn nan_ranks_above_every_number() {
        let ranks =
            [f64::NEG_INFINITY, -1.5, -0.0, 0.0, 2.0, f64::INFINITY, -f64::NAN].map(rank_of_float);
        assert!(ranks.is_sorted_by(|a, b| a < b));
        assert_eq!(float_of_rank(ranks[1]), -1.5);
    }

    #[test]
    fn a_word_sum_tells_zero_from_nothing_however_it_is_merged() {
        let of = |values: &[i64]| {
            let mut sum = WordSum::default();
            values.iter().for_each(|&value| sum.add(value));
            sum
        };
        let values = [i64::MIN, -1, i64::MIN, 1, i64::MAX, i64::MAX, 2];
        for (cut, end) in (0..=values.len()).flat_map(|end| (0..=end).map(move |cut| (cut, end))) {
            let mut sum = of(&values[..cut]);
            sum.merge(&of(&values[cut..end]));
            assert_eq!(
                sum.total(),
                values[..end].iter().map(|&value| i128::from(value)).reduce(|a, b| a + b)
            );
        }
    }
}
