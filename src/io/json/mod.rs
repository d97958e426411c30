//! JSON: one object a line, or a [`document`] of any layout. `serde_json` defines the dialect.

mod document;
mod fields;
mod flat;

use std::ops::Range;
use std::sync::Arc;

pub(crate) use self::fields::{Splitter, elements, members, new_field, same_name};
use super::cells::Cells;
use super::text::{BlockText, Lines, count_lines, invalid_utf8, quote};
use crate::runtime::{BadRecord, Cut, Error, InputFile, Start};

/// The deepest nesting of objects and arrays in a row.
const DEEPEST: usize = 127;

/// Calls `parse` on each record of a block, and on the block from there on, and lists the records on
/// which it fails. `records` is the field that holds the rows.
pub(crate) fn read_records(
    file: &InputFile,
    cut: Cut,
    records: Option<&str>,
    mut parse: impl FnMut(&str, &[u8]) -> serde_json::Result<()>,
) -> Result<(Arc<BlockText>, Vec<BadRecord>), Error> {
    let is_document = records.is_some() || *file.notes(|| document::is_document(file))?;
    let (mut lines, found, mut bad) = if is_document {
        document::read(file, cut, records)?
    } else {
        let lines = Lines::read(file, cut)?;
        let found = line_ranges(lines.text());
        (lines, found, Vec::new())
    };
    lines.extent.lines = count_lines(lines.text());
    let (text, misshapen) = (lines.text(), bad.len());
    let whole = simdutf8::basic::from_utf8(text).ok();
    for (index, range) in found.iter().enumerate() {
        if bad[..misshapen].binary_search_by_key(&index, |bad| bad.index).is_ok() {
            continue;
        }
        let bytes = &text[range.clone()];
        let record = whole.and_then(|whole| whole.get(range.clone()));
        let problem = match record.or_else(|| str::from_utf8(bytes).ok()) {
            Some(_) if is_too_deep(bytes) => {
                Some(format!("the row is nested over the limit of {DEEPEST} levels"))
            }
            Some(record) => {
                parse(record, &text[range.start..]).err().map(|error| describe(&error, record))
            }
            None => invalid_utf8(bytes),
        };
        bad.extend(problem.map(|problem| BadRecord { index, problem }));
    }
    bad.sort_by_key(|bad| bad.index);
    Ok((BlockText::new(lines, 0, move |_| found.clone()), bad))
}

/// The lines that are not blank.
fn line_ranges(text: &[u8]) -> Vec<Range<usize>> {
    let (mut start, mut lines) = (0, Vec::with_capacity(text.len() / 64));
    // The blank line within CR LF is dropped like any other.
    for next in memchr::memchr2_iter(b'\n', b'\r', text).map(|ending| ending + 1) {
        let length = text[start..next].trim_ascii_end().len();
        if length > 0 {
            lines.push(start..start + length);
        }
        start = next;
    }
    lines
}

#[inline]
fn is_too_deep(record: &[u8]) -> bool {
    record.len() > 2 * DEEPEST
        && memchr::memchr2_iter(b'{', b'[', record).nth(DEEPEST).is_some()
        && document::depths(record).any(|(_, depth)| depth > DEEPEST)
}

fn describe(error: &serde_json::Error, record: &str) -> String {
    let message = error.to_string();
    if error.line() == 0 {
        return message;
    }
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    let above = record.split_inclusive('\n').take(error.line().saturating_sub(1));
    let place = above.map(str::len).sum::<usize>() + error.column();
    format!("{message} at character {place} of {}", quote(record.as_bytes()))
}

/// The fields called `names`, as the columns of a grid. An absent field is NULL. A row is bad if
/// there are `inferred` names, and it has a field of another.
pub(crate) fn read_cells(
    file: &InputFile,
    cut: Cut,
    records: Option<&str>,
    names: &[String],
    inferred: Option<&[String]>,
) -> Result<Cells, Error> {
    let mut splitter = Splitter::new(names, 1 << 17);
    splitter.inferred = inferred;
    let (text, bad) =
        read_records(file, cut, records, |record, padded| splitter.push_padded(record, padded))?;
    Ok(Cells { grid: splitter.finish(), bad, text })
}

/// Those of `names` that no row of any file has, if there are rows.
pub(crate) fn absent_fields(
    files: &[InputFile],
    records: Option<&str>,
    names: &[String],
) -> Result<Vec<String>, Error> {
    let (mut absent, mut has_rows) = (names.to_vec(), false);
    // A pipe's rows are yet to come.
    for file in files.iter().filter(|file| !file.is_pipe()) {
        let (mut start, mut length) = (0, 1024);
        while !absent.is_empty() {
            let cut = Cut { start: Start::Exact(start), until: start + length };
            let (text, _) = read_records(file, cut, records, |record, _| {
                for (key, _) in members(record)? {
                    absent.retain(|name| !same_name(name, &key));
                }
                has_rows = true;
                Ok(())
            })?;
            if text.lines.extent.is_last {
                break;
            }
            (start, length) = (text.lines.extent.end, (length * 4).min(1 << 20));
        }
    }
    Ok(if has_rows { absent } else { Vec::new() })
}
