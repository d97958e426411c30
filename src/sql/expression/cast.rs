//! `CAST`, as Spark does it in ANSI mode.

use std::{fmt, sync::Arc};

use arrow::array::{Array, ArrayRef, ArrowPrimitiveType, AsArray, BooleanArray};
use arrow::array::{PrimitiveArray, StringArray};
use arrow::compute::cast as arrow_cast;
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    Date32Type, Decimal128Type, Float32Type, Float64Type, Int64Type, TimestampMicrosecondType, i256,
};
use chrono::DateTime;
use datafusion_common::Result;

use super::call::{Call, represent};
use super::decimal::{self, Rounding, parse_decimal};
use super::print::Syntax;
use super::types::{INTERVAL, is_storable, is_time};
use super::{Built, Refusal, Typed, type_name};
use crate::io::value::{parse_boolean, parse_float, parse_integer};
use crate::time::{TimeParser, parse_date};

pub const SECOND: i64 = 1_000_000;
pub const DAY: i64 = 86_400 * SECOND;

/// A value that cannot be converted is an error.
pub fn cast(value: Typed, target: &DataType) -> Built {
    convert(value, target, true)
}

/// A value that cannot be converted is NULL.
pub fn try_cast(value: Typed, target: &DataType) -> Built {
    convert(value, target, false)
}

fn convert(value: Typed, target: &DataType, strict: bool) -> Built {
    let source = value.data_type.clone();
    if source == *target || source == Null {
        return represent(value, target);
    }
    if !can_cast(&source, target) {
        return Err(Refusal::new(
            format!("{} cannot be cast to {}", type_name(&source), type_name(target)),
            match source {
                Date32 => "unix_date gives a date's number of days",
                Struct(_) => "pick a field, as in window.start",
                Map(..) => "look up a key with ['key']",
                List(_) => "pick an element with [0], or use array_join",
                _ if source == INTERVAL => "CAST(… AS BIGINT) gives an interval's seconds",
                _ => "convert it with a function, such as date_from_unix_date or to_timestamp",
            },
        ));
    }
    let mut call = Call::new(Syntax::Cast(if strict { "CAST" } else { "try_cast" }), [value]);
    if strict && source == Utf8 {
        call = call.or_fail("unreadable text (try_cast would give NULL)");
    } else if strict && !always_fits(&source, target) {
        call = call.or_fail("overflow (try_cast would give NULL)");
    }
    let target = target.clone();
    call.kernel(target.clone(), move |arguments| convert_array(arguments.array(0)?, &target))
}

fn can_cast(source: &DataType, target: &DataType) -> bool {
    match (source, target) {
        (Duration(_), _) => target.is_numeric(),
        _ if !is_storable(source) || !is_storable(target) => false,
        (Utf8, _) | (_, Utf8) => true,
        (Date32, other) | (other, Date32) => is_time(other),
        (Boolean, other) | (other, Boolean) => other.is_numeric(),
        _ => true,
    }
}

fn always_fits(source: &DataType, target: &DataType) -> bool {
    let widens = source.is_integer()
        && target.is_integer()
        && source.primitive_width() < target.primitive_width();
    widens || target.is_floating()
}

/// Gives NULL for the values that cannot be converted.
fn convert_array(array: &ArrayRef, target: &DataType) -> Result<ArrayRef> {
    type Micros = TimestampMicrosecondType;
    Ok(match (array.data_type(), target) {
        (source, _) if source == target => array.clone(),
        (_, Utf8) => to_texts(array)?,
        (Utf8, _) => from_texts(array.as_string(), target)?,
        (Date32, _) => map::<Date32Type, Micros>(array, |day| i64::from(day).checked_mul(DAY)),
        (_, Date32) => map::<Micros, Date32Type>(array, |time| Some(time.div_euclid(DAY) as i32)),
        (Timestamp(..), _) if target.is_integer() => {
            arrow_cast(&map::<Micros, Int64Type>(array, |t| Some(t.div_euclid(SECOND))), target)?
        }
        (Timestamp(..) | Duration(_), _) => {
            let micros = arrow_cast(array, &Int64)?;
            let seconds = micros.as_primitive::<Int64Type>().unary::<_, Decimal128Type>(i128::from);
            convert_array(&(Arc::new(seconds.with_data_type(Decimal128(19, 6))) as _), target)?
        }
        (Float32 | Float64, Timestamp(..)) => {
            map::<Float64Type, Micros>(&arrow_cast(array, &Float64)?, |seconds| {
                num_traits::cast(seconds * SECOND as f64)
            })
        }
        (_, Timestamp(..)) => {
            let micros = convert_array(array, &Decimal128(38, 6))?;
            map::<Decimal128Type, Micros>(&micros, |micros| micros.try_into().ok())
        }
        (_, &Decimal128(precision, scale)) => to_decimals(array, precision, scale)?,
        (&Decimal128(_, scale), Float32 | Float64 | Boolean) => {
            let to_double = |digits| decimal::to_double(digits, scale);
            arrow_cast(&map::<Decimal128Type, Float64Type>(array, to_double), target)?
        }
        _ => arrow_cast(array, target)?,
    })
}

fn map<I: ArrowPrimitiveType, O: ArrowPrimitiveType>(
    array: &ArrayRef,
    row: impl Fn(I::Native) -> Option<O::Native>,
) -> ArrayRef {
    Arc::new(array.as_primitive::<I>().unary_opt::<_, O>(row))
}

fn to_decimals(array: &ArrayRef, precision: u8, scale: i8) -> Result<ArrayRef> {
    let rescale = |digits: i128, from: i8| {
        let moved =
            decimal::shift(i256::from_i128(digits), (scale - from).into(), Rounding::HalfUp);
        decimal::narrow(moved?, precision)
    };
    Ok(match *array.data_type() {
        Decimal128(_, from) => map::<Decimal128Type, Decimal128Type>(array, |d| rescale(d, from)),
        Float32 | Float64 => {
            let from_double = |value| decimal::from_double(value, precision, scale);
            map::<Float64Type, Decimal128Type>(&arrow_cast(array, &Float64)?, from_double)
        }
        _ => {
            map::<Int64Type, Decimal128Type>(&arrow_cast(array, &Int64)?, |n| rescale(n.into(), 0))
        }
    })
}

fn from_texts(texts: &StringArray, target: &DataType) -> Result<ArrayRef> {
    fn parse<O: ArrowPrimitiveType>(
        texts: &StringArray,
        mut row: impl FnMut(&[u8]) -> Option<O::Native>,
    ) -> ArrayRef {
        Arc::new(texts.iter().map(|text| row(text?.as_bytes())).collect::<PrimitiveArray<O>>())
    }
    Ok(match *target {
        Boolean => {
            let values = texts.iter().map(|text| parse_boolean(text?.as_bytes()));
            Arc::new(values.collect::<BooleanArray>())
        }
        Float32 => parse::<Float32Type>(texts, parse_float),
        Float64 => parse::<Float64Type>(texts, parse_float),
        Decimal128(precision, scale) => {
            parse::<Decimal128Type>(texts, |text| parse_decimal(text, precision, scale))
        }
        Date32 => parse::<Date32Type>(texts, leading_date),
        Timestamp(..) => {
            let mut parser = TimeParser::default();
            parse::<TimestampMicrosecondType>(texts, |text| {
                parser.parse(text).or_else(|| Some(i64::from(partial_date(text)?) * DAY))
            })
        }
        _ => arrow_cast(&parse::<Int64Type>(texts, parse_integer), target)?,
    })
}

/// Spark ignores whatever follows a date after a space or a `T`.
fn leading_date(text: &[u8]) -> Option<i32> {
    let date = text.trim_ascii().split(|byte| matches!(byte, b' ' | b'T')).next()?;
    parse_date(date).or_else(|| partial_date(text))
}

/// The first day of `2024` or `2024-03`.
fn partial_date(text: &[u8]) -> Option<i32> {
    let text = text.trim_ascii();
    parse_date(&[text, if text.len() == 4 { b"-1-1" } else { b"-1" }].concat())
}

pub fn to_texts(array: &ArrayRef) -> Result<ArrayRef> {
    fn write<I: ArrowPrimitiveType>(
        array: &ArrayRef,
        row: impl Fn(I::Native) -> Option<String>,
    ) -> ArrayRef {
        let texts = array.as_primitive::<I>().iter().map(|value| row(value?));
        Arc::new(texts.collect::<StringArray>())
    }
    Ok(match array.data_type() {
        Float32 => write::<Float32Type>(array, |value| Some(float_text(value))),
        Float64 => write::<Float64Type>(array, |value| Some(float_text(value))),
        Timestamp(..) => write::<TimestampMicrosecondType>(array, timestamp_text),
        _ => arrow_cast(array, &Utf8)?,
    })
}

/// As Java prints it: `100.0`, but `1.0E7` and `1.0E-4`.
fn float_text<F: Into<f64> + fmt::Debug + fmt::UpperExp + Copy>(value: F) -> String {
    let size = value.into().abs();
    if size.is_infinite() {
        format!("{value:?}").replace("inf", "Infinity")
    } else if size.is_nan() || size == 0.0 || (1e-3..1e7).contains(&size) {
        format!("{value:?}")
    } else {
        let text = format!("{value:E}");
        if text.contains('.') { text } else { text.replace('E', ".0E") }
    }
}

fn timestamp_text(micros: i64) -> Option<String> {
    let text = DateTime::from_timestamp_micros(micros)?.naive_utc().to_string();
    Some(if text.contains('.') { text.trim_end_matches('0').to_owned() } else { text })
}
