//! A declared table as a source.

mod autumn;
mod conform;
mod convert;
mod folders;
mod infer;
mod nested;
mod parquet;
mod views;

use std::path::Path;
use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, RecordBatch, RecordBatchOptions, StringArray};
use arrow::datatypes::{DataType, Field, Schema, SchemaRef, TimestampMicrosecondType};
use arrow::error::ArrowError;

use self::autumn::Autumn;
use self::conform::conform;
use self::convert::Converter;
use self::folders::Folders;
pub(crate) use self::infer::infer_columns;
use self::parquet::{Footer, ParquetFiles};
use super::{evaluate, times_in};
use crate::io::cells::Cells;
use crate::io::csv::{Columns, CsvFiles, name_by_position};
use crate::io::{files, json};
use crate::runtime::{BadRecord, Cut, Error, InputFile, Job, Parsed, Rows, Source, TableSettings};
use crate::sql::expression::describe_error;
use crate::sql::plan::{Table, TableFormat, TableOptions};
use crate::time::fold::{Reading, readings};

pub(crate) struct TableSource {
    table: Table,
    files: Vec<InputFile>,
    reader: Reader,
    folders: Folders,
    /// The columns that are read from within the files.
    within: Vec<Field>,
    /// All the columns that are read, and perhaps the file's name.
    converted: SchemaRef,
    autumn: Autumn,
    /// The names of all the columns, if the files may have no others.
    inferred: Option<Vec<String>>,
}

enum Reader {
    /// With the place of each column that is read among those that are declared.
    Csv(CsvFiles, Vec<usize>),
    Json(Vec<String>),
    Parquet(ParquetFiles),
}

/// A block's columns in their declared types.
struct Decoded {
    columns: Vec<Column>,
    /// Rows in which a value cannot be read.
    failed: Vec<BadRecord>,
    /// Has the number of rows in place of the rows.
    source: Parsed<usize>,
}

struct Column {
    values: ArrayRef,
    /// Its times near a repeated hour.
    readings: Vec<Reading>,
}

impl TableSource {
    /// Lists the files at `path`, which is relative to `base`.
    pub fn open(table: &Table, base: &Path, path: &Path, job: &Job) -> Result<Self, Error> {
        let options = &table.options;
        let (files, format) = match list(&table.name, options, base, path) {
            Err(Error::NoFiles(_)) if job.may_have_consumed_all() => (Vec::new(), TableFormat::Csv),
            listed => listed?,
        };
        let folders = Folders::new(base, path);
        let is_within = |field: &&Field| {
            files.first().is_none_or(|file| folders.value(file, field.name()).is_none())
        };
        let read = || table.read.iter().map(|&column| &table.stored[column]);
        let within: Vec<Field> = read().filter(is_within).cloned().collect();
        let name = |field: &Field| field.name().clone();
        let declared: Vec<String> = table.stored.iter().filter(is_within).map(name).collect();
        let wanted: Vec<String> = within.iter().map(name).collect();
        let reader = match format {
            TableFormat::Csv => {
                let places = (0..declared.len()).filter(|&at| wanted.contains(&declared[at]));
                let places = places.collect();
                Reader::Csv(
                    CsvFiles::new(files.clone(), options.csv(), Columns::All(declared)),
                    places,
                )
            }
            TableFormat::Json => {
                let absent = json::absent_fields(&files, options.records.as_deref(), &declared)?;
                if !absent.is_empty() {
                    let mut problem = format!("no row has the fields {absent:?}");
                    if absent.len() == declared.len() && options.records.is_none() {
                        problem +=
                            "; if the rows are in an array field, name it with records = '…'";
                    }
                    let file = base.join(path).display().to_string();
                    return Err(Error::BadFile { file, problem });
                }
                Reader::Json(wanted)
            }
            TableFormat::Parquet => Reader::Parquet(ParquetFiles::new(declared, wanted)),
        };
        let file_name =
            table.reads_file_name.then(|| Field::new("file_name", DataType::Utf8, true));
        let converted = Arc::new(Schema::new(read().cloned().chain(file_name).collect::<Vec<_>>()));
        let (table, autumn) = (table.clone(), Autumn::default());
        let inferred = options.refuses_new_fields.then(|| table.stored.iter().map(name).collect());
        Ok(Self { table, files, reader, folders, within, converted, autumn, inferred })
    }

    pub fn name(&self) -> &str {
        &self.table.name
    }

    pub fn settings(&self) -> TableSettings {
        let Table { watermark, options, .. } = &self.table;
        TableSettings {
            delay: watermark.map(|watermark| watermark.delay),
            max_jump: options.max_jump,
            idle_after: options.idle_after,
            skip_bad_rows: options.skip_bad_rows,
            is_static: options.is_static,
            follows_wall_clock: watermark.is_some_and(|watermark| watermark.follows_wall_clock),
        }
    }

    fn decode(&self, file: &InputFile, cut: Cut) -> Result<Decoded, Error> {
        Ok(match &self.reader {
            Reader::Csv(csv, places) => {
                let (cells, layout) = csv.read(file, cut)?;
                if self.table.options.headerless {
                    self.refuse_new_fields(file, (0..layout.header.len()).map(name_by_position))?;
                } else {
                    self.refuse_new_fields(file, layout.header.iter())?;
                }
                self.convert(cells, places.iter().filter_map(|&place| layout.positions[place]))
            }
            Reader::Json(names) => {
                let records = self.table.options.records.as_deref();
                let cells = json::read_cells(file, cut, records, names, self.inferred.as_deref())?;
                self.convert(cells, 0..names.len())
            }
            Reader::Parquet(parquet) => {
                let (arrays, source) = parquet.read(file, cut)?;
                self.refuse_new_fields(
                    file,
                    Footer::of(file)?.fields().iter().map(|it| it.name()),
                )?;
                self.conform(&arrays, source).map_err(|error| match error {
                    ArrowError::ExternalError(problem) => file.error(problem.to_string()),
                    other => file.error(other.to_string()),
                })?
            }
        })
    }

    fn refuse_new_fields(
        &self,
        file: &InputFile,
        mut names: impl ExactSizeIterator<Item: AsRef<str>>,
    ) -> Result<(), Error> {
        // A file has all of the columns that are read within it, so only a wider one can have others.
        let inferred = self.inferred.as_deref().filter(|_| names.len() > self.within.len());
        let problem = inferred
            .and_then(|inferred| names.find_map(|name| json::new_field(inferred, name.as_ref())));
        problem.map_or(Ok(()), |problem| Err(file.error(problem)))
    }

    fn convert(&self, cells: Cells, positions: impl Iterator<Item = usize>) -> Decoded {
        let (options, mut failed) = (&self.table.options, Vec::new());
        let convert = |(position, field)| {
            let texts = cells.column(position);
            let values = Converter::new(texts, field, options, &mut failed).convert();
            let is_local =
                |cell: crate::io::cells::Cell| options.time_format.is_local(cell.bytes());
            self.column(values, |row| texts.get(row).is_some_and(is_local))
        };
        let (columns, rows) = (positions.zip(&self.within).map(convert).collect(), cells.rows());
        Decoded { columns, failed, source: cells.text.into_parsed(rows, cells.bad, Vec::new()) }
    }

    fn conform(&self, arrays: &[ArrayRef], source: Parsed<usize>) -> Result<Decoded, ArrowError> {
        let (options, mut failed) = (&self.table.options, Vec::new());
        let conform = |(array, field): (&ArrayRef, _)| {
            let values = conform(array, field, options, &mut failed)?;
            Ok(self.column(values, |row| match array.as_string_opt::<i32>() {
                Some(texts) => options.time_format.is_local(texts.value(row).as_bytes()),
                None => matches!(array.data_type(), DataType::Timestamp(_, None)),
            }))
        };
        let columns =
            arrays.iter().zip(&self.within).map(conform).collect::<Result<_, ArrowError>>()?;
        Ok(Decoded { columns, failed, source })
    }

    fn column(&self, values: ArrayRef, is_local: impl Fn(usize) -> bool) -> Column {
        let times = values.as_primitive_opt::<TimestampMicrosecondType>();
        let zoned = self.table.options.time_format.zone().zip(times);
        let readings = zoned.map(|(zone, times)| readings(zone, times.iter(), is_local));
        Column { readings: readings.unwrap_or_default(), values }
    }

    /// Puts the columns from within `file` together with those from its path.
    fn assemble(
        &self,
        file: &InputFile,
        within: Vec<Column>,
        rows: usize,
    ) -> Result<RecordBatch, Error> {
        let mut within = self.within.iter().zip(within).peekable();
        let mut columns = Vec::new();
        for field in self.table.read.iter().map(|&column| &self.table.stored[column]) {
            columns.push(match within.next_if(|(next, _)| next.name() == field.name()) {
                Some((_, column)) => column.values,
                None => self.folders.column(file, field, &self.table.options, rows)?,
            });
        }
        if self.table.reads_file_name {
            let name = file.path.file_name().unwrap_or_default().to_string_lossy();
            columns.push(Arc::new(StringArray::from_iter_values(std::iter::repeat_n(name, rows))));
        }
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let rows =
            RecordBatch::try_new_with_options(Arc::clone(&self.converted), columns, &options);
        Ok(rows.expect("columns have their declared types"))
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

/// A table's files, and their format.
fn list(
    table: &str,
    options: &TableOptions,
    base: &Path,
    path: &Path,
) -> Result<(Vec<InputFile>, TableFormat), Error> {
    let files = files::list(base, path, options.encoding.as_deref())?;
    let implied = options.records.as_ref().map(|_| TableFormat::Json);
    let format = options.format.or(implied).map_or_else(|| format_of(table, &files), Ok)?;
    Ok((files, format))
}

fn format_of(table: &str, files: &[InputFile]) -> Result<TableFormat, Error> {
    let of_file = |file: &InputFile| match &*file.format_extension()? {
        "csv" | "tsv" => Some(TableFormat::Csv),
        "json" | "jsonl" | "ndjson" => Some(TableFormat::Json),
        "parquet" => Some(TableFormat::Parquet),
        _ => None,
    };
    let first = of_file(&files[0]);
    match (first, files.iter().find(|file| of_file(file) != first)) {
        (Some(format), None) => Ok(format),
        (_, odd) => Err(Error::Refused(format!(
            "cannot tell the format of table {table} from the name {}; set format = 'csv', 'json' or 'parquet', or narrow its path",
            odd.filter(|_| first.is_some()).unwrap_or(&files[0]).path.display()
        ))),
    }
}

impl Source for Arc<TableSource> {
    type Rows = RecordBatch;

    fn files(&self) -> &[InputFile] {
        &self.files
    }

    fn read(&self, file: &InputFile, cut: Cut) -> Result<Parsed<RecordBatch>, Error> {
        let mut block = self.decode(file, cut)?;
        if self.table.options.time_format.zone().is_some() {
            self.autumn.settle(file, &mut block, |cut| self.decode(file, cut))?;
        }
        let Decoded { columns, mut failed, source } = block;
        let rows = self.compute(self.assemble(file, columns, source.rows)?, &mut failed)?;
        let watermark = self.table.watermark.filter(|watermark| !watermark.follows_wall_clock);
        let times = watermark.map(|watermark| times_in(&rows, watermark.column).into_owned());
        let Parsed { bad, records, extent, .. } = source;
        let bad = BadRecord::merge(bad, failed);
        Ok(Parsed { rows, times: times.unwrap_or_default(), bad, records, extent })
    }
}
