//! The physical expression behind every operation that we implement ourselves.

use std::fmt;
use std::hash::{Hash, Hasher};
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, ArrowPrimitiveType, AsArray, PrimitiveArray, RecordBatch, StringArray,
};
use arrow::buffer::{BooleanBuffer, NullBuffer};
use arrow::datatypes::{DataType, Decimal128Type, Field, FieldRef, Schema};
use datafusion_common::{DataFusionError, Result, ScalarValue};
use datafusion_expr::ColumnarValue;
use datafusion_physical_expr::PhysicalExpr;

use super::print::{Syntax, constant_sql};
use crate::sql::plan::Expression;

pub type Body = dyn Fn(&Arguments) -> Result<ArrayRef> + Send + Sync;

/// An operation on whole columns. Its syntax, arguments and type identify it.
#[derive(Clone)]
pub struct Kernel {
    pub syntax: Syntax,
    pub arguments: Vec<Expression>,
    pub result: DataType,
    /// If set, a NULL from arguments that are not NULL is this error.
    pub problem: Option<&'static str>,
    pub body: Arc<Body>,
}

/// A kernel's arguments over one batch. Each is evaluated when it is asked for.
pub struct Arguments<'a> {
    pub expressions: &'a [Expression],
    pub batch: &'a RecordBatch,
    evaluated: Vec<std::cell::OnceCell<ArrayRef>>,
}

impl Arguments<'_> {
    pub fn array(&self, position: usize) -> Result<&ArrayRef> {
        if let Some(array) = self.evaluated[position].get() {
            return Ok(array);
        }
        let value = self.expressions[position].evaluate(self.batch)?;
        let array = value.into_array(self.batch.num_rows())?;
        Ok(self.evaluated[position].get_or_init(|| array))
    }

    pub fn values<T: ArrowPrimitiveType>(&self, position: usize) -> Result<&PrimitiveArray<T>> {
        Ok(self.array(position)?.as_primitive())
    }

    pub fn texts(&self, position: usize) -> Result<&StringArray> {
        Ok(self.array(position)?.as_string())
    }
}

/// Combines two columns row by row. `combine` also sees whatever lies beneath a NULL.
pub fn zip_values<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    left: &PrimitiveArray<A>,
    right: &PrimitiveArray<B>,
    combine: impl Fn(A::Native, B::Native) -> Option<O::Native>,
) -> ArrayRef {
    let pairs = || left.values().iter().zip(right.values()).map(|(a, b)| combine(*a, *b));
    let mut complete = true;
    let values = pairs().inspect(|value| complete &= value.is_some());
    let values: Vec<_> = values.map(Option::unwrap_or_default).collect();
    let mut nulls = NullBuffer::union(left.nulls(), right.nulls());
    if !complete {
        let present: BooleanBuffer = pairs().map(|value| value.is_some()).collect();
        nulls = NullBuffer::union(nulls.as_ref(), Some(&NullBuffer::new(present)));
    }
    Arc::new(PrimitiveArray::<O>::new(values.into(), nulls))
}

impl Kernel {
    /// Reports the first row that became NULL although none of its arguments was.
    fn check(&self, problem: &str, arguments: &Arguments, result: &ArrayRef) -> Result<()> {
        let Some(result_nulls) = result.nulls().filter(|nulls| nulls.null_count() > 0) else {
            return Ok(());
        };
        let arrays: Vec<_> =
            (0..self.arguments.len()).map(|i| arguments.array(i)).collect::<Result<_>>()?;
        let mut failed = !result_nulls.inner();
        for nulls in arrays.iter().filter_map(|array| array.logical_nulls()) {
            failed = &failed & nulls.inner();
        }
        let Some(row) = failed.set_indices().next() else { return Ok(()) };
        let values = arrays.iter().map(|array| ScalarValue::try_from_array(array, row));
        let values: Vec<_> = values.map(|v| Ok(constant_sql(&v?))).collect::<Result<_>>()?;
        let (written, found) = (self.to_string(), self.syntax.write(&values, &self.result));
        let place = if written == found { written } else { format!("{written}, which is {found}") };
        Err(DataFusionError::Execution(format!("{problem} in {place}")))
    }
}

impl PhysicalExpr for Kernel {
    fn return_field(&self, _: &Schema) -> Result<FieldRef> {
        Ok(Arc::new(Field::new("", self.result.clone(), true)))
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        let evaluated = vec![Default::default(); self.arguments.len()];
        let arguments = Arguments { expressions: &self.arguments, batch, evaluated };
        let mut result = (self.body)(&arguments)?;
        // Bodies work on a decimal's digits, and leave its precision and scale to be set here.
        if let Some(digits) = result.as_primitive_opt::<Decimal128Type>() {
            result = Arc::new(digits.clone().with_data_type(self.result.clone()));
        }
        if let Some(problem) = self.problem {
            self.check(problem, &arguments, &result)?;
        }
        Ok(ColumnarValue::Array(result))
    }

    fn children(&self) -> Vec<&Expression> {
        self.arguments.iter().collect()
    }

    fn with_new_children(self: Arc<Self>, arguments: Vec<Expression>) -> Result<Expression> {
        Ok(Arc::new(Self { arguments, ..Arc::unwrap_or_clone(self) }))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl PartialEq for Kernel {
    fn eq(&self, other: &Self) -> bool {
        (&self.syntax, &self.result, &self.arguments)
            == (&other.syntax, &other.result, &other.arguments)
    }
}

impl Eq for Kernel {}

impl Hash for Kernel {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.syntax, &self.result, &self.arguments).hash(state);
    }
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.syntax.write_expressions(&self.arguments, &self.result))
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
