//! Decides whether a run goes back to an earlier commit, to read a line again that was only half written.

use std::collections::HashSet;

use super::Table;
use super::identity::absolute;
use super::position::{FileState, InputState};
use super::recognize::{Recognized, match_files};
use crate::runtime::Error;

/// Whether a line that `last` read has grown, and all that was read since `earlier` is still there.
pub(crate) fn should_reread(
    tables: &[Table],
    last: &InputState,
    earlier: &InputState,
    by_name: bool,
) -> Result<bool, Error> {
    let recognize_all = |input: &InputState| {
        let recognize = |table: &Table| {
            let stored = input.tables.get(&table.name).map_or(&[][..], |table| &table.files);
            match_files(table, table.files.first(), table.files.clone(), stored, by_name)
        };
        tables.iter().map(recognize).collect::<Result<Vec<_>, Error>>()
    };
    // Any other trouble is reported when the run goes on from `last`.
    let since_last = recognize_all(last).unwrap_or_default();
    if since_last.iter().all(|table| table.half_read().is_none()) {
        return Ok(false);
    }
    Ok(recognize_all(earlier)?.iter().zip(&since_last).all(|(earlier, last)| covers(earlier, last)))
}

/// Whether going on from `earlier` leaves out no row that `last` has read or would read.
fn covers(earlier: &Recognized, last: &Recognized) -> bool {
    let extent = |state: &FileState| (state.identity.content, state.cursor.rows);
    let gone: HashSet<_> = earlier.gone.iter().map(extent).collect();
    let paths: HashSet<_> = earlier.files.iter().map(|(file, _)| absolute(&file.path)).collect();
    last.gone.iter().all(|state| gone.contains(&extent(state)))
        && last.files.iter().all(|(file, _)| paths.contains(&absolute(&file.path)))
}
