//! Prints a small table of text in any of the result formats.

use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, StringArray};

use super::dataflow::{Encoder, Format};
use crate::io::Destination;
use crate::runtime::Error;

/// Writes `rows` to standard output under the column `names`.
pub fn print_table<const N: usize>(
    names: [&str; N],
    rows: impl IntoIterator<Item = [String; N]>,
    format: Format,
) -> Result<(), Error> {
    let rows: Vec<_> = rows.into_iter().collect();
    let column = |index: usize| {
        Arc::new(StringArray::from_iter_values(rows.iter().map(|row| &row[index]))) as ArrayRef
    };
    let table = RecordBatch::try_from_iter(names.into_iter().zip((0..N).map(column)));
    let table = table.map_err(|error| Error::BadResult(error.to_string()))?;
    let encoder = Encoder::new(format, table.schema_ref().fields(), &[]);
    let (mut sink, header, mut text) =
        (format.sink(Destination::Stdout), encoder.header(), Vec::new());
    encoder.writer(&table, &[])(0..rows.len(), &mut text);
    sink.open(false)?;
    sink.write(&header, &[&text])?;
    sink.finish(&header)
}
