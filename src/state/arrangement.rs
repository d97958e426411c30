//! One operator's state on one worker: the writing end of a [`SegmentTrace`].
//!
//! A batch adds segments, and the frontier drops whole segments. When what is held for
//! nothing (expired entries beside live ones, superseded versions, many tiny segments) outweighs
//! what is live, the live entries are written again, cut by expiry. So memory follows the live
//! state and not the history, at a constant cost an entry.

use std::{borrow::Cow, rc::Rc};

use differential_dataflow::Data;
use differential_dataflow::operators::arrange::{TraceAgent, TraceWriter};
use differential_dataflow::trace::{Description, Span, Trace, TraceReader};
use serde::Serialize;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::{Antichain, Stamp, Timestamp};

use super::index::Index;
use super::persist::StoredSegment;
use super::segment::{Segment, has_expired};
use super::timeline::Timeline;
use super::{Column, Entries, Keys, Lifetime, SegmentBatch, SegmentTrace, all_rows};
use crate::time::{self, END_OF_TIME, NO_TIME, Time};

/// Waste of fewer entries than this is not worth a merge.
const SLACK: usize = 512;
const MERGED_SEGMENT_ROWS: usize = 1 << 16;

/// Gives the value that stock operators see beside each entry's key.
pub(crate) type Presenter<K, V, P> = Rc<dyn Fn(&Entries<K, V>) -> Vec<P>>;

/// Makes one of the entries that it is given in parts.
pub(crate) type Combine<'a, K, V> =
    &'a mut dyn FnMut(&mut dyn Iterator<Item = Cow<Entries<K, V>>>) -> Entries<K, V>;

/// How much state is held, including entries that have expired but share a segment with live ones.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct StateSize {
    /// Keys, groups and partial results.
    pub rows: u64,
    /// The size of their columns and indexes, without memory that keys and accumulators point to.
    pub bytes: u64,
}

impl std::iter::Sum for StateSize {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |a, b| Self { rows: a.rows + b.rows, bytes: a.bytes + b.bytes })
    }
}

pub(super) struct Held<K, V> {
    pub segment: Rc<Segment<K, V>>,
    /// The number of its first entry.
    pub first_number: u32,
    /// Marks the entries that have a newer version. Empty if none has.
    pub superseded: Vec<bool>,
    pub superseded_count: usize,
    /// [`Arrangement::keys_until`] has given every entry of an earlier time.
    pub due_from: i64,
    /// Where a checkpoint has it.
    pub stored: Option<StoredSegment>,
}

impl<K: Keys, V: Column> Held<K, V> {
    pub fn supersede(&mut self, rows: &[u32]) {
        if !rows.is_empty() {
            self.superseded.resize(self.segment.entries.len(), false);
        }
        rows.iter().for_each(|&row| self.superseded[row as usize] = true);
        self.superseded_count += rows.len();
    }

    #[inline]
    pub fn is_superseded(&self, row: usize) -> bool {
        self.superseded.get(row) == Some(&true)
    }

    pub fn live_count(&self, lifetime: Lifetime, watermark: i64) -> usize {
        if self.segment.may_have_expired(lifetime, watermark) {
            self.live_rows(lifetime, watermark).len()
        } else {
            self.segment.entries.len() - self.superseded_count
        }
    }

    pub fn live_rows(&self, lifetime: Lifetime, watermark: i64) -> Vec<u32> {
        let (times, mut count) = (&self.segment.entries.times, 0);
        let mut rows = all_rows(times.len());
        if self.superseded_count > 0 || self.segment.may_have_expired(lifetime, watermark) {
            // The dead are scattered, so this has no branch to mispredict.
            for (row, &time) in times.iter().enumerate() {
                rows[count] = row as u32;
                count += usize::from(!lifetime.is_over(time, watermark) & !self.is_superseded(row));
            }
            rows.truncate(count);
        }
        rows
    }
}

pub(crate) struct Arrangement<K: Keys, V, P: Data> {
    pub(super) shape: Entries<K, V>,
    pub(super) lifetime: Lifetime,
    /// The open batch, and the watermark before it.
    pub(super) now: Time,
    /// Segments in order of arrival. Their entries are numbered in that order, modulo 2^32.
    pub(super) held: Vec<Held<K, V>>,
    pub(super) next_number: u32,
    pub(super) index: Index,
    pub(super) timeline: Timeline,
    /// Whether stock operators read the trace.
    pub(super) shared: bool,
    added: Vec<Rc<Segment<K, V>>>,
    pub(super) rows_after_merge: usize,
    present: Presenter<K, V, P>,
    writer: TraceWriter<SegmentTrace<K::Key, P>>,
    reader: TraceAgent<SegmentTrace<K::Key, P>>,
}

impl<K: Keys, V: Column> Arrangement<K, V, Option<time::Timestamp>> {
    /// An arrangement that shows stock operators each key's times.
    pub fn of_times(operator: OperatorInfo, shape: Entries<K, V>, lifetime: Lifetime) -> Self {
        let present = |entries: &Entries<K, V>| {
            entries.times.iter().map(|&time| time::Timestamp::unless_null(time)).collect()
        };
        Self::new(operator, shape, lifetime, Rc::new(present))
    }
}

impl<K: Keys, V: Column, P: Data> Arrangement<K, V, P> {
    pub fn new(
        operator: OperatorInfo,
        shape: Entries<K, V>,
        lifetime: Lifetime,
        present: Presenter<K, V, P>,
    ) -> Self {
        let trace = SegmentTrace::new(operator.clone(), None, None);
        let (reader, writer) = TraceAgent::new(trace, operator, None);
        Self {
            shape,
            lifetime,
            now: Time::minimum(),
            held: Vec::new(),
            next_number: 0,
            index: Index::default(),
            timeline: Timeline::default(),
            shared: false,
            added: Vec::new(),
            rows_after_merge: 0,
            present,
            writer,
            reader,
        }
    }

    /// A handle for stock operators. It holds back compaction until it is advanced or dropped.
    pub fn share(&mut self) -> TraceAgent<SegmentTrace<K::Key, P>> {
        self.shared = true;
        self.reader.clone()
    }

    pub fn segments(&self) -> impl Iterator<Item = &Segment<K, V>> {
        self.held.iter().map(|held| &*held.segment)
    }

    /// A copy of the newest version of every entry that has not expired.
    pub fn live(&self) -> Entries<K, V> {
        let mut live = self.shape.emptied();
        let rows = Vec::from_iter(
            self.held.iter().map(|held| held.live_rows(self.lifetime, self.now.inner)),
        );
        live.reserve(rows.iter().map(Vec::len).sum());
        self.segments()
            .zip(rows)
            .for_each(|(segment, rows)| live.extend_from(&segment.entries, &rows));
        live
    }

    /// As [`Self::live`], a segment at a time, and with a copy only where some entries are dead.
    pub fn live_parts(&self) -> impl Iterator<Item = Cow<'_, Entries<K, V>>> {
        self.held.iter().map(|held| {
            let (entries, rows) =
                (&held.segment.entries, held.live_rows(self.lifetime, self.now.inner));
            if rows.len() == entries.len() {
                Cow::Borrowed(entries)
            } else {
                Cow::Owned(entries.gather(&rows))
            }
        })
    }

    /// Adds a segment to the open batch.
    pub fn insert(&mut self, entries: Entries<K, V>, replaces: Option<Entries<K, V>>) {
        if !entries.is_empty() {
            let segment = self.hold(entries, replaces);
            self.added.push(segment);
        }
    }

    /// Ends the open batch: the frontier moves to `next`, and frees what it passes.
    pub fn advance(&mut self, next: Time) {
        self.advance_combining(next, None);
    }

    /// As [`Self::advance`], for state in which `combine` can join entries of equal key and time.
    pub fn advance_combining(&mut self, next: Time, combine: Option<Combine<K, V>>) {
        let lower = std::mem::replace(&mut self.now, next);
        let added = std::mem::take(&mut self.added);
        let mut batch = SegmentBatch::of_parts(
            added.into_iter().map(|segment| self.batch_of(segment)).collect(),
        );
        self.drop_expired();
        let doubled = combine.is_some() && self.rows() > 2 * self.rows_after_merge + SLACK;
        if doubled || self.is_wasteful() {
            let (held, mut uncombined) = (self.rows(), 0);
            let live = match combine {
                Some(combine) => {
                    combine(&mut self.live_parts().inspect(|part| uncombined += part.len()))
                }
                None => self.live(),
            };
            let merged = self.replace_all(live);
            // State that hardly shrank is not combined again at the size that it keeps coming back to.
            if 2 * self.rows_after_merge > uncombined {
                self.rows_after_merge = held.min(2 * uncombined);
            }
            batch.get_or_insert_with(|| SegmentBatch::new(NO_TIME, Vec::new)).offer_merged(merged);
        }

        let upper = Antichain::from_elem(next);
        let since = Antichain::from_elem(Time::minimum());
        let description = Description::new(Antichain::from_elem(lower), upper.clone(), since);
        self.writer.insert(Span::new(description, batch), Stamp::from_elem(lower));
        self.reader.set_logical_compaction(upper.borrow());
        self.reader.set_physical_compaction(upper.borrow());
    }

    pub(super) fn rows(&self) -> usize {
        self.segments().map(|segment| segment.entries.len()).sum()
    }

    fn hold(
        &mut self,
        entries: Entries<K, V>,
        replaces: Option<Entries<K, V>>,
    ) -> Rc<Segment<K, V>> {
        let segment = Rc::new(Segment::new(entries, replaces, self.now, self.lifetime));
        let first_number = self.next_number;
        self.next_number = first_number.wrapping_add(segment.entries.len() as u32);
        let (superseded, superseded_count) = (Vec::new(), 0);
        self.held.push(Held {
            segment: Rc::clone(&segment),
            first_number,
            superseded,
            superseded_count,
            due_from: segment.earliest_time,
            stored: None,
        });
        segment
    }

    fn drop_expired(&mut self) {
        self.held.retain(|held| !has_expired(held.segment.expiry, self.now.inner));
        if self.held.is_empty() {
            self.index.clear();
            self.timeline.clear();
        }
    }

    fn is_wasteful(&self) -> bool {
        let dead = |held: &Held<K, V>| {
            held.superseded_count.max(held.segment.expired(self.lifetime, self.now.inner))
        };
        let dead: usize = self.held.iter().map(dead).sum();
        let live = self.rows() - dead;
        // An old segment keeps the index from forgetting the dropped ones that came after it.
        let numbered =
            self.held.first().map_or(0, |held| self.next_number.wrapping_sub(held.first_number));
        // Every batch visits every segment, so their number may only grow as the root of the size.
        dead > 2 * live + SLACK
            || numbered as usize > 4 * (live + SLACK)
            || self.held.len().pow(2) > 16 * live + SLACK
    }

    fn replace_all(&mut self, entries: Entries<K, V>) -> Vec<Rc<SegmentBatch<K::Key, P>>> {
        self.held.clear();
        self.index.clear();
        self.timeline.clear();
        self.rows_after_merge = entries.len();
        let segments: Vec<_> = if self.lifetime == Lifetime::Forever && !entries.is_empty() {
            vec![self.hold(entries, None)]
        } else {
            entries.by_time(MERGED_SEGMENT_ROWS).map(|piece| self.hold(piece, None)).collect()
        };
        segments.into_iter().map(|segment| self.batch_of(segment)).collect()
    }

    fn batch_of(&self, segment: Rc<Segment<K, V>>) -> Rc<SegmentBatch<K::Key, P>> {
        let (present, lifetime) = (Rc::clone(&self.present), self.lifetime);
        SegmentBatch::new(segment.expiry, move || {
            let entered = segment.entered;
            let mut updates = Vec::new();
            let replaced = segment.replaces.iter().map(|entries| (entries, -1));
            for (entries, diff) in replaced.chain([(&segment.entries, 1)]) {
                for (row, value) in present(entries).into_iter().enumerate() {
                    let data = (entries.keys.key(row), value);
                    let expiry = lifetime.expiry(entries.times[row]).max(entered.inner);
                    if expiry != END_OF_TIME {
                        updates.push((data.clone(), Time::new(entered.outer, expiry), -diff));
                    }
                    updates.push((data, entered, diff));
                }
            }
            updates
        })
    }
}
