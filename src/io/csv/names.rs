//! Finds the names of a file's columns when none are declared.

use std::cmp::Reverse;

use super::CsvOptions;
use super::header::{Candidate, DELIMITERS, candidates};
use crate::io::text::{Lines, next_line, quote};
use crate::io::value::parse_float;
use crate::runtime::{Cut, Error, InputFile, Start};

/// The header is the first record that has as many fields as most have. Without a header the names
/// are Spark's: `_c0`, `_c1` and so on.
pub(crate) fn guess_names(file: &InputFile, options: &CsvOptions) -> Result<Vec<String>, Error> {
    let lines = Lines::read(file, Cut { start: Start::Exact(0), until: 1 << 16 })?;
    let text = lines.text();
    let skipped = (0..options.skip_lines)
        .try_fold(0, |start, _| next_line(text, start))
        .unwrap_or(text.len());
    let header = |&delimiter: &u8| {
        let records = candidates(text, skipped, delimiter);
        let mut records: Vec<_> =
            records.filter(|record| !text[record.start..].starts_with(b"sep=")).collect();
        let alike = |width| records.iter().filter(|other| other.fields.len() == width).count();
        let first = records.first()?;
        // A first record with nothing empty in it is no title, however ragged the rows are.
        let is_full = |record: &Candidate| !record.fields[1..].iter().any(String::is_empty);
        let width = records
            .iter()
            .map(|record| record.fields.len())
            .max_by_key(|&width| (alike(width), width))?;
        let at = if first.fields.len() > 2 && is_full(first) {
            0
        } else {
            let is_title =
                |record: &Candidate| width > 1 && record.fields[1..].iter().all(String::is_empty);
            records
                .iter()
                .position(|record| record.fields.len() == width && !is_title(record))
                .unwrap_or(0)
        };
        Some(records.swap_remove(at))
    };
    let delimiters = options.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
    let rank =
        |header: &Candidate| (header.fields.len() == 1, header.start, Reverse(header.fields.len()));
    let Some(header) = delimiters.iter().filter_map(header).min_by_key(rank) else {
        return Ok(Vec::new());
    };
    if options.headerless {
        return Ok((0..header.fields.len()).map(name_by_position).collect());
    }
    let is_value = |name: &String| {
        name.starts_with(|first: char| first.is_ascii_digit())
            && parse_float::<f64>(name.as_bytes()).is_some()
            || crate::time::TimeParser::default().parse(name.as_bytes()).is_some()
    };
    if header.fields.iter().any(is_value) {
        let shown = quote(text[header.start..header.end].trim_ascii_end());
        return Err(file.error(format!(
            "{shown} looks like a row, not a header; if the file has none, set header = false"
        )));
    }
    // A column with no name, such as a data frame's index, cannot be asked for.
    Ok(header.fields.into_iter().filter(|name| !name.is_empty()).collect())
}

pub(crate) fn name_by_position(position: usize) -> String {
    format!("_c{position}")
}
