//! A look at every file before the first batch: where to go on, where its clock starts, and whether
//! it can be read at all.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::position::{Cursor, FileState};
use super::recognize::Identity;
use super::source::{BLOCK_BYTES, Table};
use super::{Cut, Extent, InputFile, Rules, Start};
use crate::runtime::Error;
use crate::time::clock::{Clock, GAP_ROWS};
use crate::time::{END_OF_TIME, NO_TIME};

const GLANCE_BYTES: u64 = 2048;

pub(super) struct Survey {
    pub cursor: Cursor,
    /// Only with a checkpoint.
    pub identity: Option<Identity>,
    /// For an exact watermark: by block number, the lowest time in that block or any later one.
    pub lowest_from: Vec<i64>,
}

/// One survey for each file of `table`. `known` is what a checkpoint has of each, if there is one.
pub(super) fn survey(
    table: &Table,
    known: Option<Vec<Option<FileState>>>,
    rules: Rules,
    threads: usize,
) -> Result<Vec<Survey>, Error> {
    let files: Vec<_> = table.files.iter().enumerate().collect();
    let glance = |&(index, file): &(usize, &InputFile)| {
        let (mut cursor, identity) = match known.as_ref().map(|known| known[index].clone()) {
            Some(Some(FileState { identity, cursor })) => (cursor, Some(identity)),
            Some(None) => (Cursor::default(), Some(Identity::of(file)?)),
            None => (Cursor::default(), None),
        };
        if !cursor.is_finished && cursor.clock.now() == NO_TIME {
            cursor.clock = Clock::before(&first_times(table, file)?);
        }
        Ok(Survey { cursor, identity, lowest_from: Vec::new() })
    };
    let mut surveys =
        in_parallel(&files, threads, glance).into_iter().collect::<Result<Vec<_>, Error>>()?;
    if rules.exact && table.settings.has_clock() {
        let unread = |file: &InputFile, cursor: &Cursor| {
            cursor.block..if cursor.is_finished { 0 } else { file.bytes / BLOCK_BYTES + 1 }
        };
        let blocks = table.files.iter().zip(&surveys).flat_map(|(file, survey)| {
            unread(file, &survey.cursor).map(move |number| (file, number))
        });
        let guess = |&(file, number): &(&InputFile, u64)| {
            lowest_in(table, file, Cut::block(number, None)).ok()
        };
        let mut guesses = in_parallel(&blocks.collect::<Vec<_>>(), threads, guess).into_iter();
        for (file, survey) in
            table.files.iter().zip(&mut surveys).filter(|(_, survey)| !survey.cursor.is_finished)
        {
            let guesses: Vec<_> =
                guesses.by_ref().take(unread(file, &survey.cursor).count()).collect();
            survey.lowest_from = verify(table, file, &survey.cursor, &guesses)?;
        }
    }
    Ok(surveys)
}

/// The first few times that are not NULL.
pub(super) fn first_times(table: &Table, file: &InputFile) -> Result<Vec<i64>, Error> {
    let (mut found, mut start, mut length) = (Vec::new(), 0, GLANCE_BYTES);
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
        let helpers: Vec<_> =
            (1..threads.min(tasks.len() / 8)).map(|_| scope.spawn(work)).collect();
        let mut results = work();
        for helper in helpers {
            results.extend(helper.join().unwrap_or_else(|panic| resume_unwind(panic)));
        }
        results
    });
    results.sort_by_key(|&(number, _)| number);
    results.into_iter().map(|(_, result)| result).collect()
}
