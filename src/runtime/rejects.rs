//! Rows that were left out of a result, and the file that keeps them.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use super::{Error, Place};

/// Why a row was left out.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    /// The watermark had passed it, or had closed at least one of its windows.
    Late,
    /// It could not be read.
    Bad,
    /// A window needed its event time, which is NULL.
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
    pub(super) number: Option<u64>,
}

impl Reject {
    pub(super) fn input(reason: Reason, place: Place, bytes: &[u8], number: u64) -> Self {
        let pieces = bytes.utf8_chunks();
        let row =
            pieces.map(|piece| format!("{}{}", piece.valid(), piece.invalid().escape_ascii()));
        let (file, line) = (Some(place.file), Some(place.line));
        Self { reason, file, line, row: row.collect(), error: None, number: Some(number) }
    }

    pub(super) fn derived(reason: Reason, row: String) -> Self {
        Self { reason, file: None, line: None, row, error: None, number: None }
    }
}

/// JSON Lines, made when the first reject comes.
pub(super) struct RejectsFile {
    /// `None` stands for a temporary file that is not yet made.
    path: Option<PathBuf>,
    writer: Option<BufWriter<File>>,
}

impl RejectsFile {
    pub fn new(path: Option<PathBuf>) -> Self {
        Self { path, writer: None }
    }

    /// The file, once it holds something.
    pub fn written(&self) -> Option<&Path> {
        self.writer.as_ref().and(self.path.as_deref())
    }

    pub fn write(&mut self, rejects: &[Reject]) -> Result<(), Error> {
        if rejects.is_empty() {
            return Ok(());
        }
        let written = self.append(rejects);
        written.map_err(Error::io(self.path.clone().unwrap_or_else(std::env::temp_dir)))
    }

    fn append(&mut self, rejects: &[Reject]) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => unopened.insert(BufWriter::new(match &self.path {
                Some(path) => File::create(path)?,
                None => {
                    let mut builder = tempfile::Builder::new();
                    let made = builder.prefix("ebbtide-").suffix(".rejects.jsonl").tempfile()?;
                    let (file, path) = made.keep()?;
                    self.path = Some(path);
                    file
                }
            })),
        };
        for reject in rejects {
            serde_json::to_writer(&mut *writer, reject)?;
            writer.write_all(b"\n")?;
        }
        writer.flush()
    }

    /// After a run with no rejects, an earlier run's file would be taken for this one's.
    pub fn remove_if_stale(&self) -> Result<(), Error> {
        match &self.path {
            Some(path) if self.writer.is_none() && path.is_file() => {
                fs::remove_file(path).map_err(Error::io(path))
            }
            _ => Ok(()),
        }
    }
}
