//! Brings a stock collection onto ebbtide's batches, under a watermark.

use std::collections::BTreeMap;
use std::hash::Hash;
use std::rc::Rc;

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::lattice::Lattice;
use differential_dataflow::{ExchangeData, Hashable, VecCollection};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::channels::pact::{Exchange, Pipeline};
use timely::dataflow::operators::generic::{OutputBuilder, builder_rc::OperatorBuilder};
use timely::dataflow::operators::vec::Broadcast;
use timely::dataflow::operators::{Operator, Probe};

use crate::runtime::{Block, Blocks, Monitor, Origin};
use crate::time::clock::watermark_at;
use crate::time::{Duration, END_OF_TIME, NO_TIME, Time};

const BLOCK_ROWS: usize = 4096;

type TimeOf<D> = Rc<dyn Fn(&D) -> i64>;

/// Where a collection's rows get their event time and their watermark.
pub(crate) struct Stamping<D> {
    pub time: Option<TimeOf<D>>,
    /// With a delay the watermark follows the highest time so far, as in Spark. Without one it is
    /// the collection's own frontier.
    pub delay: Option<Duration>,
}

/// Sums each batch's updates, so that what cancels within a batch is never seen, and emits the rest
/// once the batch is complete.
pub(crate) fn into_blocks<'scope, D: ExchangeData + Hash>(
    collection: VecCollection<'scope, Time, D>,
    stamping: Stamping<D>,
    monitor: &Monitor,
) -> Blocks<'scope, Vec<D>> {
    let Stamping { time, delay } = stamping;
    let clock_time = time.clone().filter(|_| delay.is_some());
    let peaks = collection.inner.clone().unary(Pipeline, "highest times", |_, _| {
        move |input, output| {
            input.for_each(|capability, updates| {
                let Some(time) = &clock_time else { return };
                let mut peaks = BTreeMap::<u64, i64>::new();
                for (row, at, _) in updates.iter() {
                    let peak = peaks.entry(at.outer).or_insert(NO_TIME);
                    *peak = time(row).max(*peak);
                }
                output.session(&capability).give_container(&mut Vec::from_iter(peaks));
            });
        }
    });

    let mut builder = OperatorBuilder::new("watermark".to_owned(), collection.scope());
    let by_row = Exchange::new(|(row, _, _): &(D, Time, isize)| row.hashed());
    let mut updates = builder.new_input(collection.inner, by_row);
    let mut peaks = builder.new_input(peaks.broadcast(), Pipeline);
    // Unconnected, so that the output's watermark can run ahead of the input's.
    let (output, stream) = builder.new_output_connection::<Vec<Block<Vec<D>>>, _>([]);
    let mut output = OutputBuilder::<_, CapacityContainerBuilder<_>>::from(output);
    let (reached_so_far, restoring) = (monitor.declare_watermark(), monitor.clone());
    builder.build(move |mut capabilities| {
        let mut pending = BTreeMap::<u64, Pending<D>>::new();
        move |frontiers| {
            updates.for_each(|_, updates| {
                for (row, at, diff) in
                    updates.drain(..).filter(|(_, at, _)| !restoring.is_restoring(at.outer))
                {
                    pending.entry(at.outer).or_default().updates.push((row, diff));
                }
            });
            peaks.for_each(|_, peaks| {
                for (batch, peak) in
                    peaks.drain(..).filter(|(batch, _)| !restoring.is_restoring(*batch))
                {
                    let highest = &mut pending.entry(batch).or_default().highest;
                    *highest = Some(peak).max(*highest);
                }
            });
            let Some(capability) = capabilities.first_mut() else { return };
            let frontier = frontiers.iter().flat_map(|input| input.frontier().to_vec());
            let frontier = frontier.reduce(|a, b| a.meet(&b));
            let mut next = *capability.time();
            while let Some(entry) = pending.first_entry()
                && frontier.is_none_or(|frontier| *entry.key() < frontier.outer)
            {
                let (batch, Pending { updates, highest }) = entry.remove_entry();
                capability.downgrade(&Time::new(batch, next.inner));
                let mut blocks = blocks_of(updates, time.as_deref());
                output.activate().session(&*capability).give_container(&mut blocks);
                let reached =
                    highest.zip(delay).map(|(highest, delay)| watermark_at(highest, delay));
                next = Time::new(batch + 1, reached.unwrap_or(NO_TIME).max(next.inner));
            }
            match frontier {
                None => capabilities.clear(),
                Some(frontier) if frontier.outer == capability.time().outer => {}
                Some(frontier) => {
                    let follows = delay.is_none() || frontier.inner == END_OF_TIME;
                    let watermark =
                        if follows { frontier.inner } else { reached_so_far(next.inner) };
                    capability.downgrade(&Time::new(frontier.outer, watermark));
                }
            }
        }
    });
    stream.probe_with(monitor.probe())
}

struct Pending<D> {
    updates: Vec<(D, isize)>,
    /// The batch's highest event time on any worker.
    highest: Option<i64>,
}

impl<D> Default for Pending<D> {
    fn default() -> Self {
        Self { updates: Vec::new(), highest: None }
    }
}

fn blocks_of<D: ExchangeData + Hash>(
    mut updates: Vec<(D, isize)>,
    time: Option<&dyn Fn(&D) -> i64>,
) -> Vec<Block<Vec<D>>> {
    consolidate(&mut updates);
    let (retracted, inserted): (Vec<_>, Vec<_>) =
        updates.into_iter().partition(|(_, diff)| *diff < 0);
    let mut blocks = Vec::new();
    for (updates, retraction) in [(retracted, true), (inserted, false)] {
        let copies = |(row, diff): (D, isize)| std::iter::repeat_n(row, diff.unsigned_abs());
        let mut rows = updates.into_iter().flat_map(copies).peekable();
        while rows.peek().is_some() {
            let rows: Vec<D> = rows.by_ref().take(BLOCK_ROWS).collect();
            let times = time.map(|time| rows.iter().map(time).collect()).unwrap_or_default();
            let positions = rows.iter().map(Hashable::hashed).collect();
            blocks.push(Block { rows, times, positions, origin: Origin::Collection, retraction });
        }
    }
    blocks
}
