//! `explode` and `explode_outer`, in a `SELECT` list or a `LATERAL VIEW`.

use arrow::datatypes::DataType;
use datafusion_sql::sqlparser::ast::{Expr, Ident, LateralView, Spanned};
use datafusion_sql::sqlparser::tokenizer::Span;

use super::error::{Result, SqlError, refuse, unsupported};
use super::function::{arguments_of, name_of};
use super::relation::{Output, Relation, Step};
use super::scalar::Binder;
use super::scope::Scope;
use crate::sql::expression::functions::{self, Parameter};
use crate::sql::expression::{EventTime, Typed, structure};

pub const NAMES: [&str; 2] = ["explode", "explode_outer"];

pub struct Explosion {
    /// An array; of its entries, if a map was given.
    list: Typed,
    is_map: bool,
    outer: bool,
    pub span: Span,
}

impl Explosion {
    /// `None` if `written` is not such a call.
    pub fn bind(written: &Expr, binder: &mut Binder) -> Result<Option<Self>> {
        let Expr::Function(call) = written else { return Ok(None) };
        let (name, span) = (name_of(call), call.name.span());
        if !NAMES.contains(&name.as_str()) || call.over.is_some() || call.filter.is_some() {
            return Ok(None);
        }
        let [argument] = arguments_of(call)?[..] else {
            return refuse(span, format!("{name} takes one argument"), "give an array or a map");
        };
        let given = Parameter::Collection.convert(binder.bind(argument)?, &name);
        let given = given.map_err(|refusal| SqlError::at(argument.span(), refusal))?;
        let is_map = matches!(given.data_type, DataType::Map(..));
        let list = if is_map { functions::call("map_entries", vec![given])? } else { given };
        Ok(Some(Self { list, is_map, outer: name == "explode_outer", span }))
    }

    fn element(&self, position: usize) -> Output {
        let item = match &self.list.data_type {
            DataType::List(item) => item.data_type().clone(),
            other => other.clone(),
        };
        let value = Typed::column(position, "col", item, EventTime::No);
        Output { name: "col".to_owned(), span: self.span, value }
    }

    /// What it gives, once the element is at `position`: `col`, or `key` and `value`, or `names`.
    pub fn outputs(&self, position: usize, names: &[Ident]) -> Result<Vec<Output>> {
        let element = self.element(position);
        let mut outputs = vec![element.clone()];
        if self.is_map {
            let fields = structure::all_fields(&element.value)?.into_iter();
            outputs = fields.map(|(name, value)| Output { name, span: self.span, value }).collect();
        }
        if !names.is_empty() && names.len() != outputs.len() {
            let advice =
                "an array gives one column, and a map two: AS (k, v), or in a LATERAL VIEW AS k, v";
            return refuse(names[0].span, "explode is given the wrong number of names", advice);
        }
        for (output, name) in outputs.iter_mut().zip(names) {
            (output.name, output.span) = (name.value.clone(), name.span);
        }
        Ok(outputs)
    }

    /// Gives the input's columns and then the element.
    pub fn apply(self, input: Relation) -> Result<Relation> {
        let (mut columns, element) = (input.outputs(), self.element(input.columns.len()));
        let list = Output::unnamed(self.list, self.span);
        let input = input.project([&columns[..], &[list]].concat())?;
        columns.push(element);
        Relation::new(Step::Explode { input, outer: self.outer }, &columns)
    }
}

/// Brings the view's columns into `scope`, with its element at `position`.
pub fn lateral_view(view: &LateralView, position: usize, scope: &mut Scope) -> Result<Explosion> {
    let Some(mut explosion) = Explosion::bind(&view.lateral_view, &mut Binder::new(scope))? else {
        let advice = "write LATERAL VIEW explode(items) i AS item";
        return unsupported(view.lateral_view.span(), "this LATERAL VIEW", advice);
    };
    explosion.outer |= view.outer;
    let qualifier = view.lateral_view_name.0[0].as_ident().map(|name| name.value.as_str());
    for output in explosion.outputs(position, &view.lateral_col_alias)? {
        scope.add(qualifier, &output.name, output.value);
    }
    Ok(explosion)
}
