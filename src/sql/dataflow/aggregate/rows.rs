//! Rows as bytes that order as SQL orders the rows.
//!
//! Each column is a byte that places NULL, and then a word, a decimal, or text with an end mark.

use std::{borrow::Cow, cell::RefCell};

use arrow::array::{Array, ArrayRef, RecordBatch};
use arrow::buffer::NullBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::datum::Datum;
use crate::operators::accumulators::rank_of_float;
use crate::sql::dataflow::rank::{Bytes, from_bytes, from_optional_words, is_word, words_of};

enum Values<'a> {
    Words(Cow<'a, [i64]>),
    Bytes(Bytes<'a>),
}

pub(super) struct RowEncoder<'a> {
    columns: Vec<(Values<'a>, Option<NullBuffer>, SortOptions)>,
    scratch: RefCell<Vec<u8>>,
}

/// A column's words. As keys, -0.0 and 0.0 are one.
pub(super) fn words(array: &dyn Array, as_key: bool) -> Cow<'_, [i64]> {
    let mut words = words_of(array);
    if as_key && array.data_type().is_floating() {
        words
            .to_mut()
            .iter_mut()
            .filter(|word| **word == rank_of_float(-0.0))
            .for_each(|word| *word = 0);
    }
    words
}

impl<'a> RowEncoder<'a> {
    /// Ascending, with NULL first. Only such rows can be [decoded](decode).
    pub fn new(rows: &'a RecordBatch, columns: &[usize], as_key: bool) -> Self {
        Self::ordered(rows, columns.iter().map(|&column| (column, SortOptions::default())), as_key)
    }

    pub fn ordered(
        rows: &'a RecordBatch,
        order: impl Iterator<Item = (usize, SortOptions)>,
        as_key: bool,
    ) -> Self {
        let column = |(column, options)| {
            let array = rows.column(column);
            let values = match is_word(array.data_type()) {
                true => Values::Words(words(array, as_key)),
                false => Values::Bytes(Bytes::of(array)),
            };
            (values, array.logical_nulls(), options)
        };
        Self { columns: order.map(column).collect(), scratch: RefCell::default() }
    }

    pub fn datum(&self, row: usize) -> Datum {
        let mut out = self.scratch.borrow_mut();
        out.clear();
        for (values, nulls, options) in &self.columns {
            let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
            out.push(u8::from(is_null != options.nulls_first));
            let (start, flip) = (out.len(), if options.descending { i64::MAX } else { i64::MIN });
            match values {
                _ if is_null => continue,
                Values::Words(words) => {
                    out.extend_from_slice(&(words[row] ^ flip).to_be_bytes());
                    continue;
                }
                Values::Bytes(Bytes::Numbers(numbers)) => out.extend_from_slice(&numbers[row]),
                // UTF-8 has no 0xff, which leaves zero free to end the text.
                Values::Bytes(text) => {
                    out.extend(text.get(row).iter().map(|byte| byte + 1));
                    out.push(0);
                }
            }
            if options.descending {
                out[start..].iter_mut().for_each(|byte| *byte = !*byte);
            }
        }
        Datum::new(&out)
    }
}

/// Takes the first column off the front of `rows`. An empty row has NULL.
pub(super) fn decode(kind: &DataType, rows: &mut [&[u8]]) -> ArrayRef {
    let values = rows.iter_mut().map(|row| {
        row.split_off_first().filter(|&&is_valid| is_valid == 1)?;
        row.split_off(
            ..match kind {
                DataType::Utf8 => memchr::memchr(0, row)? + 1,
                DataType::Decimal128(..) => 16,
                _ => 8,
            },
        )
    });
    let values: Vec<Option<&[u8]>> = values.collect();
    match kind {
        DataType::Utf8 => {
            let text = values.iter().flatten().copied().collect::<Vec<_>>().concat();
            let text: Vec<u8> = text.into_iter().map(|byte| byte.wrapping_sub(1)).collect();
            let texts = values.iter().scan(&text[..], |rest, value| {
                Some(value.and_then(|value| Some(rest.split_off(..value.len())?.split_last()?.1)))
            });
            from_bytes(kind, texts)
        }
        DataType::Decimal128(..) => from_bytes(kind, values.iter().copied()),
        _ => {
            let word = |bytes: &[u8]| Some(i64::from_be_bytes(*bytes.first_chunk()?) ^ i64::MIN);
            from_optional_words(kind, values.iter().map(|value| word((*value)?)))
        }
    }
}
