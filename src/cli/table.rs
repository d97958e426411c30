//! Prints tables that are not a job's result, in any of the result formats.

use std::io::IsTerminal;
use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::Fields;
use serde_json::Value;

use crate::sql::{Format, RowWriter};
use crate::{Destination, Error};

pub fn format_for_stdout() -> Format {
    if std::io::stdout().is_terminal() { Format::Table } else { Format::Csv }
}

/// Writes `rows` of strings, numbers and nulls to standard output, under the column `names`.
pub fn print_table<'a>(
    names: impl IntoIterator<Item = &'a str>,
    rows: impl IntoIterator<Item = impl AsRef<[Value]>>,
    format: Format,
) -> Result<(), Error> {
    let rows: Vec<_> = rows.into_iter().collect();
    let column = |index: usize| -> ArrayRef {
        let values = rows.iter().map(|row| row.as_ref().get(index).unwrap_or(&Value::Null));
        if values.clone().any(Value::is_f64) {
            Arc::new(values.map(Value::as_f64).collect::<Float64Array>())
        } else if values.clone().any(Value::is_number) {
            Arc::new(values.map(Value::as_i64).collect::<Int64Array>())
        } else {
            Arc::new(values.map(Value::as_str).collect::<StringArray>())
        }
    };
    let table = RecordBatch::try_from_iter(names.into_iter().zip((0..).map(column)));
    let table = table.map_err(|error| Error::BadResult(error.to_string()))?;
    print_batches(table.schema().fields(), &[table], format)
}

pub fn print_batches(fields: &Fields, parts: &[RecordBatch], format: Format) -> Result<(), Error> {
    let mut writer = RowWriter::open(Destination::Stdout, fields, format)?;
    writer.write(parts)?;
    writer.finish()
}
