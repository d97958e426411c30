//! Follows one table's path: finds new files, appended rows and rotations.

use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use crate::runtime::Error;
use crate::runtime::checkpoint::Fingerprint;
use crate::runtime::input::identity::unpacks_to;
use crate::runtime::input::planner::Planner;
use crate::runtime::input::position::{Cursor, FileState};
use crate::runtime::input::recognize::{Recognized, recognize};
use crate::runtime::input::rotation::is_named_after;
use crate::runtime::input::survey::{TableFiles, first_times, survey};
use crate::runtime::input::text::unpack;
use crate::runtime::input::{InputFile, Listing, Rules, Table};
use crate::runtime::output::{own_output, resolve};

/// What looks wrong is taken for a copy or a rotation under way, until it has lasted this long.
const PATIENCE: Duration = Duration::from_secs(10);
/// Listing takes at most one part in this many of the time, however many files there are.
const REST_FACTOR: u32 = 50;

type Seen = (PathBuf, u64, Option<SystemTime>);

pub(super) struct Watch {
    pub table: usize,
    pub is_stale: bool,
    listing: Arc<dyn Listing>,
    /// One of the table's files, to make others like it.
    model: InputFile,
    /// What the job itself writes.
    written: Vec<PathBuf>,
    /// Logs that were rotated out of the path, where their writer may still add to them.
    rotated: Vec<PathBuf>,
    /// The files as of the last look. `None` if one of them was put off.
    seen: Option<Vec<Seen>>,
    rests_until: Instant,
    failing_since: Option<Instant>,
}

impl Watch {
    pub fn of(number: usize, table: &Table, written: &[PathBuf]) -> Option<Self> {
        let is_fixed = table.settings.is_static || table.files.iter().any(InputFile::is_pipe);
        let mut model = table.files.first().filter(|_| !is_fixed)?.clone();
        model.may_grow = true;
        Some(Self {
            table: number,
            is_stale: false,
            listing: Arc::clone(model.listing.as_ref()?),
            model,
            written: written.iter().map(|path| resolve(path)).collect(),
            rotated: Vec::new(),
            seen: None,
            rests_until: Instant::now(),
            failing_since: None,
        })
    }

    /// An error at the start is given a moment, and not the usual patience.
    pub fn first_look(
        &mut self,
        table: &Table,
        stored: &[FileState],
        rules: Rules,
        threads: usize,
    ) -> Result<TableFiles, Error> {
        let mut attempt = || {
            let files = self.list()?;
            self.open(table, files, stored, (rules, threads), true)
        };
        attempt().or_else(|_| {
            std::thread::sleep(Duration::from_millis(200));
            attempt()
        })
    }

    /// Gives the planner the table's files if they have changed, and says whether they had.
    pub fn look(
        &mut self,
        table: &Table,
        planner: &mut Planner,
        threads: usize,
    ) -> Result<bool, Error> {
        let began = Instant::now();
        if began < self.rests_until {
            return Ok(false);
        }
        let listed = self.list();
        let rest = began.elapsed() * REST_FACTOR;
        let found = listed.and_then(|files| {
            if !self.is_stale && self.seen.as_ref() == Some(&self.describe(&files)) {
                return Ok(None);
            }
            let stored = planner.table_state(self.table).files;
            self.open(table, files, &stored, (planner.rules(), threads), false).map(Some)
        });
        self.rests_until = began + rest.max(began.elapsed() * 2);
        match found {
            Ok(None) => Ok(false),
            Ok(Some((surveys, gone))) => {
                planner.set_files(self.table, surveys, gone);
                (self.is_stale, self.failing_since) = (false, None);
                Ok(true)
            }
            Err(error)
                if error.is_refusal()
                    || self.failing_since.get_or_insert(began).elapsed() > PATIENCE =>
            {
                Err(error)
            }
            Err(_) => Ok(false),
        }
    }

    fn list(&self) -> Result<Vec<InputFile>, Error> {
        let mut files = Arc::clone(&self.listing).files()?;
        files.retain(|file| !file.is_pipe());
        files.iter_mut().for_each(|file| file.may_grow = true);
        Ok(files)
    }

    fn describe(&self, listed: &[InputFile]) -> Vec<Seen> {
        let rotated: Vec<_> =
            self.rotated.iter().filter_map(|path| self.model.sibling(path.clone())).collect();
        listed.iter().chain(&rotated).map(seen).collect()
    }

    fn open(
        &mut self,
        table: &Table,
        listed: Vec<InputFile>,
        stored: &[FileState],
        (rules, threads): (Rules, usize),
        is_first: bool,
    ) -> Result<TableFiles, Error> {
        let count = listed.len();
        let Recognized { files, gone, .. } =
            recognize(table, Some(&self.model), listed, stored, rules)?;
        let all_seen: Vec<_> = files.iter().map(|(file, _)| seen(file)).collect();
        let rotated = files[count..].iter().map(|(file, _)| file.path.clone()).collect();

        let begun: Vec<_> = files.iter().filter(|(_, known)| known.is_some()).collect();
        let mut ready = Vec::new();
        for (file, known) in &files {
            let is_recent =
                file.changed.and_then(|at| at.elapsed().ok()).is_some_and(|age| age < PATIENCE);
            let is_ready = match known {
                Some(FileState { cursor: Cursor { is_finished: false, .. }, .. }) if is_recent => {
                    check_whole(file).map(|()| true)?
                }
                Some(_) => true,
                None => {
                    self.check_is_not_written(&file.path, table)?;
                    !is_recent
                        || (check_whole(file).is_ok()
                            && !begun.iter().any(|(original, _)| is_copy(file, original))
                            && (is_first || first_times(table, file, 0).is_ok()))
                }
            };
            ready.extend(is_ready.then(|| (file.clone(), known.clone())));
        }
        let is_complete = ready.len() == files.len();
        let surveys = survey(table, ready, true, rules, threads)?;
        (self.rotated, self.seen) = (rotated, is_complete.then_some(all_seen));
        Ok((surveys, gone))
    }

    fn check_is_not_written(&self, path: &Path, table: &Table) -> Result<(), Error> {
        let resolved = resolve(path);
        if self.written.iter().any(|written| resolved.starts_with(written)) {
            return Err(own_output(path, table));
        }
        Ok(())
    }
}

fn seen(file: &InputFile) -> Seen {
    (file.path.clone(), file.bytes, file.changed)
}

/// Fails for an archive that is still being written.
fn check_whole(file: &InputFile) -> Result<(), Error> {
    file.inspect()?;
    let drain =
        || io::copy(&mut unpack(File::open(&file.path)?.take(file.bytes))?, &mut io::sink());
    if file.is_archive() { drain().map(drop).map_err(Error::io(&file.path)) } else { Ok(()) }
}

/// Whether `file` looks like a rotation's copy of a log that is about to be emptied or deleted.
fn is_copy(file: &InputFile, original: &InputFile) -> bool {
    if !is_named_after(&file.path, &original.path) {
        return false;
    }
    let length = if file.is_archive() { original.bytes } else { original.bytes.min(file.bytes) };
    let start = Fingerprint::of(&original.path, length);
    length > 0 && start.and_then(|start| unpacks_to(file, start)).is_ok_and(|same| same)
}
