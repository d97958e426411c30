//! CSV. The `csv` crate defines the dialect; [`scan`] is a faster way through regular blocks.

mod header;
mod names;
mod records;
mod scan;
pub(super) mod typed;

use std::sync::{Arc, OnceLock};

use self::header::KnownTop;
pub(crate) use self::header::{Columns, CsvOptions, Layout};
pub(crate) use self::names::{guess_names, name_by_position};
use super::cells::{Cells, Grid, Trim};
use super::text::{BlockText, Lines, count_lines};
use crate::runtime::{Cut, Error, InputFile, Start};

/// The CSV files of one table.
pub(crate) struct CsvFiles {
    pub files: Vec<InputFile>,
    options: CsvOptions,
    columns: Columns,
    /// The files of a table mostly begin alike, which spares the search for each one's header.
    usual_top: OnceLock<KnownTop>,
}

impl CsvFiles {
    pub fn new(files: Vec<InputFile>, options: CsvOptions, columns: Columns) -> Self {
        Self { files, options, columns, usual_top: OnceLock::new() }
    }

    pub fn read<'a>(
        &self,
        file: &'a InputFile,
        mut cut: Cut,
    ) -> Result<(Cells, &'a Layout), Error> {
        let find = || header::find(file, &self.options, &self.columns, &self.usual_top);
        let layout: &Layout = file.notes::<Arc<Layout>>(find)?;
        let is_first = matches!(cut.start, Start::Exact(0) | Start::Guess(0));
        if let Some(start) = layout.data_start.filter(|_| is_first) {
            cut = Cut { start: Start::Exact(start), until: cut.until.max(start + 1) };
        }
        let (delimiter, width) = (layout.delimiter, layout.width);
        let split = |lines: &mut Lines| {
            if let Some(grid) = scan::regular(lines.text(), delimiter, width) {
                return Ok(Some((grid, Vec::new())));
            }
            let (grid, bad, length) =
                records::irregular(lines.text(), delimiter, width, lines.is_final());
            lines.shorten(length);
            Ok((length > 0 || lines.extent.is_last).then_some((grid, bad)))
        };
        let (mut lines, (grid, bad)) = match layout.data_start {
            Some(_) => Lines::read_until(file, cut, split)?,
            None => {
                (Lines::none_yet(), (Grid::rewriting(width, Trim::Nothing, 0).finish(), vec![]))
            }
        };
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
