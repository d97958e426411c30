//! Writes results as CSV, JSON Lines or a table.

mod values;

use std::io::Write;
use std::ops::Range;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch};
use arrow::datatypes::{DataType, Field, Fields};

use self::values::{Short, Values, write_text};
use super::Batches;
use crate::io::Destination;
use crate::io::table::{CELL_END, RIGHT_ALIGNED, TableSink};
use crate::runtime::{Block, Error, Formatted, JobScope, Mode, Sink};

/// Rows are formatted this many at a time: column by column, then pieced together.
const STRIDE: usize = 64;

/// The text form of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// Aligned columns, for people.
    Table,
    /// With a header. NULL is an empty field, and an empty string is "".
    Csv,
    /// One object a line.
    Json,
}

impl Format {
    pub(crate) fn sink(self, destination: Destination) -> Box<dyn Sink> {
        match self {
            Self::Table => Box::new(TableSink::new(destination.into_sink("txt"))),
            Self::Csv => destination.into_sink("csv"),
            Self::Json => destination.into_sink("jsonl"),
        }
    }
}

/// Formats rows of fixed columns, followed by some that hold the same number in every row.
pub(crate) struct Encoder {
    format: Format,
    fields: Fields,
    /// What goes before each value. Only JSON has any.
    labels: Vec<Vec<u8>>,
}

impl Encoder {
    pub fn new(format: Format, fields: &Fields, extra_names: &[&str]) -> Self {
        let extras =
            extra_names.iter().map(|name| Arc::new(Field::new(*name, DataType::Int64, false)));
        let fields: Fields = fields.iter().cloned().chain(extras).collect();
        let label = |(index, field): (usize, &Arc<Field>)| {
            let mut label = Vec::new();
            if format == Format::Json {
                label.extend((index == 0).then_some(b'{'));
                write_text(format, field.name(), &mut label);
                label.push(b':');
            }
            label
        };
        Self { format, labels: fields.iter().enumerate().map(label).collect(), fields }
    }

    pub fn header(&self) -> Vec<u8> {
        let mut header = Vec::new();
        for field in self.fields.iter().filter(|_| self.format != Format::Json) {
            header.extend(
                (self.format == Format::Table && field.data_type().is_numeric())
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

    /// Returns the function that appends a range of `rows` to a text.
    pub fn writer<'a>(
        &'a self,
        rows: &'a RecordBatch,
        extras: &[i64],
    ) -> impl FnMut(Range<usize>, &mut Vec<u8>) + use<'a> {
        let mut columns: Vec<_> =
            rows.columns().iter().map(|column| Values::new(self.format, column)).collect();
        let (separator, mut ending) = (self.separator(), Vec::new());
        for (label, value) in self.labels[columns.len()..].iter().zip(extras) {
            ending.push(separator);
            ending.extend(label);
            // Writing to a vector cannot fail.
            let _ = write!(ending, "{value}");
        }
        ending.extend((self.format == Format::Json).then_some(b'}'));
        let row_bytes = 20 * self.labels.len() + self.labels.iter().map(Vec::len).sum::<usize>();
        let mut cells = vec![[Short::NONE; STRIDE]; columns.len()];
        move |range, text| {
            text.reserve((rows.num_rows() - range.start) * row_bytes);
            for start in range.clone().step_by(STRIDE) {
                let count = STRIDE.min(range.end - start);
                for (values, cells) in columns.iter_mut().zip(&mut cells) {
                    values.fill(start, separator, &mut cells[..count]);
                }
                for row in 0..count {
                    for (column, cells) in cells.iter().enumerate() {
                        if self.format == Format::Json {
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
                }
            }
        }
    }

    fn separator(&self) -> u8 {
        if self.format == Format::Table { CELL_END } else { b',' }
    }
}

/// Sends `results` to `sink`. A changelog gets `_diff` after the batch column.
pub(crate) fn write_output<'scope>(
    job: &JobScope<'scope>,
    results: Batches<'scope>,
    (fields, mode): (&Fields, Mode),
    (destination, format): (Destination, Format),
    batch_column: Option<&str>,
) {
    let batch_column = batch_column.or(job.batch_column(mode).then_some("_batch"));
    let extra_names: Vec<&str> =
        batch_column.into_iter().chain(mode.has_retractions().then_some("_diff")).collect();
    let encoder = Encoder::new(format, fields, &extra_names);
    let names: Vec<&str> = encoder.fields.iter().map(|field| field.name().as_str()).collect();
    let header = (
        encoder.header(),
        format!("{format:?} with the columns {}", names.join(", ")).to_lowercase(),
        mode,
    );
    job.add_output(
        results,
        format.sink(destination),
        header,
        move |block: &Block<RecordBatch>, batch| {
            let mut write =
                encoder.writer(&block.rows, &[batch as i64, if block.retraction { -1 } else { 1 }]);
            Formatted::of(block, |rows, text| {
                write(rows, text);
                Ok::<_, Error>(())
            })
        },
    );
}

/// One row as JSON, for a message.
pub(super) fn describe_row(rows: &RecordBatch, row: usize) -> String {
    let mut text = Vec::new();
    Encoder::new(Format::Json, rows.schema_ref().fields(), &[]).writer(&rows.slice(row, 1), &[])(
        0..1,
        &mut text,
    );
    String::from_utf8_lossy(text.trim_ascii_end()).into_owned()
}

pub(super) fn describe_value(column: &ArrayRef, row: usize) -> String {
    let mut text = Vec::new();
    Values::new(Format::Json, column).write(row, &mut text);
    String::from_utf8_lossy(&text).into_owned()
}
