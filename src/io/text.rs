//! Reads blocks of whole lines from text files.

use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::runtime::{
    BadRecord, Cut, Error, Extent, InputFile, Parsed, Reach, Records, Start, UNDECODABLE,
};

/// The longest record that is read.
const RECORD_LIMIT: u64 = 64 << 20;
/// Spare bytes after a block's text, so that values can be loaded a word at a time.
pub(super) const PADDING: usize = 64;
const LOOK_AHEAD: u64 = 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Whole lines, each with a line ending. The last of a file is given one, unless the file may yet
/// grow, and then it is left out.
pub(super) struct Lines {
    /// Has [`PADDING`] after the text.
    pub buffer: Vec<u8>,
    pub text: Range<usize>,
    pub extent: Extent,
    /// Whether they end where a file that is still being written does, for now.
    pub may_go_on: bool,
    /// Whether the last line was given its ending.
    lacks_ending: bool,
}

impl Lines {
    /// The lines from `cut.start` that begin before `cut.until`.
    pub fn read(file: &InputFile, cut: Cut) -> Result<Self, Error> {
        let (from, is_exact) = match cut.start {
            Start::Exact(start) | Start::Guess(start @ 0) => (start, true),
            Start::Guess(start) => (start - 1, false),
        };
        let span = cut.until.saturating_sub(from);
        let (mut buffer, mut wanted) = (Vec::new(), span.saturating_add(LOOK_AHEAD));
        let (end, reach) = loop {
            let had = buffer.len() as u64;
            let reach = file.read_text(from + had, wanted - had, &mut buffer)?;
            let end = next_line(&buffer, span.saturating_sub(1) as usize);
            // A carriage return at the very end may be half of a line ending.
            match (end.filter(|&end| end < buffer.len()), reach) {
                (Some(end), _) => break (end, Reach::Enough),
                (None, Reach::End) => break (buffer.len(), reach),
                (None, _) if buffer.len() as u64 > RECORD_LIMIT => {
                    return Err(too_long(file, from));
                }
                (None, Reach::EndForNow) => break (whole_lines(&buffer), reach),
                (None, Reach::Enough) => wanted *= 2,
            }
        };
        buffer.truncate(end);
        let start = if is_exact { 0 } else { next_line(&buffer, 0).unwrap_or(end) };
        let extent = Extent {
            start: from + start as u64,
            end: from + end as u64,
            lines: 0,
            is_last: reach != Reach::Enough,
        };

        let mut text = start..end;
        if extent.start == 0 && buffer.starts_with(BYTE_ORDER_MARK) {
            text.start = BYTE_ORDER_MARK.len();
        }
        let lacks_ending = !text.is_empty() && !matches!(buffer[end - 1], b'\n' | b'\r');
        if lacks_ending {
            buffer.push(b'\n');
            text.end += 1;
        }
        buffer.extend([0; PADDING]);
        Ok(Self { buffer, text, extent, may_go_on: reach == Reach::EndForNow, lacks_ending })
    }

    /// Up to `length` bytes from `start`, which need not be whole lines.
    pub fn read_span(file: &InputFile, start: u64, length: u64) -> Result<Self, Error> {
        if length > 2 * RECORD_LIMIT {
            return Err(too_long(file, start));
        }
        let mut buffer = Vec::new();
        let reach = file.read_text(start, length, &mut buffer)?;
        let end = buffer.len() - usize::from(reach != Reach::End && buffer.ends_with(b"\r"));
        let has_mark = start == 0 && buffer.starts_with(BYTE_ORDER_MARK);
        let text = if has_mark { BYTE_ORDER_MARK.len() } else { 0 }..end;
        let is_last = reach != Reach::Enough;
        let extent = Extent { start, end: start + end as u64, lines: 0, is_last };
        buffer.extend([0; PADDING]);
        Ok(Self { buffer, text, extent, may_go_on: reach == Reach::EndForNow, lacks_ending: false })
    }

    /// All that can be read so far of a file that has no header yet.
    pub fn none_yet() -> Self {
        let extent = Extent { start: 0, end: 0, lines: 0, is_last: true };
        Self { buffer: vec![0; PADDING], text: 0..0, extent, may_go_on: true, lacks_ending: false }
    }

    /// Whether nothing will ever follow.
    pub fn is_final(&self) -> bool {
        self.extent.is_last && !self.may_go_on
    }

    /// Reads `cut`, and more while `accept` finds no whole record in it.
    pub fn read_until<T>(
        file: &InputFile,
        mut cut: Cut,
        mut accept: impl FnMut(&mut Self) -> Result<Option<T>, Error>,
    ) -> Result<(Self, T), Error> {
        loop {
            let mut lines = Self::read(file, cut)?;
            let Extent { start, end, .. } = lines.extent;
            match accept(&mut lines)? {
                Some(accepted) => return Ok((lines, accepted)),
                None if end - start > RECORD_LIMIT => return Err(too_long(file, start)),
                None => {
                    cut =
                        Cut { start: Start::Exact(start), until: end + (end - start) + LOOK_AHEAD }
                }
            }
        }
    }

    pub fn text(&self) -> &[u8] {
        &self.buffer[self.text.clone()]
    }

    /// Leaves all but the first `length` bytes of the text to the next block.
    pub fn shorten(&mut self, length: usize) {
        if length < self.text.len() {
            self.extent.end -= (self.text.len() - length) as u64;
            self.text.end = self.text.start + length;
        }
    }
}

/// The length of the lines that certainly have their whole ending.
fn whole_lines(text: &[u8]) -> usize {
    let text = text.strip_suffix(b"\r").unwrap_or(text);
    memchr::memrchr2(b'\n', b'\r', text).map_or(0, |ending| ending + 1)
}

fn too_long(file: &InputFile, offset: u64) -> Error {
    let limit = RECORD_LIMIT >> 20;
    file.error(format!(
        "a record after byte {offset} is over the limit of {limit} MiB; is a quote left open?"
    ))
}

/// Where the line after the first line ending at or after `from` starts.
pub(super) fn next_line(text: &[u8], from: usize) -> Option<usize> {
    let ending = from + memchr::memchr2(b'\n', b'\r', text.get(from..)?)?;
    Some(ending + if text[ending..].starts_with(b"\r\n") { 2 } else { 1 })
}

/// A line ends with LF, CR LF or CR.
pub(super) fn count_lines(text: &[u8]) -> u64 {
    let lone_returns =
        memchr::memchr_iter(b'\r', text).filter(|&at| text.get(at + 1) != Some(&b'\n'));
    (memchr::memchr_iter(b'\n', text).count() + lone_returns.count()) as u64
}

type FindRecords = dyn Fn(&[u8]) -> Vec<Range<usize>> + Send + Sync;

/// A block's text. Where its records lie is worked out again only if one has to be shown.
pub(crate) struct BlockText {
    pub(super) lines: Lines,
    /// Lines of the block before its text: a header, say.
    lines_before: u64,
    find_records: Box<FindRecords>,
    records: OnceLock<Vec<(u64, Range<usize>)>>,
}

impl BlockText {
    pub(super) fn new(
        lines: Lines,
        lines_before: u64,
        find_records: impl Fn(&[u8]) -> Vec<Range<usize>> + Send + Sync + 'static,
    ) -> Arc<Self> {
        Arc::new(Self {
            lines,
            lines_before,
            find_records: Box::new(find_records),
            records: OnceLock::new(),
        })
    }

    /// `bad` are records that gave no row at first, and `failed` are rows of the rest, by their
    /// index among those, that gave none in the end.
    pub fn into_parsed<R>(
        self: Arc<Self>,
        rows: R,
        bad: Vec<BadRecord>,
        failed: Vec<BadRecord>,
    ) -> Parsed<R> {
        let bad = BadRecord::merge(bad, failed);
        Parsed { rows, times: Vec::new(), bad, extent: self.lines.extent, records: self }
    }
}

impl Records for BlockText {
    fn record(&self, index: usize) -> (u64, &[u8]) {
        let text = self.lines.text();
        let records = self.records.get_or_init(|| {
            let (mut line, mut counted) = (self.lines_before, 0);
            let number = |record: Range<usize>| {
                line += count_lines(&text[counted..record.start]);
                counted = record.start;
                (line, record)
            };
            (self.find_records)(text).into_iter().map(number).collect()
        });
        let (line, record) = &records[index];
        (*line, &text[record.clone()])
    }

    fn lacks_ending(&self) -> bool {
        self.lines.lacks_ending
    }
}

/// A value for a message: quoted, escaped, and cut short.
pub(crate) fn quote(value: &[u8]) -> String {
    const SHOWN: usize = 200;
    let ellipsis = if value.len() > SHOWN { "…" } else { "" };
    format!("{:?}{ellipsis}", String::from_utf8_lossy(&value[..value.len().min(SHOWN)]))
}

pub(super) fn invalid_utf8(record: &[u8]) -> Option<String> {
    let at = simdutf8::compat::from_utf8(record).err()?.valid_up_to();
    if record[at..].starts_with(&UNDECODABLE) {
        return Some(format!(
            "after {} the row has bytes that are not in the table's encoding",
            quote(&record[..at])
        ));
    }
    Some(format!(
        "byte {} of the row (0x{:02x}) is not UTF-8; if the file has another encoding, name it, as in encoding = 'windows-1252'",
        at + 1,
        record[at]
    ))
}
