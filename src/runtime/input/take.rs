//! Turns a piece of a parsed block into rows for the dataflow, and its bad records into rejects.

use std::sync::Arc;

use super::feed::Queue;
use super::plan::Piece;
use super::source::{AnyParsed, AnyRows, InputBlock, Table};
use super::{BadRecord, InputFile};
use crate::runtime::board::Board;
use crate::runtime::{Block, Error, Origin, Reason};

pub(super) fn take(
    queue: &mut Queue,
    piece: &Piece,
    table: &Table,
    board: &Board,
) -> Result<Block<Box<dyn AnyRows>>, Error> {
    let mut parsed = queue.parsed.remove(&piece.block).expect("a block with a digest is parsed");
    let input = input_block(&queue.planner.survey(piece.block.file).file, piece, &parsed);

    // Bad records go with the piece that reaches them.
    let record = |row| record_of(&parsed, row);
    let first = piece.rows.start.checked_sub(1).map_or(0, |row| record(row) + 1);
    let end =
        if piece.is_last { u64::MAX } else { piece.rows.end.checked_sub(1).map_or(0, record) };
    let bad: Vec<_> =
        parsed.bad.iter().filter(|bad| (first..end).contains(&(bad.index as u64))).collect();
    if let Some(bad) = bad.first().filter(|_| !table.settings.skip_bad_rows) {
        let place = input.place(piece.first_number + bad.index as u64);
        return Err(Error::BadRow { place, problem: bad.problem.clone() });
    }
    if !bad.is_empty() {
        let rejects = bad.iter().map(|bad| {
            let mut reject = input.reject(piece.first_number + bad.index as u64, Reason::Bad);
            reject.error = Some(bad.problem.clone());
            reject
        });
        board.reject(queue.open.batch, rejects);
    }
    queue.open.input_rows += (piece.rows.len() + bad.len()) as u64;

    let position = |record| Block::position_of(piece.first_number + record);
    let positions = if parsed.bad.is_empty() {
        piece.rows.clone().map(|row| position(row as u64)).collect()
    } else {
        piece.rows.clone().map(|row| position(record(row))).collect()
    };
    let already_taken = parsed.rows.count() + piece.rows.start - piece.rows_in_block;
    if already_taken > 0 {
        // An earlier run took them.
        parsed.rows.split_front(already_taken);
    }
    let (rows, mut times) = if piece.is_last {
        parsed.times.drain(..piece.rows.start.min(parsed.times.len()));
        (parsed.rows, parsed.times)
    } else {
        let times = parsed.times.get(piece.rows.clone()).unwrap_or_default().to_vec();
        let rows = parsed.rows.split_front(piece.rows.len());
        queue.parsed.insert(piece.block, parsed);
        (rows, times)
    };
    if table.settings.follows_wall_clock {
        times = vec![queue.began; piece.rows.len()];
    }
    Ok(Block { rows, times, positions, origin: Origin::Input(input), retraction: false })
}

pub(super) fn input_block(file: &InputFile, piece: &Piece, parsed: &AnyParsed) -> Arc<InputBlock> {
    Arc::new(InputBlock {
        file: file.path.to_string_lossy().into(),
        first_line: piece.first_line,
        first_number: piece.first_number,
        records: Arc::clone(&parsed.records),
    })
}

pub(super) fn record_of(parsed: &AnyParsed, row: usize) -> u64 {
    BadRecord::index_of_row(&parsed.bad, row) as u64
}
