//! Reads a SQL job's state out of its checkpoint, which also holds the job's text.

use arrow::array::RecordBatch;
use arrow::datatypes::{DataType, Field, SchemaRef};

use super::dataflow::stored_rows;
use super::plan::PlanSettings;
use super::planner;
use crate::runtime::{Checkpoint, Error};

/// The state that a checkpoint holds for `operator`.
pub(crate) fn stored_state(
    checkpoint: &Checkpoint,
    operator: &str,
) -> Result<(SchemaRef, Vec<RecordBatch>), Error> {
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
    stored_rows(&plan.root, operator, checkpoint).ok_or_else(unknown)?
}
