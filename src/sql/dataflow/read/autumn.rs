//! Settles which of two instants a time in the repeated hour of autumn stands for.
//!
//! That depends on the rows before it, which may be in other blocks. Each block that is read leaves
//! a summary here, and a block that starts within the hour reads those that are still missing.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use arrow::array::{Array, AsArray, TimestampMicrosecondArray};
use arrow::datatypes::TimestampMicrosecondType;

use super::Decoded;
use crate::runtime::{Cut, Error, InputFile, Start, lock};
use crate::time::fold::{Passage, Reading};

const CATCH_UP_BYTES: u64 = 1 << 20;

#[derive(Clone)]
struct Summary {
    end: u64,
    /// By column.
    passages: Vec<(usize, Passage)>,
}

/// By file, and by the offset at which a block starts.
type Summaries = HashMap<PathBuf, HashMap<u64, Summary>>;

#[derive(Default)]
pub(super) struct Autumn(Mutex<Summaries>);

impl Autumn {
    /// Moves the times of `block` that belong to the later offset. `decode` reads another block.
    pub fn settle(
        &self,
        file: &InputFile,
        block: &mut Decoded,
        decode: impl Fn(Cut) -> Result<Decoded, Error>,
    ) -> Result<(), Error> {
        self.remember(file, block);
        let mut firsts = block.columns.iter().filter_map(|column| column.readings.first());
        let previous = if firsts.any(Reading::is_ambiguous) {
            self.times_before(file, block.source.extent.start, decode)?
        } else {
            HashMap::new()
        };
        for (number, column) in block.columns.iter_mut().enumerate() {
            if column.readings.iter().any(Reading::is_ambiguous) {
                let times = column.values.as_primitive::<TimestampMicrosecondType>();
                let (mut settled, mut previous) =
                    (times.values().to_vec(), previous.get(&number).copied());
                for reading in &column.readings {
                    settled[reading.row] = reading.after(previous);
                    previous = Some(settled[reading.row]);
                }
                let nulls = times.nulls().cloned();
                column.values = Arc::new(TimestampMicrosecondArray::new(settled.into(), nulls));
            }
        }
        Ok(())
    }

    /// By column, the last instant near a repeated hour before the offset `until`.
    fn times_before(
        &self,
        file: &InputFile,
        until: u64,
        decode: impl Fn(Cut) -> Result<Decoded, Error>,
    ) -> Result<HashMap<usize, i64>, Error> {
        let (mut at, mut times) = (0, HashMap::new());
        while at < until {
            let known = lock(&self.0).get(&file.path).and_then(|blocks| blocks.get(&at)).cloned();
            let summary = match known.filter(|summary| (at + 1..=until).contains(&summary.end)) {
                Some(summary) => summary,
                None => {
                    let until = until.min(at + CATCH_UP_BYTES);
                    self.remember(file, &decode(Cut { start: Start::Exact(at), until })?)
                }
            };
            for (column, passage) in summary.passages {
                times.insert(column, passage.after(times.get(&column).copied()));
            }
            at = summary.end.max(at + 1);
        }
        Ok(times)
    }

    fn remember(&self, file: &InputFile, block: &Decoded) -> Summary {
        let passages = (block.columns.iter().enumerate())
            .filter_map(|(number, column)| Some((number, Passage::of(&column.readings)?)));
        let extent = block.source.extent;
        let summary = Summary { end: extent.end, passages: passages.collect() };
        lock(&self.0).entry(file.path.clone()).or_default().insert(extent.start, summary.clone());
        summary
    }
}
