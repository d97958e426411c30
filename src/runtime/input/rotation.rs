//! Finds the logs that rotation has moved out of a table's path.

use std::collections::{HashMap, HashSet};
use std::fs;
use std::path::{Path, PathBuf};

use super::InputFile;
use super::identity::absolute;
use super::position::FileState;
use crate::runtime::Error;

/// The files beside a table's own.
pub(super) struct Neighbours<'a> {
    /// One of the table's files, to make others like it.
    model: Option<&'a InputFile>,
    /// The absolute paths of the table's files, and of those found since.
    taken: HashSet<String>,
    by_folder: HashMap<PathBuf, Vec<PathBuf>>,
}

impl<'a> Neighbours<'a> {
    pub fn new(model: Option<&'a InputFile>, taken: HashSet<String>) -> Self {
        Self { model, taken, by_folder: HashMap::new() }
    }

    /// The log that `state` has read, under whatever name it now has in its old folder.
    pub fn take_moved(&mut self, state: &FileState) -> Result<Option<InputFile>, Error> {
        let FileState { identity, cursor } = state;
        let old = Path::new(&identity.path);
        let mut files = self.beside(old, |path| {
            is_named_after(path, old) && (cursor.rows > 0 || identity.is_same_node(path))
        });
        // A log comes before the archive that is being made of it.
        files.sort_by(|a, b| (a.path != old, &a.path).cmp(&(b.path != old, &b.path)));
        for file in files {
            if identity.begins(&file)? {
                self.taken.insert(absolute(&file.path));
                return Ok(Some(file));
            }
        }
        Ok(None)
    }

    /// The logs that were both written and rotated away since `state` was taken.
    pub fn take_unseen(
        &mut self,
        state: &FileState,
        stored: &[FileState],
    ) -> Result<Vec<InputFile>, Error> {
        let old = Path::new(&state.identity.path);
        let newer =
            self.beside(old, |path| is_rotation_of(path, old) && state.identity.is_older(path));
        let mut unseen = Vec::new();
        for file in &newer {
            // An archive beside its own log is still being made.
            let is_its_log = |log: &InputFile| log.path == file.path.with_extension("");
            let is_being_made = file.is_archive() && newer.iter().any(is_its_log);
            if !is_being_made && !was_read(file, stored)? {
                unseen.push(file.clone());
            }
        }
        self.taken.extend(unseen.iter().map(|file| absolute(&file.path)));
        Ok(unseen)
    }

    fn beside(&mut self, old: &Path, is_wanted: impl Fn(&Path) -> bool) -> Vec<InputFile> {
        let (Some(model), Some(folder)) = (self.model, old.parent()) else { return Vec::new() };
        let is_free = |path: &PathBuf| !self.taken.contains(&absolute(path));
        let paths = self.by_folder.entry(folder.to_owned()).or_insert_with(|| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let mut paths: Vec<_> = entries.map(|entry| entry.path()).filter(is_free).collect();
            paths.sort();
            paths
        });
        let wanted = paths.iter().filter(|path| is_wanted(path) && is_free(path));
        wanted.filter_map(|path| model.sibling(path.clone())).collect()
    }
}

fn was_read(file: &InputFile, stored: &[FileState]) -> Result<bool, Error> {
    for state in stored.iter().filter(|state| state.cursor.rows > 0) {
        if is_short_copy(state, file) || state.identity.begins(file)? {
            return Ok(true);
        }
    }
    Ok(false)
}

/// Whether `file` is the copy of a log that was then emptied, made before the last rows that were read.
pub(super) fn is_short_copy(FileState { identity, cursor }: &FileState, file: &InputFile) -> bool {
    let old = Path::new(&identity.path);
    is_named_after(&file.path, old)
        && file.bytes < identity.content.length
        && cursor.is_finished
        && identity.is_same_node(old)
        && !identity.is_same_node(&file.path)
        && !file.is_archive()
        && identity.has_head_of(file)
}

/// Whether rotation could have made the name `copy` from `original`.
pub(super) fn is_named_after(copy: &Path, original: &Path) -> bool {
    let stem = original.file_stem().unwrap_or_default().as_encoded_bytes();
    let rest = copy.file_name().and_then(|name| name.as_encoded_bytes().strip_prefix(stem));
    // `part-10` is not a copy of `part-1`.
    rest.is_some_and(|rest| {
        ![stem.last(), rest.first()].iter().all(|it| it.is_some_and(u8::is_ascii_digit))
    })
}

/// A file's name without `.gz` or `.zst`, and without the number or date that rotation appends.
pub(super) fn original_name(name: &str) -> &str {
    let name = name.strip_suffix(".gz").or(name.strip_suffix(".zst")).unwrap_or(name);
    let original = name.trim_end_matches(|c: char| c.is_ascii_digit() || ".-_".contains(c));
    if name[original.len()..].starts_with(['.', '-', '_']) { original } else { name }
}

fn is_rotation_of(copy: &Path, original: &Path) -> bool {
    let [copy, original] = [copy, original].map(|path| path.file_name().unwrap_or_default());
    copy != original && original == original_name(&copy.to_string_lossy())
}
