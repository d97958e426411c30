//! The value of a time window: a struct of its start and end.

use std::collections::HashMap;
use std::sync::Arc;

use arrow::array::{Array, Int64Array, StructArray};
use arrow::buffer::NullBuffer;
use arrow::datatypes::{
    DataType, DurationMicrosecondType, Field, Fields, Int64Type, TimestampMicrosecondType as Micros,
};

use super::call::Call;
use super::kernel::Kernel;
use super::print::Syntax;
use super::types::{INTERVAL, TIMESTAMP};
use super::{Built, EventTime, Refusal, Typed, structure, type_name};
use crate::operators::Grouping;
use crate::time::{Duration, micros};

const CONSTRUCTOR: Syntax = Syntax::Function("struct");

/// The watermarked window that a value is, or is a bound of.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// `None` for the window itself.
    bound: Option<Bound>,
    /// [`Grouping::Whole`] if a window's start does not tell its end.
    grouping: Grouping,
    event_time: EventTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Bound {
    Start,
    End,
}

fn fields() -> Fields {
    ["start", "end"].into_iter().map(|name| Field::new(name, TIMESTAMP, true)).collect()
}

pub fn data_type() -> DataType {
    DataType::Struct(fields())
}

pub fn is_window(value: &Typed) -> bool {
    value.data_type == data_type()
}

pub fn from_bounds(start: Typed, end: Typed) -> Built {
    Call::new(CONSTRUCTOR, [start, end]).kernel(data_type(), |arguments| {
        let (start, end) = (arguments.array(0)?, arguments.array(1)?);
        let nulls = NullBuffer::union(start.nulls(), end.nulls());
        Ok(Arc::new(StructArray::try_new(fields(), vec![start.clone(), end.clone()], nulls)?))
    })
}

/// Marks `window` as one of those that `grouping` makes of a time with `event_time`.
pub fn made_by(mut window: Typed, grouping: Grouping, event_time: EventTime) -> Typed {
    window.origin =
        (event_time != EventTime::No).then_some(Origin { bound: None, grouping, event_time });
    window.with_event_time(event_time)
}

pub fn bound(window: &Typed, bound: Bound) -> Built {
    let built_here = window.expression.downcast_ref::<Kernel>().filter(|k| k.syntax == CONSTRUCTOR);
    let mut value = match built_here {
        Some(kernel) => {
            let mut value = window.clone().timeless();
            value.expression = kernel.arguments[bound as usize].clone();
            value.data_type = TIMESTAMP;
            value
        }
        None => structure::child(window, &fields(), bound as usize)?,
    };
    value.origin = matches!(window.event_time, EventTime::Watermarked(_)).then(|| Origin {
        bound: Some(bound),
        grouping: window.origin.map_or(Grouping::Whole, |origin| origin.grouping),
        event_time: window.event_time,
    });
    Ok(value)
}

/// The event time of a window, which is its last microsecond.
pub fn last_instant(window: &Typed) -> Built {
    if !is_window(window) {
        let problem = format!("window_time takes a window, not {}", type_name(&window.data_type));
        return Err(Refusal::new(problem, "use it on the window of a GROUP BY window(…)"));
    }
    Ok(just_before(bound(window, Bound::End)?)?.with_event_time(window.event_time))
}

fn just_before(end: Typed) -> Built {
    Call::new(Syntax::Suffix(" - INTERVAL '1 microsecond'"), [end])
        .map::<Micros, Micros>(|end| end.checked_sub(1))
}

/// The event time that `value` settles, if any: itself, or the last instant of its window.
pub fn event_time_of(value: &Typed) -> Result<Option<Typed>, Refusal> {
    if value.event_time != EventTime::No {
        return if is_window(value) {
            last_instant(value).map(Some)
        } else {
            Ok(Some(value.clone()))
        };
    }
    let Some(Origin { bound: Some(bound), grouping, event_time }) = value.origin else {
        return Ok(None);
    };
    let from_start = Call::new(Syntax::Function("window_time"), [value.clone()]);
    let time = match (bound, grouping) {
        (Bound::End, _) => just_before(value.clone())?,
        (Bound::Start, Grouping::Windows(windows)) => {
            from_start.map::<Micros, Micros>(move |start| {
                start.checked_add(windows.size().as_micros() - 1)
            })?
        }
        (Bound::Start, Grouping::Calendar(calendar)) => {
            from_start.map::<Micros, Micros>(move |start| Some(calendar.window(start).end - 1))?
        }
        (Bound::Start, Grouping::Whole | Grouping::Instant) => return Ok(None),
    };
    Ok(Some(time.with_event_time(event_time)))
}

/// How many microseconds `value` lies after its [event time](event_time_of), if that is fixed.
pub fn lead(value: &Typed) -> Option<i64> {
    match value.origin.and_then(|origin| Some((origin.bound?, origin.grouping))) {
        None => (value.event_time != EventTime::No).then_some(0),
        Some((Bound::End, _)) => Some(1),
        Some((Bound::Start, Grouping::Windows(windows))) => Some(1 - windows.size().as_micros()),
        Some((Bound::Start, _)) => None,
    }
}

/// A session's gap, which is an interval or its text, in microseconds.
pub fn gap_micros(gap: Typed) -> Built {
    if gap.data_type == INTERVAL {
        return Call::new(Syntax::Hidden, [gap])
            .map::<DurationMicrosecondType, Int64Type>(|gap| Some(micros(gap).as_micros()));
    } else if gap.data_type != DataType::Utf8 {
        return Err(Refusal::new(
            format!("a session's gap cannot be of type {}", type_name(&gap.data_type)),
            "give a fixed interval or its text, as in '5 minutes' or n * INTERVAL 1 SECOND",
        ));
    }
    let call = Call::new(Syntax::Function("gap"), [gap]);
    call.or_fail("text that is not a fixed duration").kernel(DataType::Int64, |arguments| {
        // A column of gaps has few spellings.
        let mut known: HashMap<_, _, foldhash::fast::RandomState> = HashMap::default();
        let gaps = arguments.texts(0)?.iter().map(|text| {
            let text = text?;
            *known.entry(text).or_insert_with(|| text.parse().ok().map(Duration::as_micros))
        });
        Ok(Arc::new(gaps.collect::<Int64Array>()))
    })
}
