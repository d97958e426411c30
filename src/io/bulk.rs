//! Reads the usual integers and timestamps of a whole column, and leaves the rest to the parsers.
//!
//! Each stride of cells is first copied into arrays of words. The arithmetic over those has no branch,
//! so it compiles to vector instructions.

use super::cells::{CellColumn, digits};
use crate::cpu::with_best_instructions;
use crate::time::shape::{Shape, words};

/// Stands for a cell that is NULL, or that a parser must look at.
pub(crate) const UNREAD: i64 = i64::MIN;

const STRIDE: usize = 64;

/// Calls `read` with the first row of each stride and its slots, which start as [`UNREAD`].
#[inline(always)]
fn by_stride(column: CellColumn, mut read: impl FnMut(usize, &mut [i64; STRIDE])) -> Vec<i64> {
    let mut values = vec![UNREAD; column.rows().next_multiple_of(STRIDE)];
    with_best_instructions(
        #[inline(always)]
        || {
            for (stride, slots) in values.as_chunks_mut().0.iter_mut().enumerate() {
                read(stride * STRIDE, slots);
            }
        },
    );
    values.truncate(column.rows());
    values
}

/// Takes up to 16 digits, perhaps after a minus sign.
pub(crate) fn integers(column: CellColumn) -> Vec<i64> {
    let buffer = column.buffer();
    by_stride(
        column,
        #[inline(always)]
        |first, slots| {
            let [mut highs, mut lows, mut lengths] = [[0u64; STRIDE]; 3];
            column.each_span::<STRIDE>(
                first,
                #[inline(always)]
                |at, start, end| {
                    // The 16 bytes that end with the cell. A block's first few cells have too few.
                    if let Some(text) = buffer[..end].last_chunk::<16>() {
                        let word = |half: usize| u64::from_le_bytes(text.as_chunks().0[half]);
                        (highs[at], lows[at], lengths[at]) =
                            (word(0), word(1), (end - start) as u64);
                    }
                },
            );
            // Most strides have neither a long number nor a sign.
            let mut all_read = true;
            for at in 0..STRIDE {
                let (number, are_digits) = last_digits(lows[at], lengths[at] as i64);
                all_read &= are_digits & (lengths[at] <= 8);
                slots[at] = if lengths[at] > 0 { number.into() } else { UNREAD };
            }
            if !all_read {
                for at in 0..STRIDE {
                    slots[at] = integer(highs[at], lows[at], lengths[at] as i64);
                }
            }
        },
    )
}

/// The number in the last `length` bytes of two words.
#[inline(always)]
fn integer(high: u64, low: u64, length: i64) -> i64 {
    let first = (if length > 8 { high } else { low }) >> ((length.wrapping_neg() & 7) * 8);
    let is_negative = first & 0xff == u64::from(b'-');
    let count = length - i64::from(is_negative);
    let ((high, has_high), (low, has_low)) =
        (last_digits(high, count - 8), last_digits(low, count));
    let magnitude = i64::from(high) * 100_000_000 + i64::from(low);
    let value = if is_negative { -magnitude } else { magnitude };
    if has_high & has_low & (count > 0) & (length <= 16) { value } else { UNREAD }
}

/// The number in the last `count` bytes of `word`, or in all 8, and whether those are digits.
#[inline(always)]
fn last_digits(word: u64, count: i64) -> (u32, bool) {
    let before = u64::MAX.unbounded_shr((count.clamp(0, 8) * 8) as u32);
    digits((word ^ 0x3030_3030_3030_3030) & !before)
}

/// Takes the ISO 8601 times that have the [`Shape`] of a neighbour. Those with no offset are in UTC.
pub(crate) fn timestamps(column: CellColumn) -> Vec<i64> {
    let (mut texts, mut lengths) = ([[0u64; STRIDE]; 4], [0u64; STRIDE]);
    let (buffer, mut shape, mut misses) = (column.buffer(), None, STRIDE);
    by_stride(
        column,
        #[inline(always)]
        |first, slots| {
            if misses > STRIDE / 2 {
                shape = column.get(first).and_then(|cell| Shape::of(cell.bytes()));
            }
            let Some(shape) = &shape else { return };
            column.each_span::<STRIDE>(
                first,
                #[inline(always)]
                |at, start, end| {
                    let text = words(buffer[start..start + 32].try_into().expect("32 bytes"));
                    [texts[0][at], texts[1][at], texts[2][at], texts[3][at]] = text;
                    lengths[at] = (end - start) as u64;
                },
            );
            misses = 0;
            for at in 0..STRIDE {
                let text = [texts[0][at], texts[1][at], texts[2][at], texts[3][at]];
                let (micros, is_read) = shape.read(text, lengths[at]);
                slots[at] = if is_read { micros } else { UNREAD };
                misses += usize::from(!is_read);
            }
        },
    )
}

/// Panics unless every value that is read is the one that the parsers give. Returns how many are.
#[cfg(any(test, fuzzing))]
pub(crate) fn check_against_parsers(column: CellColumn) -> usize {
    let check = |values: Vec<i64>, parse: &dyn Fn(&[u8]) -> Option<i64>| {
        let read = values.into_iter().enumerate().filter(|&(_, value)| value != UNREAD);
        let agree = |&(row, value): &(usize, i64)| {
            let text = column.get(row).map_or(&[][..], |cell| cell.bytes());
            assert_eq!(parse(text), Some(value), "{}", text.escape_ascii());
        };
        read.inspect(agree).count()
    };
    check(integers(column), &super::value::parse_integer)
        + check(timestamps(column), &|text| crate::time::TimeParser::default().parse(text))
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::io::cells::{Grid, Trim};

    /// Damages a tenth of the cells, and returns the share that is read.
    fn share_read(rng: &mut StdRng, mut text: impl FnMut(&mut StdRng) -> String) -> f64 {
        let trim = *[Trim::Nothing, Trim::Csv, Trim::Json].choose(rng).unwrap();
        let mut grid = Grid::rewriting(1, trim, 0);
        for _ in 0..1000 {
            let mut cell = text(rng).into_bytes();
            if rng.random_ratio(1, 10) {
                let at = rng.random_range(0..cell.len());
                let inserted = b"0123456789-+:., TZ/\x7f".choose(rng).filter(|_| rng.random());
                cell.splice(at..at + rng.random_range(0..2), inserted.copied());
            }
            let quote = if trim != Trim::Nothing && rng.random() { &b"\""[..] } else { b"" };
            grid.text.extend([quote, &cell, quote].concat());
            grid.end_cell();
        }
        check_against_parsers(grid.finish().column(0)) as f64 / 1000.0
    }

    #[test]
    fn integers_agree_with_the_parser() {
        let mut rng = StdRng::seed_from_u64(1);
        for fewest_dropped_bits in 0..64 {
            let text = |rng: &mut StdRng| {
                (rng.random::<i64>() >> rng.random_range(fewest_dropped_bits..64)).to_string()
            };
            assert!(share_read(&mut rng, text) > 0.6);
        }
    }

    #[test]
    fn timestamps_agree_with_the_parser() {
        let mut rng = StdRng::seed_from_u64(2);
        for (digits, zone) in
            (0..=9).flat_map(|digits| ["", "Z", "-05:30", " UTC"].map(|zone| (digits, zone)))
        {
            let text = |rng: &mut StdRng| {
                let [hour, minute, second] = [25, 61, 61].map(|limit| rng.random_range(0..limit));
                let fraction = format!(".{:09}", rng.random_range(0..1_000_000_000));
                let fraction = if digits == 0 { "" } else { &fraction[..=digits] };
                format!("1969-12-31 {hour:02}:{minute:02}:{second:02}{fraction}{zone}")
            };
            let share = share_read(&mut rng, text);
            assert!(share > 0.6 || 20 + digits + zone.len() > 32, "{digits} {zone}: {share}");
        }
    }
}
