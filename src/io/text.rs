//! Reads blocks of whole lines from text files.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use crate::runtime::{BadRecord, Cut, Error, Extent, InputFile, Parsed, Records, Start};

/// The longest record that is read.
const RECORD_LIMIT: u64 = 64 << 20;
/// Spare bytes after a block's text, so that values can be loaded a word at a time.
pub(super) const PADDING: usize = 64;
const LOOK_AHEAD: u64 = 1024;
const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// Whole lines, each with a line ending, even the last of a file.
pub(super) struct Lines {
    /// Has [`PADDING`] after the text.
    pub buffer: Vec<u8>,
    pub text: Range<usize>,
    pub extent: Extent,
}

impl Lines {
    /// The lines from `cut.start` that begin before `cut.until`.
    pub fn read(file: &InputFile, cut: Cut) -> Result<Self, Error> {
        let (from, is_exact) = match cut.start {
            Start::Exact(start) | Start::Guess(start @ 0) => (start, true),
            Start::Guess(start) => (start - 1, false),
        };
        let (from, until) = (from.min(file.bytes), cut.until.min(file.bytes));
        let mut handle = File::open(&file.path).map_err(Error::io(&file.path))?;
        handle.seek(SeekFrom::Start(from)).map_err(Error::io(&file.path))?;

        let (mut buffer, mut wanted) = (Vec::new(), until.saturating_sub(from) + LOOK_AHEAD);
        let end = loop {
            let is_rest = wanted >= file.bytes - from;
            read_up_to(&mut handle, &mut buffer, wanted.min(file.bytes - from))
                .map_err(Error::io(&file.path))?;
            let end = next_line(&buffer, until.saturating_sub(from + 1) as usize);
            // A carriage return at the very end may be half of a line ending.
            match end.filter(|&end| end < buffer.len()) {
                Some(end) => break end,
                None if is_rest => break buffer.len(),
                None if wanted > RECORD_LIMIT => return Err(too_long(file, from)),
                None => wanted *= 2,
            }
        };
        buffer.truncate(end);
        let start = if is_exact { 0 } else { next_line(&buffer, 0).unwrap_or(end) };
        let (start_offset, end_offset) = (from + start as u64, from + end as u64);
        let extent = Extent {
            start: start_offset,
            end: end_offset,
            lines: 0,
            is_last: end_offset == file.bytes,
        };

        let mut text = start..end;
        if start_offset == 0 {
            check_is_utf8_text(file, &buffer)?;
            text.start =
                if buffer.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len() } else { 0 };
        }
        if !text.is_empty() && !matches!(buffer[end - 1], b'\n' | b'\r') {
            buffer.push(b'\n');
            text.end += 1;
        }
        buffer.extend([0; PADDING]);
        Ok(Self { buffer, text, extent })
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

fn read_up_to(handle: &mut File, buffer: &mut Vec<u8>, length: u64) -> io::Result<()> {
    let missing = length - buffer.len() as u64;
    buffer.reserve(missing as usize + PADDING + 1);
    if (handle.take(missing).read_to_end(buffer)? as u64) < missing {
        return Err(io::Error::other("the file became shorter while it was read"));
    }
    Ok(())
}

fn too_long(file: &InputFile, offset: u64) -> Error {
    let limit = RECORD_LIMIT >> 20;
    file.error(format!(
        "a record after byte {offset} is over the limit of {limit} MiB; is a quote left open?"
    ))
}

fn check_is_utf8_text(file: &InputFile, start: &[u8]) -> Result<(), Error> {
    let kind = match start {
        [0xff, 0xfe, ..] | [0xfe, 0xff, ..] => "UTF-16 text",
        [0x1f, 0x8b, ..] => "compressed with gzip",
        [0x28, 0xb5, 0x2f, 0xfd, ..] => "compressed with zstd",
        _ => return Ok(()),
    };
    Err(file.error(format!("the file is {kind}; save it as plain UTF-8 text")))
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

/// A block's text. Where its records lie is worked out again only if one has to be shown.
pub(crate) struct BlockText {
    pub(super) lines: Lines,
    /// Lines of the block before its text: a header, say.
    lines_before: u64,
    find_records: Box<dyn Fn(&[u8]) -> Vec<Range<usize>> + Send + Sync>,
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
}

/// A value for a message: quoted, escaped, and cut short.
pub(crate) fn quote(value: &[u8]) -> String {
    const SHOWN: usize = 200;
    let ellipsis = if value.len() > SHOWN { "…" } else { "" };
    format!("{:?}{ellipsis}", String::from_utf8_lossy(&value[..value.len().min(SHOWN)]))
}

pub(super) fn invalid_utf8(record: &[u8]) -> Option<String> {
    let at = simdutf8::compat::from_utf8(record).err()?.valid_up_to();
    Some(format!(
        "byte {} of the row (0x{:02x}) is not UTF-8; save the file as UTF-8",
        at + 1,
        record[at]
    ))
}
