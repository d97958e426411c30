//! The shell of every operator that works batch by batch.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use differential_dataflow::lattice::Lattice;
use timely::container::CapacityContainerBuilder;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::dataflow::operators::{Operator, Probe};

use super::{Error, Monitor};
use crate::time::{END_OF_TIME, NO_TIME, Time};

/// An operator's logic. It sees one batch at a time, in order; `now` is that batch and the
/// watermark before it.
pub(crate) trait Stage: 'static {
    type Input: 'static;
    type Output: 'static;

    fn accept(
        &mut self,
        now: Time,
        input: Self::Input,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error>;

    /// The batch is complete. `next` is the batch to come and the watermark after this one.
    fn finish(
        &mut self,
        now: Time,
        next: Time,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error>;

    /// How far the output's watermark trails the input's, in microseconds.
    fn lag(&self) -> i64 {
        0
    }
}

/// Adds an operator that keeps nothing from one batch to the next.
pub(crate) fn add_stage<'scope, S: Stage>(
    input: Stream<'scope, Time, Vec<S::Input>>,
    name: &str,
    monitor: &Monitor,
    stage: S,
) -> Stream<'scope, Time, Vec<S::Output>> {
    add_shared_stage(input, name, monitor, |_| Rc::new(RefCell::new(stage)))
}

/// Adds an operator that takes both watermarks from its own input frontier, and holds one
/// capability, downgraded every batch.
pub(super) fn add_shared_stage<'scope, S: Stage>(
    input: Stream<'scope, Time, Vec<S::Input>>,
    name: &str,
    monitor: &Monitor,
    construct: impl FnOnce(OperatorInfo) -> Rc<RefCell<S>>,
) -> Stream<'scope, Time, Vec<S::Output>> {
    let (probe, monitor) = (monitor.probe().clone(), monitor.clone());
    let stopwatch = monitor.stopwatch(name);
    let stream = input.unary_frontier::<CapacityContainerBuilder<_>, _, _, _>(
        Pipeline,
        name,
        |capability, info| {
            let mut now = *capability.time();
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
                    let (mut stage, mut results) = (stage.borrow_mut(), Vec::new());
                    for item in early.remove(&now.outer).into_iter().flat_map(|(_, items)| items) {
                        monitor
                            .attempt(|| stopwatch.time(|| stage.accept(now, item, &mut results)));
                    }
                    let (next, is_over) =
                        (next_batch(now, frontier, &early), frontier.is_none() && early.is_empty());
                    // A job closes its windows with a batch of its own, or means to leave them open.
                    if let Some(next) = next.filter(|_| !(is_over && monitor.is_driven())) {
                        monitor
                            .attempt(|| stopwatch.time(|| stage.finish(now, next, &mut results)));
                    }
                    output.session(&*capability).give_container(&mut results);
                    let Some(next) = next else { break };
                    let watermark = match next.inner {
                        NO_TIME | END_OF_TIME => next.inner,
                        watermark => watermark.saturating_sub(stage.lag()),
                    };
                    capability.downgrade(&Time::new(next.outer, watermark));
                    now = next;
                    drop(stage);
                    if is_over {
                        running = None;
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
