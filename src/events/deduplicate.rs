//! Deduplication of typed rows.

use std::{borrow::Cow, hash::Hash};

use differential_dataflow::Data;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};

use super::{Events, Row, Timing, type_name};
use crate::operators::{Deduplication, Retention};
use crate::runtime::{Block, meaning};
use crate::state::{SegmentTrace, Storable};
use crate::time::Timestamp;

/// The keys that deduplication remembers, each with the event time of the row that was kept.
/// An entry is retracted when its key is freed.
pub type SeenKeys<'scope, K> = Arranged<'scope, TraceAgent<SegmentTrace<K, Option<Timestamp>>>>;

impl<'scope, D: Row> Events<'scope, D> {
    /// Keeps the first row of each key. Keys are never freed.
    ///
    /// The row is emitted in the batch that reads it. Under a watermark, a row at or behind it is late:
    /// it goes to the rejects, and its key is not remembered.
    pub fn deduplicate<K: Storable + Data + Hash>(
        self,
        name: &str,
        key: impl Fn(&D) -> K + 'static,
    ) -> Self {
        self.first_rows(name, Retention::Forever, key).0
    }

    /// Keeps the first row of each key and event time. A key is freed when the watermark reaches
    /// its time.
    ///
    /// Rows are emitted, and are late, as in [`Self::deduplicate`].
    pub fn deduplicate_with_time<K: Storable + Data + Hash>(
        self,
        name: &str,
        key: impl Fn(&D) -> K + 'static,
    ) -> Self {
        self.require_watermark(name);
        self.first_rows(name, Retention::UntilEventTime, key).0
    }

    /// Keeps the first row of each key, whatever the times of the others. A key is freed when the
    /// watermark is its own delay past the kept row's time, and may then be emitted again.
    ///
    /// Rows are emitted, and are late, as in [`Self::deduplicate`].
    pub fn deduplicate_within_watermark<K: Storable + Data + Hash>(
        self,
        name: &str,
        key: impl Fn(&D) -> K + 'static,
    ) -> Self {
        let retention = self.within_delay(name);
        self.first_rows(name, retention, key).0
    }

    /// As [`Self::deduplicate_within_watermark`], and also offers its state to stock operators.
    pub fn deduplicate_and_arrange<K: Storable + Data + Hash>(
        self,
        name: &str,
        key: impl Fn(&D) -> K + 'static,
    ) -> (Self, SeenKeys<'scope, K>) {
        let (scope, retention) = (self.blocks.scope(), self.within_delay(name));
        let (events, mut trace) = self.first_rows(name, retention, key);
        (events, trace.import_named(scope, name))
    }

    fn within_delay(&self, name: &str) -> Retention {
        let Timing::Delay(delay) = self.timing else {
            self.monitor.refuse(format!("{name} needs a watermark with a delay on its input"));
            return Retention::Forever;
        };
        Retention::Within(delay)
    }

    fn first_rows<K: Storable + Data + Hash>(
        self,
        name: &str,
        retention: Retention,
        key: impl Fn(&D) -> K + 'static,
    ) -> (Self, TraceAgent<SegmentTrace<K, Option<Timestamp>>>) {
        self.require_final_rows(name);
        let deduplication = Deduplication {
            name,
            meaning: meaning([("key type", type_name::<K>())]),
            retention,
            shape: Vec::<K>::new(),
            keys_of: move |rows: &Vec<D>| rows.iter().map(&key).collect(),
            times_of: (self.timing != Timing::None).then_some(event_times::<D>),
        };
        let (blocks, trace) = deduplication.apply(self.blocks, &self.monitor);
        (Self { blocks, ..self }, trace)
    }
}

pub(super) fn event_times<D>(block: &Block<Vec<D>>) -> Cow<'_, [i64]> {
    Cow::Borrowed(&block.times)
}
