//! A planned SQL job, ready to explain or run.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::dataflow::{ResultOutput, Shelf, TableSource, render};
use super::explain::{ExplainRow, explain};
use super::plan::{Plan, PlanSettings};
use super::{Format, SqlError, planner};
use crate::io::Destination;
use crate::runtime::{Error, Job, Mode, Summary};

/// A job file that has been checked and planned, with the settings that it will run under.
pub struct SqlJob {
    plan: Plan,
    job: Job,
    base: PathBuf,
    /// By table, the path that replaces its own.
    inputs: Vec<Option<PathBuf>>,
    batch_column: Option<String>,
}

impl SqlJob {
    /// Plans `sql` to run in `mode` with the settings of `job`. No file is touched.
    pub fn plan(sql: &str, mode: Mode, mut job: Job) -> Result<Self, SqlError> {
        job.sql = Some((sql.to_owned(), mode));
        let settings =
            PlanSettings { mode, delay: job.replaced_delay(), keep_open: job.keeps_open() };
        let plan = planner::plan(sql, settings)?;
        Ok(Self {
            inputs: vec![None; plan.tables.len()],
            plan,
            job,
            base: PathBuf::new(),
            batch_column: None,
        })
    }

    /// Sets the folder that the tables' paths start from. The default is the working folder.
    pub fn relative_to(self, folder: impl Into<PathBuf>) -> Self {
        Self { base: folder.into(), ..self }
    }

    /// Replaces a table's path by one that starts from the working folder.
    pub fn input(mut self, table: &str, path: impl Into<PathBuf>) -> Result<Self, Error> {
        let names: Vec<&str> = self.plan.tables.iter().map(|table| &*table.name).collect();
        let Some(index) = names.iter().position(|name| name.to_lowercase() == table.to_lowercase())
        else {
            return Err(Error::Refused(format!(
                "the job has no table {table}; it has {}",
                names.join(", ")
            )));
        };
        if self.inputs[index].replace(path.into()).is_some() {
            return Err(Error::Refused(format!(
                "table {table} is given two inputs; use one folder or glob"
            )));
        }
        Ok(self)
    }

    /// Adds a column with the batch that emitted each row. Complete mode then emits every batch's table.
    pub fn batch_column(self, name: &str) -> Result<Self, Error> {
        let columns = self.plan.root.schema.fields().iter().map(|field| field.name().as_str());
        let mut taken = columns.chain(self.plan.mode.has_retractions().then_some("_diff"));
        if name.is_empty() || taken.any(|column| column.eq_ignore_ascii_case(name)) {
            return Err(Error::Refused(format!(
                "the batch column needs a name of its own, not {name:?}"
            )));
        }
        Ok(Self { batch_column: Some(name.to_owned()), job: self.job.every_table(true), ..self })
    }

    /// What will work but may surprise, such as state that nothing frees.
    pub fn warnings(&self) -> &[String] {
        &self.plan.warnings
    }

    /// The operators, from the result down to the tables.
    pub fn explain(&self) -> Vec<ExplainRow> {
        explain(&self.plan)
    }

    /// Runs the job to the end of its input.
    pub fn run(
        &self,
        destination: impl Into<Destination>,
        format: Format,
    ) -> Result<Summary, Error> {
        let plan = &self.plan;
        let output = ResultOutput {
            destination: destination.into(),
            format,
            batch_column: self.batch_column.as_deref(),
            threads: self.job.threads(),
            shelf: Shelf::default(),
        };
        let sources =
            (0..plan.tables.len()).map(|table| self.open(table)).collect::<Result<Vec<_>, _>>()?;
        self.job.run(|job| {
output.write(job, render(plan, &sources, job), plan.root.schema.fields(), plan.mode);
            Ok(())
        })
    }

    fn open(&self, index: usize) -> Result<Option<Arc<TableSource>>, Error> {
        let table = &self.plan.tables[index];
        let (base, path) = match (&self.inputs[index], &table.options.path) {
            _ if !table.used => return Ok(None),
            (Some(path), _) => (Path::new(""), path.as_path()),
            (None, Some(path)) => (self.base.as_path(), Path::new(path)),
            (None, None) => {
                let name = &table.name;
                return Err(Error::Refused(format!(
                    "table {name} has no path; give it one, or pass --input {name}=PATH"
                )));
            }
        };
        TableSource::open(table, base, path).map(|source| Some(Arc::new(source)))
    }
}
