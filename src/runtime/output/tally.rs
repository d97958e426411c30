//! Counts what each batch did, for progress and for the summary.

use std::fs::File;
use std::io::Write;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::{Reason, Reject};
use crate::runtime::board::Board;
use crate::runtime::input::BatchEnd;
use crate::runtime::{BatchReport, Batching, Error, Job, Summary};
use crate::state::StateSize;
use crate::time::{END_OF_TIME, Timestamp};

const DEFAULT_MAX_LATE_PERCENT: f64 = 1.0;

/// Counts from earlier runs that did not reach the end of input. The limit on late rows takes them
/// in, so that running a failed job again cannot get round it.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
pub(crate) struct Lateness {
    late: u64,
    read: u64,
}

impl Lateness {
    pub(super) fn share(self, processes: usize) -> Self {
        Self {
            late: self.late.div_ceil(processes as u64),
            read: self.read.div_ceil(processes as u64),
        }
    }
}

impl std::iter::Sum for Lateness {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self { late: a.late + b.late, read: a.read + b.read })
    }
}

pub(super) struct Tally<'job> {
    earlier: Lateness,
    has_input_ended: bool,
    job: &'job Job,
    progress: Option<File>,
    watermark: Option<Timestamp>,
    batch_began: Instant,
    pub summary: Summary,
}

impl<'job> Tally<'job> {
    /// A resumed run adds to its progress file, and so do the processes of a cluster that share one.
    pub fn new(
        job: &'job Job,
        resumed_from: Option<u64>,
        earlier: Lateness,
    ) -> Result<Self, Error> {
        let open = |path| {
            let file = File::options().create(true).append(true).open(path)?;
            if resumed_from.is_none() && file.metadata()?.is_file() {
                file.set_len(0)?;
            }
            Ok(file)
        };
        let (progress, summary) = (
            job.progress.as_ref().map(|path| open(path).map_err(Error::io(path))).transpose()?,
            Summary { resumed_from, ..Summary::default() },
        );
        Ok(Self {
            earlier,
            has_input_ended: false,
            job,
            progress,
            watermark: None,
            batch_began: Instant::now(),
            summary,
        })
    }

    /// Fails if too many rows are now late.
    pub fn count(
        &mut self,
        end: &BatchEnd,
        output_rows: u64,
        rejects: &[Reject],
        board: &Board,
    ) -> Result<(), Error> {
        let count = |reason| rejects.iter().filter(|reject| reject.reason == reason).count() as u64;
        if end.watermark != END_OF_TIME {
            self.watermark = Timestamp::unless_null(end.watermark);
        }
        let (state, laps) = (board.sizes(), board.laps().into_iter());
        let total: StateSize = state.values().copied().sum();
        let report = BatchReport {
            batch: end.batch,
            input_rows: end.input_rows,
            output_rows,
            late_rows: count(Reason::Late),
            bad_rows: count(Reason::Bad),
            no_time_rows: count(Reason::NoTime),
            watermark: self.watermark,
            event_time: end.event_time,
            held_back_by: end.held_back_by.clone(),
            state_rows: total.rows,
            state_bytes: total.bytes,
            state,
            duration_ms: in_millis(self.batch_began.elapsed()),
            operator_ms: laps.map(|(name, time)| (name, in_millis(time))).collect(),
            latency_ms: end.scheduled.map(|scheduled| in_millis(scheduled.first.elapsed())),
        };
        self.batch_began = Instant::now();

        let summary = &mut self.summary;
        summary.batches += 1;
        summary.input_rows += report.input_rows;
        summary.output_rows += report.output_rows;
        summary.late_rows += report.late_rows;
        summary.bad_rows += report.bad_rows;
        summary.no_time_rows += report.no_time_rows;
        summary.peak_state.rows = summary.peak_state.rows.max(total.rows);
        summary.peak_state.bytes = summary.peak_state.bytes.max(total.bytes);
        (summary.stray_rows, summary.strays) = (end.stray_rows, end.strays.clone());
        summary.unfinished_records.clone_from(&end.unfinished_records);
        (summary.bytes_read, summary.bytes_total, summary.interrupted) =
            (end.bytes_read, end.bytes_total, end.interrupted);

        if let Some((file, path)) = self.progress.as_mut().zip(self.job.progress.as_ref()) {
            let line = serde_json::to_string(&report).map_err(std::io::Error::from);
            line.and_then(|line| file.write_all((line + "\n").as_bytes()))
                .map_err(Error::io(path))?;
        }
        if let Some(observe) = &self.job.observer {
            observe(&report, &self.summary);
        }
        self.has_input_ended = end.input_ended;
        if self.job.dry_run.is_some() { Ok(()) } else { self.check_lateness(end.is_live) }
    }

    /// What a run that resumes from here takes over.
    pub fn lateness(&self) -> Lateness {
        if self.has_input_ended { Lateness::default() } else { self.with_earlier() }
    }

    fn with_earlier(&self) -> Lateness {
        let ours = Lateness { late: self.summary.late_rows, read: self.summary.input_rows };
        [self.earlier, ours].into_iter().sum()
    }

    /// The limit is a share of the whole input, whose rows are estimated from its size.
    fn check_lateness(&self, is_live: bool) -> Result<(), Error> {
        let is_default_replay = self.job.batching == Batching::Bytes && !is_live;
        let by_default = is_default_replay.then_some(DEFAULT_MAX_LATE_PERCENT);
        let Some(percent) = self.job.max_late.or(by_default) else { return Ok(()) };
        let Summary { input_rows, bytes_read, bytes_total, resumed_from, .. } = self.summary;
        let Lateness { late, read } = self.with_earlier();
        let growth = (bytes_total as f64 / bytes_read.max(1) as f64).max(1.0);
        let expected_rows = self.earlier.read as f64 + input_rows as f64 * growth;
        if late as f64 * 100.0 > percent * expected_rows {
            return Err(Error::TooLate { late, read, percent, is_resumed: resumed_from.is_some() });
        }
        Ok(())
    }
}

fn in_millis(time: Duration) -> f64 {
    (time.as_secs_f64() * 1e6).round() / 1e3
}
