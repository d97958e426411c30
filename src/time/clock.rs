//! A file's clock: how far its event time has come, undisturbed by wild timestamps.

use serde::{Deserialize, Serialize};

use super::{Duration, END_OF_TIME, NO_TIME};
use crate::cpu::with_best_instructions;

/// This many rows running, all far ahead of the clock, are a real gap in the log.
pub(crate) const GAP_ROWS: usize = 8;

/// The watermark that a clock allows: as in Spark, cut down to milliseconds, less the delay.
pub(crate) fn watermark_at(clock: i64, delay: Duration) -> i64 {
    if clock == NO_TIME {
        return NO_TIME;
    }
    clock.saturating_sub(clock.rem_euclid(1000)).saturating_sub(delay.as_micros())
}

/// When a row is too far ahead to move a clock.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Limits {
    pub max_jump: i64,
    /// No clock passes this time, however many rows do.
    pub ceiling: i64,
}

impl Limits {
    /// Spark's way: every row moves the clock.
    pub const NONE: Self = Self { max_jump: i64::MAX, ceiling: END_OF_TIME };

    fn is_jump(self, from: i64, to: i64) -> bool {
        to.saturating_sub(from) > self.max_jump
    }
}

/// What is worth knowing about a run of times before the clock that precedes them is known.
#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub(crate) struct Sweep {
    pub highest: i64,
    /// The highest time that is a jump from all before it in the run. The first time is one.
    highest_jump: i64,
}

impl Sweep {
    pub fn of(times: &[i64], limits: Limits) -> Self {
        let first = times.iter().copied().find(|&time| time != NO_TIME).unwrap_or(NO_TIME);
        let (_, highest) = bounds(times);
        let mut sweep = Self { highest, highest_jump: first };
        if limits.is_jump(first, highest) {
            let mut clock = first;
            for &time in times {
                if limits.is_jump(clock, time) {
                    sweep.highest_jump = time;
                }
                clock = clock.max(time);
            }
        }
        sweep
    }
}

/// The lowest and the highest.
fn bounds(times: &[i64]) -> (i64, i64) {
    with_best_instructions(
        #[inline(always)]
        || {
            times
                .iter()
                .fold((END_OF_TIME, NO_TIME), |(low, high), &time| (low.min(time), high.max(time)))
        },
    )
}

/// A few times that move any clock just as all of `times` do, if they lie close together.
///
/// Within two gaps' worth of rows any clock has come up to them, and then only the highest counts.
pub(crate) fn abridge(times: &[i64], limits: Limits) -> Option<Vec<i64>> {
    let (first, rest) =
        times.split_at_checked(2 * GAP_ROWS).filter(|(_, rest)| !rest.is_empty())?;
    let (lowest_later, highest_later) = bounds(rest);
    let (lowest, highest) = (lowest_later.min(bounds(first).0), highest_later.max(bounds(first).1));
    let is_calm =
        lowest != NO_TIME && !limits.is_jump(lowest, highest) && highest <= limits.ceiling;
    is_calm.then(|| [first, &[highest_later]].concat())
}

/// `R` identifies a row, to report it if it strays.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Clock<R> {
    now: i64,
    /// The latest rows, if they were all too far ahead.
    ahead: Vec<(i64, R)>,
}

impl<R> Clock<R> {
    /// Starts just below the lowest of a file's first times, or with no time if it has none.
    pub fn before(first_times: &[i64]) -> Self {
        let lowest = first_times.iter().filter(|&&time| time != NO_TIME).take(GAP_ROWS).min();
        Self { now: lowest.map_or(NO_TIME, |lowest| lowest - 1), ahead: Vec::new() }
    }

    pub fn now(&self) -> i64 {
        self.now
    }

    /// Reads `times`, which `sweep` describes, and passes on the rows that prove to be strays.
    pub fn read(
        &mut self,
        times: &[i64],
        sweep: Sweep,
        limits: Limits,
        identify: impl Fn(usize) -> R,
        mut stray: impl FnMut(i64, R),
    ) {
        let is_near = |now, time| !limits.is_jump(now, time) && time <= limits.ceiling;
        if self.ahead.is_empty()
            && is_near(self.now, sweep.highest_jump)
            && sweep.highest <= limits.ceiling
        {
            self.now = self.now.max(sweep.highest);
            return;
        }
        for (row, &time) in times.iter().enumerate().filter(|(_, time)| **time != NO_TIME) {
            if is_near(self.now, time) {
                self.now = self.now.max(time);
                self.end(&mut stray);
            } else if time > limits.ceiling {
                stray(time, identify(row));
            } else {
                self.ahead.push((time, identify(row)));
                if self.ahead.len() == GAP_ROWS {
                    self.now = self.ahead.drain(..).map(|(time, _)| time).min().unwrap_or(time);
                }
            }
        }
    }

    /// Ends a run of rows that are ahead before it became a gap: they are strays.
    pub fn end(&mut self, mut stray: impl FnMut(i64, R)) {
        self.ahead.drain(..).for_each(|(time, row)| stray(time, row));
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    const LIMITS: Limits = Limits { max_jump: 100, ceiling: 1_000_000 };

    /// The clock and the stray rows after reading `times` in pieces.
    fn read(times: &[i64], piece: usize) -> (i64, Vec<usize>) {
        let (mut clock, mut strays) = (Clock::before(times), Vec::new());
        for (number, times) in times.chunks(piece).enumerate() {
            let sweep = Sweep::of(times, LIMITS);
            clock.read(times, sweep, LIMITS, |row| number * piece + row, |_, row| strays.push(row));
        }
        clock.end(|_, row| strays.push(row));
        (clock.now(), strays)
    }

    #[test]
    fn a_stray_does_not_move_the_clock_but_a_gap_does() {
        assert_eq!(read(&[5000, 10, 20, 9000, 30], 9), (30, vec![0, 3]));
        assert_eq!(read(&[10, 507, 506, 505, 504, 503, 502, 501], 9).0, 10);
        assert_eq!(read(&[10, 507, 506, 505, 504, 503, 502, 501, 500], 9), (500, vec![]));
        assert_eq!(read(&[&[10][..], &[2_000_000; 20]].concat(), 9).0, 10);
    }

    #[test]
    fn the_result_does_not_depend_on_how_rows_are_cut() {
        let mut rng = StdRng::seed_from_u64(2);
        for _ in 0..500 {
            let mut base = 0;
            let times: Vec<i64> = (0..60)
                .map(|_| match rng.random_range(0..40) {
                    0 => NO_TIME,
                    1 => base + rng.random_range(0..500),
                    step => {
                        base += if step == 2 { 300 } else { 10 };
                        base - rng.random_range(0..50)
                    }
                })
                .collect();
            assert_eq!(read(&times, rng.random_range(2..70)), read(&times, 1), "{times:?}");
        }
    }

    #[test]
    fn watermarks_round_down_before_1970_too() {
        assert_eq!(watermark_at(1999, crate::time::micros(1)), 999);
        assert_eq!(watermark_at(-1, crate::time::micros(0)), -1000);
    }

    #[test]
    fn abridged_times_move_a_clock_as_all_of_them_do() {
        let (mut rng, mut abridged_runs) = (StdRng::seed_from_u64(3), 0);

        let [(mut whole, mut whole_strays), (mut short, mut short_strays)] =
            [(); 2].map(|()| (Clock::before(&[0]), vec![]));
        for _ in 0..5000 {
            let (base, spread) =
                (whole.now() + rng.random_range(-50..400), rng.random_range(1..130));
            let times = Vec::from_iter(
                (0..rng.random_range(1..40)).map(|_| base + rng.random_range(0..spread)),
            );
            let (sweep, abridged) = (Sweep::of(&times, LIMITS), abridge(&times, LIMITS));
            whole.read(&times, sweep, LIMITS, drop, |time, ()| whole_strays.push(time));
            short.read(abridged.as_ref().unwrap_or(&times), sweep, LIMITS, drop, |time, ()| {
                short_strays.push(time)
            });
            assert_eq!(
                (short.now, &short.ahead, short_strays.len()),
                (whole.now, &whole.ahead, whole_strays.len())
            );
            abridged_runs += abridged.iter().len();
        }
        assert!(abridged_runs > 1000 && short_strays == whole_strays);
    }
}
