//! Comparisons, three-valued logic, and the forms that skip some of their operands.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray, RecordBatch};
use arrow::compute::{self, kernels::zip::zip};
use arrow::datatypes::{DataType, Field, Float32Type, Float64Type, Schema};
use datafusion_common::{Result, ScalarValue};
use datafusion_expr::Operator;
use datafusion_physical_expr::PhysicalExpr;
use datafusion_physical_expr::expressions::{BinaryExpr, CaseExpr, Column, InListExpr};

use super::call::Call;
use super::kernel::Arguments;
use super::print::Syntax;
use super::types::unify;
use super::{Built, Refusal, Typed, cast, type_name};

/// Makes all zeros alike and all NaNs alike. Arrow's order of floats is then Spark's.
pub fn comparable(value: Typed) -> Built {
    let call = |value| Call::new(Syntax::Hidden, [value]);
    match value.data_type {
        DataType::Float32 => call(value)
            .map::<Float32Type, Float32Type>(|x| Some(if x.is_nan() { f32::NAN } else { x + 0.0 })),
        DataType::Float64 => call(value)
            .map::<Float64Type, Float64Type>(|x| Some(if x.is_nan() { f64::NAN } else { x + 0.0 })),
        DataType::Null => cast(value, &DataType::Boolean),
        _ if holds_map(&value.data_type) => {
            Err(Refusal::new("maps cannot be compared", "look up a key with ['key']"))
        }
        _ => Ok(value),
    }
}

fn holds_map(data_type: &DataType) -> bool {
    match data_type {
        DataType::Struct(fields) => fields.iter().any(|field| holds_map(field.data_type())),
        DataType::List(item) => holds_map(item.data_type()),
        other => matches!(other, DataType::Map(..)),
    }
}

/// Converts `values` so that they can be compared with each other.
pub fn all_comparable(values: Vec<Typed>) -> Result<Vec<Typed>, Refusal> {
    unify(values)?.0.into_iter().map(comparable).collect()
}

pub fn compare(left: Typed, operator: Operator, right: Typed) -> Built {
    binary(&all_comparable(vec![left, right])?, operator, DataType::Boolean)
}

pub(super) fn binary(sides: &[Typed], operator: Operator, result: DataType) -> Built {
    let [left, right] = [0, 1].map(|side| sides[side].expression.clone());
    Typed::strict(BinaryExpr::new(left, operator, right), result, sides)
}

/// `value` as a condition.
pub fn condition(value: Typed) -> Built {
    if matches!(value.data_type, DataType::Boolean | DataType::Null) {
        return cast(value, &DataType::Boolean);
    }
    Err(Refusal::new(
        format!("a condition must be BOOLEAN, but this is {}", type_name(&value.data_type)),
        "compare it with something, as in x <> 0",
    ))
}

pub fn and(left: Typed, right: Typed) -> Built {
    connect([condition(left)?, condition(right)?], Operator::And)
}

pub fn or(left: Typed, right: Typed) -> Built {
    connect([condition(left)?, condition(right)?], Operator::Or)
}

/// A right side that can fail sees only the rows that the left side leaves undecided.
fn connect(sides: [Typed; 2], operator: Operator) -> Built {
    if !sides[1].fallible {
        return binary(&sides, operator, DataType::Boolean);
    }
    let is_or = operator == Operator::Or;
    let call = Call::new(Syntax::Infix(if is_or { "OR" } else { "AND" }), sides);
    call.lazy_kernel(DataType::Boolean, move |sides| {
        let left = sides.array(0)?.as_boolean();
        let undecided = left.iter().map(|value| value != Some(is_or)).collect::<Vec<_>>();
        let right = evaluate_where(sides, 1, &undecided.into())?;
        let combine = if is_or { compute::or_kleene } else { compute::and_kleene };
        Ok(Arc::new(combine(left, right.as_boolean())?))
    })
}

fn evaluate_where(arguments: &Arguments, position: usize, rows: &BooleanArray) -> Result<ArrayRef> {
    arguments.expressions[position]
        .evaluate_selection(arguments.batch, rows)?
        .into_array(rows.len())
}

pub fn not(value: Typed) -> Built {
    Call::new(Syntax::Prefix("NOT "), [condition(value)?]).kernel(DataType::Boolean, |arguments| {
        Ok(Arc::new(compute::not(arguments.array(0)?.as_boolean())?))
    })
}

pub fn is_null(value: Typed) -> Built {
    Call::new(Syntax::Suffix(" IS NULL"), [value])
        .kernel(DataType::Boolean, |arguments| Ok(Arc::new(compute::is_null(arguments.array(0)?)?)))
}

pub fn is_not_null(value: Typed) -> Built {
    Call::new(Syntax::Suffix(" IS NOT NULL"), [value]).kernel(DataType::Boolean, |arguments| {
        Ok(Arc::new(compute::is_not_null(arguments.array(0)?)?))
    })
}

/// Whether the first of `values` is among the others.
pub fn is_in(values: Vec<Typed>) -> Built {
    let values = all_comparable(values)?;
    let constants: Option<Vec<_>> = values[1..].iter().map(|v| v.as_constant().cloned()).collect();
    let Some(constants) = constants.filter(|_| !values[0].data_type.is_nested()) else {
        let equals = |item: &Typed| compare(values[0].clone(), Operator::Eq, item.clone());
        return values[2..]
            .iter()
            .try_fold(equals(&values[1])?, |any, item| or(any, equals(item)?));
    };
    let schema = Arc::new(Schema::new(vec![Field::new("", values[0].data_type.clone(), true)]));
    let (column, items) = (Arc::new(Column::new("", 0)), ScalarValue::iter_to_array(constants)?);
    let lookup = InListExpr::try_new_from_array(column, items, false, &schema)?;
    Call::new(Syntax::In, values).kernel(DataType::Boolean, move |arguments| {
        let batch = RecordBatch::try_new(schema.clone(), vec![arguments.array(0)?.clone()])?;
        lookup.evaluate(&batch)?.into_array(batch.num_rows())
    })
}

/// The value of the first branch whose condition is true.
pub fn case(branches: Vec<(Typed, Typed)>, otherwise: Typed) -> Built {
    let (conditions, mut values): (Vec<_>, Vec<_>) = branches.into_iter().unzip();
    let conditions: Vec<_> = conditions.into_iter().map(condition).collect::<Result<_, _>>()?;
    values.push(otherwise);
    let (values, result) = unify(values)?;
    if result == DataType::Null {
        return Ok(Typed::null());
    }
    let pairs = conditions.iter().zip(&values);
    let pairs = pairs.map(|(when, then)| (when.expression.clone(), then.expression.clone()));
    let otherwise = values.last().map(|value| value.expression.clone());
    let case = CaseExpr::try_new(None, pairs.collect(), otherwise)?;
    Typed::lazy(case, result, &[conditions, values].concat())
}

pub(super) fn coalesce(values: Vec<Typed>) -> Built {
    let (values, result) = unify(values)?;
    if result == DataType::Null {
        return Ok(Typed::null());
    }
    let fallible: Vec<bool> = values.iter().map(|value| value.fallible).collect();
    Call::new(Syntax::Function("coalesce"), values).lazy_kernel(result, move |arguments| {
        let mut found = arguments.array(0)?.clone();
        for (position, fallible) in fallible.iter().enumerate().skip(1) {
            if found.null_count() == 0 {
                break;
            }
            let missing = compute::is_null(&found)?;
            let next = match fallible {
                true => evaluate_where(arguments, position, &missing)?,
                false => arguments.array(position)?.clone(),
            };
            found = zip(&missing, &next, &found)?;
        }
        Ok(found)
    })
}
