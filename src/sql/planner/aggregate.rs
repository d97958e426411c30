//! Aggregate functions: their names, arguments and result types.

use std::ops::ControlFlow;

use arrow::datatypes::DataType::{self, Decimal128, Float64, Int64};
use datafusion_common::ScalarValue;
use datafusion_sql::sqlparser::ast::{Expr, Visit, visit_expressions};

use super::function::name_of;
use crate::sql::expression::functions::Parameter;
use crate::sql::expression::types::{bounded_decimal, is_storable, is_time};
use crate::sql::expression::{Built, Refusal, Typed, cast, logic, structure, to_sql, type_name};
use crate::sql::plan::AggregateFunction::{self, *};

const FUNCTIONS: [(&str, AggregateFunction); 14] = [
    ("count count_if", Count),
    ("approx_count_distinct", ApproxCountDistinct),
    ("percentile_approx approx_percentile", Percentile { fraction: 0.0 }),
    ("collect_set", CollectSet),
    ("sum", Sum),
    ("avg mean", Avg),
    ("min bool_and every", Min),
    ("max bool_or any some", Max),
    ("min_by", MinBy),
    ("max_by", MaxBy),
    ("stddev std stddev_samp", Spread { sample: true, root: true }),
    ("stddev_pop", Spread { sample: false, root: true }),
    ("variance var_samp", Spread { sample: true, root: false }),
    ("var_pop", Spread { sample: false, root: false }),
];

pub fn names() -> impl Iterator<Item = &'static str> {
    FUNCTIONS.iter().flat_map(|(names, _)| names.split(' '))
}

pub fn is_aggregate(name: &str) -> bool {
    names().any(|known| known == name)
}

pub fn contains_aggregate(syntax: &impl Visit) -> bool {
    let search = visit_expressions(syntax, |expr| match expr {
        Expr::Function(call) if call.over.is_none() && is_aggregate(&name_of(call)) => {
            ControlFlow::Break(())
        }
        _ => ControlFlow::Continue(()),
    });
    search.is_break()
}

/// An aggregate over the rows of a group.
pub struct BoundAggregate {
    pub function: AggregateFunction,
    pub arguments: Vec<Typed>,
    pub filter: Option<Typed>,
    pub result: DataType,
    /// As `explain` names its column.
    pub label: String,
}

impl BoundAggregate {
    pub fn new(
        name: &str,
        is_distinct: bool,
        mut arguments: Vec<Typed>,
        mut filter: Option<Typed>,
    ) -> Result<Self, Refusal> {
        let entry = FUNCTIONS.iter().find(|(names, _)| names.split(' ').any(|known| known == name));
        let mut function = entry.map_or(Count, |(_, function)| *function);
        if is_distinct && function == Count {
            function = CountDistinct;
        }
        let label = label(name, function, &arguments, filter.as_ref());
        let (arities, wanted) = match function {
            Count if name == "count" => (0..=usize::MAX, "any number"),
            CountDistinct => (1..=usize::MAX, "1 or more"),
            MinBy | MaxBy => (2..=2, "2"),
            ApproxCountDistinct => (1..=2, "1 or 2"),
            Percentile { .. } => (2..=3, "2 or 3"),
            _ => (1..=1, "1"),
        };
        if !arities.contains(&arguments.len()) {
            let problem =
                format!("{name} is given the wrong number of arguments, {}", arguments.len());
            return Err(Refusal::new(problem, format!("it takes {wanted}")));
        }
        if let Percentile { fraction } = &mut function {
            *fraction = fraction_of(arguments[1].clone(), name)?;
        }
        if matches!(function, Percentile { .. } | ApproxCountDistinct) {
            // The accuracy is fixed, whatever is asked for.
            arguments.truncate(1);
        }
        if name == "count_if" {
            let condition = logic::condition(arguments.remove(0))?;
            filter = Some(filter.into_iter().try_fold(condition, |a, b| logic::and(b, a))?);
        } else if function == Count {
            arguments.retain(|value| value.as_constant().is_none_or(|constant| constant.is_null()));
        }
        let arguments = arguments.into_iter().map(|value| match function {
            Sum | Avg => summable(value, name),
            Spread { .. } => Parameter::Double.convert(value, name),
            Min | Max if name != "min" && name != "max" => logic::condition(value),
            Percentile { .. } if !is_time(&value.data_type) => {
                Parameter::Number.convert(value, name)
            }
            Count if !is_storable(&value.data_type) => logic::case(
                vec![(logic::is_not_null(value)?, Typed::constant(true))],
                Typed::null(),
            ),
            _ => storable(value, &format!("an argument of {name}")),
        });
        let arguments = arguments.map(|value| guarded(value?, filter.as_ref()));
        let arguments: Vec<_> = arguments.collect::<Result<_, _>>()?;
        let result = match (function, arguments.first().map(|first| &first.data_type)) {
            (Count | CountDistinct | ApproxCountDistinct, _) | (_, None) => Int64,
            (CollectSet, Some(given)) => DataType::new_list(given.clone(), true),
            (Sum, Some(&Decimal128(p, s))) => bounded_decimal(i32::from(p) + 10, s.into()),
            (Avg, Some(&Decimal128(p, s))) => bounded_decimal(i32::from(p) + 4, i32::from(s) + 4),
            (Avg, _) => Float64,
            (_, Some(given)) => given.clone(),
        };
        Ok(Self { function, arguments, filter, result, label })
    }

    pub fn is_same(&self, other: &Self) -> bool {
        (self.function, &self.arguments, &self.filter)
            == (other.function, &other.arguments, &other.filter)
    }
}

fn label(
    name: &str,
    function: AggregateFunction,
    arguments: &[Typed],
    filter: Option<&Typed>,
) -> String {
    let arguments: Vec<_> = arguments.iter().map(|value| to_sql(&value.expression)).collect();
    let arguments = if arguments.is_empty() { "*".to_owned() } else { arguments.join(", ") };
    let filter = filter.map(|filter| format!(" FILTER (WHERE {})", to_sql(&filter.expression)));
    let distinct = if function == CountDistinct { "DISTINCT " } else { "" };
    format!("{name}({distinct}{arguments}){}", filter.unwrap_or_default())
}

fn fraction_of(value: Typed, name: &str) -> Result<f64, Refusal> {
    match Parameter::Double.convert(value, name)?.as_constant() {
        Some(&ScalarValue::Float64(Some(fraction))) if (0.0..=1.0).contains(&fraction) => {
            Ok(fraction)
        }
        _ => Err(Refusal::new(
            format!("{name} needs a constant fraction from 0 to 1"),
            format!("write {name}(x, 0.95), once for each fraction"),
        )),
    }
}

/// An argument must not fail on a row that its `FILTER` leaves out.
fn guarded(value: Typed, filter: Option<&Typed>) -> Built {
    match filter.filter(|_| value.fallible) {
        Some(filter) => logic::case(vec![(filter.clone(), value)], Typed::null()),
        None => Ok(value),
    }
}

fn summable(value: Typed, name: &str) -> Built {
    if let DataType::Duration(_) = value.data_type {
        return storable(value, &format!("an argument of {name}"));
    }
    let value = Parameter::Number.convert(value, name)?;
    match value.data_type {
        Decimal128(..) => Ok(value),
        ref whole if whole.is_integer() => cast(value, &Int64),
        _ => cast(value, &Float64),
    }
}

/// The parts of a struct, or else `value` itself, as state holds them.
pub fn storable_parts(value: &Typed, role: &str) -> Result<Vec<Typed>, Refusal> {
    structure::parts(value)?.into_iter().map(|part| storable(part, role)).collect()
}

/// State holds no nested values or intervals. `role` says what `value` is used as.
pub fn storable(value: Typed, role: &str) -> Built {
    match &value.data_type {
        DataType::Null => cast(value, &DataType::Utf8),
        data_type if is_storable(data_type) => Ok(value),
        other => Err(Refusal::new(
            format!("{role} cannot be of type {}", type_name(other)),
            match other {
                DataType::Struct(_) => "use its fields, as in window.start",
                DataType::Map(..) => "look up a key with ['key'], or use explode",
                _ => super::FLATTEN,
            },
        )),
    }
}
