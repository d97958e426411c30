//! Finds the cells of a regular block with vector comparisons, 64 bytes at a time.

use wide::u8x16;

use crate::cpu::{plain_separators, with_best_instructions};
use crate::io::cells::{Grid, Trim};

type Chunk = [u8; 64];

/// The cells of `text`, if it is UTF-8, every line is a row of `width` fields with some text, and
/// quotes only ever surround whole fields.
pub(super) fn regular(text: &[u8], delimiter: u8, width: usize) -> Option<Grid> {
    match plain_separators(text, delimiter) {
        Some((starts, rows)) => grid_of(text, delimiter, (starts, rows), width, Trim::Nothing),
        None => portable(text, delimiter, width),
    }
}

fn portable(text: &[u8], delimiter: u8, width: usize) -> Option<Grid> {
    simdutf8::basic::from_utf8(text).ok()?;
    with_best_instructions(
        #[inline(always)]
        || scan(text, delimiter, width),
    )
}

#[inline(always)]
fn scan(text: &[u8], delimiter: u8, width: usize) -> Option<Grid> {
    let is_plain = memchr::memchr2(b'"', b'\r', text).is_none();
    let (starts, rows) = if is_plain {
        let starts = cell_starts(
            text,
            #[inline(always)]
            |chunk| Some(matching(chunk, [b'\n', delimiter])),
        )?;
        (starts, memchr::memchr_iter(b'\n', text).count())
    } else {
        let mut quoting = Quoting { after_separator: 1, ..Quoting::default() };
        let starts = cell_starts(
            text,
            #[inline(always)]
            |chunk| quoting.separators(chunk, delimiter),
        )?;
        (starts, quoting.rows)
    };
    grid_of(
        text,
        delimiter,
        (starts, rows),
        width,
        if is_plain { Trim::Nothing } else { Trim::Csv },
    )
}

/// Checks that the cells make whole rows.
fn grid_of(
    text: &[u8],
    delimiter: u8,
    (starts, rows): (Vec<u32>, usize),
    width: usize,
    trim: Trim,
) -> Option<Grid> {
    if starts.len() != rows * width + 1 || starts[rows * width] as usize != text.len() {
        return None;
    }
    let is_filler = |byte: &u8| *byte == delimiter || *byte == b'"' || byte.is_ascii_whitespace();
    let mut start = 0;
    for cells in starts[1..].chunks_exact(width) {
        let end = cells[width - 1] as usize;
        let [first, .., last] = text[start..end] else { return None };

        let may_be_blank = first <= b'"' || first == delimiter;
        if last != b'\n' || (may_be_blank && text[start..end].iter().all(is_filler)) {
            return None;
        }
        start = end;
    }

    Some(Grid { rewritten: None, starts, width, trim })
}

/// A bit for each byte of `chunk` that is one of `bytes`.
#[inline(always)]
fn matching<const N: usize>(chunk: &Chunk, bytes: [u8; N]) -> u64 {
    let mut bits = 0;
    for (index, &lane) in chunk.as_chunks::<16>().0.iter().enumerate() {
        let mut equal = u8x16::splat(0);
        for byte in bytes {
            equal |= u8x16::from_array(lane).simd_eq(u8x16::splat(byte));
        }
        bits |= u64::from(equal.to_bitmask()) << (16 * index);
    }
    bits
}

/// Zero, and the position after each separator.
#[inline(always)]
fn cell_starts(text: &[u8], mut separators: impl FnMut(&Chunk) -> Option<u64>) -> Option<Vec<u32>> {
    let (chunks, rest) = text.as_chunks::<64>();
    let mut last = [0; 64];
    last[..rest.len()].copy_from_slice(rest);
    let (mut starts, mut count) = (vec![0; text.len() / 10 + 128], 1);
    for index in 0..=chunks.len() {
        let (mut bits, base) =
            (separators(chunks.get(index).unwrap_or(&last))?, index as u32 * 64 + 1);
        if starts.len() < count + 64 {
            starts.resize(starts.len() * 2, 0);
        }
        let found = bits.count_ones() as usize;
        // Eight at a time, too many if need be: a loop of varying length would be mispredicted.
        for eight in starts[count..count + 64].as_chunks_mut::<8>().0 {
            for start in eight {
                *start = base + bits.trailing_zeros();
                bits &= bits.wrapping_sub(1);
            }
            if bits == 0 {
                break;
            }
        }
        count += found;
    }
    starts.truncate(count);
    Some(starts)
}

/// What one chunk hands to the next. The flags are about its last byte, in bit 0.
#[derive(Default)]
struct Quoting {
    /// All ones within quotes.
    inside: u64,
    after_separator: u64,
    after_closing: u64,
    after_return: u64,
    rows: usize,
}

impl Quoting {
    #[inline(always)]
    fn separators(&mut self, chunk: &Chunk, delimiter: u8) -> Option<u64> {
        let quotes = matching(chunk, [b'"']);
        // Each bit becomes the parity of the quotes up to it.
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes, |bits, shift| bits ^ bits << shift)
            ^ self.inside;
        let delimiters = matching(chunk, [delimiter]) & !inside;
        let (feeds, returns) =
            (matching(chunk, [b'\n']) & !inside, matching(chunk, [b'\r']) & !inside);
        let (separators, closing) = (delimiters | feeds, quotes & !inside);

        let misplaced_opening = quotes & inside & !(separators << 1 | self.after_separator);
        let misplaced_closing = (closing << 1 | self.after_closing) & !(separators | returns);
        let lone_return = (returns << 1 | self.after_return) & !feeds;
        *self = Self {
            inside: ((inside as i64) >> 63) as u64,
            after_separator: separators >> 63,
            after_closing: closing >> 63,
            after_return: returns >> 63,
            rows: self.rows + feeds.count_ones() as usize,
        };
        (misplaced_opening | misplaced_closing | lone_return == 0).then_some(separators)
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;
    use crate::io::cells::cell;
    use crate::io::csv::records::irregular;

    fn values(grid: &Grid, text: &[u8]) -> Vec<Vec<u8>> {
        let buffer = grid.rewritten.as_deref().unwrap_or(text);
        let value =
            |bounds: &[u32]| cell(buffer, bounds[0] as usize, bounds[1] as usize - 1, grid.trim);
        grid.starts
            .windows(2)
            .map(|bounds| value(bounds).map_or(vec![], |cell| cell.bytes().to_vec()))
            .collect()
    }

    #[test]
    fn the_widest_scan_agrees_with_the_portable_one() {
        let mut rng = StdRng::seed_from_u64(6);
        for _ in 0..2000 {
            let (width, longest) = (rng.random_range(2..90), rng.random_range(1..12));
            let rows = (0..rng.random_range(0..6)).map(|_| {
                let cells =
                    Vec::from_iter((0..width).map(|_| "x".repeat(rng.random_range(0..longest))));
                format!("y{}\n", cells.join(";"))
            });
            let text = String::from_iter(rows).into_bytes();
            let [best, portable] =
                [regular, portable].map(|scan| scan(&text, b';', width).unwrap().starts);
            assert_eq!(best, portable);
        }
    }

    #[test]
    fn a_stray_byte_is_found_wherever_it_is() {
        for at in (0..200).filter(|at| at % 2 == 0) {
            let mut text = b"a,b\n".repeat(50);
            text[at] = 0xff;
            assert!(regular(&text, b',', 2).is_none(), "{at}");
        }
    }

    #[test]
    fn both_paths_agree_with_the_csv_crate() {
        const FIELDS: [&str; 12] = [
            "a",
            "",
            "é 1",
            "\"q\"",
            "\"\"",
            "\"x,\ny\"",
            "\"cr\r\"",
            "0123456789012345678901",
            "\"a\"\"b\"",
            "a\"b",
            "\"a\"b",
            "a\rb",
        ];
        let (mut rng, mut scanned) = (StdRng::seed_from_u64(5), 0);
        for _ in 0..3000 {
            let (width, kinds) = (rng.random_range(1..5), rng.random_range(1..=FIELDS.len()));
            let mut text = String::new();
            for _ in 0..rng.random_range(0..12) {
                let count = width + usize::from(rng.random_ratio(1, 100));
                let row: Vec<_> = (0..count).map(|_| FIELDS[rng.random_range(0..kinds)]).collect();
                text += &(row.join(",") + if kinds % 2 == 0 { "\n" } else { "\r\n" });
            }
            let mut reader = csv::ReaderBuilder::new()
                .has_headers(false)
                .flexible(true)
                .from_reader(text.as_bytes());
            let records = reader
                .byte_records()
                .map(Result::unwrap)
                .filter(|record| !record.as_slice().is_empty());
            let (rows, ragged): (Vec<_>, Vec<_>) =
                records.partition(|record| record.len() == width);
            let expected: Vec<Vec<u8>> = rows.iter().flatten().map(<[u8]>::to_vec).collect();

            let (grid, bad, _) = irregular(text.as_bytes(), b',', width, true);
            assert_eq!(
                (values(&grid, b""), bad.len()),
                (expected.clone(), ragged.len()),
                "{text:?}"
            );
            if let Some(grid) = regular(text.as_bytes(), b',', width) {
                assert_eq!(
                    (values(&grid, text.as_bytes()), 0),
                    (expected, ragged.len()),
                    "{text:?}"
                );
                scanned += 1;
            }
        }
        assert!(scanned > 1000, "only {scanned} blocks took the fast path");
    }
}
