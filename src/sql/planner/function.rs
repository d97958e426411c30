//! Calls: of scalar functions, of aggregates, and of `window`.

use arrow::datatypes::DataType;
use datafusion_sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::{self, BoundAggregate};
use super::error::{Result, refuse, unsupported};
use super::ranking::TOP_N;
use super::relation::now;
use super::scalar::{Binder, SEE_REFERENCE};
use super::window_call::{self, WindowCall};
use super::{data_type, explode};
use crate::sql::expression::types::TIMESTAMP;
use crate::sql::expression::{Typed, cast, closest, functions};

/// With three arguments, these take a bare unit first, as in `timestampdiff(HOUR, a, b)`.
const TAKE_A_UNIT: [&str; 6] =
    ["timestampdiff", "timestampadd", "datediff", "date_diff", "dateadd", "date_add"];

/// The names for the time at which the batch began, and the type that each gives it.
const CLOCKS: [(&str, DataType); 5] = [
    ("current_timestamp", TIMESTAMP),
    ("now", TIMESTAMP),
    ("localtimestamp", TIMESTAMP),
    ("current_date", DataType::Date32),
    ("curdate", DataType::Date32),
];

pub fn is_distinct(function: &Function) -> bool {
    matches!(&function.args, FunctionArguments::List(list)
        if list.duplicate_treatment == Some(DuplicateTreatment::Distinct))
}

pub fn name_of(function: &Function) -> String {
    function.name.to_string().replace('`', "").to_ascii_lowercase()
}

/// The plain, positional arguments. `count(*)` has none.
pub fn arguments_of(function: &Function) -> Result<Vec<&Expr>> {
    let list = match &function.args {
        FunctionArguments::None => return Ok(Vec::new()),
        FunctionArguments::List(list) => list,
        FunctionArguments::Subquery(_) => {
            return unsupported(function.span(), "a subquery in an expression", "put it in FROM");
        }
    };
    let ignores_duplicates = ["count", "min", "max", "collect_set"].contains(&&*name_of(function));
    if is_distinct(function) && !ignores_duplicates {
        let advice = "count takes it; otherwise aggregate over a view that has SELECT DISTINCT";
        return unsupported(function.span(), "DISTINCT in this call", advice);
    }
    if !list.clauses.is_empty()
        || !function.within_group.is_empty()
        || function.null_treatment.is_some()
    {
        return unsupported(function.span(), "this clause in a call", "give only the arguments");
    }
    match &list.args[..] {
        [FunctionArg::Unnamed(FunctionArgExpr::Wildcard)] if name_of(function) == "count" => {
            Ok(vec![])
        }
        arguments => positional(arguments, function.span()),
    }
}

pub fn positional(arguments: &[FunctionArg], span: Span) -> Result<Vec<&Expr>> {
    let expressions = arguments.iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(expr),
        _ => unsupported(span, &format!("the argument {argument}"), "give expressions, in order"),
    });
    expressions.collect()
}

impl Binder<'_> {
    pub fn function(&mut self, function: &Function) -> Result<Typed> {
        let name = name_of(function);
        let span = function.name.span();
        if function.over.is_some() {
            return self.rank(function);
        }
        refuse_unavailable(&name, span)?;
        let arguments = arguments_of(function)?;
        if aggregate::is_aggregate(&name) {
            return self.aggregate(&name, &arguments, function);
        } else if function.filter.is_some() {
            return refuse(span, format!("{name} is not an aggregate"), "remove its FILTER");
        } else if window_call::is_window(function) {
            return self.window(function);
        } else if explode::NAMES.contains(&name.as_str()) {
            let advice = "make it a whole column of the SELECT list, or use a LATERAL VIEW";
            return refuse(span, format!("{name} cannot be used here"), advice);
        } else if let Some((_, target)) = CLOCKS.iter().find(|(known, _)| *known == name) {
            return match arguments[..] {
                [] => Ok(cast(now(), target)?),
                _ => refuse(span, format!("{name} takes no arguments"), "remove them"),
            };
        }
        let is_known = functions::names().any(|known| known == name);
        match (&arguments[..], data_type::named(&name)) {
            ([value], Some(target)) if !is_known => {
                let value = self.operand(value)?;
                Ok(self.cast(value, &target, false)?)
            }
            _ if !is_known => unknown(&name, span),
            ([Expr::Identifier(unit), a, b], _) if TAKE_A_UNIT.contains(&name.as_str()) => {
                let unit = Typed::constant(unit.value.as_str());
                Ok(functions::call(&name, vec![unit, self.operand(a)?, self.operand(b)?])?)
            }
            _ => {
                let arguments = self.operands(arguments)?;
                Ok(self.call(&name, arguments)?)
            }
        }
    }

    /// The window of the `GROUP BY` or `PARTITION BY` that has the same call.
    fn window(&self, function: &Function) -> Result<Typed> {
        let call = WindowCall::bind(function, self.scope)?;
        let grouped = self.groups.as_ref().and_then(|groups| groups.window_for(&call));
        let ranked = || self.ranking.as_ref()?.0.window_for(&call);
        grouped.or_else(ranked).map_or_else(
            || {
                let problem =
                    format!("{}(…) belongs in GROUP BY or PARTITION BY", name_of(function));
                refuse(function.name.span(), problem, "put the same call there")
            },
            Ok,
        )
    }

    fn aggregate(&mut self, name: &str, arguments: &[&Expr], function: &Function) -> Result<Typed> {
        let Some(groups) = &mut self.groups else {
            return refuse(
                function.name.span(),
                format!("the aggregate {name} cannot be used here"),
                "use it in SELECT or HAVING; to aggregate an aggregate, put the first in a view",
            );
        };
        let mut rows = Binder::new(self.scope);
        let arguments =
            arguments.iter().map(|argument| rows.bind(argument)).collect::<Result<_>>()?;
        let filter =
            function.filter.as_ref().map(|filter| rows.bind_condition(filter)).transpose()?;
        Ok(groups.add_aggregate(BoundAggregate::new(
            name,
            is_distinct(function),
            arguments,
            filter,
        )?))
    }
}

/// The functions of Spark that are knowingly absent.
fn refuse_unavailable(name: &str, span: Span) -> Result<()> {
    let advice = match name {
        "rand" | "randn" | "random" | "uuid" | "monotonically_increasing_id" => {
            "a replay must give the same rows, so derive the value from the row, as in crc32(id)"
        }
        "first" | "last" | "first_value" | "last_value" | "any_value" => {
            "use min_by(x, t) or max_by(x, t), which do not depend on the order of rows"
        }
        "md5" | "hash" => "use sha2(x, 256) or xxhash64(x)",
        "collect_list" | "array_agg" => {
            "use collect_set, which does not depend on the order of rows"
        }
        "median" | "percentile" => "use percentile_approx(x, 0.5)",
        "from_json" => "declare the column as a STRUCT, or use get_json_object",
        "row_number" => return refuse(span, "row_number needs OVER", TOP_N),
        "posexplode" | "inline" | "named_struct" | "current_time" => SEE_REFERENCE,
        _ => return Ok(()),
    };
    unsupported(span, name, advice)
}

fn unknown<T>(name: &str, span: Span) -> Result<T> {
    let known = functions::names().chain(aggregate::names()).chain(window_call::NAMES);
    let known = known.chain(explode::NAMES).chain(CLOCKS.map(|(name, _)| name));
    let advice = match closest(name, known.filter(|name| name.starts_with(char::is_alphabetic))) {
        Some(closest) => format!("did you mean {closest}?"),
        None => "docs/sql.md lists the functions".to_owned(),
    };
    refuse(span, format!("there is no function {name}"), advice)
}
