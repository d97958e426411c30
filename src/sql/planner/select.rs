//! One `SELECT`, from its `WHERE` to its `DISTINCT`.

use datafusion_sql::sqlparser::ast::{
    Distinct, Expr, GroupByExpr, Ident, OrderByExpr, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Spanned, Value, WildcardAdditionalOptions,
};

use super::aggregate::contains_aggregate;
use super::error::{Result, SqlError, refuse, unsupported};
use super::explode::Explosion;
use super::grouping::{Groups, ungrouped};
use super::naming::default_name;
use super::ranking::TOP_N;
use super::relation::{ELEMENT, Output, RANK, RANKED_WINDOW, Relation, check_width};
use super::scalar::{Binder, SEE_REFERENCE};
use super::scope::Scope;
use super::{Planner, deduplicate, is_named};
use crate::sql::expression::{Typed, structure};

/// A `SELECT` just short of its last projection, so that it can be sorted by what that leaves out.
pub struct Selection {
    pub input: Relation,
    pub outputs: Vec<Output>,
    pub sort_keys: Vec<Typed>,
}

impl Planner<'_> {
    pub fn select(&mut self, select: &Select, order: &[OrderByExpr]) -> Result<Selection> {
        let span = select.select_token.0.span;
        refuse_other_clauses(select)?;
        let (mut input, scope) = self.filtered_rows(select)?;
        let mut binder = Binder::new(&scope);
        let keys = group_keys(select, &scope)?;
        if !keys.is_empty() || select.having.is_some() || contains_aggregate(&select.projection) {
            binder.groups = Some(Groups::bind(&keys, &scope, self.settings.mode, span)?);
        }
        let (mut outputs, mut explosion) = (Vec::new(), None);
        binder.may_rank = true;
        binder.rank_first(select)?;
        for item in &select.projection {
            outputs.extend(bind_item(&mut binder, item, &mut explosion)?);
            check_width(outputs.len()).map_err(|error| error.or_at(span))?;
            if let SelectItem::Wildcard(options) | SelectItem::QualifiedWildcard(_, options) = item
            {
                self.excepted.get_or_insert_default().extend(excepted(options).cloned());
            }
        }
        let qualifiers = binder.conditions(select.qualify.as_ref())?;
        binder.may_rank = false;
        let having =
            select.having.as_ref().map(|having| bind_having(&mut binder, having)).transpose()?;

        binder.aliases_first = true;
        let mut references = |written: Vec<&Expr>| -> Result<Vec<Typed>> {
            written.into_iter().map(|expr| bind_reference(&mut binder, expr, &outputs)).collect()
        };
        let mut sort_keys = references(order.iter().map(|key| &key.expr).collect())?;
        let mut distinct_keys = match &select.distinct {
            Some(Distinct::On(_)) if !order.is_empty() => {
                let advice = "the first row read survives; max_by(x, t) picks by an order";
                return unsupported(order[0].expr.span(), "ORDER BY with DISTINCT ON", advice);
            }
            Some(Distinct::On(keys)) => Some(references(keys.iter().collect())?),
            _ => None,
        };

        if let Some(groups) = binder.groups {
            input = groups.finish(input)?;
        }
        if let Some(condition) = having {
            input = input.filter(condition)?;
        }
        let values = outputs.iter_mut().map(|output| &mut output.value);
        let values = values.chain(&mut sort_keys).chain(distinct_keys.iter_mut().flatten());
        match (binder.ranking, explosion) {
            (Some(_), Some(Explosion { span, .. })) => {
                let advice = "explode in a LATERAL VIEW";
                return unsupported(span, "explode beside row_number", advice);
            }
            (Some((ranking, span)), None) => {
                let rows =
                    ranking.apply(input, self.settings.mode, span).map_err(|e| e.or_at(span))?;
                for value in values {
                    *value = rows.resolve(value)?;
                }
                input = rows.relation.clone();
                for condition in qualifiers {
                    input = condition.map(|value| rows.resolve(value))?.apply(input)?;
                }
            }
            (None, _) if let Some(condition) = qualifiers.first() => {
                return refuse(condition.span, "QUALIFY needs a row_number", TOP_N);
            }
            (None, Some(explosion)) => {
                let element = input.columns.len();
                for value in values {
                    *value = value.renumbered(|c| if c == ELEMENT { element } else { c })?;
                }
                input = explosion.apply(input)?;
            }
            (None, None) => {}
        }
        if let Some(keys) = distinct_keys {
            input = deduplicate::distinct_on(input, keys, span)?;
        } else if select.distinct == Some(Distinct::Distinct) {
            input =
                deduplicate::distinct(input.project(outputs.clone())?, self.settings.mode, span)?;
            for (key, written) in sort_keys.iter_mut().zip(order) {
                let Some(position) = outputs.iter().position(|output| output.value == *key) else {
                    let problem = "after DISTINCT, ORDER BY can use only selected columns";
                    return refuse(written.expr.span(), problem, "add it to the SELECT list");
                };
                *key = input.columns[position].value.clone();
            }
            outputs = input.outputs();
        }
        Ok(Selection { input, outputs, sort_keys })
    }
}

fn refuse_other_clauses(select: &Select) -> Result<()> {
    let clauses = [
        (select.into.is_some(), "SELECT INTO"),
        (select.prewhere.is_some(), "PREWHERE"),
        (!select.connect_by.is_empty(), "CONNECT BY"),
        (!select.cluster_by.is_empty(), "CLUSTER BY"),
        (!select.distribute_by.is_empty(), "DISTRIBUTE BY"),
        (!select.sort_by.is_empty(), "SORT BY"),
        (!select.named_window.is_empty(), "a WINDOW clause"),
    ];
    match clauses.iter().find(|(present, _)| *present) {
        Some((_, clause)) => unsupported(select.select_token.0.span, clause, SEE_REFERENCE),
        None => Ok(()),
    }
}

fn bind_having(binder: &mut Binder, written: &Expr) -> Result<Typed> {
    let condition = binder.bind_condition(written)?;
    if [RANK, RANKED_WINDOW, ELEMENT].into_iter().any(|column| condition.uses(column)) {
        let problem = "HAVING comes before row_number and explode";
        return refuse(
            written.span(),
            problem,
            "put this condition in the WHERE of an outer query",
        );
    }
    Ok(condition)
}

fn expression_of(item: &SelectItem) -> Option<(&Expr, Option<&Ident>)> {
    match item {
        SelectItem::UnnamedExpr(expr) => Some((expr, None)),
        SelectItem::ExprWithAlias { expr, alias } => Some((expr, Some(alias))),
        _ => None,
    }
}

/// The expressions of `GROUP BY`, with `ALL`, positions and aliases written out.
fn group_keys<'a>(select: &'a Select, scope: &Scope) -> Result<Vec<&'a Expr>> {
    let items = || select.projection.iter().filter_map(expression_of);
    let resolve = |key: &'a Expr| {
        if let Some(position) = ordinal(key, select.projection.len())? {
            return match select.projection[..=position]
                .iter()
                .map(expression_of)
                .collect::<Option<Vec<_>>>()
            {
                Some(items) => Ok(items[position].0),
                None => refuse(key.span(), "positions cannot be counted past *", "name the column"),
            };
        }
        match key {
            Expr::Identifier(name) if scope.find(std::slice::from_ref(name))?.is_none() => {
                let aliased =
                    items().find(|(_, alias)| alias.is_some_and(|a| is_named(a, &name.value)));
                Ok(aliased.map_or(key, |(expr, _)| expr))
            }
            Expr::Rollup(_) | Expr::Cube(_) | Expr::GroupingSets(_) => {
                unsupported(key.span(), SETS, UNITE)
            }
            _ => Ok(key),
        }
    };
    const SETS: &str = "ROLLUP, CUBE or GROUPING SETS";
    const UNITE: &str = "combine several aggregates with UNION ALL";
    match &select.group_by {
        GroupByExpr::All(modifiers) | GroupByExpr::Expressions(_, modifiers)
            if !modifiers.is_empty() =>
        {
            unsupported(select.select_token.0.span, SETS, UNITE)
        }
        GroupByExpr::All(_) => {
            Ok(items().map(|(expr, _)| expr).filter(|expr| !contains_aggregate(*expr)).collect())
        }
        GroupByExpr::Expressions(keys, _) => keys.iter().map(resolve).collect(),
    }
}

/// The position, from 0, that a whole number names among `count` columns.
fn ordinal(expr: &Expr, count: usize) -> Result<Option<usize>> {
    let Expr::Value(value) = expr else { return Ok(None) };
    let Value::Number(digits, _) = &value.value else { return Ok(None) };
    match digits.parse::<usize>() {
        Ok(position) if (1..=count).contains(&position) => Ok(Some(position - 1)),
        _ => {
            refuse(value.span, format!("there is no column {digits}"), format!("use 1 to {count}"))
        }
    }
}

/// Binds a key of `ORDER BY` or `DISTINCT ON`, which may be a position among `outputs`.
pub fn bind_reference(binder: &mut Binder, expr: &Expr, outputs: &[Output]) -> Result<Typed> {
    match ordinal(expr, outputs.len())? {
        Some(position) => Ok(outputs[position].value.clone()),
        None => binder.bind(expr),
    }
}

fn bind_item(
    binder: &mut Binder,
    item: &SelectItem,
    explosion: &mut Option<Explosion>,
) -> Result<Vec<Output>> {
    let named = match item {
        SelectItem::ExprWithAliases { expr, aliases } => Some((expr, &aliases[..])),
        _ => expression_of(item)
            .map(|(expr, alias)| (expr, alias.map_or(&[][..], std::slice::from_ref))),
    };
    if let Some((expr, names)) = named
        && let Some(found) = Explosion::bind(expr, binder)?
    {
        let (outputs, span) = (found.outputs(ELEMENT, names)?, found.span);
        if explosion.replace(found).is_some() {
            return refuse(
                span,
                "a SELECT list can have only one explode",
                "use a LATERAL VIEW for each",
            );
        }
        outputs
            .iter()
            .for_each(|output| binder.aliases.add(None, &output.name, output.value.clone()));
        return Ok(outputs);
    }
    if let Some((expr, alias)) = expression_of(item) {
        let value = binder.bind(expr)?;
        let name = alias.map_or_else(|| default_name(expr), |alias| alias.value.clone());
        binder.aliases.add(None, &name, value.clone());
        let span = alias.map_or_else(|| expr.span(), |alias| alias.span);
        return Ok(vec![Output { name, span, value }]);
    }
    match item {
        SelectItem::Wildcard(options) => wildcard(binder, None, options),
        SelectItem::QualifiedWildcard(
            SelectItemQualifiedWildcardKind::ObjectName(name),
            options,
        ) => {
            let path: Vec<_> = name.0.iter().filter_map(|part| part.as_ident().cloned()).collect();
            if path.len() == 1 && binder.scope.columns(path.first()).next().is_some() {
                return wildcard(binder, path.first(), options);
            }
            let (value, span) = (binder.bind(&Expr::CompoundIdentifier(path))?, name.span());
            let fields = structure::all_fields(&value).map_err(|r| SqlError::at(span, r))?;
            Ok(fields.into_iter().map(|(name, value)| Output { name, span, value }).collect())
        }
        _ => unsupported(item.span(), "this form of column", SEE_REFERENCE),
    }
}

fn excepted(options: &WildcardAdditionalOptions) -> impl Iterator<Item = &Ident> {
    let lists = options.opt_except.iter();
    lists.flat_map(|list| [&list.first_element].into_iter().chain(&list.additional_elements))
}

fn wildcard(
    binder: &mut Binder,
    qualifier: Option<&Ident>,
    options: &WildcardAdditionalOptions,
) -> Result<Vec<Output>> {
    let (scope, span) = (binder.scope, options.wildcard_token.0.span);
    let except: Vec<_> = excepted(options).collect();
    for name in &except {
        scope.resolve(std::slice::from_ref(*name))?;
    }
    let kept =
        scope.columns(qualifier).filter(|c| !except.iter().any(|name| is_named(name, &c.name)));
    let outputs = kept.map(|column| {
        let value = match &binder.groups {
            Some(groups) => {
                groups.key_for(&column.value).map_or_else(|| ungrouped(&column.name, span), Ok)?
            }
            None => column.value.clone(),
        };
        Ok(Output { name: column.name.clone(), span, value })
    });
    match outputs.collect::<Result<Vec<_>>>()? {
        none if none.is_empty() => refuse(span, "EXCEPT leaves no column", "keep at least one"),
        outputs => Ok(outputs),
    }
}
