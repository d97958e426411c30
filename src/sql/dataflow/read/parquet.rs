//! Reads Parquet files in blocks.
//!
//! A file's rows are spread evenly over its offsets, so that a block has about as many bytes as one
//! of text, however large the row groups are. Each column of a row group has one decoder, which the
//! blocks share: workers decode different groups, and different columns, at the same time.

use std::collections::VecDeque;
use std::fs::File;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, OnceLock};

use arrow::array::{Array, ArrayRef, RecordBatch, new_empty_array};
use arrow::compute::concat;
use arrow::datatypes::{DataType, Fields, Schema, TimeUnit};
use parquet::arrow::ProjectionMask;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader,
    ParquetRecordBatchReaderBuilder,
};
use parquet::basic::Type;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::reader::{ChunkReader, Length};

use super::views;
use crate::io::json::same_name;
use crate::runtime::{Cut, Error, Extent, InputFile, Parsed, Records, Start, lock};
use crate::sql::dataflow::write::{describe_row, map_leaves};

/// A file that is compressed to almost nothing gets shorter blocks.
const MOST_BLOCK_ROWS: u64 = 1 << 18;
const DECODED_AT_ONCE: usize = 8192;
/// A decoder keeps this many rows for blocks that come a little out of order.
const KEPT_ROWS: u64 = 1 << 16;
/// Beyond this many, the row group that was used longest ago must be opened again.
const MOST_OPEN_GROUPS: usize = 64;

/// What a file's footer says.
#[derive(Clone)]
pub(super) struct Footer {
    file: Reopening,
    metadata: ArrowReaderMetadata,
    /// The same, with views for its columns of text, which decode without a copy of each value.
    viewed: ArrowReaderMetadata,
    /// The first row of each row group, and the number of rows.
    bounds: Arc<[u64]>,
}

impl Footer {
    pub fn of(file: &InputFile) -> Result<&Self, Error> {
        let reopening = Reopening { path: file.path.clone(), bytes: file.bytes };
        file.notes(|| Self::read(reopening).map_err(|error| unreadable(file, error)))
    }

    fn read(file: Reopening) -> ParquetResult<Self> {
        // Without its writer's Arrow schema a file has plain types: no dictionaries, no views.
        let options = ArrowReaderOptions::new().with_skip_arrow_metadata(true);
        let mut metadata = ArrowReaderMetadata::load(&file, options.clone())?;
        let retyped = |metadata: &ArrowReaderMetadata, fields: Fields| {
            let options = options.clone().with_schema(Arc::new(Schema::new(fields)));
            ArrowReaderMetadata::try_new(Arc::clone(metadata.metadata()), options)
        };
        let leaves = metadata.parquet_schema().columns().iter();
        let is_int96: Vec<_> = leaves.map(|leaf| leaf.physical_type() == Type::INT96).collect();
        if is_int96.contains(&true) {
            // They are in UTC, and as nanoseconds would wrap around beyond the year 2262.
            let mut is_int96 = is_int96.into_iter();
            let fields =
                map_leaves(metadata.schema().fields(), &mut |leaf| match is_int96.next() {
                    Some(true) => DataType::Timestamp(TimeUnit::Microsecond, Some("UTC".into())),
                    _ => leaf.clone(),
                });
            metadata = retyped(&metadata, fields)?;
        }
        let viewed = retyped(&metadata, views::of_text(metadata.schema().fields()))?;
        let mut bounds = vec![0u64];
        for group in metadata.metadata().row_groups() {
            bounds.push(bounds[bounds.len() - 1].saturating_add(group.num_rows().try_into()?));
        }
        Ok(Self { file, metadata, viewed, bounds: bounds.into() })
    }

    pub fn fields(&self) -> &Fields {
        self.metadata.schema().fields()
    }

    pub fn position(&self, name: &str) -> Option<usize> {
        self.fields().iter().position(|field| same_name(name, field.name()))
    }

    fn locate(&self, cut: Cut) -> (Extent, Range<u64>) {
        let (bytes, rows) = (self.file.bytes, self.bounds[self.bounds.len() - 1]);
        let scale = |count: u64, by: u64, over: u64| {
            u64::try_from(u128::from(count) * u128::from(by) / u128::from(over.max(1)))
                .unwrap_or(u64::MAX)
        };
        let (Start::Exact(start) | Start::Guess(start)) = cut.start;
        let longest = scale(MOST_BLOCK_ROWS, bytes, rows).max(1);
        let end = cut.until.clamp(start + 1, start.saturating_add(longest)).min(bytes);
        let start = start.min(end);
        let rows = scale(start, rows, bytes)..scale(end, rows, bytes);
        (Extent { start, end, lines: rows.end - rows.start, is_last: end == bytes }, rows)
    }

    /// The row groups that hold `rows`, and which rows of each.
    fn groups(&self, rows: &Range<u64>) -> impl Iterator<Item = (usize, Range<u64>)> {
        let first = self.bounds.partition_point(|&start| start <= rows.start) - 1;
        let groups = (first..).zip(self.bounds[first..].windows(2));
        let groups =
            groups.take_while(|(_, bounds)| bounds[0] < rows.end).map(|(group, bounds)| {
                (group, rows.start.max(bounds[0]) - bounds[0]..rows.end.min(bounds[1]) - bounds[0])
            });
        groups.filter(|(_, rows)| !rows.is_empty())
    }

    fn reader(
        &self,
        metadata: &ArrowReaderMetadata,
        group: usize,
        from: u64,
    ) -> ParquetRecordBatchReaderBuilder<Reopening> {
        let (file, metadata) = (self.file.clone(), metadata.clone());
        let reader = ParquetRecordBatchReaderBuilder::new_with_metadata(file, metadata)
            .with_row_groups(vec![group])
            .with_batch_size(DECODED_AT_ONCE);
        if from > 0 { reader.with_offset(from as usize) } else { reader }
    }
}

fn unreadable(file: &InputFile, error: impl std::fmt::Display) -> Error {
    file.error(format!("cannot be read as Parquet: {error}"))
}

/// Holds no file open, so that any number can be under way.
#[derive(Clone)]
struct Reopening {
    path: PathBuf,
    bytes: u64,
}

impl Length for Reopening {
    fn len(&self) -> u64 {
        self.bytes
    }
}

impl ChunkReader for Reopening {
    type T = <File as ChunkReader>::T;

    fn get_read(&self, start: u64) -> ParquetResult<Self::T> {
        File::open(&self.path)?.get_read(start)
    }

    fn get_bytes(&self, start: u64, length: usize) -> ParquetResult<bytes::Bytes> {
        if start.saturating_add(length as u64) > self.bytes {
            return Err(ParquetError::EOF("a page lies beyond the end of the file".to_owned()));
        }
        File::open(&self.path)?.get_bytes(start, length)
    }
}

/// One column of one row group.
#[derive(Default)]
struct Decoder {
    reader: Option<ParquetRecordBatchReader>,
    /// Consecutive arrays, each with its first row.
    decoded: VecDeque<(u64, ArrayRef)>,
    next_row: u64,
}

impl Decoder {
    /// Adds `rows` to `parts`. `open` gives a reader that starts at some row.
    fn read(
        &mut self,
        rows: &Range<u64>,
        open: impl FnOnce(u64) -> ParquetResult<ParquetRecordBatchReader>,
        parts: &mut Vec<ArrayRef>,
    ) -> ParquetResult<()> {
        let oldest = self.decoded.front().map_or(self.next_row, |(first, _)| *first);
        let is_near = (oldest..self.next_row + KEPT_ROWS).contains(&rows.start);
        let mut reader = match self.reader.take() {
            Some(reader) if is_near => reader,
            _ => {
                *self = Self { next_row: rows.start, ..Self::default() };
                open(rows.start)?
            }
        };
        while self.next_row < rows.end {
            let ended = || ParquetError::EOF("a column has too few values".to_owned());
            let batch = reader.next().ok_or_else(ended)??;
            self.decoded.push_back((self.next_row, Arc::clone(batch.column(0))));
            self.next_row += batch.num_rows() as u64;
        }
        self.reader = Some(reader);
        for (first, array) in &self.decoded {
            let (start, end) = (rows.start.max(*first), rows.end.min(first + array.len() as u64));
            if start < end {
                parts.push(array.slice((start - first) as usize, (end - start) as usize));
            }
        }
        self.decoded.retain(|(first, _)| first + KEPT_ROWS + DECODED_AT_ONCE as u64 > rows.start);
        Ok(())
    }
}

struct OpenGroup {
    path: PathBuf,
    number: usize,
    decoders: Vec<Mutex<Decoder>>,
}

/// The Parquet files of one table.
pub(super) struct ParquetFiles {
    /// Every file must have them all.
    declared: Vec<String>,
    read: Vec<String>,
    /// The one that was used last is at the back.
    open: Mutex<VecDeque<Arc<OpenGroup>>>,
}

impl ParquetFiles {
    pub fn new(declared: Vec<String>, read: Vec<String>) -> Self {
        Self { declared, read, open: Mutex::default() }
    }

    /// Gives the columns as the file types them, and the number of rows.
    pub fn read(
        &self,
        file: &InputFile,
        cut: Cut,
    ) -> Result<(Vec<ArrayRef>, Parsed<usize>), Error> {
        let footer = Footer::of(file)?;
        let missing: Vec<_> =
            self.declared.iter().filter(|name| footer.position(name).is_none()).collect();
        if !missing.is_empty() {
            let present: Vec<_> = footer.fields().iter().map(|field| field.name()).collect();
            return Err(file.error(format!("it lacks the columns {missing:?}; it has {present:?}")));
        }
        let (extent, rows) = footer.locate(cut);
        let columns = self.decode(footer, &rows).map_err(|error| unreadable(file, error))?;
        let records = Arc::new(WholeRows { footer: footer.clone(), rows, json: OnceLock::new() });
        let (rows, times, bad) = (extent.lines as usize, Vec::new(), Vec::new());
        Ok((columns, Parsed { rows, times, bad, records, extent }))
    }

    fn decode(&self, footer: &Footer, rows: &Range<u64>) -> ParquetResult<Vec<ArrayRef>> {
        let groups: Vec<_> = footer
            .groups(rows)
            .map(|(number, rows)| (self.group(footer, number, &rows), rows))
            .collect();
        let decode_column = |column: usize, position: usize| -> ParquetResult<_> {
            let mut parts = Vec::new();
            for (group, rows) in &groups {
                let open = |from| {
                    let only = ProjectionMask::roots(footer.metadata.parquet_schema(), [position]);
                    footer.reader(&footer.viewed, group.number, from).with_projection(only).build()
                };
                lock(&group.decoders[column]).read(rows, open, &mut parts)?;
            }
            Ok(match footer.fields()[position].data_type() {
                DataType::Utf8 => views::concat(&parts)?,
                data_type if parts.is_empty() => new_empty_array(data_type),
                _ => concat(&parts.iter().map(|part| &**part).collect::<Vec<_>>())?,
            })
        };
        let is_free = |&(column, _): &(usize, usize)| {
            groups.iter().all(|(group, _)| group.decoders[column].try_lock().is_ok())
        };
        let positions = self.read.iter().filter_map(|name| footer.position(name));
        let mut waiting = Vec::from_iter(positions.enumerate());
        let mut columns = vec![None; waiting.len()];
        while !waiting.is_empty() {
            // A column that another worker is decoding is left for later.
            let (column, position) = waiting.remove(waiting.iter().position(is_free).unwrap_or(0));
            columns[column] = Some(decode_column(column, position)?);
        }
        Ok(columns.into_iter().flatten().collect())
    }

    /// A row group stays open until its last rows are asked for.
    fn group(&self, footer: &Footer, number: usize, rows: &Range<u64>) -> Arc<OpenGroup> {
        let (mut open, path) = (lock(&self.open), &footer.file.path);
        let known = open.iter().rposition(|group| group.number == number && group.path == *path);
        let group = known.and_then(|at| open.remove(at)).unwrap_or_else(|| {
            let decoders = self.read.iter().map(|_| Mutex::default()).collect();
            Arc::new(OpenGroup { path: path.clone(), number, decoders })
        });
        if footer.bounds[number] + rows.end < footer.bounds[number + 1] {
            if open.len() == MOST_OPEN_GROUPS {
                open.pop_front();
            }
            open.push_back(Arc::clone(&group));
        }
        group
    }
}

/// A block's rows with all their columns, which are decoded only if one has to be shown.
struct WholeRows {
    footer: Footer,
    rows: Range<u64>,
    json: OnceLock<Vec<String>>,
}

impl Records for WholeRows {
    fn record(&self, index: usize) -> (u64, &[u8]) {
        let json = self.json.get_or_init(|| {
            let batches = self.footer.groups(&self.rows).map(|(group, rows)| {
                let reader = self.footer.reader(&self.footer.metadata, group, rows.start);
                let reader = reader.with_limit((rows.end - rows.start) as usize).build().ok()?;
                reader.collect::<Result<Vec<RecordBatch>, _>>().ok()
            });
            let describe = |batch: RecordBatch| {
                (0..batch.num_rows()).map(move |row| describe_row(&batch, row))
            };
            batches.map_while(|batches| batches).flatten().flat_map(describe).collect()
        });
        let row = json.get(index).map_or("(some of its columns cannot be read)", String::as_str);
        (index as u64, row.as_bytes())
    }

    fn lines_before(&self, index: usize) -> u64 {
        index as u64
    }
}
