//! JSON Lines: one object a line.

use std::borrow::Cow;
use std::{fmt, ops::Range, sync::Arc};

use serde::de::{DeserializeSeed, IgnoredAny, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::value::RawValue;

use super::cells::{Cells, Grid, Trim};
use super::text::{BlockText, Lines, count_lines, invalid_utf8, next_line, quote};
use crate::runtime::{BadRecord, Cut, Error, InputFile, Start};

/// Calls `parse` on each line of a block that is not blank, and lists those on which it fails.
pub(super) fn read_lines(
    file: &InputFile,
    cut: Cut,
    mut parse: impl FnMut(&str) -> serde_json::Result<()>,
) -> Result<(Arc<BlockText>, Vec<BadRecord>), Error> {
    let mut lines = Lines::read(file, cut)?;
    lines.extent.lines = count_lines(lines.text());
    let (text, mut bad) = (lines.text(), Vec::new());
    let whole = simdutf8::basic::from_utf8(text).ok();
    for (index, range) in ranges(text).enumerate() {
        let line = &text[range.clone()];
        let problem = match whole.map(|whole| &whole[range]).or_else(|| str::from_utf8(line).ok()) {
            Some(line) => parse(line).err().map(|error| describe(&error, line)),
            None => invalid_utf8(line),
        };
        bad.extend(problem.map(|problem| BadRecord { index, problem }));
    }
    Ok((BlockText::new(lines, 0, |text| ranges(text).collect()), bad))
}

fn ranges(text: &[u8]) -> impl Iterator<Item = Range<usize>> {
    let mut start = 0;
    let lines = std::iter::from_fn(move || {
        let next = next_line(text, start)?;
        let line = start..start + text[start..next].trim_ascii_end().len();
        start = next;
        Some(line)
    });
    lines.filter(|line| !line.is_empty())
}

fn describe(error: &serde_json::Error, line: &str) -> String {
    let message = error.to_string();
    let message = message.rsplit_once(" at line ").map_or(&*message, |(message, _)| message);
    format!("{message} at character {} of {}", error.column(), quote(line.as_bytes()))
}

/// The fields called `names`, as the columns of a grid. An absent field is NULL.
pub(crate) fn read_cells(file: &InputFile, cut: Cut, names: &[String]) -> Result<Cells, Error> {
    let mut grid = Grid::rewriting(names.len().max(1), Trim::Json, 1 << 18);
    let mut values = vec![None; names.len().max(1)];
    let (text, bad) = read_lines(file, cut, |line| {
        find_fields(line, names, &mut values)?;
        let mut decoded = Vec::new();
        for value in values
            .iter()
            .flatten()
            .map(|range| &line[range.clone()])
            .filter(|value| is_escaped(value))
        {
            decoded.push(serde_json::from_str::<String>(value)?);
        }
        let mut decoded = decoded.into_iter();
        for value in &values {
            match value.clone().map(|range| &line[range]) {
                None | Some("null") => {}
                Some(value) if is_escaped(value) => {
                    grid.text.extend(format!("\"{}\"", decoded.next().unwrap_or_default()).bytes());
                }
                Some(value) => grid.text.extend_from_slice(value.as_bytes()),
            }
            grid.end_cell();
        }
        Ok(())
    })?;
    Ok(Cells { grid: grid.finish(), bad, text })
}

fn is_escaped(value: &str) -> bool {
    value.starts_with('"') && value.contains('\\')
}

/// Those of `names` that no row of any file has, if there are rows.
pub(crate) fn absent_fields(files: &[InputFile], names: &[String]) -> Result<Vec<String>, Error> {
    let (mut absent, mut has_rows) = (names.to_vec(), false);
    for file in files {
        let (mut start, mut length, mut is_last) = (0, 1024, file.is_pipe());
        while !is_last && !absent.is_empty() {
            let (text, _) = read_lines(
                file,
                Cut { start: Start::Exact(start), until: start + length },
                |line| {
                    let mut values = vec![None; absent.len()];
                    find_fields(line, &absent, &mut values)?;
                    let mut values = values.iter();
                    absent.retain(|_| values.next() == Some(&None));
                    has_rows = true;
                    Ok(())
                },
            )?;
            is_last = text.lines.extent.is_last;
            (start, length) = (text.lines.extent.end, (length * 4).min(1 << 20));
        }
    }
    Ok(if has_rows { absent } else { Vec::new() })
}

/// Sets each of `values` to where its field lies in `line`.
fn find_fields(
    line: &str,
    names: &[String],
    values: &mut [Option<Range<usize>>],
) -> serde_json::Result<()> {
    values.fill(None);
    let mut deserializer = serde_json::Deserializer::from_str(line);
    deserializer.deserialize_map(Object { line, names, values })?;
    deserializer.end()
}

struct Object<'a> {
    line: &'a str,
    names: &'a [String],
    values: &'a mut [Option<Range<usize>>],
}

impl<'de> Visitor<'de> for Object<'_> {
    type Value = ();

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("one JSON object on each line")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut map: A) -> Result<(), A::Error> {
        let mut likely = 0;
        while let Some(column) = map.next_key_seed(Name { names: self.names, likely })? {
            let Some(column) = column else {
                map.next_value::<IgnoredAny>()?;
                continue;
            };
            let value = map.next_value::<&RawValue>()?.get();
            let start = value.as_ptr().addr() - self.line.as_ptr().addr();
            self.values[column] = Some(start..start + value.len());
            likely = column + 1;
        }
        Ok(())
    }
}

/// Finds a key among the names, ignoring case.
struct Name<'a> {
    names: &'a [String],
    likely: usize,
}

impl<'de> DeserializeSeed<'de> for Name<'_> {
    type Value = Option<usize>;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Self::Value, D::Error> {
        #[derive(Deserialize)]
        struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

        let Key(key) = Key::deserialize(deserializer)?;
        if self.names.get(self.likely).is_some_and(|name| *name == key) {
            return Ok(Some(self.likely));
        }
        let same = |name: &String| {
            name.eq_ignore_ascii_case(&key)
                || (!name.is_ascii() && name.to_lowercase() == key.to_lowercase())
        };
        Ok(self.names.iter().position(same))
    }
}
