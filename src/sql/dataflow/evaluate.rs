//! Evaluates expressions a block at a time, and traces a failure to its row.

use std::sync::Arc;

use arrow::array::{AsArray, RecordBatch, RecordBatchOptions};
use arrow::datatypes::SchemaRef;
use datafusion_common::Result;

use crate::runtime::{BadRecord, Block, Error};
use crate::sql::expression::describe_error;
use crate::sql::plan::Expression;

pub(super) fn project(
    rows: &RecordBatch,
    columns: &[Expression],
    schema: &SchemaRef,
) -> Result<RecordBatch> {
    let evaluate = |column: &Expression| column.evaluate(rows)?.into_array(rows.num_rows());
    let options = RecordBatchOptions::new().with_row_count(Some(rows.num_rows()));
    let columns = columns.iter().map(evaluate).collect::<Result<_>>()?;
    Ok(RecordBatch::try_new_with_options(Arc::clone(schema), columns, &options)?)
}

/// Where `predicate` is true, and not false or NULL.
pub(super) fn select(rows: &RecordBatch, predicate: &Expression) -> Result<Vec<bool>> {
    let verdicts = predicate.evaluate(rows)?.into_array(rows.num_rows())?;
    Ok(verdicts.as_boolean().iter().map(|verdict| verdict == Some(true)).collect())
}

/// Runs `evaluate` on a block. An error names the first row that fails on its own.
pub(super) fn in_block<T>(
    block: &Block<RecordBatch>,
    evaluate: impl Fn(&RecordBatch) -> Result<T>,
) -> Result<T, Error> {
    evaluate(&block.rows).map_err(|error| match failures(&block.rows, evaluate).next() {
        Some(BadRecord { index, problem }) => block.error_at(index, problem),
        None => Error::BadResult(describe_error(&error)),
    })
}

/// The rows on which `evaluate` fails, in order, found by halving.
pub(super) fn failures<T>(
    rows: &RecordBatch,
    evaluate: impl Fn(&RecordBatch) -> Result<T>,
) -> impl Iterator<Item = BadRecord> {
    let mut suspects = vec![(0, rows.num_rows())];
    std::iter::from_fn(move || {
        loop {
            let (start, length) = suspects.pop()?;
            match evaluate(&rows.slice(start, length)) {
                Err(error) if length == 1 => {
                    return Some(BadRecord { index: start, problem: describe_error(&error) });
                }
                Err(_) if length > 1 => suspects
                    .extend([(start + length / 2, length - length / 2), (start, length / 2)]),
                _ => {}
            }
        }
    })
}
