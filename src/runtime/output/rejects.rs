//! Rows that were left out of a result, and the file that keeps them.

use std::path::{Path, PathBuf};
use std::{fs, io};

use serde::{Deserialize, Serialize};

use super::{Journal, OutputState};
use crate::runtime::{Error, Job, Place};

/// Why a row was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The watermark had passed it, or had closed at least one of its windows.
    Late,
    /// It could not be read.
    Bad,
    /// An operator needed its event time, which is NULL, or its session's gap is NULL or not above zero.
    NoTime,
}

/// A row that was left out of at least one result.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Reject {
    /// Why.
    pub reason: Reason,
    /// The row's file, if it comes straight from one.
    pub file: Option<String>,
    /// The line on which it starts.
    pub line: Option<u64>,
    /// The whole row, as the file has it. Bytes that are not UTF-8 are written as `\xNN`.
    pub row: String,
    /// What is wrong with a bad row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
    /// Which of the job's input records it is.
    #[serde(skip)]
    pub(crate) number: Option<u64>,
    /// For a late row, how much more delay it needed, in microseconds.
    #[serde(skip)]
    pub(crate) shortfall: i64,
}

impl Reject {
    pub(crate) fn input(reason: Reason, place: Place, bytes: &[u8], number: u64) -> Self {
        let pieces = bytes.utf8_chunks();
        let row =
            pieces.map(|piece| format!("{}{}", piece.valid(), piece.invalid().escape_ascii()));
        let (file, line) = (Some(place.file), Some(place.line));
        Self {
            reason,
            file,
            line,
            row: row.collect(),
            error: None,
            number: Some(number),
            shortfall: 0,
        }
    }

    pub(crate) fn derived(reason: Reason, row: String) -> Self {
        Self { reason, file: None, line: None, row, error: None, number: None, shortfall: 0 }
    }
}

/// Where a job's rejects go.
pub(super) struct RejectsPlace {
    /// `None` stands for a temporary file.
    first: Option<PathBuf>,
    /// A name that ebbtide chose belongs to the output, and is replaced with it.
    is_chosen_by_user: bool,
}

impl RejectsPlace {
    pub fn new(job: &Job, output: Option<&Path>) -> Self {
        let beside = || {
            let mut name = output?.file_name()?.to_owned();
            name.push(".rejects.jsonl");
            Some(output?.with_file_name(name))
        };
        let in_checkpoint = || Some(job.checkpoint.as_ref()?.join("rejects.jsonl"));
        Self {
            first: job.rejects.clone().or_else(beside).or_else(in_checkpoint),
            is_chosen_by_user: job.rejects.is_some(),
        }
    }

    /// `out.rejects.jsonl` for the first process, and `out.rejects.1.jsonl` for the next.
    pub fn path(&self, process: usize) -> Option<PathBuf> {
        let first = self.first.clone()?;
        if process == 0 || (first.exists() && !first.is_file()) {
            return Some(first);
        }
        Some(first.with_extension(format!(
            "{process}.{}",
            first.extension().unwrap_or("jsonl".as_ref()).display()
        )))
    }

    /// The state to go on from, for each process of this run or an earlier one.
    pub fn claim(
        &self,
        stored: &[OutputState],
        processes: usize,
        overwrite: bool,
    ) -> Result<Vec<OutputState>, Error> {
        let claim = |process| {
            let path = self.path(process);
            let empty = OutputState::empty_at(path.as_deref());
            let Some(path) = path.filter(|path| path.is_file()) else { return Ok(empty) };
            match stored.get(process) {
                Some(state) if Journal::holds(&path, state).map_err(Error::io(&path))? => {
                    Ok(OutputState { content: state.content, ..empty })
                }
                state
                    if !overwrite
                        && (self.is_chosen_by_user
                            || state.is_some_and(|state| state.is_at(&path))) =>
                {
                    Err(Error::OutputExists(path))
                }
                _ => Ok(empty),
            }
        };
        (0..processes.max(stored.len())).map(claim).collect()
    }

    pub fn rewind(&self, states: &[OutputState]) -> Result<(), Error> {
        for (process, state) in states.iter().enumerate() {
            let Some(path) = self.path(process).filter(|path| path.is_file()) else { continue };
            let rewound = if state.content.length == 0 {
                fs::remove_file(&path)
            } else {
                Journal::rewind(&path, state)
            };
            rewound.map_err(Error::io(&path))?;
        }
        Ok(())
    }
}

/// JSON Lines, made when the first reject comes. It is private, as it has columns that no result shows.
pub(super) struct RejectsFile {
    /// `None` stands for a temporary file that is not yet made.
    journal: Option<Journal>,
    has_grown: bool,
}

impl RejectsFile {
    pub fn new(path: Option<PathBuf>, state: &OutputState) -> Self {
        Self { journal: path.map(|path| Journal::new(path, state).private()), has_grown: false }
    }

    /// The file, once this run has written to it.
    pub fn written(&self) -> Option<&Path> {
        self.journal.as_ref().filter(|_| self.has_grown).map(Journal::path)
    }

    pub fn write(&mut self, rejects: &[Reject]) -> Result<(), Error> {
        if rejects.is_empty() {
            return Ok(());
        }
        let journal = match &mut self.journal {
            Some(journal) => journal,
            none => none.insert(Journal::new(
                temporary().map_err(Error::io(std::env::temp_dir()))?,
                &OutputState::default(),
            )),
        };
        self.has_grown = true;
        let mut append = || {
            let mut lines = Vec::new();
            for reject in rejects {
                serde_json::to_writer(&mut lines, reject)?;
                lines.push(b'\n');
            }
            journal.append(&[&lines])
        };
        append().map_err(Error::io(journal.path()))
    }

    pub fn sync(&mut self) -> Result<OutputState, Error> {
        let Some(journal) = &mut self.journal else { return Ok(OutputState::default()) };
        journal.sync().map_err(Error::io(journal.path()))
    }

    /// After a run with no rejects, an earlier run's file would be taken for this one's.
    pub fn remove_if_stale(&self) -> Result<(), Error> {
        let stale =
            self.journal.as_ref().filter(|journal| journal.is_empty() && journal.path().is_file());
        stale.map_or(Ok(()), |journal| {
            fs::remove_file(journal.path()).map_err(Error::io(journal.path()))
        })
    }
}

fn temporary() -> io::Result<PathBuf> {
    Ok(tempfile::Builder::new().prefix("ebbtide-").suffix(".rejects.jsonl").tempfile()?.keep()?.1)
}
