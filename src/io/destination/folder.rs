//! A folder of part files. Each is written under a hidden name, and takes its own after a commit.

use std::path::{Path, PathBuf};
use std::{fs, io};

use crate::runtime::{Error, Journal, OutputState, Sink, Writing};
use crate::state::durable;

/// A part ends with the write that brings it to this size.
pub(crate) const PART_BYTES: u64 = 128 << 20;

pub(super) struct FolderSink {
    folder: PathBuf,
    extension: &'static str,
    writing: Writing,
    current: Option<(Journal, u64)>,
    /// The parts that are still hidden, including the current one.
    pending: Vec<String>,
    /// The newest parts that any commit has had.
    committed: Vec<String>,
    next_batch: u64,
    /// Parts from this batch on are an earlier run's, and go when this one has something to show.
    replaces_from: u64,
}

/// The first batch in a part called `part-000012.csv`, or `part-000012-1.csv` from process 1.
/// A part may be hidden or have been compressed, but `part-000012.csv.bak` is somebody else's.
fn first_batch(name: &str) -> Option<u64> {
    let (stem, extension) = name.strip_prefix("part-")?.split_once('.')?;
    let (format, suffix) = extension.split_once('.').unwrap_or((extension, ""));
    if !matches!((format, suffix), ("csv" | "jsonl" | "parquet" | "txt", "" | "tmp" | "gz" | "zst"))
    {
        return None;
    }
    let (batch, process) = stem.split_once('-').unwrap_or((stem, "0"));
    process.parse::<u16>().ok().and(batch.parse().ok()).filter(|_| batch.len() >= 6)
}

fn hidden(name: &str) -> String {
    format!(".{name}.tmp")
}

impl FolderSink {
    pub fn new(folder: PathBuf, extension: &'static str) -> Self {
        let (pending, committed) = Default::default();
        Self {
            folder,
            extension,
            writing: Writing::default(),
            current: None,
            pending,
            committed,
            next_batch: 0,
            replaces_from: 0,
        }
    }

    fn end_part(&mut self) -> io::Result<()> {
        match self.current.take() {
            Some((mut part, _)) if self.writing.is_durable => part.sync().map(drop),
            _ => Ok(()),
        }
    }

    fn append(&mut self, batch: u64, header: &[u8], pieces: &[&[u8]]) -> io::Result<()> {
        if self.current.as_ref().is_some_and(|(_, bytes)| *bytes >= PART_BYTES) {
            self.end_part()?;
        }
        let (part, bytes) = match &mut self.current {
            Some(current) => current,
            none => {
                let process =
                    self.writing.process.map(|process| format!("-{process}")).unwrap_or_default();
                let name = format!("part-{batch:06}{process}.{}", self.extension);
                let current = none.insert((
                    Journal::new(self.folder.join(hidden(&name)), &OutputState::default()),
                    0,
                ));
                self.pending.push(name);
                current.0.append(&[header])?;
                current
            }
        };
        *bytes += pieces.iter().map(|piece| piece.len() as u64).sum::<u64>();
        self.next_batch = batch + 1;
        part.append(pieces)
    }

    fn show(&self, names: &[String]) -> io::Result<()> {
        for name in names.iter().filter(|name| self.folder.join(hidden(name)).exists()) {
            durable::rename(&self.folder.join(hidden(name)), &self.folder.join(name))?;
        }
        self.sync_if(!names.is_empty())
    }

    /// Nothing but part files is ever removed.
    fn remove(&self, is_unwanted: impl Fn(&str) -> bool) -> io::Result<()> {
        let names = durable::names_in(&self.folder)?;
        let unwanted: Vec<_> = names.iter().filter(|name| is_unwanted(name)).collect();
        unwanted.iter().try_for_each(|name| fs::remove_file(self.folder.join(name)))?;
        self.sync_if(!unwanted.is_empty())
    }

    fn sync_if(&self, has_changed: bool) -> io::Result<()> {
        if has_changed && self.writing.is_durable {
            durable::sync_folder(&self.folder)
        } else {
            Ok(())
        }
    }
}

impl Sink for FolderSink {
    fn path(&self) -> Option<&Path> {
        Some(&self.folder)
    }

    /// Parts may be taken away as they appear, so a folder that stays in place needs none of them.
    fn continues(&self, state: &OutputState) -> Result<bool, Error> {
        let is_here = |name: &String| {
            self.folder.join(name).exists() || self.folder.join(hidden(name)).exists()
        };
        let has_moved_here = !Path::new(&state.path).exists() && state.parts.iter().any(is_here);
        Ok(state.is_at(&self.folder) || has_moved_here)
    }

    fn check_free(&self, writing: Writing) -> Result<(), Error> {
        let is_taken = durable::names_in(&self.folder)
            .is_ok_and(|names| names.iter().any(|name| !name.starts_with(['.', '_'])));
        if is_taken && !writing.overwrite {
            Err(Error::OutputExists(self.folder.clone()))
        } else {
            Ok(())
        }
    }

    fn rewind(&self, state: &OutputState) -> Result<(), Error> {
        let is_uncommitted = |name: &str| name.strip_prefix('.').and_then(first_batch).is_some();
        let rewind = || {
            fs::create_dir_all(&self.folder)?;
            self.show(&state.parts)?;
            self.remove(is_uncommitted)?;
            durable::sync_folder(&self.folder)
        };
        rewind().map_err(Error::io(&self.folder))
    }

    fn open(&mut self, state: &OutputState, writing: Writing) -> Result<(), Error> {
        (self.writing, self.next_batch) = (writing, writing.first_batch);
        self.replaces_from = if state.parts.is_empty() { 0 } else { writing.first_batch };
        if writing.process.unwrap_or(0) == 0 {
            self.committed.clone_from(&state.parts);
        }
        fs::create_dir_all(&self.folder).map_err(Error::io(&self.folder))
    }

    fn write(&mut self, batch: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        self.append(batch, header, pieces).map_err(Error::io(&self.folder))
    }

    /// A result with no rows is one part with just a header.
    fn finish(&mut self, header: &[u8]) -> Result<(), Error> {
        let is_empty = self.pending.is_empty() && self.committed.is_empty();
        if is_empty && self.writing.process.unwrap_or(0) == 0 && !self.writing.is_durable {
            self.write(self.next_batch, header, &[])?;
        }
        Ok(())
    }

    fn prepare(&mut self) -> Result<OutputState, Error> {
        self.end_part().map_err(Error::io(&self.folder))?;
        if !self.pending.is_empty() {
            self.committed.clone_from(&self.pending);
        }
        Ok(OutputState {
            parts: self.committed.clone(),
            ..OutputState::empty_at(Some(&self.folder))
        })
    }

    fn holds_rows_back(&self) -> bool {
        true
    }

    fn clear_earlier_run(&self) -> Result<(), Error> {
        let is_replaced =
            |name: &str| first_batch(name).is_some_and(|batch| batch >= self.replaces_from);
        self.remove(is_replaced).map_err(Error::io(&self.folder))
    }

    fn publish(&mut self) -> Result<(), Error> {
        let names = std::mem::take(&mut self.pending);
        self.show(&names).map_err(Error::io(&self.folder))
    }
}

impl Drop for FolderSink {
    /// With a checkpoint, hidden parts may be committed, and are left for the next run to judge.
    fn drop(&mut self) {
        for name in self.pending.iter().filter(|_| !self.writing.is_durable) {
            // Litter is not worth a second error.
            let _ = fs::remove_file(self.folder.join(hidden(name)));
        }
    }
}
