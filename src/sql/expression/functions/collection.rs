//! Functions of arrays and maps.

use std::ops::Range;
use std::sync::Arc;

use arrow::array::{
    Array, ArrayRef, AsArray, BooleanArray, Int32Array, ListArray, StringArray, UInt32Array,
    make_comparator,
};
use arrow::buffer::OffsetBuffer;
use arrow::compute::{SortOptions, take};
use arrow::datatypes::DataType::{self, Boolean, Int32, Utf8};
use arrow::datatypes::{Field, Int32Type};
use datafusion_common::{Result, ScalarValue};

use super::{Function, Parameter::*};
use crate::sql::expression::call::Call;
use crate::sql::expression::cast::to_texts;
use crate::sql::expression::kernel::Arguments;
use crate::sql::expression::print::Syntax;
use crate::sql::expression::types::{is_storable, map_types, require_common_type};
use crate::sql::expression::{Built, Refusal, Typed, cast, logic, structure, type_name};

pub const FUNCTIONS: &[Function] = &[
    ("size array_size cardinality", &[Collection], |call| {
        call.kernel(Int32, |arguments| {
            let lists = lists_in(arguments.array(0)?);
            Ok(Arc::new(spans(&lists).map(|span| Some(span?.len() as i32)).collect::<Int32Array>()))
        })
    }),
    ("array_contains", &[List, Any], contains),
    ("array_join", &[List, Text, Optional, Text], join),
    ("sort_array", &[List, Optional, Any], sort),
    ("array_min", &[List], |call| extreme(call, false)),
    ("array_max", &[List], |call| extreme(call, true)),
    ("[]", &[Any, Any], |call| match (call.type_of(0), call.arguments[1].as_text()) {
        (DataType::Struct(_), Some(name)) => structure::field(&call.arguments[0], name),
        _ => element(call, true, from_zero),
    }),
    ("get", &[List, Int], |call| element(call, false, from_zero)),
    ("element_at try_element_at", &[Collection, Any], |call| element(call, true, from_one)),
    ("map_keys", &[Map], |call| map_column(call, 0)),
    ("map_values", &[Map], |call| map_column(call, 1)),
    ("map_entries", &[Map], |call| {
        let entries = DataType::new_list(item_type(&call), true);
        call.kernel(entries, |arguments| Ok(Arc::new(lists_in(arguments.array(0)?))))
    }),
    ("map_contains_key", &[Map, Any], |call| {
        let [map, key] = call.operands();
        super::call("array_contains", vec![super::call("map_keys", vec![map])?, key])
    }),
];

/// The type of the first argument's elements or entries.
fn item_type(call: &Call) -> DataType {
    match call.type_of(0) {
        DataType::List(item) | DataType::Map(item, _) => item.data_type().clone(),
        other => other,
    }
}

fn list_of(values: ArrayRef, offsets: OffsetBuffer<i32>, rows: &dyn Array) -> ListArray {
    let item = Arc::new(Field::new_list_field(values.data_type().clone(), true));
    ListArray::new(item, offsets, values, rows.nulls().cloned())
}

/// A map counts as the list of its entries.
fn lists_in(array: &ArrayRef) -> ListArray {
    match array.as_map_opt() {
        Some(maps) => list_of(Arc::new(maps.entries().clone()), maps.offsets().clone(), maps),
        None => array.as_list().clone(),
    }
}

/// Where each row's elements lie among the values.
fn spans(lists: &ListArray) -> impl Iterator<Item = Option<Range<usize>>> {
    let ends = lists.value_offsets().windows(2).enumerate();
    ends.map(|(row, ends)| lists.is_valid(row).then(|| ends[0] as usize..ends[1] as usize))
}

fn map_column(call: Call, column: usize) -> Built {
    let types = map_types(&call.type_of(0)).unwrap_or([DataType::Null, DataType::Null]);
    call.kernel(DataType::new_list(types[column].clone(), true), move |arguments| {
        let maps = arguments.array(0)?.as_map();
        Ok(Arc::new(list_of(maps.entries().column(column).clone(), maps.offsets().clone(), maps)))
    })
}

fn require_plain(call: &Call, item: &DataType) -> Result<(), Refusal> {
    if is_storable(item) {
        return Ok(());
    }
    let problem =
        format!("{} cannot take elements of type {}", call.syntax.name(), type_name(item));
    Err(Refusal::new(problem, "make a row of each element with explode"))
}

/// Converts the second argument to be compared with values of type `item`.
fn seek(call: &mut Call, item: &DataType) -> Result<(), Refusal> {
    require_plain(call, item)?;
    let common = require_common_type(item, &call.type_of(1))?;
    let wanted = if *item == Utf8 { item } else { &common };
    call.arguments[1] = logic::comparable(cast(call.arguments[1].clone(), wanted)?)?;
    Ok(())
}

/// For each row, the first place in its list at which `items` has the second argument.
fn find(arguments: &Arguments, lists: &ListArray, items: &ArrayRef) -> Result<Vec<Option<usize>>> {
    let wanted = arguments.array(1)?;
    let items = arrow::compute::cast(items, wanted.data_type())?;
    let order = make_comparator(&items, wanted, SortOptions::default())?;
    let places = spans(lists).enumerate().map(|(row, span)| {
        span.filter(|_| wanted.is_valid(row))?.find(|place| order(*place, row).is_eq())
    });
    Ok(places.collect())
}

/// As with `IN`, a NULL element turns false into NULL.
fn contains(mut call: Call) -> Built {
    let item = item_type(&call);
    seek(&mut call, &item)?;
    call.kernel(Boolean, |arguments| {
        let (lists, wanted) = (arguments.array(0)?.as_list(), arguments.array(1)?);
        let rows = spans(lists).zip(find(arguments, lists, lists.values())?).enumerate();
        let answers = rows.map(|(row, (span, place))| {
            let is_certain = wanted.is_valid(row) && span?.all(|at| lists.values().is_valid(at));
            (place.is_some() || is_certain).then_some(place.is_some())
        });
        Ok(Arc::new(answers.collect::<BooleanArray>()))
    })
}

/// A NULL element is left out, unless a third argument replaces it.
fn join(call: Call) -> Built {
    require_plain(&call, &item_type(&call))?;
    call.kernel(Utf8, |arguments| {
        let lists = arguments.array(0)?.as_list();
        let items = to_texts(lists.values())?;
        let items = items.as_string::<i32>();
        let fillers = (arguments.expressions.len() > 2).then(|| arguments.texts(2)).transpose()?;
        let text =
            |texts: &'_ StringArray, at| texts.is_valid(at).then(|| texts.value(at).to_owned());
        let rows = spans(lists).zip(arguments.texts(1)?).enumerate();
        let joined = rows.map(|(row, (span, separator))| {
            let filler = fillers.map_or(Some(None), |fillers| text(fillers, row).map(Some))?;
            let parts = span?.filter_map(|at| text(items, at).or_else(|| filler.clone()));
            Some(parts.collect::<Vec<_>>().join(separator?))
        });
        Ok(Arc::new(joined.collect::<StringArray>()))
    })
}

fn sort(call: Call) -> Built {
    let call = call.or_default(1, Typed::constant(true));
    let Some(&ScalarValue::Boolean(Some(ascending))) = call.arguments[1].as_constant() else {
        return Err(Refusal::new("sort_array takes a constant direction", "write true or false"));
    };
    let options = SortOptions { descending: !ascending, nulls_first: ascending };
    let result = call.type_of(0);
    call.kernel(result, move |arguments| {
        let lists = arguments.array(0)?.as_list();
        let order = make_comparator(lists.values(), lists.values(), options)?;
        let mut places: Vec<u32> = (0..lists.values().len() as u32).collect();
        for span in spans(lists).flatten() {
            places[span].sort_by(|a, b| order(*a as usize, *b as usize));
        }
        let values = take(lists.values(), &UInt32Array::from(places), None)?;
        Ok(Arc::new(list_of(values, lists.offsets().clone(), lists)))
    })
}

/// NULL elements are passed over.
fn extreme(call: Call, descending: bool) -> Built {
    let item = item_type(&call);
    require_plain(&call, &item)?;
    call.kernel(item, move |arguments| {
        let lists = arguments.array(0)?.as_list();
        let options = SortOptions { descending, nulls_first: false };
        let order = make_comparator(lists.values(), lists.values(), options)?;
        pick(lists.values(), spans(lists).map(|span| span?.min_by(|a, b| order(*a, *b))))
    })
}

fn from_zero(index: i32, _length: usize) -> Option<usize> {
    index.try_into().ok()
}

/// A negative index counts from the end.
fn from_one(index: i32, length: usize) -> Option<usize> {
    let distance = index.unsigned_abs() as usize;
    if index < 0 { length.checked_sub(distance) } else { distance.checked_sub(1) }
}

fn pick(values: &ArrayRef, places: impl IntoIterator<Item = Option<usize>>) -> Result<ArrayRef> {
    let places: UInt32Array = places.into_iter().map(|place| Some(place? as u32)).collect();
    Ok(take(values, &places, None)?)
}

/// A key that a map lacks gives NULL. So does an index beyond an array, unless `must_exist`.
fn element(mut call: Call, must_exist: bool, position: fn(i32, usize) -> Option<usize>) -> Built {
    if let Some([key, value]) = map_types(&call.type_of(0)) {
        seek(&mut call, &key)?;
        return call.kernel(value, |arguments| {
            let maps = arguments.array(0)?;
            let places = find(arguments, &lists_in(maps), maps.as_map().keys())?;
            pick(maps.as_map().values(), places)
        });
    }
    let (name, item, [list, index]) = (call.syntax.name(), item_type(&call), call.operands());
    call.arguments = vec![List.convert(list.clone(), name)?, Int.convert(index, name)?];
    if must_exist {
        call = call.or_fail("no such element (get and try_element_at would give NULL)");
    }
    // An element may be NULL, so it is the lack of a place that is the error.
    let places = call.kernel(Int32, move |arguments| {
        let rows = spans(arguments.array(0)?.as_list()).zip(arguments.values::<Int32Type>(1)?);
        let places = rows.map(|(span, index)| {
            let length = span?.len();
            position(index?, length).filter(|place| *place < length).map(|place| place as i32)
        });
        Ok(Arc::new(places.collect::<Int32Array>()))
    })?;
    Call::new(Syntax::Hidden, [places, list]).kernel(item, |arguments| {
        let lists = arguments.array(1)?.as_list();
        let rows = spans(lists).zip(arguments.values::<Int32Type>(0)?);
        pick(lists.values(), rows.map(|(span, place)| Some(span?.start + place? as usize)))
    })
}
