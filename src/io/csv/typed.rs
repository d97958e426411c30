//! Deserializes rows of cells into serde types.

use serde::de::value::{BorrowedStrDeserializer, Error};
use serde::de::{self, DeserializeOwned, DeserializeSeed, Error as _, Visitor};
use serde::{Deserializer, forward_to_deserialize_any};

use super::{Columns, Layout};
use crate::io::cells::{Cell, CellColumn, Cells};
use crate::io::text::quote;
use crate::io::value::{parse_boolean, parse_float, parse_integer};
use crate::runtime::BadRecord;

/// The columns that `D` asks for.
pub(crate) fn columns_of<D: DeserializeOwned>() -> Columns {
    let mut columns = Columns::Leading(1);
    // The probe always fails, once it has heard what `D` is.
    let _ = D::deserialize(Probe(&mut columns));
    columns
}

struct Probe<'a>(&'a mut Columns);

impl<'de> Deserializer<'de> for Probe<'_> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, Error> {
        Err(Error::custom("probed"))
    }

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = Columns::AnyOf(fields.iter().map(|&field| field.to_owned()).collect());
        self.deserialize_any(visitor)
    }

    fn deserialize_tuple<V: Visitor<'de>>(
        self,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        *self.0 = Columns::Leading(count);
        self.deserialize_any(visitor)
    }

    fn deserialize_tuple_struct<V: Visitor<'de>>(
        self,
        _: &str,
        count: usize,
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.deserialize_tuple(count, visitor)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 i128 u8 u16 u32 u64 u128 f32 f64 char str string bytes byte_buf option
        unit unit_struct seq map enum identifier ignored_any
    }
}

/// Returns the rows, and those that failed. A struct takes its fields by name, and a tuple or a single
/// value takes the leading columns.
pub(crate) fn deserialize_rows<D: DeserializeOwned>(
    cells: &Cells,
    layout: &Layout,
) -> (Vec<D>, Vec<BadRecord>) {
    let (mut rows, mut failed) = (Vec::with_capacity(cells.rows()), Vec::new());
    let (columns, text) =
        (Vec::from_iter((0..layout.width).map(|at| cells.column(at))), cells.as_str());
    for row in 0..cells.rows() {
        let mut reader =
            RowReader { columns: &columns, text, layout, row, fields: None, next: 0, column: None };
        match D::deserialize(&mut reader) {
            Ok(value) => rows.push(value),
            Err(error) => failed.push(BadRecord { index: row, problem: reader.describe(&error) }),
        }
    }
    (rows, failed)
}

struct RowReader<'de> {
    columns: &'de [CellColumn<'de>],
    /// What the cells point into.
    text: &'de str,
    layout: &'de Layout,
    row: usize,
    /// The struct's field names. Without them, keys are the header's own.
    fields: Option<&'static [&'static str]>,
    next: usize,
    /// The column being read.
    column: Option<usize>,
}

impl<'de> RowReader<'de> {
    #[cold]
    fn describe(&self, error: &Error) -> String {
        let Some(column) = self.column else { return error.to_string() };
        let name = self.layout.header.get(column).filter(|_| self.fields.is_some());
        let name = name.cloned().unwrap_or_else(|| (column + 1).to_string());
        let value = self.columns[column].get(self.row).map_or(&[][..], Cell::bytes);
        format!("column {name}: cannot read {}: {error}", quote(value))
    }

    #[inline(always)]
    fn read<T>(
        &mut self,
        column: usize,
        read: impl FnOnce(Field<'de>) -> Result<T, Error>,
    ) -> Result<T, Error> {
        self.column = Some(column);
        let value = read(Field(self.columns[column].get(self.row), self.text))?;
        self.column = None;
        Ok(value)
    }
}

/// Methods that a row passes on to its first field.
macro_rules! forward_to_first_field {
    ($($method:ident)+) => {$(
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.read(0, |field| field.$method(visitor))
        }
    )+};
}

impl<'de> Deserializer<'de> for &mut RowReader<'de> {
    type Error = Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_seq(self)
    }

    #[inline]
    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        self.fields = Some(fields);
        visitor.visit_map(self)
    }

    fn deserialize_map<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_map(self)
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    forward_to_first_field! {
        deserialize_bool deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128 deserialize_f32
        deserialize_f64 deserialize_char deserialize_str deserialize_string deserialize_option
    }

    forward_to_deserialize_any! {
        bytes byte_buf unit unit_struct seq tuple tuple_struct enum identifier ignored_any
    }
}

impl<'de> de::SeqAccess<'de> for RowReader<'de> {
    type Error = Error;

    #[inline(always)]
    fn next_element_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        self.next += 1;
        (self.next <= self.layout.width)
            .then(|| self.read(self.next - 1, |field| seed.deserialize(field)))
            .transpose()
    }
}

impl<'de> de::MapAccess<'de> for RowReader<'de> {
    type Error = Error;

    #[inline(always)]
    fn next_key_seed<S: DeserializeSeed<'de>>(
        &mut self,
        seed: S,
    ) -> Result<Option<S::Value>, Error> {
        let name = match self.fields {
            Some(fields) => {
                while self.layout.positions.get(self.next) == Some(&None) {
                    self.next += 1;
                }
                fields.get(self.next).copied()
            }
            None => self.layout.header.get(self.next).map(String::as_str),
        };
        name.map(|name| seed.deserialize(BorrowedStrDeserializer::new(name))).transpose()
    }

    #[inline(always)]
    fn next_value_seed<S: DeserializeSeed<'de>>(&mut self, seed: S) -> Result<S::Value, Error> {
        let column =
            self.fields.and_then(|_| self.layout.positions[self.next]).unwrap_or(self.next);
        self.next += 1;
        self.read(column, |field| seed.deserialize(field))
    }
}

/// A cell, and the text that it is part of.
struct Field<'de>(Option<Cell<'de>>, &'de str);

impl<'de> Field<'de> {
    #[inline]
    fn bytes(&self) -> &'de [u8] {
        self.0.map_or(&[], Cell::bytes)
    }

    #[inline]
    fn text(&self) -> Result<&'de str, Error> {
        let Some(cell) = self.0 else { return Ok("") };
        let start = cell.padded.as_ptr().addr() - self.1.as_ptr().addr();
        self.1.get(start..start + cell.length).ok_or_else(|| Error::custom("it is not UTF-8"))
    }

    #[inline]
    fn integer<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if let Some(integer) = self.0.and_then(Cell::integer) {
            return visitor.visit_i64(integer);
        }
        let text = self.text()?.trim();
        match (text.parse(), text.parse()) {
            (Ok(unsigned), _) => visitor.visit_u64(unsigned),
            (_, Ok(wide)) => visitor.visit_i128(wide),
            _ => Err(Error::custom("expected a whole number")),
        }
    }
}

macro_rules! integers {
    ($($method:ident)+) => {$(
        #[inline]
        fn $method<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
            self.integer(visitor)
        }
    )+};
}

impl<'de> Deserializer<'de> for Field<'de> {
    type Error = Error;

    /// For untagged and flattened types, which do not say what they expect.
    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        match (self.bytes(), parse_integer(self.bytes()), parse_float(self.bytes())) {
            (b"", ..) => visitor.visit_none(),
            (b"true" | b"false", ..) => self.deserialize_bool(visitor),
            (_, Some(integer), _) => visitor.visit_i64(integer),
            (_, _, Some(float)) => visitor.visit_f64(float),
            _ => self.deserialize_str(visitor),
        }
    }

    integers! {
        deserialize_i8 deserialize_i16 deserialize_i32 deserialize_i64 deserialize_i128
        deserialize_u8 deserialize_u16 deserialize_u32 deserialize_u64 deserialize_u128
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_bool(
            parse_boolean(self.bytes()).ok_or_else(|| Error::custom("expected true or false"))?,
        )
    }

    fn deserialize_f32<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor
            .visit_f32(parse_float(self.bytes()).ok_or_else(|| Error::custom("expected a number"))?)
    }

    fn deserialize_f64<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor
            .visit_f64(parse_float(self.bytes()).ok_or_else(|| Error::custom("expected a number"))?)
    }

    #[inline]
    fn deserialize_str<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_str(self.text()?)
    }

    #[inline]
    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_char<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        self.deserialize_str(visitor)
    }

    fn deserialize_bytes<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        visitor.visit_borrowed_bytes(self.bytes())
    }

    #[inline]
    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, Error> {
        if self.0.is_some() { visitor.visit_some(self) } else { visitor.visit_none() }
    }

    fn deserialize_newtype_struct<V: Visitor<'de>>(
        self,
        _: &str,
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_newtype_struct(self)
    }

    fn deserialize_enum<V: Visitor<'de>>(
        self,
        _: &str,
        _: &[&str],
        visitor: V,
    ) -> Result<V::Value, Error> {
        visitor.visit_enum(BorrowedStrDeserializer::new(self.text()?))
    }

    forward_to_deserialize_any! {
        byte_buf unit unit_struct seq tuple tuple_struct map struct identifier ignored_any
    }
}
