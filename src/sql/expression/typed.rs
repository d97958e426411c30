//! An expression together with what planning knows about it.

use std::sync::Arc;

use arrow::array::{RecordBatch, RecordBatchOptions};
use arrow::datatypes::{DataType, Schema};
use datafusion_common::ScalarValue;
use datafusion_common::tree_node::{Transformed, TreeNode};
use datafusion_physical_expr::expressions::{Column, Literal};
use datafusion_physical_expr::{PhysicalExpr, utils::collect_columns};

use super::window::Origin;
use super::{Built, Refusal, describe_error};
use crate::sql::plan::Expression;
use crate::time::Duration;

/// The most operations in one expression. Some forms use an operand twice, so nesting can double.
const MAX_SIZE: usize = 20_000;
/// Evaluation recurses this far, on a worker's ordinary stack.
const MAX_DEPTH: usize = 256;

/// Whether a watermark applies to a timestamp or a window.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum EventTime {
    #[default]
    No,
    /// With this delay.
    Watermarked(Duration),
    /// In some inputs of a union but not in others.
    Mixed,
}

#[derive(Clone, Debug)]
pub struct Typed {
    pub expression: Expression,
    pub data_type: DataType,
    pub event_time: EventTime,
    pub origin: Option<Origin>,
    /// Whether some row could make it fail.
    pub fallible: bool,
    /// The error that every row would give.
    pub(super) certain_error: Option<String>,
    size: usize,
    depth: usize,
}

impl PartialEq for Typed {
    fn eq(&self, other: &Self) -> bool {
        *self.expression == *other.expression
    }
}

impl Typed {
    fn leaf(expression: Expression, data_type: DataType, event_time: EventTime) -> Self {
        let (origin, fallible, certain_error) = (None, false, None);
        Self {
            expression,
            data_type,
            event_time,
            origin,
            fallible,
            certain_error,
            size: 1,
            depth: 1,
        }
    }

    pub fn column(position: usize, name: &str, data_type: DataType, time: EventTime) -> Self {
        Self::leaf(Arc::new(Column::new(name, position)), data_type, time)
    }

    pub fn constant(value: impl Into<ScalarValue>) -> Self {
        let value = value.into();
        let data_type = value.data_type();
        Self::leaf(Arc::new(Literal::new(value)), data_type, EventTime::No)
    }

    pub fn null() -> Self {
        Self::constant(ScalarValue::Null)
    }

    /// An operation that evaluates all of `operands` for every row.
    pub(super) fn strict(
        operation: impl PhysicalExpr,
        data_type: DataType,
        operands: &[Typed],
    ) -> Built {
        let mut result = Self::lazy(operation, data_type, operands)?;
        let inherited = operands.iter().find_map(|operand| operand.certain_error.clone());
        result.certain_error = result.certain_error.or(inherited);
        Ok(result)
    }

    /// An operation that may skip some of `operands`. On constants it is worked out now.
    pub(super) fn lazy(
        operation: impl PhysicalExpr,
        data_type: DataType,
        operands: &[Typed],
    ) -> Built {
        let mut result = Self {
            fallible: operands.iter().any(|operand| operand.fallible),
            size: 1 + operands.iter().map(|operand| operand.size).sum::<usize>(),
            depth: 1 + operands.iter().map(|operand| operand.depth).max().unwrap_or(0),
            ..Self::leaf(Arc::new(operation), data_type, EventTime::No)
        };
        if result.size > MAX_SIZE || result.depth > MAX_DEPTH {
            return Err(Refusal::new(
                format!("the expression is over {MAX_SIZE} operations, or {MAX_DEPTH} deep"),
                "compute parts of it in a view",
            ));
        }
        if operands.iter().all(|operand| operand.as_constant().is_some()) {
            match result.evaluate_once() {
                Ok(value) => return Ok(Self::constant(value)),
                Err(error) => {
                    result.fallible = true;
                    result.certain_error = Some(describe_error(&error));
                }
            }
        }
        Ok(result)
    }

    fn evaluate_once(&self) -> datafusion_common::Result<ScalarValue> {
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let batch = RecordBatch::try_new_with_options(Arc::new(Schema::empty()), vec![], &one_row)?;
        ScalarValue::try_from_array(&self.expression.evaluate(&batch)?.into_array(1)?, 0)
    }

    /// Refuses an expression that would fail on every row.
    pub fn runnable(self) -> Built {
        match self.certain_error {
            Some(error) => {
                Err(Refusal::new(error, "this fails for every row; change the constant"))
            }
            None => Ok(self),
        }
    }

    pub fn as_constant(&self) -> Option<&ScalarValue> {
        self.expression.downcast_ref::<Literal>().map(Literal::value)
    }

    pub fn as_text(&self) -> Option<&str> {
        self.as_constant()?.try_as_str()?
    }

    pub fn as_integer(&self) -> Option<i64> {
        match *self.as_constant()? {
            ScalarValue::Int8(value) => value.map(i64::from),
            ScalarValue::Int16(value) => value.map(i64::from),
            ScalarValue::Int32(value) => value.map(i64::from),
            ScalarValue::Int64(value) => value,
            _ => None,
        }
    }

    /// The microseconds in a constant interval of fixed length.
    pub fn as_interval(&self) -> Option<i64> {
        match *self.as_constant()? {
            ScalarValue::DurationMicrosecond(micros) => micros,
            _ => None,
        }
    }

    /// The position of the column that this is, unchanged.
    pub fn as_column(&self) -> Option<usize> {
        self.expression.downcast_ref::<Column>().map(Column::index)
    }

    /// The positions of the columns that this uses.
    pub fn columns(&self) -> impl Iterator<Item = usize> + use<> {
        collect_columns(&self.expression).into_iter().map(|column| column.index())
    }

    pub fn uses(&self, column: usize) -> bool {
        self.columns().any(|used| used == column)
    }

    /// The same, after each column has moved to a new position.
    pub fn renumbered(&self, position: impl Fn(usize) -> usize) -> Built {
        self.with_columns(|old| Arc::new(Column::new(old.name(), position(old.index()))))
    }

    /// The same, with a value of the same type in place of each column.
    pub fn substituted<'a>(&self, value: impl Fn(usize) -> &'a Typed) -> Built {
        self.with_columns(|old| value(old.index()).expression.clone())
    }

    fn with_columns(&self, replacement: impl Fn(&Column) -> Expression) -> Built {
        let replaced = self.expression.clone().transform_up(|part| {
            let Some(old) = part.downcast_ref::<Column>() else { return Ok(Transformed::no(part)) };
            Ok(Transformed::yes(replacement(old)))
        })?;
        Ok(Self { expression: replaced.data, ..self.clone() })
    }

    pub fn with_event_time(self, event_time: EventTime) -> Self {
        Self { event_time, ..self }
    }

    /// The same, with what the watermark says of `other`.
    pub fn timed_like(self, other: &Self) -> Self {
        Self { event_time: other.event_time, origin: other.origin, ..self }
    }

    /// The same, with the watermark saying nothing of it.
    pub fn timeless(self) -> Self {
        Self { event_time: EventTime::No, origin: None, ..self }
    }

    pub fn is_timeless(&self) -> bool {
        self.event_time == EventTime::No && self.origin.is_none()
    }
}
