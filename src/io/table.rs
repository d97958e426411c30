//! Aligned columns, for people. Workers format the cells, and the sink pads them.

use unicode_width::UnicodeWidthStr;

use super::{Destination, Encoded, Encoding};
use crate::runtime::{Error, Sink};

pub(crate) const CELL_END: u8 = 0x1f;
/// Starts the header of a column of numbers.
pub(crate) const RIGHT_ALIGNED: u8 = 0x1e;
/// One long value does not push every other row apart.
const WIDEST_PADDING: usize = 100;

/// Control characters are escaped, so that data cannot move the cursor or restyle a terminal.
pub(crate) fn write_cell(text: &str, out: &mut Vec<u8>) {
    for piece in text.split_inclusive(char::is_control) {
        let plain = piece.trim_end_matches(char::is_control);
        out.extend_from_slice(plain.as_bytes());
        out.extend(piece[plain.len()..].escape_default().map(|ascii| ascii as u8));
    }
}

pub(crate) fn sink(destination: Destination) -> Box<dyn Sink> {
    Box::new(Encoded { encoding: Alignment::default(), out: destination.into_sink("txt") })
}

#[derive(Default)]
struct Alignment {
    /// They only grow, and the header is repeated when they do.
    widths: Vec<usize>,
}

impl Alignment {
    fn align(&mut self, header: &[u8], pieces: &[&[u8]]) -> String {
        let (header, rows) = (String::from_utf8_lossy(header), pieces.concat());
        let (header, rows) = (header.trim_end_matches('\n'), String::from_utf8_lossy(&rows));
        let is_right: Vec<bool> = header
            .split(char::from(CELL_END))
            .map(|name| name.starts_with(char::from(RIGHT_ALIGNED)))
            .collect();
        let before = self.widths.clone();
        self.widths.resize(is_right.len(), 0);
        for line in rows.lines().chain([header]) {
            for (width, cell) in self.widths.iter_mut().zip(cells(line)) {
                *width = cell.width().min(WIDEST_PADDING).max(*width);
            }
        }

        let mut table = String::new();
        let rule: Vec<String> = self.widths.iter().map(|&width| "-".repeat(width)).collect();
        let rule = rule.join(&char::from(CELL_END).to_string());
        let top = (self.widths != before).then_some([header, &rule]).into_iter().flatten();
        for line in top.chain(rows.lines()) {
            for (column, cell) in cells(line).enumerate() {
                let padding = " ".repeat(self.widths[column].saturating_sub(cell.width()));
                let is_last = column + 1 == is_right.len();
                table.extend(match (is_right[column], is_last) {
                    (true, _) => [&padding, cell],
                    (false, false) => [cell, &padding],
                    (false, true) => [cell, ""],
                });
                table.push_str(if is_last { "\n" } else { "  " });
            }
        }
        table
    }
}

fn cells(line: &str) -> impl Iterator<Item = &str> {
    line.split(char::from(CELL_END)).map(|cell| cell.trim_start_matches(char::from(RIGHT_ALIGNED)))
}

impl Encoding for Alignment {
    fn write(
        &mut self,
        out: &mut dyn Sink,
        batch: u64,
        header: &[u8],
        pieces: &[&[u8]],
    ) -> Result<(), Error> {
        out.write(batch, &[], &[self.align(header, pieces).as_bytes()])
    }

    fn replace(
        &mut self,
        out: &mut dyn Sink,
        batch: u64,
        header: &[u8],
        pieces: &[&[u8]],
    ) -> Result<(), Error> {
        self.widths.clear();
        out.replace(batch, &[], &[self.align(header, pieces).as_bytes()])
    }

    fn finish(&mut self, out: &mut dyn Sink, header: &[u8]) -> Result<(), Error> {
        if self.widths.is_empty() { self.write(out, 0, header, &[]) } else { Ok(()) }
    }
}
