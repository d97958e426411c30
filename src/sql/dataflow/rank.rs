//! Values in the two forms that state keeps them in, both of which order as the values do: a word
//! for types of up to 64 bits, and bytes for strings and decimals.

use std::{borrow::Cow, sync::Arc};

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Decimal128Array, PrimitiveArray, StringArray,
    new_null_array,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, TimestampMicrosecondType,
};

use crate::operators::accumulators::{float_of_rank, rank_of_float};

pub(super) fn is_word(kind: &DataType) -> bool {
    !matches!(kind, DataType::Utf8 | DataType::Decimal128(..))
}

/// The word at a NULL is unspecified.
pub(super) fn words_of(array: &dyn Array) -> Cow<'_, [i64]> {
    fn widen<T: ArrowPrimitiveType>(
        array: &dyn Array,
        word: impl Fn(T::Native) -> i64,
    ) -> Cow<'_, [i64]> {
        array.as_primitive::<T>().values().iter().map(|&value| word(value)).collect()
    }
    match array.data_type() {
        DataType::Int64 => Cow::Borrowed(array.as_primitive::<Int64Type>().values()),
        DataType::Timestamp(..) => {
            Cow::Borrowed(array.as_primitive::<TimestampMicrosecondType>().values())
        }
        DataType::Int32 => widen::<Int32Type>(array, i64::from),
        DataType::Int16 => widen::<Int16Type>(array, i64::from),
        DataType::Int8 => widen::<Int8Type>(array, i64::from),
        DataType::Date32 => widen::<Date32Type>(array, i64::from),
        DataType::Float64 => widen::<Float64Type>(array, rank_of_float),
        DataType::Float32 => widen::<Float32Type>(array, |value| rank_of_float(value.into())),
        DataType::Boolean => array.as_boolean().values().iter().map(i64::from).collect(),
        DataType::Null => vec![0; array.len()].into(),
        other => unreachable!("the planner lets no {other} into state"),
    }
}

pub(super) fn from_words(kind: &DataType, words: Vec<i64>, nulls: Option<NullBuffer>) -> ArrayRef {
    fn narrow<T: ArrowPrimitiveType>(
        words: Vec<i64>,
        nulls: Option<NullBuffer>,
        value: impl Fn(i64) -> T::Native,
    ) -> ArrayRef {
        Arc::new(PrimitiveArray::<T>::new(
            words.into_iter().map(value).collect::<Vec<_>>().into(),
            nulls,
        ))
    }
    match kind {
        DataType::Int64 => narrow::<Int64Type>(words, nulls, |word| word),
        DataType::Timestamp(..) => narrow::<TimestampMicrosecondType>(words, nulls, |word| word),
        DataType::Int32 => narrow::<Int32Type>(words, nulls, |word| word as i32),
        DataType::Int16 => narrow::<Int16Type>(words, nulls, |word| word as i16),
        DataType::Int8 => narrow::<Int8Type>(words, nulls, |word| word as i8),
        DataType::Date32 => narrow::<Date32Type>(words, nulls, |word| word as i32),
        DataType::Float64 => narrow::<Float64Type>(words, nulls, float_of_rank),
        DataType::Float32 => narrow::<Float32Type>(words, nulls, |word| float_of_rank(word) as f32),
        DataType::Boolean => {
            Arc::new(BooleanArray::new(words.iter().map(|&word| word != 0).collect(), nulls))
        }
        other => new_null_array(other, words.len()),
    }
}

pub(super) fn from_optional_words(
    kind: &DataType,
    words: impl Iterator<Item = Option<i64>> + Clone,
) -> ArrayRef {
    let nulls = words
        .clone()
        .any(|word| word.is_none())
        .then(|| words.clone().map(|word| word.is_some()).collect());
    from_words(kind, words.map(Option::unwrap_or_default).collect(), nulls)
}

/// Any column's values as bytes.
pub(super) enum Bytes<'a> {
    Text(&'a StringArray),
    /// Big-endian, with the sign bit flipped.
    Numbers(Vec<[u8; 16]>),
}

impl<'a> Bytes<'a> {
    pub fn of(array: &'a dyn Array) -> Self {
        let encode = |number: i128| (number ^ i128::MIN).to_be_bytes();
        match array.data_type() {
            DataType::Utf8 => Self::Text(array.as_string()),
            DataType::Decimal128(..) => Self::Numbers(
                array
                    .as_primitive::<Decimal128Type>()
                    .values()
                    .iter()
                    .map(|&n| encode(n))
                    .collect(),
            ),
            _ => Self::Numbers(words_of(array).iter().map(|&word| encode(word.into())).collect()),
        }
    }

    #[inline]
    pub fn get(&self, row: usize) -> &[u8] {
        match self {
            Self::Text(text) => text.value(row).as_bytes(),
            Self::Numbers(numbers) => &numbers[row],
        }
    }
}

pub(super) fn from_bytes<'a>(
    kind: &DataType,
    values: impl Iterator<Item = Option<&'a [u8]>> + Clone,
) -> ArrayRef {
    let decode =
        |bytes: &[u8]| i128::from_be_bytes(bytes.try_into().unwrap_or_default()) ^ i128::MIN;
    match kind {
        DataType::Utf8 => Arc::new(
            values.map(|value| value.map(String::from_utf8_lossy)).collect::<StringArray>(),
        ),
        DataType::Decimal128(..) => Arc::new(
            values
                .map(|value| value.map(decode))
                .collect::<Decimal128Array>()
                .with_data_type(kind.clone()),
        ),
        _ => from_optional_words(kind, values.map(|value| value.map(|bytes| decode(bytes) as i64))),
    }
}
