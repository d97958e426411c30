//! Finds the rows of JSON that is not one object a line: an array of rows, objects that are
//! pretty-printed or run together, or objects that hold their rows in a field.
//!
//! Only brackets and quotes are followed here, and each row is parsed later. A block ends either
//! outside all brackets or just before the comma after a row, so the next needs no other context.

use std::ops::Range;

use super::same_name;
use crate::io::text::{Lines, next_line, quote};
use crate::runtime::{BadRecord, Cut, Error, InputFile, Start};

const LOOK_AHEAD: u64 = 4096;

/// Judges by the top of the file. A first line that is merely cut short does not make a document.
pub(super) fn is_document(file: &InputFile) -> Result<bool, Error> {
    let top = Lines::read_span(file, 0, LOOK_AHEAD)?;
    let text = top.text().trim_ascii_start();
    let (line, below) = text.split_at(next_line(text, 0).unwrap_or(text.len()));
    Ok(match (text, value_length(line)) {
        ([b'[', rest @ ..], _) => matches!(rest.trim_ascii_start(), [b'{' | b']', ..]),
        ([b'{', ..], Some(length)) => line[length..].trim_ascii_start().starts_with(b"{"),
        ([b'{', ..], None) => {
            line.trim_ascii() == b"{" || matches!(below, [b' ' | b'\t' | b'"', ..])
        }
        _ => false,
    })
}

/// A block's text, where its records lie, and those of them that are known to be no rows.
type Located = (Lines, Vec<Range<usize>>, Vec<BadRecord>);

pub(super) fn read(file: &InputFile, cut: Cut, field: Option<&str>) -> Result<Located, Error> {
    let (Start::Exact(start) | Start::Guess(start @ 0)) = cut.start else {
        return Err(file.error("a JSON document can only be read in order".to_owned()));
    };
    let wanted = cut.until.saturating_sub(start) as usize;
    let mut span = wanted as u64 + LOOK_AHEAD;
    loop {
        let mut lines = Lines::read_span(file, start, span)?;
        let mut walk = Walk { text: lines.text(), field, ..Walk::default() };
        let (length, count) = walk.run(wanted, lines.is_final());
        let Walk { mut records, mut bad, .. } = walk;
        records.truncate(count);
        bad.retain(|bad| bad.index < count);
        // In a file that is still being written, an unfinished row waits for its end.
        let is_whole = lines.extent.is_last
            && (length == lines.text().len() || (length == 0 && lines.may_go_on));
        if length > 0 || is_whole {
            lines.shorten(length);
            lines.extent.is_last = is_whole;
            return Ok((lines, records, bad));
        }
        span *= 2;
    }
}

#[derive(Default)]
struct Walk<'a> {
    text: &'a [u8],
    /// The field that holds the rows.
    field: Option<&'a str>,
    at: usize,
    is_in_array: bool,
    records: Vec<Range<usize>>,
    bad: Vec<BadRecord>,
}

impl Walk<'_> {
    /// Where the block can end, as soon as that is `wanted` bytes on, and the records before there.
    fn run(&mut self, wanted: usize, is_last: bool) -> (usize, usize) {
        let mut end = (0, 0);
        loop {
            let next = self.peek();
            if !self.is_in_array || next == Some(b',') {
                end = (self.at, self.records.len());
                if self.at >= wanted.max(1) && next.is_some() {
                    return end;
                }
            }
            let start = self.at;
            if next.and_then(|next| self.step(next)).is_none() {
                if !is_last {
                    return end;
                }
                if self.is_in_array || next.is_some() {
                    let rest = start..start + self.text[start..].trim_ascii_end().len();
                    self.reject(rest, "the file ends before its brackets are closed".to_owned());
                }
                return (self.text.len(), self.records.len());
            }
        }
    }

    /// `None` if the text ends first.
    fn step(&mut self, next: u8) -> Option<()> {
        let start = self.at;
        match (next, self.field) {
            (b',', _) | (b'[', None) => (self.at, self.is_in_array) = (start + 1, true),
            (b']', _) if self.is_in_array => {
                self.at += 1;
                if self.field.is_some() {
                    self.leave_wrapper()?;
                }
                self.is_in_array = false;
            }
            (_, Some(field)) if !self.is_in_array => {
                if !self.enter_wrapper(field)? {
                    self.at = start;
                    let value = self.value()?;
                    let shown = quote(&self.text[value.clone()]);
                    self.reject(value, format!("there is no array {field:?} in {shown}"));
                }
            }
            _ => {
                let record = self.value()?;
                self.records.push(record);
            }
        }
        Some(())
    }

    /// Moves into the array of rows. False if the value here has none.
    fn enter_wrapper(&mut self, field: &str) -> Option<bool> {
        let mut opener = b'{';
        while self.take(opener)? {
            let key = self.value()?;
            let key = serde_json::from_slice::<String>(&self.text[key]);
            if !self.take(b':')? {
                break;
            }
            if key.is_ok_and(|key| same_name(field, &key)) {
                self.is_in_array = self.take(b'[')?;
                break;
            }
            self.value()?;
            opener = b',';
        }
        Some(self.is_in_array)
    }

    /// Passes over the fields that follow the rows.
    fn leave_wrapper(&mut self) -> Option<()> {
        while !self.take(b'}')? {
            if !self.take(b',')? && !self.take(b':')? {
                self.value()?;
            }
        }
        Some(())
    }

    fn peek(&mut self) -> Option<u8> {
        self.at = self.text.len() - self.text[self.at..].trim_ascii_start().len();
        self.text.get(self.at).copied()
    }

    fn take(&mut self, byte: u8) -> Option<bool> {
        let is_next = self.peek()? == byte;
        self.at += usize::from(is_next);
        Some(is_next)
    }

    fn value(&mut self) -> Option<Range<usize>> {
        self.peek()?;
        let start = self.at;
        self.at += value_length(&self.text[start..])?;
        Some(start..self.at)
    }

    fn reject(&mut self, record: Range<usize>, problem: String) {
        self.bad.push(BadRecord { index: self.records.len(), problem });
        self.records.push(record);
    }
}

/// How long the value at the start of `text` is, if it ends there. It need not be valid.
fn value_length(text: &[u8]) -> Option<usize> {
    match text.first()? {
        b'{' | b'[' | b'"' => depths(text).find(|&(_, depth)| depth == 0).map(|(end, _)| end),
        _ => text[1..].iter().position(|byte| b",:{}[]\r\n".contains(byte)).map(|at| at + 1),
    }
}

/// The end of each bracket and string, and how many brackets are open there.
pub(super) fn depths(text: &[u8]) -> impl Iterator<Item = (usize, usize)> {
    let (mut at, mut depth) = (0, 0usize);
    std::iter::from_fn(move || {
        at += text.get(at..)?.iter().position(|byte| b"{}[]\"".contains(byte))? + 1;
        match text[at - 1] {
            b'{' | b'[' => depth += 1,
            b'}' | b']' => depth = depth.saturating_sub(1),
            _ => loop {
                at += memchr::memchr2(b'"', b'\\', text.get(at..)?)? + 1;
                if text[at - 1] == b'"' {
                    break;
                }
                at += 1;
            },
        }
        Some((at, depth))
    })
}
