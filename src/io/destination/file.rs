//! One output file.
//!
//! With a checkpoint or live input it grows in place. Otherwise it is written under a hidden name and
//! takes its own at the end, so a failed run leaves no half result and destroys no earlier one.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::runtime::{Error, Journal, OutputState, Sink, Writing};

pub(super) struct FileSink {
    path: PathBuf,
    journal: Journal,
    hidden: Option<TempPath>,
    is_durable: bool,
}

impl FileSink {
    pub fn new(path: PathBuf) -> Self {
        let journal = Journal::new(path.clone(), &OutputState::default());
        Self { journal, path, hidden: None, is_durable: false }
    }

    /// A link is followed, and not replaced.
    fn target(&self) -> PathBuf {
        self.path.canonicalize().unwrap_or_else(|_| self.path.clone())
    }

    fn hide(&self) -> io::Result<TempPath> {
        let target = self.target();
        let folder = target.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder)?;
        let (file, hidden) = tempfile::Builder::new()
            .prefix(".ebbtide-")
            .make_in(folder, |path| File::create_new(path))?
            .into_parts();
        if let Ok(replaced) = fs::metadata(&target) {
            file.set_permissions(replaced.permissions())?;
        }
        Ok(hidden)
    }
}

impl Sink for FileSink {
    fn path(&self) -> Option<&Path> {
        Some(&self.path)
    }

    fn continues(&self, state: &OutputState) -> Result<bool, Error> {
        Ok(self.path.is_file()
            && Journal::holds(&self.path, state).map_err(Error::io(&self.path))?)
    }

    fn check_free(&self, writing: Writing) -> Result<(), Error> {
        let path = self.path.display();
        if self.path.is_dir() {
            Err(Error::Refused(format!(
                "{path} is a folder; write {path}/ to put part files in it"
            )))
        } else if self.path.is_file() && !writing.overwrite {
            Err(Error::OutputExists(self.path.clone()))
        } else {
            Ok(())
        }
    }

    fn open(&mut self, state: &OutputState, writing: Writing) -> Result<(), Error> {
        self.is_durable = writing.is_durable;
        self.hidden = (!writing.is_durable && !writing.is_live)
            .then(|| self.hide())
            .transpose()
            .map_err(Error::io(&self.path))?;
        self.journal = Journal::new(self.hidden.as_deref().unwrap_or(&self.path).to_owned(), state);
        // A run that fails before it has a row leaves the last one's result.
        let opened = match self.is_durable && self.path.is_file() {
            true => File::options().append(true).open(&self.path).map(drop),
            false => self.journal.append(&[]),
        };
        opened.map_err(Error::io(&self.path))
    }

    fn write(&mut self, _: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        let header = if self.journal.is_empty() { header } else { &[] };
        self.journal.append(&[&[header], pieces].concat()).map_err(Error::io(&self.path))
    }

    fn replace(&mut self, _: u64, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        let replace = || {
            let hidden = self.hide()?;
            let mut table = Journal::new(hidden.to_path_buf(), &OutputState::default());
            table.append(&[&[header], pieces].concat())?;
            if self.is_durable {
                table.sync()?;
            }
            hidden.persist(self.target()).map_err(|error| error.error)
        };
        replace().map_err(Error::io(&self.path))
    }

    fn prepare(&mut self) -> Result<OutputState, Error> {
        if self.is_durable {
            self.journal.sync().map_err(Error::io(&self.path))
        } else {
            Ok(OutputState::default())
        }
    }

    fn publish(&mut self) -> Result<(), Error> {
        let Some(hidden) = self.hidden.take() else { return Ok(()) };
        hidden
            .persist(self.target())
            .map_err(|error| Error::Io { path: self.path.clone(), source: error.error })
    }

    fn is_one_file(&self) -> bool {
        true
    }
}
