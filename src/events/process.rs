//! A user's own logic over each key's rows.

use std::hash::Hash;

use differential_dataflow::Data;

use super::{Events, Keyed, Row, Timing, type_name};
use crate::operators::{Context, Process, Wake};
use crate::runtime::{Block, Mode, meaning};
use crate::state::Storable;

impl<'scope, D: Row + Storable, K: Storable + Data + Hash, KeyOf: Fn(&D) -> K + 'static>
    Keyed<'scope, D, KeyOf>
{
    /// Calls `logic` for each row of a key, in the order of reading, and then for its due timers. It
    /// does the job of Spark's `flatMapGroupsWithState`.
    ///
    /// Under a watermark, a row at or behind it is late. Rows come out in the batch that emits them.
    /// A key is freed when it has no state and no timer.
    pub fn process<S: Storable, O: Row>(
        self,
        name: &str,
        logic: impl FnMut(&K, Wake<D>, &mut Context<S, O>) + 'static,
    ) -> Events<'scope, O> {
        self.process_with(name, logic, false)
    }

    /// Makes rows wait until the watermark reaches them, for a `process` that sees them in order.
    /// They are state until then.
    pub fn in_event_time_order(self) -> InOrder<'scope, D, KeyOf> {
        InOrder(self)
    }

    fn process_with<S: Storable, O: Row>(
        self,
        name: &str,
        logic: impl FnMut(&K, Wake<D>, &mut Context<S, O>) + 'static,
        is_ordered: bool,
    ) -> Events<'scope, O> {
        let Self { events, key: key_of, .. } = self;
        events.require_final_rows(name);
        let kind = if is_ordered {
            format!("a process over {} in order", type_name::<D>())
        } else {
            "a process".to_owned()
        };
        let meaning = meaning([
            ("kind", kind),
            ("key type", type_name::<K>()),
            ("state type", type_name::<S>()),
        ]);
        let blocks = Process { name, meaning, key_of, logic, is_ordered }
            .apply(events.blocks, &events.monitor);
        Events { blocks, monitor: events.monitor, mode: Mode::Append, timing: events.timing }
            .without_unknown_times()
    }
}

/// Rows grouped by key, to be handled in order of event time.
#[must_use = "grouped rows do nothing until they are processed"]
pub struct InOrder<'scope, D: Row, KeyOf>(Keyed<'scope, D, KeyOf>);

impl<'scope, D: Row + Storable, K: Storable + Data + Hash, KeyOf: Fn(&D) -> K + 'static>
    InOrder<'scope, D, KeyOf>
{
    /// As [`Keyed::process`], but a key's rows and event-time timers come in order of time, rows first
    /// on a tie, in the batch that takes the watermark to them. A row with no time goes to the rejects.
    pub fn process<S: Storable, O: Row>(
        self,
        name: &str,
        logic: impl FnMut(&K, Wake<D>, &mut Context<S, O>) + 'static,
    ) -> Events<'scope, O> {
        self.0.events.require_watermark(name);
        self.0.process_with(name, logic, true)
    }
}

impl<D: Row> Events<'_, D> {
    /// A stream with no watermark carries no times, whatever its last operator gave.
    pub(super) fn without_unknown_times(self) -> Self {
        if self.timing == Timing::None {
            self.each_block("untimed", |block, _| Block { times: Vec::new(), ..block })
        } else {
            self
        }
    }
}
