//! Matches the files that are there now with those that a checkpoint has read, by name and by
//! content, so that a rotated log is neither read twice nor missed.

use std::collections::{BTreeSet, HashMap};
use std::fs::{self, File, Metadata};
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::position::{Cursor, FileState};
use super::source::BLOCK_BYTES;
use super::survey::{first_times, lowest};
use super::{InputFile, Table};
use crate::runtime::Error;
use crate::runtime::checkpoint::Fingerprint;
use crate::time::{END_OF_TIME, NO_TIME};

const HEAD_BYTES: u64 = 512;

/// A file as a run found it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Identity {
    /// Absolute. Empty once another file has taken its name.
    pub path: String,
    content: Fingerprint,
    /// Its first bytes, to find it quickly under another name.
    head: Fingerprint,
    modified: Option<SystemTime>,
    /// What a rename keeps: the inode, and the time of creation.
    node: (u64, Option<SystemTime>),
}

impl Identity {
    pub fn of(file: &InputFile) -> Result<Self, Error> {
        let identify = || {
            let metadata = fs::metadata(&file.path)?;
            Ok(Self {
                path: absolute(&file.path),
                content: Fingerprint::of(&file.path, file.bytes)?,
                head: Fingerprint::of(&file.path, file.bytes.min(HEAD_BYTES))?,
                modified: metadata.modified().ok(),
                node: node(&metadata),
            })
        };
        identify().map_err(Error::io(&file.path))
    }

    fn is_untouched(&self, file: &InputFile) -> bool {
        let is_same = |metadata: Metadata| {
            self.modified.is_some()
                && metadata.modified().ok() == self.modified
                && node(&metadata) == self.node
        };
        file.bytes == self.content.length && fs::metadata(&file.path).is_ok_and(is_same)
    }

    /// Whether `file` is this one, perhaps with more at its end.
    fn begins(&self, file: &InputFile) -> Result<bool, Error> {
        let is_long_enough = file.bytes >= self.content.length;
        Ok(self.is_untouched(file)
            || (is_long_enough
                && self.content.begins(&file.path).map_err(Error::io(&file.path))?))
    }

    fn is_same_node(&self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|metadata| node(&metadata) == self.node)
    }
}

fn node(metadata: &Metadata) -> (u64, Option<SystemTime>) {
    #[cfg(unix)]
    let inode = std::os::unix::fs::MetadataExt::ino(metadata);
    #[cfg(not(unix))]
    let inode = 0;
    (inode, metadata.created().ok())
}

fn absolute(path: &Path) -> String {
    std::path::absolute(path).unwrap_or_else(|_| path.to_owned()).to_string_lossy().into_owned()
}

/// A table's files, set against a checkpoint.
pub(super) struct Recognized {
    /// For each of the table's files, where reading goes on. `None` is a new file.
    pub known: Vec<Option<FileState>>,
    /// Files that were read and are gone. They are remembered in case they come back.
    pub gone: Vec<FileState>,
}

/// May add to the table's files: a log that was rotated out of its path can still have unread rows.
///
/// With `by_name`, a file under a new name is new unless it was renamed or moved there.
pub(super) fn recognize(
    table: &mut Table,
    stored: &[FileState],
    by_name: bool,
) -> Result<Recognized, Error> {
    let at_path: HashMap<String, usize> =
        table.files.iter().map(|file| absolute(&file.path)).zip(0..).collect();
    let mut known: Vec<Option<&FileState>> = vec![None; table.files.len()];
    let mut lost = Vec::new();
    for state in stored {
        match at_path.get(&state.identity.path) {
            Some(&index)
                if known[index].is_none() && state.identity.begins(&table.files[index])? =>
            {
                known[index] = Some(state)
            }
            _ => lost.push(Some(state)),
        }
    }
    find_renamed(&table.files, &mut known, &mut lost, by_name)?;

    let mut gone = Vec::new();
    for state in lost.into_iter().flatten().filter(|state| state.cursor.rows > 0) {
        let successor = at_path.get(&state.identity.path).copied();
        let stranger = successor.filter(|&index| known[index].is_none());
        if (stranger.is_some() || !state.cursor.is_finished)
            && let Some(rotated) = find_beside(state, &at_path)?
        {
            table.files.push(rotated);
            known.push(Some(state));
            continue;
        }
        let problem = |problem: &str| Error::BadFile {
            file: state.identity.path.clone(),
            problem: problem.to_owned(),
        };
        if let Some(index) = stranger
            && !is_next_log(table, &table.files[index], state)?
        {
            return Err(problem(
                "the file was rewritten after the checkpoint read it; put the old one back, and give new rows a new file",
            ));
        } else if !state.cursor.is_finished {
            return Err(problem(
                "the file is gone, but the checkpoint had read only part of it; put it back",
            ));
        }
        let mut state = state.clone();
        if successor.is_some() {
            state.identity.path.clear();
        }
        gone.push(state);
    }
    let resumed = table
        .files
        .iter()
        .zip(known)
        .map(|(file, state)| state.map(|state| resume(file, state)).transpose());
    Ok(Recognized { known: resumed.collect::<Result<_, _>>()?, gone })
}

fn find_renamed<'a>(
    files: &[InputFile],
    known: &mut [Option<&'a FileState>],
    lost: &mut [Option<&'a FileState>],
    by_name: bool,
) -> Result<(), Error> {
    let mut by_head = HashMap::<Fingerprint, Vec<usize>>::new();
    for (index, state) in lost.iter().enumerate() {
        by_head
            .entry(state.map(|state| state.identity.head).unwrap_or_default())
            .or_default()
            .push(index);
    }
    let lengths: BTreeSet<u64> = by_head.keys().map(|head| head.length).collect();
    // Sure signs first, so that files with equal content pair up rightly.
    for needs_sure_sign in [true, false].into_iter().filter(|_| !lengths.is_empty()) {
        for (file, known) in files.iter().zip(known.iter_mut()).filter(|(_, known)| known.is_none())
        {
            let head = read_at(&file.path, 0, HEAD_BYTES).map_err(Error::io(&file.path))?;
            let heads = lengths
                .iter()
                .filter_map(|&length| Some(Fingerprint::of_bytes(head.get(..length as usize)?)));
            for &index in heads.filter_map(|head| by_head.get(&head)).flatten().rev() {
                let Some(FileState { identity, cursor }) = lost[index] else { continue };
                let old = Path::new(&identity.path);
                let is_sure =
                    identity.is_same_node(&file.path) || old.file_name() == file.path.file_name();
                // Copied away and emptied, or copied and deleted.
                let is_likely = !by_name
                    && cursor.rows > 0
                    && (old.exists() || file.bytes == identity.content.length);
                if (is_sure || (is_likely && !needs_sure_sign)) && identity.begins(file)? {
                    *known = lost[index].take();
                    break;
                }
            }
        }
    }
    Ok(())
}

/// Looks for a log in its old folder, under a name that is not among the inputs.
fn find_beside(
    state: &FileState,
    inputs: &HashMap<String, usize>,
) -> Result<Option<InputFile>, Error> {
    let old = Path::new(&state.identity.path);
    let stem = old.file_stem().unwrap_or_default().as_encoded_bytes();
    let entries =
        old.parent().and_then(|folder| fs::read_dir(folder).ok()).into_iter().flatten().flatten();
    let paths = entries
        .filter(|entry| entry.file_name().as_encoded_bytes().starts_with(stem))
        .map(|entry| entry.path());
    for path in
        paths.filter(|path: &PathBuf| path.is_file() && !inputs.contains_key(&absolute(path)))
    {
        let bytes = fs::metadata(&path).map_err(Error::io(&path))?.len();
        let file = InputFile::new(path, bytes);
        if state.identity.begins(&file)? {
            return Ok(Some(file));
        }
    }
    Ok(None)
}

/// Whether `file` took over the name of a log that was deleted: it is another file, with later rows.
fn is_next_log(table: &Table, file: &InputFile, old: &FileState) -> Result<bool, Error> {
    if old.identity.is_same_node(&file.path) || old.cursor.clock.now() == NO_TIME {
        return Ok(false);
    }
    let start = lowest(&first_times(table, file)?);
    let has_same_head = old.identity.head.begins(&file.path).map_err(Error::io(&file.path))?;
    Ok(!has_same_head
        && (start > old.cursor.clock.now() || (start == END_OF_TIME && file.bytes < HEAD_BYTES)))
}

/// Reopens a file that has grown.
fn resume(file: &InputFile, state: &FileState) -> Result<FileState, Error> {
    let identity = match state.identity.is_untouched(file) {
        true => Identity { path: absolute(&file.path), ..state.identity.clone() },
        false => Identity::of(file)?,
    };
    let (mut cursor, old_length) = (state.cursor.clone(), state.identity.content.length);
    if cursor.is_finished && file.bytes > old_length {
        let seam =
            read_at(&file.path, old_length.saturating_sub(1), 2).map_err(Error::io(&file.path))?;
        cursor = match seam[..] {
            _ if cursor.rows == 0 => Cursor::default(),
            [b'\r', b'\n'] => Cursor { line: cursor.line - 1, ..cursor },
            [b'\n' | b'\r', _] => cursor,
            [_, b'\n' | b'\r'] => Cursor { line: cursor.line - 1, ..cursor },
            _ => {
                let line = cursor.line - 1;
                return Err(file.error(format!(
                    "line {line} was only half written when the checkpoint read it as a row"
                )));
            }
        };
        (cursor.block, cursor.is_finished) = (cursor.offset / BLOCK_BYTES, false);
    }
    Ok(FileState { identity, cursor })
}

fn read_at(path: &Path, offset: u64, length: u64) -> io::Result<Vec<u8>> {
    let (mut file, mut bytes) = (File::open(path)?, Vec::new());
    file.seek(SeekFrom::Start(offset))?;
    file.take(length).read_to_end(&mut bytes)?;
    Ok(bytes)
}
