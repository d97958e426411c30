//! The arguments that name a job and decide whether it can run.

use std::path::{Path, PathBuf};

use clap::Args;
use ebbtide::sql::{Paths, SqlJob};
use ebbtide::{Job, Mode, WatermarkOverride};

use super::{Failure, say};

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

    /// Replace the job's delay (10m, '1 hour'), or look ahead in the files so that no row is late.
    #[arg(long, value_name = "DELAY|exact", value_parser = parse_watermark)]
    watermark: Option<WatermarkOverride>,

    /// At the end of input, leave open windows unemitted.
    #[arg(long)]
    keep_open: bool,
}

impl JobFile {
    /// Plans the job, and prints its warnings.
    pub(super) fn plan(self, job: Job) -> Result<SqlJob, Failure> {
        let name = self.path.as_ref().map_or("-e".into(), |path| path.display().to_string());
        let sql = match &self.path {
            Some(path) => std::fs::read_to_string(path)
                .map_err(|error| Failure::Refused(format!("{name}: {error}")))?,
            None => self.sql.unwrap_or_default(),
        };
        let folder = self.path.as_deref().and_then(Path::parent).unwrap_or(Path::new(""));
        let paths = (self.inputs.into_iter())
            .fold(Paths::relative_to(folder), |paths, (table, path)| paths.input(table, path));
        let job = self.watermark.into_iter().fold(job, Job::watermark).keep_open(self.keep_open);
        let job = self.path.into_iter().fold(job, Job::protect);
        let planned = SqlJob::plan(&sql, self.mode, job, paths)
            .map_err(|error| Failure::Refused(error.render(&name)))?;
        planned.warnings().iter().for_each(|warning| say(&format!("warning: {warning}")));
        Ok(planned)
    }
}

fn parse_input(text: &str) -> Result<(String, PathBuf), &'static str> {
    let (table, path) =
        text.split_once('=').filter(|(_, path)| !path.is_empty()).ok_or("write TABLE=PATH")?;
    Ok((table.to_owned(), path.into()))
}

fn parse_watermark(text: &str) -> Result<WatermarkOverride, String> {
    if text == "exact" {
        return Ok(WatermarkOverride::Exact);
    }
    match text.parse::<ebbtide::time::Duration>() {
        Ok(delay) if delay.as_micros() < 0 => Err("the delay must not be negative".to_owned()),
        Ok(delay) => Ok(WatermarkOverride::Delay(delay)),
        Err(error) => Err(format!("{error}, or exact")),
    }
}
