//! Converts a column of cells to an Arrow array.

use std::sync::Arc;

use arrow::array::{ArrayRef, BooleanArray, NullBufferBuilder, PrimitiveArray, StringArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{
    ArrowPrimitiveType, DataType, Date32Type, Decimal128Type, Field, Float32Type, Float64Type,
    TimestampMicrosecondType,
};

use crate::io::bulk::{self, UNREAD};
use crate::io::cells::{Cell, CellColumn, Grid, Trim};
use crate::io::text::quote;
use crate::io::value::{has_leading_zero, parse_boolean, parse_float, with_decimal_point};
use crate::runtime::BadRecord;
use crate::sql::dataflow::rank::from_words;
use crate::sql::expression::{parse_decimal, type_name};
use crate::sql::plan::TableOptions;
use crate::time::parse_date;

pub(super) struct Converter<'a> {
    pub cells: CellColumn<'a>,
    pub name: &'a str,
    data_type: &'a DataType,
    pub options: &'a TableOptions,
    /// Gains the rows whose value cannot be read. They are NULL in the array.
    pub failed: &'a mut Vec<BadRecord>,
}

impl<'a> Converter<'a> {
    pub fn new(
        cells: CellColumn<'a>,
        field: &'a Field,
        options: &'a TableOptions,
        failed: &'a mut Vec<BadRecord>,
    ) -> Self {
        Self { cells, name: field.name(), data_type: field.data_type(), options, failed }
    }

    pub fn convert(mut self) -> ArrayRef {
        if self.data_type.is_numeric() {
            self.refuse_lost_zeros();
            if self.options.decimal_comma {
                return self.with_decimal_commas();
            }
        }

        match *self.data_type {
            DataType::Utf8 => self.strings(),
            DataType::Int64 => self.integers(i64::BITS),
            DataType::Int32 => self.integers(i32::BITS),
            DataType::Int16 => self.integers(i16::BITS),
            DataType::Int8 => self.integers(i8::BITS),
            DataType::Float64 => self.primitives::<Float64Type>(|cell| parse_float(cell.bytes())),
            DataType::Float32 => self.primitives::<Float32Type>(|cell| parse_float(cell.bytes())),
            DataType::Date32 => {
                self.primitives::<Date32Type>(|cell| parse_date(cell.bytes().trim_ascii()))
            }
            DataType::Decimal128(precision, scale) => self
                .primitives::<Decimal128Type>(|cell| parse_decimal(cell.bytes(), precision, scale)),
            DataType::Timestamp(..) => self.timestamps(),
            DataType::Boolean => {
                let (values, nulls) = self.values(|cell| parse_boolean(cell.bytes()));
                Arc::new(BooleanArray::new(values.into(), nulls))
            }
            DataType::Struct(ref fields) => self.structs(fields),
            DataType::List(ref item) => self.lists(item),
            DataType::Map(ref entry, _) => self.maps(entry),
            ref other => unreachable!("a table has no column of {other}"),
        }
    }

    /// Only a declaration can say that `007` is the number 7.
    fn refuse_lost_zeros(&mut self) {
        for index in (0..self.cells.rows()).take_while(|_| self.options.is_inferred) {
            if let Some(cell) = self.cells.get(index).filter(|cell| has_leading_zero(cell.bytes()))
            {
                self.failed.push(BadRecord { index, problem: self.problem(cell.bytes()) });
            }
        }
    }

    /// Converts a copy of the cells that has decimal points. JSON's own numbers have them already.
    fn with_decimal_commas(self) -> ArrayRef {
        let mut grid = Grid::rewriting(1, Trim::Nothing, 0);
        for index in 0..self.cells.rows() {
            let text = self.cells.get(index).map_or(&[][..], Cell::bytes);
            if self.cells.is_bare_json(index) || self.options.is_null(text) {
                grid.text.extend(text);
            } else if let Some(number) = with_decimal_point(text) {
                grid.text.extend(number);
            } else {
                self.failed.push(BadRecord { index, problem: self.problem(text) });
            }
            grid.end_cell();
        }
        let options = TableOptions { decimal_comma: false, ..self.options.clone() };
        Converter { cells: grid.finish().column(0), options: &options, ..self }.convert()
    }

    fn integers(&mut self, bits: u32) -> ArrayRef {
        let fits = |value: i64| value << (64 - bits) >> (64 - bits) == value;
        let mut values = bulk::integers(self.cells);
        if bits < 64 {
            values.iter_mut().for_each(|value| *value = if fits(*value) { *value } else { UNREAD });
        }
        self.words(values, |cell| cell.integer().filter(|&value| fits(value)))
    }

    fn timestamps(&mut self) -> ArrayRef {
        let format = &self.options.time_format;
        match (format.iso(), format.micros_per_unit()) {
            (Some(mut parser), _) if format.zone().is_none() => {
                self.words(bulk::timestamps(self.cells), |cell| parser.parse(cell.bytes()))
            }
            (Some(mut parser), _) => {
                self.primitives::<TimestampMicrosecondType>(|cell| parser.parse(cell.bytes()))
            }
            (_, Some(unit)) => {
                let mut counts = bulk::integers(self.cells);
                counts
                    .iter_mut()
                    .for_each(|count| *count = count.checked_mul(unit).unwrap_or(UNREAD));
                self.words(counts, |cell| format.parse(cell.bytes()))
            }
            _ => self.primitives::<TimestampMicrosecondType>(|cell| format.parse(cell.bytes())),
        }
    }

    /// Completes a column of which some `words` are [`UNREAD`].
    fn words(
        &mut self,
        mut words: Vec<i64>,
        mut parse: impl FnMut(Cell) -> Option<i64>,
    ) -> ArrayRef {
        const RUN: usize = 32;
        let (null, mut missing) = (self.options.null.as_deref(), Vec::new());
        if null.is_some_and(|null| null.contains(|it: char| it.is_ascii_digit())) {
            // What stands for NULL may have been read as a value.
            words.fill(UNREAD);
        }
        for (first, run) in (0..).step_by(RUN).zip(words.chunks_mut(RUN)) {
            // Only the least word is negative both with its sign and without.
            if run.iter().fold(0, |any, word| any | (word & word.wrapping_neg())) >= 0 {
                continue;
            }
            for (row, word) in (first..).zip(run).filter(|(_, word)| **word == UNREAD) {
                let cell = self
                    .cells
                    .get(row)
                    .filter(|cell| null.map(str::as_bytes) != Some(cell.bytes()));
                *word = cell.and_then(&mut parse).unwrap_or_else(|| {
                    missing.push(row);
                    0
                });
            }
        }
        from_words(self.data_type, words, self.nulls_or_failures(&missing))
    }

    fn primitives<T: ArrowPrimitiveType>(
        &mut self,
        parse: impl FnMut(Cell) -> Option<T::Native>,
    ) -> ArrayRef {
        let (values, nulls) = self.values(parse);
        Arc::new(
            PrimitiveArray::<T>::new(values.into(), nulls).with_data_type(self.data_type.clone()),
        )
    }

    #[inline]
    fn values<T: Default + Clone>(
        &mut self,
        mut parse: impl FnMut(Cell) -> Option<T>,
    ) -> (Vec<T>, Option<NullBuffer>) {
        let (null, mut missing) = (self.options.null.as_deref().map(str::as_bytes), Vec::new());
        let mut values = vec![T::default(); self.cells.rows()];
        self.cells.fill(
            &mut values,
            #[inline(always)]
            |row, cell| {
                if let Some(cell) = cell
                    && null != Some(cell.bytes())
                    && let Some(value) = parse(cell)
                {
                    return value;
                }
                missing.push(row);
                T::default()
            },
        );
        (values, self.nulls_or_failures(&missing))
    }

    /// Takes the rows that gave no value. Those that have text have failed.
    pub fn nulls_or_failures(&mut self, missing: &[usize]) -> Option<NullBuffer> {
        for &index in missing {
            let text = self.cells.get(index).map_or(&[][..], Cell::bytes);
            if !self.options.is_null(text) {
                self.failed.push(BadRecord { index, problem: self.problem(text) });
            }
        }
        nulls_at(missing, self.cells.rows())
    }

    fn strings(&self) -> ArrayRef {
        let (null, mut missing) = (self.options.null.as_deref().map(str::as_bytes), Vec::new());
        let (mut text, mut ends) =
            (vec![0; self.cells.rows() * 12], vec![0; self.cells.rows() + 1]);
        let mut end = 0;
        self.cells.fill(
            &mut ends[1..],
            #[inline(always)]
            |row, cell| {
                let Some(cell) = cell.filter(|cell| null != Some(cell.bytes())) else {
                    missing.push(row);
                    return end as i32;
                };
                if text.len() < end + cell.length + 16 {
                    text.resize(2 * (end + cell.length + 16), 0);
                }
                // A copy of fixed length is a single instruction.
                text[end..end + 16].copy_from_slice(&cell.padded[..16]);
                if cell.length > 16 {
                    text[end..end + cell.length].copy_from_slice(cell.bytes());
                }
                end += cell.length;
                end as i32
            },
        );
        text.truncate(end);
        let nulls = nulls_at(&missing, ends.len() - 1);
        Arc::new(StringArray::new(OffsetBuffer::new(ends.into()), text.into(), nulls))
    }

    #[cold]
    fn problem(&self, text: &[u8]) -> String {
        let kind = self.data_type;
        let is_null_word = ["na", "n/a", "null", "none", "\\n", "-"]
            .iter()
            .any(|word| text.eq_ignore_ascii_case(word.as_bytes()));
        let advice = match kind {
            _ if is_null_word => format!("; if it stands for NULL, set null = '{}'", text.escape_ascii()),
            _ if self.options.is_inferred && !text.contains(&b',') => {
                "; that type was inferred from the first rows, so declare the column".to_owned()
            }
            DataType::Timestamp(..) if self.options.time_format.iso().is_none() => {
                "; it does not fit the timestamp_format".to_owned()
            }
            DataType::Timestamp(..) if parse_float::<f64>(text).is_some() => {
                "; say its unit with timestamp_format = 'epoch_seconds', 'epoch_millis', 'epoch_micros' or 'epoch_nanos'".to_owned()
            }
            DataType::Timestamp(..) => "; give its layout, as in timestamp_format = 'dd/MM/yyyy HH:mm:ss'".to_owned(),
            _ if kind.is_numeric() && self.options.decimal_comma => {
                "; with decimal = ',' a point can only group thousands".to_owned()
            }
            _ if kind.is_numeric() && text.contains(&b',') => {
                "; if the comma is a decimal mark, set decimal = ','".to_owned()
            }
            _ => String::new(),
        };
        format!("column {}: cannot read {} as {}{advice}", self.name, quote(text), type_name(kind))
    }
}

fn nulls_at(rows: &[usize], len: usize) -> Option<NullBuffer> {
    let mut nulls = NullBufferBuilder::new(len);
    for &row in rows {
        nulls.append_n_non_nulls(row - nulls.len());
        nulls.append_null();
    }
    nulls.append_n_non_nulls(len - nulls.len());
    nulls.finish()
}
