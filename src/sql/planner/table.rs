//! A table's columns and watermark.

use arrow::datatypes::{DataType, Field};
use datafusion_sql::sqlparser::ast::{BinaryOperator, Expr, Ident, Spanned};

use super::error::{Result, SqlError, refuse, suggest, unsupported};
use super::relation::{NOW, Output, Relation, now};
use super::scalar::Binder;
use super::scope::Scope;
use super::statement::Element;
use super::{Infer, data_type, is_named};
use crate::sql::expression::types::{TIMESTAMP, is_column_type};
use crate::sql::expression::{EventTime, Typed, type_name};
use crate::sql::plan::{TableOptions, Watermark};
use crate::time::{Duration, micros};

pub const WATERMARK_EXAMPLE: &str = "WATERMARK FOR t AS t - INTERVAL '10 minutes'";

pub struct DeclaredTable {
    pub name: String,
    pub options: TableOptions,
    pub stored: Vec<Field>,
    /// Every column in order, computed from `stored`, then the file's name, and the current time.
    columns: Vec<Output>,
    pub watermark: Option<Watermark>,
}

impl DeclaredTable {
    /// `delay` replaces the declared one.
    pub fn bind(
        name: &Ident,
        elements: &[Element],
        mut options: TableOptions,
        delay: Option<Duration>,
        infer: &Infer,
    ) -> Result<Self> {
        let mut stored = stored_fields(elements)?;
        options.is_inferred = stored.is_empty();
        if options.is_inferred {
            stored = infer(&name.value, &options).or_else(|cause| {
                let problem = format!("the columns of {name} cannot be inferred: {cause}");
                refuse(name.span, problem, "check its path, or declare them in CREATE TABLE")
            })?;
        }
        let columns = bind_columns(name, elements, &stored, &options)?;
        let mut table =
            Self { name: name.value.clone(), options, stored, columns, watermark: None };
        for element in elements {
            if let Element::Watermark(column, rule) = element {
                table.set_watermark(column, rule, delay)?;
            }
        }
        Ok(table)
    }

    /// What a scan can give: the columns, with the file's name for each that needs the current time.
    pub fn scanned(&self) -> Vec<Output> {
        let scanned = self.columns.iter().map(|column| match column.value.uses(NOW) {
            true => Output::unnamed(file_name(&self.stored), column.span),
            false => column.clone(),
        });
        scanned.collect()
    }

    /// Its rows, given that it is the job's table number `table`.
    pub fn rows(&self, table: usize) -> Result<Relation> {
        let scanned = self.scanned();
        let scan = Relation::scan(table, &scanned, self.options.is_static)?;
        if !self.columns.iter().any(|column| column.value.uses(NOW)) {
            return Ok(scan);
        }
        let place = |input| scanned.iter().position(|c| c.value.as_column() == Some(input));
        let columns = self.columns.iter().zip(scan.outputs()).map(|(column, as_scanned)| {
            if !column.value.uses(NOW) {
                return Ok(as_scanned);
            }
            let value = column.value.renumbered(|input| place(input).unwrap_or(NOW))?;
            Ok(Output { value, ..column.clone() })
        });
        let columns = columns.collect::<Result<_>>()?;
        scan.project(columns)
    }

    fn set_watermark(&mut self, name: &Ident, rule: &Expr, delay: Option<Duration>) -> Result<()> {
        if self.watermark.is_some() {
            return refuse(name.span, "a table can have only one watermark", "keep one");
        } else if self.options.is_static {
            let advice = "remove it, or remove static = true";
            return refuse(name.span, "a static table cannot have a watermark", advice);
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
        let follows_wall_clock = time.uses(NOW);
        if follows_wall_clock && *time != now() {
            let problem =
                "a watermark can follow the current time, but not something computed from it";
            return refuse(name.span, problem, format!("declare {name} AS current_timestamp()"));
        }
        let delay = delay.unwrap_or(declared_delay(name, rule)?);
        time.event_time = EventTime::Watermarked(delay);
        self.watermark = Some(Watermark { follows_wall_clock, column, delay });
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

fn file_name(stored: &[Field]) -> Typed {
    Typed::column(stored.len(), "_metadata.file_name", DataType::Utf8, EventTime::No)
}

fn bind_columns(
    table: &Ident,
    elements: &[Element],
    stored: &[Field],
    options: &TableOptions,
) -> Result<Vec<Output>> {
    let (mut scope, mut columns) = (Scope::default(), Vec::new());
    for (position, field) in stored.iter().enumerate() {
        let value = Typed::column(position, field.name(), field.data_type().clone(), EventTime::No);
        scope.add(None, field.name(), value.clone());
        if options.is_inferred {
            columns.push(Output { name: field.name().clone(), span: table.span, value });
        }
    }
    scope.add_hidden("_metadata", "file_name", file_name(stored));
    for element in elements {
        let (name, value) = match element {
            Element::Stored(name, _) => (name, scope.resolve(std::slice::from_ref(name))?.0),
            Element::Computed(name, formula) => {
                if stored.iter().any(|field| is_named(name, field.name())) {
                    let problem = format!("the input already has a column {name}");
                    return refuse(name.span, problem, "choose another name");
                }
                let mut binder = Binder::new(&scope);
                binder.zone = options.time_format.zone();
                let value = binder.bind(formula)?;
                if !is_column_type(&value.data_type) {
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
