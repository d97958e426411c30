//! Works out a file's layout: the declared names tell which line is the header and what separates it.

use super::records::RecordReader;
use crate::io::text::{Lines, count_lines, next_line, quote};
use crate::runtime::{Cut, Error, InputFile, Start};

pub(super) const DELIMITERS: [u8; 4] = [b',', b';', b'\t', b'|'];
/// How many records may be a title, a `sep=` line or the like, above the header.
const MOST_TITLE_RECORDS: usize = 30;

#[derive(Clone, Debug, Default)]
pub(crate) struct CsvOptions {
    pub delimiter: Option<u8>,
    /// Columns go by position.
    pub headerless: bool,
    pub skip_lines: usize,
}

/// What a reader wants from each file.
#[derive(Clone, Debug)]
pub(crate) enum Columns {
    All(Vec<String>),
    /// A struct's field names, among them aliases and fields that have defaults.
    AnyOf(Vec<String>),
    /// This many, by position.
    Leading(usize),
}

#[derive(Clone, Debug)]
pub(crate) struct Layout {
    pub(super) delimiter: u8,
    pub(super) width: usize,
    pub(super) data_start: u64,
    pub(super) lines_before_data: u64,
    /// For each wanted column, its position in the file.
    pub positions: Vec<Option<usize>>,
    pub header: Vec<String>,
}

/// One reading of one record near the top of a file.
pub(super) struct Candidate {
    delimiter: u8,
    pub fields: Vec<String>,
    pub start: usize,
    pub end: usize,
}

pub(super) fn find(
    file: &InputFile,
    options: &CsvOptions,
    columns: &Columns,
) -> Result<Layout, Error> {
    let top = Cut { start: Start::Exact(0), until: 1024 };
    let found = Lines::read_until(file, top, |lines| {
        let text = lines.text();
        let skipped = (0..options.skip_lines)
            .try_fold(0, |start, _| next_line(text, start))
            .unwrap_or(text.len());
        let delimiters = options.delimiter.as_ref().map_or(&DELIMITERS[..], std::slice::from_ref);
        let mut best: Option<(usize, Candidate)> = None;
        let mut records_seen = 0;
        for &delimiter in delimiters {
            for (index, candidate) in candidates(text, skipped, delimiter).enumerate() {
                let score = score(&candidate, index, options, columns);
                if score >= wanted(columns) {
                    return layout(file, lines, Some(candidate), options, columns).map(Some);
                }
                if best.as_ref().is_none_or(|(best, _)| score > *best) {
                    best = Some((score, candidate));
                }
                records_seen = records_seen.max(index + 1);
            }
        }
        let has_seen_enough = lines.extent.is_last || records_seen >= MOST_TITLE_RECORDS;
        has_seen_enough
            .then(|| layout(file, lines, best.map(|(_, best)| best), options, columns))
            .transpose()
    });
    found.map(|(_, layout)| layout)
}

pub(super) fn candidates(
    text: &[u8],
    skipped: usize,
    delimiter: u8,
) -> impl Iterator<Item = Candidate> {
    let mut records = RecordReader::new(&text[skipped..], delimiter);
    let next = move || {
        let record = records.next()?;
        let fields = records
            .fields()
            .map(|field| String::from_utf8_lossy(field).trim().to_owned())
            .collect();
        let end = next_line(text, skipped + record.end).unwrap_or(text.len());
        Some(Candidate { delimiter, fields, start: skipped + record.start, end })
    };
    std::iter::from_fn(next).take(MOST_TITLE_RECORDS)
}

fn wanted(columns: &Columns) -> usize {
    match columns {
        Columns::All(names) | Columns::AnyOf(names) => names.len(),
        Columns::Leading(count) => *count,
    }
}

/// How many of the wanted columns the candidate supplies.
fn score(candidate: &Candidate, index: usize, options: &CsvOptions, columns: &Columns) -> usize {
    match columns {
        Columns::All(names) | Columns::AnyOf(names) if !options.headerless => names
            .iter()
            .filter(|name| positions_of(name, &candidate.fields).next().is_some())
            .count(),
        _ if index == 0 => candidate.fields.len(),
        _ => 0,
    }
}

fn positions_of<'a>(name: &str, header: &'a [String]) -> impl Iterator<Item = usize> + use<'a> {
    let name = name.to_lowercase();
    header
        .iter()
        .enumerate()
        .filter(move |(_, field)| field.to_lowercase() == name)
        .map(|(at, _)| at)
}

fn layout(
    file: &InputFile,
    lines: &Lines,
    top: Option<Candidate>,
    options: &CsvOptions,
    columns: &Columns,
) -> Result<Layout, Error> {
    let (text, count) = (lines.text(), wanted(columns));
    let by_position = (0..count).map(Some).collect();
    let Some(top) = top else {
        if text.contains(&b'"') {
            return Err(file.error("a quote in the first row is never closed".to_owned()));
        }
        let (data_start, header) = (file.bytes, Vec::new());
        return Ok(Layout {
            delimiter: b',',
            width: count.max(1),
            data_start,
            lines_before_data: 0,
            positions: by_position,
            header,
        });
    };
    let positions = match columns {
        Columns::All(names) | Columns::AnyOf(names) if !options.headerless => {
            check_no_rows_above(file, text, &top, options)?;
            by_name(file, names, &top.fields, matches!(columns, Columns::All(_)))?
        }
        _ if top.fields.len() < count => {
            let row = quote(text[top.start..top.end].trim_ascii_end());
            return Err(file.error(format!("expected {count} columns, but the first row is {row}")));
        }
        _ => by_position,
    };
    let data = if options.headerless { top.start } else { top.end };
    Ok(Layout {
        delimiter: top.delimiter,
        width: top.fields.len(),
        data_start: file.bytes.min((lines.text.start + data) as u64),
        lines_before_data: count_lines(&text[..data]),
        positions,
        header: top.fields,
    })
}

fn by_name(
    file: &InputFile,
    names: &[String],
    header: &[String],
    needs_all: bool,
) -> Result<Vec<Option<usize>>, Error> {
    if let Some(name) = names.iter().find(|name| positions_of(name, header).count() > 1) {
        return Err(file.error(format!("the header has the column {name:?} more than once")));
    }
    let positions: Vec<_> = names.iter().map(|name| positions_of(name, header).next()).collect();
    let missing: Vec<_> =
        names.iter().zip(&positions).filter(|(_, at)| at.is_none()).map(|(name, _)| name).collect();
    if !missing.is_empty() && (needs_all || missing.len() == names.len()) {
        let header = quote(header.join(",").as_bytes());
        let advice = if missing.len() == names.len() {
            "; if the file has no header, set header = false"
        } else {
            ""
        };
        return Err(
            file.error(format!("the header {header} lacks the columns {missing:?}{advice}"))
        );
    }
    Ok(positions)
}

/// A title is passed over, but anything that looks like data must not vanish.
fn check_no_rows_above(
    file: &InputFile,
    text: &[u8],
    header: &Candidate,
    options: &CsvOptions,
) -> Result<(), Error> {
    let is_row = |above: &Candidate| {
        let line = count_lines(&text[..above.start]) as usize;
        let filled = above.fields.iter().filter(|field| !field.is_empty()).count();
        line >= options.skip_lines
            && above.fields.len() == header.fields.len()
            && filled > 2.min(header.fields.len() - 1).max(1)
    };
    match candidates(&text[..header.start], 0, header.delimiter).find(is_row) {
        None => Ok(()),
        Some(_) => {
            let above = count_lines(&text[..header.start]);
            Err(file.error(format!(
                "there are rows above the header; to ignore them, set skip_lines = {above}"
            )))
        }
    }
}
