//! Writes the values of one Arrow array.

use std::borrow::Cow;

use arrow::array::{
    Array, AsArray, BooleanArray, Decimal128Array, ListArray, MapArray, StringArray,
};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Float32Type, Float64Type, TimeUnit};
use arrow::util::display::{ArrayFormatter, FormatOptions};

use super::text::Text;
use crate::io::{csv, table};
use crate::sql::dataflow::rank::words_of;
use crate::time::TimeWriter;

pub(super) struct Values<'a> {
    format: Text,
    nulls: Option<NullBuffer>,
    kind: Kind<'a>,
}

/// The text of a value and its separator, if it is short and simple.
#[derive(Clone, Copy)]
pub(super) struct Short {
    text: [u8; 32],
    length: usize,
}

impl Short {
    pub const NONE: Self = Self { text: [0; 32], length: 0 };

    /// False if there is no text. A copy of fixed length is much quicker than one of any length.
    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) -> bool {
        let end = out.len() + self.length;
        out.extend_from_slice(&self.text);
        out.truncate(end);
        self.length > 0
    }
}

enum Kind<'a> {
    Integers(Cow<'a, [i64]>),
    Timestamps(Cow<'a, [i64]>, TimeWriter),
    /// CSV strings, none of which needs quotes.
    Plain(&'a [i32], &'a [u8]),
    Strings(&'a StringArray),
    Doubles(&'a [f64]),
    Other(Box<Rare<'a>>),
}

enum Rare<'a> {
    Floats(&'a [f32]),
    Booleans(&'a BooleanArray),
    Decimals(&'a Decimal128Array),
    Struct(Vec<(&'a str, Values<'a>)>),
    List(&'a ListArray, Values<'a>),
    Map(&'a MapArray, Values<'a>, Values<'a>),
    /// Dates, and whatever else an expression can give, as Arrow shows it.
    Displayed(Option<ArrayFormatter<'a>>),
}

impl<'a> Values<'a> {
    pub fn new(format: Text, array: &'a dyn Array) -> Self {
        let kind = match array.data_type() {
            kind if kind.is_signed_integer() => Kind::Integers(words_of(array)),
            DataType::Timestamp(TimeUnit::Microsecond, _) => {
                Kind::Timestamps(words_of(array), TimeWriter::default())
            }
            DataType::Float64 => Kind::Doubles(array.as_primitive::<Float64Type>().values()),
            DataType::Utf8 => {
                let strings = array.as_string::<i32>();
                let (offsets, data) = (strings.value_offsets(), strings.value_data());
                let used = &data[offsets[0] as usize..offsets[strings.len()] as usize];
                if format == Text::Csv && !csv::needs_quotes(used) {
                    Kind::Plain(offsets, data)
                } else {
                    Kind::Strings(strings)
                }
            }
            _ => Kind::Other(Box::new(Rare::new(array))),
        };
        Self { format, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), kind }
    }

    /// Formats the rows from `start`, leaving those that are not [`Short`] to [`Self::write`].
    pub fn fill(&mut self, start: usize, separator: u8, cells: &mut [Short]) {
        #[inline(always)]
        fn each<T>(
            cells: &mut [Short],
            values: impl IntoIterator<Item = T>,
            separator: u8,
            mut fill: impl FnMut(T, &mut [u8; 32]) -> Option<usize>,
        ) {
            for (cell, value) in cells.iter_mut().zip(values) {
                cell.length = fill(value, &mut cell.text).map_or(0, |length| {
                    cell.text[length] = separator;
                    length + 1
                });
            }
        }
        match &mut self.kind {
            Kind::Integers(values) => {
                each(cells, &values[start..], separator, |&value, text| fill_integer(value, text))
            }
            Kind::Timestamps(values, writer) if self.format != Text::Json => {
                let values = &values[start..start + cells.len()];
                // A window's bounds are the same for many rows.
                let distinct =
                    if values.iter().all(|&value| value == values[0]) { 1 } else { values.len() };
                each(&mut cells[..distinct], values, separator, |&value, text| {
                    writer.fill(value, text)
                });
                let first = cells[0];
                cells[distinct..].fill(first);
            }
            Kind::Plain(offsets, data) => {
                each(cells, offsets[start..].windows(2), separator, |bounds, text| {
                    *text = *data[bounds[0] as usize..].first_chunk()?;
                    Some((bounds[1] - bounds[0]) as usize).filter(|length| (1..32).contains(length))
                })
            }
            _ => return,
        }
        if let Some(nulls) = &self.nulls {
            let null_cells = (start..).zip(cells).filter(|(row, _)| nulls.is_null(*row));
            null_cells.for_each(|(_, cell)| cell.length = 0);
        }
    }

    pub fn write(&mut self, row: usize, out: &mut Vec<u8>) {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return out.extend_from_slice(match self.format {
                Text::Csv => b"",
                Text::Json => b"null",
                Text::Table => b"NULL",
            });
        }
        match &mut self.kind {
            Kind::Integers(values) => {
                out.extend_from_slice(itoa::Buffer::new().format(values[row]).as_bytes())
            }
            Kind::Timestamps(values, writer) if self.format == Text::Json => {
                out.push(b'"');
                writer.write(values[row], out);
                out.push(b'"');
            }
            Kind::Timestamps(values, writer) => writer.write(values[row], out),
            Kind::Plain(offsets, data) => {
                match &data[offsets[row] as usize..offsets[row + 1] as usize] {
                    b"" => csv::write_field(b"", out),
                    text => out.extend_from_slice(text),
                }
            }
            Kind::Strings(strings) => write_text(self.format, strings.value(row), out),
            Kind::Doubles(values) => write_float(self.format, values[row], out),
            Kind::Other(rare) => rare.write(self.format, row, out),
        }
    }
}

impl<'a> Rare<'a> {
    fn new(array: &'a dyn Array) -> Self {
        let json = |array| Values::new(Text::Json, array);
        match array.data_type() {
            DataType::Float32 => Self::Floats(array.as_primitive::<Float32Type>().values()),
            DataType::Boolean => Self::Booleans(array.as_boolean()),
            DataType::Decimal128(..) => Self::Decimals(array.as_primitive()),
            DataType::Struct(fields) => {
                let members = fields.iter().zip(array.as_struct().columns());
                Self::Struct(
                    members
                        .map(|(field, column)| (field.name().as_str(), json(&**column)))
                        .collect(),
                )
            }
            DataType::List(_) => {
                Self::List(array.as_list(), json(&**array.as_list::<i32>().values()))
            }
            DataType::Map(..) => {
                let map = array.as_map();
                Self::Map(map, Values::new(Text::Json, map.keys()), json(&**map.values()))
            }
            _ => Self::Displayed(
                ArrayFormatter::try_new(array, &const { FormatOptions::new() }).ok(),
            ),
        }
    }

    fn write(&mut self, format: Text, row: usize, out: &mut Vec<u8>) {
        match self {
            Self::Floats(values) => write_float(format, values[row], out),
            Self::Booleans(values) => {
                out.extend_from_slice(if values.value(row) { b"true" } else { b"false" })
            }
            Self::Decimals(values) => {
                write_decimal(values.value(row), values.scale().max(0) as usize, out)
            }
            Self::Displayed(formatter) => {
                let text = formatter.as_ref().map(|formatter| formatter.value(row).to_string());
                write_text(format, &text.unwrap_or_default(), out);
            }
            nested => {
                let start = out.len();
                nested.write_nested(row, out);
                if format != Text::Json {
                    let json = out.split_off(start);
                    write_text(format, &String::from_utf8_lossy(&json), out);
                }
            }
        }
    }

    fn write_nested(&mut self, row: usize, out: &mut Vec<u8>) {
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        match self {
            Self::Struct(members) => write_joined(*b"{}", members, out, |(name, values), out| {
                write_text(Text::Json, name, out);
                out.push(b':');
                values.write(row, out);
            }),
            Self::List(lists, values) => {
                write_joined(*b"[]", items(lists.value_offsets()), out, |item, out| {
                    values.write(item, out)
                });
            }
            Self::Map(maps, keys, values) => {
                write_joined(*b"{}", items(maps.value_offsets()), out, |item, out| {
                    let start = out.len();
                    keys.write(item, out);
                    if out[start] != b'"' {
                        let key = out.split_off(start);
                        write_text(Text::Json, &String::from_utf8_lossy(&key), out);
                    }
                    out.push(b':');
                    values.write(item, out);
                })
            }
            _ => unreachable!("the other kinds are not nested"),
        }
    }
}

fn write_joined<T>(
    [open, close]: [u8; 2],
    items: impl IntoIterator<Item = T>,
    out: &mut Vec<u8>,
    mut write: impl FnMut(T, &mut Vec<u8>),
) {
    out.push(open);
    for (index, item) in items.into_iter().enumerate() {
        out.extend((index > 0).then_some(b','));
        write(item, out);
    }
    out.push(close);
}

pub(super) fn write_text(format: Text, text: &str, out: &mut Vec<u8>) {
    match format {
        Text::Csv => csv::write_field(text.as_bytes(), out),
        // Writing to a vector cannot fail.
        Text::Json => _ = serde_json::to_writer(out, text),
        Text::Table => table::write_cell(text, out),
    }
}

/// Up to eight digits are worked out side by side in one word.
#[inline(always)]
fn fill_integer(value: i64, text: &mut [u8; 32]) -> Option<usize> {
    let value = u64::try_from(value).ok().filter(|&value| value < 100_000_000)?;
    let fours = (value / 10_000) | (value % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x7f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    let digits = tens | (pairs - tens * 10) << 8;
    let zeros = (digits | 1 << 56).trailing_zeros() / 8;
    text[..8].copy_from_slice(&((digits | 0x3030_3030_3030_3030) >> (8 * zeros)).to_le_bytes());
    Some(8 - zeros as usize)
}

/// The shortest text that reads back as the same number. JSON has NaN and infinities as strings.
fn write_float<F: zmij::Float + Into<f64>>(format: Text, value: F, out: &mut Vec<u8>) {
    match value.into() {
        f64::INFINITY => write_text(format, "Infinity", out),
        f64::NEG_INFINITY => write_text(format, "-Infinity", out),
        wide if wide.is_nan() => write_text(format, "NaN", out),
        _ => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
    }
}

fn write_decimal(value: i128, scale: usize, out: &mut Vec<u8>) {
    let mut buffer = itoa::Buffer::new();
    let digits = match u64::try_from(value.unsigned_abs()) {
        Ok(narrow) => buffer.format(narrow),
        Err(_) => buffer.format(value.unsigned_abs()),
    };
    out.extend((value < 0).then_some(b'-'));
    out.extend(std::iter::repeat_n(b'0', (scale + 1).saturating_sub(digits.len())));
    out.extend_from_slice(digits.as_bytes());
    if scale > 0 {
        out.insert(out.len() - scale, b'.');
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn integers_print_as_the_standard_library_prints_them() {
        let mut rng = StdRng::seed_from_u64(8);
        let random = (0..50_000).map(|_| rng.random::<i64>() >> rng.random_range(0..64));
        for value in random.chain(0..10_001).chain([99_999_999, 100_000_000, i64::MIN]) {
            let mut text = [0; 32];
            match fill_integer(value, &mut text) {
                Some(length) => assert_eq!(&text[..length], value.to_string().as_bytes()),
                None => assert!(!(0..100_000_000).contains(&value)),
            }
        }
    }

    #[test]
    fn decimals_keep_their_scale() {
        for (value, scale, expected) in [(-5, 2, "-0.05"), (1500, 2, "15.00"), (0, 0, "0")] {
            let mut text = Vec::new();
            write_decimal(value, scale, &mut text);
            assert_eq!(text, expected.as_bytes());
        }
    }
}
