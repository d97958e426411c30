//! The shell of every operator that keeps state: it routes the input, reports the state's size,
//! saves it at checkpoints, and restores it through the same exchange.

use std::cell::RefCell;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use timely::container::CapacityContainerBuilder;
use timely::dataflow::operators::generic::{OperatorInfo, source};
use timely::dataflow::operators::vec::Map;
use timely::dataflow::operators::{Concat, Exchange};
use timely::dataflow::{Scope, Stream};

use super::stage::{Stage, add_shared_stage};
use super::{Error, Monitor};
use crate::state::words::OnWire;
use crate::state::{Persistent, Restoring, StateSize, Storable};
use crate::time::Time;

/// A message, and the worker that it is for.
pub(crate) type Addressed<M> = (u64, M);

/// Messages that have yet to be sent to their workers.
pub(crate) type Outbox<'scope, M> = Stream<'scope, Time, Vec<Addressed<M>>>;

/// What an operator's state means, aspect by aspect. A checkpoint resumes only if none has changed,
/// so the wording is part of the stored format.
pub(crate) type Meaning = std::collections::BTreeMap<String, String>;

pub(crate) fn meaning<const N: usize>(aspects: [(&str, String); N]) -> Meaning {
    aspects.into_iter().map(|(aspect, value)| (aspect.to_owned(), value)).collect()
}

/// A stage whose input has been routed by key. All that it keeps from one batch to the next is in
/// arrangements whose keys route the same way, and `finish` advances each of them.
pub(crate) trait Stateful: Stage<Input: Storable> {
    /// Always the same arrangements in the same order.
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent>;

    /// The arrangements were just restored: builds again whatever the stage derives from them. Only
    /// stock operators may be sent anything.
    fn resumed(&mut self, _output: &mut Vec<Self::Output>) {}
}

/// Delivers each message to its worker.
pub(crate) fn send<'scope, M: Storable>(
    messages: Outbox<'scope, M>,
) -> Stream<'scope, Time, Vec<M>> {
    messages
        .map(|(worker, message)| (worker, OnWire(message)))
        .exchange(|(worker, _)| *worker)
        .map(|(_, OnWire(message))| message)
}

pub(crate) fn add_stateful<'scope, S: Stateful>(
    input: Outbox<'scope, S::Input>,
    name: &str,
    meaning: Meaning,
    monitor: &Monitor,
    construct: impl FnOnce(OperatorInfo) -> S,
) -> Stream<'scope, Time, Vec<S::Output>> {
    let number = monitor.declare_state(name, meaning);
    let (scope, built) = (input.scope(), Rc::new(RefCell::new(None)));
    let mut deliveries = input.map(|(worker, message)| (worker, Delivery::Input(message)));
    if monitor.has_checkpoint() {
        deliveries = deliveries.concat(restore(scope, name, monitor, Rc::clone(&built)));
    }
    add_shared_stage(send(deliveries), name, monitor, |operator| {
        let shell = Shell {
            stage: construct(operator),
            name: name.to_owned(),
            number,
            monitor: monitor.clone(),
        };
        Rc::clone(built.borrow_mut().insert(Rc::new(RefCell::new(shell))))
    })
}

#[derive(Clone, Serialize, Deserialize)]
enum Delivery<M> {
    Input(M),
    Restored { arrangement: usize, entries: Vec<u8> },
}

type Built<S> = Rc<RefCell<Option<Rc<RefCell<Shell<S>>>>>>;

/// Each worker reads some of the old workers' shards, and sends on what is no longer its own.
fn restore<'scope, S: Stateful>(
    scope: Scope<'scope, Time>,
    name: &str,
    monitor: &Monitor,
    built: Built<S>,
) -> Outbox<'scope, Delivery<S::Input>> {
    let (name, monitor, worker, workers) =
        (name.to_owned(), monitor.clone(), scope.index(), scope.peers());
    source::<_, CapacityContainerBuilder<_>, _, _>(scope, "restore", move |capability, _| {
        let mut capability = Some(capability);
        move |output| {
            let (Some(capability), Some(shell)) = (capability.take(), built.take()) else { return };
            let Some((folder, stored)) = monitor.stored_state(&name) else { return };
            let (mut shell, at) = (shell.borrow_mut(), Restoring { folder, worker, workers });
            for shards in stored.iter().skip(worker).step_by(workers) {
                for (arrangement, (state, shard)) in
                    shell.stage.arrangements().into_iter().zip(shards).enumerate()
                {
                    let shares = monitor
                        .attempt(|| state.load(shard, &at).map_err(Error::damaged))
                        .into_iter()
                        .flatten();
                    let deliveries = shares
                        .map(|(to, entries)| (to, Delivery::Restored { arrangement, entries }));
                    output.session(&capability).give_container(&mut deliveries.collect::<Vec<_>>());
                }
            }
        }
    })
}

struct Shell<S> {
    stage: S,
    name: String,
    /// Among the job's stateful operators.
    number: usize,
    monitor: Monitor,
}

impl<S: Stateful> Stage for Shell<S> {
    type Input = Delivery<S::Input>;
    type Output = S::Output;

    fn accept(
        &mut self,
        now: Time,
        delivery: Self::Input,
        output: &mut Vec<S::Output>,
    ) -> Result<(), Error> {
        match delivery {
            Delivery::Input(_) if self.monitor.is_restoring(now.outer) => Ok(()),
            Delivery::Input(input) => self.stage.accept(now, input, output),
            Delivery::Restored { arrangement, entries } => {
                let received = self.stage.arrangements()[arrangement].receive(&entries);
                received.map_err(|error| {
                    Error::BadResult(format!("cannot restore {}: {error}", self.name))
                })
            }
        }
    }

    fn finish(&mut self, now: Time, next: Time, output: &mut Vec<S::Output>) -> Result<(), Error> {
        if self.monitor.is_restoring(now.outer) {
            self.stage.arrangements().into_iter().for_each(|state| state.resume(next));
            self.stage.resumed(output);
        } else {
            self.stage.finish(now, next, output)?;
        }
        let mut arrangements = self.stage.arrangements();
        self.monitor.report_size(
            &self.name,
            arrangements.iter().map(|state| state.size()).sum::<StateSize>(),
        );
        if let Some(mut pack) = self.monitor.pack_if_due(now.outer, self.number) {
            let shards = arrangements
                .iter_mut()
                .map(|state| state.save(&mut pack))
                .collect::<Result<_, _>>()?;
            pack.finish()?;
            self.monitor.report_saved(&self.name, shards);
        }
        Ok(())
    }

    fn lag(&self) -> i64 {
        self.stage.lag()
    }
}
