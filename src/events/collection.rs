//! To and from stock differential collections.

use std::{hash::Hash, rc::Rc};

use differential_dataflow::{AsCollection, Data, ExchangeData, VecCollection};

use super::{Events, Row, Timing, micros_of, type_name};
use crate::operators::{Stamping, into_blocks, persist};
use crate::runtime::{Block, Mode, Monitor, map_blocks, meaning};
use crate::state::Storable;
use crate::time::{Duration, Time, Timestamp};

impl<'scope, D: Row> Events<'scope, D> {
    /// The rows as a stock collection, each at its batch and its event time. A row that is behind
    /// the watermark, or has no time, is at the watermark.
    ///
    /// The job is refused for results in update or complete mode, which would be counted twice. A job
    /// with a checkpoint must use [`Self::persist`] or [`Self::transient_collection`] instead.
    pub fn collection(self) -> VecCollection<'scope, Time, D> {
        if self.monitor.has_checkpoint() {
            self.monitor.refuse(
                "stock operators would come back empty after a restart; use persist(name) in place of collection(), \
                 or transient_collection() if none of them keeps state",
            );
        }
        self.transient_collection()
    }

    /// As [`Self::collection`], and a checkpoint keeps the collection's contents. After a restart
    /// stock operators see them again, in a batch 0 that outputs and ebbtide's operators ignore.
    /// A row is stored until it is retracted; no watermark frees it.
    pub fn persist(self, name: &str) -> VecCollection<'scope, Time, D>
    where
        D: Storable + Data + Hash,
    {
        let monitor = self.monitor.clone();
        self.transient_collection().persist(&monitor, name)
    }

    /// As [`Self::collection`], for stock operators that need no earlier rows after a restart, or
    /// whose input is persisted further down.
    pub fn transient_collection(self) -> VecCollection<'scope, Time, D> {
        self.require_final_rows("a collection");
        let updates = |block: Block<Vec<D>>, now: Time| {
            let diff = if block.retraction { -1 } else { 1 };
            let times = block.times.into_iter().chain(std::iter::repeat(now.inner));
            let stamp = move |time: i64| Time::new(now.outer, time.max(now.inner));
            Ok(block.rows.into_iter().zip(times).map(move |(row, time)| (row, stamp(time), diff)))
        };
        map_blocks(self.blocks, "collection", &self.monitor, updates).as_collection()
    }
}

/// Keeps a stock collection in checkpoints.
pub trait Persist {
    /// The same collection, which is played again after a restart, as in [`Events::persist`].
    #[must_use]
    fn persist(self, monitor: &Monitor, name: &str) -> Self;
}

impl<D: Storable + Data + Hash> Persist for VecCollection<'_, Time, D> {
    fn persist(self, monitor: &Monitor, name: &str) -> Self {
        persist(
            self,
            name,
            meaning([("kind", "a collection".to_owned()), ("row type", type_name::<D>())]),
            monitor,
        )
    }
}

/// Brings a stock collection to ebbtide's operators and sinks.
///
/// A batch's updates are summed and passed on when the batch is complete. A retraction that is left
/// is an [`Error::Retraction`](crate::Error::Retraction) at any operator, fold or output that cannot
/// take a row back. Of rows that tie in one batch, the winner depends on their values alone.
pub trait IntoEvents<'scope, D: Row> {
    /// Gives the rows event times, and a watermark `delay` behind the highest so far.
    fn watermark<T: Into<Option<Timestamp>>>(
        self,
        monitor: &Monitor,
        time: impl Fn(&D) -> T + 'static,
        delay: Duration,
    ) -> Events<'scope, D>;

    /// Gives the rows event times, and keeps the collection's frontier as their watermark.
    fn timed<T: Into<Option<Timestamp>>>(
        self,
        monitor: &Monitor,
        time: impl Fn(&D) -> T + 'static,
    ) -> Events<'scope, D>;

    /// The rows, with no event time.
    fn events(self, monitor: &Monitor) -> Events<'scope, D>;

    /// The rows as a changelog, which an output writes with `_batch` and `_diff`.
    fn changes(self, monitor: &Monitor) -> Events<'scope, D>;
}

impl<'scope, D: Row + ExchangeData + Hash> IntoEvents<'scope, D>
    for VecCollection<'scope, Time, D>
{
    fn watermark<T: Into<Option<Timestamp>>>(
        self,
        monitor: &Monitor,
        time: impl Fn(&D) -> T + 'static,
        delay: Duration,
    ) -> Events<'scope, D> {
        monitor.check_delay(delay);
        let time = Rc::new(move |row: &D| micros_of(time(row)));
        stamped(
            self,
            monitor,
            Stamping { time: Some(time), delay: Some(delay) },
            Timing::Delay(delay),
        )
    }

    fn timed<T: Into<Option<Timestamp>>>(
        self,
        monitor: &Monitor,
        time: impl Fn(&D) -> T + 'static,
    ) -> Events<'scope, D> {
        let time = Rc::new(move |row: &D| micros_of(time(row)));
        stamped(self, monitor, Stamping { time: Some(time), delay: None }, Timing::Frontier)
    }

    fn events(self, monitor: &Monitor) -> Events<'scope, D> {
        stamped(self, monitor, Stamping { time: None, delay: None }, Timing::None)
    }

    fn changes(self, monitor: &Monitor) -> Events<'scope, D> {
        Events { mode: Mode::Changelog, ..self.events(monitor) }
    }
}

fn stamped<'scope, D: Row + ExchangeData + Hash>(
    collection: VecCollection<'scope, Time, D>,
    monitor: &Monitor,
    stamping: Stamping<D>,
    timing: Timing,
) -> Events<'scope, D> {
    let blocks = into_blocks(collection, stamping, monitor);
    Events { blocks, monitor: monitor.clone(), mode: Mode::Append, timing }
}
