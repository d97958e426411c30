//! The shell of every operator that works batch by batch.

use std::collections::BTreeMap;

use differential_dataflow::lattice::Lattice;
use timely::ExchangeData;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::{Exchange, ParallelizationContract};
use timely::dataflow::operators::generic::OperatorInfo;
use timely::dataflow::operators::{Operator, Probe};

use super::{Error, Monitor};
use crate::time::{END_OF_TIME, Time};

/// A message, and the worker that it is for.
pub(crate) type Addressed<M> = (u64, M);

pub(crate) fn to_addressee<M: ExchangeData>()
-> impl ParallelizationContract<Time, Vec<Addressed<M>>> {
    Exchange::new(|(worker, _): &Addressed<M>| *worker)
}

/// An operator's logic. It sees one batch at a time, in order; `now` is that batch and the
/// watermark before it.
pub(crate) trait Stage: 'static {
    type Input: 'static;
    type Output: 'static;

    fn accept(
        &mut self,
        now: Time,
        input: Self::Input,
        outbox: &mut Vec<Self::Output>,
    ) -> Result<(), Error>;

    /// The batch is complete. `next` is the batch to come and the watermark after this one.
    fn finish(
        &mut self,
        now: Time,
        next: Time,
        outbox: &mut Vec<Self::Output>,
    ) -> Result<(), Error>;
}

/// Adds an operator that takes both watermarks from its own input frontier, and holds one
/// capability, downgraded every batch.
pub(crate) fn add_stage<'scope, S: Stage>(
    input: Stream<'scope, Time, Vec<S::Input>>,
    pact: impl ParallelizationContract<Time, Vec<S::Input>>,
    name: &str,
    monitor: &Monitor,
    construct: impl FnOnce(OperatorInfo) -> S,
) -> Stream<'scope, Time, Vec<S::Output>> {
    let probe = monitor.probe().clone();
    let monitor = monitor.clone();
    let stream = input.unary_frontier::<CapacityContainerBuilder<_>, _, _, _>(
        pact,
        name,
        |capability, info| {
            let mut running = Some((capability, construct(info)));
            // Input by batch, with the lowest watermark stamped on it.
            let mut early = BTreeMap::<u64, (i64, Vec<S::Input>)>::new();
            move |(input, frontier), output| {
                input.for_each(|capability, items| {
                    let stamp = meet(capability.stamp().iter()).unwrap_or_default();
                    let (watermark, waiting) =
                        early.entry(stamp.outer).or_insert((stamp.inner, Vec::new()));
                    *watermark = stamp.inner.min(*watermark);
                    waiting.append(items);
                });
                let frontier = meet(frontier.frontier().iter());
                while let Some((capability, stage)) = &mut running {
                    let now = *capability.time();
                    let mut outbox = Vec::new();
                    for item in early.remove(&now.outer).into_iter().flat_map(|(_, items)| items) {
                        monitor.attempt(|| stage.accept(now, item, &mut outbox));
                    }
                    let next = next_batch(now, frontier, &early);
                    // A job closes its windows with a batch of its own, or means to leave them open.
                    let abandoned = frontier.is_none() && early.is_empty() && monitor.is_driven();
                    if let Some(next) = next.filter(|_| !abandoned) {
                        monitor.attempt(|| stage.finish(now, next, &mut outbox));
                    }
                    output.session(&*capability).give_container(&mut outbox);
                    match next {
                        None => break,
                        Some(_) if frontier.is_none() && early.is_empty() => running = None,
                        Some(next) => capability.downgrade(&next),
                    }
                }
            }
        },
    );
    stream.probe_with(&probe)
}

fn meet<'a>(times: impl Iterator<Item = &'a Time>) -> Option<Time> {
    times.copied().reduce(|a, b| a.meet(&b))
}

/// What follows the batch at `now`, if that batch is complete.
///
/// Under a job the frontier moves one batch at a time. In a bare scope it may skip several, and
/// then the stamps of the waiting input say which watermarks lay between.
fn next_batch<T>(
    now: Time,
    frontier: Option<Time>,
    early: &BTreeMap<u64, (i64, T)>,
) -> Option<Time> {
    if frontier.is_some_and(|frontier| frontier.outer == now.outer) {
        return None;
    }
    let waiting: Vec<Time> = early.iter().map(|(&batch, (at, _))| Time::new(batch, *at)).collect();
    let next = meet(waiting.iter().chain(&frontier));
    Some(next.map_or(Time::new(now.outer + 1, END_OF_TIME), |next| next.join(&now)))
}
