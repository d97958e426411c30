//! Where output goes: standard output, a file, or a folder of part files.
//!
//! Files are written under hidden names and take their own when the run ends well, so a failed run
//! leaves no half result and destroys no earlier one.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempPath;

use crate::runtime::{Error, Sink};

const PART_BYTES: usize = 128 << 20;
const PART_PREFIX: &str = "part-";

/// Where a job writes. A path converts to a folder if it ends in `/`, and otherwise to a file.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Destination {
    /// Standard output, which gets each batch as it completes.
    Stdout,
    /// One file, which appears when the run ends.
    File(PathBuf),
    /// A folder of `part-00000.csv` and so on, which appear when the run ends.
    Folder(PathBuf),
}

impl<P: AsRef<Path>> From<P> for Destination {
    fn from(path: P) -> Self {
        let path = path.as_ref();
        let is_folder = path.to_string_lossy().ends_with(std::path::is_separator);
        if is_folder { Self::Folder(path.to_owned()) } else { Self::File(path.to_owned()) }
    }
}

pub(crate) struct TextSink {
    destination: Destination,
    extension: &'static str,
    writer: Option<BufWriter<Box<dyn Write + Send>>>,
    /// Bytes in the file being written.
    written: usize,
    /// Hidden files, and the names that they will take.
    staged: Vec<(TempPath, PathBuf)>,
}

impl TextSink {
    pub fn new(destination: Destination, extension: &'static str) -> Self {
        Self { destination, extension, writer: None, written: 0, staged: Vec::new() }
    }

    fn start_file(&mut self) -> io::Result<()> {
        let stream: Box<dyn Write + Send> = match self.destination.clone() {
            Destination::Stdout => Box::new(io::stdout()),
            // A device or a pipe cannot be replaced, only written to.
            Destination::File(path) if path.exists() && !path.is_file() => {
                Box::new(File::create(path)?)
            }
            Destination::File(path) => Box::new(self.stage(path.canonicalize().unwrap_or(path))?),
            Destination::Folder(folder) => {
                let name = format!("{PART_PREFIX}{:05}.{}", self.staged.len(), self.extension);
                Box::new(self.stage(folder.join(name))?)
            }
        };
        (self.writer, self.written) = (Some(BufWriter::with_capacity(1 << 16, stream)), 0);
        Ok(())
    }

    fn stage(&mut self, target: PathBuf) -> io::Result<File> {
        let folder = target.parent().unwrap_or(Path::new(""));
        fs::create_dir_all(folder)?;
        let mut builder = tempfile::Builder::new();
        let made = builder.prefix(".ebbtide-").make_in(folder, |path| File::create_new(path))?;
        let (file, hidden) = made.into_parts();
        if let Ok(replaced) = fs::metadata(&target) {
            file.set_permissions(replaced.permissions())?;
        }
        self.staged.push((hidden, target));
        Ok(file)
    }

    fn append(&mut self, header: &[u8], pieces: &[&[u8]]) -> io::Result<()> {
        if matches!(self.destination, Destination::Folder(_))
            && self.written >= PART_BYTES
            && !pieces.is_empty()
        {
            self.start_file()?;
        }
        let writer = self.writer.as_mut().expect("a sink is opened first");
        for piece in (self.written == 0).then_some(&header).into_iter().chain(pieces) {
            writer.write_all(piece)?;
            self.written += piece.len();
        }
        writer.flush()
    }

    fn publish(&mut self) -> io::Result<()> {
        self.writer = None;
        if let Destination::Folder(folder) = &self.destination {
            parts_in(folder)?.iter().try_for_each(fs::remove_file)?;
        }
        self.staged.drain(..).try_for_each(|(hidden, target)| Ok(hidden.persist(target)?))
    }

    fn failure(&self) -> impl FnOnce(io::Error) -> Error + use<> {
        Error::io(self.path().unwrap_or(Path::new("standard output")).to_owned())
    }
}

/// The part files of an earlier run. Nothing else in the folder is touched.
fn parts_in(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let is_part = |path: &PathBuf| {
        let number = path.file_stem().and_then(|stem| stem.to_str()?.strip_prefix(PART_PREFIX));
        number.is_some_and(|number| {
            number.len() >= 5 && number.bytes().all(|byte| byte.is_ascii_digit())
        })
    };
    let paths =
        fs::read_dir(folder)?.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
    Ok(paths.into_iter().filter(is_part).collect())
}

impl Sink for TextSink {
    fn path(&self) -> Option<&Path> {
        match &self.destination {
            Destination::Stdout => None,
            Destination::File(path) | Destination::Folder(path) => Some(path),
        }
    }

    fn open(&mut self, overwrite: bool) -> Result<(), Error> {
        let is_visible =
            |entry: fs::DirEntry| !entry.file_name().as_encoded_bytes().starts_with(b".");
        match &self.destination {
            Destination::File(path) if path.is_dir() => {
                let path = path.display();
                return Err(Error::Refused(format!(
                    "{path} is a folder; write {path}/ to put part files in it"
                )));
            }
            Destination::File(path) if path.is_file() && !overwrite => {
                return Err(Error::OutputExists(path.clone()));
            }
            Destination::Folder(path)
                if !overwrite
                    && fs::read_dir(path).is_ok_and(|all| all.flatten().any(is_visible)) =>
            {
                return Err(Error::OutputExists(path.clone()));
            }
            _ => {}
        }
        self.start_file().map_err(self.failure())
    }

    fn write(&mut self, header: &[u8], pieces: &[&[u8]]) -> Result<(), Error> {
        self.append(header, pieces).map_err(self.failure())
    }

    fn finish(&mut self, header: &[u8]) -> Result<(), Error> {
        self.append(header, &[]).and_then(|()| self.publish()).map_err(self.failure())
    }
}
