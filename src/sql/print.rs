//! Prints tables that are not a job's result, in any of the result formats.

use std::sync::Arc;

use arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use arrow::datatypes::{DataType, Field};
use serde_json::Value;

use super::dataflow::{Format, print, stored_rows};
use super::plan::PlanSettings;
use super::planner;
use crate::runtime::{Checkpoint, Error};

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
    print(table.schema().fields(), &[table], format)
}

/// Writes the state that a checkpoint of a SQL job holds for `operator` to standard output, as rows.
pub fn print_state(checkpoint: &Checkpoint, operator: &str, format: Format) -> Result<(), Error> {
    let names: Vec<String> = checkpoint.operators().into_keys().collect();
    if !names.iter().any(|name| name == operator) {
        return Err(Error::Refused(format!(
            "the checkpoint has no operator {operator}; it has {names:?}"
        )));
    }
    let unknown = || {
        Error::Refused(format!(
            "only the program that wrote this checkpoint knows the types in {operator}"
        ))
    };
    let (sql, mode, inferred) = checkpoint.manifest.sql.as_ref().ok_or_else(unknown)?;
    let infer = |table: &str, _: &_| match inferred.get(table).map(|columns| columns.parse()) {
        Some(Ok(DataType::Struct(columns))) => {
            Ok(columns.iter().map(|column| Field::clone(column)).collect())
        }
        _ => Err("the checkpoint does not have them".to_owned()),
    };
    let plan = planner::plan(sql, PlanSettings { mode: *mode, ..PlanSettings::default() }, &infer);
    let plan = plan.map_err(|error| Error::Refused(error.render("the checkpoint's job")))?;
    let (schema, rows) = stored_rows(&plan.root, operator, checkpoint).ok_or_else(unknown)??;
    print(schema.fields(), &rows, format)
}
