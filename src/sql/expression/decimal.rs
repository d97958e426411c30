//! Decimals as whole numbers of their last place.

use arrow::datatypes::i256;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Rounding {
    /// To the nearest, and away from zero on a tie.
    HalfUp,
    /// To the nearest, and to the even one on a tie.
    HalfEven,
    Floor,
    Ceiling,
}

/// Reads `-12.5` or `1.25e3`, rounded half up to `scale` places. `None` if it is no number, or
/// needs more than `precision` digits.
#[inline]
pub(crate) fn parse_decimal(text: &[u8], precision: u8, scale: i8) -> Option<i128> {
    let (negative, mut text) = match text.trim_ascii() {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        unsigned => (false, unsigned),
    };
    let mut exponent = 0;
    if let Some(mark) = text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        exponent = str::from_utf8(&text[mark + 1..]).ok()?.parse::<i32>().ok()?;
        text = &text[..mark];
    }
    let point = text.iter().position(|byte| *byte == b'.').unwrap_or(text.len());
    let (whole, fraction) = (&text[..point], text.get(point + 1..).unwrap_or_default());
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    // How many of the digits still to come lie at or above the last place.
    let mut wanted = point as i64 + i64::from(exponent) + i64::from(scale);
    let mut value = 0u128;
    for byte in whole.iter().chain(fraction) {
        let digit = byte.is_ascii_digit().then(|| byte - b'0')?;
        if wanted > 0 {
            value = value.checked_mul(10)?.checked_add(digit.into())?;
        } else if wanted == 0 && digit >= 5 {
            value = value.checked_add(1)?;
        }
        wanted -= 1;
    }
    if wanted > 0 && value != 0 {
        value = value.checked_mul(*POWERS.get(wanted as usize)? as u128)?;
    }
    let value = i128::try_from(value).ok()?;
    within(if negative { -value } else { value }, precision)
}

const POWERS: [i128; 39] = {
    let mut powers = [1; 39];
    let mut exponent = 1;
    while exponent < powers.len() {
        powers[exponent] = powers[exponent - 1] * 10;
        exponent += 1;
    }
    powers
};

fn within(value: i128, precision: u8) -> Option<i128> {
    (value.unsigned_abs() < *POWERS.get(usize::from(precision))? as u128).then_some(value)
}

/// `value`, if it has at most `precision` digits.
pub fn narrow(value: i256, precision: u8) -> Option<i128> {
    within(value.to_i128()?, precision)
}

/// Moves the point right by `places`, or left if that is negative.
pub fn shift(value: i256, places: i32, rounding: Rounding) -> Option<i256> {
    if places == 0 {
        return Some(value);
    }
    let power = match POWERS.get(places.unsigned_abs() as usize) {
        Some(power) => i256::from_i128(*power),
        None => i256::from_i128(10).checked_pow(places.unsigned_abs())?,
    };
    if places > 0 { value.checked_mul(power) } else { divide(value, power, rounding) }
}

pub fn divide(dividend: i256, divisor: i256, rounding: Rounding) -> Option<i256> {
    let quotient = dividend.checked_div(divisor)?;
    let rest = dividend.wrapping_sub(quotient.wrapping_mul(divisor)).wrapping_abs();
    let lacking = divisor.wrapping_abs().wrapping_sub(rest);
    let negative = dividend.is_negative() != divisor.is_negative();
    let away_from_zero = match rounding {
        _ if rest == i256::ZERO => false,
        Rounding::HalfEven if rest == lacking => quotient.to_parts().0 % 2 == 1,
        Rounding::HalfUp | Rounding::HalfEven => rest >= lacking,
        Rounding::Floor => negative,
        Rounding::Ceiling => !negative,
    };
    let step = if negative { i256::MINUS_ONE } else { i256::ONE };
    if away_from_zero { quotient.checked_add(step) } else { Some(quotient) }
}

/// The nearest double.
pub fn to_double(value: i128, scale: i8) -> Option<f64> {
    if value.unsigned_abs() < 1 << 53 && (0..=22).contains(&scale) {
        // Both are exact as doubles, so the quotient is rounded only once.
        return Some(value as f64 / POWERS[scale as usize] as f64);
    }
    format!("{value}e{}", -scale).parse().ok()
}

/// Rounds the shortest digits that stand for `value`, as Spark does, so 2.675 gives 2.68.
pub fn from_double(value: f64, precision: u8, scale: i8) -> Option<i128> {
    parse_decimal(zmij::Buffer::new().format(value).as_bytes(), precision, scale)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn parsing_rounds_half_up_and_checks_the_precision() {
        for (text, expected) in [
            ("12.345", Some(1235)),
            (" -12.344 ", Some(-1234)),
            ("-.005", Some(-1)),
            ("7.", Some(700)),
            ("+1.5e2", Some(15000)),
            ("5e-3", Some(1)),
            ("9e-4", Some(0)),
            ("0e999", Some(0)),
            ("0000000000000000000000000000000000000000001", Some(100)),
            ("999.994", Some(99999)),
            ("999.995", None),
            ("1e999", None),
            ("1.2.3", None),
            ("1.234x", None),
            (".", None),
            ("", None),
        ] {
            assert_eq!(parse_decimal(text.as_bytes(), 5, 2), expected, "{text}");
        }
    }
}
