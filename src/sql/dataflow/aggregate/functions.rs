//! Feeds each SQL aggregate's accumulators from Arrow arrays, and reads its results back.

use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, Decimal128Array, Float64Array, Int64Array, RecordBatch,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Decimal128Type, Float64Type};
use num_bigint::BigInt;

use super::datum::Datum;
use super::rows::{RowEncoder, words};
use super::sets::{column_of, finish_bags};
use super::states::{Picked, StateColumn};
use crate::operators::accumulators::{Extreme, IntegerSum, Pick};
use crate::runtime::Block;
use crate::sql::dataflow::rank::{Bytes, from_bytes, from_optional_words, is_word, words_of};
use crate::sql::plan::{AggregateCall, AggregateFunction};

pub(super) fn no_states(
    call: &AggregateCall,
    argument: &DataType,
    takes_retractions: bool,
) -> StateColumn {
    use AggregateFunction::{Avg, Count, Max, MaxBy, Min, MinBy, Spread, Sum};
    let bag = match call.arguments.len() {
        1 if is_word(argument) => StateColumn::WordBag(Vec::new()),
        _ if matches!(call.function, MinBy | MaxBy) => StateColumn::Ranked(Vec::new()),
        _ => StateColumn::Bag(Vec::new()),
    };
    match call.function {
        Count => StateColumn::Count(Vec::new()),
        Sum | Avg if argument.is_floating() => StateColumn::FloatSum(Vec::new()),
        Sum if is_word(argument) && !takes_retractions => StateColumn::WordSum(Vec::new()),
        Sum | Avg => StateColumn::IntegerSum(Vec::new()),
        Spread { .. } => StateColumn::Moments(Vec::new()),
        _ if takes_retractions => bag,
        Min if is_word(argument) => StateColumn::LeastWord(Vec::new()),
        Max if is_word(argument) => StateColumn::GreatestWord(Vec::new()),
        Min => StateColumn::LeastBytes(Vec::new()),
        Max => StateColumn::GreatestBytes(Vec::new()),
        MinBy => StateColumn::PickLeast(Vec::new()),
        MaxBy => StateColumn::PickGreatest(Vec::new()),
        _ => bag,
    }
}

/// The rows that an aggregate takes, and their groups.
struct Taken<'a> {
    groups: &'a [u32],
    /// `None` is all of them.
    mask: Option<NullBuffer>,
}

impl Taken<'_> {
    #[inline]
    fn each<S>(&self, states: &mut [S], mut add: impl FnMut(&mut S, usize)) {
        match &self.mask {
            None => self
                .groups
                .iter()
                .enumerate()
                .for_each(|(row, &group)| add(&mut states[group as usize], row)),
            Some(mask) => mask
                .valid_indices()
                .for_each(|row| add(&mut states[self.groups[row] as usize], row)),
        }
    }

    fn words<const GREATEST: bool>(
        &self,
        states: &mut [Extreme<i64, GREATEST>],
        values: &dyn Array,
    ) {
        let words = words_of(values);
        self.each(states, |best, row| best.add(&words[row], i64::clone));
    }

    fn bytes<const GREATEST: bool>(
        &self,
        states: &mut [Extreme<Datum, GREATEST>],
        values: &dyn Array,
    ) {
        let bytes = Bytes::of(values);
        self.each(states, |best, row| best.add(bytes.get(row), Datum::new));
    }

    fn picks<const GREATEST: bool>(
        &self,
        states: &mut [Pick<Datum, Picked, GREATEST>],
        [values, orderings]: [&dyn Array; 2],
        positions: &[u64],
    ) {
        let (bytes, orderings) = (Bytes::of(values), Bytes::of(orderings));
        let own = |row| {
            (
                Datum::new(orderings.get(row)),
                values.is_valid(row).then(|| Datum::new(bytes.get(row))),
            )
        };
        self.each(states, |best, row| best.add(orderings.get(row), positions[row], || own(row)));
    }
}

pub(super) fn add(
    states: &mut StateColumn,
    groups: &[u32],
    call: &AggregateCall,
    block: &Block<RecordBatch>,
) {
    let argument = |index: usize| &**block.rows.column(call.arguments[index]);
    // A pick may return a NULL value, but skips a NULL ordering.
    let first_needed =
        usize::from(matches!(call.function, AggregateFunction::MinBy | AggregateFunction::MaxBy));
    let filter = call.filter.map(|column| block.rows.column(column).as_boolean());
    let masks =
        (first_needed..call.arguments.len()).map(|index| argument(index).logical_nulls()).chain(
            filter
                .into_iter()
                .flat_map(|filter| [filter.nulls().cloned(), Some(filter.values().clone().into())]),
        );
    let taken = Taken {
        groups,
        mask: masks.fold(None, |all, mask| NullBuffer::union(all.as_ref(), mask.as_ref())),
    };
    use AggregateFunction::{Max, Min, Percentile};
    let as_key = !matches!(call.function, Min | Max | Percentile { .. });
    let floats = || &**argument(0).as_primitive::<Float64Type>().values();

    match states {
        StateColumn::Count(states) => taken.each(states, |count, _| count.0 += 1),
        StateColumn::IntegerSum(states) => match argument(0).as_primitive_opt::<Decimal128Type>() {
            Some(decimals) => taken.each(states, |sum, row| sum.add(decimals.value(row))),
            None => {
                let integers = words_of(argument(0));
                taken.each(states, |sum, row| sum.add(integers[row].into()));
            }
        },
        StateColumn::FloatSum(states) => {
            let floats = floats();
            taken.each(states, |sum, row| sum.add(floats[row]));
        }
        StateColumn::Moments(states) => {
            let floats = floats();
            taken.each(states, |moments, row| moments.add(floats[row]));
        }
        StateColumn::WordSum(states) => {
            let integers = &*words_of(argument(0));
            taken.each(states, |sum, row| sum.add(integers[row]));
        }
        StateColumn::WordBag(states) => {
            let words = words(argument(0), as_key);
            taken.each(states, |bag, row| bag.add(words[row]));
        }
        StateColumn::Bag(states) => {
            let rows = RowEncoder::new(&block.rows, &call.arguments, as_key);
            taken.each(states, |bag, row| bag.add(rows.datum(row)));
        }
        // A pick's ordering comes first, and its value breaks ties.
        StateColumn::Ranked(states) => {
            let [values, orderings] =
                [0, 1].map(|at| RowEncoder::new(&block.rows, &call.arguments[at..=at], false));
            taken.each(states, |bag, row| bag.add((orderings.datum(row), values.datum(row))));
        }
        StateColumn::Best(_) => unreachable!("only a ranking keeps rows"),
        StateColumn::LeastWord(states) => taken.words(states, argument(0)),
        StateColumn::GreatestWord(states) => taken.words(states, argument(0)),
        StateColumn::LeastBytes(states) => taken.bytes(states, argument(0)),
        StateColumn::GreatestBytes(states) => taken.bytes(states, argument(0)),
        StateColumn::PickLeast(states) => {
            taken.picks(states, [argument(0), argument(1)], &block.positions)
        }
        StateColumn::PickGreatest(states) => {
            taken.picks(states, [argument(0), argument(1)], &block.positions)
        }
    }
}

/// The results, or the first row whose result overflows.
pub(super) fn finish(
    states: &StateColumn,
    call: &AggregateCall,
    argument: &DataType,
) -> Result<ArrayRef, usize> {
    fn floats<S>(states: &[S], result: impl Fn(&S) -> Option<f64>) -> ArrayRef {
        Arc::new(states.iter().map(result).collect::<Float64Array>())
    }
    let (kind, is_mean) = (&call.result, call.function == AggregateFunction::Avg);
    Ok(match states {
        StateColumn::WordBag(bags) => finish_bags(bags, call, |kind, words| {
            from_optional_words(kind, words.iter().map(|word| word.copied()))
        }),
        StateColumn::Bag(bags) => {
            finish_bags(bags, call, |kind, rows| column_of(kind, rows.iter().copied()))
        }
        StateColumn::Ranked(bags) => finish_bags(bags, call, |kind, picks| {
            column_of(kind, picks.iter().map(|pick| pick.map(|(_, value)| value)))
        }),
        StateColumn::Best(_) => unreachable!("only a ranking keeps rows"),
        StateColumn::WordSum(sums) => {
            let totals = sums.iter().map(|sum| sum.total());
            if let Some(row) =
                totals.clone().position(|total| total.is_some_and(|it| i64::try_from(it).is_err()))
            {
                return Err(row);
            }
            from_optional_words(kind, totals.map(|total| total.map(|total| total as i64)))
        }
        StateColumn::Count(counts) => {
            Arc::new(Int64Array::from_iter_values(counts.iter().map(|count| count.0)))
        }
        StateColumn::IntegerSum(sums) => match (kind, argument) {
            (&DataType::Decimal128(precision, scale), &DataType::Decimal128(_, argument_scale)) => {
                let limit = 10u128.pow(precision.into());
                let result = |sum: &IntegerSum| {
                    if is_mean { decimal_mean(sum, scale - argument_scale) } else { sum.total() }
                };
                let (values, nulls) =
                    checked(sums, |sum| result(sum).filter(|value| value.unsigned_abs() < limit))?;
                Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(kind.clone()))
            }
            _ if is_mean => floats(sums, IntegerSum::mean),
            _ => {
                let (values, nulls) = checked(sums, IntegerSum::total)?;
                Arc::new(Int64Array::new(values.into(), nulls))
            }
        },
        StateColumn::FloatSum(sums) => {
            floats(sums, |sum| if is_mean { sum.mean() } else { sum.total() })
        }
        StateColumn::Moments(moments) => floats(moments, |moments| match call.function {
            AggregateFunction::Spread { sample, root } => moments.spread(sample, root),
            _ => unreachable!("only a spread keeps moments"),
        }),
        StateColumn::LeastWord(states) => {
            from_optional_words(kind, states.iter().map(|best| best.0))
        }
        StateColumn::GreatestWord(states) => {
            from_optional_words(kind, states.iter().map(|best| best.0))
        }
        StateColumn::LeastBytes(states) => {
            from_bytes(kind, states.iter().map(|best| best.0.as_deref()))
        }
        StateColumn::GreatestBytes(states) => {
            from_bytes(kind, states.iter().map(|best| best.0.as_deref()))
        }
        StateColumn::PickLeast(states) => {
            from_bytes(kind, states.iter().map(|best| best.value()?.as_deref()))
        }
        StateColumn::PickGreatest(states) => {
            from_bytes(kind, states.iter().map(|best| best.value()?.as_deref()))
        }
    })
}

/// The result of each sum, NULL for a sum of nothing, or the first row that has no `result`.
fn checked<T: Default>(
    sums: &[IntegerSum],
    result: impl Fn(&IntegerSum) -> Option<T>,
) -> Result<(Vec<T>, Option<NullBuffer>), usize> {
    let mut values = Vec::with_capacity(sums.len());
    for (row, sum) in sums.iter().enumerate() {
        values.push(if sum.count == 0 { T::default() } else { result(sum).ok_or(row)? });
    }
    let nulls = sums
        .iter()
        .any(|sum| sum.count == 0)
        .then(|| sums.iter().map(|sum| sum.count > 0).collect());
    Ok((values, nulls))
}

/// The mean with `extra_digits` more after the point, rounded half away from zero.
fn decimal_mean(sum: &IntegerSum, extra_digits: i8) -> Option<i128> {
    let factor = 10i128.pow(extra_digits.max(0) as u32);
    if let Some(scaled) = sum.total::<i128>().and_then(|total| total.checked_mul(factor)) {
        let (count, rest) = (i128::from(sum.count), scaled % i128::from(sum.count));
        return Some(scaled / count + 2 * rest / count);
    }
    let doubled: BigInt = sum.exact() * factor * 2;
    let half = if doubled < BigInt::ZERO { -sum.count } else { sum.count };
    i128::try_from((doubled + half) / (2 * i128::from(sum.count))).ok()
}
