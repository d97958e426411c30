//! Keeps a stock collection's contents as state, and plays them again after a restore.
//!
//! Stock operators own private traces. They come back by seeing their input once more, in a batch
//! that outputs and ebbtide's own operators ignore.

use std::borrow::Cow;
use std::hash::Hash;
use std::rc::Rc;

use differential_dataflow::{AsCollection, Data, Hashable, VecCollection};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{Concat, Operator};

use super::accumulators::Count;
use crate::runtime::{Error, Meaning, Monitor, Stage, Stateful, add_stateful};
use crate::state::{Arrangement, Entries, Groups, Lifetime, Persistent, Storable};
use crate::time::{NO_TIME, Time};

type Contents<D> = Entries<Vec<D>, Vec<Count>>;

/// The same collection. Without a checkpoint, nothing is kept.
pub(crate) fn persist<'scope, D: Storable + Data + Hash>(
    collection: VecCollection<'scope, Time, D>,
    name: &str,
    meaning: Meaning,
    monitor: &Monitor,
) -> VecCollection<'scope, Time, D> {
    if !monitor.has_checkpoint() {
        return collection;
    }
    let (workers, restoring) = (collection.scope().peers() as u64, monitor.clone());
    // What stock operators upstream make of their own replay is already in this state.
    let live = collection.inner.unary(Pipeline, name, |_, _| {
        move |input, output| {
            input.for_each(|capability, updates| {
                updates
                    .retain(|(_, time, _): &(D, Time, isize)| !restoring.is_restoring(time.outer));
                output.session(&capability).give_container(updates);
            });
        }
    });
    let changes =
        timely::dataflow::operators::vec::Map::map(live.clone(), move |(row, _, diff)| {
            (row.hashed() % workers, (row, diff))
        });
    let replay = add_stateful(changes, name, meaning, monitor, |operator| {
        let shape = Contents::shaped(&Vec::new(), &Vec::new());
        let present =
            Rc::new(|contents: &Contents<D>| contents.values.iter().map(|count| count.0).collect());
        let contents = Arrangement::new(operator, shape.clone(), Lifetime::Forever, present);
        Persist { changes: shape, contents }
    });
    live.concat(replay).as_collection()
}

struct Persist<D: Storable + Data + Hash> {
    changes: Contents<D>,
    contents: Arrangement<Vec<D>, Vec<Count>, i64>,
}

/// Sums the counts of equal rows, and drops the rows that cancel.
fn consolidated<'a, K: Storable + Data + Hash>(
    parts: impl Iterator<Item = Cow<'a, Entries<Vec<K>, Vec<Count>>>>,
) -> Entries<Vec<K>, Vec<Count>> {
    let mut groups = Groups::new(&Entries::shaped(&Vec::new(), &Vec::new()));
    parts.for_each(|counted| groups.absorb(&counted, std::iter::once));
    let summed = groups.take();
    summed.filtered(|row| summed.values[row].0 != 0)
}

impl<D: Storable + Data + Hash> Stage for Persist<D> {
    type Input = (D, isize);
    type Output = (D, Time, isize);

    fn accept(
        &mut self,
        _: Time,
        (row, diff): (D, isize),
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.changes.keys.push(row);
        self.changes.times.push(0);
        self.changes.values.push(Count(diff as i64));
        Ok(())
    }

    fn finish(&mut self, _: Time, next: Time, _: &mut Vec<Self::Output>) -> Result<(), Error> {
        let emptied = self.changes.emptied();
        let changes = Cow::Owned(std::mem::replace(&mut self.changes, emptied));
        self.contents.insert(consolidated(std::iter::once(changes)), None);
        self.contents.advance_combining(next, Some(&mut |parts| consolidated(parts)));
        Ok(())
    }
}

impl<D: Storable + Data + Hash> Stateful for Persist<D> {
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.contents]
    }

    fn resumed(&mut self, output: &mut Vec<Self::Output>) {
        let Entries { keys, values, .. } = consolidated(self.contents.live_parts());
        output.extend(
            keys.into_iter()
                .zip(values)
                .map(|(row, count)| (row, Time::new(0, NO_TIME), count.0 as isize)),
        );
    }
}
