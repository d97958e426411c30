//! Timestamps to and from ISO 8601 text.
//!
//! Neighbouring rows nearly always share their date, so both directions remember the last one.

use std::io::Write;

use chrono::{DateTime, NaiveDate, TimeZone};
use chrono_tz::Tz;

const SECOND: i64 = 1_000_000;
const DAY: i64 = 86_400 * SECOND;

/// Parses `2024-03-01`, optionally followed by `T` or a space, a time, and an offset.
#[derive(Clone)]
pub(crate) struct TimeParser {
    /// The zone of times that carry no offset; `None` is UTC.
    zone: Option<Tz>,
    date_text: [u8; 10],
    date_micros: i64,
}

impl Default for TimeParser {
    fn default() -> Self {
        Self::in_zone(None)
    }
}

impl TimeParser {
    pub const fn in_zone(zone: Option<Tz>) -> Self {
        Self { zone, date_text: *b"1970-01-01", date_micros: 0 }
    }

    /// Microseconds since 1970. Digits finer than a microsecond are cut off, as in Spark.
    #[inline(always)]
    pub fn parse(&mut self, text: &[u8]) -> Option<i64> {
        self.parse_full_width(text).or_else(|| self.parse_any_width(text))
    }

    /// The usual layout, `YYYY-MM-DD hh:mm:ss…`, checked a word at a time.
    #[inline(always)]
    pub(super) fn parse_full_width(&mut self, text: &[u8]) -> Option<i64> {
        let (date, rest) = text.split_first_chunk::<10>()?;
        let ([b'T' | b' ', clock @ ..], rest) = rest.split_first_chunk::<9>()? else { return None };
        if *date != self.date_text {
            self.date_micros = i64::from(parse_date(date)?) * DAY;
            self.date_text = *date;
        }
        let digits = u64::from_le_bytes(*clock) ^ u64::from_le_bytes(*b"00:00:00");
        // Each byte's headroom carries into its top bit when it is over its greatest value.
        const HEADROOM: u64 = u64::from_le_bytes([125, 118, 127, 122, 118, 127, 122, 118]);
        let pairs = digits.wrapping_mul(10).wrapping_add(digits >> 8);
        let [hour, minute, second] = [0, 24, 48].map(|shift| (pairs >> shift & 0xff) as i64);
        if (digits | digits.wrapping_add(HEADROOM)) & 0x8080_8080_8080_8080 != 0 || hour > 23 {
            return None;
        }
        let local = self.date_micros + (hour * 3600 + minute * 60 + second) * SECOND;
        let digit = |byte: u8| i64::from(byte - b'0');
        match *rest {
            [] => self.resolve(local),
            [b'Z'] => Some(local),
            [b'.', a @ b'0'..=b'9', b @ b'0'..=b'9', c @ b'0'..=b'9', ref zone @ ..]
                if matches!(zone, [] | [b'Z']) =>
            {
                let local = local + (digit(a) * 100 + digit(b) * 10 + digit(c)) * 1000;
                if zone.is_empty() { self.resolve(local) } else { Some(local) }
            }
            _ => self.finish(local, rest),
        }
    }

    #[cold]
    fn parse_any_width(&self, text: &[u8]) -> Option<i64> {
        let mut rest = text.trim_ascii();
        let mut local = i64::from(take_date(&mut rest)?) * DAY;
        if rest.is_empty() {
            return self.resolve(local);
        }
        take(&mut rest, b"Tt ")?;
        local += take_number(&mut rest, 1, 2).filter(|hour| *hour < 24)? * 3600 * SECOND;
        take(&mut rest, b":")?;
        local += take_number(&mut rest, 1, 2).filter(|minute| *minute < 60)? * 60 * SECOND;
        if take(&mut rest, b":").is_some() {
            local += take_number(&mut rest, 1, 2).filter(|second| *second < 60)? * SECOND;
        } else if let [b'.' | b',', ..] = rest {
            return None;
        }
        self.finish(local, rest)
    }

    /// Adds the fraction and applies the offset that follow the seconds.
    #[inline(never)]
    fn finish(&self, mut local: i64, mut rest: &[u8]) -> Option<i64> {
        if let [b'.' | b',', b'0'..=b'9', ..] = rest {
            rest = &rest[1..];
            let mut weights = [100_000, 10_000, 1000, 100, 10, 1].iter();
            while let [digit @ b'0'..=b'9', after @ ..] = rest {
                local += i64::from(digit - b'0') * weights.next().unwrap_or(&0);
                rest = after;
            }
        }
        match rest {
            b"" => self.resolve(local),
            b"Z" => Some(local),
            _ => Some(local - parse_offset(rest)?),
        }
    }

    #[inline]
    fn resolve(&self, local: i64) -> Option<i64> {
        match self.zone {
            None => Some(local),
            Some(zone) => local_to_utc(local, zone),
        }
    }
}

/// The instant at which clocks in `zone` show `local`. As in Spark, a repeated time is the earlier
/// instant, and a skipped time keeps the offset from before the change.
pub(crate) fn local_to_utc(local: i64, zone: Tz) -> Option<i64> {
    let earliest = |local| {
        let naive = DateTime::from_timestamp_micros(local)?.naive_utc();
        Some(zone.from_local_datetime(&naive).earliest()?.timestamp_micros())
    };
    earliest(local).or_else(|| Some(earliest(local - DAY)? + DAY))
}

/// Days since 1970 of `2024-03-01`, `2024-3-1` or `2024/03/01`.
pub(crate) fn parse_date(mut text: &[u8]) -> Option<i32> {
    take_date(&mut text).filter(|_| text.is_empty())
}

fn take_date(rest: &mut &[u8]) -> Option<i32> {
    let year = take_number(rest, 4, 4)?;
    let separator = take(rest, b"-/")?;
    let month = take_number(rest, 1, 2)?;
    take(rest, &[separator])?;
    let day = take_number(rest, 1, 2)?;
    Some(NaiveDate::from_ymd_opt(year as i32, month as u32, day as u32)?.to_epoch_days())
}

pub(crate) fn parse_offset(text: &[u8]) -> Option<i64> {
    let text = text.trim_ascii_start();
    let names: [&[u8]; 4] = [b"UTC", b"GMT", b"Z", b"z"];
    let mut rest = names.iter().find_map(|name| text.strip_prefix(*name)).unwrap_or(text);
    if rest.is_empty() && !text.is_empty() {
        return Some(0);
    }
    let sign = if take(&mut rest, b"+-")? == b'-' { -1 } else { 1 };
    let mut minutes = take_number(&mut rest, 1, 2).filter(|hours| *hours <= 18)? * 60;
    if !rest.is_empty() {
        take(&mut rest, b":");
        minutes += take_number(&mut rest, 2, 2).filter(|minutes| *minutes < 60)?;
    }
    rest.is_empty().then_some(sign * minutes * 60 * SECOND)
}

fn take(rest: &mut &[u8], any_of: &[u8]) -> Option<u8> {
    let (first, after) = rest.split_first().filter(|(first, _)| any_of.contains(first))?;
    *rest = after;
    Some(*first)
}

pub(super) fn take_number(rest: &mut &[u8], fewest: usize, most: usize) -> Option<i64> {
    let count = rest.iter().take(most).take_while(|byte| byte.is_ascii_digit()).count();
    let (digits, after) = rest.split_at(count);
    *rest = after;
    (count >= fewest).then(|| digits.iter().fold(0, |n, digit| n * 10 + i64::from(digit - b'0')))
}

/// Writes RFC 3339 in UTC, with a fraction of 0, 3 or 6 digits.
#[derive(Clone)]
pub(crate) struct TimeWriter {
    midnight: i64,
    template: [u8; 32],
}

impl Default for TimeWriter {
    fn default() -> Self {
        Self { midnight: 0, template: *b"1970-01-01T00:00:00.000000Z     " }
    }
}

impl TimeWriter {
    pub fn write(&mut self, micros: i64, out: &mut Vec<u8>) {
        let mut text = [0; 32];
        match self.fill(micros, &mut text) {
            Some(length) => out.extend_from_slice(&text[..length]),
            None => write_distant(micros, out),
        }
    }

    /// Returns the length of the text, or `None` if the year does not have four digits.
    #[inline(always)]
    pub fn fill(&mut self, micros: i64, text: &mut [u8; 32]) -> Option<usize> {
        if micros.wrapping_sub(self.midnight) as u64 >= DAY as u64 && !self.move_to_day_of(micros) {
            return None;
        }
        let of_day = (micros - self.midnight) as u64;
        let (second, fraction) = ((of_day / 1_000_000) as u32, (of_day % 1_000_000) as u32);
        *text = self.template;
        let fields = u64::from(second / 3600)
            | u64::from(second / 60 % 60) << 24
            | u64::from(second % 60) << 48;
        let tens = (fields * 103) >> 10 & 0x000f_0000_0f00_000f;
        let clock = tens | (fields - tens * 10) << 8 | u64::from_le_bytes(*b"00:00:00");
        text[11..19].copy_from_slice(&clock.to_le_bytes());
        let three_digits = |n: u32| [n / 100, n / 10 % 10, n % 10].map(|digit| b'0' + digit as u8);
        let mut end = 19;
        if fraction != 0 {
            text[20..23].copy_from_slice(&three_digits(fraction / 1000));
            end = 23;
            if fraction % 1000 != 0 {
                text[23..26].copy_from_slice(&three_digits(fraction % 1000));
                end = 26;
            }
        }
        text[end] = b'Z';
        Some(end + 1)
    }

    /// False if the year does not have four digits.
    fn move_to_day_of(&mut self, micros: i64) -> bool {
        let day = micros.div_euclid(DAY);
        let date = NaiveDate::from_epoch_days(day as i32).map(|date| date.to_string());
        let Some(date) = date.filter(|date| date.len() == 10) else { return false };
        self.template[..10].copy_from_slice(date.as_bytes());
        self.midnight = day * DAY;
        true
    }
}

#[cold]
fn write_distant(micros: i64, out: &mut Vec<u8>) {
    // Writing to a vector cannot fail.
    let _ = match DateTime::from_timestamp_micros(micros) {
        Some(time) => write!(out, "{time:?}"),
        None => write!(out, "{micros}"),
    };
}

#[cfg(test)]
mod tests {
    use chrono::SecondsFormat;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn agrees_with_chrono_in_both_directions() {
        let mut rng = StdRng::seed_from_u64(1);
        let (mut parser, mut writer) = (TimeParser::default(), TimeWriter::default());
        for _ in 0..20_000 {
            let unit = [1, 1000, SECOND][rng.random_range(0..3)];
            let micros = rng.random_range(-60_000_000_000 * SECOND..250_000_000_000 * SECOND);
            let micros = micros / unit * unit;
            let time = DateTime::from_timestamp_micros(micros).unwrap();
            let mut text = Vec::new();
            writer.write(micros, &mut text);
            assert_eq!(text, time.to_rfc3339_opts(SecondsFormat::AutoSi, true).as_bytes());
            assert_eq!(parser.parse(&text), Some(micros));

            let damaged = rng.random_range(0..text.len());
            text[damaged] = rng.random();
            assert_eq!(parser.parse(&text), parser.parse_any_width(&text), "{text:?}");
        }
    }

    #[test]
    fn reads_the_forms_that_logs_use() {
        let parse = |text: &str| TimeParser::default().parse(text.as_bytes());
        let noon = parse("2024-03-01T12:00:00Z").unwrap();
        for text in [
            "2024-03-01 12:00",
            " 2024/3/1 12:00:00 ",
            "2024-03-01T14:00:00+02:00",
            "2024-03-01 07:00:00.0000009 -0500",
            "2024-03-01 12:00:00,000 UTC",
        ] {
            assert_eq!(parse(text), Some(noon), "{text}");
        }
        for text in ["2023-02-29", "2024-03-01 24:00:00", "01/03/2024", "1709294400", ""] {
            assert_eq!(parse(text), None, "{text}");
        }
    }

    #[test]
    fn local_times_cross_daylight_saving_changes() {
        let mut local = TimeParser::in_zone(Some(chrono_tz::America::New_York));
        let mut utc = TimeParser::default();
        assert_eq!(local.parse(b"2024-03-10 02:30:00"), utc.parse(b"2024-03-10 07:30:00"));
        assert_eq!(local.parse(b"2024-11-03 01:30:00"), utc.parse(b"2024-11-03 05:30:00"));
    }
}
