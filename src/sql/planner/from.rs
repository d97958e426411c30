//! The `FROM` clause.

use datafusion_sql::sqlparser::ast::{
    Expr, FunctionArg, Ident, Select, Spanned, TableAlias, TableFactor,
};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, refuse, suggest, unsupported};
use super::function::positional;
use super::relation::Relation;
use super::scalar::Binder;
use super::scope::Scope;
use super::{Planner, deduplicate, is_named};

const WITHIN_WATERMARK: &str = "drop_duplicates_within_watermark";
const FORMS: &str = "FROM takes a table, a view, a subquery or \
                     drop_duplicates_within_watermark(table, column, …)";

impl Planner {
    /// The rows that a `SELECT` reads, and the names that they bring into scope.
    pub fn from(&mut self, select: &Select) -> Result<(Relation, Scope)> {
        let Some((first, others)) = select.from.split_first() else {
            return refuse(select.select_token.0.span, "this SELECT has no FROM", FORMS);
        };
        let joined = first.joins.iter().map(|join| &join.relation);
        if let Some(second) = joined.chain(others.iter().map(|other| &other.relation)).next() {
            return unsupported(
                second.span(),
                "a join",
                "read one table, or several with UNION ALL",
            );
        }
        self.factor(&first.relation)
    }

    fn factor(&mut self, factor: &TableFactor) -> Result<(Relation, Scope)> {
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
            _ => return unsupported(factor.span(), "this form of FROM", FORMS),
        };
        let relation = relation.renamed(&alias.as_ref().map(column_names).unwrap_or_default())?;
        let qualifier = alias.as_ref().map(|alias| &alias.name).or(name);
        let scope = Scope::of(&relation, qualifier.map(|name| name.value.as_str()));
        Ok((relation, scope))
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
        let scope = Scope::of(&input, qualifier);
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
