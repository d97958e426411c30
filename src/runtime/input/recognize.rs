//! Matches the files that are there now with those that a checkpoint has read, by name and by
//! content, so that a rotated log is neither read twice nor missed.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsStr;
use std::path::Path;

use super::identity::{HEAD_BYTES, Identity, absolute, head_of};
use super::position::{Cursor, FileState};
use super::rotation::{Neighbours, is_named_after, is_short_copy};
use super::survey::{first_times, lowest};
use super::{InputFile, Rules, Table};
use crate::runtime::Error;
use crate::runtime::checkpoint::Fingerprint;
use crate::time::{END_OF_TIME, NO_TIME};

/// A table's files, set against a checkpoint.
pub(super) struct Recognized {
    /// Each file, and where reading goes on in it. `None` is a new file.
    pub files: Vec<(InputFile, Option<FileState>)>,
    /// Files that were read and are gone. They are remembered in case they come back.
    pub gone: Vec<FileState>,
    /// Those of the `files` in which a line has grown since it was read as a row.
    half_read: Vec<usize>,
}

impl Recognized {
    /// A file and a line of it that has grown since it was read as a row.
    pub fn half_read(&self) -> Option<(&InputFile, u64)> {
        let (file, state) = &self.files[*self.half_read.first()?];
        Some((file, state.as_ref()?.cursor.line - 1))
    }
}

/// May add to the `files`: a log that was rotated out of its path can still have unread rows. Those
/// are made like `model`.
///
/// With batches of files, a file under a new name is new unless it was renamed or moved there.
pub(super) fn recognize(
    table: &Table,
    model: Option<&InputFile>,
    files: Vec<InputFile>,
    stored: &[FileState],
    rules: Rules,
) -> Result<Recognized, Error> {
    let recognized = match_files(table, model, files, stored, rules.is_by_files())?;
    match recognized.half_read() {
        Some((file, line)) => Err(file.error(format!(
            "line {line} was only half written when the checkpoint read it as a row, which can no \
             longer be taken back; cut the file back to where it ended and put the rows after that \
             line in a new file, or start a new checkpoint with --follow, which waits for a line's end"
        ))),
        None => Ok(recognized),
    }
}

/// As [`recognize`], but a [half-read](Recognized::half_read) file is no error.
pub(super) fn match_files(
    table: &Table,
    model: Option<&InputFile>,
    mut files: Vec<InputFile>,
    stored: &[FileState],
    by_name: bool,
) -> Result<Recognized, Error> {
    if stored.is_empty() {
        let files = files.into_iter().map(|file| (file, None)).collect();
        return Ok(Recognized { files, gone: Vec::new(), half_read: Vec::new() });
    }
    let at_path: HashMap<String, usize> =
        files.iter().map(|file| absolute(&file.path)).zip(0..).collect();
    let (listed, mut known) = (files.len(), vec![None; files.len()]);
    let mut lost = Vec::new();
    for state in stored {
        let FileState { identity, cursor } = state;
        // A file that had no rows begins like any other, so its content says nothing.
        let is_same = |file| match cursor.rows {
            0 => Ok(identity.is_untouched(file)),
            _ => identity.begins(file),
        };
        match at_path.get(&identity.path) {
            Some(&index) if known[index].is_none() && is_same(&files[index])? => {
                known[index] = Some(state)
            }
            _ => lost.push(Some(state)),
        }
    }
    // Only these can have been rotated since. A log with no rows may be copied and emptied unnoticed.
    let empty = known.iter().flatten().filter(|state| state.cursor.rows == 0);
    let rotatable: Vec<&FileState> = lost.iter().flatten().chain(empty).copied().collect();
    find_renamed(&files, &mut known, &mut lost, by_name)?;
    let mut neighbours = Neighbours::new(model, at_path.keys().cloned().collect());

    let (mut gone, mut short_copies) = (Vec::new(), Vec::new());
    for state in lost.into_iter().flatten() {
        let successor = at_path.get(&state.identity.path).copied();
        let stranger = successor.filter(|&index| known[index].is_none());
        let may_be_beside = stranger.is_some()
            || !state.cursor.is_finished
            || state.identity.is_rotated_out
            || !Path::new(&state.identity.path).exists();
        if table.settings.is_static && state.cursor.rows > 0 {
            return Err(Error::Refused(format!(
                "{} has changed or gone, and the checkpoint holds its rows in the static table {}, \
                 which can only grow; put it back, or use a new checkpoint",
                state.identity.path, table.name
            )));
        } else if may_be_beside && let Some(rotated) = neighbours.take_moved(state)? {
            files.push(rotated);
            known.push(Some(state));
            continue;
        } else if state.cursor.rows == 0 {
            continue;
        }
        let is_copy =
            |&index: &usize| known[index].is_none() && is_short_copy(state, &files[index]);
        if let Some(index) = stranger.and_then(|_| (0..listed).find(is_copy)) {
            known[index] = Some(state);
            short_copies.push(index);
            continue;
        }
        let problem = |problem: &str| Error::BadFile {
            file: state.identity.path.clone(),
            problem: problem.to_owned(),
        };
        if let Some(index) = stranger
            && !is_next_log(table, &files[index], state)?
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
        state.identity.is_rotated_out = false;
        if successor.is_some() {
            state.identity.path.clear();
        }
        gone.push(state);
    }
    for state in rotatable.into_iter().filter(|_| !table.settings.is_static) {
        files.extend(neighbours.take_unseen(state, stored)?);
    }
    known.resize(files.len(), None);
    let mut half_read = Vec::new();
    let go_on = |(index, (file, state)): (usize, (InputFile, Option<&FileState>))| {
        let Some(state) = state else { return Ok((file, None)) };
        let mut state = match short_copies.contains(&index) {
            true => FileState { identity: Identity::of(&file)?, cursor: at_end(&file, state) },
            false => resume(&file, state)?.unwrap_or_else(|| {
                half_read.push(index);
                state.clone()
            }),
        };
        state.identity.is_rotated_out = index >= listed && !state.identity.is_archive;
        Ok((file, Some(state)))
    };
    let files = files.into_iter().zip(known).enumerate().map(go_on);
    let files = files.collect::<Result<_, Error>>()?;
    Ok(Recognized { files, gone, half_read })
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
            // A file that cannot be read is reported when its turn comes.
            let head = head_of(file).unwrap_or_default();
            let heads = lengths
                .iter()
                .filter_map(|&length| Some(Fingerprint::of_bytes(head.get(..length as usize)?)));
            for &index in heads.filter_map(|head| by_head.get(&head)).flatten().rev() {
                let Some(FileState { identity, cursor }) = lost[index] else { continue };
                let old = Path::new(&identity.path);
                let name = old.file_name();
                // Under another `date=…`, the same bytes are other rows.
                let has_its_columns =
                    folder_columns(old).eq(folder_columns(Path::new(&absolute(&file.path))));
                let has_its_name = has_its_columns
                    && (name == file.path.file_name()
                        || (file.is_archive() && name == file.path.file_stem()));
                let is_sure = match cursor.rows {
                    0 => identity.is_untouched(file),
                    _ => has_its_name || identity.is_same_node(&file.path),
                };
                // Copied away and emptied, rotated, compressed, or moved to another disk.
                let is_likely = !by_name
                    && has_its_columns
                    && cursor.rows > 0
                    && (old.exists()
                        || is_named_after(&file.path, old)
                        || identity.has_stamp_of(file)
                        || (file.is_archive() && !identity.is_archive));
                if (is_sure || (is_likely && !needs_sure_sign)) && identity.begins(file)? {
                    *known = lost[index].take();
                    break;
                }
            }
        }
    }
    Ok(())
}

fn folder_columns(path: &Path) -> impl Iterator<Item = &OsStr> {
    path.parent().into_iter().flatten().filter(|name| name.as_encoded_bytes().contains(&b'='))
}

fn at_end(file: &InputFile, state: &FileState) -> Cursor {
    Cursor { offset: file.bytes, bytes: file.bytes, has_tail: false, ..state.cursor.clone() }
}

/// Whether `file` took over the name of a log that was deleted: it is another file, with later rows.
/// A followed log may also be emptied in place.
fn is_next_log(table: &Table, file: &InputFile, old: &FileState) -> Result<bool, Error> {
    let has_same_head = old.identity.has_head_of(file);
    if file.may_grow {
        return Ok(!has_same_head || file.bytes < old.identity.content.length);
    } else if old.identity.is_same_node(&file.path) || old.cursor.clock.now() == NO_TIME {
        return Ok(false);
    }
    let start = lowest(&first_times(table, file, 0)?);
    Ok(!has_same_head
        && (start > old.cursor.clock.now() || (start == END_OF_TIME && file.bytes < HEAD_BYTES)))
}

/// Reopens a file that has grown, or whose last record need no longer wait. `None` if a line that
/// was read has grown.
fn resume(file: &InputFile, state: &FileState) -> Result<Option<FileState>, Error> {
    let (identity, mut cursor) = (state.identity.renewed(file)?, state.cursor.clone());
    let has_changed = identity.content != state.identity.content;
    if cursor.is_finished && (has_changed || (cursor.has_tail && !file.may_grow)) {
        let mut seam = Vec::new();
        file.read_text(cursor.offset.saturating_sub(1), 2, &mut seam)?;
        cursor = match seam[..] {
            _ if cursor.rows == 0 => Cursor::default(),
            [] | [_] => cursor,
            _ if cursor.has_tail => cursor.reopened(),
            [b'\r', b'\n'] => Cursor { line: cursor.line - 1, ..cursor }.reopened(),
            [b'\n' | b'\r', _] => cursor.reopened(),
            [_, b'\n' | b'\r'] => Cursor { line: cursor.line - 1, ..cursor }.reopened(),
            _ => return Ok(None),
        };
    }
    Ok(Some(FileState { identity, cursor }))
}
