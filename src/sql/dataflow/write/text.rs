//! Formats rows as CSV, JSON Lines or a table.

use std::io::Write;
use std::sync::Arc;

use arrow::array::RecordBatch;
use arrow::datatypes::{Field, Fields};

use super::values::{Short, Values, write_text};
use crate::io::Destination;
use crate::io::table::{self, CELL_END, RIGHT_ALIGNED};
use crate::runtime::Sink;

/// Rows are formatted this many at a time: column by column, then pieced together.
const STRIDE: usize = 64;

/// The formats that are text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Text {
    Table,
    Csv,
    Json,
}

/// Formats rows of fixed columns, followed by some that hold the same number in every row.
pub(super) struct Encoder {
    format: Text,
    fields: Fields,
    /// What goes before each value. Only JSON has any.
    labels: Vec<Vec<u8>>,
}

impl Encoder {
    pub fn new(format: Text, fields: Fields) -> Self {
        let label = |(index, field): (usize, &Arc<Field>)| {
            let mut label = Vec::new();
            if format == Text::Json {
                label.extend((index == 0).then_some(b'{'));
                write_text(format, field.name(), &mut label);
                label.push(b':');
            }
            label
        };
        Self { format, labels: fields.iter().enumerate().map(label).collect(), fields }
    }

    pub fn sink(&self, destination: Destination) -> Box<dyn Sink> {
        match self.format {
            Text::Table => table::sink(destination),
            Text::Csv => destination.into_sink("csv"),
            Text::Json => destination.into_sink("jsonl"),
        }
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        for field in self.fields.iter().filter(|_| self.format != Text::Json) {
            header.extend(
                (self.format == Text::Table && field.data_type().is_numeric())
                    .then_some(RIGHT_ALIGNED),
            );
            write_text(self.format, field.name(), &mut header);
            header.push(self.separator());
        }
        if let Some(last) = header.last_mut() {
            *last = b'\n';
        }
        header
    }

    /// Appends `rows` to `text`, and tells `ended` where each of them ends.
    pub fn write(
        &self,
        rows: &RecordBatch,
        extras: &[i64],
        text: &mut Vec<u8>,
        mut ended: impl FnMut(usize),
    ) {
        let mut columns: Vec<_> =
            rows.columns().iter().map(|column| Values::new(self.format, column)).collect();
        let (separator, mut ending) = (self.separator(), Vec::new());
        for (label, value) in self.labels[columns.len()..].iter().zip(extras) {
            ending.push(separator);
            ending.extend(label);
            // Writing to a vector cannot fail.
            let _ = write!(ending, "{value}");
        }
        ending.extend((self.format == Text::Json).then_some(b'}'));
        let row_bytes = 20 * self.labels.len() + self.labels.iter().map(Vec::len).sum::<usize>();
        let mut cells = vec![[Short::NONE; STRIDE]; columns.len()];
        let before = text.len();
        for start in (0..rows.num_rows()).step_by(STRIDE) {
            // The rows so far tell how long the rest will be.
            if start == STRIDE {
                text.reserve((rows.num_rows() - start) * (text.len() - before) / STRIDE * 9 / 8);
            }
            text.reserve(STRIDE * row_bytes);
            let count = STRIDE.min(rows.num_rows() - start);
            for (values, cells) in columns.iter_mut().zip(&mut cells) {
                values.fill(start, separator, &mut cells[..count]);
            }
            for row in 0..count {
                for (column, cells) in cells.iter().enumerate() {
                    if self.format == Text::Json {
                        text.extend_from_slice(&self.labels[column]);
                    }
                    if !cells[row].write(text) {
                        columns[column].write(start + row, text);
                        text.push(separator);
                    }
                }
                text.pop();
                if !ending.is_empty() {
                    text.extend_from_slice(&ending);
                }
                text.push(b'\n');
                ended(text.len());
            }
        }
    }

    fn separator(&self) -> u8 {
        if self.format == Text::Table { CELL_END } else { b',' }
    }
}
