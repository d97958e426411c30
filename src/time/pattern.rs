//! Spark's datetime patterns, such as `dd/MM/yyyy HH:mm`, in English.

use std::{fmt::Write, iter::Peekable, str::Chars, str::FromStr};

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, Timelike};
use chrono_tz::Tz;

use super::text::{parse_offset, take_number};
use super::{InvalidTime, local_to_utc, parse_zone};

#[rustfmt::skip]
const MONTHS: [&str; 12] = [
    "January", "February", "March", "April", "May", "June", "July", "August", "September",
    "October", "November", "December",
];
const WEEKDAYS: [&str; 7] =
    ["Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday"];
const HALF_DAYS: [&str; 2] = ["AM", "PM"];

/// A layout of timestamps, to read and to write.
#[derive(Clone, Debug)]
pub(crate) struct Pattern(Vec<Item>);

#[derive(Clone, Debug)]
enum Item {
    Literal(char),
    /// A pattern letter, and how many times it is repeated.
    Field(char, usize),
    Optional(Vec<Item>),
}

impl FromStr for Pattern {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        take_items(&mut text.chars().peekable(), 0)
            .map(Self)
            .map_err(|why| InvalidTime(format!("'{text}' is not a datetime pattern: {why}")))
    }
}

fn take_items(text: &mut Peekable<Chars>, depth: usize) -> Result<Vec<Item>, String> {
    let mut items = Vec::new();
    while let Some(next) = text.next() {
        match next {
            '[' if depth < 8 => items.push(Item::Optional(take_items(text, depth + 1)?)),
            ']' if depth > 0 => break,
            '[' | ']' => return Err("its brackets do not pair up".to_owned()),
            '%' if text.peek().is_some_and(char::is_ascii_alphabetic) => {
                return Err("it is in the style of strftime".to_owned());
            }
            '\'' if text.next_if_eq(&'\'').is_some() => items.push(Item::Literal('\'')),
            '\'' => loop {
                let quoted = text.next().ok_or("a quote is not closed")?;
                if quoted == '\'' && text.next_if_eq(&'\'').is_none() {
                    break;
                }
                items.push(Item::Literal(quoted));
            },
            letter if letter.is_ascii_alphabetic() => {
                let count = 1 + std::iter::from_fn(|| text.next_if_eq(&letter)).count();
                check_field(letter, count)?;
                items.push(Item::Field(letter, count));
            }
            other => items.push(Item::Literal(other)),
        }
    }
    Ok(items)
}

fn check_field(letter: char, count: usize) -> Result<(), String> {
    let most = match letter {
        'a' => 1,
        'd' | 'H' | 'h' | 'K' | 'k' | 'm' | 's' | 'Q' | 'q' | 'V' => 2,
        'D' | 'X' | 'x' | 'z' => 3,
        'M' | 'L' | 'E' => 4,
        'Z' => 5,
        'y' => 6,
        'S' => 9,
        'Y' => return Err("the year is yyyy, in lower case".to_owned()),
        _ => return Err(format!("to mean the letter {letter} itself, put it in single quotes")),
    };
    if count > most { Err(format!("{letter} is repeated too often")) } else { Ok(()) }
}

impl Pattern {
    /// Microseconds since 1970. `zone` applies if the text names none; `None` is UTC.
    pub fn parse(&self, text: &[u8], zone: Option<Tz>) -> Option<i64> {
        let mut fields = Fields { year: 1970, month: 1, day: 1, zone, ..Fields::default() };
        let mut rest = text;
        fields.read(&self.0, &mut rest).filter(|()| rest.is_empty())?;
        fields.instant()
    }

    /// The instant as clocks in UTC show it, or `None` if it is beyond the calendar.
    pub fn format(&self, micros: i64) -> Option<String> {
        let mut text = String::new();
        write_items(&self.0, DateTime::from_timestamp_micros(micros)?.naive_utc(), &mut text);
        Some(text)
    }
}

#[derive(Clone, Copy, Default)]
struct Fields {
    year: i64,
    month: i64,
    day: i64,
    day_of_year: Option<i64>,
    hour: i64,
    afternoon: bool,
    minute: i64,
    second: i64,
    micros: i64,
    offset: Option<i64>,
    zone: Option<Tz>,
}

impl Fields {
    fn read(&mut self, items: &[Item], rest: &mut &[u8]) -> Option<()> {
        for item in items {
            match item {
                Item::Literal(literal) => {
                    take_name(rest, [&*literal.encode_utf8(&mut [0; 4])])?;
                }
                Item::Field(letter, count) => self.read_field(*letter, *count, rest)?,
                Item::Optional(items) => {
                    let before = (*self, *rest);
                    if self.read(items, rest).is_none() {
                        (*self, *rest) = before;
                    }
                }
            }
        }
        Some(())
    }

    fn read_field(&mut self, letter: char, count: usize, rest: &mut &[u8]) -> Option<()> {
        let mut within = |low, high| {
            take_number(rest, count, count.max(2)).filter(|number| (low..=high).contains(number))
        };
        match letter {
            'y' if count == 2 => self.year = 2000 + within(0, 99)?,
            'y' => self.year = take_number(rest, count, count.max(4))?,
            'M' | 'L' if count <= 2 => self.month = within(1, 12)?,
            'M' | 'L' => self.month = 1 + take_name(rest, MONTHS.map(|m| shorten(m, count)))?,
            'd' => self.day = within(1, 31)?,
            'D' => self.day_of_year = Some(take_number(rest, count, 3)?),
            'E' => _ = take_name(rest, WEEKDAYS.map(|day| shorten(day, count)))?,
            'Q' | 'q' => self.month = within(1, 4)? * 3 - 2,
            'a' => self.afternoon = take_name(rest, HALF_DAYS)? == 1,
            'H' => self.hour = within(0, 23)?,
            'k' => self.hour = within(1, 24)? % 24,
            'K' => self.hour = within(0, 11)?,
            'h' => self.hour = within(1, 12)? % 12,
            'm' => self.minute = within(0, 59)?,
            's' => self.second = within(0, 59)?,
            'S' => {
                let before = rest.len();
                let fraction = take_number(rest, 1, count)?;
                self.micros = fraction * 1_000_000 / 10i64.pow((before - rest.len()) as u32);
            }
            _ => self.read_zone(rest)?,
        }
        Some(())
    }

    fn read_zone(&mut self, rest: &mut &[u8]) -> Option<()> {
        let in_name = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-:/_".contains(byte);
        let (name, after) = rest.split_at(rest.iter().take_while(in_name).count());
        *rest = after;
        self.offset = parse_offset(name);
        if self.offset.is_none() {
            self.zone = Some(parse_zone(str::from_utf8(name).ok()?).ok()?);
        }
        Some(())
    }

    fn instant(&self) -> Option<i64> {
        let date = match self.day_of_year {
            Some(day) => NaiveDate::from_yo_opt(self.year as i32, day as u32),
            None => NaiveDate::from_ymd_opt(self.year as i32, self.month as u32, self.day as u32),
        }?;
        let hour = if self.afternoon { self.hour % 12 + 12 } else { self.hour };
        let time = date.and_hms_opt(hour as u32, self.minute as u32, self.second as u32)?;
        let local = time.and_utc().timestamp_micros() + self.micros;
        match (self.offset, self.zone) {
            (None, Some(zone)) => local_to_utc(local, zone),
            (offset, _) => Some(local - offset.unwrap_or(0)),
        }
    }
}

/// Takes whichever of `names` comes next, in any letter case, and gives its position.
fn take_name<const N: usize>(rest: &mut &[u8], names: [&str; N]) -> Option<i64> {
    let comes_next = |name: &&str| {
        rest.get(..name.len()).is_some_and(|next| next.eq_ignore_ascii_case(name.as_bytes()))
    };
    let position = names.iter().position(comes_next)?;
    *rest = &rest[names[position].len()..];
    Some(position as i64)
}

/// Four pattern letters stand for a whole name, and fewer for its abbreviation.
fn shorten(name: &str, count: usize) -> &str {
    if count < 4 { &name[..3] } else { name }
}

fn write_items(items: &[Item], time: NaiveDateTime, out: &mut String) {
    for item in items {
        match item {
            Item::Literal(literal) => out.push(*literal),
            Item::Field(letter, count) => write_field(*letter, *count, time, out),
            Item::Optional(items) => write_items(items, time, out),
        }
    }
}

fn write_field(letter: char, count: usize, time: NaiveDateTime, out: &mut String) {
    let number: i64 = match (letter, count) {
        ('y', 2) => time.year().rem_euclid(100).into(),
        ('y', _) => time.year().into(),
        ('M' | 'L', 1 | 2) => time.month().into(),
        ('d', _) => time.day().into(),
        ('D', _) => time.ordinal().into(),
        ('Q' | 'q', _) => time.quarter().into(),
        ('H', _) => time.hour().into(),
        ('k', _) => ((time.hour() + 23) % 24 + 1).into(),
        ('K', _) => (time.hour() % 12).into(),
        ('h', _) => time.hour12().1.into(),
        ('m', _) => time.minute().into(),
        ('s', _) => time.second().into(),
        ('S', _) => (time.nanosecond() / 10u32.pow(9 - count as u32)).into(),
        _ => return out.push_str(field_name(letter, count, time)),
    };
    // Writing to a string cannot fail.
    let _ = write!(out, "{number:0count$}");
}

fn field_name(letter: char, count: usize, time: NaiveDateTime) -> &'static str {
    match (letter, count) {
        ('M' | 'L', _) => shorten(MONTHS[time.month0() as usize], count),
        ('E', _) => shorten(WEEKDAYS[time.weekday().num_days_from_monday() as usize], count),
        ('a', _) => HALF_DAYS[usize::from(time.hour12().0)],
        ('X', _) | ('Z', 5) => "Z",
        ('Z', 4) => "GMT",
        ('x', 1) => "+00",
        ('x', 3) => "+00:00",
        ('x' | 'Z', _) => "+0000",
        _ => "UTC",
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::time::Timestamp;

    fn parse(pattern: &str, text: &str) -> Option<String> {
        let micros = pattern.parse::<Pattern>().unwrap().parse(text.as_bytes(), None)?;
        Some(Timestamp::from_micros(micros).to_string())
    }

    #[test]
    fn reads_common_layouts() {
        for (pattern, text, expected) in [
            ("dd/MM/yyyy HH:mm", "01/03/2024 13:05", "2024-03-01T13:05:00Z"),
            ("M/d/yy h:mm a", "3/1/24 12:05 am", "2024-03-01T00:05:00Z"),
            ("dd/MMM/yyyy:HH:mm:ss Z", "01/Mar/2024:13:05:09 -0700", "2024-03-01T20:05:09Z"),
            ("yyyyMMddHHmmssSSS", "20240301130509120", "2024-03-01T13:05:09.120Z"),
            ("yyyy-MM-dd['T'HH:mm:ss.SSS]", "2024-03-01", "2024-03-01T00:00:00Z"),
            ("yyyy-DDD HH VV", "2024-061 01 Europe/Paris", "2024-03-01T00:00:00Z"),
        ] {
            assert_eq!(parse(pattern, text).as_deref(), Some(expected), "{pattern}");
        }
        for text in ["30/02/2024", "1/03/2024", "01/03/2024 ", "01/13/2024", ""] {
            assert_eq!(parse("dd/MM/yyyy", text), None, "{text}");
        }
    }

    #[test]
    fn writes_names_and_padded_numbers() {
        let time: Timestamp = "2024-03-01T00:05:09.012345Z".parse().unwrap();
        let pattern: Pattern = "EEEE d MMM yy, hh 'o''clock' a k ss.SSS XXX".parse().unwrap();
        let text = pattern.format(time.as_micros()).unwrap();
        assert_eq!(text, "Friday 1 Mar 24, 12 o'clock AM 24 09.012 Z");
    }

    #[test]
    fn refuses_other_dialects() {
        for pattern in ["%Y-%m-%d", "YYYY-MM-dd", "yyyy-MM-ddTHH", "HH 'h", "ddd", "]"] {
            assert!(pattern.parse::<Pattern>().is_err(), "{pattern}");
        }
    }
}
