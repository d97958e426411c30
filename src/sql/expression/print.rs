//! Compiled expressions as readable SQL, for `explain` and for errors.

use arrow::array::AsArray;
use arrow::datatypes::DataType;
use datafusion_common::ScalarValue;
use datafusion_physical_expr::ScalarFunctionExpr;
use datafusion_physical_expr::expressions::{BinaryExpr, CaseExpr, Column, Literal};

use super::{cast::to_texts, kernel::Kernel, type_name};
use crate::sql::plan::Expression;
use crate::time::micros;

/// How an operation is written.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Syntax {
    Function(&'static str),
    Infix(&'static str),
    Prefix(&'static str),
    /// Written directly after its operand.
    Suffix(&'static str),
    /// `CAST` or `try_cast`.
    Cast(&'static str),
    In,
    /// A struct, then the name of its field as a constant.
    Field,
    /// A step that the user did not write and need not see.
    Hidden,
}

impl Syntax {
    pub fn name(self) -> &'static str {
        match self {
            Self::Function(name)
            | Self::Infix(name)
            | Self::Prefix(name)
            | Self::Suffix(name)
            | Self::Cast(name) => name,
            Self::In => "IN",
            Self::Field => ".",
            Self::Hidden => "",
        }
    }

    pub fn write(self, operands: &[String], result: &DataType) -> String {
        match self {
            Self::Function("[]") => format!("{}[{}]", operands[0], operands[1]),
            Self::Function(name) => format!("{name}({})", operands.join(", ")),
            Self::Infix(operator) => operands.join(&format!(" {operator} ")),
            Self::Prefix(operator) => format!("{operator}{}", operands[0]),
            Self::Suffix(operator) => format!("{}{operator}", operands[0]),
            Self::Cast(name) => format!("{name}({} AS {})", operands[0], type_name(result)),
            Self::In => format!("{} IN ({})", operands[0], operands[1..].join(", ")),
            Self::Field => format!("{}.{}", operands[0], operands[1].trim_matches('\'')),
            Self::Hidden => operands[0].clone(),
        }
    }

    pub fn write_expressions(self, operands: &[Expression], result: &DataType) -> String {
        let write = match self {
            Self::Function(_) | Self::Cast(_) | Self::Hidden => to_sql,
            _ => operand_sql,
        };
        self.write(&operands.iter().map(write).collect::<Vec<_>>(), result)
    }
}

pub fn to_sql(expression: &Expression) -> String {
    if let Some(column) = expression.downcast_ref::<Column>() {
        column.name().to_owned()
    } else if let Some(literal) = expression.downcast_ref::<Literal>() {
        constant_sql(literal.value())
    } else if let Some(binary) = expression.downcast_ref::<BinaryExpr>() {
        format!("{} {} {}", operand_sql(binary.left()), binary.op(), operand_sql(binary.right()))
    } else if let Some(call) = expression.downcast_ref::<ScalarFunctionExpr>() {
        let arguments: Vec<_> = call.args().iter().map(to_sql).collect();
        format!("{}({})", call.name(), arguments.join(", "))
    } else if let Some(case) = expression.downcast_ref::<CaseExpr>() {
        let branches = case.when_then_expr().iter();
        let branches = branches.map(|(when, then)| (to_sql(when), to_sql(then)));
        let branches = branches.map(|(when, then)| format!("WHEN {when} THEN {then} "));
        let otherwise = case.else_expr().map(|value| format!("ELSE {} ", to_sql(value)));
        format!("CASE {}END", branches.chain(otherwise).collect::<String>())
    } else {
        expression.to_string()
    }
}

/// In parentheses if it has an operator of its own.
fn operand_sql(expression: &Expression) -> String {
    let has_operator = match expression.downcast_ref::<Kernel>() {
        Some(kernel) => match kernel.syntax {
            Syntax::Hidden => return operand_sql(&kernel.arguments[0]),
            Syntax::Suffix(suffix) => suffix.starts_with(' '),
            syntax => matches!(syntax, Syntax::Infix(_) | Syntax::Prefix(_) | Syntax::In),
        },
        None => expression.downcast_ref::<BinaryExpr>().is_some(),
    };
    if has_operator { format!("({})", to_sql(expression)) } else { to_sql(expression) }
}

pub fn constant_sql(value: &ScalarValue) -> String {
    let text = || {
        let texts = to_texts(&value.to_array().ok()?).ok()?;
        texts.as_string::<i32>().iter().next()?.map(str::to_owned)
    };
    let text = text().unwrap_or_else(|| value.to_string());
    match value {
        _ if value.is_null() => "NULL".to_owned(),
        ScalarValue::Utf8(_) | ScalarValue::Utf8View(_) => {
            format!("'{}'", text.replace('\\', "\\\\").replace('\'', "\\'"))
        }
        ScalarValue::Date32(_) => format!("DATE '{text}'"),
        ScalarValue::TimestampMicrosecond(..) => format!("TIMESTAMP '{text}'"),
        ScalarValue::DurationMicrosecond(Some(length)) => format!("INTERVAL '{}'", micros(*length)),
        ScalarValue::IntervalYearMonth(Some(months)) => format!("INTERVAL '{months} months'"),
        _ => text,
    }
}
