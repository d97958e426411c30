//! Where output goes: standard output, a file, or a folder of part files.

#[cfg(feature = "sql")]
mod encoded;
mod file;
mod folder;
mod stream;

use std::path::{Path, PathBuf};

#[cfg(feature = "sql")]
pub(crate) use self::encoded::{Encoded, Encoding};
#[cfg(feature = "sql")]
pub(crate) use self::folder::PART_BYTES;
use crate::runtime::Sink;

/// Where a job writes. A path converts to a folder if it ends in `/`, and otherwise to a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// Standard output, which gets each batch as it completes.
    Stdout,
    /// One file. It appears when the run ends well or, with a checkpoint or live input, grows batch by batch.
    File(PathBuf),
    /// A folder of part files, which appear whole when the run ends well, at each checkpoint, and
    /// every second on live input.
    Folder(PathBuf),
}

impl<P: AsRef<Path>> From<P> for Destination {
    fn from(path: P) -> Self {
        let path = path.as_ref();
        let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        if is_folder { Self::Folder(path.to_owned()) } else { Self::File(path.to_owned()) }
    }
}

impl Destination {
    /// What its sink will say.
    pub(crate) fn is_one_file(&self) -> bool {
        self.clone().into_sink("").is_one_file()
    }

    /// A sink for text. Part files get the `extension`.
    pub(crate) fn into_sink(self, extension: &'static str) -> Box<dyn Sink> {
        match self {
            Self::Stdout => Box::new(stream::StreamSink::new(None)),
            Self::File(path) if is_device(&path) => Box::new(stream::StreamSink::new(Some(path))),
            Self::File(path) => Box::new(file::FileSink::new(path)),
            Self::Folder(path) => Box::new(folder::FolderSink::new(path, extension)),
        }
    }
}

/// A device or a pipe cannot be replaced or cut back, only written to.
fn is_device(path: &Path) -> bool {
    path.exists() && !path.is_file() && !path.is_dir()
}
