//! The file operations that a commit is made of. Tests can fail each one in turn.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;

pub(crate) fn write(file: &mut impl Write, path: &Path, bytes: &[u8]) -> io::Result<()> {
    if let Err(error) = may_fail(path) {
        // A full disk takes some of the bytes.
        file.write_all(&bytes[..bytes.len() / 2])?;
        return Err(error);
    }
    file.write_all(bytes)
}

pub(crate) fn sync(file: &File, path: &Path) -> io::Result<()> {
    may_fail(path)?;
    file.sync_all()
}

/// Makes the folder's list of names durable.
pub(crate) fn sync_folder(folder: &Path) -> io::Result<()> {
    let folder = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
    // Elsewhere a folder cannot be opened as a file.
    if cfg!(unix) { sync(&File::open(folder)?, folder) } else { Ok(()) }
}

pub(crate) fn rename(from: &Path, to: &Path) -> io::Result<()> {
    may_fail(to)?;
    fs::rename(from, to)
}

pub(crate) fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    fs::read_dir(folder)?
        .map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned()))
        .collect()
}

#[cfg(not(test))]
fn may_fail(_: &Path) -> io::Result<()> {
    Ok(())
}

#[cfg(test)]
pub(crate) use faults::{fail_after, may_fail};

#[cfg(test)]
mod faults {
    use std::path::{Path, PathBuf};
    use std::{collections::BTreeMap, io, sync::Mutex};

    static COUNTDOWNS: Mutex<BTreeMap<PathBuf, i64>> = Mutex::new(BTreeMap::new());

    /// Lets `count` operations under `folder` through, and fails the next.
    pub(crate) fn fail_after(folder: &Path, count: i64) {
        COUNTDOWNS.lock().unwrap().insert(folder.to_owned(), count);
    }

    pub(crate) fn may_fail(path: &Path) -> io::Result<()> {
        for (_, count) in
            COUNTDOWNS.lock().unwrap().iter_mut().filter(|(folder, _)| path.starts_with(folder))
        {
            *count -= 1;
            if *count == -1 {
                return Err(io::ErrorKind::StorageFull.into());
            }
        }
        Ok(())
    }
}
