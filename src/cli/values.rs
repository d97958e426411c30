//! Reads the values of flags that several commands share. Each error says what is allowed.

use std::str::FromStr;

use crate::WatermarkOverride;
use crate::time::Duration;

pub fn count<T: FromStr + From<u8> + PartialOrd>(text: &str) -> Result<T, &'static str> {
    text.parse().ok().filter(|count| *count >= T::from(1)).ok_or("write a whole number, from 1 up")
}

pub fn whole_number(text: &str) -> Result<u64, &'static str> {
    text.parse().map_err(|_| "write a whole number, from 0 up")
}

/// The job checks the range.
pub fn rate(text: &str) -> Result<f64, &'static str> {
    text.parse().map_err(|_| "write a number of rows a second, such as 100000")
}

pub fn duration(text: &str) -> Result<Duration, String> {
    match text.parse::<Duration>() {
        Ok(duration) if duration.as_micros() < 0 => {
            Err("write a length of time that is not negative".to_owned())
        }
        parsed => parsed.map_err(|error| error.to_string()),
    }
}

pub fn watermark(text: &str) -> Result<WatermarkOverride, String> {
    if text == "exact" {
        return Ok(WatermarkOverride::Exact);
    }
    duration(text).map(WatermarkOverride::Delay).map_err(|error| format!("{error}, or exact"))
}

/// As a flag takes it, such as `1h30m`.
pub fn short_duration(duration: Duration) -> String {
    let units = [
        ("d", 86_400_000_000),
        ("h", 3_600_000_000),
        ("m", 60_000_000),
        ("s", 1_000_000),
        ("ms", 1000),
        ("us", 1),
    ];
    let (mut text, mut rest) = (String::new(), duration.as_micros());
    for (name, length) in units {
        if rest >= length {
            text += &format!("{}{name}", rest / length);
            rest %= length;
        }
    }
    if text.is_empty() { "0s".to_owned() } else { text }
}
