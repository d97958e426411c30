//! A declared table as a source.

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef};

use super::convert::Converter;
use super::{evaluate, times_in};
use crate::io::csv::{Columns, CsvFiles, CsvOptions};
use crate::io::{files, json};
use crate::runtime::{BadRecord, Cut, Error, InputFile, Parsed, Rows, Source, TableSettings};
use crate::sql::expression::describe_error;
use crate::sql::plan::{Table, TableFormat};

pub(crate) struct TableSource {
    table: Table,
    reader: Reader,
    /// The columns that are read, and perhaps the file's name.
    converted: SchemaRef,
}

enum Reader {
    Csv(CsvFiles),
    Json { files: Vec<InputFile>, names: Vec<String> },
}

impl TableSource {
    /// Lists the files at `path`, which is relative to `base`.
    pub fn open(table: &Table, base: &Path, path: &Path) -> Result<Self, Error> {
        let files = files::list(base, path, None)?;
        let names: Vec<String> = table.stored.iter().map(|field| field.name().clone()).collect();
        let options = &table.options;
        let reader = match options.format.map_or_else(|| format_of(&table.name, &files), Ok)? {
            TableFormat::Csv => {
                let (delimiter, headerless, skip_lines) =
                    (options.delimiter, options.headerless, options.skip_lines);
                Reader::Csv(CsvFiles::new(
                    files,
                    CsvOptions { delimiter, headerless, skip_lines },
                    Columns::All(names),
                ))
            }
            TableFormat::Parquet => return Err(Error::Refused("Parquet is not read yet".into())),
            TableFormat::Json => {
                let absent = json::absent_fields(&files, &names)?;
                if !absent.is_empty() {
                    let problem = format!("no row has the fields {absent:?}");
                    return Err(Error::BadFile {
                        file: base.join(path).display().to_string(),
                        problem,
                    });
                }
                Reader::Json {
                    files,
                    names: table.read.iter().map(|&column| names[column].clone()).collect(),
                }
            }
        };
        let file_name =
            table.reads_file_name.then(|| Field::new("file_name", DataType::Utf8, true));
        let fields = table.read.iter().map(|&column| table.stored[column].clone()).chain(file_name);
        Ok(Self {
            table: table.clone(),
            reader,
            converted: Arc::new(Schema::new(fields.collect::<Vec<_>>())),
        })
    }

    pub fn name(&self) -> &str {
        &self.table.name
    }

    pub fn settings(&self) -> TableSettings {
        TableSettings {
            delay: self.table.watermark.map(|watermark| watermark.delay),
            max_jump: self.table.options.max_jump,
            skip_bad_rows: self.table.options.skip_bad_rows,
            is_static: self.table.options.is_static,
            follows_wall_clock: self.table.watermark.is_some_and(|mark| mark.follows_wall_clock),
        }
    }

    /// Adds the computed columns. Rows on which one fails join those that have `failed`.
    fn compute(
        &self,
        mut rows: RecordBatch,
        failed: &mut Vec<BadRecord>,
    ) -> Result<RecordBatch, Error> {
        let project =
            |rows: &RecordBatch| evaluate::project(rows, &self.table.columns, &self.table.schema);
        if failed.is_empty()
            && let Ok(rows) = project(&rows)
        {
            return Ok(rows);
        }
        failed.extend(evaluate::failures(&rows, project));
        failed.sort_by_key(|bad| bad.index);
        failed.dedup_by_key(|bad| bad.index);
        let mut keep = vec![true; rows.num_rows()];
        failed.iter().for_each(|bad| keep[bad.index] = false);
        rows = rows.retain(&keep);
        project(&rows).map_err(|error| Error::BadResult(describe_error(&error)))
    }
}

fn format_of(table: &str, files: &[InputFile]) -> Result<TableFormat, Error> {
    let of_file = |file: &InputFile| match &*file.format_extension()? {
        "csv" | "tsv" => Some(TableFormat::Csv),
        "json" | "jsonl" | "ndjson" => Some(TableFormat::Json),
        _ => None,
    };
    let first = of_file(&files[0]);
    match (first, files.iter().find(|file| of_file(file) != first)) {
        (Some(format), None) => Ok(format),
        (_, odd) => Err(Error::Refused(format!(
            "cannot tell the format of table {table} from the name {}; set format = 'csv' or 'json', or narrow its path",
            odd.filter(|_| first.is_some()).unwrap_or(&files[0]).path.display()
        ))),
    }
}

impl Source for Arc<TableSource> {
    type Rows = RecordBatch;

    fn files(&self) -> &[InputFile] {
        match &self.reader {
            Reader::Csv(csv) => &csv.files,
            Reader::Json { files, .. } => files,
        }
    }

    fn read(&self, file: &InputFile, cut: Cut) -> Result<Parsed<RecordBatch>, Error> {
        let table = &self.table;
        let (cells, positions): (_, Vec<usize>) = match &self.reader {
            Reader::Csv(csv) => {
                let (cells, layout) = csv.read(file, cut)?;
                (cells, table.read.iter().filter_map(|&column| layout.positions[column]).collect())
            }
            Reader::Json { names, .. } => {
                (json::read_cells(file, cut, names)?, (0..names.len()).collect())
            }
        };
        let mut failed = Vec::new();
        let convert = |(&column, field): (&usize, &Arc<Field>)| {
            Converter { cells: &cells, column, field, options: &table.options, failed: &mut failed }
                .convert()
        };
        let mut columns: Vec<ArrayRef> =
            positions.iter().zip(self.converted.fields()).map(convert).collect();
        if table.reads_file_name {
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            columns.push(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(
                name,
                cells.rows(),
            ))));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(cells.rows()));
        let rows =
            RecordBatch::try_new_with_options(Arc::clone(&self.converted), columns, &options);
        let rows = self.compute(rows.expect("columns have their declared types"), &mut failed)?;
        let times = table.watermark.filter(|watermark| !watermark.follows_wall_clock);
        let times = times.map(|watermark| times_in(&rows, watermark.column).into_owned());
        Ok(Parsed {
            times: times.unwrap_or_default(),
            ..cells.text.into_parsed(rows, cells.bad, failed)
        })
    }
}
