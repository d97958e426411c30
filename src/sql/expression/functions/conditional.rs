//! Functions that choose between values.

use datafusion_common::ScalarValue;
use datafusion_expr::Operator::{Eq, IsNotDistinctFrom};
use datafusion_functions::core;

use super::{Function, Parameter::*};
use crate::sql::expression::call::Call;
use crate::sql::expression::logic::{self, case, coalesce, compare};
use crate::sql::expression::{Built, Typed, window};

pub const FUNCTIONS: &[Function] = &[
    ("coalesce", &[Any, Repeated], |call| coalesce(call.arguments)),
    ("nvl ifnull", &[Any, Any], |call| coalesce(call.arguments)),
    ("zeroifnull", &[Any], |call| coalesce(call.or_default(1, Typed::constant(0)).arguments)),
    ("nullif", &[Any, Any], null_if),
    ("nullifzero", &[Any], |call| null_if(call.or_default(1, Typed::constant(0)))),
    ("if iff", &[Any, Any, Any], |call| {
        let [condition, then, otherwise] = call.operands();
        case(vec![(condition, then)], otherwise)
    }),
    ("nvl2", &[Any, Any, Any], |call| {
        let [value, present, absent] = call.operands();
        case(vec![(logic::is_not_null(value)?, present)], absent)
    }),
    ("nanvl", &[Double, Double], |call| {
        let [value, substitute] = call.operands();
        case(vec![(super::call("isnan", vec![value.clone()])?, substitute)], value)
    }),
    ("equal_null", &[Any, Any], |call| {
        let [left, right] = call.operands();
        compare(left, IsNotDistinctFrom, right)
    }),
    ("isnull", &[Any], |mut call| logic::is_null(call.arguments.remove(0))),
    ("isnotnull", &[Any], |mut call| logic::is_not_null(call.arguments.remove(0))),
    ("greatest", &[Any, Any, Repeated], |call| extreme(call, core::greatest())),
    ("least", &[Any, Any, Repeated], |call| extreme(call, core::least())),
    ("window_time", &[Any], |call| window::last_instant(&call.arguments[0])),
];

fn null_if(call: Call) -> Built {
    let [value, unwanted] = call.operands();
    case(vec![(compare(value.clone(), Eq, unwanted)?, Typed::constant(ScalarValue::Null))], value)
}

fn extreme(mut call: Call, function: std::sync::Arc<datafusion_expr::ScalarUDF>) -> Built {
    call.arguments = logic::all_comparable(call.arguments)?;
    let result = call.type_of(0);
    call.library(function, result)
}
