//! Takes JSON objects and arrays apart, one level at a time.

use std::borrow::Cow;
use std::fmt;
use std::ops::Range;

use serde::de::{Error as _, MapAccess, Visitor};
use serde::{Deserialize, Deserializer};
use serde_json::Result;
use serde_json::value::RawValue;

use super::flat::Template;
use crate::io::cells::{Grid, GridBuilder, Trim};

/// Names match in any letter case.
pub(crate) fn same_name(name: &str, key: &str) -> bool {
    name.eq_ignore_ascii_case(key)
        || (!name.is_ascii() && name.to_lowercase() == key.to_lowercase())
}

/// Why an input that has the field `name` cannot be read, if that is not among the `inferred`.
pub(crate) fn new_field(inferred: &[String], name: &str) -> Option<String> {
    // A field with no name cannot be declared.
    (!name.is_empty() && !inferred.iter().any(|known| same_name(known, name))).then(|| {
        format!(
            "the field {name:?} was not in the sample that the columns were inferred from, so * \
             would leave it out; declare the columns in CREATE TABLE, or select them by name"
        )
    })
}

/// The text of each element of an array.
pub(crate) fn elements(array: &str) -> Result<Vec<&str>> {
    Ok(serde_json::from_str::<Vec<&RawValue>>(array)?.into_iter().map(RawValue::get).collect())
}

/// The keys of an object, and the text of their values, in order.
pub(crate) fn members(object: &str) -> Result<Vec<(Cow<'_, str>, &str)>> {
    let mut members = Vec::new();
    each_member(object, |key, value| members.push((key, value)))?;
    Ok(members)
}

fn each_member<'a>(object: &'a str, visit: impl FnMut(Cow<'a, str>, &'a str)) -> Result<()> {
    struct Members<F>(F);

    #[derive(Deserialize)]
    struct Key<'a>(#[serde(borrow)] Cow<'a, str>);

    impl<'a, F: FnMut(Cow<'a, str>, &'a str)> Visitor<'a> for Members<F> {
        type Value = ();

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("a JSON object")
        }

        fn visit_map<A: MapAccess<'a>>(mut self, mut map: A) -> std::result::Result<(), A::Error> {
            while let Some((Key(key), value)) = map.next_entry::<_, &RawValue>()? {
                self.0(key, value.get());
            }
            Ok(())
        }
    }

    let mut deserializer = serde_json::Deserializer::from_str(object);
    deserializer.deserialize_map(Members(visit))?;
    deserializer.end()
}

impl GridBuilder {
    /// Adds a cell with a JSON value. On an error the row that was begun is dropped.
    pub fn push_json(&mut self, value: &str) -> Result<()> {
        if value.starts_with('"') && value.contains('\\') {
            let decoded = serde_json::from_str::<String>(value).inspect_err(|_| self.drop_row())?;
            self.push_string(&decoded);
        } else {
            self.push_plain(value.as_bytes(), value.len());
        }
        Ok(())
    }

    /// Adds a cell with a JSON string's decoded text.
    pub fn push_string(&mut self, text: &str) {
        self.text.push(b'"');
        self.text.extend_from_slice(text.as_bytes());
        self.text.push(b'"');
        self.end_cell();
    }

    #[inline(always)]
    fn push_plain(&mut self, padded: &[u8], length: usize) {
        // No other value starts like `null`.
        let length = if padded.first() == Some(&b'n') { 0 } else { length };
        let end = self.text.len() + length;
        match padded.first_chunk::<32>() {
            // A copy of fixed length needs no call.
            Some(front) if length <= 32 => self.text.extend_from_slice(front),
            _ => self.text.extend_from_slice(&padded[..length]),
        }
        self.text.truncate(end);
        self.end_cell();
    }
}

/// Turns objects into the rows of a grid, with a column for each of some names.
pub(crate) struct Splitter<'a> {
    names: &'a [String],
    /// If set, an object may have no other fields.
    pub inferred: Option<&'a [String]>,
    grid: GridBuilder,
    template: Template,
    /// Where each column's value lies in the latest object. Empty if it is absent.
    columns: Vec<Range<usize>>,
    values: Vec<(Range<usize>, Option<usize>)>,
}

impl<'a> Splitter<'a> {
    pub fn new(names: &'a [String], capacity: usize) -> Self {
        let width = names.len().max(1);
        Self {
            names,
            inferred: None,
            grid: Grid::rewriting(width, Trim::Json, capacity),
            template: Template::default(),
            columns: vec![0..0; width],
            values: Vec::new(),
        }
    }

    /// Adds a row, or on an error adds nothing.
    pub fn push(&mut self, object: &str) -> Result<()> {
        self.push_padded(object, object.as_bytes())
    }

    /// As [`Self::push`], and quicker if `padded` goes on after the `object` that it starts with.
    #[inline]
    pub fn push_padded(&mut self, object: &str, padded: &[u8]) -> Result<()> {
        self.columns.fill(0..0);
        if self.template.apply(padded, object.len(), &mut self.columns).is_none() {
            return self.push_parsed(object);
        }
        for value in &self.columns {
            self.grid.push_plain(&padded[value.start..], value.end - value.start);
        }
        Ok(())
    }

    fn push_parsed(&mut self, object: &str) -> Result<()> {
        self.columns.fill(0..0);
        self.values.clear();
        let mut problem = None;
        each_member(object, |key, value| {
            let start = value.as_ptr().addr() - object.as_ptr().addr();
            let column = self.names.iter().position(|name| same_name(name, &key));
            if let Some(column) = column {
                self.columns[column] = start..start + value.len();
            } else if problem.is_none() {
                problem = self.inferred.and_then(|inferred| new_field(inferred, &key));
            }
            self.values.push((start..start + value.len(), column));
        })?;
        // The template never learns such an object, so the quick way needs no check.
        if let Some(problem) = problem {
            return Err(serde_json::Error::custom(problem));
        }
        self.template.learn(object, &self.values);
        self.columns.iter().try_for_each(|value| self.grid.push_json(&object[value.clone()]))
    }

    pub fn push_nulls(&mut self) {
        self.columns.iter().for_each(|_| self.grid.end_cell());
    }

    pub fn finish(self) -> Grid {
        self.grid.finish()
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn the_template_agrees_with_serde_json() {
        let model = r#"{"id":-10.25,"a_long_name_of_a_key": "é text of some length","x":null,"ID":0,"ok":true}"#;
        let names = ["ok", "id", "a_long_name_of_a_key", "absent"].map(String::from);
        let alphabet: Vec<char> = "0019-+.eE\"\\{}[]:, \t\0\u{7f}éntu".chars().collect();
        let (mut rng, mut quick_rows) = (StdRng::seed_from_u64(3), 0);
        for _ in 0..30_000 {
            let mut object: Vec<char> = model.chars().collect();
            for _ in 0..rng.random_range(1..3) {
                let at = rng.random_range(0..object.len());
                let inserted = alphabet[rng.random_range(0..alphabet.len())];
                let end = at + rng.random_range(0..2);
                object.splice(at..end, rng.random::<bool>().then_some(inserted));
            }
            let object: String = object.into_iter().collect();
            let [mut quick, mut slow] = [(); 2].map(|()| Splitter::new(&names, 0));
            quick.push(model).and(slow.push(model)).unwrap();
            quick_rows += quick
                .template
                .apply(object.as_bytes(), object.len(), &mut quick.columns)
                .iter()
                .len();
            assert_eq!(quick.push(&object).is_ok(), slow.push_parsed(&object).is_ok(), "{object}");
            assert_eq!(quick.grid.text, slow.grid.text, "{object}");
        }
        assert!(quick_rows > 3000);
    }
}
