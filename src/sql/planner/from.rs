//! The `FROM` clause.

use datafusion_sql::sqlparser::ast::{
    Expr, FunctionArg, Ident, JoinConstraint, JoinOperator, Select, Spanned, TableAlias,
    TableFactor, TableWithJoins,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse, suggest, unsupported};
use super::function::positional;
use super::join_tree::JoinTree;
use super::relation::Relation;
use super::scalar::Binder;
use super::scope::Scope;
use super::{Planner, deduplicate, explode, is_named};

const WITHIN_WATERMARK: &str = "drop_duplicates_within_watermark";
const FORMS: &str = "FROM takes a table, a view, a subquery or \
                     drop_duplicates_within_watermark(table, column, …)";

impl Planner {
    /// The rows that a `SELECT` reads and its `WHERE` keeps, and the names that they bring into scope.
    pub fn filtered_rows(&mut self, select: &Select) -> Result<(Relation, Scope)> {
        let Some((first, others)) = select.from.split_first() else {
            return refuse(select.select_token.0.span, "this SELECT has no FROM", FORMS);
        };
        let mut joined = self.joined(first, 0)?;
        for other in others {
            let right = self.joined(other, joined.0.columns.end)?;
            let operator = JoinOperator::CrossJoin(JoinConstraint::None);
            joined = JoinTree::join([joined, right], &operator, other.relation.span())?;
        }
        let (mut tree, mut scope) = joined;
        // `WHERE` may name the columns of lateral views, which are added only after the joins.
        let (mut width, mut explosions) = (tree.columns.end, Vec::new());
        for view in &select.lateral_views {
            explosions.push(explode::lateral_view(view, width, &mut scope)?);
            width += 1;
        }
        let mut remaining = Vec::new();
        for condition in Binder::new(&scope).conditions(select.selection.as_ref())? {
            if !tree.absorb(&condition)? {
                remaining.push(condition);
            }
        }
        let rows = explosions.into_iter().try_fold(tree.build()?, |rows, step| step.apply(rows))?;
        scope.follow(&rows);
        Ok((remaining.into_iter().try_fold(rows, |rows, condition| condition.apply(rows))?, scope))
    }

    /// `first` is the position of its first column among those of the whole `FROM`.
    fn joined(&mut self, written: &TableWithJoins, first: usize) -> Result<(JoinTree, Scope)> {
        let mut joined = self.factor(&written.relation, first)?;
        for join in &written.joins {
            let right = self.factor(&join.relation, joined.0.columns.end)?;
            joined = JoinTree::join([joined, right], &join.join_operator, join.relation.span())?;
        }
        Ok(joined)
    }

    fn factor(&mut self, factor: &TableFactor, first: usize) -> Result<(JoinTree, Scope)> {
        let (relation, name, alias) = match factor {
            TableFactor::Table { name, alias, args, sample: None, version: None, .. } => {
                let Some(name) =
                    name.0.first().and_then(|part| part.as_ident()).filter(|_| name.0.len() == 1)
                else {
                    return refuse(name.span(), format!("there is no table {name}"), FORMS);
                };
                match args {
                    None => (self.named(name)?, Some(name), alias),
                    Some(call) if is_named(name, WITHIN_WATERMARK) => {
                        (self.within_watermark(&call.args, name.span)?, None, alias)
                    }
                    Some(_) => {
                        return refuse(
                            name.span,
                            format!("there is no table function {name}"),
                            FORMS,
                        );
                    }
                }
            }
            TableFactor::Derived { lateral: false, subquery, alias, sample: None } => {
                (self.query(subquery)?, None, alias)
            }
            TableFactor::NestedJoin { table_with_joins, alias: None } => {
                return self.joined(table_with_joins, first);
            }
            _ => return unsupported(factor.span(), "this form of FROM", FORMS),
        };
        let relation = relation.renamed(&alias.as_ref().map(column_names).unwrap_or_default())?;
        let qualifier = alias.as_ref().map(|alias| &alias.name).or(name);
        let scope = Scope::of(&relation, qualifier.map(|name| name.value.as_str()), first);
        Ok((JoinTree::leaf(relation, first)?, scope))
    }

    fn named(&self, name: &Ident) -> Result<Relation> {
        if let Some((_, relation)) = self.named.iter().rfind(|(known, _)| is_named(name, known)) {
            return Ok(relation.clone());
        }
        let known: Vec<_> = self.named.iter().map(|(name, _)| name.as_str()).collect();
        let advice = match known[..] {
            [] => "declare it first, with CREATE TABLE".to_owned(),
            _ => suggest(&name.value, &known, "tables and views so far"),
        };
        refuse(name.span, format!("there is no table or view {name}"), advice)
    }

    fn within_watermark(&mut self, arguments: &[FunctionArg], span: Span) -> Result<Relation> {
        let arguments = positional(arguments, span)?;
        let (input, qualifier) = match arguments.first() {
            Some(Expr::Identifier(name)) => (self.named(name)?, Some(name.value.as_str())),
            Some(Expr::Subquery(query)) => (self.query(query)?, None),
            _ => {
                return refuse(
                    span,
                    format!("{WITHIN_WATERMARK} takes a table or view first"),
                    FORMS,
                );
            }
        };
        let scope = Scope::of(&input, qualifier, 0);
        let keys = arguments[1..].iter().map(|written| {
            let key = Binder::new(&scope).bind(written)?;
            if key.as_constant().is_some() {
                let advice = "name the column without quotes";
                return refuse(
                    written.span(),
                    "with a constant key, all rows are duplicates",
                    advice,
                );
            }
            Ok(key)
        });
        deduplicate::within_watermark(input, keys.collect::<Result<_>>()?, span)
    }
}

pub fn column_names(alias: &TableAlias) -> Vec<Ident> {
    alias.columns.iter().map(|column| column.name.clone()).collect()
}
