//! Numbers and intervals as SQL writes them.

use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;

use super::types::{MAX_PRECISION, bounded_decimal};
use super::{Built, Refusal, Typed, cast};
use crate::time::Duration;

/// `1` is an `INT`, `1.5` a `DECIMAL` and `1e3` a `DOUBLE`, unless it has a suffix such as `L`.
pub fn number(text: &str) -> Built {
    let digits = text.trim_end_matches(|c: char| c.is_ascii_alphabetic());
    let data_type = match text[digits.len()..].to_ascii_uppercase().as_str() {
        "" if digits.parse::<i32>().is_ok() => DataType::Int32,
        "" if digits.parse::<i64>().is_ok() => DataType::Int64,
        "" if digits.contains(['e', 'E']) => DataType::Float64,
        "" | "BD" => decimal_type(digits)?,
        "Y" => DataType::Int8,
        "S" => DataType::Int16,
        "L" => DataType::Int64,
        "F" => DataType::Float32,
        "D" => DataType::Float64,
        _ => {
            let advice = "a duration is written INTERVAL '10 minutes'";
            return Err(Refusal::new(format!("{text} is not a number"), advice));
        }
    };
    cast(Typed::constant(digits), &data_type)?.runnable()
}

fn decimal_type(digits: &str) -> Result<DataType, Refusal> {
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let precision = whole.trim_start_matches(['-', '0']).len() + fraction.len();
    if precision > MAX_PRECISION as usize || digits.contains(['e', 'E']) {
        let problem = format!("{digits} is not a decimal of at most {MAX_PRECISION} plain digits");
        return Err(Refusal::new(problem, "add the suffix D to make it a DOUBLE"));
    }
    Ok(bounded_decimal(precision.max(1) as i32, fraction.len() as i32))
}

/// Either years and months, or weeks down to microseconds.
pub fn interval(text: &str) -> Built {
    if let Some(months) = months(text) {
        return Ok(Typed::constant(ScalarValue::IntervalYearMonth(Some(months))));
    }
    let advice = "an interval is like INTERVAL '1 day 12 hours' or INTERVAL '1 year 6 months'";
    let length: Duration = text.parse().map_err(|error| Refusal::new(error, advice))?;
    Ok(Typed::constant(ScalarValue::DurationMicrosecond(Some(length.as_micros()))))
}

fn months(text: &str) -> Option<i32> {
    let text = text.to_ascii_lowercase();
    let mut words = text.split_whitespace();
    let mut total = None;
    while let Some(count) = words.next() {
        let length = match words.next()? {
            "year" | "years" => 12,
            "month" | "months" => 1,
            _ => return None,
        };
        let months = count.parse::<i32>().ok()?.checked_mul(length)?;
        total = Some(months.checked_add(total.unwrap_or(0))?);
    }
    total
}
