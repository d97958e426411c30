//! One key's entries in order of time.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

/// An entry's time and number.
pub(super) type Moment = (i64, u32);

/// Most keys have no more, and these need no allocation.
const FEW: usize = 3;

pub(super) enum Moments {
    Few { times: [i64; FEW], numbers: [u32; FEW], len: u8 },
    Many(BTreeSet<Moment>),
}

impl Default for Moments {
    fn default() -> Self {
        Self::Few { times: [0; FEW], numbers: [0; FEW], len: 0 }
    }
}

impl Moments {
    pub fn len(&self) -> usize {
        match self {
            Self::Few { len, .. } => usize::from(*len),
            Self::Many(moments) => moments.len(),
        }
    }

    /// May drop the earliest to make room, if its time `is_over`.
    pub fn insert(&mut self, moment: Moment, is_over: impl Fn(i64) -> bool) {
        if let Self::Few { times, numbers, len } = *self
            && usize::from(len) == FEW
        {
            if is_over(times[0]) {
                self.remove((times[0], numbers[0]));
            } else {
                *self = Self::Many(times.into_iter().zip(numbers).collect());
            }
        }
        match self {
            Self::Many(moments) => _ = moments.insert(moment),
            Self::Few { times, numbers, len } => {
                let mut at = usize::from(*len);
                while at > 0 && (times[at - 1], numbers[at - 1]) > moment {
                    (times[at], numbers[at]) = (times[at - 1], numbers[at - 1]);
                    at -= 1;
                }
                (times[at], numbers[at]) = moment;
                *len += 1;
            }
        }
    }

    pub fn remove(&mut self, moment: Moment) {
        match self {
            Self::Many(moments) => _ = moments.remove(&moment),
            Self::Few { times, numbers, len } => {
                let end = usize::from(*len);
                let Some(found) = (0..end).find(|&at| numbers[at] == moment.1) else { return };
                for at in found + 1..end {
                    (times[at - 1], numbers[at - 1]) = (times[at], numbers[at]);
                }
                *len -= 1;
            }
        }
    }

    pub fn within(&self, range: RangeInclusive<i64>) -> impl Iterator<Item = Moment> {
        let (first, last) = range.into_inner();
        let (mut at, mut many) = (0, None);
        std::iter::from_fn(move || match self {
            Self::Few { times, numbers, len } => {
                let found = (at..usize::from(*len)).find(|&at| times[at] >= first)?;
                at = found + 1;
                (times[found] <= last).then_some((times[found], numbers[found]))
            }
            Self::Many(moments) => {
                let rest = many.get_or_insert_with(|| moments.range((first, 0)..));
                rest.next().copied().filter(|&(time, _)| time <= last)
            }
        })
    }
}
