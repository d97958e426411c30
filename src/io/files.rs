//! Finds the files that a path stands for.

use std::io;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use encoding_rs::{Encoding, UTF_8};
use walkdir::WalkDir;

use crate::runtime::{Error, InputFile, Listing, resolve};

/// The files of a file, folder or glob, in natural name order (`part-2` before `part-10`).
///
/// `base` is the folder that a relative `path` starts from; its own name is never a pattern.
/// Folders are read recursively. Names that start with `.` or `_` are skipped unless spelled out.
/// `-` is standard input. `encoding` is that of text without a byte-order mark.
pub(crate) fn list(
    base: &Path,
    path: &Path,
    encoding: Option<&str>,
) -> Result<Vec<InputFile>, Error> {
    let encoding = encoding.map(encoding_called).transpose()?.filter(|&it| it != UTF_8);
    if path == Path::new("-") {
        return Ok(vec![InputFile::piped(None, encoding)]);
    }
    let whole = base.join(path);
    let is_pattern = !whole.exists() && is_pattern(path);
    if !is_pattern && !whole.exists() {
        return Err(Error::NotFound(whole));
    }
    let location = Location { base: base.to_owned(), path: path.to_owned(), is_pattern, encoding };
    let files = Arc::new(location).files()?;
    if files.is_empty() { Err(Error::NoFiles(whole)) } else { Ok(files) }
}

struct Location {
    base: PathBuf,
    path: PathBuf,
    is_pattern: bool,
    encoding: Option<&'static Encoding>,
}

impl Listing for Location {
    fn files(self: Arc<Self>) -> Result<Vec<InputFile>, Error> {
        let roots = match self.is_pattern {
            true => matches(&self.base, &self.path)?,
            false => vec![self.base.join(&self.path)],
        };
        let mut files = Vec::new();
        for root in roots {
            let entries = WalkDir::new(&root).follow_links(true).into_iter();
            for entry in entries.filter_entry(|it| it.depth() == 0 || !is_hidden(it.path())) {
                let (metadata, entry) = match entry.and_then(|it| Ok((it.metadata()?, it))) {
                    Ok(found) => found,
                    Err(error) if has_vanished(&error) => continue,
                    Err(error) => {
                        let path = error.path().unwrap_or(&root).to_owned();
                        return Err(Error::Io { path, source: error.into() });
                    }
                };
                if metadata.is_file() {
                    files.push(InputFile::stored(entry.into_path(), &metadata, self.clone()));
                } else if !metadata.is_dir() && entry.depth() == 0 {
                    files.push(InputFile::piped(Some(entry.into_path()), self.encoding));
                } else if !metadata.is_dir() {
                    return Err(Error::Refused(format!(
                        "{} is not a regular file; to read a pipe, give its own path",
                        entry.path().display()
                    )));
                }
            }
        }
        let mut named: Vec<_> = files
            .into_iter()
            .map(|file| (file.path.to_string_lossy().into_owned(), file))
            .collect();
        // Plain order is quick to reach, and usually leaves the slower sort nothing to move.
        named.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        named.sort_by(|(a, x), (b, y)| natord::compare(a, b).then_with(|| x.path.cmp(&y.path)));
        // A pattern can match a folder and also what is in it.
        named.dedup_by(|(_, a), (_, b)| a.path == b.path);
        Ok(named.into_iter().map(|(_, file)| file).collect())
    }

    fn covers(&self, path: &Path) -> bool {
        let whole = self.base.join(&self.path);
        let is_plain = |folder: &&Path| {
            !self.is_pattern || !is_pattern(folder.strip_prefix(&self.base).unwrap_or(folder))
        };
        let fixed = whole.ancestors().find(is_plain).unwrap_or(&whole);
        let (Ok(pattern), Ok(below)) =
            (whole.strip_prefix(fixed), path.strip_prefix(resolve(&Path::new(".").join(fixed))))
        else {
            return false;
        };
        let options =
            glob::MatchOptions { require_literal_separator: true, ..glob::MatchOptions::new() };
        let matches = |pattern: glob::Pattern| {
            below.ancestors().any(|root| pattern.matches_path_with(root, options))
        };
        !below.ancestors().any(is_hidden)
            && glob::Pattern::new(&pattern.to_string_lossy()).is_ok_and(matches)
    }

    fn encoding(&self) -> Option<&'static Encoding> {
        self.encoding
    }
}

/// Whether a rotation took the name away meanwhile. A broken link is still there, and an error.
fn has_vanished(error: &walkdir::Error) -> bool {
    error.io_error().is_some_and(|error| error.kind() == io::ErrorKind::NotFound)
        && error.path().is_some_and(|path| !path.is_symlink())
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

fn is_pattern(path: &Path) -> bool {
    path.to_string_lossy().contains(['*', '?', '['])
}

fn is_hidden(path: &Path) -> bool {
    path.file_name().is_some_and(|name| matches!(name.as_encoded_bytes(), [b'.' | b'_', ..]))
}
