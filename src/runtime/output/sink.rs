//! What the runtime asks of an output.

use std::path::Path;
use std::sync::{Arc, Mutex};

use serde::{Deserialize, Serialize};

use super::paths::resolve;
use crate::runtime::checkpoint::Fingerprint;
use crate::runtime::{Block, Error, Origin, Rows};

/// Takes each batch's text in order. Dropping it leaves what was last published as it was.
///
/// The defaults are those of a stream, which keeps nothing that a run could go on from.
pub(crate) trait Sink: Send + 'static {
    /// The file or folder that it writes.
    fn path(&self) -> Option<&Path> {
        None
    }

    /// Whether this is the output that `state` describes, perhaps moved.
    fn continues(&self, _state: &OutputState) -> Result<bool, Error> {
        Ok(false)
    }

    /// Refuses to start afresh where that would destroy something.
    fn check_free(&self, _writing: Writing) -> Result<(), Error> {
        Ok(())
    }

    /// Tidies up after a crash. One process calls this, before any opens it.
    fn rewind(&self, _state: &OutputState) -> Result<(), Error> {
        Ok(())
    }

    fn open(&mut self, state: &OutputState, writing: Writing) -> Result<(), Error>;

    /// `header` goes at the top of each file.
    fn write(&mut self, batch: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error>;

    /// Shows these rows in place of all earlier ones, if it [is one file](Self::is_one_file).
    fn replace(&mut self, batch: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        self.write(batch, header, pieces)
    }

    /// There are no more rows. A result that had none still gets its header.
    fn finish(&mut self, header: &[u8]) -> Result<(), Error> {
        self.write(0, header, &[])
    }

    /// Readies all that is written for a commit, durably if there is a checkpoint.
    fn prepare(&mut self) -> Result<OutputState, Error> {
        Ok(OutputState::default())
    }

    /// Removes what this run replaces. One process calls this, just before the run's first commit.
    fn clear_earlier_run(&self) -> Result<(), Error> {
        Ok(())
    }

    /// Shows what was prepared, now that it is committed.
    fn publish(&mut self) -> Result<(), Error> {
        Ok(())
    }

    /// Whether rows of live input show only once they are published.
    fn holds_rows_back(&self) -> bool {
        false
    }

    /// Whether it writes one regular file, which the processes of a cluster cannot share.
    fn is_one_file(&self) -> bool {
        false
    }
}

/// How a run writes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Writing {
    /// Whether there is a checkpoint.
    pub is_durable: bool,
    /// Whether the input is live, so that rows are to show as they come.
    pub is_live: bool,
    pub overwrite: bool,
    pub first_batch: u64,
    /// This process, if there are several.
    pub process: Option<usize>,
}

/// An output as of a commit.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct OutputState {
    /// Absolute, or empty for a stream.
    pub path: String,
    /// Its format and columns.
    pub shape: String,
    /// A file's committed bytes.
    pub content: Fingerprint,
    /// The whole file as the last run left it, if that ended well.
    pub closed: Fingerprint,
    /// A folder's newest parts, which may still be hidden.
    pub parts: Vec<String>,
    /// Rows of the closing batch, which were written after the commit and are to be taken back.
    pub provisional_rows: u64,
}

impl OutputState {
    pub fn empty_at(path: Option<&Path>) -> Self {
        Self {
            path: path.map(|path| resolve(path).to_string_lossy().into_owned()).unwrap_or_default(),
            ..Self::default()
        }
    }

    pub fn is_at(&self, path: &Path) -> bool {
        resolve(path) == Path::new(&self.path)
    }

    /// The state of an output that two processes write.
    pub(super) fn join(mut self, other: Self) -> Self {
        self.parts.extend(other.parts);
        Self { provisional_rows: self.provisional_rows + other.provisional_rows, ..self }
    }
}

/// Where workers leave formatted blocks, with their batch, for one output.
pub(crate) type Tray = Arc<Mutex<Vec<(u64, Formatted)>>>;

pub(crate) struct Output {
    pub sink: Box<dyn Sink>,
    pub header: Vec<u8>,
    pub shape: String,
    /// Whether it gets just one whole table, which the next run's replaces, or on live input the next batch's.
    pub replaces_table: bool,
    pub tray: Tray,
}

impl Output {
    /// The state to go on from: `stored` if this is that output, and otherwise an empty one.
    pub(super) fn claim(
        &self,
        stored: Option<&OutputState>,
        writing: Writing,
    ) -> Result<OutputState, Error> {
        let path = self.sink.path();
        let name = path.map_or_else(String::new, |path| path.display().to_string());
        let empty = OutputState { shape: self.shape.clone(), ..OutputState::empty_at(path) };
        let refuse = |why| Err(Error::Refused(why));
        if writing.process.is_some() && self.sink.is_one_file() {
            return refuse(format!(
                "processes cannot share the file {name}; name a folder, ending in /"
            ));
        }
        let Some(stored) = stored else { return self.sink.check_free(writing).map(|()| empty) };
        let has_rows = stored.content.length > 0 || !stored.parts.is_empty();
        if self.sink.continues(stored)? {
            if has_rows && stored.shape != self.shape {
                return refuse(format!(
                    "{name} holds {}, and the job now writes {}; name a new output",
                    stored.shape, self.shape
                ));
            }
            Ok(OutputState {
                path: empty.path,
                shape: empty.shape,
                closed: empty.closed,
                ..stored.clone()
            })
        } else if has_rows && path.is_some_and(|path| stored.is_at(path)) {
            let problem = "the file has lost rows that the checkpoint wrote to it; put it back, or name a new output for new rows";
            Err(Error::BadFile { file: name, problem: problem.to_owned() })
        } else if stored.provisional_rows > 0
            && (stored.path.is_empty() || Path::new(&stored.path).exists() || !writing.overwrite)
        {
            let earlier =
                Some(&*stored.path).filter(|path| !path.is_empty()).unwrap_or("standard output");
            refuse(format!(
                "the last run closed its windows and wrote them to {earlier}, where this one cannot take them back; \
                 keep to one file or folder for all runs, or pass --keep-open to each; if that output is lost, --overwrite starts a new one"
            ))
        } else {
            self.sink.check_free(writing).map(|()| empty)
        }
    }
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
        let (mut text, mut runs) = (Vec::new(), Vec::new());
        for (order, rows) in runs_of(block) {
            write(rows, &mut text)?;
            runs.push((order, text.len()));
        }
        Ok(Self { text, runs, rows: block.len() as u64, header: None })
    }

    /// Takes the `text` of all the rows, and where each of them `ends`.
    #[cfg(feature = "sql")]
    pub fn of_text<R: Rows>(block: &Block<R>, text: Vec<u8>, ends: &[usize]) -> Self {
        let runs = runs_of(block).map(|(order, rows)| (order, ends[rows.end - 1])).collect();
        Self { text, runs, rows: block.len() as u64, header: None }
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

/// The rows that go to the output together, and their place there.
fn runs_of<R: Rows>(block: &Block<R>) -> impl Iterator<Item = (Order, std::ops::Range<usize>)> {
    let by_time = matches!(block.origin, Origin::Result)
        && !block.times.is_empty()
        && block.times.is_sorted();
    let mut end = 0;
    std::iter::from_fn(move || {
        let (start, position) = (end, *block.positions.get(end)?);
        let time = if by_time { block.times[start] } else { i64::MAX };
        end = if by_time {
            start + block.times[start..].iter().take_while(|&&it| it == time).count()
        } else {
            block.len()
        };
        Some(((!block.retraction, time, position), start..end))
    })
}
