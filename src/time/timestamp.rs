//! Instants of event time.

use std::{cell::RefCell, fmt, ops, str::FromStr};

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Duration, InvalidTime, TimeParser, TimeWriter};

thread_local! {
    // Both remember the last date, which the next row nearly always shares.
    static PARSER: RefCell<TimeParser> = const { RefCell::new(TimeParser::in_zone(None)) };
    static WRITER: RefCell<TimeWriter> = RefCell::default();
}

/// An instant, in microseconds since 1970-01-01 UTC.
///
/// It reads from ISO 8601 text (UTC unless there is an offset) and prints as RFC 3339 in UTC.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Timestamp(i64);

impl Timestamp {
    /// Event times further from 1970 (about 73,000 years) are refused, so windows cannot overflow.
    pub(crate) const LIMIT: i64 = 1 << 61;

    /// The instant `micros` microseconds after 1970.
    pub const fn from_micros(micros: i64) -> Self {
        Self(micros)
    }

    /// The wall clock.
    pub fn now() -> Self {
        Self(chrono::Utc::now().timestamp_micros())
    }

    /// `None` for the engine's stand-in for NULL.
    pub(crate) fn unless_null(micros: i64) -> Option<Self> {
        (micros != super::NO_TIME).then_some(Self(micros))
    }

    /// Microseconds since 1970.
    pub const fn as_micros(self) -> i64 {
        self.0
    }
}

impl ops::Add<Duration> for Timestamp {
    type Output = Self;

    fn add(self, duration: Duration) -> Self {
        Self(self.0.saturating_add(duration.as_micros()))
    }
}

impl ops::Sub<Duration> for Timestamp {
    type Output = Self;

    fn sub(self, duration: Duration) -> Self {
        Self(self.0.saturating_sub(duration.as_micros()))
    }
}

impl FromStr for Timestamp {
    type Err = InvalidTime;

    fn from_str(text: &str) -> Result<Self, InvalidTime> {
        PARSER.with_borrow_mut(|parser| parser.parse(text.as_bytes())).map(Self).ok_or_else(|| {
            InvalidTime(format!("{text:?} is not a timestamp such as 2024-03-01T12:00:00Z"))
        })
    }
}

impl fmt::Display for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::with_capacity(32);
        TimeWriter::default().write(self.0, &mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Debug for Timestamp {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

impl Serialize for Timestamp {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        if serializer.is_human_readable() {
            let mut text = [0; 32];
            match WRITER.with_borrow_mut(|writer| writer.fill(self.0, &mut text)) {
                Some(length) => {
                    serializer.serialize_str(str::from_utf8(&text[..length]).expect("ASCII"))
                }
                None => serializer.collect_str(self),
            }
        } else {
            serializer.serialize_i64(self.0)
        }
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        if deserializer.is_human_readable() {
            deserializer.deserialize_str(FromText)
        } else {
            i64::deserialize(deserializer).map(Self)
        }
    }
}

struct FromText;

impl de::Visitor<'_> for FromText {
    type Value = Timestamp;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a timestamp such as 2024-03-01T12:00:00Z")
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Timestamp, E> {
        text.parse().map_err(E::custom)
    }
}
