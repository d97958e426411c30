//! The `FROM` clause.

use datafusion_sql::sqlparser::ast::{
    Expr, FunctionArg, Ident, JoinConstraint, JoinOperator, Select, Spanned, TableAlias,
    TableFactor, TableWithJoins,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, SqlError, refuse, unsupported};
use super::function::positional;
use super::join_tree::JoinTree;
use super::relation::Relation;
use super::scalar::Binder;
use super::scope::Scope;
use super::{Planner, deduplicate, explode, is_named};
use crate::sql::expression::closest;
use crate::sql::plan::TableOptions;

const WITHIN_WATERMARK: &str = "drop_duplicates_within_watermark";
const FORMS: &str = "FROM takes a table, a view, a 'path', a subquery or \
                     drop_duplicates_within_watermark(table, column, …)";

impl Planner<'_> {
    /// The rows that a `SELECT` reads and its `WHERE` keeps, and the names that they bring into scope.
    pub fn filtered_rows(&mut self, select: &Select) -> Result<(Relation, Scope)> {
        let Some((first, others)) = select.from.split_first() else {
            return refuse(select.select_token.0.span, "this SELECT has no FROM", FORMS);
        };
        // The parser gives a path in quotes no place.
        let located = |error: SqlError| error.or_at(select.select_token.0.span);
        let mut joined = self.joined(first, 0).map_err(located)?;
        for other in others {
            let right = self.joined(other, joined.0.columns.end).map_err(located)?;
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

    /// A path in quotes, or a name that only the caller knows, is a table with inferred columns.
    fn named(&mut self, name: &Ident) -> Result<Relation> {
        let path = (name.quote_style == Some('\'')).then(|| name.value.clone());
        let is_same =
            |known: &str| if path.is_some() { known == name.value } else { is_named(name, known) };
        if let Some((_, relation)) = self.named.iter().rfind(|(known, _)| is_same(known)) {
            return Ok(relation.clone());
        } else if let Some(table) = self.tables.iter().position(|table| is_same(&table.name)) {
            return self.tables[table].rows(table);
        }
        let is_path = path.is_some();
        let inferred = self.add_table(name, &[], TableOptions { path, ..TableOptions::default() });
        inferred.or_else(|error| {
            let known = self.named.iter().map(|(name, _)| name.as_str());
            let problem = format!("there is no table or view {name}");
            match closest(&name.value, known) {
                _ if is_path => Err(error),
                Some(closest) => refuse(name.span, problem, format!("did you mean {closest}?")),
                None => refuse(
                    name.span,
                    format!("{problem}, and {}", error.message()),
                    format!("declare it with CREATE TABLE, pass --input {name}=PATH, or write FROM 'path'"),
                ),
            }
        })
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
