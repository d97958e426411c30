//! The parts of a `WHERE`, `ON` or `QUALIFY`, each of which must hold.

use datafusion_expr::Operator;
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Spanned};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, SqlError};
use super::relation::Relation;
use super::scalar::Binder;
use crate::sql::expression::{Built, Typed, logic};

/// `<=>`.
pub const NULL_SAFE: Operator = Operator::IsNotDistinctFrom;

#[derive(Clone)]
pub struct Condition {
    pub whole: Typed,
    /// If it is one of `=`, `<`, `<=`, `>`, `>=` and `<=>`.
    pub comparison: Option<(Typed, Operator, Typed)>,
    pub span: Span,
}

impl Condition {
    pub fn comparing(left: Typed, operator: Operator, right: Typed, span: Span) -> Result<Self> {
        let whole = logic::compare(left.clone(), operator, right.clone()).and_then(Typed::runnable);
        let whole = whole.map_err(|refusal| SqlError::at(span, refusal))?;
        Ok(Self { whole, comparison: Some((left, operator, right)), span })
    }

    /// The same, with `change` applied to each of its values.
    pub fn map(&self, change: impl Fn(&Typed) -> Built) -> Result<Self> {
        let comparison = match &self.comparison {
            Some((left, operator, right)) => Some((change(left)?, *operator, change(right)?)),
            None => None,
        };
        Ok(Self { whole: change(&self.whole)?, comparison, span: self.span })
    }

    /// Keeps the rows for which it holds. A limit on a `row_number` also limits its state.
    pub fn apply(self, mut input: Relation) -> Result<Relation> {
        if let Some((column, limit)) = self.upper_limit() {
            input = super::ranking::limited(&input, column, limit)?.unwrap_or(input);
        }
        input.filter(self.whole).map_err(|error| error.or_at(self.span))
    }

    /// A column, and the greatest whole number that this lets it be.
    fn upper_limit(&self) -> Option<(usize, i64)> {
        let (left, operator, right) = self.comparison.as_ref()?;
        let (column, operator, limit) = match left.as_integer() {
            Some(limit) => (right, operator.swap()?, limit),
            None => (left, *operator, right.as_integer()?),
        };
        match operator {
            Operator::Eq | Operator::LtEq => Some((column.as_column()?, limit)),
            Operator::Lt => Some((column.as_column()?, limit.saturating_sub(1))),
            _ => None,
        }
    }
}

impl Binder<'_> {
    /// The parts of `a AND b AND c`, in order.
    pub fn conditions(&mut self, written: Option<&Expr>) -> Result<Vec<Condition>> {
        let (mut pending, mut parts) = (Vec::from_iter(written), Vec::new());
        while let Some(part) = pending.pop() {
            match part {
                Expr::Nested(inner) => pending.push(inner),
                Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                    pending.extend([&**right, left]);
                }
                Expr::Between { expr, negated: false, low, high } => {
                    parts.push(self.comparison(expr, Operator::GtEq, low, part)?);
                    parts.push(self.comparison(expr, Operator::LtEq, high, part)?);
                }
                // Spark compares these as structs, in which NULL equals NULL.
                Expr::BinaryOp {
                    left,
                    op: BinaryOperator::Eq | BinaryOperator::Spaceship,
                    right,
                } if let (Expr::Tuple(lefts), Expr::Tuple(rights)) = (&**left, &**right)
                    && lefts.len() == rights.len() =>
                {
                    for (left, right) in lefts.iter().zip(rights) {
                        parts.push(self.comparison(left, NULL_SAFE, right, part)?);
                    }
                }
                Expr::BinaryOp { left, .. } if matches!(**left, Expr::Tuple(_)) => {
                    parts.push(self.opaque(part)?);
                }
                Expr::BinaryOp { left, op, right } if let Some(operator) = ordering(op) => {
                    parts.push(self.comparison(left, operator, right, part)?);
                }
                Expr::BinaryOp { left, op: BinaryOperator::Spaceship, right }
                | Expr::IsNotDistinctFrom(left, right) => {
                    parts.push(self.comparison(left, NULL_SAFE, right, part)?);
                }
                _ => parts.push(self.opaque(part)?),
            }
        }
        Ok(parts)
    }

    fn opaque(&mut self, part: &Expr) -> Result<Condition> {
        Ok(Condition { whole: self.bind_condition(part)?, comparison: None, span: part.span() })
    }

    fn comparison(
        &mut self,
        left: &Expr,
        operator: Operator,
        right: &Expr,
        whole: &Expr,
    ) -> Result<Condition> {
        Condition::comparing(self.bind(left)?, operator, self.bind(right)?, whole.span())
    }
}

pub fn ordering(operator: &BinaryOperator) -> Option<Operator> {
    Some(match operator {
        BinaryOperator::Eq => Operator::Eq,
        BinaryOperator::Lt => Operator::Lt,
        BinaryOperator::LtEq => Operator::LtEq,
        BinaryOperator::Gt => Operator::Gt,
        BinaryOperator::GtEq => Operator::GtEq,
        _ => return None,
    })
}
