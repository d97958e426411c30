//! The scalar functions, by name. Only those listed here exist, and each has Spark's meaning.

pub(super) mod calendar;
mod collection;
mod conditional;
mod datetime;
mod json;
mod matching;
mod math;
mod text;

use arrow::datatypes::DataType;

pub use self::datetime::read_local_time;
use super::call::Call;
use super::print::Syntax;
use super::types::{TIMESTAMP, is_storable, is_time};
use super::{Built, Refusal, Typed, cast, type_name};

/// Its names, separated by spaces; what it takes; and how to build it from converted arguments.
type Function = (&'static str, &'static [Parameter], fn(Call) -> Built);

const FAMILIES: [&[Function]; 7] = [
    collection::FUNCTIONS,
    conditional::FUNCTIONS,
    datetime::FUNCTIONS,
    json::FUNCTIONS,
    matching::FUNCTIONS,
    math::FUNCTIONS,
    text::FUNCTIONS,
];

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Parameter {
    Any,
    Text,
    Int,
    BigInt,
    Double,
    /// Keeps its own numeric type.
    Number,
    Date,
    Time,
    List,
    Map,
    /// An array or a map.
    Collection,
    /// Not a parameter: those after it may be left out.
    Optional,
    /// Not a parameter: the one before it may be given many times.
    Repeated,
}

impl Parameter {
    /// Applies the conversion that Spark makes without being asked, or refuses on behalf of `name`.
    pub fn convert(self, value: Typed, name: &str) -> Built {
        let given = value.data_type.clone();
        let untyped = matches!(given, DataType::Null | DataType::Utf8);
        let (target, accepted, wanted) = match self {
            Self::Any | Self::Optional | Self::Repeated => return Ok(value),
            Self::Number if given.is_numeric() => return Ok(value),
            Self::List | Self::Collection if matches!(given, DataType::List(_)) => {
                return Ok(value);
            }
            Self::Map | Self::Collection if matches!(given, DataType::Map(..)) => return Ok(value),
            Self::Map => (DataType::Null, false, "a map"),
            Self::Collection => (DataType::Null, false, "an array or a map"),
            Self::List => (DataType::Null, false, "an array"),
            Self::Text => (DataType::Utf8, untyped || is_storable(&given), "a string"),
            Self::Int => (DataType::Int32, untyped || given.is_numeric(), "a whole number"),
            Self::BigInt => (DataType::Int64, untyped || given.is_numeric(), "a whole number"),
            Self::Double | Self::Number => {
                (DataType::Float64, untyped || given.is_numeric(), "a number")
            }
            Self::Date => (DataType::Date32, untyped || is_time(&given), "a date"),
            Self::Time => (TIMESTAMP, untyped || is_time(&given), "a timestamp"),
        };
        if accepted {
            return cast(value, &target);
        }
        Err(Refusal::new(
            format!("{name} needs {wanted} where it is given {}", type_name(&given)),
            match self {
                Self::Date | Self::Time => "timestamp_seconds and timestamp_millis convert numbers",
                Self::List | Self::Collection => "split makes an array from a string",
                Self::Map => "declare the column as a MAP<STRING, …>",
                _ => "convert it with CAST",
            },
        ))
    }
}

fn entries() -> impl Iterator<Item = (&'static str, &'static Function)> {
    let functions = FAMILIES.into_iter().flatten();
    functions.flat_map(|function| function.0.split(' ').map(move |name| (name, function)))
}

pub fn names() -> impl Iterator<Item = &'static str> {
    entries().map(|(name, _)| name)
}

/// Calls the function with this lower-case name. A name may have an entry for each arity.
pub fn call(name: &str, arguments: Vec<Typed>) -> Built {
    let mut arities = Vec::new();
    for (name, (_, signature, build)) in entries().filter(|(known, _)| *known == name) {
        let is_marker = |p: &Parameter| matches!(p, Parameter::Optional | Parameter::Repeated);
        let parameters: Vec<_> = signature.iter().copied().filter(|p| !is_marker(p)).collect();
        let fewest = signature.iter().take_while(|p| !is_marker(p)).count();
        let unlimited = signature.contains(&Parameter::Repeated);
        if arguments.len() >= fewest && (unlimited || arguments.len() <= parameters.len()) {
            let converted = arguments.into_iter().enumerate().map(|(position, argument)| {
                parameters[position.min(parameters.len() - 1)].convert(argument, name)
            });
            let arguments: Vec<_> = converted.collect::<Result<_, _>>()?;
            return build(Call::new(Syntax::Function(name), arguments));
        }
        arities.extend((fewest..=parameters.len()).map(|count| count.to_string()));
        arities.extend(unlimited.then(|| "more".to_owned()));
    }
    Err(Refusal::new(
        format!("{name} is given the wrong number of arguments, {}", arguments.len()),
        format!("it takes {}", arities.join(" or ")),
    ))
}
