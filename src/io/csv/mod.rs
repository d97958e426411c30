//! CSV. The `csv` crate defines the dialect; [`scan`] is a faster way through regular blocks.

mod header;
mod names;
mod records;
mod scan;
pub(super) mod typed;

pub(crate) use self::header::{Columns, CsvOptions, Layout};
pub(crate) use self::names::guess_names;
use super::cells::{Cells, Trim};
use super::text::{BlockText, Lines, count_lines};
use crate::runtime::{Cut, Error, InputFile, Start};

/// The CSV files of one table.
pub(crate) struct CsvFiles {
    pub files: Vec<InputFile>,
    options: CsvOptions,
    columns: Columns,
}

impl CsvFiles {
    pub fn new(files: Vec<InputFile>, options: CsvOptions, columns: Columns) -> Self {
        Self { files, options, columns }
    }

    pub fn read<'a>(
        &self,
        file: &'a InputFile,
        mut cut: Cut,
    ) -> Result<(Cells, &'a Layout), Error> {
        let layout = file.notes(|| header::find(file, &self.options, &self.columns))?;
        let is_first = matches!(cut.start, Start::Exact(0) | Start::Guess(0));
        if is_first {
            cut = Cut {
                start: Start::Exact(layout.data_start),
                until: cut.until.max(layout.data_start + 1),
            };
        }
        let (delimiter, width) = (layout.delimiter, layout.width);
        let (mut lines, (grid, bad)) = Lines::read_until(file, cut, |lines| {
            if let Some(grid) = scan::regular(lines.text(), delimiter, width) {
                return Ok(Some((grid, Vec::new())));
            }
            let (grid, bad, length) =
                records::irregular(lines.text(), delimiter, width, lines.extent.is_last);
            lines.shorten(length);
            Ok((length > 0).then_some((grid, bad)))
        })?;
        let lines_before = if is_first { layout.lines_before_data } else { 0 };
        if is_first {
            lines.extent.start = 0;
        }
        let is_row_a_line = grid.rewritten.is_none() && grid.trim == Trim::Nothing;
        lines.extent.lines = lines_before
            + if is_row_a_line { grid.rows() as u64 } else { count_lines(lines.text()) };
        let text =
            BlockText::new(lines, lines_before, move |text| records::ranges(text, delimiter));
        Ok((Cells { grid, bad, text }, layout))
    }
}

/// Appends a field, in quotes if it needs them. An empty string is quoted, to differ from NULL.
#[inline]
pub(crate) fn write_field(text: &[u8], out: &mut Vec<u8>) {
    if !text.is_empty() && !needs_quotes(text) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&byte| byte == b'"'));
    }
    out.push(b'"');
}

pub(crate) fn needs_quotes(text: &[u8]) -> bool {
    text.iter().fold(false, |found, byte| found | matches!(byte, b',' | b'"' | b'\n' | b'\r'))
}
