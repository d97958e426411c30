//! From the text of a job to its [`Plan`].
//!
//! Statements are parsed, then bound: names are resolved and expressions typed, which gives a tree
//! of [`relation::Relation`]s that knows which columns carry a watermark. [`modes`] checks that the
//! tree can run as a stream, and [`lower`] cuts it down to the columns that the result needs.
//!
//! Binding works on the syntax tree itself, so that every refusal can point at its cause.

mod aggregate;
mod condition;
mod data_type;
mod deduplicate;
mod dialect;
mod error;
mod explode;
mod from;
mod function;
mod grouping;
mod join;
mod join_bounds;
mod join_tree;
mod lower;
mod modes;
mod naming;
mod options;
mod query;
mod ranking;
mod relation;
mod scalar;
mod scope;
mod select;
mod statement;
mod table;
#[cfg(test)]
mod tests;
mod tokens;
mod window_call;

use arrow::datatypes::{DataType, Field};
use datafusion_sql::sqlparser::ast::{Ident, Query};
use datafusion_sql::sqlparser::tokenizer::Span;

pub use error::SqlError;
use error::{Result, refuse};
use relation::Relation;
use statement::{Element, Statement, TableDefinition};
use table::DeclaredTable;

use super::expression::types::is_column_type;
use super::expression::{cast, type_name};
use super::plan::{Plan, PlanSettings, Table, TableOptions};
use crate::runtime::Mode;

/// Enough for the deepest syntax tree that the size limits allow. Only what is used is committed.
const STACK_BYTES: usize = 256 << 20;

/// Gives the stored columns of the table with this name, which declares none, or why it cannot.
pub(crate) type Infer<'a> = dyn Fn(&str, &TableOptions) -> Result<Vec<Field>, String> + Sync + 'a;

pub(crate) fn plan(sql: &str, settings: PlanSettings, infer: &Infer) -> Result<Plan> {
    let sql = sql.trim_start_matches('\u{feff}');
    let planned = std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        match thread.spawn_scoped(scope, || plan_statements(sql, settings, infer)) {
            Ok(thread) => thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)),
            Err(error) => refuse(Span::empty(), "cannot start a thread to plan the job", error),
        }
    });
    planned.map_err(|error| error.within(sql))
}

fn plan_statements(sql: &str, settings: PlanSettings, infer: &Infer) -> Result<Plan> {
    let job = statement::parse(sql)?;
    let mut planner =
        Planner { settings, infer, tables: Vec::new(), named: Vec::new(), excepted: None };
    for statement in &job.definitions {
        planner.define(statement).map_err(|error| error.or_at(statement.name().span))?;
    }
    planner.finish(&job.query, job.query_span).map_err(|error| error.or_at(job.query_span))
}

struct Planner<'a> {
    settings: PlanSettings,
    infer: &'a Infer<'a>,
    tables: Vec<DeclaredTable>,
    /// Tables and views, then the common table expressions in scope. The last of a name counts.
    named: Vec<(String, Relation)>,
    /// Once there has been a `*`, the names that any has left out.
    excepted: Option<Vec<Ident>>,
}

impl Planner<'_> {
    fn define(&mut self, statement: &Statement) -> Result<()> {
        let name = statement.name();
        if self.named.iter().any(|(known, _)| same_name(known, &name.value)) {
            return refuse(name.span, format!("{name} is already defined"), "choose another name");
        }
        let relation = match statement {
            Statement::Table(TableDefinition { name, elements, options }) => {
                self.add_table(name, elements, options::resolve(options)?)?
            }
            Statement::View { columns, query, .. } => self.query(query)?.renamed(columns)?,
        };
        self.named.push((name.value.clone(), relation));
        Ok(())
    }

    fn add_table(
        &mut self,
        name: &Ident,
        elements: &[Element],
        options: TableOptions,
    ) -> Result<Relation> {
        let table = DeclaredTable::bind(name, elements, options, self.settings.delay, self.infer)?;
        let rows = table.rows(self.tables.len())?;
        self.tables.push(table);
        Ok(rows)
    }

    fn finish(mut self, query: &Query, span: Span) -> Result<Plan> {
        let result = self.query(query)?;
        let result = self.printable(result)?;
        let warnings = modes::check(&result, self.settings)?;
        let (root, mut tables) = lower::lower(&result, &self.tables, self.settings.mode)?;
        for table in tables.iter_mut().filter(|table| table.options.is_inferred) {
            table.options.refuses_new_fields = self.is_taken_whole(table);
        }
        let has_watermark = tables.iter().any(|table| table.used && table.watermark.is_some());
        if self.settings.delay.is_some() && !has_watermark {
            return refuse(
                span,
                "--watermark has no delay to replace: no table that the job reads has a watermark",
                format!("add {} to the table", table::WATERMARK_EXAMPLE),
            );
        }
        Ok(Plan { tables, root, mode: self.settings.mode, warnings })
    }

    /// Whether the job has a `*`, and reads every column of `table` that none leaves out.
    fn is_taken_whole(&self, table: &Table) -> bool {
        let Some(excepted) = &self.excepted else { return false };
        table.stored.iter().enumerate().all(|(column, field)| {
            table.read.contains(&column) || excepted.iter().any(|name| is_named(name, field.name()))
        })
    }

    /// Checks that every writer can name and print each column of the result.
    fn printable(&self, result: Relation) -> Result<Relation> {
        let added: &[&str] = match self.settings.mode {
            Mode::Update => &["_batch"],
            Mode::Changelog => &["_batch", "_diff"],
            Mode::Append | Mode::Complete => &[],
        };
        let mut columns = result.outputs();
        for position in 0..columns.len() {
            let (earlier, [column, ..]) = columns.split_at_mut(position) else { continue };
            let (name, span) = (&column.name, column.span);
            if earlier.iter().any(|other| same_name(&other.name, name)) {
                return refuse(span, format!("the result has two columns named {name}"), RENAME);
            } else if added.iter().any(|other| same_name(other, name)) {
                let mode = self.settings.mode;
                return refuse(span, format!("{mode} mode adds a column named {name}"), RENAME);
            } else if column.value.data_type.is_null() {
                let text = cast(column.value.clone(), &DataType::Utf8);
                column.value = text.map_err(|refusal| SqlError::at(span, refusal))?;
            } else if !is_column_type(&column.value.data_type) {
                let data_type = type_name(&column.value.data_type);
                return refuse(span, format!("a result column cannot be an {data_type}"), FLATTEN);
            }
        }
        result.project(columns)
    }
}

const RENAME: &str = "give this one another name with AS";
const FLATTEN: &str =
    "CAST an interval to BIGINT for its seconds; use [0] or array_join on an array";

/// Names are the same in any letter case, quoted or not.
fn same_name(left: &str, right: &str) -> bool {
    let lower = |name| str::chars(name).flat_map(char::to_lowercase);
    lower(left).eq(lower(right))
}

fn is_named(identifier: &Ident, name: &str) -> bool {
    same_name(&identifier.value, name)
}
