//! Reads any CSV text, one record at a time.
//!
//! A quote that runs past its line must close at the end of a field. One that does not is a stray:
//! its line is a bad record of its own, and the lines that it would swallow are read as usual.

use std::ops::Range;

use csv_core::{ReadRecordResult, Reader, ReaderBuilder};

use crate::io::cells::{Grid, Trim};
use crate::io::text::{invalid_utf8, quote};
use crate::runtime::BadRecord;

pub(super) struct RecordReader<'a> {
    text: &'a [u8],
    reader: Reader,
    /// Where the next record starts.
    pub position: usize,
    unescaped: Vec<u8>,
    ends: Vec<usize>,
    width: usize,
    delimiter: u8,
    /// Whether nothing will follow the text, so that a quote still open there never closes.
    is_final: bool,
    /// Any quote that is open at the end of a line before here has been seen to end badly.
    strays_until: usize,
    /// Whether the record last read is a line with a stray quote.
    is_stray: bool,
}

impl<'a> RecordReader<'a> {
    /// `text` must end with a line ending.
    pub fn new(text: &'a [u8], delimiter: u8, is_final: bool) -> Self {
        let mut records = Self {
            text,
            reader: ReaderBuilder::new().delimiter(delimiter).build(),
            position: 0,
            unescaped: vec![0; text.len() + 1],
            ends: vec![0; 64],
            width: 0,
            delimiter,
            is_final,
            strays_until: 0,
            is_stray: false,
        };
        records.reset();
        records
    }

    /// The next record that has any text. `None` at the end, or at a quote that may yet close.
    pub fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let record = self.next_even_if_blank()?;
            let is_blank = self.fields().all(<[u8]>::is_empty)
                || self.text[record.clone()].trim_ascii().is_empty();
            if !is_blank || self.is_stray {
                return Some(record);
            }
        }
    }

    fn reset(&mut self) {
        self.reader.reset();
        // A reader that has seen no input would take the start of a block for the start of a file.
        self.reader.read_record(b"\n", &mut [0], &mut [0]);
    }

    fn next_even_if_blank(&mut self) -> Option<Range<usize>> {
        let is_ending = |byte: &&u8| matches!(byte, b'\n' | b'\r');
        self.position += self.text[self.position..].iter().take_while(is_ending).count();
        let first_line_end = self.line_end(self.position)?;
        let (mut read, mut until, mut written) = (self.position, first_line_end, 0);
        (self.width, self.is_stray) = (0, false);
        let end = loop {
            let (result, bytes_in, bytes_out, fields) = self.reader.read_record(
                &self.text[read..until],
                &mut self.unescaped[written..],
                &mut self.ends[self.width..],
            );
            (read, written, self.width) =
                (read + bytes_in, written + bytes_out, self.width + fields);
            match result {
                ReadRecordResult::Record => break read,
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ => match self.close_quote(read)? {
                    Some(line_end) => until = line_end,
                    None => {
                        self.reset();
                        self.is_stray = true;
                        break first_line_end;
                    }
                },
            }
        };
        Some(std::mem::replace(&mut self.position, end)..end - 1)
    }

    /// For a quote that is open at `from`: the end of the line on which it closes, or `None` within
    /// if it is a stray.
    fn close_quote(&mut self, mut from: usize) -> Option<Option<usize>> {
        while from > self.strays_until {
            let Some(quote) = memchr::memchr(b'"', &self.text[from..]).map(|at| from + at) else {
                self.strays_until = self.is_final.then_some(self.text.len())?;
                break;
            };
            match self.text[quote + 1] {
                b'"' => from = quote + 2,
                b'\n' | b'\r' => return Some(self.line_end(quote)),
                next if next == self.delimiter => return Some(self.line_end(quote)),
                _ => self.strays_until = quote,
            }
        }
        Some(None)
    }

    /// Just after the next byte that ends a line.
    fn line_end(&self, from: usize) -> Option<usize> {
        memchr::memchr2(b'\n', b'\r', &self.text[from..]).map(|at| from + at + 1)
    }

    /// The fields of the record last read.
    pub fn fields(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.width).map(|field| {
            &self.unescaped
                [field.checked_sub(1).map_or(0, |before| self.ends[before])..self.ends[field]]
        })
    }
}

/// Returns the rows, the records that are not rows, and how much of `text` they cover. An open
/// quote is left for the next block, unless this block `is_final`.
pub(super) fn irregular(
    text: &[u8],
    delimiter: u8,
    width: usize,
    is_final: bool,
) -> (Grid, Vec<BadRecord>, usize) {
    let mut grid = Grid::rewriting(width, Trim::Nothing, text.len());
    let (mut records, mut bad, mut index) =
        (RecordReader::new(text, delimiter, is_final), Vec::new(), 0);
    while let Some(record) = records.next() {
        let (record, found) = (&text[record], records.fields().len());
        let ragged = || format!("expected {width} fields but found {found} in {}", quote(record));
        let stray =
            records.is_stray.then(|| format!("a quote is never closed in {}", quote(record)));
        match stray.or_else(|| invalid_utf8(record)).or_else(|| (found != width).then(ragged)) {
            Some(problem) => bad.push(BadRecord { index, problem }),
            None => records.fields().for_each(|field| {
                grid.text.extend_from_slice(field);
                grid.end_cell();
            }),
        }
        index += 1;
    }
    (grid.finish(), bad, records.position)
}

/// Where each record lies.
pub(super) fn ranges(text: &[u8], delimiter: u8) -> Vec<Range<usize>> {
    let mut records = RecordReader::new(text, delimiter, true);
    std::iter::from_fn(|| records.next()).collect()
}
