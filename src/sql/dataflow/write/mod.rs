//! Writes results as CSV, JSON Lines, Parquet or a table.

mod parquet;
mod text;
mod values;
#[cfg(feature = "cli")]
mod writer;

use std::sync::Arc;

use arrow::array::{ArrayRef, Int64Array, RecordBatch};
use arrow::datatypes::{DataType, Field, FieldRef, Fields, Schema};

pub(crate) use self::parquet::Shelf;
use self::text::{Encoder, Text};
use self::values::Values;
#[cfg(feature = "cli")]
pub use self::writer::{RowWriter, clear_parts};
use super::Batches;
use crate::io::Destination;
use crate::runtime::{Block, Error, Formatted, JobScope, Mode};

/// The form of a result.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
pub enum Format {
    /// Aligned columns, for people.
    Table,
    /// With a header. NULL is an empty field, and an empty string is "".
    Csv,
    /// One object a line.
    Json,
    /// Typed columns, compressed with Snappy.
    Parquet,
}

impl Format {
    fn text(self) -> Option<Text> {
        match self {
            Self::Table => Some(Text::Table),
            Self::Csv => Some(Text::Csv),
            Self::Json => Some(Text::Json),
            Self::Parquet => None,
        }
    }
}

/// Where and how a job's result is written. All of a process's workers share one.
pub(crate) struct ResultOutput<'a> {
    pub destination: Destination,
    pub format: Format,
    pub batch_column: Option<&'a str>,
    pub threads: usize,
    pub shelf: Shelf,
}

impl ResultOutput<'_> {
    /// A changelog gets `_diff` after the batch column.
    pub fn write<'scope>(
        &self,
        job: &JobScope<'scope>,
        results: Batches<'scope>,
        fields: &Fields,
        mode: Mode,
    ) {
        let batch_column = self
            .batch_column
            .or(job.batch_column(mode, self.destination.is_one_file()).then_some("_batch"));
        let extras = batch_column.into_iter().chain(mode.has_retractions().then_some("_diff"));
        let extras = extras.map(|name| Arc::new(Field::new(name, DataType::Int64, false)));
        let fields: Fields = fields.iter().cloned().chain(extras).collect();
        let names: Vec<&str> = fields.iter().map(|field| field.name().as_str()).collect();
        let shape =
            format!("{:?} with the columns {}", self.format, names.join(", ")).to_lowercase();
        let extras = |block: &Block<RecordBatch>, batch: u64| {
            [batch as i64, if block.retraction { -1 } else { 1 }]
        };
        let destination = self.destination.clone();
        if let Some(text) = self.format.text() {
            let encoder = Encoder::new(text, fields);
            let (sink, header) = (encoder.sink(destination), encoder.header());
            return job.add_output(results, sink, (header, shape, mode), move |block, batch| {
                let (mut text, mut ends) = (Vec::new(), Vec::with_capacity(block.len()));
                encoder.write(&block.rows, &extras(block, batch), &mut text, |end| ends.push(end));
                Ok(Formatted::of_text(block, text, &ends))
            });
        }
        let sink = parquet::sink(destination, &fields, self.shelf.clone(), self.threads);
        let (schema, shelf) = (Arc::new(Schema::new(fields)), self.shelf.clone());
        job.add_output(results, sink, (Vec::new(), shape, mode), move |block, batch| {
            let extras = (extras(block, batch).into_iter())
                .map(|value| Arc::new(Int64Array::from_value(value, block.len())) as ArrayRef);
            let columns = block.rows.columns().iter().cloned().chain(extras);
            let columns = columns.take(schema.fields().len()).collect();
            let rows = RecordBatch::try_new(Arc::clone(&schema), columns);
            shelf.put(block, &rows.map_err(|error| Error::BadResult(error.to_string()))?)
        });
    }
}

/// Replaces each type that is not nested, in order.
pub(super) fn map_leaves(fields: &Fields, map: &mut dyn FnMut(&DataType) -> DataType) -> Fields {
    fn map_field(field: &FieldRef, map: &mut dyn FnMut(&DataType) -> DataType) -> FieldRef {
        let data_type = match field.data_type() {
            DataType::Struct(fields) => DataType::Struct(map_leaves(fields, map)),
            DataType::List(item) => DataType::List(map_field(item, map)),
            DataType::Map(entry, is_sorted) => DataType::Map(map_field(entry, map), *is_sorted),
            leaf => map(leaf),
        };
        Arc::new(Field::clone(field).with_data_type(data_type))
    }
    fields.iter().map(|field| map_field(field, map)).collect()
}

/// One row as JSON, for a message.
pub(super) fn describe_row(rows: &RecordBatch, row: usize) -> String {
    let (encoder, mut text) =
        (Encoder::new(Text::Json, rows.schema().fields().clone()), Vec::new());
    encoder.write(&rows.slice(row, 1), &[], &mut text, drop);
    String::from_utf8_lossy(text.trim_ascii_end()).into_owned()
}

pub(super) fn describe_value(column: &ArrayRef, row: usize) -> String {
    let mut described = String::new();
    each_as_json(&column.slice(row, 1), |json| described.push_str(json));
    described
}

pub(super) fn each_as_json(column: &ArrayRef, mut visit: impl FnMut(&str)) {
    let (mut values, mut text) = (Values::new(Text::Json, column), Vec::new());
    for row in 0..column.len() {
        text.clear();
        values.write(row, &mut text);
        visit(&String::from_utf8_lossy(&text));
    }
}
