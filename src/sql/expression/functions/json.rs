//! Values out of JSON text.

use std::collections::HashMap;

use arrow::array::StringArray;
use arrow::datatypes::DataType::Utf8;
use serde_json::value::RawValue;

use super::{Function, Parameter::Text};
use crate::sql::expression::Refusal;

pub const FUNCTIONS: &[Function] = &[("get_json_object", &[Text, Text], |call| {
    let path = call.constant_text(1)?;
    let steps = parse_path(path).ok_or_else(|| {
        let advice = "write a path of fields and indexes, such as '$.items[0].name'";
        Refusal::new(format!("the JSON path '{path}' is not supported"), advice)
    })?;
    call.map_text::<_, StringArray>(Utf8, move |json| follow(json, &steps))
})];

enum Step {
    Field(String),
    Index(usize),
}

fn parse_path(path: &str) -> Option<Vec<Step>> {
    let mut rest = path.strip_prefix('$').filter(|rest| !rest.contains('*'))?;
    let mut steps = Vec::new();
    while !rest.is_empty() {
        let (step, after) = if let Some(quoted) = rest.strip_prefix("['") {
            quoted.split_once("']").map(|(name, after)| (Step::Field(name.to_owned()), after))?
        } else if let Some(bracketed) = rest.strip_prefix('[') {
            let (index, after) = bracketed.split_once(']')?;
            (Step::Index(index.parse().ok()?), after)
        } else {
            let dotted = rest.strip_prefix('.')?;
            let (name, after) = dotted.split_at(dotted.find(['.', '[']).unwrap_or(dotted.len()));
            (Step::Field(name.to_owned()), after)
        };
        steps.push(step);
        rest = after;
    }
    Some(steps)
}

/// A string comes without its quotes, and any other value as it was written.
fn follow(json: &str, steps: &[Step]) -> Option<String> {
    let mut value: &RawValue = serde_json::from_str(json).ok()?;
    for step in steps {
        value = match step {
            Step::Field(name) => {
                *serde_json::from_str::<HashMap<String, &RawValue>>(value.get()).ok()?.get(name)?
            }
            Step::Index(index) => {
                *serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(*index)?
            }
        };
    }
    serde_json::from_str(value.get()).unwrap_or_else(|_| Some(value.get().to_owned()))
}
