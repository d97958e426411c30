//! A look at every file before the first batch, to set its clock and to find unreadable files.

use std::panic::resume_unwind;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::source::{BLOCK_BYTES, Table};
use super::{Cut, Error, Extent, Start};
use crate::time::clock::GAP_ROWS;
use crate::time::{END_OF_TIME, NO_TIME};

const GLANCE_BYTES: u64 = 2048;

#[derive(Default)]
pub(super) struct Survey {
    /// The first few times that are not NULL.
    pub first_times: Vec<i64>,
    /// For an exact watermark: by block number, the lowest time in that block or any later one.
    pub lowest_from: Vec<i64>,
}

/// One survey for each file of each table, in order.
pub(super) fn survey(tables: &[Table], exact: bool, threads: usize) -> Result<Vec<Survey>, Error> {
    let files: Vec<(&Table, usize)> = tables
        .iter()
        .flat_map(|table| (0..table.files.len()).map(move |file| (table, file)))
        .collect();
    let glances = in_parallel(&files, threads, |&(table, file)| glance(table, file));
    let mut surveys = glances.into_iter().collect::<Result<Vec<_>, _>>()?;
    if exact {
        let blocks_of = |table: &Table, file: usize| match table.settings.delay {
            Some(_) => 0..table.files[file].bytes / BLOCK_BYTES + 1,
            None => 0..0,
        };
        let blocks: Vec<_> = (files.iter())
            .flat_map(|&(table, file)| {
                blocks_of(table, file).map(move |number| (table, file, number))
            })
            .collect();
        let guess = |&(table, file, number): &_| lowest_in(table, file, Cut::block(number, None));
        let mut guesses = in_parallel(&blocks, threads, guess).into_iter();
        for (&(table, file), survey) in files.iter().zip(&mut surveys) {
            let guesses = guesses.by_ref().take(blocks_of(table, file).count()).collect();
            survey.lowest_from = verify(table, file, guesses)?;
        }
    }
    Ok(surveys)
}

fn glance(table: &Table, file: usize) -> Result<Survey, Error> {
    let (mut survey, mut start, mut length) = (Survey::default(), 0, GLANCE_BYTES);
    loop {
        let parsed = (table.read)(file, Cut { start: Start::Exact(start), until: start + length })?;
        let times = parsed.times.iter().filter(|&&time| time != NO_TIME);
        survey.first_times.extend(times.take(GAP_ROWS - survey.first_times.len()));
        let will_fail = !parsed.bad.is_empty() && !table.settings.skip_bad_rows;
        let enough = table.settings.delay.is_none() || survey.first_times.len() == GAP_ROWS;
        if enough || will_fail || parsed.extent.is_last {
            return Ok(survey);
        }
        (start, length) = (parsed.extent.end, BLOCK_BYTES.min(length * 4));
    }
}

pub(super) fn lowest(times: &[i64]) -> i64 {
    times.iter().copied().filter(|&time| time != NO_TIME).min().unwrap_or(END_OF_TIME)
}

fn lowest_in(table: &Table, file: usize, cut: Cut) -> Result<(Extent, i64), Error> {
    (table.read)(file, cut).map(|parsed| (parsed.extent, lowest(&parsed.times)))
}

/// Walks the blocks as the planner will, reading again those whose start was guessed wrong.
fn verify(
    table: &Table,
    file: usize,
    guesses: Vec<Result<(Extent, i64), Error>>,
) -> Result<Vec<i64>, Error> {
    let mut lowest_from = vec![END_OF_TIME; guesses.len()];
    let (mut number, mut offset) = (0, 0);
    while let Some(guess) = guesses.get(number as usize) {
        let (extent, lowest) = match guess {
            Ok(guess) if guess.0.start == offset => *guess,
            _ => lowest_in(table, file, Cut::block(number, Some(offset)))?,
        };
        lowest_from[number as usize] = lowest;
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
