//! What the runtime asks of an output.

use std::path::Path;

use super::{Block, Error, Origin, Rows};

/// Takes each batch's text in order. Dropping it unfinished leaves any earlier output as it was.
pub(crate) trait Sink: Send + 'static {
    /// The file or folder that it writes.
    fn path(&self) -> Option<&Path>;

    /// Called before any row is read.
    fn open(&mut self, overwrite: bool) -> Result<(), Error>;

    /// `header` goes at the top of each file.
    fn write(&mut self, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error>;

    fn finish(&mut self, header: &[u8]) -> Result<(), Error>;
}

/// Retractions come first, then results by time, then input rows in the order of reading.
type Order = (bool, i64, u64);

/// One block as text, cut into runs that can be interleaved with other workers' runs.
pub(crate) struct Formatted {
    pub text: Vec<u8>,
    /// Each run's place in the batch's output, and its end in `text`.
    runs: Vec<(Order, usize)>,
    pub rows: u64,
    /// For rows that name their own columns.
    pub header: Option<Vec<u8>>,
}

impl Formatted {
    /// Calls `write` to append each run of rows to the text.
    pub fn of<R: Rows>(
        block: &Block<R>,
        mut write: impl FnMut(std::ops::Range<usize>, &mut Vec<u8>) -> Result<(), Error>,
    ) -> Result<Self, Error> {
        let (mut text, mut runs, mut start) = (Vec::new(), Vec::new(), 0);
        let by_time = matches!(block.origin, Origin::Result) && !block.times.is_empty();
        while start < block.len() {
            let (time, length) = if by_time {
                let times = &block.times[start..];
                (times[0], times.iter().take_while(|&&time| time == times[0]).count())
            } else {
                (i64::MAX, block.len())
            };
            write(start..start + length, &mut text)?;
            runs.push(((!block.retraction, time, block.positions[start]), text.len()));
            start += length;
        }
        Ok(Self { text, runs, rows: block.len() as u64, header: None })
    }

    /// The runs of all the blocks, in output order.
    pub(super) fn interleave(blocks: &[Self]) -> Vec<&[u8]> {
        let mut pieces = Vec::new();
        for block in blocks {
            let mut start = 0;
            for &(order, end) in &block.runs {
                pieces.push((order, &block.text[start..end]));
                start = end;
            }
        }
        pieces.sort_by_key(|&(order, _)| order);
        pieces.into_iter().map(|(_, text)| text).collect()
    }
}
