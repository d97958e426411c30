//! A file that only grows, and is cut back to its committed length after a crash.

use std::fs::{self, File};
use std::io::{self, BufWriter, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use super::OutputState;
use crate::runtime::checkpoint::Fingerprint;
use crate::state::durable;

/// The file is made by the first write.
pub(crate) struct Journal {
    path: PathBuf,
    writer: Option<BufWriter<File>>,
    length: u64,
    committed: Fingerprint,
    is_private: bool,
}

impl Journal {
    /// Goes on after what `state` holds. The first write drops whatever follows that.
    pub fn new(path: PathBuf, state: &OutputState) -> Self {
        Self {
            path,
            writer: None,
            length: state.content.length,
            committed: state.content,
            is_private: false,
        }
    }

    /// Only its owner may read the file, if it is new.
    pub fn private(self) -> Self {
        Self { is_private: true, ..self }
    }

    /// Whether the file at `path` starts with the rows that `state` has committed.
    pub fn holds(path: &Path, state: &OutputState) -> io::Result<bool> {
        match [state.content, state.closed].into_iter().find(|bytes| bytes.length > 0) {
            Some(bytes) => bytes.begins(path),
            None => Ok(state.is_at(path)),
        }
    }

    /// Drops what was written after `state`.
    pub fn rewind(path: &Path, state: &OutputState) -> io::Result<()> {
        if !path.is_file() {
            return Ok(());
        }
        Self::cut(path, state.content.length).map(drop)
    }

    fn cut(path: &Path, length: u64) -> io::Result<File> {
        let mut file = File::options().write(true).open(path)?;
        file.set_len(length)?;
        file.seek(SeekFrom::End(0)).map(|_| file)
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn is_empty(&self) -> bool {
        self.length == 0
    }

    pub fn append(&mut self, pieces: &[&[u8]]) -> io::Result<()> {
        let writer = match &mut self.writer {
            Some(writer) => writer,
            unopened => {
                fs::create_dir_all(self.path.parent().unwrap_or(Path::new("")))?;
                let file = if self.length == 0 {
                    let mut options = File::options();
                    #[cfg(unix)]
                    if self.is_private {
                        std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
                    }
                    options.write(true).create(true).truncate(true).open(&self.path)
                } else {
                    Self::cut(&self.path, self.length)
                };
                unopened.insert(BufWriter::with_capacity(1 << 16, file?))
            }
        };
        for piece in pieces {
            durable::write(writer, &self.path, piece)?;
            self.length += piece.len() as u64;
        }
        writer.flush()
    }

    /// Makes all that is written durable.
    pub fn sync(&mut self) -> io::Result<OutputState> {
        if let Some(writer) = self
            .writer
            .as_ref()
            .filter(|_| self.length != self.committed.length && self.path.is_file())
        {
            durable::sync(writer.get_ref(), &self.path)?;
            if self.committed.length == 0 {
                durable::sync_folder(self.path.parent().unwrap_or(Path::new("")))?;
            }
            self.committed = Fingerprint::of(&self.path, self.length)?;
        }
        Ok(OutputState { content: self.committed, ..OutputState::empty_at(Some(&self.path)) })
    }
}
