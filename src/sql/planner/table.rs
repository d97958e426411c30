//! A table's columns and watermark.

use arrow::datatypes::{DataType, Field};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Spanned};

use super::error::{Result, SqlError, refuse, suggest, unsupported};
use super::relation::Output;
use super::scalar::Binder;
use super::scope::Scope;
use super::statement::{Element, TableDefinition};
use super::{data_type, is_named, options};
use crate::sql::expression::types::{TIMESTAMP, is_storable};
use crate::sql::expression::{EventTime, Typed, type_name};
use crate::sql::plan::{TableOptions, Watermark};
use crate::time::{Duration, micros};

pub const WATERMARK_EXAMPLE: &str = "WATERMARK FOR t AS t - INTERVAL '10 minutes'";

pub struct DeclaredTable {
    pub name: String,
    pub options: TableOptions,
    pub stored: Vec<Field>,
    /// Every column in order, computed from `stored` and then the file's name.
    pub columns: Vec<Output>,
    pub watermark: Option<Watermark>,
}

impl DeclaredTable {
    /// `delay` replaces the declared one.
    pub fn bind(definition: &TableDefinition, delay: Option<Duration>) -> Result<Self> {
        let TableDefinition { name, elements, options } = definition;
        let options = options::resolve(options)?;
        let stored = stored_fields(elements)?;
        if stored.is_empty() {
            let advice = "declare the columns to read, as in (t TIMESTAMP, word STRING)";
            return unsupported(name.span, "a table with no columns", advice);
        }
        let columns = bind_columns(elements, &stored)?;
        let mut table =
            Self { name: name.value.clone(), options, stored, columns, watermark: None };
        for element in elements {
            if let Element::Watermark(column, rule) = element {
                table.set_watermark(column, rule, delay)?;
            }
        }
        Ok(table)
    }

    fn set_watermark(&mut self, name: &Ident, rule: &Expr, delay: Option<Duration>) -> Result<()> {
        if self.watermark.is_some() {
            return refuse(name.span, "a table can have only one watermark", "keep one");
        }
        let Some(column) = self.columns.iter().position(|c| is_named(name, &c.name)) else {
            let known: Vec<_> = self.columns.iter().map(|column| column.name.as_str()).collect();
            let advice = suggest(&name.value, &known, "columns");
            return refuse(name.span, format!("there is no column {name}"), advice);
        };
        let time = &mut self.columns[column].value;
        if time.data_type != TIMESTAMP {
            return refuse(
                name.span,
                format!(
                    "a watermark needs a TIMESTAMP, but {name} is {}",
                    type_name(&time.data_type)
                ),
                format!(
                    "declare it TIMESTAMP, with a timestamp_format if need be, or compute one, as \
                     in event_time AS timestamp_millis({name})"
                ),
            );
        }
        let delay = delay.unwrap_or(declared_delay(name, rule)?);
        time.event_time = EventTime::Watermarked(delay);
        self.watermark = Some(Watermark { follows_wall_clock: false, column, delay });
        Ok(())
    }
}

fn stored_fields(elements: &[Element]) -> Result<Vec<Field>> {
    let mut fields = Vec::new();
    let mut names = std::collections::HashSet::new();
    for element in elements {
        if let Element::Stored(name, _) | Element::Computed(name, _) = element
            && !names.insert(name.value.to_lowercase())
        {
            return refuse(name.span, format!("{name} is declared twice"), "choose another name");
        }
        if let Element::Stored(name, written) = element {
            let data_type = data_type::resolve(written).map_err(|r| SqlError::at(name.span, r))?;
            fields.push(Field::new(&name.value, data_type, true));
        }
    }
    Ok(fields)
}

fn bind_columns(elements: &[Element], stored: &[Field]) -> Result<Vec<Output>> {
    let input = |position, name: &str, data_type: &DataType| {
        Typed::column(position, name, data_type.clone(), EventTime::No)
    };
    let mut scope = Scope::default();
    for (position, field) in stored.iter().enumerate() {
        scope.add(None, field.name(), input(position, field.name(), field.data_type()));
    }
    let file_name = input(stored.len(), "_metadata.file_name", &DataType::Utf8);
    scope.add_hidden("_metadata", "file_name", file_name);
    let mut columns = Vec::new();
    for element in elements {
        let (name, value) = match element {
            Element::Stored(name, _) => (name, scope.resolve(std::slice::from_ref(name))?.0),
            Element::Computed(name, formula) => {
                let value = Binder::new(&scope).bind(formula)?;
                if !is_storable(&value.data_type) {
                    let feature = format!("a column of type {}", type_name(&value.data_type));
                    return unsupported(name.span, &feature, "compute it in a view, or CAST it");
                }
                scope.add(None, &name.value, value.clone());
                (name, value)
            }
            Element::Watermark(..) => continue,
        };
        columns.push(Output { name: name.value.clone(), span: name.span, value });
    }
    Ok(columns)
}

fn declared_delay(column: &Ident, rule: &Expr) -> Result<Duration> {
    let is_column = |side: &Expr| matches!(side, Expr::Identifier(n) if is_named(n, &column.value));
    let delay = match rule {
        Expr::Nested(inner) => return declared_delay(column, inner),
        Expr::BinaryOp { left, op: BinaryOperator::Minus, right } if is_column(left) => {
            Binder::new(&Scope::default()).bind(right)?.as_interval()
        }
        _ => is_column(rule).then_some(0),
    };
    let advice = format!("write WATERMARK FOR {column} AS {column} - INTERVAL '10 minutes'");
    match delay {
        Some(delay) if delay >= 0 => Ok(micros(delay)),
        Some(_) => refuse(rule.span(), "a watermark's delay must not be negative", advice),
        None => refuse(column.span, "a watermark is its column minus a fixed interval", advice),
    }
}
