//! From the syntax of an expression to its typed form.

use std::slice;

use arrow::datatypes::DataType;
use chrono_tz::Tz;
use datafusion_expr::Operator;
use datafusion_sql::sqlparser::ast::{
    AccessExpr, BinaryOperator, CaseWhen, CastKind, Expr, Ident, Spanned, Subscript,
    TrimWhereField, UnaryOperator, Value,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::condition::ordering;
use super::data_type;
use super::error::{Result, SqlError, refuse, unsupported};
use super::grouping::Groups;
use super::ranking::Ranking;
use super::scope::{Scope, path_span};
use crate::sql::expression::arithmetic::{Arithmetic, negate};
use crate::sql::expression::logic::{self, compare};
use crate::sql::expression::types::TIMESTAMP;
use crate::sql::expression::{
    Built, Refusal, Typed, cast, functions, literal, structure, try_cast,
};

/// How deep an expression's syntax may be. Each operator in a chain is a level.
const MAX_DEPTH: usize = 250;

pub struct Binder<'a> {
    pub scope: &'a Scope,
    /// The names given so far in the `SELECT` list.
    pub aliases: Scope,
    /// Whether an alias hides a column of the same name, as in `ORDER BY`.
    pub aliases_first: bool,
    /// If set, expressions are over the groups rather than over the rows in `scope`.
    pub groups: Option<Groups>,
    /// Whether `row_number` may be used, and the one that has been.
    pub may_rank: bool,
    pub ranking: Option<(Ranking, Span)>,
    /// That of times read from text with no offset, if it is not UTC.
    pub zone: Option<Tz>,
    depth: usize,
}

impl<'a> Binder<'a> {
    pub fn new(scope: &'a Scope) -> Self {
        Self {
            scope,
            aliases: Scope::default(),
            aliases_first: false,
            groups: None,
            may_rank: false,
            ranking: None,
            zone: None,
            depth: 0,
        }
    }

    /// Binds a whole expression.
    pub fn bind(&mut self, expr: &Expr) -> Result<Typed> {
        self.operand(expr)?.runnable().map_err(|refusal| SqlError::at(expr.span(), refusal))
    }

    pub fn bind_condition(&mut self, expr: &Expr) -> Result<Typed> {
        logic::condition(self.bind(expr)?).map_err(|refusal| SqlError::at(expr.span(), refusal))
    }

    /// Binds part of an expression, which may lie in a branch that no row takes.
    pub fn operand(&mut self, expr: &Expr) -> Result<Typed> {
        if let Some(key) = self.as_group_key(expr) {
            return Ok(key);
        }
        self.depth += 1;
        let bound = if self.depth > MAX_DEPTH {
            let problem = format!("the expression is over {MAX_DEPTH} operations deep");
            Err(Refusal::new(problem, "use IN for a long list, or compute parts in a view").into())
        } else {
            self.by_form(expr)
        };
        self.depth -= 1;
        bound.map_err(|error| if error.line() == 0 { error.or_at(expr.span()) } else { error })
    }

    pub fn operands<'e>(&mut self, all: impl IntoIterator<Item = &'e Expr>) -> Result<Vec<Typed>> {
        all.into_iter().map(|expr| self.operand(expr)).collect()
    }

    fn as_group_key(&self, expr: &Expr) -> Option<Typed> {
        let groups = self.groups.as_ref().filter(|groups| groups.has_computed_keys())?;
        if path_of(expr).is_some() {
            return None;
        }
        groups.key_for(&Self { depth: self.depth, ..Self::new(self.scope) }.operand(expr).ok()?)
    }

    fn by_form(&mut self, expr: &Expr) -> Result<Typed> {
        let truth = |value: bool| Typed::constant(value);
        let built = match expr {
            Expr::Identifier(name) => return self.column(slice::from_ref(name)),
            Expr::CompoundIdentifier(path) => return self.column(path),
            Expr::CompoundFieldAccess { root, access_chain } => {
                return self.access(root, access_chain);
            }
            Expr::Nested(inner) => return self.operand(inner),
            Expr::Function(function) => return self.function(function),
            Expr::Case { operand, conditions, else_result, .. } => {
                return self.case(operand.as_deref(), conditions, else_result.as_deref());
            }
            Expr::Value(value) => constant(&value.value),
            Expr::TypedString(typed) => {
                cast(constant(&typed.value.value)?, &data_type::resolve(&typed.data_type)?)
            }
            Expr::Interval(interval) => match self.operand(&interval.value)?.as_text() {
                Some(text) => literal::interval(text),
                None => {
                    Err(Refusal::new("an interval must be a constant", "write n * INTERVAL 1 DAY"))
                }
            },
            Expr::Cast { kind, expr, data_type, format: None } => {
                let (value, target) = (self.operand(expr)?, data_type::resolve(data_type)?);
                self.cast(value, &target, *kind == CastKind::TryCast)
            }
            Expr::UnaryOp { op, expr } => return self.unary(*op, expr),
            Expr::BinaryOp {
                left,
                op: op @ (BinaryOperator::Eq | BinaryOperator::Spaceship | BinaryOperator::NotEq),
                right,
            } if let Expr::Tuple(members) = &**left => {
                let is_equal = self.is_among(members, slice::from_ref(&**right))?;
                negated_if(*op == BinaryOperator::NotEq, is_equal)
            }
            Expr::InList { expr, list, negated } if let Expr::Tuple(members) = &**expr => {
                negated_if(*negated, self.is_among(members, list)?)
            }
            Expr::BinaryOp { left, op, right } => {
                binary(self.operand(left)?, op, self.operand(right)?)
            }
            Expr::IsNull(value) | Expr::IsUnknown(value) => logic::is_null(self.operand(value)?),
            Expr::IsNotNull(value) | Expr::IsNotUnknown(value) => {
                logic::is_not_null(self.operand(value)?)
            }
            Expr::IsTrue(value) => distinct(self.operand(value)?, truth(true), false),
            Expr::IsFalse(value) => distinct(self.operand(value)?, truth(false), false),
            Expr::IsNotTrue(value) => distinct(self.operand(value)?, truth(true), true),
            Expr::IsNotFalse(value) => distinct(self.operand(value)?, truth(false), true),
            Expr::IsDistinctFrom(a, b) => distinct(self.operand(a)?, self.operand(b)?, true),
            Expr::IsNotDistinctFrom(a, b) => distinct(self.operand(a)?, self.operand(b)?, false),
            Expr::InList { expr, list, negated } => negated_if(
                *negated,
                logic::is_in(self.operands([&**expr].into_iter().chain(list))?)?,
            ),
            Expr::Between { expr, negated, low, high } => {
                let value = self.operand(expr)?;
                let above = compare(value.clone(), Operator::GtEq, self.operand(low)?)?;
                let below = compare(value, Operator::LtEq, self.operand(high)?)?;
                negated_if(*negated, logic::and(above, below)?)
            }
            _ => return self.keyword_function(expr),
        };
        Ok(built?)
    }

    /// `(a, b) IN ((1, 2), …)`. Spark compares these as structs, in which NULL equals NULL.
    fn is_among(&mut self, members: &[Expr], tuples: &[Expr]) -> Result<Typed> {
        let values = self.operands(members)?;
        let matches = tuples.iter().map(|tuple| match tuple {
            Expr::Tuple(others) if others.len() == values.len() => {
                let pairs = values.iter().cloned().zip(self.operands(others)?);
                let same = pairs.map(|(value, other)| distinct(value, other, false));
                Ok(balanced(&same.collect::<Result<Vec<_>, _>>()?, logic::and)?)
            }
            _ => refuse(
                tuple.span(),
                format!("this is compared with {} values in parentheses", values.len()),
                "give it as many, as in (a, b) IN ((1, 2), (3, 4))",
            ),
        });
        Ok(balanced(&matches.collect::<Result<Vec<_>>>()?, logic::or)?)
    }

    /// A `CAST` that the job spells out.
    pub fn cast(&self, value: Typed, target: &DataType, is_lenient: bool) -> Built {
        if *target == TIMESTAMP {
            self.call(if is_lenient { "try_to_timestamp" } else { "to_timestamp" }, vec![value])
        } else if is_lenient {
            try_cast(value, target)
        } else {
            cast(value, target)
        }
    }

    pub fn call(&self, name: &str, arguments: Vec<Typed>) -> Built {
        let local = self.zone.and_then(|zone| functions::read_local_time(name, &arguments, zone));
        local.unwrap_or_else(|| functions::call(name, arguments))
    }

    /// The functions that have a syntax of their own.
    fn keyword_function(&mut self, form: &Expr) -> Result<Typed> {
        let (name, arguments, negated): (_, Vec<&Expr>, _) = match form {
            Expr::Like { negated, any: false, expr, pattern, escape_char }
            | Expr::ILike { negated, any: false, expr, pattern, escape_char } => {
                let name = if matches!(form, Expr::Like { .. }) { "like" } else { "ilike" };
                (
                    name,
                    [&**expr, pattern].into_iter().chain(escape_char.as_deref()).collect(),
                    *negated,
                )
            }
            Expr::RLike { negated, expr, pattern, .. } => ("rlike", vec![expr, pattern], *negated),
            Expr::Position { expr, r#in } => ("position", vec![expr, r#in], false),
            Expr::Substring { expr, substring_from: Some(from), substring_for, .. } => {
                let length = substring_for.as_deref();
                ("substring", [&**expr, from].into_iter().chain(length).collect(), false)
            }
            Expr::Trim { trim_where, trim_what, expr, trim_characters } => {
                let name = match trim_where {
                    Some(TrimWhereField::Leading) => "ltrim",
                    Some(TrimWhereField::Trailing) => "rtrim",
                    Some(TrimWhereField::Both) | None => "trim",
                };
                let arguments = trim_what.as_deref().into_iter().chain([&**expr]);
                (name, arguments.chain(trim_characters.iter().flatten()).collect(), false)
            }
            Expr::Extract { field, expr, .. } => {
                let field = Typed::constant(field.to_string().trim_matches('\''));
                return Ok(functions::call("date_part", vec![field, self.operand(expr)?])?);
            }
            Expr::Subquery(_) | Expr::InSubquery { .. } | Expr::Exists { .. } => {
                return unsupported(form.span(), "a subquery in an expression", "put it in FROM");
            }
            _ => return unsupported(form.span(), "this form of expression", SEE_REFERENCE),
        };
        Ok(negated_if(negated, functions::call(name, self.operands(arguments)?)?)?)
    }

    fn column(&self, path: &[Ident]) -> Result<Typed> {
        let as_column = || match &self.groups {
            Some(groups) => groups.column(self.scope, path),
            None => self.scope.resolve(path),
        };
        let (value, fields) = match self.aliases_first {
            true => self.aliases.find(path)?.map_or_else(as_column, Ok)?,
            false => as_column().or_else(|error| self.aliases.find(path)?.ok_or(error))?,
        };
        let field = |value: Typed, name: &Ident| structure::field(&value, &name.value);
        fields.iter().try_fold(value, field).map_err(|r| SqlError::at(path_span(path), r))
    }

    fn access(&mut self, root: &Expr, chain: &[AccessExpr]) -> Result<Typed> {
        let as_name = |access: &AccessExpr| match access {
            AccessExpr::Dot(Expr::Identifier(name)) => Some(name.clone()),
            _ => None,
        };
        let (mut value, chain) = match path_of(root) {
            Some(head) => {
                let names: Vec<_> = chain.iter().map_while(as_name).collect();
                (self.column(&[head, &names].concat())?, &chain[names.len()..])
            }
            None => (self.operand(root)?, chain),
        };
        for access in chain {
            value = match (access, as_name(access)) {
                (_, Some(name)) => structure::field(&value, &name.value)?,
                (AccessExpr::Subscript(Subscript::Index { index }), _) => {
                    functions::call("[]", vec![value, self.operand(index)?])?
                }
                _ => return unsupported(root.span(), "this form of access", SEE_REFERENCE),
            };
        }
        Ok(value)
    }

    fn unary(&mut self, operator: UnaryOperator, operand: &Expr) -> Result<Typed> {
        Ok(match (operator, operand) {
            (UnaryOperator::Minus, Expr::Value(v)) if matches!(v.value, Value::Number(..)) => {
                literal::number(&format!("-{v}"))?
            }
            (UnaryOperator::Minus, _) => negate(self.operand(operand)?)?,
            (UnaryOperator::BitwiseNot, _) => functions::call("~", vec![self.operand(operand)?])?,
            (UnaryOperator::Plus, _) => self.operand(operand)?,
            (UnaryOperator::Not | UnaryOperator::BangNot, _) => logic::not(self.operand(operand)?)?,
            _ => {
                return unsupported(
                    operand.span(),
                    &format!("the operator {operator}"),
                    SEE_REFERENCE,
                );
            }
        })
    }

    fn case(
        &mut self,
        subject: Option<&Expr>,
        branches: &[CaseWhen],
        otherwise: Option<&Expr>,
    ) -> Result<Typed> {
        let subject = subject.map(|subject| self.operand(subject)).transpose()?;
        let mut bound = Vec::new();
        for CaseWhen { condition, result } in branches {
            let mut when = self.operand(condition)?;
            if let Some(subject) = &subject {
                when = compare(subject.clone(), Operator::Eq, when)?;
            }
            bound.push((when, self.operand(result)?));
        }
        let otherwise = otherwise.map(|otherwise| self.operand(otherwise)).transpose()?;
        Ok(logic::case(bound, otherwise.unwrap_or(Typed::null()))?)
    }
}

pub const SEE_REFERENCE: &str = "docs/sql.md lists what is supported";

/// The names in `a` or `a.b.c`.
pub fn path_of(expr: &Expr) -> Option<&[Ident]> {
    match expr {
        Expr::Identifier(name) => Some(slice::from_ref(name)),
        Expr::CompoundIdentifier(path) => Some(path),
        _ => None,
    }
}

fn constant(value: &Value) -> Built {
    match value {
        Value::Number(digits, _) => literal::number(digits),
        Value::SingleQuotedString(text) => Ok(Typed::constant(text.as_str())),
        Value::Boolean(truth) => Ok(Typed::constant(*truth)),
        Value::Null => Ok(Typed::null()),
        _ => Err(Refusal::new(format!("the literal {value} is not supported"), SEE_REFERENCE)),
    }
}

fn binary(left: Typed, operator: &BinaryOperator, right: Typed) -> Built {
    match operator {
        BinaryOperator::Plus => Arithmetic::Add.apply(left, right),
        BinaryOperator::Minus => Arithmetic::Subtract.apply(left, right),
        BinaryOperator::Multiply => Arithmetic::Multiply.apply(left, right),
        BinaryOperator::Divide => Arithmetic::Divide.apply(left, right),
        BinaryOperator::Modulo => Arithmetic::Remainder.apply(left, right),
        BinaryOperator::MyIntegerDivide => Arithmetic::Quotient.apply(left, right),
        _ if let Some(operator) = ordering(operator) => compare(left, operator, right),
        BinaryOperator::NotEq => compare(left, Operator::NotEq, right),
        BinaryOperator::Spaceship => distinct(left, right, false),
        BinaryOperator::And => logic::and(left, right),
        BinaryOperator::Or => logic::or(left, right),
        BinaryOperator::StringConcat => functions::call("concat", vec![left, right]),
        BinaryOperator::BitwiseAnd | BinaryOperator::BitwiseOr | BinaryOperator::BitwiseXor => {
            functions::call(&operator.to_string(), vec![left, right])
        }
        _ => Err(Refusal::new(format!("the operator {operator} is not supported"), SEE_REFERENCE)),
    }
}

fn distinct(left: Typed, right: Typed, wanted: bool) -> Built {
    let operator = if wanted { Operator::IsDistinctFrom } else { Operator::IsNotDistinctFrom };
    compare(left, operator, right)
}

/// Connects conditions in a shallow tree, so that a long list needs no deep stack.
fn balanced(conditions: &[Typed], connect: fn(Typed, Typed) -> Built) -> Built {
    match conditions.split_at(conditions.len() / 2) {
        (_, []) => Ok(Typed::constant(false)),
        ([], [only]) => Ok(only.clone()),
        (first, second) => connect(balanced(first, connect)?, balanced(second, connect)?),
    }
}

fn negated_if(negated: bool, condition: Typed) -> Built {
    if negated { logic::not(condition) } else { Ok(condition) }
}
