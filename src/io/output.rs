//! Writes serde types.

use std::io::Write;

use serde::Serialize;

use super::Destination;
use crate::events::{Events, Row};
use crate::runtime::{Block, Error, Formatted, JobScope};

/// A format and a destination for [`Events::write`].
#[derive(Clone, Debug)]
pub struct Output {
    destination: Destination,
    is_json: bool,
}

impl Output {
    /// CSV. Rows that are flat structs get a header; tuples are flattened, and get none.
    pub fn csv(destination: impl Into<Destination>) -> Self {
        Self { destination: destination.into(), is_json: false }
    }

    /// JSON Lines. A row that is not an object and needs `_batch` goes in a field called `row`.
    pub fn json(destination: impl Into<Destination>) -> Self {
        Self { destination: destination.into(), is_json: true }
    }
}

/// The columns that follow a row's own.
type Extras<'a> = &'a [(&'static str, i64)];

impl<'scope, D: Row + Serialize> Events<'scope, D> {
    /// Writes the rows, formatted by every worker. Results in update mode get a `_batch` column,
    /// and a changelog gets `_batch` and `_diff`.
    pub fn write(self, job: &JobScope<'scope>, output: Output) {
        let Output { destination, is_json } = output;
        let (mode, batch_column) =
            (self.mode, job.batch_column(self.mode, destination.is_one_file()));
        let format = move |block: &Block<Vec<D>>, batch: u64| {
            if block.retraction && !mode.has_retractions() {
                return Err(Error::Retraction {
                    operator: "an output".to_owned(),
                    row: format!("{:?}", block.rows[0]),
                });
            }
            let diff =
                mode.has_retractions().then_some(("_diff", if block.retraction { -1 } else { 1 }));
            let extras: Vec<_> =
                batch_column.then_some(("_batch", batch as i64)).into_iter().chain(diff).collect();
            let mut formatted = Formatted::of(block, |rows, text| {
                let rows = &block.rows[rows];
                let written = if is_json {
                    write_json(rows, &extras, text)
                } else {
                    write_csv(rows, &extras, text)
                };
                written.map_err(|error| Error::BadResult(format!("cannot write a row: {error}")))
            })?;
            formatted.header = csv_header(&block.rows[0], &extras).filter(|_| !is_json);
            Ok(formatted)
        };
        let extension = if is_json { "jsonl" } else { "csv" };
        let shape = format!("{extension} in {mode} mode");
        job.add_output(
            self.blocks,
            destination.into_sink(extension),
            (Vec::new(), shape, mode),
            format,
        );
    }
}

fn write_csv<D: Serialize>(rows: &[D], extras: Extras, text: &mut Vec<u8>) -> std::io::Result<()> {
    let values: Vec<i64> = extras.iter().map(|&(_, value)| value).collect();
    let mut writer = csv::WriterBuilder::new().has_headers(false).from_writer(text);
    rows.iter().try_for_each(|row| writer.serialize((row, &values)))?;
    writer.flush()
}

/// `None` if the row does not name its columns.
fn csv_header<D: Serialize>(row: &D, extras: Extras) -> Option<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    writer.serialize(row).ok()?;
    let (both, mut alone) = (writer.into_inner().ok()?, Vec::new());
    write_csv(std::slice::from_ref(row), &[], &mut alone).ok()?;
    let mut header = both.strip_suffix(&*alone)?.strip_suffix(b"\n")?.to_vec();
    extras.iter().for_each(|(name, _)| header.extend(format!(",{name}").bytes()));
    header.push(b'\n');
    Some(header)
}

fn write_json<D: Serialize>(rows: &[D], extras: Extras, text: &mut Vec<u8>) -> std::io::Result<()> {
    for row in rows {
        let start = text.len();
        serde_json::to_writer(&mut *text, row)?;
        if !extras.is_empty() {
            if text[start..].starts_with(b"{\"") {
                text.pop();
            } else {
                text.splice(start..start, *b"{\"row\":");
            }
            extras.iter().try_for_each(|(name, value)| write!(text, ",\"{name}\":{value}"))?;
            text.push(b'}');
        }
        text.push(b'\n');
    }
    Ok(())
}
