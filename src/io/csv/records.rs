//! Reads any CSV text, one record at a time.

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
}

impl<'a> RecordReader<'a> {
    /// `text` must end with a line ending.
    pub fn new(text: &'a [u8], delimiter: u8) -> Self {
        let mut reader = ReaderBuilder::new().delimiter(delimiter).build();
        // A reader that has seen no input would take the start of a block for the start of a file.
        reader.read_record(b"\n", &mut [0], &mut [0]);
        let (unescaped, ends) = (vec![0; text.len() + 1], vec![0; 64]);
        Self { text, reader, position: 0, unescaped, ends, width: 0 }
    }

    /// The next record that has any text. `None` at the end, or at a quote that does not close.
    pub fn next(&mut self) -> Option<Range<usize>> {
        loop {
            let record = self.next_even_if_blank()?;
            let is_blank = self.fields().all(<[u8]>::is_empty)
                || self.text[record.clone()].trim_ascii().is_empty();
            if !is_blank {
                return Some(record);
            }
        }
    }

    fn next_even_if_blank(&mut self) -> Option<Range<usize>> {
        let is_ending = |byte: &&u8| matches!(byte, b'\n' | b'\r');
        self.position += self.text[self.position..].iter().take_while(is_ending).count();
        let (mut read, mut written) = (self.position, 0);
        self.width = 0;
        while read < self.text.len() {
            let (result, bytes_in, bytes_out, fields) = self.reader.read_record(
                &self.text[read..],
                &mut self.unescaped[written..],
                &mut self.ends[self.width..],
            );
            (read, written, self.width) =
                (read + bytes_in, written + bytes_out, self.width + fields);
            match result {
                ReadRecordResult::Record => {
                    return Some(std::mem::replace(&mut self.position, read)..read - 1);
                }
                ReadRecordResult::OutputEndsFull => self.ends.resize(self.ends.len() * 2, 0),
                _ => break,
            }
        }
        None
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
/// quote is left for the next block, unless this block `is_last`.
pub(super) fn irregular(
    text: &[u8],
    delimiter: u8,
    width: usize,
    is_last: bool,
) -> (Grid, Vec<BadRecord>, usize) {
    let mut grid = Grid::rewriting(width, Trim::Nothing, text.len());
    let (mut records, mut bad, mut index) = (RecordReader::new(text, delimiter), Vec::new(), 0);
    while let Some(record) = records.next() {
        let (record, found) = (&text[record], records.fields().len());
        let ragged = || format!("expected {width} fields but found {found} in {}", quote(record));
        match invalid_utf8(record).or_else(|| (found != width).then(ragged)) {
            Some(problem) => bad.push(BadRecord { index, problem }),
            None => records.fields().for_each(|field| {
                grid.text.extend_from_slice(field);
                grid.end_cell();
            }),
        }
        index += 1;
    }
    let rest = &text[records.position..];
    if is_last && !rest.is_empty() {
        bad.push(BadRecord {
            index,
            problem: format!("a quote is never closed in {}", quote(rest)),
        });
    }
    (grid.finish(), bad, if is_last { text.len() } else { records.position })
}

/// Where each record lies, counting what follows an open quote as one.
pub(super) fn ranges(text: &[u8], delimiter: u8) -> Vec<Range<usize>> {
    let mut records = RecordReader::new(text, delimiter);
    let mut ranges: Vec<_> = std::iter::from_fn(|| records.next()).collect();
    ranges.push(records.position..text.trim_ascii_end().len().max(records.position));
    ranges
}
