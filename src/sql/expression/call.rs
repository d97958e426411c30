//! An operation and its arguments, on the way to becoming an expression.

use std::sync::{Arc, LazyLock};

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType};
use arrow::datatypes::{DataType, Field, FieldRef};
use datafusion_common::{Result, config::ConfigOptions};
use datafusion_expr::type_coercion::functions::fields_with_udf;
use datafusion_expr::{ReturnFieldArgs, ScalarUDF};
use datafusion_physical_expr::ScalarFunctionExpr;

use super::kernel::{Arguments, Kernel, zip_values};
use super::print::Syntax;
use super::{Built, Refusal, Typed};
use crate::sql::plan::Expression;

static ANSI: LazyLock<Arc<ConfigOptions>> = LazyLock::new(|| {
    let mut options = ConfigOptions::default();
    options.execution.enable_ansi_mode = true;
    Arc::new(options)
});

pub struct Call {
    pub syntax: Syntax,
    pub arguments: Vec<Typed>,
    problem: Option<&'static str>,
}

impl Call {
    pub fn new(syntax: Syntax, arguments: impl Into<Vec<Typed>>) -> Self {
        Self { syntax, arguments: arguments.into(), problem: None }
    }

    /// As in Spark, the functions named `try_…` give NULL where others fail.
    pub fn is_lenient(&self) -> bool {
        self.syntax.name().starts_with("try_")
    }

    /// Makes it an error, rather than NULL, for the body to give no value.
    pub fn or_fail(self, problem: &'static str) -> Self {
        Self { problem: (!self.is_lenient()).then_some(problem), ..self }
    }

    /// Supplies `value` for an optional argument that was left out.
    pub fn or_default(mut self, position: usize, value: Typed) -> Self {
        if self.arguments.len() == position {
            self.arguments.push(value);
        }
        self
    }

    pub fn type_of(&self, position: usize) -> DataType {
        self.arguments[position].data_type.clone()
    }

    /// The arguments of a function that takes exactly `N`.
    pub fn operands<const N: usize>(&self) -> [Typed; N] {
        std::array::from_fn(|position| self.arguments[position].clone())
    }

    pub fn constant_text(&self, position: usize) -> Result<&str, Refusal> {
        self.arguments[position].as_text().ok_or_else(|| self.not_constant(position))
    }

    pub fn constant_integer(&self, position: usize) -> Result<i64, Refusal> {
        self.arguments[position].as_integer().ok_or_else(|| self.not_constant(position))
    }

    fn not_constant(&self, position: usize) -> Refusal {
        Refusal::new(
            format!("argument {} of {} must be a constant", position + 1, self.syntax.name()),
            "write a literal there; CASE can choose between several calls",
        )
    }

    fn into_kernel(
        self,
        result: DataType,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> (Kernel, Vec<Typed>) {
        let Self { syntax, arguments: operands, problem } = self;
        let arguments = expressions(&operands);
        (Kernel { syntax, arguments, result, problem, body: Arc::new(body) }, operands)
    }

    /// Computes the result from whole columns.
    pub fn kernel(
        self,
        result: DataType,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Built {
        let fallible = self.problem.is_some();
        let (kernel, operands) = self.into_kernel(result.clone(), body);
        let mut typed = Typed::strict(kernel, result, &operands)?;
        typed.fallible |= fallible && typed.as_constant().is_none();
        Ok(typed)
    }

    /// Like [`Self::kernel`], for a body that evaluates some arguments on some rows only.
    pub fn lazy_kernel(
        self,
        result: DataType,
        body: impl Fn(&Arguments) -> Result<ArrayRef> + Send + Sync + 'static,
    ) -> Built {
        let (kernel, operands) = self.into_kernel(result.clone(), body);
        Typed::lazy(kernel, result, &operands)
    }

    /// Computes each row from its first argument.
    pub fn map<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        self,
        row: impl Fn(I::Native) -> Option<O::Native> + Send + Sync + 'static,
    ) -> Built {
        self.kernel(O::DATA_TYPE, move |arguments| {
            Ok(Arc::new(arguments.values::<I>(0)?.unary_opt::<_, O>(&row)))
        })
    }

    /// Computes each row from its last two arguments.
    pub fn zip<A: ArrowPrimitiveType, B: ArrowPrimitiveType, O: ArrowPrimitiveType>(
        self,
        row: impl Fn(A::Native, B::Native) -> Option<O::Native> + Send + Sync + 'static,
    ) -> Built {
        let last = self.arguments.len() - 1;
        self.kernel(O::DATA_TYPE, move |arguments| {
            Ok(zip_values::<A, B, O>(arguments.values(last - 1)?, arguments.values(last)?, &row))
        })
    }

    /// Computes each row from its first argument, a string.
    pub fn map_text<T, O: Array + FromIterator<Option<T>> + 'static>(
        self,
        result: DataType,
        row: impl Fn(&str) -> Option<T> + Send + Sync + 'static,
    ) -> Built {
        self.kernel(result, move |arguments| {
            Ok(Arc::new(arguments.texts(0)?.iter().map(|text| row(text?)).collect::<O>()))
        })
    }

    /// Calls one of DataFusion's functions, converting to its types and back to Spark's `result`.
    pub fn library(self, function: Arc<ScalarUDF>, result: DataType) -> Built {
        let field = |operand: &Typed| Arc::new(Field::new("", operand.data_type.clone(), true));
        let given: Vec<FieldRef> = self.arguments.iter().map(field).collect();
        let wanted = fields_with_udf(&given, function.as_ref())?;
        let operands = self.arguments.into_iter().zip(&wanted);
        let operands: Vec<_> =
            operands.map(|(o, field)| represent(o, field.data_type())).collect::<Result<_, _>>()?;
        let constants: Vec<_> = operands.iter().map(Typed::as_constant).collect();
        let returned = function.return_field_from_args(ReturnFieldArgs {
            arg_fields: &wanted,
            scalar_arguments: &constants,
        })?;
        let data_type = returned.data_type().clone();
        let name = self.syntax.name();
        let call =
            ScalarFunctionExpr::new(name, function, expressions(&operands), returned, ANSI.clone());
        let mut typed = Typed::strict(call, data_type, &operands)?;
        typed.fallible = typed.as_constant().is_none();
        represent(typed, &result)
    }
}

/// The same values in another of Arrow's layouts.
pub fn represent(value: Typed, layout: &DataType) -> Built {
    if value.data_type == *layout {
        return Ok(value);
    }
    let layout = layout.clone();
    Call::new(Syntax::Hidden, [value]).kernel(layout.clone(), move |arguments| {
        Ok(arrow::compute::cast(arguments.array(0)?, &layout)?)
    })
}

fn expressions(operands: &[Typed]) -> Vec<Expression> {
    operands.iter().map(|operand| operand.expression.clone()).collect()
}
