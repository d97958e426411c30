//! Converts cells of JSON text to `STRUCT`, `ARRAY` and `MAP` arrays.
//!
//! Each level is split into a grid of its own, whose cells are converted like any others.

use std::sync::Arc;

use arrow::array::{ArrayRef, ListArray, MapArray, StructArray};
use arrow::buffer::{NullBuffer, OffsetBuffer};
use arrow::datatypes::{DataType, Field, FieldRef, Fields};

use super::convert::Converter;
use crate::io::cells::{Grid, GridBuilder, Trim};
use crate::io::json::{Splitter, elements, members};
use crate::runtime::BadRecord;

/// The row that holds `item`.
pub(super) fn row_of(offsets: &[i32], item: usize) -> usize {
    offsets.partition_point(|&start| start as usize <= item) - 1
}

impl Converter<'_> {
    pub(super) fn structs(&mut self, fields: &Fields) -> ArrayRef {
        let names: Vec<String> = fields.iter().map(|field| field.name().clone()).collect();
        let mut splitter = Splitter::new(&names, 0);
        splitter.inferred = self.options.refuses_new_fields.then_some(&names);
        let (name, mut index, mut refused) = (self.name, 0, Vec::new());
        let nulls = self.split(|text| {
            let is_read = match text.map(|text| splitter.push(text)) {
                Some(Ok(())) => true,
                // A new field, unlike bad syntax, has no place in the text.
                Some(Err(error)) if error.line() == 0 => {
                    refused.push(BadRecord { index, problem: format!("column {name}: {error}") });
                    splitter.push_nulls();
                    true
                }
                _ => {
                    splitter.push_nulls();
                    false
                }
            };
            index += 1;
            is_read
        });
        self.failed.extend(refused);
        let grid = splitter.finish();
        let member = |(column, field): (usize, &FieldRef)| {
            self.part(&grid, column, &format!(".{}", field.name()), field, |row| row)
        };
        let columns = fields.iter().enumerate().map(member).collect();
        Arc::new(StructArray::new(fields.clone(), columns, nulls))
    }

    pub(super) fn lists(&mut self, item: &FieldRef) -> ArrayRef {
        let (grid, offsets, nulls) = self.split_items(1, |text, grid| {
            elements(text)?.into_iter().try_for_each(|element| grid.push_json(element))
        });
        let items = self.part(&grid, 0, "[]", item, |item| row_of(&offsets, item));
        Arc::new(ListArray::new(Arc::clone(item), offsets, items, nulls))
    }

    pub(super) fn maps(&mut self, entry: &FieldRef) -> ArrayRef {
        let DataType::Struct(fields) = entry.data_type() else {
            unreachable!("a map's entries are structs")
        };
        let (grid, offsets, nulls) = self.split_items(2, |text, grid| {
            members(text)?.into_iter().try_for_each(|(key, value)| {
                grid.push_string(&key);
                grid.push_json(value)
            })
        });
        let row_of = |item| row_of(&offsets, item);
        let keys = self.part(&grid, 0, "'s key", &fields[0], row_of);
        let values = self.part(&grid, 1, "[]", &fields[1], row_of);
        for item in (0..keys.len()).filter(|&item| keys.is_null(item)) {
            let problem = format!("column {}: a map's key cannot be NULL", self.name);
            self.failed.push(BadRecord { index: row_of(item), problem });
        }
        maps_of(entry, offsets, [keys, values], nulls)
    }

    /// Calls `read` on each row's text. Where it gives false the row is NULL, and perhaps failed.
    fn split(&mut self, mut read: impl FnMut(Option<&str>) -> bool) -> Option<NullBuffer> {
        let text = |row| str::from_utf8(self.cells.get(row)?.bytes()).ok();
        let missing: Vec<_> = (0..self.cells.rows()).filter(|&row| !read(text(row))).collect();
        self.nulls_or_failures(&missing)
    }

    fn split_items(
        &mut self,
        width: usize,
        read: impl Fn(&str, &mut GridBuilder) -> serde_json::Result<()>,
    ) -> (Grid, OffsetBuffer<i32>, Option<NullBuffer>) {
        let (mut grid, mut offsets) = (Grid::rewriting(width, Trim::Json, 0), vec![0]);
        let nulls = self.split(|text| {
            let is_read = text.is_some_and(|text| read(text, &mut grid).is_ok());
            offsets.push(grid.rows() as i32);
            is_read
        });
        (grid.finish(), OffsetBuffer::new(offsets.into()), nulls)
    }

    fn part(
        &mut self,
        grid: &Grid,
        column: usize,
        suffix: &str,
        field: &Field,
        row_of: impl Fn(usize) -> usize,
    ) -> ArrayRef {
        let (field, mut failed) =
            (field.clone().with_name(format!("{}{suffix}", self.name)), vec![]);
        let array =
            Converter::new(grid.column(column), &field, self.options, &mut failed).convert();
        let failed = failed.into_iter().map(|bad| BadRecord { index: row_of(bad.index), ..bad });
        self.failed.extend(failed);
        array
    }
}

/// A map array cannot hold a NULL key, so such entries are left out. Their rows have failed.
pub(super) fn maps_of(
    entry: &FieldRef,
    mut offsets: OffsetBuffer<i32>,
    mut parts: [ArrayRef; 2],
    nulls: Option<NullBuffer>,
) -> ArrayRef {
    let DataType::Struct(fields) = entry.data_type() else {
        unreachable!("a map's entries are structs")
    };
    if let Some(keys) = parts[0].nulls().filter(|keys| keys.null_count() > 0).cloned() {
        let kept = |bounds: &[i32]| {
            (bounds[0]..bounds[1]).filter(|&at| keys.is_valid(at as usize)).count()
        };
        offsets = OffsetBuffer::from_lengths(offsets.windows(2).map(kept));
        let keep = arrow::array::BooleanArray::new(keys.into_inner(), None);
        parts = parts.map(|part| arrow::compute::filter(&part, &keep).expect("a flag for each"));
    }
    let entries = StructArray::new(fields.clone(), parts.into(), None);
    Arc::new(MapArray::new(Arc::clone(entry), offsets, entries, nulls, false))
}
