//! Structs: their fields, and taking them apart for state, which holds only plain values.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::compute::{is_null, nullif};
use arrow::datatypes::{DataType, Fields};

use super::call::Call;
use super::print::Syntax;
use super::window::{self, Bound};
use super::{Built, Refusal, Typed, cast, closest, functions, logic, type_name};

pub fn field(value: &Typed, name: &str) -> Built {
    if let DataType::Map(..) = value.data_type {
        return functions::call("[]", vec![value.clone(), Typed::constant(name)]);
    }
    let fields = fields_of(value)?;
    let names = || fields.iter().map(|field| field.name().as_str());
    let position = names().position(|known| known == name);
    match position.or_else(|| names().position(|known| known.to_lowercase() == name.to_lowercase()))
    {
        Some(position) if window::is_window(value) => {
            window::bound(value, [Bound::Start, Bound::End][position])
        }
        Some(position) => child(value, fields, position),
        None => Err(Refusal::new(
            format!("there is no field {name}"),
            match closest(name, names()) {
                Some(closest) => format!("did you mean {closest}?"),
                None => format!("the fields are {}", names().collect::<Vec<_>>().join(", ")),
            },
        )),
    }
}

/// Each field's name and value.
pub fn all_fields(value: &Typed) -> Result<Vec<(String, Typed)>, Refusal> {
    let names = fields_of(value)?.iter().map(|field| field.name());
    names.map(|name| Ok((name.clone(), field(value, name)?))).collect()
}

fn fields_of(value: &Typed) -> Result<&Fields, Refusal> {
    let advice = match &value.data_type {
        DataType::Struct(fields) => return Ok(fields),
        DataType::List(_) => "pick an element with [0], or make a row of each with explode",
        DataType::Map(..) => "make a row of each entry with explode",
        _ => "only a STRUCT or a window has; get_json_object reads JSON text",
    };
    Err(Refusal::new(format!("{} has no fields", type_name(&value.data_type)), advice))
}

pub(super) fn child(value: &Typed, fields: &Fields, position: usize) -> Built {
    let (name, result) = (fields[position].name(), fields[position].data_type().clone());
    let call = Call::new(Syntax::Field, [value.clone(), Typed::constant(name.as_str())]);
    call.kernel(result, move |arguments| {
        let parents = arguments.array(0)?;
        let children = parents.as_struct().column(position);
        // What lies beneath a NULL struct need not be NULL.
        match parents.null_count() {
            0 => Ok(children.clone()),
            _ => Ok(nullif(children, &is_null(parents)?)?),
        }
    })
}

/// The values without fields from which [`assemble`] makes `value` again.
pub fn parts(value: &Typed) -> Result<Vec<Typed>, Refusal> {
    let mut found = match value.data_type {
        DataType::Struct(_) if window::is_window(value) => Vec::new(),
        DataType::Struct(_) => vec![logic::is_not_null(value.clone())?],
        DataType::Null => return Ok(vec![cast(value.clone(), &DataType::Utf8)?]),
        _ => return Ok(vec![value.clone()]),
    };
    for (_, field) in all_fields(value)? {
        found.extend(parts(&field)?);
    }
    Ok(found)
}

/// Makes a value of `data_type` from the next of `parts`.
pub fn assemble(data_type: &DataType, parts: &mut dyn Iterator<Item = Typed>) -> Built {
    let first = parts.next().unwrap_or_else(Typed::null);
    let DataType::Struct(fields) = data_type else { return Ok(first) };
    if *data_type == window::data_type() {
        return window::from_bounds(first, parts.next().unwrap_or_else(Typed::null));
    }
    let children = fields.iter().map(|field| assemble(field.data_type(), parts));
    let arguments: Vec<_> = [Ok(first)].into_iter().chain(children).collect::<Result<_, _>>()?;
    let fields = fields.clone();
    Call::new(Syntax::Function("struct_if"), arguments).kernel(
        data_type.clone(),
        move |arguments| {
            let present = arguments.array(0)?.as_boolean().iter().map(|flag| flag == Some(true));
            let nulls: NullBuffer = present.collect();
            let children = (1..=fields.len()).map(|position| arguments.array(position).cloned());
            let children: Vec<ArrayRef> = children.collect::<Result<_, _>>()?;
            Ok(Arc::new(StructArray::try_new(fields.clone(), children, Some(nulls))?))
        },
    )
}
