//! Writes results as Parquet.
//!
//! A row group spans many blocks, so workers do not format their rows: they leave them on a
//! [`Shelf`], and pass the sink tickets in place of text. It encodes the columns in parallel.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::panic::resume_unwind;
use std::sync::{Arc, Mutex};

use arrow::array::RecordBatch;
use arrow::compute::concat_batches;
use arrow::datatypes::{DataType, Fields, Schema, SchemaRef};
use parquet::arrow::ArrowSchemaConverter;
use parquet::arrow::arrow_writer::{
    ArrowColumnChunk, ArrowColumnWriter, ArrowRowGroupWriterFactory, compute_leaves,
};
use parquet::basic::Compression;
use parquet::errors::{ParquetError, Result as ParquetResult};
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;

use super::map_leaves;
use crate::io::{Destination, Encoded, Encoding, PART_BYTES};
use crate::runtime::{Block, Error, Formatted, Sink, Writing, lock};

/// A row group ends with the batch that brings it to either of these.
const GROUP_ROWS: usize = 1 << 19;
const GROUP_BYTES: usize = 64 << 20;
/// Fewer rows are not worth starting threads for.
const PARALLEL_ROWS: usize = 1 << 14;

/// Rows on their way from the workers to the sink.
#[derive(Clone, Default)]
pub(crate) struct Shelf(Arc<Mutex<(u64, HashMap<u64, RecordBatch>)>>);

impl Shelf {
    /// Keeps `rows`, which stand for those of `block`.
    pub(super) fn put(
        &self,
        block: &Block<RecordBatch>,
        rows: &RecordBatch,
    ) -> Result<Formatted, Error> {
        Formatted::of(block, |run, tickets| {
            tickets.extend(self.ticket(rows.slice(run.start, run.len())));
            Ok(())
        })
    }

    pub(super) fn ticket(&self, rows: RecordBatch) -> [u8; 8] {
        let (issued, kept) = &mut *lock(&self.0);
        *issued += 1;
        kept.insert(*issued, rows);
        issued.to_le_bytes()
    }

    fn take(&self, tickets: &[&[u8]]) -> Vec<RecordBatch> {
        let (_, kept) = &mut *lock(&self.0);
        let mut take = |ticket: &&[u8]| kept.remove(&u64::from_le_bytes(*ticket.first_chunk()?));
        tickets.iter().map(|ticket| take(ticket).expect("a ticket is used once")).collect()
    }
}

struct RowGroups {
    destination: Destination,
    schema: SchemaRef,
    shelf: Shelf,
    threads: usize,
    /// The file that is begun. Its buffer is written out after each row group.
    file: Option<SerializedFileWriter<Vec<u8>>>,
    /// The rows of the next row group, and the batch of the first of them.
    waiting: Vec<RecordBatch>,
    waiting_size: (usize, usize),
    first_batch: u64,
}

fn unwritable(error: ParquetError) -> Error {
    Error::BadResult(format!("cannot write Parquet: {error}"))
}

pub(super) fn sink(
    destination: Destination,
    fields: &Fields,
    shelf: Shelf,
    threads: usize,
) -> Box<dyn Sink> {
    let out = destination.clone().into_sink("parquet");
    let encoding = RowGroups {
        destination,
        schema: Arc::new(Schema::new(fields.clone())),
        shelf,
        threads,
        file: None,
        waiting: Vec::new(),
        waiting_size: (0, 0),
        first_batch: 0,
    };
    Box::new(Encoded { encoding, out })
}

impl RowGroups {
    fn begin_file(&self) -> ParquetResult<SerializedFileWriter<Vec<u8>>> {
        let in_utc = map_leaves(self.schema.fields(), &mut |leaf| match leaf {
            DataType::Timestamp(unit, _) => DataType::Timestamp(*unit, Some("UTC".into())),
            other => other.clone(),
        });
        let schema =
            ArrowSchemaConverter::new().with_coerce_types(true).convert(&Schema::new(in_utc))?;
        let properties = WriterProperties::builder().set_compression(Compression::SNAPPY).build();
        SerializedFileWriter::new(Vec::new(), schema.root_schema_ptr(), Arc::new(properties))
    }

    /// Writes the waiting rows, and ends the file if that is asked for or a part is full.
    fn flush(&mut self, out: &mut dyn Sink, ends_file: bool) -> Result<(), Error> {
        if self.waiting.is_empty() && self.file.is_none() {
            return Ok(());
        }
        let bytes = self.encode(ends_file).map_err(unwritable)?;
        out.write(self.first_batch, &[], &[&bytes])
    }

    fn encode(&mut self, ends_file: bool) -> ParquetResult<Vec<u8>> {
        let mut file = self.file.take().map_or_else(|| self.begin_file(), Ok)?;
        let rows = std::mem::take(&mut self.waiting);
        let (row_count, _) = std::mem::take(&mut self.waiting_size);
        if row_count > 0 {
            let writers = ArrowRowGroupWriterFactory::try_new(&file, Arc::clone(&self.schema))?
                .create_column_writers(file.flushed_row_groups().len())?;
            let threads = if row_count < PARALLEL_ROWS { 1 } else { self.threads };
            let chunks = encode_columns(&self.schema, &rows, writers, threads)?;
            let mut group = file.next_row_group()?;
            chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
            group.close()?;
        }
        let is_full = matches!(self.destination, Destination::Folder(_))
            && file.bytes_written() as u64 >= PART_BYTES;
        if ends_file || is_full {
            return file.into_inner();
        }
        file.flush()?;
        Ok(std::mem::take(self.file.insert(file).inner_mut()))
    }
}

/// `writers` has one for each leaf of the schema.
fn encode_columns(
    schema: &Schema,
    rows: &[RecordBatch],
    writers: Vec<ArrowColumnWriter>,
    threads: usize,
) -> ParquetResult<Vec<ArrowColumnChunk>> {
    let mut leaves: Vec<_> = writers.into_iter().map(|writer| (writer, Vec::new())).collect();
    for rows in rows {
        let mut leaves = leaves.iter_mut();
        for (field, column) in schema.fields().iter().zip(rows.columns()) {
            for (values, (_, parts)) in compute_leaves(field, column)?.into_iter().zip(&mut leaves)
            {
                parts.push(values);
            }
        }
    }
    let tasks = Mutex::new(leaves.into_iter().enumerate());
    let work = || -> Vec<_> {
        let claims = std::iter::from_fn(|| tasks.lock().ok()?.next());
        let encode = |(number, (mut writer, parts)): (usize, (ArrowColumnWriter, Vec<_>))| {
            let written = parts.iter().try_for_each(|part| writer.write(part));
            (number, written.and_then(|()| writer.close()))
        };
        claims.map(encode).collect()
    };
    let mut chunks = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads).map(|_| scope.spawn(work)).collect();
        let mut chunks = work();
        for helper in helpers {
            chunks.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        chunks
    });
    chunks.sort_by_key(|&(number, _)| number);
    chunks.into_iter().map(|(_, chunk)| chunk).collect()
}

impl Encoding for RowGroups {
    fn check(&self, writing: Writing) -> Result<(), Error> {
        let names: Vec<_> = self.schema.fields().iter().map(|field| field.name()).collect();
        let repeated = (1..names.len()).find(|&at| names[..at].contains(&names[at]));
        Err(Error::Refused(match (&self.destination, repeated) {
            (_, Some(at)) => format!("Parquet cannot have two columns called {}; rename one with AS", names[at]),
            (Destination::File(_) | Destination::Stdout, _) if writing.is_durable => {
                "one Parquet file cannot grow from checkpoint to checkpoint; name a folder, ending in /, and pass --format parquet".to_owned()
            }
            (Destination::File(_) | Destination::Stdout, _) if writing.is_live => {
                "one Parquet file cannot show the rows of live input as they come; name a folder, ending in /, and pass --format parquet".to_owned()
            }
            (Destination::Stdout, _) if std::io::stdout().is_terminal() => {
                "Parquet is not for a terminal; pass --output".to_owned()
            }
            _ => return Ok(()),
        }))
    }

    fn write(
        &mut self,
        out: &mut dyn Sink,
        batch: u64,
        _: &[u8],
        tickets: &[&[u8]],
    ) -> Result<(), Error> {
        if self.waiting.is_empty() {
            self.first_batch = batch;
        }
        // One copy lets go of the larger arrays that the runs are slices of.
        let rows = concat_batches(&self.schema, &self.shelf.take(tickets));
        let rows = rows.map_err(|error| unwritable(error.into()))?;
        let (count, bytes) = &mut self.waiting_size;
        (*count, *bytes) = (*count + rows.num_rows(), *bytes + rows.get_array_memory_size());
        let is_full = *count >= GROUP_ROWS || *bytes >= GROUP_BYTES;
        self.waiting.push(rows);
        if is_full { self.flush(out, false) } else { Ok(()) }
    }

    fn prepare(&mut self, out: &mut dyn Sink) -> Result<(), Error> {
        self.flush(out, true)
    }

    fn finish(&mut self, out: &mut dyn Sink, _: &[u8]) -> Result<(), Error> {
        self.flush(out, true)?;
        let without_rows = self.begin_file().and_then(SerializedFileWriter::into_inner);
        out.finish(&without_rows.map_err(unwritable)?)
    }
}
