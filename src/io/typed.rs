//! Files of serde types.

use std::{marker::PhantomData, path::Path};

use serde::de::DeserializeOwned;

use super::csv::typed::{columns_of, deserialize_rows};
use super::csv::{CsvFiles, CsvOptions};
use super::{files, json};
use crate::events::{Input, Row};
use crate::runtime::{Cut, Error, InputFile, Parsed, Source};

/// CSV files with rows of type `D`.
///
/// A struct takes the columns that have its fields' names, ignoring case, and a tuple takes the
/// leading columns. An empty field is `None`.
pub struct Csv<D> {
    files: Vec<InputFile>,
    options: CsvOptions,
    rows: PhantomData<fn() -> D>,
}

impl<D> Csv<D> {
    /// Lists a file, a folder or a glob. Folders are read recursively, without names that start
    /// with `.` or `_`, and `-` is standard input. gzip and zstd are decompressed, and text is UTF-8
    /// or, with a byte-order mark, UTF-16.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_encoded(path, "utf-8")
    }

    /// As [`Self::open`], for text in an encoding such as `windows-1252` or `shift_jis`.
    pub fn open_encoded(path: impl AsRef<Path>, encoding: &str) -> Result<Self, Error> {
        let files = files::list(Path::new(""), path.as_ref(), Some(encoding))?;
        Ok(Self { files, options: CsvOptions::default(), rows: PhantomData })
    }

    /// Sets the delimiter. By default the header tells a comma, semicolon, tab or bar.
    pub fn delimiter(mut self, delimiter: u8) -> Self {
        self.options.delimiter = Some(delimiter);
        self
    }

    /// The files have no header, and columns go by position.
    pub fn without_header(mut self) -> Self {
        self.options.headerless = true;
        self
    }

    /// Passes over this many lines at the top of each file.
    pub fn skip_lines(mut self, lines: usize) -> Self {
        self.options.skip_lines = lines;
        self
    }
}

impl<D: Row + Send + DeserializeOwned> From<Csv<D>> for Input<D> {
    fn from(csv: Csv<D>) -> Self {
        Self::new(CsvRows(CsvFiles::new(csv.files, csv.options, columns_of::<D>()), csv.rows))
    }
}

struct CsvRows<D>(CsvFiles, PhantomData<fn() -> D>);

impl<D: Row + Send + DeserializeOwned> Source for CsvRows<D> {
    type Rows = Vec<D>;

    fn files(&self) -> &[InputFile] {
        &self.0.files
    }

    fn read(&self, file: &InputFile, cut: Cut) -> Result<Parsed<Vec<D>>, Error> {
        let (cells, layout) = self.0.read(file, cut)?;
        let (rows, failed) = deserialize_rows(&cells, layout);
        Ok(cells.text.into_parsed(rows, cells.bad, failed))
    }
}

/// Files with one JSON value of type `D` on each line.
pub struct JsonLines<D> {
    files: Vec<InputFile>,
    rows: PhantomData<fn() -> D>,
}

impl<D> JsonLines<D> {
    /// Lists a file, a folder or a glob, as [`Csv::open`] does.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, Error> {
        Self::open_encoded(path, "utf-8")
    }

    /// As [`Self::open`], for text in an encoding such as `windows-1252` or `shift_jis`.
    pub fn open_encoded(path: impl AsRef<Path>, encoding: &str) -> Result<Self, Error> {
        let files = files::list(Path::new(""), path.as_ref(), Some(encoding))?;
        Ok(Self { files, rows: PhantomData })
    }
}

impl<D: Row + Send + DeserializeOwned> From<JsonLines<D>> for Input<D> {
    fn from(json: JsonLines<D>) -> Self {
        Self::new(json)
    }
}

impl<D: Row + Send + DeserializeOwned> Source for JsonLines<D> {
    type Rows = Vec<D>;

    fn files(&self) -> &[InputFile] {
        &self.files
    }

    fn read(&self, file: &InputFile, cut: Cut) -> Result<Parsed<Vec<D>>, Error> {
        let mut rows = Vec::new();
        let parse = |line: &str, _: &[u8]| serde_json::from_str(line).map(|row| rows.push(row));
        let (text, bad) = json::read_records(file, cut, None, parse)?;
        Ok(text.into_parsed(rows, bad, Vec::new()))
    }
}
