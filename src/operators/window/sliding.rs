//! Puts heavily overlapping windows together from their panes, at a cost that does not grow with the
//! overlap.
//!
//! Cut time into stretches as long as a window. A window then covers the end of one stretch and the
//! start of the next, so it is one running total from the right plus one from the left.

use std::ops::Range;

use crate::state::{Entries, Groups, Keys, States, all_rows};
use crate::time::Windows;

/// The windows with one of `starts` that hold any of `panes`, which must be distinct.
pub(super) fn assemble<K: Keys, S: States>(
    panes: &Entries<K, S>,
    windows: Windows,
    starts: Range<i64>,
) -> Entries<K, S> {
    let (size, mut order) = (windows.size().as_micros(), all_rows(panes.len()));
    let keys =
        Groups::numbering(&panes.keys).find_or_add(&panes.keys, &order, &vec![0; panes.len()]);
    order.sort_unstable_by_key(|&row| (keys[row as usize], panes.times[row as usize]));
    let Entries { keys: sorted_keys, times, values: mut from_left } = panes.gather(&order);

    let stretch =
        |row: u32| (keys[order[row as usize] as usize], times[row as usize].div_euclid(size));
    let neighbours: Vec<(u32, u32)> = (1..order.len() as u32)
        .filter(|&row| stretch(row - 1) == stretch(row))
        .map(|row| (row - 1, row))
        .collect();
    let mut from_right = from_left.clone();
    from_left.merge_within(&neighbours);
    from_right.merge_within(
        &neighbours.iter().rev().map(|&(left, right)| (right, left)).collect::<Vec<_>>(),
    );

    let (mut assembled, mut key_rows) = (panes.emptied(), Vec::new());
    let [mut heads, mut tails] = [(); 2].map(|()| (Vec::new(), Vec::new()));
    let mut end = 0;
    for run in order.chunk_by(|&a, &b| keys[a as usize] == keys[b as usize]) {
        let (mut first, mut after, mut start) = (end, end, starts.start);
        end += run.len();
        loop {
            first += times[first..end].iter().take_while(|&&time| time < start).count();
            let Some(&earliest) = times[..end].get(first) else { break };
            start = start.max(windows.first_start(earliest));
            if start >= starts.end {
                break;
            }
            after += times[after..end].iter().take_while(|&&time| time < start + size).count();
            let boundary = (start.div_euclid(size) + 1) * size;
            for (is_part, (into, from), row) in [
                (earliest < boundary, &mut heads, first),
                (times[after - 1] >= boundary, &mut tails, after - 1),
            ] {
                if is_part {
                    into.push(key_rows.len() as u32);
                    from.push(row as u32);
                }
            }
            key_rows.push(first as u32);
            assembled.times.push(start);
            start += windows.slide();
        }
    }
    assembled.keys.extend_from(&sorted_keys, &key_rows);
    assembled.values.grow(key_rows.len());
    assembled.values.merge_from(&heads.0, &from_right, &heads.1);
    assembled.values.merge_from(&tails.0, &from_left, &tails.1);
    assembled
}
