//! The joins of a `FROM`, held back until `WHERE` has given each the conditions that concern it.

use std::ops::Range;

use datafusion_expr::Operator;
use datafusion_sql::sqlparser::ast::{JoinConstraint, JoinOperator, ObjectName, Spanned};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::condition::Condition;
use super::error::{Result, refuse, unsupported};
use super::join;
use super::relation::{NOW, Relation, check_width};
use super::scalar::Binder;
use super::scope::Scope;
use crate::sql::expression::{Typed, functions};

pub struct JoinTree {
    /// Its place among the columns of the whole `FROM`, by which conditions address them.
    pub columns: Range<usize>,
    shape: Shape,
}

enum Shape {
    Leaf(Relation),
    Join { sides: Box<[JoinTree; 2]>, is_outer: [bool; 2], conditions: Vec<Condition>, span: Span },
}

const INNER: [bool; 2] = [false, false];

impl JoinTree {
    pub fn leaf(relation: Relation, first_column: usize) -> Result<Self> {
        let columns = first_column..first_column + relation.columns.len();
        check_width(columns.end)?;
        Ok(Self { columns, shape: Shape::Leaf(relation) })
    }

    /// Joins two trees, each with the names that it brings into scope.
    pub fn join(
        [(left, mut scope), (right, mut right_scope)]: [(Self, Scope); 2],
        operator: &JoinOperator,
        span: Span,
    ) -> Result<(Self, Scope)> {
        let (is_outer, constraint) = kind(operator, span)?;
        let (mut conditions, mut merged) = (Vec::new(), Scope::default());
        if let JoinConstraint::Using(names) = constraint {
            for name in names {
                let scopes = [&mut scope, &mut right_scope];
                conditions.push(merge(name, scopes, is_outer, &mut merged)?);
            }
        }
        let scope = merged.followed_by(scope).followed_by(right_scope);
        if let JoinConstraint::On(written) = constraint {
            conditions = Binder::new(&scope).conditions(Some(written))?;
        }
        if let Some(condition) = conditions.iter().find(|condition| condition.whole.uses(NOW)) {
            let advice = "compare with the current time in WHERE, or select it in a view";
            return unsupported(condition.span, "the current time in ON", advice);
        }
        let columns = left.columns.start..right.columns.end;
        let (mut sides, mut own) = (Box::new([left, right]), Vec::new());
        for condition in conditions {
            // `ON` removes no row of a side whose unmatched rows come out.
            if !absorb_in(&mut sides, is_outer, &condition)? {
                own.push(condition);
            }
        }
        let tree = Self { columns, shape: Shape::Join { sides, is_outer, conditions: own, span } };
        Ok((tree, scope))
    }

    /// Takes on a condition over its rows as far down as gives the same result, if it can.
    pub fn absorb(&mut self, condition: &Condition) -> Result<bool> {
        if !condition.whole.columns().all(|column| self.columns.contains(&column)) {
            return Ok(false);
        }
        match &mut self.shape {
            // It must not fail on a row that a join would have left out.
            Shape::Leaf(_) if condition.whole.fallible => Ok(false),
            Shape::Leaf(relation) => {
                *relation = relative(condition, self.columns.start)?.apply(relation.clone())?;
                Ok(true)
            }
            Shape::Join { sides, is_outer, conditions, .. } => {
                // `WHERE` also sees the NULLs that stand for a missing partner.
                if absorb_in(sides, [is_outer[1], is_outer[0]], condition)? {
                    return Ok(true);
                }
                conditions.extend((*is_outer == INNER).then(|| condition.clone()));
                Ok(*is_outer == INNER)
            }
        }
    }

    pub fn build(self) -> Result<Relation> {
        match self.shape {
            Shape::Leaf(relation) => Ok(relation),
            Shape::Join { sides, is_outer, conditions, span } => {
                let [left, right] = *sides;
                let conditions = conditions.iter().map(|c| relative(c, self.columns.start));
                let conditions = conditions.collect::<Result<_>>()?;
                join::build([left.build()?, right.build()?], is_outer, conditions, span)
                    .map_err(|error| error.or_at(span))
            }
        }
    }
}

fn absorb_in(
    sides: &mut [JoinTree; 2],
    is_barred: [bool; 2],
    condition: &Condition,
) -> Result<bool> {
    for (side, is_barred) in sides.iter_mut().zip(is_barred) {
        if !is_barred && side.absorb(condition)? {
            return Ok(true);
        }
    }
    Ok(false)
}

fn relative(condition: &Condition, first_column: usize) -> Result<Condition> {
    condition.map(|value| value.renumbered(|column| column - first_column))
}

/// For each side, whether its rows come out even with no partner.
fn kind(operator: &JoinOperator, span: Span) -> Result<([bool; 2], &JoinConstraint)> {
    use JoinOperator::*;
    let (is_outer, constraint) = match operator {
        Join(constraint) | Inner(constraint) | CrossJoin(constraint) => (INNER, constraint),
        Left(constraint) | LeftOuter(constraint) => ([true, false], constraint),
        Right(constraint) | RightOuter(constraint) => ([false, true], constraint),
        FullOuter(constraint) => ([true, true], constraint),
        _ => {
            let advice = "use JOIN, or LEFT, RIGHT or FULL JOIN; LEFT JOIN … WHERE key IS NULL \
                          gives the rows with no partner";
            return unsupported(span, "this kind of join", advice);
        }
    };
    if *constraint == JoinConstraint::Natural {
        return unsupported(span, "NATURAL JOIN", "name the columns with USING (…)");
    }
    Ok((is_outer, constraint))
}

/// Makes one column, in `merged`, of the two that `USING` names, and gives their equality.
fn merge(
    written: &ObjectName,
    scopes: [&mut Scope; 2],
    is_outer: [bool; 2],
    merged: &mut Scope,
) -> Result<Condition> {
    let Some(name) = written.0[0].as_ident().filter(|_| written.0.len() == 1) else {
        return refuse(written.span(), "USING takes plain column names", "use ON");
    };
    let [left, right] = scopes.map(|scope| scope.hide(name));
    let (left, right): (Typed, Typed) = (left?, right?);
    let condition = Condition::comparing(left.clone(), Operator::Eq, right.clone(), name.span)?;
    let value = match is_outer {
        [true, true] => {
            let either = functions::call("coalesce", vec![left.clone(), right.clone()])?;
            if left.origin == right.origin { either.timed_like(&left) } else { either }
        }
        [false, true] => right,
        _ => left,
    };
    merged.add(None, &name.value, value);
    Ok(condition)
}
