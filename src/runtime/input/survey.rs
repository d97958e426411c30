//! A look at every file before the first batch: where to go on, where its clock starts, and whether
//! it can be read at all.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::identity::Identity;
use super::position::{Cursor, FileState};
use super::source::{BLOCK_BYTES, Table};
use super::{Cut, Extent, InputFile, Rules, Start};
use crate::runtime::Error;
use crate::time::clock::{Clock, GAP_ROWS};
use crate::time::{END_OF_TIME, NO_TIME};

const GLANCE_BYTES: u64 = 1024;

pub(super) struct Survey {
    pub file: InputFile,
    pub cursor: Cursor,
    /// Only with a checkpoint, or for a followed file.
    pub identity: Option<Identity>,
    /// For an exact watermark: by block number, the lowest time in that block or any later one.
    pub lowest_from: Vec<i64>,
}

/// A table's files, and those that were read and are gone.
pub(super) type TableFiles = (Vec<Survey>, Vec<FileState>);

/// One survey for each of the `files` of `table`, which come with what is known of them.
pub(super) fn survey(
    table: &Table,
    files: Vec<(InputFile, Option<FileState>)>,
    identifies: bool,
    rules: Rules,
    threads: usize,
) -> Result<Vec<Survey>, Error> {
    let glance = |(file, known): &(InputFile, Option<FileState>)| {
        let (mut cursor, identity) = match known.clone() {
            Some(FileState { identity, cursor }) => (cursor, Some(identity)),
            None => (Cursor::default(), identifies.then(|| Identity::of(file)).transpose()?),
        };
        if !cursor.is_finished {
            file.inspect()?;
            start_clock(table, file, &mut cursor)?;
        }
        file.close();
        Ok(Survey { file: file.clone(), cursor, identity, lowest_from: Vec::new() })
    };
    let mut surveys =
        in_parallel(&files, threads, glance).into_iter().collect::<Result<Vec<_>, Error>>()?;
    let mut unfinished: Vec<_> = surveys.iter_mut().filter(|it| !it.cursor.is_finished).collect();
    if rules.exact && table.settings.has_clock() {
        look_ahead(table, &mut unfinished, threads)?;
    }
    unfinished.iter().for_each(|survey| survey.file.keep_from(survey.cursor.offset));
    Ok(surveys)
}

/// Finds each file's lowest times: a plain file's block by block, and a decoded one's in order.
fn look_ahead(table: &Table, surveys: &mut [&mut Survey], threads: usize) -> Result<(), Error> {
    let unread = |Survey { file, cursor, .. }: &Survey| {
        cursor.block..if file.decoded().is_some() { 0 } else { file.bytes / BLOCK_BYTES + 1 }
    };
    let blocks = surveys.iter().flat_map(|it| unread(it).map(move |number| (&it.file, number)));
    let guess =
        |&(file, number): &(&InputFile, u64)| lowest_in(table, file, Cut::block(number, None)).ok();
    let mut guesses = in_parallel(&blocks.collect::<Vec<_>>(), threads, guess).into_iter();
    let guessed: Vec<(_, Vec<_>)> = surveys
        .iter()
        .map(|it| (it, guesses.by_ref().take(unread(it).count()).collect()))
        .collect();
    let lowest = in_parallel(&guessed, threads, |(survey, guesses)| {
        let lowest_from = verify(table, &survey.file, &survey.cursor, guesses);
        survey.file.close();
        lowest_from
    });
    for (survey, lowest_from) in surveys.iter_mut().zip(lowest) {
        survey.lowest_from = lowest_from?;
    }
    Ok(())
}

/// Starts the clock of a file that has had no time so far.
pub(super) fn start_clock(
    table: &Table,
    file: &InputFile,
    cursor: &mut Cursor,
) -> Result<(), Error> {
    if cursor.clock.now() == NO_TIME && (table.settings.has_clock() || cursor.offset == 0) {
        cursor.clock = Clock::before(&first_times(table, file, cursor.offset)?);
    }
    Ok(())
}

/// The first few times from `start` on that are not NULL.
pub(super) fn first_times(
    table: &Table,
    file: &InputFile,
    mut start: u64,
) -> Result<Vec<i64>, Error> {
    let (mut found, mut length) = (Vec::new(), GLANCE_BYTES);
    loop {
        let parsed = (table.read)(file, Cut { start: Start::Exact(start), until: start + length })?;
        found.extend(
            parsed.times.iter().filter(|&&time| time != NO_TIME).take(GAP_ROWS - found.len()),
        );
        let will_fail = !parsed.bad.is_empty() && !table.settings.skip_bad_rows;
        if !table.settings.has_clock()
            || found.len() == GAP_ROWS
            || will_fail
            || parsed.extent.is_last
        {
            return Ok(found);
        }
        (start, length) = (parsed.extent.end, BLOCK_BYTES.min(length * 4));
    }
}

pub(super) fn lowest(times: &[i64]) -> i64 {
    times.iter().copied().filter(|&time| time != NO_TIME).min().unwrap_or(END_OF_TIME)
}

fn lowest_in(table: &Table, file: &InputFile, cut: Cut) -> Result<(Extent, i64), Error> {
    (table.read)(file, cut).map(|parsed| (parsed.extent, lowest(&parsed.times)))
}

/// Walks the blocks as the planner will, reading again those whose start was guessed wrong.
fn verify(
    table: &Table,
    file: &InputFile,
    from: &Cursor,
    guesses: &[Option<(Extent, i64)>],
) -> Result<Vec<i64>, Error> {
    let (mut number, mut offset, mut lowest_from) = (from.block, from.offset, Vec::new());
    loop {
        let (extent, lowest) = match guesses.get((number - from.block) as usize) {
            Some(&Some(guess)) if guess.0.start == offset => guess,
            _ => lowest_in(table, file, Cut::block(number, Some(offset)))?,
        };
        lowest_from.resize(number as usize, END_OF_TIME);
        lowest_from.push(lowest);
        if extent.is_last {
            break;
        }
        (number, offset) = (block_after(number, extent), extent.end);
    }
    for number in (1..lowest_from.len()).rev() {
        lowest_from[number - 1] = lowest_from[number - 1].min(lowest_from[number]);
    }
    Ok(lowest_from)
}

/// A long record can cover whole blocks, which are then passed over.
pub(super) fn block_after(number: u64, extent: Extent) -> u64 {
    (number + 1).max(extent.end / BLOCK_BYTES)
}

fn in_parallel<T: Sync, R: Send>(
    tasks: &[T],
    threads: usize,
    run: impl Fn(&T) -> R + Sync,
) -> Vec<R> {
    let next = AtomicUsize::new(0);
    let work = || -> Vec<(usize, R)> {
        let claims = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        claims.map_while(|number| Some((number, run(tasks.get(number)?)))).collect()
    };
    let mut results = std::thread::scope(|scope| {
        let helpers: Vec<_> = (1..threads.min(tasks.len())).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(number, _)| number);
    results.into_iter().map(|(_, result)| result).collect()
}
