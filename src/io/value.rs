//! Numbers and booleans from text, for readers and for `CAST`. Spaces around a value are ignored.

/// A whole number with an optional sign.
pub(crate) fn parse_integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
}

/// As [`parse_integer`], or with the `.0` that a data frame gives a column that has gaps. More zeros
/// could be a group of thousands.
pub(crate) fn parse_saved_integer(text: &[u8]) -> Option<i64> {
    parse_integer(text.trim_ascii().strip_suffix(b".0").unwrap_or(text))
}

/// A floating-point number, `NaN` or `Infinity`.
#[inline]
pub(crate) fn parse_float<F: fast_float2::FastFloat>(text: &[u8]) -> Option<F> {
    fast_float2::parse(text.trim_ascii()).ok()
}

/// Spark's spellings of true and false, in any letter case.
pub(crate) fn parse_boolean(text: &[u8]) -> Option<bool> {
    let text = text.trim_ascii();
    let among = |names: [&str; 5]| names.iter().any(|n| text.eq_ignore_ascii_case(n.as_bytes()));
    if among(["true", "t", "yes", "y", "1"]) {
        Some(true)
    } else {
        among(["false", "f", "no", "n", "0"]).then_some(false)
    }
}

/// Whether reading `text` as a number would lose a zero, as of the postal code `01234`.
pub(crate) fn has_leading_zero(text: &[u8]) -> bool {
    matches!(text.trim_ascii(), [b'0', b'0'..=b'9', ..] | [b'-', b'0', b'0'..=b'9', ..])
}

/// `1.234,5` as `1234.5`. A point is taken only where it groups thousands.
pub(crate) fn with_decimal_point(text: &[u8]) -> Option<Vec<u8>> {
    let text = text.trim_ascii();
    let (whole, fraction) = text.split_at(memchr::memchr(b',', text).unwrap_or(text.len()));
    let mut groups = whole.split(|&byte| byte == b'.');
    let mut number = groups.next()?.to_vec();
    let leading = number.strip_prefix(b"-").unwrap_or(&number);
    let may_lead = matches!(leading, [b'1'..=b'9', rest @ ..] if rest.len() < 3);
    for group in groups {
        (may_lead && group.len() == 3 && group.iter().all(u8::is_ascii_digit)).then_some(())?;
        number.extend(group);
    }
    if let [_, digits @ ..] = fraction {
        number.push(b'.');
        number.extend(digits);
    }
    Some(number)
}
