//! A block of text cut into rows and columns: what the readers hand to the converters.

use std::sync::Arc;

use super::text::{BlockText, PADDING};
use super::value::parse_saved_integer;
use crate::runtime::BadRecord;

/// One byte separates each cell from the next. All of the text is UTF-8.
pub(crate) struct Grid {
    /// `None` if the cells lie in the block's own buffer.
    pub rewritten: Option<Vec<u8>>,
    /// Where each cell starts, row by row, and where one more would.
    pub starts: Vec<u32>,
    pub width: usize,
    pub trim: Trim,
}

/// What surrounds a cell's value.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trim {
    Nothing,
    /// Perhaps quotes, and perhaps a carriage return after it.
    Csv,
    /// Quotes around a string, so that an empty one is not NULL.
    Json,
}

impl Grid {
    pub fn rows(&self) -> usize {
        (self.starts.len() - 1) / self.width
    }

    /// Of a grid that has its own text.
    pub fn column(&self, column: usize) -> CellColumn<'_> {
        CellColumn { buffer: self.rewritten.as_deref().unwrap_or_default(), grid: self, column }
    }

    pub fn rewriting(width: usize, trim: Trim, capacity: usize) -> GridBuilder {
        GridBuilder { text: Vec::with_capacity(capacity + PADDING), starts: vec![0], width, trim }
    }
}

pub(crate) struct GridBuilder {
    pub text: Vec<u8>,
    starts: Vec<u32>,
    width: usize,
    trim: Trim,
}

impl GridBuilder {
    /// Ends the cell that has been appended to `text`.
    #[inline]
    pub fn end_cell(&mut self) {
        self.text.push(b',');
        self.starts.push(self.text.len() as u32);
    }

    pub fn rows(&self) -> usize {
        (self.starts.len() - 1) / self.width
    }

    /// Takes back the cells of a row that is not complete.
    pub fn drop_row(&mut self) {
        self.starts.truncate(self.rows() * self.width + 1);
        self.text.truncate(self.starts[self.starts.len() - 1] as usize);
    }

    pub fn finish(mut self) -> Grid {
        self.text.extend([0; PADDING]);
        Grid { rewritten: Some(self.text), starts: self.starts, width: self.width, trim: self.trim }
    }
}

pub(crate) struct Cells {
    pub(super) grid: Grid,
    /// Records that gave no row.
    pub bad: Vec<BadRecord>,
    pub text: Arc<BlockText>,
}

/// A value's text.
#[derive(Clone, Copy)]
pub(crate) struct Cell<'a> {
    /// The value, and at least 32 bytes after it.
    pub padded: &'a [u8],
    pub length: usize,
}

impl<'a> Cell<'a> {
    #[inline]
    pub fn bytes(self) -> &'a [u8] {
        &self.padded[..self.length]
    }

    /// The value as a whole number. Up to 16 digits are read a word at a time, with no branch on
    /// how many there are.
    #[inline(always)]
    pub fn integer(self) -> Option<i64> {
        let word =
            |at: usize| self.padded[at..].first_chunk().copied().map_or(0, u64::from_le_bytes);
        let is_negative = self.padded[0] == b'-';
        let (sign, count) =
            (usize::from(is_negative), self.length.wrapping_sub(is_negative.into()));
        let leading = |word: u64, count: usize| {
            let (number, are_digits) = digits((word ^ 0x3030_3030_3030_3030) << (64 - 8 * count));
            are_digits.then_some(i64::from(number))
        };
        let magnitude = match count {
            1..=8 => leading(word(sign), count),
            9..=16 => leading(word(sign), count - 8)
                .zip(leading(word(self.length - 8), 8))
                .map(|(high, low)| high * 100_000_000 + low),
            _ => None,
        };
        magnitude
            .map(|n| if is_negative { -n } else { n })
            .or_else(|| parse_saved_integer(self.bytes()))
    }
}

/// The number whose digits are the bytes of `values`, and whether those are all below ten.
#[inline(always)]
pub(super) fn digits(values: u64) -> (u32, bool) {
    let are_digits =
        (values | values.wrapping_add(0x7676_7676_7676_7676)) & 0x8080_8080_8080_8080 == 0;
    let pairs =
        (values << 3).wrapping_add(values << 1).wrapping_add(values >> 8) & 0x00ff_00ff_00ff_00ff;
    let four = |pairs: u64| ((pairs & 0xffff_ffff) * (100 << 16 | 1)) >> 16 & 0xffff;
    ((four(pairs) * 10_000 + four(pairs >> 32)) as u32, are_digits)
}

impl Cells {
    pub fn rows(&self) -> usize {
        self.grid.rows()
    }

    /// All the cells, and what separates them.
    pub fn as_str(&self) -> &str {
        let end = self.grid.starts[self.grid.starts.len() - 1] as usize;
        let text = &self.column(0).buffer[..end];
        simdutf8::basic::from_utf8(text)
            .unwrap_or_else(|_| text.utf8_chunks().next().map_or("", |it| it.valid()))
    }

    pub fn get(&self, row: usize, column: usize) -> Option<Cell<'_>> {
        self.column(column).get(row)
    }

    #[inline]
    pub fn column(&self, column: usize) -> CellColumn<'_> {
        let lines = &self.text.lines;
        let buffer = self.grid.rewritten.as_deref().unwrap_or(&lines.buffer[lines.text.start..]);
        CellColumn { buffer, grid: &self.grid, column }
    }
}

/// One column of a grid. A cell is `None` for NULL.
#[derive(Clone, Copy)]
pub(crate) struct CellColumn<'a> {
    buffer: &'a [u8],
    grid: &'a Grid,
    column: usize,
}

impl<'a> CellColumn<'a> {
    pub fn rows(self) -> usize {
        self.grid.rows()
    }

    /// Whether the cell is a JSON value that is not in quotes.
    pub fn is_bare_json(self, row: usize) -> bool {
        let start = self.grid.starts[row * self.grid.width + self.column];
        self.grid.trim == Trim::Json && self.buffer[start as usize] != b'"'
    }

    /// Sets each row's slot from the row and its cell.
    #[inline(always)]
    pub fn fill<T>(self, slots: &mut [T], mut value: impl FnMut(usize, Option<Cell>) -> T) {
        let (buffer, &Grid { ref starts, width, trim, .. }) = (self.buffer, self.grid);
        let (starts, mut at) = (&starts[..], self.column);
        for (row, slot) in slots.iter_mut().enumerate() {
            let bounds = &starts[at..at + 2];
            *slot = value(row, cell(buffer, bounds[0] as usize, bounds[1] as usize - 1, trim));
            at += width;
        }
    }

    /// The text that [`Self::each_span`] points into.
    pub(super) fn buffer(self) -> &'a [u8] {
        self.buffer
    }

    /// For up to `N` rows from `first`, passes on the row's place among them, and where its value
    /// starts and ends.
    #[inline(always)]
    pub(super) fn each_span<const N: usize>(
        self,
        first: usize,
        mut visit: impl FnMut(usize, usize, usize),
    ) {
        let (buffer, &Grid { ref starts, width, trim, .. }) = (self.buffer, self.grid);
        let starts = &starts[first * width + self.column..];
        let span = |at: usize| {
            let bounds = &starts[at * width..at * width + 2];
            (bounds[0] as usize, bounds[1] as usize - 1)
        };
        let rows = 0..N.min(self.rows() - first);
        if trim == Trim::Nothing {
            for at in rows {
                let (start, end) = span(at);
                visit(at, start, end);
            }
        } else {
            for at in rows {
                let (start, end) = span(at);
                let (start, end) = trimmed(buffer, start, end);
                visit(at, start, end);
            }
        }
    }

    #[inline(always)]
    pub fn get(self, row: usize) -> Option<Cell<'a>> {
        let bounds = &self.grid.starts[row * self.grid.width + self.column..][..2];
        cell(self.buffer, bounds[0] as usize, bounds[1] as usize - 1, self.grid.trim)
    }
}

/// Without quotes around it, or a carriage return after it.
#[inline(always)]
fn trimmed(buffer: &[u8], start: usize, end: usize) -> (usize, usize) {
    if start == end {
        return (start, end);
    }
    let quotes = usize::from(buffer[start] == b'"');
    (start + quotes, end - quotes - usize::from(buffer[end - 1] == b'\r'))
}

#[inline(always)]
pub(super) fn cell(buffer: &[u8], outer: usize, end: usize, trim: Trim) -> Option<Cell<'_>> {
    let (start, end) =
        if trim == Trim::Nothing { (outer, end) } else { trimmed(buffer, outer, end) };
    let is_string = trim == Trim::Json && start > outer;
    (start < end || is_string).then(|| Cell { padded: &buffer[start..], length: end - start })
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn integers_agree_with_the_standard_library() {
        let mut rng = StdRng::seed_from_u64(6);
        for _ in 0..50_000 {
            let mut padded =
                (rng.random::<i64>() >> rng.random_range(0..64)).to_string().into_bytes();
            let length = padded.len();
            if rng.random_ratio(1, 3) {
                padded[rng.random_range(0..length)] = rng.random();
            }
            padded.extend([b'7'; 32]);
            let cell = Cell { padded: &padded, length };
            assert_eq!(cell.integer(), parse_saved_integer(cell.bytes()), "{:?}", cell.bytes());
        }
    }
}
