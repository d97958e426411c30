//! Input that arrives while the job runs: pipes, and followed files.
//!
//! The planner only ever sees finite files. When it has read them all and its batch has room, this
//! looks for more: a pipe is extended by what has come through it, and a followed table is listed
//! again and matched with what was read, just as a resumed run matches it with its checkpoint.

mod watch;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use self::watch::Watch;
use super::planner::Planner;
use super::position::FileState;
use super::survey::{Survey, TableFiles, start_clock};
use super::text::Pipe;
use super::{Rules, Table};
use crate::runtime::board::Board;
use crate::runtime::{Error, Job, WatermarkOverride};
use crate::time::Timestamp;

/// A waiting worker looks up this often, to see whether the job is to stop.
pub(super) const LONGEST_WAIT: Duration = Duration::from_millis(100);
/// A silent stream's watermark moves in steps of at most this.
const IDLE_STEP: Duration = Duration::from_secs(1);

/// What to do when the planner has no more rows for the open batch.
pub(super) enum Next {
    /// There is new input.
    Read,
    Wait(Duration),
    EndBatch,
}

/// What the feed knows of the open batch.
pub(super) struct Occasion {
    pub stop: bool,
    /// Whether there is cause to end it once its time is up.
    pub has_work: bool,
}

pub(crate) struct Live {
    interval: Duration,
    threads: usize,
    pipes: Vec<Arc<Pipe>>,
    watches: Vec<Watch>,
    last_batch: Instant,
    /// When the open batch began to gather input.
    gathering_since: Instant,
    /// Whether the last look before ending the batch has been taken.
    has_looked: bool,
}

impl Live {
    /// Refuses what cannot be right on live input.
    pub fn check(job: &Job, tables: &[Table]) -> Result<(), Error> {
        let pipe = tables.iter().flat_map(|table| &table.files).find(|file| file.is_pipe());
        let name = match pipe {
            Some(pipe) => pipe.path.display().to_string(),
            None if job.follow => "--follow".to_owned(),
            None => return Ok(()),
        };
        Err(Error::Refused(if job.watermark == Some(WatermarkOverride::Exact) {
            format!(
                "--watermark exact looks ahead in the input, which {name} does not allow; give a delay"
            )
        } else if job.rate.is_some() {
            format!("--rate paces a replay of finished files, and cannot work with {name}")
        } else if job.cluster.is_some() {
            format!("a cluster reads finished files, and cannot work with {name}; run one process")
        } else if job.checkpoint.is_some() && pipe.is_some() {
            format!(
                "{name} cannot be read again after a crash, so a checkpoint would lose rows; \
                 write the rows to a file, and read that with --follow"
            )
        } else {
            return Ok(());
        }))
    }

    pub(super) fn new(job: &Job, tables: &[Table], board: &Arc<Board>) -> Result<Self, Error> {
        let mut live = Self {
            interval: job.batch_time(),
            threads: job.threads(),
            pipes: Vec::new(),
            watches: Vec::new(),
            last_batch: Instant::now(),
            gathering_since: Instant::now(),
            has_looked: false,
        };
        for file in tables.iter().flat_map(|table| &table.files) {
            let Some(pipe) = file.pipe() else { continue };
            live.pipes.push(Arc::clone(pipe));
            if !pipe.claim(board) {
                let name = file.path.display();
                return Err(Error::Refused(format!("{name} can be read by only one table")));
            }
        }
        Ok(live)
    }

    /// Starts to follow table `number`, and returns its files and those that are gone. `None` if it
    /// is not one that can be followed.
    pub(super) fn follow(
        &mut self,
        (number, table): (usize, &Table),
        stored: &[FileState],
        rules: Rules,
        written: &[PathBuf],
    ) -> Result<Option<TableFiles>, Error> {
        let Some(mut watch) = Watch::of(number, table, written) else { return Ok(None) };
        let found = watch.first_look(table, stored, rules, self.threads)?;
        self.watches.push(watch);
        Ok(Some(found))
    }

    /// Whether more input may yet arrive.
    pub(super) fn is_open(&self, planner: &Planner) -> bool {
        !self.watches.is_empty() || planner.open_pipes().next().is_some()
    }

    /// A followed file changed under its reader, so nothing is read until its table is listed again.
    pub(super) fn note_stale(&mut self, table: usize) {
        self.watches.iter_mut().for_each(|watch| watch.is_stale |= watch.table == table);
    }

    pub(super) fn is_stale(&self) -> bool {
        self.watches.iter().any(|watch| watch.is_stale)
    }

    pub(super) fn next(
        &mut self,
        planner: &mut Planner,
        tables: &[Table],
        Occasion { stop, has_work }: Occasion,
    ) -> Result<Next, Error> {
        let is_static = |(_, table): (usize, usize)| tables[table].settings.is_static;
        let must_wait = !stop && planner.open_pipes().any(is_static);
        if planner.is_batch_full() && !must_wait {
            // So that a pipe keeps its turn among tables that fill whole batches.
            extend_pipes(planner, tables, true, stop)?;
            return Ok(Next::EndBatch);
        }
        let left = self.interval.saturating_sub(self.gathering_since.elapsed());
        let is_due = stop || left.is_zero();
        if !self.has_looked {
            self.has_looked = is_due;
            let mut is_news = extend_pipes(planner, tables, is_due, stop)?;
            for watch in self.watches.iter_mut().filter(|_| is_due) {
                is_news |= watch.look(&tables[watch.table], planner, self.threads)?;
            }
            if is_news {
                return Ok(Next::Read);
            }
        }
        let is_idle = planner
            .shortest_passed_silence(Timestamp::now().as_micros())
            .is_some_and(|silence| self.last_batch.elapsed() >= silence.min(IDLE_STEP));
        if stop || !self.is_open(planner) || (is_due && !must_wait && (has_work || is_idle)) {
            return Ok(Next::EndBatch);
        } else if !is_due {
            return Ok(Next::Wait(left.min(LONGEST_WAIT)));
        }
        (self.gathering_since, self.has_looked) = (Instant::now(), false);
        Ok(Next::Wait(self.interval.min(LONGEST_WAIT)))
    }

    pub(super) fn begin_batch(&mut self) {
        let now = Instant::now();
        (self.last_batch, self.gathering_since, self.has_looked) = (now, now, false);
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        self.pipes.iter().for_each(|pipe| pipe.abandon());
    }
}

/// Gives the planner what has come through the pipes that it has read so far. True if there was any.
fn extend_pipes(
    planner: &mut Planner,
    tables: &[Table],
    is_due: bool,
    stop: bool,
) -> Result<bool, Error> {
    let mut is_news = false;
    for (id, table) in planner.open_pipes().collect::<Vec<_>>() {
        let Survey { file, cursor, .. } = planner.survey(id);
        let Some(pipe) = file.pipe().filter(|_| cursor.is_finished) else { continue };
        let handed = pipe.hand_over(is_due).map_err(Error::io(&file.path))?;
        // Ctrl-C ends the writer too, and that is not the end of its stream.
        let handed = handed.map(|(bytes, has_ended)| (bytes, has_ended && !stop));
        if let Some((bytes, has_ended)) = handed.filter(|&it| it != (file.bytes, false)) {
            // Until a block is read, what was noted of the header may come from a part of it.
            let file = file.extended(bytes, !has_ended, cursor.offset > 0);
            let mut cursor = cursor.clone().reopened();
            start_clock(&tables[table], &file, &mut cursor)?;
            planner.extend(id, file, cursor);
            is_news = true;
        }
    }
    Ok(is_news)
}
