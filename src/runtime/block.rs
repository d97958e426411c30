//! Blocks: the runs of rows that travel between operators.

use std::{fmt::Debug, sync::Arc};

use timely::dataflow::Stream;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use super::input::InputBlock;
use super::{Error, Monitor, Place, Reason, Reject};
use crate::time::Time;

/// The low bits of a position tell apart the copies of a row that meet again in a union.
const BRANCH_BITS: u32 = 16;

/// Every message is stamped with its batch and the watermark before that batch.
pub(crate) type Blocks<'scope, R> = Stream<'scope, Time, Vec<Block<R>>>;

/// The contents of a block: a `Vec` for the library, Arrow arrays for SQL.
pub(crate) trait Rows: Clone + 'static {
    fn count(&self) -> usize;

    fn retain(self, keep: &[bool]) -> Self;

    fn gather(&self, rows: &[u32]) -> Self;

    /// Removes the first `count` rows and returns them.
    fn split_front(&mut self, count: usize) -> Self;

    /// A row as text, for one that comes from no file.
    fn describe(&self, row: usize) -> String;
}

impl<D: Clone + Debug + 'static> Rows for Vec<D> {
    fn count(&self) -> usize {
        self.len()
    }

    fn retain(mut self, keep: &[bool]) -> Self {
        let mut keep = keep.iter();
        Vec::retain(&mut self, |_| keep.next() == Some(&true));
        self
    }

    fn gather(&self, rows: &[u32]) -> Self {
        rows.iter().map(|&row| self[row as usize].clone()).collect()
    }

    fn split_front(&mut self, count: usize) -> Self {
        self.drain(..count).collect()
    }

    fn describe(&self, row: usize) -> String {
        format!("{:?}", self[row])
    }
}

/// The values where `keep` is true, without a branch to mispredict.
pub(crate) fn retain<T: Copy>(mut values: Vec<T>, keep: &[bool]) -> Vec<T> {
    let mut kept = 0;
    for (row, &keep) in keep.iter().enumerate().take(values.len()) {
        values[kept] = values[row];
        kept += usize::from(keep);
    }
    values.truncate(kept);
    values
}

#[derive(Clone)]
pub(crate) enum Origin {
    /// Rows of a source. They stay on one worker, so their text is at hand for a reject.
    Input(Arc<InputBlock>),
    /// Rows of a stock collection.
    Collection,
    /// An operator's results, which pass down the whole chain in their batch and are never late.
    Result,
}

#[derive(Clone)]
pub(crate) struct Block<R> {
    pub rows: R,
    /// Each row's event time, or empty if the rows have none.
    pub times: Vec<i64>,
    /// Breaks ties: the order of reading for input rows, and a hash of the value for others.
    pub positions: Vec<u64>,
    pub origin: Origin,
    /// Whether the rows are being taken back.
    pub retraction: bool,
}

impl Block<()> {
    /// The position of the `number`th record that the job read.
    pub fn position_of(number: u64) -> u64 {
        number << BRANCH_BITS
    }
}

impl<R: Rows> Block<R> {
    pub fn len(&self) -> usize {
        self.positions.len()
    }

    pub fn is_empty(&self) -> bool {
        self.positions.is_empty()
    }

    /// Replaces the rows by as many others.
    pub fn map_rows<S>(self, map: impl FnOnce(R) -> S) -> Block<S> {
        let Self { rows, times, positions, origin, retraction } = self;
        Block { rows: map(rows), times, positions, origin, retraction }
    }

    pub fn retain(self, keep: &[bool]) -> Self {
        if !keep.contains(&false) {
            return self;
        }
        Self {
            rows: self.rows.retain(keep),
            times: retain(self.times, keep),
            positions: retain(self.positions, keep),
            ..self
        }
    }

    /// The given rows, which may repeat.
    pub fn gather(&self, rows: &[u32]) -> Self {
        let times = if self.times.is_empty() { Vec::new() } else { self.times.gather(rows) };
        let (origin, retraction) = (self.origin.clone(), self.retraction);
        Self {
            rows: self.rows.gather(rows),
            times,
            positions: self.positions.gather(rows),
            origin,
            retraction,
        }
    }

    /// Marks the rows as coming through input `branch` of a union of `branches`.
    pub fn enter_union(&mut self, branch: usize, branches: usize) {
        const MASK: u64 = (1 << BRANCH_BITS) - 1;
        for position in &mut self.positions {
            let path = (*position & MASK) * branches as u64 + branch as u64;
            *position = *position & !MASK | path & MASK;
        }
    }

    pub fn place(&self, row: usize) -> Option<Place> {
        let Origin::Input(input) = &self.origin else { return None };
        Some(input.place(self.positions[row] >> BRANCH_BITS))
    }

    pub fn reject(&self, row: usize, reason: Reason) -> Reject {
        let number = self.positions[row] >> BRANCH_BITS;
        match &self.origin {
            Origin::Input(input) => input.reject(number, reason),
            _ => Reject::derived(reason, self.rows.describe(row)),
        }
    }

    /// The error for a problem with one row, naming its file and line if it has them.
    pub fn error_at(&self, row: usize, problem: String) -> Error {
        match self.place(row) {
            Some(place) => Error::BadRow { place, problem },
            None => Error::BadResult(format!("{problem}, in the row {}", self.rows.describe(row))),
        }
    }
}

/// A stateless operator: `logic` turns each item into any number of others, at the same stamp.
pub(crate) fn map_blocks<'scope, I: 'static, O: 'static, Many: IntoIterator<Item = O>>(
    input: Stream<'scope, Time, Vec<I>>,
    name: &str,
    monitor: &Monitor,
    mut logic: impl FnMut(I, Time) -> Result<Many, Error> + 'static,
) -> Stream<'scope, Time, Vec<O>> {
    let (stopwatch, monitor) = (monitor.stopwatch(name), monitor.clone());
    input.unary(Pipeline, name, move |_, _| {
        move |input, output| {
            input.for_each(|capability, items: &mut Vec<I>| {
                let stamp = *capability.stamp().expect_singleton();
                let mut results = Vec::new();
                for item in items.drain(..) {
                    let mapped = stopwatch.time(|| monitor.attempt(|| logic(item, stamp)));
                    results.extend(mapped.into_iter().flatten());
                }
                output.session(&capability).give_container(&mut results);
            });
        }
    })
}
