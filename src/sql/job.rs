//! A planned SQL job, ready to explain or run.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use arrow::datatypes::DataType;
use timely::dataflow::operators::Probe;

use super::dataflow::{ResultOutput, Shelf, TableSource, infer_columns, render};
use super::explain::{ExplainRow, explain};
use super::plan::{Plan, PlanSettings, TableOptions};
use super::{Format, Paths, SqlError, planner};
use crate::io::{Destination, files};
use crate::runtime::{DryRun, Error, Job, Mode, Summary, WatermarkOverride, lock};
use crate::time::Duration;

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
    pub(crate) fn check_inputs(&self) -> Result<(), Error> {
        self.paths.check(&self.plan.tables)
    }

    /// The operators, from the result down to the tables.
    pub fn explain(&self) -> Vec<ExplainRow> {
        explain(&self.plan)
    }

    /// Runs the job to the end of its input, writing results as its [`Mode`] says. Late rows go to the
    /// [rejects](Job::rejects).
    pub fn run(
        &self,
        destination: impl Into<Destination>,
        format: Format,
    ) -> Result<Summary, Error> {
        let destination = destination.into();
        self.job.once_input_exists(|| self.run_as(&self.job, Some((&destination, format))))
    }

    /// Runs the job, but writes no file and no result, and lets any share of the rows be late.
    ///
    /// Also returns a checksum that the order of the result does not change: the sum of the CRC-32 of
    /// each line of CSV, without the header and the line breaks.
    #[cfg(feature = "cli")]
    pub(crate) fn dry_run(&self) -> Result<(Summary, u64), Error> {
        let run = Arc::default();
        let summary =
            self.run_as(&self.job.dry(&run), Some((&Destination::Stdout, Format::Csv)))?;
        Ok((summary, run.checksum()))
    }

    /// Refuses settings that cannot work, and input that is missing or cannot be read twice.
    pub(crate) fn check_replay(&self) -> Result<(), Error> {
        self.job.validate()?;
        self.check_inputs()?;
        for table in self.plan.tables.iter().filter(|table| table.used) {
            let (base, path) = self.paths.of(&table.name, &table.options)?;
            let files = files::list(base, path, table.options.encoding.as_deref())?;
            if let Some(pipe) = files.iter().find(|file| file.is_pipe()) {
                return Err(Error::Refused(format!(
                    "the input is read several times, and {} can be read only once; save it to a file",
                    pipe.path.display()
                )));
            }
        }
        Ok(())
    }

    /// One of several dry runs. Its results are not even formatted.
    pub(super) fn measure(&self, run: &Arc<DryRun>) -> Result<Summary, Error> {
        self.check_replay()?;
        let summary = self.run_as(&self.job.dry(run), None)?;
        if summary.interrupted { Err(Error::Interrupted) } else { Ok(summary) }
    }

    /// Those of the tables that are read, and whose rows carry their own time.
    pub(super) fn declared_delays(&self) -> Vec<Duration> {
        let used = self.plan.tables.iter().filter(|table| table.used);
        let watermarks = used.filter_map(|table| table.watermark);
        watermarks.filter(|it| !it.follows_wall_clock).map(|it| it.delay).collect()
    }

    /// Plans the job again, as some operators take their state's lifetime from the delay.
    pub(super) fn with_delay(&self, delay: Duration) -> Result<Self, Error> {
        let (sql, mode, _) = self.job.sql.as_ref().expect("a planned job has its text");
        let job = self.job.clone().watermark(WatermarkOverride::Delay(delay));
        Self::plan(sql, *mode, job, self.paths.clone())
            .map_err(|error| Error::Refused(error.render("the job")))
    }

    fn run_as(&self, job: &Job, output: Option<(&Destination, Format)>) -> Result<Summary, Error> {
        let plan = &self.plan;
        job.validate()?;
        self.check_inputs()?;
        let output = output.map(|(destination, format)| ResultOutput {
            destination: destination.clone(),
            format,
            batch_column: self.batch_column.as_deref(),
            threads: job.threads(),
            shelf: Shelf::default(),
        });
        let sources =
            (0..plan.tables.len()).map(|table| self.open(table)).collect::<Result<Vec<_>, _>>()?;
        job.run(|job| {
            let results = render(plan, &sources, job);
            match &output {
                Some(output) => output.write(job, results, plan.root.schema.fields(), plan.mode),
                None => _ = results.probe_with(job.monitor().probe()),
            }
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
