//! Which groups a time belongs to, and when they close.

use std::iter::StepBy;
use std::ops::RangeInclusive;

use crate::operators::lateness::Cutoffs;
use crate::state::Lifetime;
use crate::time::{END_OF_TIME, NO_TIME, Timestamp, Windows};

/// How an aggregate divides event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    /// Not at all: one group a key.
    Whole,
    /// The event time itself is part of the key.
    Instant,
    Windows(Windows),
}

pub(super) type GroupTimes = StepBy<RangeInclusive<i64>>;

#[derive(Clone, Copy)]
pub(super) struct Schedule {
    pub grouping: Grouping,
    /// Whether the watermark closes groups. If not, only the end of input does.
    pub closes: bool,
}

impl Schedule {
    /// A group closes this long after its time, and a pane is of no use for longer.
    pub fn lifetime(&self) -> Lifetime {
        match self.grouping {
            Grouping::Instant if self.closes => Lifetime::For(0),
            Grouping::Windows(windows) if self.closes => Lifetime::For(windows.size().as_micros()),
            _ => Lifetime::Forever,
        }
    }

    pub fn cutoffs(&self, watermark: i64) -> Cutoffs {
        match self.grouping {
            Grouping::Instant if self.closes => Cutoffs::at(watermark),
            Grouping::Windows(windows) if self.closes && watermark != NO_TIME => {
                let first_open = self.first_open(windows, watermark);
                let last_closed_end = first_open - windows.slide() + windows.size().as_micros();
                Cutoffs {
                    late_before: last_closed_end,
                    dropped_before: first_open,
                    needs_time: true,
                }
            }
            Grouping::Windows(_) => Cutoffs { needs_time: true, ..Cutoffs::NONE },
            _ => Cutoffs::NONE,
        }
    }

    /// Rounds times down to their panes.
    pub fn to_panes(self, times: &mut [i64]) {
        let Grouping::Windows(windows) = self.grouping else { return };
        // Disorder mixes neighbouring panes, so remember two of them.
        let (mut recent, mut other) = (0..0, 0..0);
        for time in times {
            if !recent.contains(time) {
                std::mem::swap(&mut recent, &mut other);
                if !recent.contains(time) {
                    recent = windows.pane(*time);
                }
            }
            *time = recent.start;
        }
    }

    /// The function from a pane to those of its groups that are open at `before` and closed at
    /// `after`. It is for panes that have not expired at `before`.
    pub fn groups_between(self, before: i64, after: i64) -> impl Fn(i64) -> GroupTimes {
        let starts = match self.grouping {
            Grouping::Windows(windows) => {
                self.first_open(windows, before)..self.first_open(windows, after)
            }
            _ => 0..0,
        };
        move |pane| match self.grouping {
            Grouping::Windows(windows) => {
                let first = windows.first_start(pane).max(starts.start);
                let last = windows.last_start(pane).min(starts.end.saturating_sub(1));
                (first..=last).step_by(windows.slide() as usize)
            }
            _ if self.lifetime().expiry(pane) <= after => (pane..=pane).step_by(1),
            _ => RangeInclusive::new(1, 0).step_by(1),
        }
    }

    /// Whether moving the watermark from `before` to `after` can close a group.
    pub fn may_close(&self, before: i64, after: i64) -> bool {
        match self.grouping {
            Grouping::Windows(windows) => {
                self.first_open(windows, before) < self.first_open(windows, after)
            }
            _ => self.closes || after == END_OF_TIME,
        }
    }

    /// The event time of a group's result: its instant, or the last instant of its window.
    pub fn event_time(&self, group: i64) -> Option<i64> {
        match self.grouping {
            Grouping::Whole => None,
            Grouping::Instant => Some(group),
            Grouping::Windows(windows) => Some(group + windows.size().as_micros() - 1),
        }
    }

    /// The start of the first window that `watermark` has not closed.
    fn first_open(&self, windows: Windows, watermark: i64) -> i64 {
        match watermark {
            END_OF_TIME => END_OF_TIME,
            _ if watermark == NO_TIME || !self.closes => NO_TIME,
            _ => windows.first_start(watermark.clamp(-2 * Timestamp::LIMIT, 2 * Timestamp::LIMIT)),
        }
    }
}
