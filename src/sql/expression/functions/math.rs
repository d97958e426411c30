//! Functions of numbers.

use std::f64::consts;
use std::sync::Arc;

use arrow::array::BooleanArray;
use arrow::datatypes::DataType::{Boolean, Decimal128, Float64, Int8, Int32, Int64};
use arrow::datatypes::{Decimal128Type, Float64Type as Real, Int64Type, i256};
use datafusion_expr::{Operator, ScalarUDF};
use datafusion_spark::function::{bitwise as bits, math as spark};

use super::{Function, Parameter::*};
use crate::sql::expression::arithmetic::{Arithmetic, change_sign, negate};
use crate::sql::expression::call::Call;
use crate::sql::expression::decimal::{self, Rounding};
use crate::sql::expression::logic::{binary, case, compare};
use crate::sql::expression::types::{bounded_decimal, decimal_digits, unify};
use crate::sql::expression::{Built, Refusal, Typed, cast, type_name};

pub const FUNCTIONS: &[Function] = &[
    ("try_add", &[Any, Any], |call| Arithmetic::Add.call(call)),
    ("try_subtract", &[Any, Any], |call| Arithmetic::Subtract.call(call)),
    ("try_multiply", &[Any, Any], |call| Arithmetic::Multiply.call(call)),
    ("try_divide", &[Any, Any], |call| Arithmetic::Divide.call(call)),
    ("mod try_mod", &[Any, Any], |call| Arithmetic::Remainder.call(call)),
    ("pmod", &[Number, Number], positive_remainder),
    ("negative", &[Any], |mut call| negate(call.arguments.remove(0))),
    ("positive", &[Number], |mut call| Ok(call.arguments.remove(0))),
    ("factorial", &[Int], |call| call.library(spark::factorial(), Int64)),
    ("abs", &[Number], |call| change_sign(call, false)),
    ("round", &[Number, Optional, Int], |call| round(call, Rounding::HalfUp)),
    ("bround", &[Number, Optional, Int], |call| round(call, Rounding::HalfEven)),
    ("floor", &[Number, Optional, Int], |call| round_toward(call, Rounding::Floor)),
    ("ceil ceiling", &[Number, Optional, Int], |call| round_toward(call, Rounding::Ceiling)),
    ("rint", &[Double], |call| real(call, f64::round_ties_even)),
    ("sign signum", &[Double], |call| real(call, |x| if x == 0.0 { x } else { x.signum() })),
    ("sqrt", &[Double], |call| real(call, f64::sqrt)),
    ("cbrt", &[Double], |call| real(call, f64::cbrt)),
    ("exp", &[Double], |call| real(call, f64::exp)),
    ("expm1", &[Double], |call| real(call, f64::exp_m1)),
    ("ln log", &[Double], |call| call.map::<Real, Real>(|x| Some(positive(x)?.ln()))),
    ("log", &[Double, Double], |call| {
        call.zip::<Real, Real, Real>(|base, x| Some(positive(x)?.ln() / positive(base)?.ln()))
    }),
    ("log2", &[Double], |call| call.map::<Real, Real>(|x| Some(positive(x)?.log2()))),
    ("log10", &[Double], |call| call.map::<Real, Real>(|x| Some(positive(x)?.log10()))),
    ("log1p", &[Double], |call| call.map::<Real, Real>(|x| positive(x + 1.0).map(|_| x.ln_1p()))),
    ("pow power", &[Double, Double], |call| call.zip::<Real, Real, Real>(|x, y| Some(x.powf(y)))),
    ("hypot", &[Double, Double], |call| call.library(spark::hypot(), Float64)),
    ("sin", &[Double], |call| real(call, f64::sin)),
    ("cos", &[Double], |call| real(call, f64::cos)),
    ("tan", &[Double], |call| real(call, f64::tan)),
    ("cot", &[Double], |call| real(call, |x| x.tan().recip())),
    ("sec", &[Double], |call| real(call, |x| x.cos().recip())),
    ("csc", &[Double], |call| real(call, |x| x.sin().recip())),
    ("asin", &[Double], |call| real(call, f64::asin)),
    ("acos", &[Double], |call| real(call, f64::acos)),
    ("atan", &[Double], |call| real(call, f64::atan)),
    ("atan2", &[Double, Double], |call| call.library(spark::atan2(), Float64)),
    ("sinh", &[Double], |call| real(call, f64::sinh)),
    ("cosh", &[Double], |call| real(call, f64::cosh)),
    ("tanh", &[Double], |call| real(call, f64::tanh)),
    ("asinh", &[Double], |call| real(call, f64::asinh)),
    ("acosh", &[Double], |call| real(call, f64::acosh)),
    ("atanh", &[Double], |call| real(call, f64::atanh)),
    ("degrees", &[Double], |call| real(call, f64::to_degrees)),
    ("radians", &[Double], |call| real(call, f64::to_radians)),
    ("pi", &[], |_| Ok(Typed::constant(consts::PI))),
    ("e", &[], |_| Ok(Typed::constant(consts::E))),
    ("width_bucket", &[Double, Double, Double, BigInt], |call| {
        call.library(spark::width_bucket(), Int64)
    }),
    ("isnan", &[Double], |call| {
        call.kernel(Boolean, |arguments| {
            let answers = arguments.values::<Real>(0)?.iter().map(|x| x.is_some_and(f64::is_nan));
            Ok(Arc::new(BooleanArray::from(answers.collect::<Vec<_>>())))
        })
    }),
    ("shiftleft", &[Number, Int], |call| shift(call, bits::shiftleft())),
    ("shiftright", &[Number, Int], |call| shift(call, bits::shiftright())),
    ("shiftrightunsigned", &[Number, Int], |call| shift(call, bits::shiftrightunsigned())),
    ("bit_count", &[Any], |call| call.library(bits::bit_count(), Int32)),
    ("bit_get getbit", &[Number, Int], |call| call.library(bits::bit_get(), Int8)),
    ("~", &[Number], |call| {
        let result = call.type_of(0);
        call.library(bits::bitwise_not(), result)
    }),
    ("&", &[Number, Number], |call| bitwise(call, Operator::BitwiseAnd)),
    ("|", &[Number, Number], |call| bitwise(call, Operator::BitwiseOr)),
    ("^", &[Number, Number], |call| bitwise(call, Operator::BitwiseXor)),
];

fn real(call: Call, function: fn(f64) -> f64) -> Built {
    call.map::<Real, Real>(move |x| Some(function(x)))
}

/// The logarithm of anything else is NULL.
fn positive(x: f64) -> Option<f64> {
    (x > 0.0 || x.is_nan()).then_some(x)
}

fn bitwise(call: Call, operator: Operator) -> Built {
    let (sides, result) = unify(call.arguments)?;
    if !result.is_integer() {
        let problem = format!("bit operators take whole numbers, not {}", type_name(&result));
        return Err(Refusal::new(problem, "CAST to BIGINT; for a power, use pow(a, b)"));
    }
    binary(&sides, operator, result)
}

fn shift(mut call: Call, function: Arc<ScalarUDF>) -> Built {
    let result = if call.type_of(0) == Int64 { Int64 } else { Int32 };
    call.convert(0, &result)?;
    call.library(function, result)
}

fn positive_remainder(call: Call) -> Built {
    let [dividend, divisor] = call.operands();
    let rest = Arithmetic::Remainder.apply(dividend, divisor.clone())?;
    let raised = Arithmetic::Add.apply(rest.clone(), divisor.clone())?;
    let raised = cast(Arithmetic::Remainder.apply(raised, divisor)?, &rest.data_type)?;
    case(vec![(compare(rest.clone(), Operator::Lt, Typed::constant(0))?, raised)], rest)
}

fn places(call: &Call) -> Result<i8, Refusal> {
    let places = if call.arguments.len() > 1 { call.constant_integer(1)? } else { 0 };
    if places.abs() > 37 {
        return Err(Refusal::new(format!("cannot round to {places} places"), "use -37 to 37"));
    }
    Ok(places as i8)
}

fn round(mut call: Call, rounding: Rounding) -> Built {
    let (places, given) = (places(&call)?, call.type_of(0));
    if let Decimal128(..) = given {
        return round_exact(call, rounding);
    } else if given.is_integer() {
        return cast(round_exact(call, rounding)?, &given);
    }
    call.convert(0, &Float64)?;
    let rounded = call.map::<Real, Real>(move |x| {
        if rounding == Rounding::HalfEven
            && let Some(tie) = decimal::from_double(x, 38, places + 1)
            && tie.abs() % 10 == 5
            && decimal::to_double(tie, places + 1) == Some(x)
        {
            let even = decimal::shift(i256::from_i128(tie), -1, rounding)?;
            return decimal::to_double(even.to_i128()?, places);
        } else if places == 0 {
            return Some(x.round() + 0.0);
        }
        // A value with too many digits for a decimal has none at that place to lose.
        decimal::from_double(x, 38, places).map_or(Some(x), |d| decimal::to_double(d, places))
    })?;
    cast(rounded, &given)
}

fn round_toward(mut call: Call, rounding: Rounding) -> Built {
    let given = call.type_of(0);
    if call.arguments.len() == 1 && given.is_integer() {
        return cast(call.arguments.remove(0), &Int64);
    } else if call.arguments.len() == 1 && given.is_floating() {
        call.convert(0, &Float64)?;
        let whole = if rounding == Rounding::Floor { f64::floor } else { f64::ceil };
        return call.map::<Real, Int64Type>(move |x| Some(whole(x) as i64));
    }
    round_exact(call, rounding)
}

/// Rounds the argument as a decimal, and gives a decimal.
fn round_exact(mut call: Call, rounding: Rounding) -> Built {
    let places = i32::from(places(&call)?);
    let (precision, scale) = decimal_digits(&call.type_of(0)).unwrap_or((30, 15));
    call.convert(0, &bounded_decimal(precision, scale))?;
    let (kept, whole) = (places.min(scale), precision - scale + 1);
    let result = bounded_decimal(whole.max(1 - places) + kept.max(0), kept.max(0));
    let (precision, result_scale) = decimal_digits(&result).unwrap_or_default();
    let row = move |digits| {
        let rounded = decimal::shift(i256::from_i128(digits), kept - scale, rounding)?;
        decimal::narrow(decimal::shift(rounded, result_scale - kept, rounding)?, precision as u8)
    };
    call.or_fail("overflow").map_as::<Decimal128Type, Decimal128Type>(result, row)
}
