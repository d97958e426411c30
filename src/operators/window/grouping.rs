//! Which groups a time belongs to, and when they close.

use std::iter::StepBy;
use std::ops::{Range, RangeInclusive};

use crate::operators::lateness::Cutoffs;
use crate::state::Lifetime;
use crate::time::{Calendar, END_OF_TIME, NO_TIME, Timestamp, Window, Windows};

/// How an aggregate divides event time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Grouping {
    /// Not at all: one group a key.
    Whole,
    /// The event time itself is part of the key.
    Instant,
    Windows(Windows),
    Calendar(Calendar),
}

impl Grouping {
    /// The watermark that closes the first of the groups that `time` is in.
    pub fn first_close(&self, time: i64) -> i64 {
        match self {
            Self::Whole => END_OF_TIME,
            Self::Instant => time,
            Self::Windows(windows) => windows.first_start(time) + windows.size().as_micros(),
            Self::Calendar(calendar) => calendar.window(time).end,
        }
    }

    /// The window of the group with this time, if groups have windows.
    pub fn window(&self, group: i64) -> Option<Window> {
        match self {
            Self::Whole | Self::Instant => None,
            Self::Windows(windows) => Some(windows.starting_at(group)),
            Self::Calendar(calendar) => {
                let start = calendar.window(group - 1).start;
                Some(Window {
                    start: Timestamp::from_micros(start),
                    end: Timestamp::from_micros(group),
                })
            }
        }
    }
}

impl std::fmt::Display for Grouping {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::Whole => f.write_str("no window"),
            Self::Instant => f.write_str("the event time"),
            Self::Windows(windows) => windows.fmt(f),
            Self::Calendar(calendar) => calendar.fmt(f),
        }
    }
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
            Grouping::Instant | Grouping::Calendar(_) if self.closes => Lifetime::For(0),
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
                    grouping: self.grouping,
                }
            }
            Grouping::Calendar(calendar) if self.closes && watermark != NO_TIME => {
                let before = calendar.window(within_limits(watermark)).start;
                Cutoffs {
                    late_before: before,
                    dropped_before: before,
                    needs_time: true,
                    grouping: self.grouping,
                }
            }
            Grouping::Windows(_) | Grouping::Calendar(_) => {
                Cutoffs { needs_time: true, ..Cutoffs::NONE }
            }
            _ => Cutoffs::NONE,
        }
    }

    /// Replaces times by their panes: a window's by its start, and a calendar's by its end.
    pub fn to_panes(self, times: &mut [i64]) {
        match self.grouping {
            Grouping::Windows(windows) => {
                round(times, |time| windows.pane(time), |pane| pane.start)
            }
            Grouping::Calendar(calendar) => {
                round(times, |time| calendar.window(time), |pane| pane.end)
            }
            Grouping::Whole | Grouping::Instant => {}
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

    /// The starts of the windows that close, if each pane is in so many of them that adding it to
    /// each would be the slow way.
    pub fn many_windows_between(&self, before: i64, after: i64) -> Option<(Windows, Range<i64>)> {
        const MANY: i64 = 6;
        let Grouping::Windows(windows) = self.grouping else { return None };
        let starts = self.first_open(windows, before)..self.first_open(windows, after);
        (windows.overlap().min(starts.end.saturating_sub(starts.start) / windows.slide()) >= MANY)
            .then_some((windows, starts))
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
            Grouping::Calendar(_) => Some(group - 1),
            Grouping::Windows(windows) => Some(group + windows.size().as_micros() - 1),
        }
    }

    /// The start of the first window that `watermark` has not closed.
    fn first_open(&self, windows: Windows, watermark: i64) -> i64 {
        match watermark {
            END_OF_TIME => END_OF_TIME,
            _ if watermark == NO_TIME || !self.closes => NO_TIME,
            _ => windows.first_start(within_limits(watermark)),
        }
    }
}

fn within_limits(watermark: i64) -> i64 {
    watermark.clamp(-2 * Timestamp::LIMIT, 2 * Timestamp::LIMIT)
}

#[inline]
fn round(
    times: &mut [i64],
    pane_of: impl Fn(i64) -> Range<i64>,
    name: impl Fn(&Range<i64>) -> i64,
) {
    let Some(&latest) = times.iter().rev().take(16).max() else { return };
    // Disorder mixes neighbouring panes, so the choice between the likeliest two is not a branch.
    let newest = pane_of(latest);
    let (before, mut other) = (pane_of(newest.start - 1), 0..0);
    let (earlier, later) = (name(&before), name(&newest));
    for time in times {
        *time = if (before.start..newest.end).contains(time) {
            std::hint::select_unpredictable(*time < newest.start, earlier, later)
        } else {
            if !other.contains(time) {
                other = pane_of(*time);
            }
            name(&other)
        };
    }
}
