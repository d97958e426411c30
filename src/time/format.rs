//! How a table spells its timestamps.

use chrono_tz::Tz;

use super::TimeParser;

/// A layout, and the zone of times that carry no offset. The default is ISO 8601 in UTC.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeFormat {
    zone: Option<Tz>,
}

impl TimeFormat {
    /// The parser for ISO 8601, if that is the layout. Readers use it directly, for speed.
    pub fn iso(&self) -> Option<TimeParser> {
        Some(TimeParser::in_zone(self.zone))
    }

    /// Microseconds since 1970.
    pub fn parse(&self, text: &[u8]) -> Option<i64> {
        self.iso()?.parse(text)
    }
}
