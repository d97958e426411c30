//! The aggregates that keep values: distinct counts, percentiles, sets, rankings, and any extreme
//! whose rows can be taken back.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, Int32Array, Int64Array, ListArray, RecordBatch, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;
use serde::{Deserialize, Serialize};

use crate::operators::accumulators::{Bag, rank_of_float};
use crate::sql::dataflow::rank::{Bytes, from_bytes, from_optional_words, is_word, words_of};
use crate::sql::plan::{AggregateCall, AggregateFunction};

/// A value of any type. Those of one type order as SQL orders them.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) enum Datum {
    Null,
    Word(i64),
    Bytes(Box<[u8]>),
    Row(Box<[Datum]>),
}

impl Datum {
    fn member(&self, index: usize) -> &Self {
        if let Self::Row(members) = self { &members[index] } else { &Self::Null }
    }
}

/// The function from a row to its value in `array`. As a key, -0.0 is 0.0.
pub(super) fn data(array: &dyn Array, as_key: bool) -> impl Fn(usize) -> Datum {
    let (kind, nulls) = (array.data_type(), array.logical_nulls());
    let (words, bytes) =
        (is_word(kind).then(|| words_of(array)), (!is_word(kind)).then(|| Bytes::of(array)));
    let alias = if as_key && kind.is_floating() { rank_of_float(-0.0) } else { 0 };
    move |row| match (&words, &bytes) {
        _ if nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) => Datum::Null,
        (Some(words), _) => Datum::Word(if words[row] == alias { 0 } else { words[row] }),
        (_, bytes) => {
            bytes.as_ref().map_or(Datum::Null, |bytes| Datum::Bytes(bytes.get(row).into()))
        }
    }
}

/// The function from a row to its values in `columns`.
pub(super) fn rows_in<'a>(
    rows: &'a RecordBatch,
    columns: impl Iterator<Item = &'a usize>,
    as_key: bool,
) -> impl Fn(usize) -> Datum {
    let columns: Vec<_> = columns.map(|&column| data(rows.column(column), as_key)).collect();
    move |row| Datum::Row(columns.iter().map(|column| column(row)).collect())
}

/// The function from a row to what a bag keeps of it for `call`.
pub(super) fn bagged<'a>(
    call: &'a AggregateCall,
    rows: &'a RecordBatch,
) -> Box<dyn Fn(usize) -> Datum + 'a> {
    use AggregateFunction::{Max, MaxBy, Min, MinBy, Percentile};
    let as_key = !matches!(call.function, Min | Max | MinBy | MaxBy | Percentile { .. });
    match call.arguments[..] {
        [column] => Box::new(data(rows.column(column), as_key)),
        // A pick's ordering comes first, and its value breaks ties.
        _ => Box::new(rows_in(rows, call.arguments.iter().rev(), as_key)),
    }
}

pub(super) fn finish_bags(bags: &[Bag<Datum>], call: &AggregateCall) -> ArrayRef {
    let pick = |choose: &dyn Fn(&Bag<Datum>) -> Option<&Datum>| {
        array_of(&call.result, bags.iter().map(|bag| choose(bag).unwrap_or(&Datum::Null)))
    };
    match (call.function, &call.result) {
        (AggregateFunction::Min, _) => pick(&|bag| bag.distinct().next()),
        (AggregateFunction::Max, _) => pick(&|bag| bag.distinct().next_back()),
        (AggregateFunction::MinBy, _) => pick(&|bag| Some(bag.distinct().next()?.member(1))),
        (AggregateFunction::MaxBy, _) => pick(&|bag| Some(bag.distinct().next_back()?.member(1))),
        (AggregateFunction::Percentile { fraction }, _) => pick(&|bag| bag.percentile(fraction)),
        (AggregateFunction::CollectSet, DataType::List(item)) => {
            let values = array_of(item.data_type(), bags.iter().flat_map(Bag::distinct));
            let lengths = OffsetBuffer::from_lengths(bags.iter().map(|bag| bag.distinct().len()));
            Arc::new(ListArray::new(Arc::clone(item), lengths, values, None))
        }
        _ => Arc::new(Int64Array::from_iter_values(
            bags.iter().map(|bag| bag.distinct().len() as i64),
        )),
    }
}

fn array_of<'a>(kind: &DataType, data: impl Iterator<Item = &'a Datum> + Clone) -> ArrayRef {
    if is_word(kind) {
        from_optional_words(
            kind,
            data.map(|datum| if let Datum::Word(word) = datum { Some(*word) } else { None }),
        )
    } else {
        from_bytes(
            kind,
            data.map(|datum| if let Datum::Bytes(bytes) = datum { Some(&**bytes) } else { None }),
        )
    }
}

/// The first rows of each group.
pub(super) struct Ranking {
    pub order: Vec<(usize, SortOptions)>,
    pub columns: Vec<usize>,
    pub limit: usize,
    /// A list of structs of the columns and the rank.
    pub result: DataType,
}

impl Ranking {
    /// The function that sets bytes which order as a row does.
    pub fn orderings(&self, rows: &RecordBatch) -> impl Fn(usize, &mut Vec<u8>) {
        let columns = self.order.iter().map(|&(column, options)| {
            (rows.column(column), Bytes::of(rows.column(column)), options)
        });
        let columns: Vec<_> = columns
            .map(|(array, bytes, options)| (array.logical_nulls(), bytes, options))
            .collect();
        move |row, ordering| {
            ordering.clear();
            for (nulls, bytes, options) in &columns {
                let is_null = nulls.as_ref().is_some_and(|nulls| nulls.is_null(row));
                ordering.push(u8::from(is_null != options.nulls_first));
                let start = ordering.len();
                match bytes {
                    _ if is_null => {}
                    // UTF-8 has no 0xff, which leaves zero free to end the text.
                    Bytes::Text(_) => {
                        ordering.extend(bytes.get(row).iter().map(|byte| byte + 1).chain([0]))
                    }
                    Bytes::Numbers(numbers) => ordering.extend_from_slice(&numbers[row]),
                }
                if options.descending {
                    ordering[start..].iter_mut().for_each(|byte| *byte = !*byte);
                }
            }
        }
    }

    pub fn finish<'a, Rows: Iterator<Item = &'a Datum>>(
        &self,
        groups: impl Iterator<Item = Rows>,
    ) -> ArrayRef {
        let (mut rows, mut ranks, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for group in groups {
            rows.extend(group.take(self.limit));
            lengths.push(rows.len() - ranks.len());
            ranks.extend(1..=(rows.len() - ranks.len()) as i32);
        }
        let DataType::List(item) = &self.result else { unreachable!("a ranking is a list") };
        let DataType::Struct(fields) = item.data_type() else {
            unreachable!("a ranking is a list of rows")
        };
        let column = |index: usize| {
            array_of(fields[index].data_type(), rows.iter().map(move |row| row.member(index)))
        };
        let columns = (0..self.columns.len())
            .map(column)
            .chain([Arc::new(Int32Array::from(ranks)) as ArrayRef]);
        let ranked = StructArray::new(fields.clone(), columns.collect(), None);
        Arc::new(ListArray::new(
            Arc::clone(item),
            OffsetBuffer::from_lengths(lengths),
            Arc::new(ranked),
            None,
        ))
    }
}
