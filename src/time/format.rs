//! How a table spells its timestamps.

use chrono_tz::{TZ_VARIANTS, Tz};

use super::{InvalidTime, Pattern, TimeParser, parse_offset};

/// A layout, and the zone of times that carry no offset. The default is ISO 8601 in UTC.
#[derive(Clone, Debug, Default)]
pub(crate) struct TimeFormat {
    layout: Layout,
    zone: Option<Tz>,
}

#[derive(Clone, Debug, Default)]
enum Layout {
    #[default]
    Iso,
    /// A count since 1970 of units this many nanoseconds long.
    Epoch(i128),
    Pattern(Pattern),
}

impl TimeFormat {
    /// Takes a Spark pattern, or `epoch_seconds`, `epoch_millis`, `epoch_micros` or `epoch_nanos`.
    pub fn set_layout(&mut self, layout: &str) -> Result<(), InvalidTime> {
        self.layout = match layout.to_ascii_lowercase().as_str() {
            "epoch_seconds" => Layout::Epoch(1_000_000_000),
            "epoch_millis" => Layout::Epoch(1_000_000),
            "epoch_micros" => Layout::Epoch(1000),
            "epoch_nanos" => Layout::Epoch(1),
            _ => Layout::Pattern(layout.parse()?),
        };
        Ok(())
    }

    pub fn set_zone(&mut self, name: &str) -> Result<(), InvalidTime> {
        self.zone = Some(parse_zone(name)?).filter(|zone| *zone != Tz::UTC);
        Ok(())
    }

    /// `None` is UTC.
    pub fn zone(&self) -> Option<Tz> {
        self.zone
    }

    pub fn is_epoch(&self) -> bool {
        matches!(self.layout, Layout::Epoch(_))
    }

    /// Whether `text` has no offset of its own, so that its instant depends on the zone.
    pub fn is_local(&self, text: &[u8]) -> bool {
        self.parse_in(text, None) != self.parse_in(text, Some(Tz::Etc__GMTPlus1))
    }

    /// The parser for ISO 8601, if that is the layout. Readers use it directly, for speed.
    pub fn iso(&self) -> Option<TimeParser> {
        matches!(self.layout, Layout::Iso).then(|| TimeParser::in_zone(self.zone))
    }

    /// For an epoch in whole microseconds or a coarser unit.
    pub fn micros_per_unit(&self) -> Option<i64> {
        let Layout::Epoch(nanos) = self.layout else { return None };
        Some((nanos / 1000) as i64).filter(|&micros| micros > 0)
    }

    /// Microseconds since 1970.
    pub fn parse(&self, text: &[u8]) -> Option<i64> {
        self.parse_in(text, self.zone)
    }

    fn parse_in(&self, text: &[u8], zone: Option<Tz>) -> Option<i64> {
        match &self.layout {
            Layout::Iso => TimeParser::in_zone(zone).parse(text),
            Layout::Epoch(unit) => parse_epoch(text, *unit),
            Layout::Pattern(pattern) => pattern.parse(text.trim_ascii(), zone),
        }
    }
}

/// A name from the time zone database in any letter case, or an offset of whole hours.
pub(crate) fn parse_zone(name: &str) -> Result<Tz, InvalidTime> {
    let by_offset = || {
        const HOUR: i64 = 3_600_000_000;
        let offset = parse_offset(name.as_bytes()).filter(|o| o % HOUR == 0)?;
        // The database counts these zones westward.
        format!("Etc/GMT{:+}", -offset / HOUR).parse().ok()
    };
    let by_name = || TZ_VARIANTS.into_iter().find(|zone| zone.name().eq_ignore_ascii_case(name));
    name.parse().ok().or_else(by_offset).or_else(by_name).ok_or_else(|| {
        InvalidTime(format!("'{name}' is not a time zone such as 'Europe/Paris' or 'UTC'"))
    })
}

/// The count may have a fraction, as in `1709294400.25`.
fn parse_epoch(text: &[u8], unit_nanos: i128) -> Option<i64> {
    let text = str::from_utf8(text.trim_ascii()).ok()?;
    let (whole, fraction) = text.split_once('.').unwrap_or((text, ""));
    let mut nanos = i128::from(whole.parse::<i64>().ok()?) * unit_nanos;
    let mut weight = if whole.starts_with('-') { -unit_nanos } else { unit_nanos };
    for digit in fraction.chars() {
        weight /= 10;
        nanos += i128::from(digit.to_digit(10)?) * weight;
    }
    nanos.div_euclid(1000).try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_layout_reads_the_same_instant() {
        for (layout, zone, text) in [
            ("epoch_seconds", "Asia/Tokyo", "1709294400.25"),
            ("epoch_millis", "UTC", " 1709294400250"),
            ("epoch_micros", "UTC", "1709294400250000"),
            ("epoch_nanos", "UTC", "1709294400250000999"),
            ("dd.MM.yyyy HH:mm:ss.SS", "europe/paris", "01.03.2024 13:00:00.25"),
            ("dd.MM.yyyy HH:mm:ss.SS", "-05:00", "01.03.2024 07:00:00.25"),
        ] {
            let mut format = TimeFormat::default();
            format.set_layout(layout).unwrap();
            format.set_zone(zone).unwrap();
            assert_eq!(format.parse(text.as_bytes()), Some(1_709_294_400_250_000), "{layout}");
            assert_eq!(format.parse(b"soon"), None);
        }
    }
}
