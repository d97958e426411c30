//! One row for each element of a list.

use arrow::array::{Array, AsArray, RecordBatch, UInt32Array};
use arrow::datatypes::SchemaRef;

use super::rows_of;
use crate::runtime::Block;

/// The elements take the list's place. With `outer`, a row with none gives one NULL.
pub(super) fn explode(
    block: &Block<RecordBatch>,
    column: usize,
    outer: bool,
    output: &SchemaRef,
) -> Block<RecordBatch> {
    let lists = block.rows.column(column).as_list::<i32>();
    let (mut rows, mut elements) = (Vec::new(), Vec::new());
    for (row, bounds) in lists.value_offsets().windows(2).enumerate() {
        let range =
            bounds[0] as u32..if lists.is_valid(row) { bounds[1] } else { bounds[0] } as u32;
        elements.extend(range.clone().map(Some).chain((outer && range.is_empty()).then_some(None)));
        rows.resize(elements.len(), row as u32);
    }
    let elements = arrow::compute::take(lists.values(), &UInt32Array::from(elements), None)
        .expect("elements of the lists");

    // Repeating the lists themselves would take the square of their lengths.
    let mut others = block.clone();
    others.rows.remove_column(column);
    others.gather(&rows).map_rows(|others| {
        let mut columns = others.columns().to_vec();
        columns.insert(column, elements);
        rows_of(output, columns, rows.len())
    })
}
