//! What must hold of the parsers for any bytes at all. The target in `fuzz/` searches for a breach.

use std::io::Write;
use std::path::Path;

use crate::io::cells::Cells;
use crate::io::csv::{Columns, CsvFiles, CsvOptions, guess_names};
use crate::io::json::{self, Splitter};
use crate::io::value::{parse_saved_integer, with_decimal_point};
use crate::io::{bulk, files};
use crate::runtime::{Cut, Error, InputFile, Records, Start};
use crate::time::{Duration, TimeFormat, Timestamp};

/// Panics if a parser does, or if two ways of reading `bytes` disagree.
pub fn check_parsers(bytes: &[u8]) {
    check_values(bytes);
    let names = ["a", "b"].map(String::from);
    check_template(&String::from_utf8_lossy(bytes), &names);

    let mut stored = tempfile::NamedTempFile::new().expect("a temporary file");
    stored.write_all(bytes).expect("room for it");
    let open = || files::list(Path::new(""), stored.path(), None).expect("it is there").remove(0);
    let csv = CsvFiles::new(Vec::new(), CsvOptions::default(), Columns::All(names.to_vec()));
    check_blocks(&open(), |file, cut| Ok(csv.read(file, cut)?.0));
    for records in [None, Some("rows")] {
        check_blocks(&open(), |file, cut| json::read_cells(file, cut, records, &names, None));
    }
    let _ = guess_names(&open(), &CsvOptions::default());
}

fn check_values(bytes: &[u8]) {
    let _ = with_decimal_point(bytes);
    let text = String::from_utf8_lossy(bytes);
    let _ = (text.parse::<Duration>(), text.parse::<Timestamp>());
    let (layout, value) = text.split_once('\n').unwrap_or(("epoch_millis", &text));
    let mut format = TimeFormat::default();
    format.set_zone("Europe/Paris").expect("a known zone");
    format.parse(bytes);
    if format.set_layout(layout).is_ok() {
        format.parse(value.as_bytes());
    }
}

/// A line gives the same row after other lines as it gives alone.
fn check_template(text: &str, names: &[String]) {
    let mut together = Splitter::new(names, 0);
    let mut apart = Vec::new();
    for line in text.lines() {
        let (mut alone, start) =
            (Splitter::new(names, 0), line.as_ptr().addr() - text.as_ptr().addr());
        assert_eq!(
            together.push_padded(line, &text.as_bytes()[start..]).is_ok(),
            alone.push(line).is_ok()
        );
        apart.push(alone.finish());
    }
    let together = together.finish();
    for (row, alone) in apart.iter().filter(|grid| grid.rows() > 0).enumerate() {
        for column in 0..names.len() {
            let [a, b] = [together.column(column).get(row), alone.column(column).get(0)];
            assert_eq!(a.map(|cell| cell.bytes()), b.map(|cell| cell.bytes()));
        }
    }
}

/// The line of each record and whether it is bad, then the first two cells of each row.
type Contents = (Vec<(u64, bool)>, Vec<Option<Vec<u8>>>);

/// Short blocks give the same records as one long block.
fn check_blocks(file: &InputFile, read: impl Fn(&InputFile, Cut) -> Result<Cells, Error>) {
    let contents = |length: u64| -> Option<Contents> {
        let (mut start, mut line, mut records, mut values) = (0, 0, Vec::new(), Vec::new());
        loop {
            let cells =
                read(file, Cut { start: Start::Exact(start), until: start + length }).ok()?;
            for index in 0..cells.rows() + cells.bad.len() {
                let is_bad = cells.bad.iter().any(|bad| bad.index == index);
                records.push((line + cells.text.lines_before(index), is_bad));
            }
            for cell in (0..cells.rows()).flat_map(|row| [0, 1].map(|at| cells.get(row, at))) {
                assert!(
                    cell.is_none_or(|cell| cell.integer() == parse_saved_integer(cell.bytes()))
                );
                values.push(cell.map(|cell| cell.bytes().to_vec()));
            }
            bulk::check_against_parsers(cells.column(0));
            let extent = cells.text.into_parsed((), Vec::new(), Vec::new()).extent;
            if extent.is_last {
                return Some((records, values));
            }
            assert!(extent.end > start);
            (start, line) = (extent.end, line + extent.lines);
        }
    };
    assert_eq!(contents(11), contents(1 << 20));
}

#[cfg(test)]
mod tests {
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    #[test]
    fn damaged_seeds_pass() {
        let mut rng = StdRng::seed_from_u64(12);
        let folder = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/fuzz/seeds")).unwrap();
        let mut seeds: Vec<_> =
            folder.map(|seed| std::fs::read(seed.unwrap().path()).unwrap()).collect();
        seeds.sort();
        for _ in 0..3000 {
            let mut bytes = seeds.choose(&mut rng).unwrap().repeat(rng.random_range(1..3));
            for _ in 0..rng.random_range(0..4) {
                let at = rng.random_range(0..bytes.len());
                let inserted = b"\"\\{}[]:,; \r\n09-\xff".choose(&mut rng).filter(|_| rng.random());
                bytes.splice(at..at + rng.random_range(0..2), inserted.copied());
            }
            let outcome = std::panic::catch_unwind(|| super::check_parsers(&bytes));
            assert!(outcome.is_ok(), "{}", bytes.escape_ascii());
        }
    }
}
