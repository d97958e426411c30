//! Runs a job as a process of its own, and measures it.

use std::io::Read;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io};

use wait4::Wait4;

use crate::cases::Case;
use crate::logs;

pub type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

pub struct Bench {
    /// Holds the logs and the results, and is every job's working folder.
    pub folder: PathBuf,
    pub rows: u64,
    pub keys: u64,
    pub repeat: usize,
}

#[derive(Clone, Copy)]
pub struct Usage {
    pub seconds: f64,
    pub peak_mib: u64,
    pub rows_written: u64,
}

pub type Variant<'a> = &'a dyn Fn() -> Result<Usage>;

impl Bench {
    pub fn with_rows(&self, rows: u64) -> Self {
        Self { rows, folder: self.folder.clone(), ..*self }
    }

    /// The path of the log called `name`, which is made once.
    pub fn log(&self, name: &str) -> Result<PathBuf> {
        let path = self.folder.join(format!("{}-{}-{name}", self.rows, self.keys));
        match name.split_once('.') {
            _ if path.exists() => {}
            Some((_, "csv")) => {
                // As many bytes as the others, more or less.
                let rows = if name.starts_with("broad") { self.rows / 5 } else { self.rows };
                logs::write_csv(&path, name, rows, self.keys)?
            }
            Some((shape, "csv.gz")) => {
                let mut archive =
                    flate2::write::GzEncoder::new(fs::File::create(&path)?, Default::default());
                io::copy(&mut fs::File::open(self.log(&format!("{shape}.csv"))?)?, &mut archive)?;
                archive.finish()?;
            }
            _ => {
                let csv = self.log(&Path::new(name).with_extension("csv").to_string_lossy())?;
                run(self.command("SELECT * FROM events", &csv).arg("--output").arg(&path))?;
            }
        }
        Ok(path)
    }

    /// Runs each of `variants` in turn, `repeat` times over, so that a noisy spell hits them alike.
    pub fn medians(&self, variants: &[Variant]) -> Result<Vec<Usage>> {
        let mut runs = vec![Vec::new(); variants.len()];
        for _ in 0..self.repeat {
            for (variant, runs) in variants.iter().zip(&mut runs) {
                self.clear()?;
                runs.push(variant()?);
            }
        }
        let median = |mut runs: Vec<Usage>| {
            runs.sort_by(|a, b| a.seconds.total_cmp(&b.seconds));
            runs[runs.len() / 2]
        };
        Ok(runs.into_iter().map(median).collect())
    }

    /// Removes what the last job wrote.
    fn clear(&self) -> Result<()> {
        for entry in fs::read_dir(&self.folder)? {
            let (entry, remove) = (entry?, |path: PathBuf| {
                fs::remove_file(&path).or_else(|_| fs::remove_dir_all(path))
            });
            if ["result", "state"]
                .iter()
                .any(|name| entry.file_name().to_string_lossy().starts_with(name))
            {
                remove(entry.path())?;
            }
        }
        Ok(())
    }

    /// `ebbtide run` of a query over the tables `events` and `teams`.
    pub fn command(&self, query: &str, log: &Path) -> Command {
        let sql = format!(
            "CREATE TABLE events ({}, WATERMARK FOR ts AS ts - INTERVAL '10 minutes') WITH (path = '{}');
            CREATE TABLE teams (word STRING, team STRING) WITH (path = 'teams.csv', static = true); {query}",
            declared(log),
            log.display()
        );
        let mut command = Command::new(env!("CARGO_BIN_EXE_ebbtide"));
        command.current_dir(&self.folder).args(["run", "-e", &sql]);
        command
    }

    pub fn sql(&self, case: &Case, more_flags: &str) -> Result<Usage> {
        let query = case.query.ok_or("the case has no SQL")?;
        let flags = case.flags.split_whitespace().chain(more_flags.split_whitespace());
        run(self.command(query, &self.log(case.log)?).args(["--output", case.output]).args(flags))
    }

    /// Runs this program again, as the library job called `name`.
    pub fn library(&self, name: &str, case: &Case) -> Result<Usage> {
        let mut command = Command::new(std::env::current_exe()?);
        command.current_dir(&self.folder).args(["library", name]).arg(self.log(case.log)?);
        run(command.arg(case.output).args(case.flags.split_whitespace()))
    }

    /// DuckDB is timed on the query alone.
    pub fn duckdb(&self, python: &Path, case: &Case) -> Result<Usage> {
        let (log, query) = (self.log(case.log)?, case.duckdb.ok_or("the case has no batch form")?);
        let mut command = Command::new(python);
        command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/benches/jobs/time_duckdb.py"));
        command.current_dir(&self.folder).args([query, &declared(&log), case.output]).arg(&log);
        let (usage, report) = finish(&mut command)?;
        Ok(Usage {
            seconds: report.split_whitespace().next_back().unwrap_or_default().parse()?,
            ..usage
        })
    }
}

/// The columns of the log at `path`, as SQL.
fn declared(path: &Path) -> String {
    let name = path.to_string_lossy();
    let columns = logs::columns(name.rsplit('-').next().unwrap_or_default());
    Vec::from_iter(columns.iter().map(|(name, kind)| format!("{name} {kind}"))).join(", ")
}

pub fn run(command: &mut Command) -> Result<Usage> {
    Ok(finish(command)?.0)
}

/// Also returns the standard error, which must say how many rows were written.
fn finish(command: &mut Command) -> Result<(Usage, String)> {
    let (began, mut report) = (Instant::now(), String::new());
    let mut child = command.stderr(Stdio::piped()).spawn()?;
    child.stderr.take().expect("it is piped").read_to_string(&mut report)?;
    let used = child.wait4()?;
    let seconds = began.elapsed().as_secs_f64();
    let written = report
        .rsplit_once(" written")
        .and_then(|(before, _)| before.rsplit(' ').next()?.parse().ok());
    match written.filter(|_| used.status.success()) {
        Some(rows_written) => {
            Ok((Usage { seconds, peak_mib: used.rusage.maxrss >> 20, rows_written }, report))
        }
        None => Err(report.into()),
    }
}
