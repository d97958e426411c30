//! The names that Spark gives to result columns that have no alias.

use datafusion_sql::sqlparser::ast::{AccessExpr, BinaryOperator, Expr, Value};

use super::function::{arguments_of, is_distinct, name_of};
use super::scalar::path_of;

pub fn default_name(expr: &Expr) -> String {
    match expr {
        Expr::Nested(inner) => default_name(inner),
        Expr::Cast { expr: inner, .. } if path_of(inner).is_some() => default_name(inner),
        Expr::CompoundIdentifier(path) => path[path.len() - 1].value.clone(),
        Expr::CompoundFieldAccess { access_chain, .. } => match access_chain.last() {
            Some(AccessExpr::Dot(field)) => default_name(field),
            _ => expr.to_string(),
        },
        _ => spelled(expr),
    }
}

fn spelled(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::Nested(inner) => spelled(inner),
        Expr::Value(value) => match &value.value {
            Value::SingleQuotedString(text) => text.clone(),
            other => other.to_string(),
        },
        Expr::BinaryOp { left, op: BinaryOperator::StringConcat, right } => {
            format!("concat({}, {})", spelled(left), spelled(right))
        }
        Expr::BinaryOp { left, op, right } => {
            format!("({} {op} {})", spelled(left), spelled(right))
        }
        Expr::UnaryOp { op, expr } if !matches!(**expr, Expr::Value(_)) => {
            format!("({op} {})", spelled(expr))
        }
        Expr::IsNull(_) | Expr::IsNotNull(_) | Expr::InList { .. } => format!("({expr})"),
        Expr::Substring { .. } | Expr::Trim { .. } | Expr::Extract { .. } => {
            let text = expr.to_string();
            let (name, arguments) = text.split_at(text.find('(').unwrap_or(0));
            name.to_lowercase() + arguments
        }
        Expr::Function(function) => {
            let arguments = arguments_of(function).unwrap_or_default().into_iter().map(spelled);
            let arguments = arguments.collect::<Vec<_>>().join(", ");
            let filter =
                function.filter.as_ref().map(|f| format!(" FILTER (WHERE {})", spelled(f)));
            let call = match name_of(function).as_str() {
                "window" | "calendar_window" => "window".to_owned(),
                "session_window" => "session_window".to_owned(),
                name if is_distinct(function) => format!("{name}(DISTINCT {arguments})"),
                "count" if arguments.is_empty() => "count(1)".to_owned(),
                name => format!("{name}({arguments})"),
            };
            call + &filter.unwrap_or_default()
        }
        _ => expr.to_string(),
    }
}
