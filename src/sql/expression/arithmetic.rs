//! `+`, `-`, `*`, `/`, `%` and `div`, on numbers and on times.

use arrow::array::{ArrowNativeTypeOp, ArrowPrimitiveType};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{
    Date32Type, Decimal128Type, DurationMicrosecondType, Float32Type, Float64Type, Int8Type,
    Int16Type, Int32Type, Int64Type, IntervalYearMonthType, TimestampMicrosecondType, i256,
};

use super::call::Call;
use super::cast::DAY;
use super::decimal::{self, Rounding::HalfUp};
use super::functions::calendar::add_months;
use super::kernel::zip_values;
use super::print::Syntax;
use super::types::{TIMESTAMP, bounded_decimal, common_type, decimal_digits, fitted_decimal};
use super::{Built, Refusal, Typed, cast, type_name};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Arithmetic {
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    /// `div`: division that cuts off the fraction.
    Quotient,
}

use Arithmetic::*;

impl Arithmetic {
    pub fn apply(self, left: Typed, right: Typed) -> Built {
        self.call(Call::new(Syntax::Infix(self.symbol()), [left, right]))
    }

    fn symbol(self) -> &'static str {
        match self {
            Add => "+",
            Subtract => "-",
            Multiply => "*",
            Divide => "/",
            Remainder => "%",
            Quotient => "div",
        }
    }

    pub(super) fn call(self, call: Call) -> Built {
        let (left, right) = (call.type_of(0), call.type_of(1));
        let call = call.or_fail(match self {
            Add | Subtract | Multiply => "overflow",
            Divide | Quotient => "division by zero or overflow",
            Remainder => "division by zero",
        });
        if left.is_temporal() || right.is_temporal() {
            return self.on_times(call);
        }
        match common_type(&left, &right) {
            Some(Decimal128(..)) => self.on_decimals(call),
            Some(Null) => self.on_numbers(call, Float64),
            Some(common) if common.is_numeric() => self.on_numbers(call, common),
            _ => Err(self.refuse(&call, "CAST both sides to numbers; || joins strings")),
        }
    }

    fn refuse(self, call: &Call, advice: &str) -> Refusal {
        let [left, right] = [0, 1].map(|side| type_name(&call.type_of(side)));
        Refusal::new(format!("{left} {} {right} cannot be computed", self.symbol()), advice)
    }

    fn on_numbers(self, call: Call, common: DataType) -> Built {
        let common = match self {
            Divide => Float64,
            Quotient if common.is_floating() => {
                return Err(
                    self.refuse(&call, "div takes whole numbers or decimals; use floor(a / b)")
                );
            }
            Quotient => Int64,
            _ => common,
        };
        let call = converted(call, [&common, &common])?;
        match common {
            Int8 => self.on_values::<Int8Type>(call),
            Int16 => self.on_values::<Int16Type>(call),
            Int32 => self.on_values::<Int32Type>(call),
            Int64 => self.on_values::<Int64Type>(call),
            Float32 => self.on_values::<Float32Type>(call),
            _ => self.on_values::<Float64Type>(call),
        }
    }

    fn on_values<T: ArrowPrimitiveType>(self, call: Call) -> Built {
        match self {
            Add => call.zip::<T, T, T>(|a, b| a.add_checked(b).ok()),
            Subtract => call.zip::<T, T, T>(|a, b| a.sub_checked(b).ok()),
            Multiply => call.zip::<T, T, T>(|a, b| a.mul_checked(b).ok()),
            Divide | Quotient => call.zip::<T, T, T>(|a, b| a.div_checked(b).ok()),
            Remainder => call.zip::<T, T, T>(|a, b| (!b.is_zero()).then(|| a.mod_wrapping(b))),
        }
    }

    fn on_decimals(self, call: Call) -> Built {
        let [(p1, s1), (p2, s2)] = call.operands().map(|operand| operand_digits(&operand));
        let call = converted(call, [&bounded_decimal(p1, s1), &bounded_decimal(p2, s2)])?;
        let finer = s1.max(s2);
        let (exact_precision, exact_scale) = match self {
            Add | Subtract => ((p1 - s1).max(p2 - s2) + finer + 1, finer),
            Multiply => (p1 + p2 + 1, s1 + s2),
            Divide => (p1 - s1 + s2 + (s1 + p2 + 1).max(6), (s1 + p2 + 1).max(6)),
            Remainder => ((p1 - s1).min(p2 - s2) + finer, finer),
            Quotient => (19, 0),
        };
        let result = fitted_decimal(exact_precision, exact_scale, 6);
        let (precision, scale) = decimal_digits(&result).unwrap_or_default();
        let row = move |a: i128, b: i128| {
            let (a, b) = (i256::from_i128(a), i256::from_i128(b));
            let aligned = |value, scale| decimal::shift(value, finer - scale, HalfUp);
            let rounded = |exact: Option<i256>| decimal::shift(exact?, scale - exact_scale, HalfUp);
            let value = match self {
                Add => rounded(aligned(a, s1)?.checked_add(aligned(b, s2)?)),
                Subtract => rounded(aligned(a, s1)?.checked_sub(aligned(b, s2)?)),
                Multiply => rounded(a.checked_mul(b)),
                Divide => decimal::divide(decimal::shift(a, scale - s1 + s2, HalfUp)?, b, HalfUp),
                Remainder => rounded(aligned(a, s1)?.checked_rem(aligned(b, s2)?)),
                Quotient => aligned(a, s1)?.checked_div(aligned(b, s2)?),
            };
            decimal::narrow(value?, precision as u8)
        };
        type Digits = Decimal128Type;
        if self == Quotient {
            return call.zip::<Digits, Digits, Int64Type>(move |a, b| row(a, b)?.try_into().ok());
        }
        call.kernel(result, move |sides| {
            Ok(zip_values::<Digits, Digits, Digits>(sides.values(0)?, sides.values(1)?, row))
        })
    }

    fn on_times(self, mut call: Call) -> Built {
        type Micros = TimestampMicrosecondType;
        type Length = DurationMicrosecondType;
        type Months = IntervalYearMonthType;
        let rank = |side| match call.type_of(side) {
            Date32 | Timestamp(..) | Utf8 => 2,
            Duration(_) | Interval(_) => 1,
            _ => 0,
        };
        if matches!(self, Add | Multiply) && rank(0) < rank(1) {
            call.arguments.swap(0, 1);
        }
        let sign: i32 = if self == Subtract { -1 } else { 1 };
        let moved = move |a: i64, b: i64| a.checked_add(b.checked_mul(sign.into())?);
        let moved_date = move |day: i32, by: i64| moved(day.into(), by)?.try_into().ok();
        let whole_days = call.arguments[1].as_interval().is_some_and(|micros| micros % DAY == 0);
        let (left, right) = (call.type_of(0), call.type_of(1));
        match (&left, self, &right) {
            (Date32, Add | Subtract, _) if right.is_integer() => {
                converted(call, [&left, &Int64])?
                    .zip::<Date32Type, Int64Type, Date32Type>(moved_date)
            }
            (Date32, Add | Subtract, Duration(_)) if whole_days => {
                call.zip::<Date32Type, Length, Date32Type>(move |day, by| moved_date(day, by / DAY))
            }
            (Date32 | Timestamp(..) | Utf8 | Null, Add | Subtract, Duration(_)) => {
                converted(call, [&TIMESTAMP, &right])?.zip::<Micros, Length, Micros>(moved)
            }
            (Date32 | Timestamp(..) | Utf8 | Null, Add | Subtract, Interval(_)) => {
                let time = converted(call, [&TIMESTAMP, &right])?.zip::<Micros, Months, Micros>(
                    move |time, months| add_months(time, moved(0, months.into())?),
                )?;
                if left == Date32 { cast(time, &left) } else { Ok(time) }
            }
            (Date32, Subtract, Date32) => Err(self.refuse(&call, "use datediff(end, start)")),
            (Date32 | Timestamp(..) | Utf8, Subtract, Date32 | Timestamp(..) | Utf8) => {
                converted(call, [&TIMESTAMP, &TIMESTAMP])?.zip::<Micros, Micros, Length>(moved)
            }
            (Duration(_), Add | Subtract, Duration(_)) => call.zip::<Length, Length, Length>(moved),
            (Duration(_), Divide, Duration(_)) => call
                .zip::<Length, Length, Float64Type>(|a, b| (b != 0).then(|| a as f64 / b as f64)),
            (Duration(_), Multiply, _) if right.is_integer() => {
                converted(call, [&left, &Int64])?.zip::<Length, Int64Type, Length>(i64::checked_mul)
            }
            (Duration(_), Multiply | Divide, _) if right.is_numeric() => {
                converted(call, [&left, &Float64])?.zip::<Length, Float64Type, Length>(
                    move |a, b| {
                        let exact = if self == Divide { a as f64 / b } else { a as f64 * b };
                        num_traits::cast(exact.round())
                    },
                )
            }
            _ => Err(self.refuse(&call, "add or subtract an interval, such as INTERVAL '1 hour'")),
        }
    }
}

/// A whole constant counts as a decimal of just the digits that it has.
fn operand_digits(operand: &Typed) -> (i32, i32) {
    match operand.as_integer() {
        Some(value) => (value.unsigned_abs().checked_ilog10().unwrap_or(0) as i32 + 1, 0),
        None => decimal_digits(&operand.data_type).unwrap_or((1, 0)),
    }
}

fn converted(mut call: Call, types: [&DataType; 2]) -> Result<Call, Refusal> {
    let [left, right] = call.operands();
    call.arguments = vec![cast(left, types[0])?, cast(right, types[1])?];
    Ok(call)
}

pub fn negate(value: Typed) -> Built {
    let signed =
        matches!(value.data_type, Duration(_) | Interval(_)) || value.data_type.is_numeric();
    let value = match value.data_type {
        Utf8 | Null => cast(value, &Float64)?,
        _ if signed => value,
        _ => {
            let problem = format!("{} cannot be negated", type_name(&value.data_type));
            return Err(Refusal::new(problem, "CAST it to a number"));
        }
    };
    let result = value.data_type.clone();
    Call::new(Syntax::Prefix("-"), [value])
        .or_fail("overflow")
        .kernel(result, |arguments| Ok(arrow::compute::kernels::numeric::neg(arguments.array(0)?)?))
}
