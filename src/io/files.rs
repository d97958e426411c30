//! Finds the files that a path stands for.

use std::path::{Path, PathBuf};

use encoding_rs::Encoding;
use walkdir::WalkDir;

use crate::runtime::{Error, InputFile};

/// The files of a file, folder or glob, in natural name order (`part-2` before `part-10`).
///
/// `base` is the folder that a relative `path` starts from; its own name is never a pattern.
/// Folders are read recursively. Names that start with `.` or `_` are skipped unless spelled out.
pub(crate) fn list(
    base: &Path,
    path: &Path,
    encoding: Option<&str>,
) -> Result<Vec<InputFile>, Error> {
    encoding.map(encoding_called).transpose()?;
    let whole = base.join(path);
    let is_pattern = !whole.exists() && path.to_string_lossy().contains(['*', '?', '[']);
    let roots = if is_pattern { matches(base, path)? } else { vec![whole.clone()] };
    if !is_pattern && !whole.exists() {
        return Err(Error::Refused(format!("{}: no such file or folder", whole.display())));
    }
    let mut files = Vec::new();
    for root in roots {
        let entries = WalkDir::new(&root).follow_links(true).into_iter();
        for entry in entries.filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.path())) {
            let (metadata, entry) = entry
                .and_then(|entry| Ok((entry.metadata()?, entry)))
                .map_err(|error| Error::Io {
                    path: error.path().unwrap_or(&root).to_owned(),
                    source: error.into(),
                })?;
            if metadata.is_file() {
                files.push(InputFile::new(entry.into_path(), metadata.len()));
            } else if !metadata.is_dir() {
                return Err(Error::Refused(format!(
                    "{} is not a regular file",
                    entry.path().display()
                )));
            }
        }
    }
    if files.is_empty() {
        return Err(Error::Refused(format!("{}: no files to read", whole.display())));
    }
    files.sort_by(|a, b| {
        natord::compare(&a.path.to_string_lossy(), &b.path.to_string_lossy())
            .then(a.path.cmp(&b.path))
    });
    // A pattern can match a folder and also what is in it.
    files.dedup_by(|a, b| a.path == b.path);
    Ok(files)
}

fn encoding_called(label: &str) -> Result<&'static Encoding, Error> {
    Encoding::for_label_no_replacement(label.as_bytes()).ok_or_else(|| {
        Error::Refused(format!(
            "there is no encoding called {label:?}; use a name such as 'windows-1252' or 'shift_jis'"
        ))
    })
}

fn matches(base: &Path, pattern: &Path) -> Result<Vec<PathBuf>, Error> {
    let escaped = Path::new(&glob::Pattern::escape(&base.to_string_lossy())).join(pattern);
    let found = glob::glob(&escaped.to_string_lossy())
        .map_err(|error| Error::Refused(format!("{}: {}", pattern.display(), error.msg)))?;
    let whole = base.join(pattern);
    let is_spelled_out = |name: &std::ffi::OsStr| {
        let first = |name: &std::ffi::OsStr| name.as_encoded_bytes().first().copied();
        let last = whole.file_name().filter(|last| first(last) == first(name));
        last.is_some() || whole.iter().any(|part| part == name)
    };
    let mut paths = Vec::new();
    for path in found {
        let path = path
            .map_err(|error| Error::Io { path: error.path().to_owned(), source: error.into() })?;
        if path.iter().all(|name| !is_hidden(Path::new(name)) || is_spelled_out(name)) {
            paths.push(path);
        }
    }
    Ok(paths)
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
}
