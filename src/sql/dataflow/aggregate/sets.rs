//! The results of the aggregates that keep values: distinct counts, percentiles, sets, rankings, and
//! any extreme whose rows can be taken back.

use std::sync::Arc;

use arrow::array::{ArrayRef, Int32Array, Int64Array, ListArray, StructArray};
use arrow::buffer::OffsetBuffer;
use arrow::compute::SortOptions;
use arrow::datatypes::DataType;

use super::datum::Datum;
use super::rows::decode;
use crate::operators::accumulators::{Bag, Tally};
use crate::sql::plan::{AggregateCall, AggregateFunction};

/// `array_of` turns kept values into a column of some type.
pub(super) fn finish_bags<T: Ord + Clone>(
    bags: &[Bag<T>],
    call: &AggregateCall,
    array_of: impl Fn(&DataType, &[Option<&T>]) -> ArrayRef,
) -> ArrayRef {
    let tallies: Vec<_> = bags.iter().map(Bag::tally).collect();
    let pick = |choose: &dyn for<'a> Fn(&'a Tally<T>) -> Option<&'a T>| {
        array_of(&call.result, &Vec::from_iter(tallies.iter().map(choose)))
    };
    let sizes = tallies.iter().map(|tally| tally.distinct().len());
    match (call.function, &call.result) {
        (AggregateFunction::Min | AggregateFunction::MinBy, _) => {
            pick(&|tally| tally.distinct().next())
        }
        (AggregateFunction::Max | AggregateFunction::MaxBy, _) => {
            pick(&|tally| tally.distinct().next_back())
        }
        (AggregateFunction::Percentile { fraction }, _) => {
            pick(&|tally| tally.percentile(fraction))
        }
        (AggregateFunction::CollectSet, DataType::List(item)) => {
            let values: Vec<_> = tallies.iter().flat_map(Tally::distinct).map(Some).collect();
            let values = array_of(item.data_type(), &values);
            Arc::new(ListArray::new(
                Arc::clone(item),
                OffsetBuffer::from_lengths(sizes),
                values,
                None,
            ))
        }
        _ => Arc::new(Int64Array::from_iter_values(sizes.map(|size| size as i64))),
    }
}

/// Rows of one column, or `None` for NULL, as that column.
pub(super) fn column_of<'a>(
    kind: &DataType,
    rows: impl Iterator<Item = Option<&'a Datum>>,
) -> ArrayRef {
    decode(kind, &mut Vec::from_iter(rows.map(|row| row.map_or(&[][..], |row| row))))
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
    pub fn finish<'a, Rows: Iterator<Item = &'a Datum>>(
        &self,
        groups: impl Iterator<Item = Rows>,
    ) -> ArrayRef {
        let (mut rows, mut ranks, mut lengths) = (Vec::new(), Vec::new(), Vec::new());
        for group in groups {
            rows.extend(group.take(self.limit).map(|row| &**row));
            lengths.push(rows.len() - ranks.len());
            ranks.extend(1..=(rows.len() - ranks.len()) as i32);
        }
        let DataType::List(item) = &self.result else { unreachable!("a ranking is a list") };
        let DataType::Struct(fields) = item.data_type() else {
            unreachable!("a ranking is a list of rows")
        };
        let columns =
            fields[..self.columns.len()].iter().map(|field| decode(field.data_type(), &mut rows));
        let columns = columns.chain([Arc::new(Int32Array::from(ranks)) as ArrayRef]).collect();
        let ranked = Arc::new(StructArray::new(fields.clone(), columns, None));
        Arc::new(ListArray::new(
            Arc::clone(item),
            OffsetBuffer::from_lengths(lengths),
            ranked,
            None,
        ))
    }
}
