//! A table's say in the watermark.

use super::position::{Cursor, FileState, TableState};
use super::{Rules, Table, TableSettings};
use crate::time::clock::{GAP_ROWS, watermark_at};
use crate::time::{END_OF_TIME, NO_TIME, days};

/// Short files may lie this far apart, as those of a sparse table do.
const USUAL_GAP_DAYS: i64 = 7;

pub(super) struct TableClock {
    pub name: String,
    pub settings: TableSettings,
    /// The furthest that rows have moved any of its files' clocks.
    pub highest: i64,
    /// How many rows running have come in short files far ahead of that.
    pub rows_ahead: u64,
    /// How far its last block moved its file's hold on the watermark.
    pub pace: i64,
    /// Files that were read and are gone.
    pub gone: Vec<FileState>,
    /// Whether the open batch has rows of it.
    pub has_rows: bool,
    /// The wall clock when it last had rows, and its event time then.
    heard: (i64, i64),
    /// The event time that its silences have carried it to.
    drifted: i64,
}

impl TableClock {
    /// `watermark` is the job's, and `now` the wall clock.
    pub fn new(table: &Table, stored: &TableState, watermark: i64, now: i64) -> Self {
        let (name, settings) = (table.name.clone(), table.settings);
        let (highest, rows_ahead) = (stored.highest.unwrap_or(NO_TIME), stored.rows_ahead);
        let drifted = match settings.idle_after.and(settings.delay) {
            Some(delay) if watermark != NO_TIME => watermark.saturating_add(delay.as_micros()),
            _ => NO_TIME,
        };
        let (heard, gone) = ((now, highest.max(drifted)), Vec::new());
        Self { name, settings, highest, rows_ahead, pace: 0, gone, has_rows: false, heard, drifted }
    }

    /// Moves up to a file's clock, which `rows` more rows have moved. False if it is not believed: a
    /// file's clock starts wherever its rows are, so a short file has nothing to expose a wild time.
    pub fn follow(&mut self, file: &Cursor, rows: u64, rules: Rules) -> bool {
        let is_believed = !self.doubts(file.clock.now(), rules)
            || file.rows.max(self.rows_ahead + rows) >= GAP_ROWS as u64;
        if is_believed {
            (self.highest, self.rows_ahead) = (self.highest.max(file.clock.now()), 0);
        } else {
            self.rows_ahead += rows;
        }
        is_believed
    }

    /// Whether the watermark should wait for the rows of the file that has this `hold` on it.
    pub fn doubts_hold(&self, hold: i64, rules: Rules) -> bool {
        self.doubts(hold.saturating_add(self.settings.delay.unwrap_or_default().as_micros()), rules)
    }

    /// Whether a jump to `time` is suspect, and would make the rows that may yet come late.
    fn doubts(&self, time: i64, rules: Rules) -> bool {
        let Some(now) = rules.more_may_come.filter(|_| self.highest != NO_TIME) else {
            return false;
        };
        let jump = time.saturating_sub(self.highest);
        jump > rules.limits(&self.settings).max_jump
            && (time > now.as_micros() || jump > days(USUAL_GAP_DAYS).as_micros())
    }

    /// Its `idle_after`, if it has been silent that long.
    pub fn passed_silence(&self, wall_clock: i64) -> Option<i64> {
        let idle_after = self.settings.idle_after.filter(|_| self.settings.has_clock())?;
        Some(idle_after.as_micros()).filter(|&limit| wall_clock - self.heard.0 >= limit)
    }

    /// Ends a batch of live input. A table that `has_backlog` is waiting for its turn, not silent.
    pub fn listen(&mut self, wall_clock: i64, has_backlog: bool) {
        let (since, time) = self.heard;
        if std::mem::take(&mut self.has_rows) || has_backlog {
            self.heard = (wall_clock, self.highest.max(self.drifted));
        } else if self.passed_silence(wall_clock).is_some() && time != NO_TIME {
            self.drifted = time.saturating_add(wall_clock - since);
        }
    }

    /// The watermark that it allows, given the lowest `hold` of its files. `None` if it has no say.
    pub fn mark(&self, hold: Option<i64>, wall_clock: i64, is_live: bool) -> Option<i64> {
        let delay = self.settings.delay?;
        let mark = match hold {
            _ if self.settings.follows_wall_clock => watermark_at(wall_clock, delay),
            Some(hold) if hold != END_OF_TIME => hold,
            _ => watermark_at(self.highest, delay),
        };
        let is_idle = is_live && self.passed_silence(wall_clock).is_some();
        let drifted = watermark_at(if is_idle { self.drifted } else { NO_TIME }, delay);
        // An idle table that never had a row has no time to go on from.
        Some(mark.max(drifted)).filter(|&mark| mark != NO_TIME || !is_idle)
    }
}
