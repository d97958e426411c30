//! Tumbling and sliding windows.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Duration, InvalidTime, Timestamp, micros};

/// One window: the event times with `start <= t < end`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Window {
    /// The first instant in the window.
    pub start: Timestamp,
    /// The first instant after it.
    pub end: Timestamp,
}

/// Windows of one size, starting at 1970-01-01 plus an offset plus every multiple of a slide.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Windows {
    size: i64,
    slide: i64,
    offset: i64,
}

/// Windows that follow each other without overlap.
pub fn tumbling(size: Duration) -> Windows {
    sliding(size, size)
}

/// Windows of `size`, one starting every `slide`.
pub fn sliding(size: Duration, slide: Duration) -> Windows {
    Windows { size: size.as_micros(), slide: slide.as_micros(), offset: 0 }
}

impl Windows {
    /// The most windows that one row may fall in.
    pub const MAX_OVERLAP: i64 = 100_000;

    /// Shifts every window by `offset`, which must be shorter than the slide.
    pub fn offset(self, offset: Duration) -> Self {
        Self { offset: offset.as_micros(), ..self }
    }

    /// The length of each window.
    pub fn size(&self) -> Duration {
        micros(self.size)
    }

    /// Refuses the windows that Spark refuses, and those over [`Self::MAX_OVERLAP`].
    pub(crate) fn validate(&self) -> Result<(), InvalidTime> {
        let [size, slide, offset] = [self.size, self.slide, self.offset].map(micros);
        Err(InvalidTime(if self.size <= 0 || self.slide <= 0 {
            "a window's size and slide must be longer than zero".to_owned()
        } else if slide > size {
            format!("the slide ({slide}) must not be longer than the window ({size})")
        } else if self.offset.abs() >= self.slide {
            format!("the offset ({offset}) must be shorter than the slide ({slide})")
        } else if self.overlap() > Self::MAX_OVERLAP {
            let (overlap, limit) = (self.overlap(), Self::MAX_OVERLAP);
            format!(
                "each row would be in {overlap} windows, over the limit of {limit}; use a longer slide"
            )
        } else {
            return Ok(());
        }))
    }

    /// The most windows that hold any one time.
    pub(crate) fn overlap(&self) -> i64 {
        (self.size + self.slide - 1) / self.slide
    }

    pub(crate) fn slide(&self) -> i64 {
        self.slide
    }

    pub(crate) fn starting_at(&self, start: i64) -> Window {
        let start = Timestamp::from_micros(start);
        Window { start, end: start + self.size() }
    }

    /// The start of the last window that holds `time`.
    pub(crate) fn last_start(&self, time: i64) -> i64 {
        time - (time - self.offset).rem_euclid(self.slide)
    }

    /// The start of the first window that holds `time`, which is the first to end after it.
    pub(crate) fn first_start(&self, time: i64) -> i64 {
        self.last_start(time - self.size) + self.slide
    }

    /// The stretch around `time` in which no window starts or ends: its rows share their windows.
    pub(crate) fn pane(&self, time: i64) -> std::ops::Range<i64> {
        let (last_start, next_end) = (self.last_start(time), self.first_start(time) + self.size);
        last_start.max(next_end - self.slide)..next_end.min(last_start + self.slide)
    }
}

impl fmt::Display for Windows {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "windows of {}", self.size())?;
        if self.slide != self.size {
            write!(f, " every {}", micros(self.slide))?;
        }
        if self.offset != 0 {
            write!(f, " offset by {}", micros(self.offset))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn arithmetic_matches_a_search_over_all_windows() {
        for (size, slide, offset) in [(5, 5, 0), (10, 5, 2), (10, 4, -3), (7, 1, 0), (9, 8, 7)] {
            let windows = sliding(micros(size), micros(slide)).offset(micros(offset));
            let holding = |time: i64| -> Vec<i64> {
                let starts = (-100..100).map(|n| offset + n * slide);
                starts.filter(|start| (*start..start + size).contains(&time)).collect()
            };
            for time in -30..30 {
                let expected = holding(time);
                assert_eq!(windows.first_start(time), expected[0]);
                assert_eq!(windows.last_start(time), *expected.last().unwrap());
                let pane: Vec<i64> = (-60..60).filter(|t| holding(*t) == expected).collect();
                assert_eq!(windows.pane(time).collect::<Vec<_>>(), pane);
            }
        }
    }

    #[test]
    fn impossible_windows_are_refused() {
        for (size, slide, offset) in
            [(0, 0, 0), (5, 10, 0), (10, 5, 5), (10, 5, -5), (1 << 30, 1, 0)]
        {
            assert!(
                sliding(micros(size), micros(slide)).offset(micros(offset)).validate().is_err()
            );
        }
    }
}
