//! Settles each completed batch: writes its output and rejects, and keeps the totals.

use std::fs::File;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use super::feed::BatchEnd;
use super::monitor::{Board, lock};
use super::paths::check_apart;
use super::rejects::RejectsFile;
use super::source::Table;
use super::{BatchReport, Batching, Error, Formatted, Job, Reason, Sink, Summary};
use crate::time::{END_OF_TIME, NO_TIME, Timestamp};

const DEFAULT_MAX_LATE_PERCENT: f64 = 1.0;

/// Where workers leave formatted blocks, with their batch, for one output.
pub(super) type Tray = Arc<Mutex<Vec<(u64, Formatted)>>>;

pub(super) struct Output {
    pub sink: Box<dyn Sink>,
    pub header: Vec<u8>,
    pub tray: Tray,
}

pub(super) struct Ledger<'job> {
    job: &'job Job,
    board: Arc<Board>,
    outputs: Vec<Output>,
    rejects: RejectsFile,
    progress: Option<File>,
    watermark: Option<Timestamp>,
    batch_began: Instant,
    summary: Summary,
}

impl<'job> Ledger<'job> {
    /// Checks that no output would destroy anything, then opens them.
    pub fn open(
        job: &'job Job,
        board: Arc<Board>,
        tables: &[Table],
        mut outputs: Vec<Output>,
    ) -> Result<Self, Error> {
        let files = tables.iter().flat_map(|table| &table.files);
        let paths: Vec<&Path> = outputs.iter().filter_map(|output| output.sink.path()).collect();
        let rejects = job.rejects.clone().or_else(|| rejects_beside(paths.first()?));
        let inputs: Vec<&Path> = files
            .clone()
            .map(|file| &file.path)
            .chain(&job.protected)
            .map(PathBuf::as_path)
            .collect();
        let side_files = rejects.iter().chain(&job.progress).map(PathBuf::as_path);
        check_apart(&inputs, &paths.iter().copied().chain(side_files).collect::<Vec<_>>())?;
        for path in job.rejects.iter().chain(&job.progress) {
            if path.is_file() && !job.overwrite {
                return Err(Error::OutputExists(path.clone()));
            }
            let folder = path.parent().filter(|folder| !folder.as_os_str().is_empty());
            if path.is_dir() || folder.is_some_and(|folder| !folder.is_dir()) {
                return Err(Error::Refused(format!(
                    "{} is not a file in an existing folder",
                    path.display()
                )));
            }
        }
        outputs.iter_mut().try_for_each(|output| output.sink.open(job.overwrite))?;
        Ok(Self {
            job,
            board,
            outputs,
            rejects: RejectsFile::new(rejects),
            progress: None,
            watermark: None,
            batch_began: Instant::now(),
            summary: Summary {
                bytes_total: files.map(|file| file.bytes).sum(),
                ..Summary::default()
            },
        })
    }

    pub fn settle(&mut self, end: BatchEnd) -> Result<(), Error> {
        let rejects = self.board.take_rejects(end.batch);
        self.rejects.write(&rejects)?;
        let count = |reason| rejects.iter().filter(|reject| reject.reason == reason).count() as u64;
        if ![NO_TIME, END_OF_TIME].contains(&end.watermark) {
            self.watermark = Some(Timestamp::from_micros(end.watermark));
        }
        let state = self.board.sizes();
        let report = BatchReport {
            batch: end.batch,
            input_rows: end.input_rows,
            output_rows: self.write_outputs(end.batch)?,
            late_rows: count(Reason::Late),
            bad_rows: count(Reason::Bad),
            no_time_rows: count(Reason::NoTime),
            watermark: self.watermark,
            state_rows: state.values().map(|size| size.rows).sum(),
            state_bytes: state.values().map(|size| size.bytes).sum(),
            state,
            duration_ms: self.batch_began.elapsed().as_micros() as f64 / 1000.0,
        };
        self.batch_began = Instant::now();

        let summary = &mut self.summary;
        summary.batches += 1;
        summary.input_rows += report.input_rows;
        summary.output_rows += report.output_rows;
        summary.late_rows += report.late_rows;
        summary.bad_rows += report.bad_rows;
        summary.no_time_rows += report.no_time_rows;
        summary.rejects = self.rejects.written().map(Path::to_owned);
        (summary.stray_rows, summary.strays) = (end.stray_rows, end.strays);
        (summary.bytes_read, summary.interrupted) = (end.bytes_read, end.interrupted);
        self.write_progress(&report)?;
        if let Some(observe) = &self.job.observer {
            observe(&report, &self.summary);
        }
        self.check_lateness()
    }

    pub fn close(mut self) -> Result<Summary, Error> {
        self.outputs.iter_mut().try_for_each(|output| output.sink.finish(&output.header))?;
        self.rejects.remove_if_stale()?;
        Ok(self.summary)
    }

    fn write_outputs(&mut self, batch: u64) -> Result<u64, Error> {
        let mut rows = 0;
        for output in &mut self.outputs {
            let mut blocks: Vec<Formatted> = lock(&output.tray)
                .extract_if(.., |(at, _)| *at <= batch)
                .map(|(_, block)| block)
                .collect();
            if let Some(header) = blocks.iter_mut().find_map(|block| block.header.take()) {
                output.header = header;
            }
            if !blocks.is_empty() {
                output.sink.write(&output.header, &Formatted::interleave(&blocks))?;
            }
            rows += blocks.iter().map(|block| block.rows).sum::<u64>();
        }
        Ok(rows)
    }

    fn write_progress(&mut self, report: &BatchReport) -> Result<(), Error> {
        let Some(path) = &self.job.progress else { return Ok(()) };
        let mut append = || {
            let file = match &mut self.progress {
                Some(file) => file,
                unopened => unopened.insert(File::create(path)?),
            };
            let mut line = serde_json::to_vec(report)?;
            line.push(b'\n');
            file.write_all(&line)
        };
        append().map_err(Error::io(path))
    }

    /// The limit is a share of the whole input, whose rows are estimated from its size.
    fn check_lateness(&self) -> Result<(), Error> {
        let by_default = (self.job.batching == Batching::Bytes).then_some(DEFAULT_MAX_LATE_PERCENT);
        let Some(percent) = self.job.max_late.or(by_default) else { return Ok(()) };
        let Summary { late_rows: late, input_rows: read, bytes_read, bytes_total, .. } =
            self.summary;
        let expected_rows = read as f64 * (bytes_total as f64 / bytes_read.max(1) as f64).max(1.0);
        if late as f64 * 100.0 > percent * expected_rows {
            return Err(Error::TooLate { late, read, percent });
        }
        Ok(())
    }
}

/// `out.csv.rejects.jsonl` for `out.csv`, and `out.rejects.jsonl` for the folder `out/`.
fn rejects_beside(output: &Path) -> Option<PathBuf> {
    let is_device = output.exists() && !output.is_file() && !output.is_dir();
    let mut name = output.file_name().filter(|_| !is_device)?.to_owned();
    name.push(".rejects.jsonl");
    Some(output.with_file_name(name))
}
