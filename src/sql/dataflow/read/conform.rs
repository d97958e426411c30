//! Brings an array from a Parquet file to its declared type. A value that would change is a failure.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, ListArray, StructArray, new_null_array};
use arrow::compute::{cast, kernels::cmp::distinct};
use arrow::datatypes::DataType::{self, *};
use arrow::datatypes::{Field, Int64Type, TimeUnit, TimestampMicrosecondType};
use arrow::error::ArrowError;

use super::convert::Converter;
use super::nested::{maps_of, row_of};
use crate::io::cells::{Grid, Trim};
use crate::io::json::same_name;
use crate::runtime::BadRecord;
use crate::sql::dataflow::write::describe_value;
use crate::sql::expression::type_name;
use crate::sql::plan::TableOptions;
use crate::time::local_to_utc;

/// An error means that no value of the array's type could be read.
pub(super) fn conform(
    array: &ArrayRef,
    field: &Field,
    options: &TableOptions,
    failed: &mut Vec<BadRecord>,
) -> Result<ArrayRef, ArrowError> {
    let (name, source, target) = (field.name(), array.data_type(), field.data_type());
    let mut part = |array: &ArrayRef, part: &Field, suffix: &str, offsets: Option<&[i32]>| {
        let (part, mut inner) = (part.clone().with_name(format!("{name}{suffix}")), Vec::new());
        let array = conform(array, &part, options, &mut inner);
        for bad in inner {
            let is_shown = |offsets: &[i32]| {
                (offsets[0]..offsets[offsets.len() - 1]).contains(&(bad.index as i32))
            };
            // A slice of lists shares its items with other rows.
            if offsets.is_none_or(is_shown) {
                let index = offsets.map_or(bad.index, |offsets| row_of(offsets, bad.index));
                failed.push(BadRecord { index, ..bad });
            }
        }
        array
    };
    let converted: ArrayRef = match (source, target) {
        (Null, _) => return Ok(new_null_array(target, array.len())),
        (Timestamp(unit, zone), Timestamp(..)) => {
            let local_zone = options.time_format.zone().filter(|_| zone.is_none());
            let micros = to_micros(array, *unit)?;
            match local_zone {
                Some(zone) => Arc::new(
                    (micros.as_primitive::<TimestampMicrosecondType>())
                        .unary_opt::<_, TimestampMicrosecondType>(|time| local_to_utc(time, zone)),
                ),
                None => micros,
            }
        }
        (Struct(present), Struct(fields)) => {
            let structs = array.as_struct();
            let columns = fields.iter().map(|field| {
                match present.iter().position(|other| same_name(field.name(), other.name())) {
                    Some(at) => {
                        part(structs.column(at), field, &format!(".{}", field.name()), None)
                    }
                    None => Ok(new_null_array(field.data_type(), array.len())),
                }
            });
            let columns = columns.collect::<Result<_, _>>()?;
            Arc::new(StructArray::try_new(fields.clone(), columns, structs.nulls().cloned())?)
        }
        (List(_), List(item)) => {
            let lists = array.as_list::<i32>();
            let items = part(lists.values(), item, "[]", Some(lists.offsets()))?;
            let (offsets, nulls) = (lists.offsets().clone(), lists.nulls().cloned());
            Arc::new(ListArray::try_new(Arc::clone(item), offsets, items, nulls)?)
        }
        (Map(..), Map(entry, _)) if let Struct(fields) = entry.data_type() => {
            let maps = array.as_map();
            let keys = part(maps.keys(), &fields[0], "'s key", Some(maps.offsets()))?;
            let values = part(maps.values(), &fields[1], "[]", Some(maps.offsets()))?;
            maps_of(entry, maps.offsets().clone(), [keys, values], maps.nulls().cloned())
        }
        _ if source == target => return Ok(Arc::clone(array)),
        (Binary | FixedSizeBinary(_), Utf8) => cast(&cast(array, &Binary)?, target)?,
        _ if source.is_numeric() && target.is_numeric() => return numbers(array, field, failed),
        _ if reads_as_text(source, target) => {
            let grid = texts(array);
            return Ok(Converter::new(grid.column(0), field, options, failed).convert());
        }
        _ => {
            let (source, target) = (type_name(source), type_name(target));
            let problem = format!("column {name} holds {source}, which cannot be read as {target}");
            return Err(ArrowError::ExternalError(problem.into()));
        }
    };
    if converted.null_count() > array.null_count() {
        let lost = (0..array.len()).filter(|&row| converted.is_null(row) && array.is_valid(row));
        failed.extend(lost.map(|row| failure(array, row, field)));
    }
    Ok(converted)
}

/// Whether a value goes through its text, as it would from a CSV file, with the table's options.
fn reads_as_text(source: &DataType, target: &DataType) -> bool {
    match (source, target) {
        (Utf8, _) | (_, Utf8) | (Date32, Timestamp(..)) => true,
        (_, Timestamp(..)) => source.is_numeric(),
        (_, Boolean) => source.is_integer(),
        _ => false,
    }
}

fn texts(array: &ArrayRef) -> Grid {
    let mut grid = Grid::rewriting(1, Trim::Json, 0);
    match array.as_string_opt::<i32>() {
        Some(strings) => strings.iter().for_each(|text| match text {
            Some(text) => grid.push_string(text),
            None => grid.end_cell(),
        }),
        None => crate::sql::dataflow::write::each_as_json(array, |json| {
            grid.push_json(json).expect("JSON that was just written")
        }),
    }
    grid.finish()
}

/// Digits finer than a microsecond are cut off, and a time beyond the range is NULL.
pub(super) fn to_micros(array: &ArrayRef, unit: TimeUnit) -> Result<ArrayRef, ArrowError> {
    let counts = cast(array, &Int64)?;
    let counts = counts.as_primitive::<Int64Type>();
    Ok(Arc::new(match unit {
        TimeUnit::Second => counts.unary_opt(|count| count.checked_mul(1_000_000)),
        TimeUnit::Millisecond => counts.unary_opt(|count| count.checked_mul(1000)),
        TimeUnit::Microsecond => counts.reinterpret_cast::<TimestampMicrosecondType>(),
        TimeUnit::Nanosecond => counts.unary(|count| count.div_euclid(1000)),
    }))
}

/// A fraction may be rounded to another kind of fraction, but is never cut down to a whole number.
fn numbers(
    array: &ArrayRef,
    field: &Field,
    failed: &mut Vec<BadRecord>,
) -> Result<ArrayRef, ArrowError> {
    let converted = cast(array, field.data_type())?;
    let changed = match field.data_type() {
        target if target.is_integer() => distinct(array, &cast(&converted, array.data_type())?)?,
        Float32 if *array.data_type() == Float64 => {
            let pairs = (array.as_primitive::<arrow::datatypes::Float64Type>().values().iter())
                .map(|&wide| wide.is_finite() && (wide as f32).is_infinite());
            pairs.collect::<Vec<_>>().into()
        }
        _ => arrow::compute::is_null(&converted)?,
    };
    let rows = changed.values().set_indices().filter(|&row| array.is_valid(row));
    failed.extend(rows.map(|row| failure(array, row, field)));
    Ok(converted)
}

fn failure(array: &ArrayRef, index: usize, field: &Field) -> BadRecord {
    let (value, kind) = (describe_value(array, index), type_name(field.data_type()));
    BadRecord { index, problem: format!("column {}: cannot read {value} as {kind}", field.name()) }
}
