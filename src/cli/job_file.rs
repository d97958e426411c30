//! The arguments that name a job and decide whether it can run.

use std::path::{Path, PathBuf};

use clap::Args;

use super::{Failure, say, values};
use crate::sql::{Paths, SqlJob};
use crate::{Job, Mode, WatermarkOverride};

#[derive(Args)]
pub struct JobFile {
    /// The job: CREATE TABLE for each input, any views, then one SELECT.
    #[arg(value_name = "JOB.sql", required_unless_present = "sql")]
    path: Option<PathBuf>,

    /// The job itself, in place of a file. Its paths start from the working folder.
    #[arg(
        short = 'e',
        long = "execute",
        value_name = "SQL",
        conflicts_with = "path",
        allow_hyphen_values = true
    )]
    sql: Option<String>,

    /// Replace a table's path by a file, folder or glob.
    #[arg(long = "input", value_name = "TABLE=PATH", value_parser = parse_input, num_args = 1)]
    inputs: Vec<(String, PathBuf)>,

    /// When an aggregate's results come out.
    #[arg(long, value_enum, default_value_t)]
    mode: Mode,

    /// At the end of input, leave open windows unemitted.
    #[arg(long)]
    keep_open: bool,
}

#[derive(Args)]
pub struct Watermark {
    /// Replace the job's delay (10m, '1 hour'), or look ahead in the files so that no row is late.
    #[arg(long, value_name = "DELAY|exact", value_parser = values::watermark)]
    watermark: Option<WatermarkOverride>,
}

impl Watermark {
    pub fn apply(&self, job: Job) -> Job {
        self.watermark.into_iter().fold(job, Job::watermark)
    }
}

impl JobFile {
    /// The file's name without its folder, which is nobody else's business.
    pub fn title(&self) -> String {
        let name = self.path.as_deref().and_then(Path::file_name);
        name.map_or("SQL job".into(), |name| name.display().to_string())
    }

    /// Plans the job, and prints its warnings.
    pub(super) fn plan(&self, job: Job) -> Result<SqlJob, Failure> {
        let planned = self.plan_quietly(job)?;
        planned.warnings().iter().for_each(|warning| say(&format!("warning: {warning}")));
        Ok(planned)
    }

    pub(super) fn plan_quietly(&self, job: Job) -> Result<SqlJob, Failure> {
        let name = self.path.as_ref().map_or("-e".into(), |path| path.display().to_string());
        let sql = match &self.path {
            Some(path) => std::fs::read_to_string(path)
                .map_err(|error| Failure::Refused(format!("{name}: {error}")))?,
            None => self.sql.clone().unwrap_or_default(),
        };
        let folder = self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let paths = (self.inputs.iter())
            .fold(Paths::relative_to(folder), |paths, (table, path)| paths.input(table, path));
        let job = self.path.iter().fold(job.keep_open(self.keep_open), Job::protect);
        SqlJob::plan(&sql, self.mode, job, paths)
            .map_err(|error| Failure::Refused(error.render(&name)))
    }
}

fn parse_input(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (table, path) =
        text.split_once('=').filter(|(_, path)| !path.is_empty()).ok_or("write TABLE=PATH")?;
    Ok((table.to_owned(), path.into()))
}
