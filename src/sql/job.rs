//! A planned SQL job, ready to explain or run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;

use super::dataflow::{ResultOutput, Shelf, TableSource, infer_columns, render};
use super::explain::{ExplainRow, explain};
use super::plan::{Plan, PlanSettings, TableOptions};
use super::{Format, Paths, SqlError, planner};
use crate::io::Destination;
use crate::runtime::{Error, Job, Mode, Summary, lock};

/// A job file that has been checked and planned, with the settings that it will run under.
pub struct SqlJob {
    plan: Plan,
    job: Job,
    paths: Paths,
    batch_column: Option<String>,
}

impl SqlJob {
    /// Plans `sql` to run in `mode` with the settings of `job`. Files are read only for a table
    /// that declares no columns.
    pub fn plan(sql: &str, mode: Mode, mut job: Job, paths: Paths) -> Result<Self, SqlError> {
        let inferred = Mutex::new(BTreeMap::new());
        let infer = |table: &str, options: &TableOptions| {
            let columns = (paths.of(table, options))
                .and_then(|(base, path)| infer_columns(table, options, base, path))
                .map_err(|error| error.to_string())?;
            let described = DataType::Struct(columns.clone().into()).to_string();
            lock(&inferred).insert(table.to_owned(), described);
            Ok::<_, String>(columns)
        };
        let settings =
            PlanSettings { mode, delay: job.replaced_delay(), keep_open: job.keeps_open() };
        let plan = planner::plan(sql, settings, &infer)?;
        job.sql = Some((sql.to_owned(), mode, lock(&inferred).clone()));
        Ok(Self { plan, job, paths, batch_column: None })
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

    /// Refuses a replaced path whose table the job does not have, as a run would.
    pub fn check_inputs(&self) -> Result<(), Error> {
        self.paths.check(&self.plan.tables)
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
        let destination = destination.into();
        self.job.once_input_exists(|| self.run_to(&destination, format))
    }

    fn run_to(&self, destination: &Destination, format: Format) -> Result<Summary, Error> {
        let plan = &self.plan;
        self.check_inputs()?;
        let output = ResultOutput {
            destination: destination.clone(),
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
        if !table.used {
            return Ok(None);
        }
        let (base, path) = self.paths.of(&table.name, &table.options)?;
        TableSource::open(table, base, path, &self.job).map(|source| Some(Arc::new(source)))
    }
}
