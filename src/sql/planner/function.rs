//! Calls: of scalar functions, of aggregates, and of `window`.

use datafusion_sql::sqlparser::ast::{
    DuplicateTreatment, Expr, Function, FunctionArg, FunctionArgExpr, FunctionArguments, Spanned,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::aggregate::{self, BoundAggregate};
use super::data_type;
use super::error::{Result, refuse, unsupported};
use super::grouping::WindowCall;
use super::scalar::{Binder, SEE_REFERENCE};
use crate::sql::expression::{Typed, cast, closest, functions};

/// With three arguments, these take a bare unit first, as in `timestampdiff(HOUR, a, b)`.
const TAKE_A_UNIT: [&str; 6] =
    ["timestampdiff", "timestampadd", "datediff", "date_diff", "dateadd", "date_add"];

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
    if list.duplicate_treatment == Some(DuplicateTreatment::Distinct) {
        let advice = "aggregate over a view that has SELECT DISTINCT";
        return unsupported(function.span(), "DISTINCT in an aggregate", advice);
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
            return unsupported(span, "OVER", "aggregate with GROUP BY window(t, '10 minutes')");
        }
        refuse_unavailable(&name, span)?;
        let arguments = arguments_of(function)?;
        if aggregate::is_aggregate(&name) {
            return self.aggregate(&name, &arguments, function);
        } else if function.filter.is_some() {
            return refuse(span, format!("{name} is not an aggregate"), "remove its FILTER");
        } else if name == "window" {
            let call = WindowCall::bind(function, self.scope)?;
            return self.groups.as_ref().and_then(|groups| groups.window_for(&call)).map_or_else(
                || refuse(span, "window(…) belongs in GROUP BY", "put the same call there"),
                Ok,
            );
        }
        match (&arguments[..], data_type::named(&name)) {
            ([value], Some(target)) => Ok(cast(self.operand(value)?, &target)?),
            _ if !functions::names().any(|known| known == name) => unknown(&name, span),
            ([Expr::Identifier(unit), a, b], _) if TAKE_A_UNIT.contains(&name.as_str()) => {
                let unit = Typed::constant(unit.value.as_str());
                Ok(functions::call(&name, vec![unit, self.operand(a)?, self.operand(b)?])?)
            }
            _ => Ok(functions::call(&name, self.operands(arguments)?)?),
        }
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
        Ok(groups.add_aggregate(BoundAggregate::new(name, arguments, filter)?))
    }
}

/// The functions of Spark that are knowingly absent.
fn refuse_unavailable(name: &str, span: Span) -> Result<()> {
    let advice = match name {
        "current_timestamp" | "now" | "current_date" | "curdate" | "current_time"
        | "localtimestamp" => {
            "a replay must give the same rows, so use the event time or a TIMESTAMP '…' literal"
        }
        "rand" | "randn" | "random" | "uuid" | "monotonically_increasing_id" => {
            "a replay must give the same rows, so derive the value from the row, as in crc32(id)"
        }
        "session_window" | "calendar_window" => "group by window(t, size [, slide [, offset]])",
        "first" | "last" | "first_value" | "last_value" | "any_value" => {
            "use min_by(x, t) or max_by(x, t), which do not depend on the order of rows"
        }
        "approx_count_distinct" => "count over a view that has SELECT DISTINCT",
        "collect_list" | "collect_set" | "array_agg" | "median" | "percentile"
        | "percentile_approx" | "approx_percentile" | "explode" | "from_json" | "named_struct" => {
            SEE_REFERENCE
        }
        _ => return Ok(()),
    };
    unsupported(span, name, advice)
}

fn unknown<T>(name: &str, span: Span) -> Result<T> {
    let known = functions::names().chain(aggregate::names()).chain(["window"]);
    let advice = match closest(name, known.filter(|name| name.starts_with(char::is_alphabetic))) {
        Some(closest) => format!("did you mean {closest}?"),
        None => "docs/sql.md lists the functions".to_owned(),
    };
    refuse(span, format!("there is no function {name}"), advice)
}
