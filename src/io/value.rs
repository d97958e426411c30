//! Numbers and booleans from text, for readers and for `CAST`. Spaces around a value are ignored.

/// A whole number with an optional sign.
pub(crate) fn parse_integer(text: &[u8]) -> Option<i64> {
    str::from_utf8(text.trim_ascii()).ok()?.parse().ok()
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
