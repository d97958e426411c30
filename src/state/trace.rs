//! A differential trace made of segments.
//!
//! Each entry presents as an insertion and a retraction at its expiry. Once the frontier passes a
//! segment's expiry all of its updates cancel, so dropping it *is* logical compaction. The sorted
//! view that a cursor needs is built only when a stock operator asks for one.

use std::cell::{Cell, OnceCell};
use std::{collections::VecDeque, rc::Rc};

use differential_dataflow::trace::implementations::{ValBuilder, Vector, ord_neu::OrdValBatch};
use differential_dataflow::trace::{
    Builder, Cursor, Description, ExertionLogic, Navigable, Span, Trace, TraceReader,
};
use differential_dataflow::{Data, consolidation::consolidate_updates, logging::Logger};
use timely::PartialOrder;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::{Antichain, Timestamp, frontier::AntichainRef};
use timely::scheduling::Activator;

use super::segment::has_expired;
use crate::time::{END_OF_TIME, Time};

pub(super) type Updates<K, V> = Vec<((K, V), Time, isize)>;
type Sorted<K, V> = OrdValBatch<Vector<((K, V), Time, isize)>>;
type Batches<K, V> = Vec<Rc<SegmentBatch<K, V>>>;

/// A batch of a [`SegmentTrace`].
pub struct SegmentBatch<K: Data, V: Data> {
    updates: Box<dyn Fn() -> Updates<K, V>>,
    expiry: i64,
    sorted: OnceCell<Option<Sorted<K, V>>>,
    /// Stands for this batch and all before it, once no reader needs to tell them apart.
    merged: Cell<Option<Batches<K, V>>>,
}

impl<K: Data, V: Data> SegmentBatch<K, V> {
    pub(super) fn new(expiry: i64, updates: impl Fn() -> Updates<K, V> + 'static) -> Rc<Self> {
        let (sorted, merged) = Default::default();
        Rc::new(Self { updates: Box::new(updates), expiry, sorted, merged })
    }

    /// One batch for all of `parts`, if there are any.
    pub(super) fn of_parts(mut parts: Batches<K, V>) -> Option<Rc<Self>> {
        if parts.len() <= 1 {
            return parts.pop();
        }
        let expiry = parts.iter().map(|part| part.expiry).max()?;
        Some(Self::new(expiry, move || parts.iter().flat_map(|part| (part.updates)()).collect()))
    }

    pub(super) fn offer_merged(&self, merged: Batches<K, V>) {
        self.merged.set(Some(merged));
    }

    /// `None` if the updates cancel.
    fn sorted(&self) -> Option<&Sorted<K, V>> {
        let sort = || {
            let mut updates = (self.updates)();
            consolidate_updates(&mut updates);
            let mut builder = ValBuilder::<K, V, Time, isize>::default();
            builder.push(&mut updates);
            builder.done()
        };
        self.sorted.get_or_init(sort).as_ref()
    }
}

/// The trace behind window and deduplication state, readable by stock differential operators.
///
/// An entry is inserted at `(batch, watermark)` and retracted at `(batch, expiry)`, so the trace
/// read at `(b, w)` holds the state after batch `b` that watermark `w` has not freed.
pub struct SegmentTrace<K: Data, V: Data> {
    /// Everything before `settled_upper`, which every reader has passed.
    settled: Batches<K, V>,
    settled_upper: Antichain<Time>,
    recent: VecDeque<Span<Time, Rc<SegmentBatch<K, V>>>>,
    logical: Antichain<Time>,
    physical: Antichain<Time>,
}

impl<K: Data, V: Data> SegmentTrace<K, V> {
    fn compact(&mut self) {
        let passed = |upper: &Antichain<Time>| {
            PartialOrder::less_equal(upper, &self.logical)
                && PartialOrder::less_equal(upper, &self.physical)
        };
        while let Some(span) = self.recent.pop_front_if(|span| passed(span.upper())) {
            self.settled_upper.clone_from(span.upper());
            let Some(batch) = span.inner else { continue };
            match batch.merged.take() {
                Some(merged) => self.settled = merged,
                None => self.settled.push(batch),
            }
        }
        let watermark = self.logical.iter().map(|time| time.inner).min().unwrap_or(END_OF_TIME);
        self.settled.retain(|batch| !has_expired(batch.expiry, watermark));
    }

    fn settled_span(
        &self,
        batch: Option<Rc<SegmentBatch<K, V>>>,
    ) -> Span<Time, Rc<SegmentBatch<K, V>>> {
        Span::new(
            Description::new(start(), self.settled_upper.clone(), self.logical.clone()),
            batch,
        )
    }
}

fn start() -> Antichain<Time> {
    Antichain::from_elem(Time::minimum())
}

impl<K: Data, V: Data> TraceReader for SegmentTrace<K, V> {
    type Time = Time;
    type Batch = Rc<SegmentBatch<K, V>>;

    fn spans_through(&mut self, upper: AntichainRef<Time>) -> Option<Vec<Span<Time, Self::Batch>>> {
        let before = |bound: &Antichain<Time>| PartialOrder::less_equal(&bound.borrow(), &upper);
        // A span for each segment, so that its sorted view serves for as long as it lives.
        let settled = self.settled.iter().map(|batch| self.settled_span(Some(Rc::clone(batch))));
        let recent = self.recent.iter().filter(|span| span.has_updates() && before(span.upper()));
        before(&self.settled_upper).then(|| settled.chain(recent.cloned()).collect())
    }

    fn set_logical_compaction(&mut self, frontier: AntichainRef<Time>) {
        self.logical = frontier.to_owned();
        self.compact();
    }

    fn get_logical_compaction(&mut self) -> AntichainRef<'_, Time> {
        self.logical.borrow()
    }

    fn set_physical_compaction(&mut self, frontier: AntichainRef<'_, Time>) {
        self.physical = frontier.to_owned();
        self.compact();
    }

    fn get_physical_compaction(&mut self) -> AntichainRef<'_, Time> {
        self.physical.borrow()
    }

    fn map_spans<F: FnMut(&Span<Time, Self::Batch>)>(&self, mut visit: F) {
        if self.settled_upper != start() {
            visit(&self.settled_span(SegmentBatch::of_parts(self.settled.clone())));
        }
        self.recent.iter().for_each(visit);
    }
}

impl<K: Data, V: Data> Trace for SegmentTrace<K, V> {
    fn new(_: OperatorInfo, _: Option<Logger>, _: Option<Activator>) -> Self {
        Self {
            settled: Vec::new(),
            settled_upper: start(),
            recent: VecDeque::new(),
            logical: start(),
            physical: start(),
        }
    }

    // Compaction is done as soon as it is allowed, so there is never work to catch up on.
    fn exert(&mut self) {}

    fn set_exert_logic(&mut self, _: ExertionLogic) {}

    fn insert(&mut self, span: Span<Time, Self::Batch>) {
        self.recent.push_back(span);
    }

    fn close(&mut self) {
        let upper = self.recent.back().map_or(&self.settled_upper, Span::upper).clone();
        if !upper.is_empty() {
            self.insert(Span::empty(upper, Antichain::new()));
        }
    }
}

/// A cursor over the sorted view of a [`SegmentBatch`].
pub struct SegmentCursor<K: Data, V: Data>(Option<<Sorted<K, V> as Navigable>::Cursor>);

impl<K: Data, V: Data> Navigable for SegmentBatch<K, V> {
    type Cursor = SegmentCursor<K, V>;

    fn cursor(&self) -> Self::Cursor {
        SegmentCursor(self.sorted().map(Navigable::cursor))
    }
}

/// Calls a method of the sorted view's cursor, if there is a view.
macro_rules! forward {
    ($cursor:expr, $batch:expr, $method:ident $(, $argument:expr)?) => {
        $cursor.zip($batch.sorted()).map(|(cursor, sorted)| cursor.$method(sorted $(, $argument)?))
    };
}

impl<K: Data, V: Data> Cursor for SegmentCursor<K, V> {
    type Storage = SegmentBatch<K, V>;
    type Key<'a> = &'a K;
    type Val<'a> = &'a V;
    type ValOwn = V;
    type Time = Time;
    type TimeGat<'a> = &'a Time;
    type Diff = isize;
    type DiffGat<'a> = &'a isize;
    type KeyContainer = Vec<K>;
    type ValContainer = Vec<V>;
    type TimeContainer = Vec<Time>;
    type DiffContainer = Vec<isize>;

    fn key_valid(&self, batch: &Self::Storage) -> bool {
        self.get_key(batch).is_some()
    }
    fn val_valid(&self, batch: &Self::Storage) -> bool {
        self.get_val(batch).is_some()
    }
    fn key<'a>(&self, batch: &'a Self::Storage) -> &'a K {
        self.get_key(batch).expect("the cursor is at a key")
    }
    fn val<'a>(&self, batch: &'a Self::Storage) -> &'a V {
        self.get_val(batch).expect("the cursor is at a value")
    }
    fn get_key<'a>(&self, batch: &'a Self::Storage) -> Option<&'a K> {
        forward!(self.0.as_ref(), batch, get_key)?
    }
    fn get_val<'a>(&self, batch: &'a Self::Storage) -> Option<&'a V> {
        forward!(self.0.as_ref(), batch, get_val)?
    }
    fn map_times<L: FnMut(&Time, &isize)>(&mut self, batch: &Self::Storage, logic: L) {
        forward!(self.0.as_mut(), batch, map_times, logic);
    }
    fn step_key(&mut self, batch: &Self::Storage) {
        forward!(self.0.as_mut(), batch, step_key);
    }
    fn seek_key(&mut self, batch: &Self::Storage, key: &K) {
        forward!(self.0.as_mut(), batch, seek_key, key);
    }
    fn step_val(&mut self, batch: &Self::Storage) {
        forward!(self.0.as_mut(), batch, step_val);
    }
    fn seek_val(&mut self, batch: &Self::Storage, value: &V) {
        forward!(self.0.as_mut(), batch, seek_val, value);
    }
    fn rewind_keys(&mut self, batch: &Self::Storage) {
        forward!(self.0.as_mut(), batch, rewind_keys);
    }
    fn rewind_vals(&mut self, batch: &Self::Storage) {
        forward!(self.0.as_mut(), batch, rewind_vals);
    }
}
