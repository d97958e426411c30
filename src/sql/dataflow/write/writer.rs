//! Writes rows that are not a job's result.

use std::path::Path;

use arrow::array::RecordBatch;
use arrow::datatypes::Fields;

use super::text::Encoder;
use super::{Format, Shelf, parquet};
use crate::io::Destination;
use crate::runtime::{Error, OutputState, Sink, Writing};

/// Writes Arrow rows just as a job writes its result. Dropping it unfinished leaves no file.
pub struct RowWriter {
    sink: Box<dyn Sink>,
    /// `None` for Parquet, whose rows go on the `shelf`.
    encoder: Option<Encoder>,
    shelf: Shelf,
    header: Vec<u8>,
    text: Vec<u8>,
}

impl RowWriter {
    /// Refuses an output that exists. The `fields` must have types that a SQL result can have.
    pub fn open(destination: Destination, fields: &Fields, format: Format) -> Result<Self, Error> {
        let (encoder, shelf) =
            (format.text().map(|text| Encoder::new(text, fields.clone())), Shelf::default());
        let mut sink = match &encoder {
            Some(encoder) => encoder.sink(destination),
            None => parquet::sink(destination, fields, shelf.clone(), 1),
        };
        sink.check_free(Writing::default())?;
        sink.open(&OutputState::default(), Writing::default())?;
        let header = encoder.as_ref().map(Encoder::header).unwrap_or_default();
        Ok(Self { sink, encoder, shelf, header, text: Vec::new() })
    }

    /// Adds the rows of all `parts`.
    pub fn write(&mut self, parts: &[RecordBatch]) -> Result<(), Error> {
        let Some(encoder) = &self.encoder else {
            let mut tickets = parts.iter().map(|rows| self.shelf.ticket(rows.clone()));
            return tickets.try_for_each(|ticket| self.sink.write(0, &[], &[&ticket]));
        };
        self.text.clear();
        parts.iter().for_each(|rows| encoder.write(rows, &[], &mut self.text, drop));
        self.sink.write(0, &self.header, &[&self.text])
    }

    /// Completes the output, and gives a file its name.
    pub fn finish(mut self) -> Result<(), Error> {
        self.sink.finish(&self.header)?;
        self.sink.prepare()?;
        self.sink.publish()
    }
}

/// Refuses a folder that holds anything or, with `overwrite`, removes its part files.
pub fn clear_parts(folder: &Path, overwrite: bool) -> Result<(), Error> {
    let sink = Destination::Folder(folder.to_owned()).into_sink("");
    sink.check_free(Writing { overwrite, ..Writing::default() })?;
    if folder.exists() { sink.clear_earlier_run() } else { Ok(()) }
}
