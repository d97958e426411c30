//! Works out the columns of a table that declares none, from the top of its first files.
//!
//! When in doubt a column is a `STRING`, which loses nothing.

use std::path::Path;
use std::sync::Arc;

use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Fields};

use super::folders::Folders;
use super::parquet::Footer;
use crate::io::csv::{Columns, CsvFiles, guess_names};
use crate::io::json::{self, same_name};
use crate::io::value::{has_leading_zero, parse_float, parse_integer};
use crate::runtime::{Cut, Error, InputFile, Start};
use crate::sql::dataflow::write::map_leaves;
use crate::sql::expression::types::{TIMESTAMP, common_type, is_time};
use crate::sql::plan::{TableFormat, TableOptions};
use crate::time::parse_date;

const SAMPLED_FILES: usize = 16;
/// Shared among the files.
const SAMPLED_BYTES: u64 = 2 << 20;
/// JSON that is deeper or wider than this stays text.
const DEEPEST: usize = 16;
const MOST_MEMBERS: usize = 200;
const MOST_COLUMNS: usize = 2000;

pub(crate) fn infer_columns(
    table: &str,
    options: &TableOptions,
    base: &Path,
    path: &Path,
) -> Result<Vec<Field>, Error> {
    let (files, format) = super::list(table, options, base, path)?;
    let sampled = &files[..files.len().min(SAMPLED_FILES)];
    let top = Cut { start: Start::Exact(0), until: SAMPLED_BYTES / sampled.len().max(1) as u64 };
    let (mut columns, mut problem) = (Members::default(), None);
    for file in sampled {
        match format {
            TableFormat::Csv => columns.add_csv(file, top, options)?,
            TableFormat::Json => {
                let add = |row: &str, _: &[u8]| columns.add_object(row, options, 0);
                let (_, bad) = json::read_records(file, top, options.records.as_deref(), add)?;
                problem = problem.or(bad.into_iter().next().map(|bad| file.error(bad.problem)));
            }
            TableFormat::Parquet => {
                for field in &map_leaves(Footer::of(file)?.fields(), &mut declarable) {
                    columns.member(field.name()).widen(Shape::of(field.data_type()));
                }
            }
        }
    }
    if columns.0.is_empty() {
        let problem = problem.map(|problem| format!(" ({problem})")).unwrap_or_default();
        return Err(Error::Refused(format!(
            "table {table} has no rows to infer its columns from{problem}"
        )));
    }
    let (folders, mut named) = (Folders::new(base, path), Members::default());
    for (name, value) in files.iter().flat_map(|file| folders.of(file)) {
        named.member(&name).widen(Shape::of_text(value.as_bytes(), options));
    }
    named.0.retain(|(name, _)| folders.value(&files[0], name).is_some());
    columns.0.retain(|(name, _)| !named.0.iter().any(|(other, _)| same_name(name, other)));
    columns.0.extend(named.0);
    if columns.0.len() > MOST_COLUMNS {
        return Err(Error::Refused(format!("table {table} has over {MOST_COLUMNS} columns")));
    }
    Ok(columns.fields())
}

/// What the values of a column have been so far.
#[derive(Default)]
enum Shape {
    #[default]
    Unknown,
    Plain(DataType),
    Array(Box<Shape>),
    Map(Box<[Shape; 2]>),
    Object(Members),
}

#[derive(Default)]
struct Members(Vec<(String, Shape)>);

impl Members {
    fn member(&mut self, name: &str) -> &mut Shape {
        let at = self.0.iter().position(|(known, _)| same_name(known, name)).unwrap_or_else(|| {
            self.0.push((name.to_owned(), Shape::Unknown));
            self.0.len() - 1
        });
        &mut self.0[at].1
    }

    /// The first file with a header names the columns.
    fn add_csv(&mut self, file: &InputFile, top: Cut, options: &TableOptions) -> Result<(), Error> {
        if self.0.is_empty() {
            let names = guess_names(file, &options.csv())?;
            self.0 = names.into_iter().map(|name| (name, Shape::Unknown)).collect();
        }
        if self.0.is_empty() {
            return Ok(());
        }
        let names = Columns::All(self.0.iter().map(|(name, _)| name.clone()).collect());
        let (cells, layout) = CsvFiles::new(Vec::new(), options.csv(), names).read(file, top)?;
        for ((_, shape), &position) in self.0.iter_mut().zip(layout.positions.iter().flatten()) {
            for cell in (0..cells.rows()).filter_map(|row| cells.get(row, position)) {
                shape.widen(Shape::of_text(cell.bytes(), options));
            }
        }
        Ok(())
    }

    fn add_object(
        &mut self,
        text: &str,
        options: &TableOptions,
        depth: usize,
    ) -> serde_json::Result<()> {
        for (key, value) in json::members(text)? {
            if self.0.len() <= MOST_COLUMNS && !key.is_empty() {
                self.member(&key).widen(Shape::of_json(value, options, depth + 1)?);
            }
        }
        Ok(())
    }

    fn fields(&self) -> Vec<Field> {
        self.0.iter().map(|(name, shape)| Field::new(name, shape.data_type(), true)).collect()
    }
}

impl Shape {
    fn of(data_type: &DataType) -> Self {
        match data_type {
            Null => Self::Unknown,
            List(item) => Self::Array(Box::new(Self::of(item.data_type()))),
            Map(entry, _) if let Struct(parts) = entry.data_type() => {
                Self::Map(Box::new([0, 1].map(|part| Self::of(parts[part].data_type()))))
            }
            Struct(fields) => {
                let members =
                    fields.iter().map(|field| (field.name().clone(), Self::of(field.data_type())));
                Self::Object(Members(members.collect()))
            }
            plain => Self::Plain(plain.clone()),
        }
    }

    fn of_json(value: &str, options: &TableOptions, depth: usize) -> serde_json::Result<Self> {
        Ok(match value.as_bytes() {
            b"null" => Self::Unknown,
            [b'{' | b'[', ..] if depth > DEEPEST => Self::Plain(Utf8),
            [b'{', ..] => {
                let mut members = Members::default();
                members.add_object(value, options, depth)?;
                Self::Object(members)
            }
            [b'[', ..] => {
                let mut item = Self::Unknown;
                for element in json::elements(value)? {
                    item.widen(Self::of_json(element, options, depth + 1)?);
                }
                Self::Array(Box::new(item))
            }
            // A number in quotes was meant as text, but JSON has no other way to write a time.
            [b'"', text @ .., _] => match Self::of_text(text, options) {
                time @ Self::Plain(Date32 | Timestamp(..)) => time,
                _ => Self::Plain(Utf8),
            },
            bare => Self::of_text(bare, &TableOptions::default()),
        })
    }

    fn of_text(text: &[u8], options: &TableOptions) -> Self {
        let (text, format) = (text.trim_ascii(), &options.time_format);
        let digits = text.strip_prefix(b"-").unwrap_or(text);
        let is_number = digits.first().is_some_and(u8::is_ascii_digit) && !has_leading_zero(text);
        let is_whole = digits.iter().all(u8::is_ascii_digit);
        Self::Plain(match text {
            _ if options.is_null(text) => {
                return Self::Unknown;
            }
            _ if text.eq_ignore_ascii_case(b"true") || text.eq_ignore_ascii_case(b"false") => {
                Boolean
            }
            _ if !format.is_epoch() && format.iso().is_none() && format.parse(text).is_some() => {
                TIMESTAMP
            }
            _ if is_number && parse_integer(text).is_some() => Int64,
            _ if is_number
                && !is_whole
                && options.number(text, parse_float::<f64>).is_some_and(f64::is_finite) =>
            {
                Float64
            }
            _ if parse_date(text).is_some() => Date32,
            _ if format.iso().is_some_and(|mut iso| iso.parse(text).is_some()) => TIMESTAMP,
            _ => Utf8,
        })
    }

    fn widen(&mut self, other: Self) {
        match (&mut *self, other) {
            (_, Self::Unknown) => {}
            (Self::Unknown, other) => *self = other,
            (Self::Array(item), Self::Array(other)) => item.widen(*other),
            (Self::Map(parts), Self::Map(others)) => {
                parts.iter_mut().zip(*others).for_each(|(part, other)| part.widen(other));
            }
            (Self::Object(members), Self::Object(others)) if members.0.len() <= MOST_MEMBERS => {
                others.0.into_iter().for_each(|(name, other)| members.member(&name).widen(other));
            }
            (Self::Plain(known), Self::Plain(other)) if *known == other => {}
            (Self::Plain(known), Self::Plain(other))
                if (known.is_numeric() && other.is_numeric())
                    || (is_time(known) && is_time(&other)) =>
            {
                *known = common_type(known, &other).unwrap_or(Utf8);
            }
            _ => *self = Self::Plain(Utf8),
        }
    }

    fn data_type(&self) -> DataType {
        match self {
            Self::Plain(data_type) => data_type.clone(),
            Self::Array(item) => array_of(item.data_type()),
            Self::Map(parts) => map_of(parts[0].data_type(), parts[1].data_type()),
            Self::Object(members) if (1..=MOST_MEMBERS).contains(&members.0.len()) => {
                Struct(Fields::from(members.fields()))
            }
            Self::Object(_) | Self::Unknown => Utf8,
        }
    }
}

/// The SQL type that holds every value of one of Parquet's.
fn declarable(leaf: &DataType) -> DataType {
    match leaf {
        Null | Boolean | Int8 | Int16 | Int32 | Int64 | Float32 | Float64 | Date32
        | Decimal128(..) => leaf.clone(),
        UInt8 => Int16,
        UInt16 => Int32,
        UInt32 => Int64,
        UInt64 => Decimal128(20, 0),
        Float16 => Float32,
        Timestamp(..) => TIMESTAMP,
        _ => Utf8,
    }
}

fn array_of(item: DataType) -> DataType {
    DataType::new_list(item, true)
}

fn map_of(key: DataType, value: DataType) -> DataType {
    let parts = vec![Field::new("key", key, false), Field::new("value", value, true)];
    Map(Arc::new(Field::new_struct("entries", parts, false)), false)
}
