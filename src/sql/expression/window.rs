//! The value of a time window: a struct of its start and end.

use std::sync::Arc;

use arrow::array::{Array, AsArray, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{DataType, Field, Fields, TimestampMicrosecondType as Micros};

use super::call::Call;
use super::kernel::Kernel;
use super::print::Syntax;
use super::types::TIMESTAMP;
use super::{Built, EventTime, Refusal, Typed, type_name};

const CONSTRUCTOR: Syntax = Syntax::Function("struct");

fn fields() -> Fields {
    ["start", "end"].into_iter().map(|name| Field::new(name, TIMESTAMP, true)).collect()
}

pub fn is_window(value: &Typed) -> bool {
    matches!(value.data_type, DataType::Struct(_))
}

pub fn from_bounds(start: Typed, end: Typed) -> Built {
    Call::new(CONSTRUCTOR, [start, end]).kernel(DataType::Struct(fields()), |arguments| {
        let (start, end) = (arguments.array(0)?, arguments.array(1)?);
        let nulls = NullBuffer::union(start.nulls(), end.nulls());
        Ok(Arc::new(StructArray::try_new(fields(), vec![start.clone(), end.clone()], nulls)?))
    })
}

pub fn field(window: &Typed, name: &str) -> Built {
    if !is_window(window) {
        let problem = format!("a {} has no field {name}", type_name(&window.data_type));
        return Err(Refusal::new(problem, "only a window has fields: start and end"));
    }
    let (position, suffix) = match name.to_ascii_lowercase().as_str() {
        "start" => (0, ".start"),
        "end" => (1, ".end"),
        _ => return Err(Refusal::new(format!("a window has no field {name}"), "use start or end")),
    };
    let built_here = window.expression.downcast_ref::<Kernel>().filter(|k| k.syntax == CONSTRUCTOR);
    match built_here {
        Some(kernel) => {
            let mut bound = window.clone().with_event_time(EventTime::No);
            (bound.expression, bound.data_type) = (kernel.arguments[position].clone(), TIMESTAMP);
            Ok(bound)
        }
        None => Call::new(Syntax::Suffix(suffix), [window.clone()])
            .kernel(TIMESTAMP, move |window| {
                Ok(window.array(0)?.as_struct().column(position).clone())
            }),
    }
}

/// The event time of a window, which is its last microsecond.
pub fn last_instant(window: &Typed) -> Built {
    if !is_window(window) {
        let problem = format!("window_time takes a window, not {}", type_name(&window.data_type));
        return Err(Refusal::new(problem, "use it on the window of a GROUP BY window(…)"));
    }
    let call = Call::new(Syntax::Suffix(" - INTERVAL '1 microsecond'"), [field(window, "end")?]);
    Ok(call.map::<Micros, Micros>(|end| end.checked_sub(1))?.with_event_time(window.event_time))
}
