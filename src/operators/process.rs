//! A user's own state by key, with timers.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::Hash;

use differential_dataflow::{Data, Hashable};
use serde::{Deserialize, Serialize};

use super::lateness::{Cutoffs, refuse_retraction, screen};
use crate::runtime::{
    Block, Blocks, Error, Meaning, Monitor, Origin, Stage, Stateful, add_stateful, map_blocks,
};
use crate::state::{Arrangement, Entries, Lifetime, Persistent, Storable};
use crate::time::{END_OF_TIME, NO_TIME, Time, Timestamp};

/// Why a key's logic is called.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Wake<D> {
    /// A row with this key has come.
    Row(D),
    /// The watermark has reached a timer that was set for this event time.
    Timer(Timestamp),
    /// A batch has begun at or after this wall-clock time.
    ClockTimer(Timestamp),
}

/// All that is kept for one key. When it is empty, nothing is.
#[derive(Clone, Serialize, Deserialize)]
struct Memory<S> {
    state: Option<S>,
    /// In event time, and by the wall clock.
    timers: [BTreeSet<i64>; 2],
}

const EVENT: usize = 0;
const CLOCK: usize = 1;

/// One key's state and timers, and the way to emit rows.
pub struct Context<S, O> {
    memory: Memory<S>,
    /// Timers set during the current call.
    just_set: Vec<i64>,
    emitted: Vec<O>,
    watermark: i64,
    wall_clock: Timestamp,
}

impl<S, O> Context<S, O> {
    /// The key's state. It is kept until it is set to `None`.
    pub fn state(&mut self) -> &mut Option<S> {
        &mut self.memory.state
    }

    /// Emits a row. Its event time is that of the row or timer being handled, or else the watermark.
    pub fn emit(&mut self, row: O) {
        self.emitted.push(row);
    }

    /// Asks for a [`Wake::Timer`] in the batch that takes the watermark to `time`. The end of input
    /// fires every timer, but not those that a timer sets then.
    pub fn set_timer(&mut self, time: Timestamp) {
        self.just_set.push(time.as_micros());
    }

    /// Asks for a [`Wake::ClockTimer`] in the first later batch that begins at or after `time`.
    pub fn set_clock_timer(&mut self, time: Timestamp) {
        self.memory.timers[CLOCK].insert(time.as_micros());
    }

    /// Cancels all the key's timers, of both kinds.
    pub fn cancel_timers(&mut self) {
        self.just_set.clear();
        self.memory.timers = Default::default();
    }

    /// The watermark before this batch.
    pub fn watermark(&self) -> Option<Timestamp> {
        Timestamp::unless_null(self.watermark)
    }

    /// Processing time: the wall clock when this batch began.
    pub fn now(&self) -> Timestamp {
        self.wall_clock
    }
}

/// Rows, each with its position.
type Arrivals<K, D> = Entries<Vec<K>, Vec<(u64, D)>>;

pub(crate) struct Process<'a, KeyOf, Logic> {
    pub name: &'a str,
    pub meaning: Meaning,
    pub key_of: KeyOf,
    pub logic: Logic,
    /// Whether rows wait for the watermark, and are then handled in order of time.
    pub is_ordered: bool,
}

impl<KeyOf: 'static, Logic: 'static> Process<'_, KeyOf, Logic> {
    pub fn apply<'scope, D, K, S, O>(
        self,
        input: Blocks<'scope, Vec<D>>,
        monitor: &Monitor,
    ) -> Blocks<'scope, Vec<O>>
    where
        D: Storable + std::fmt::Debug,
        K: Storable + Data + Hash,
        S: Storable,
        O: Clone + 'static,
        KeyOf: Fn(&D) -> K,
        Logic: FnMut(&K, Wake<D>, &mut Context<S, O>),
    {
        let Self { name, meaning, key_of, logic, is_ordered } = self;
        let (operator, reporter, workers) =
            (name.to_owned(), monitor.clone(), input.scope().peers());
        let arrivals = map_blocks(input, name, monitor, move |block: Block<Vec<D>>, now| {
            refuse_retraction(&operator, &block)?;
            let times = if block.times.is_empty() {
                vec![NO_TIME; block.len()]
            } else {
                block.times.clone()
            };
            let (block, times) = screen(
                block,
                times,
                Cutoffs { needs_time: is_ordered, ..Cutoffs::at(now.inner) },
                (&reporter, now),
            )?;
            let keys: Vec<K> = block.rows.iter().map(&key_of).collect();
            Ok(Arrivals {
                keys,
                times,
                values: block.positions.into_iter().zip(block.rows).collect(),
            }
            .shared_out(workers))
        });
        add_stateful(arrivals, name, meaning, monitor, |operator| Owner {
            memories: Arrangement::of_times(
                operator.clone(),
                Entries::shaped(&Vec::new(), &Vec::new()),
                Lifetime::Forever,
            ),
            waiting: Arrangement::of_times(
                operator,
                Entries::shaped(&Vec::new(), &Vec::new()),
                Lifetime::For(0),
            ),
            received: Vec::new(),
            timers: Default::default(),
            logic,
            is_ordered,
            monitor: monitor.clone(),
            output: std::marker::PhantomData,
        })
    }
}

struct Owner<D, K: Storable + Data + Hash, S, O, Logic> {
    memories: Arrangement<Vec<K>, Vec<Memory<S>>, Option<Timestamp>>,
    /// Rows that are ahead of the watermark.
    waiting: Arrangement<Vec<K>, Vec<(u64, D)>, Option<Timestamp>>,
    received: Vec<Arrivals<K, D>>,
    /// Each key's earliest timer of each kind, as `memories` has them.
    timers: [BTreeSet<(i64, K)>; 2],
    logic: Logic,
    is_ordered: bool,
    monitor: Monitor,
    output: std::marker::PhantomData<O>,
}

impl<D: Storable, K: Storable + Data + Hash, S: Storable, O, Logic> Owner<D, K, S, O, Logic>
where
    Logic: FnMut(&K, Wake<D>, &mut Context<S, O>),
{
    /// The keys that have rows or due timers, each with its rows in the order to handle them.
    fn due(&mut self, watermark: i64, wall_clock: i64) -> BTreeMap<K, Vec<(i64, u64, D)>> {
        let mut rows = Entries::concat(std::mem::take(&mut self.received));
        if self.is_ordered {
            rows.into_iter().for_each(|rows| self.waiting.insert(rows, None));
            rows = Some(self.waiting.expiring(watermark, |_, _| true));
        }
        let mut due = BTreeMap::<K, Vec<_>>::new();
        for Entries { keys, times, values } in rows {
            for ((key, time), (position, row)) in keys.into_iter().zip(times).zip(values) {
                due.entry(key).or_default().push((time, position, row));
            }
        }
        due.values_mut().for_each(|rows| {
            rows.sort_by_key(|&(time, position, _)| {
                (if self.is_ordered { time } else { 0 }, position)
            })
        });
        for (timers, now) in self.timers.iter().zip([watermark, wall_clock]) {
            timers
                .iter()
                .take_while(|(time, _)| *time <= now)
                .for_each(|(_, key)| _ = due.entry(key.clone()).or_default());
        }
        due
    }

    /// Handles one key's rows and timers. `emitted` is told the event time after each call.
    fn run(
        &mut self,
        key: &K,
        rows: Vec<(i64, u64, D)>,
        context: &mut Context<S, O>,
        watermark: i64,
        mut emitted: impl FnMut(i64, usize),
    ) {
        let now = context.wall_clock.as_micros();
        let clock_timers: Vec<i64> = context.memory.timers[CLOCK].range(..=now).copied().collect();
        // Timers that wait for the next batch, so that one that sets another cannot go on for ever.
        let mut put_off = Vec::new();
        let last_row = rows.last().filter(|_| self.is_ordered).map_or(NO_TIME, |&(time, ..)| time);
        let mut rows = rows.into_iter().peekable();
        loop {
            let timer =
                context.memory.timers[EVENT].first().copied().filter(|&time| time <= watermark);
            let is_first = |&(time, ..): &(i64, u64, D)| {
                !self.is_ordered || timer.is_none_or(|timer| time <= timer)
            };
            let (time, wake) = match (rows.next_if(is_first), timer) {
                (Some((time, _, row)), _) => (time, Wake::Row(row)),
                (None, Some(time)) => (time, Wake::Timer(Timestamp::from_micros(time))),
                (None, None) => break,
            };
            let is_timer = matches!(wake, Wake::Timer(_));
            if is_timer {
                context.memory.timers[EVENT].remove(&time);
            }
            (self.logic)(key, wake, context);
            emitted(time, context.emitted.len());
            for set in context.just_set.drain(..) {
                if is_timer && (set <= time || (watermark == END_OF_TIME && set > last_row)) {
                    put_off.push(set);
                } else {
                    context.memory.timers[EVENT].insert(set);
                }
            }
        }
        for time in clock_timers {
            if context.memory.timers[CLOCK].remove(&time) {
                (self.logic)(key, Wake::ClockTimer(Timestamp::from_micros(time)), context);
                emitted(context.watermark, context.emitted.len());
            }
        }
        context.memory.timers[EVENT].extend(put_off.into_iter().chain(context.just_set.drain(..)));
    }

    fn note_timers(&mut self, key: &K, memory: &Memory<S>, are_set: bool) {
        for (earliest, timers) in self.timers.iter_mut().zip(&memory.timers) {
            match timers.first().map(|&time| (time, key.clone())) {
                Some(timer) if are_set => _ = earliest.insert(timer),
                Some(timer) => _ = earliest.remove(&timer),
                None => {}
            }
        }
        if are_set && !memory.timers[CLOCK].is_empty() {
            self.monitor.declare_clock_timers();
        }
    }
}

impl<D: Storable, K: Storable + Data + Hash, S: Storable, O: 'static, Logic> Stage
    for Owner<D, K, S, O, Logic>
where
    Logic: FnMut(&K, Wake<D>, &mut Context<S, O>) + 'static,
{
    type Input = Arrivals<K, D>;
    type Output = Block<Vec<O>>;

    fn accept(
        &mut self,
        _: Time,
        rows: Self::Input,
        _: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        self.received.push(rows);
        Ok(())
    }

    fn finish(
        &mut self,
        now: Time,
        next: Time,
        output: &mut Vec<Self::Output>,
    ) -> Result<(), Error> {
        let wall_clock = self.monitor.wall_clock(now.outer);
        let (keys, rows): (Vec<K>, Vec<_>) =
            self.due(next.inner, wall_clock.as_micros()).into_iter().unzip();
        self.memories.index_by_time();
        let search = self.memories.search(&keys, keys.len());
        let stored = (0..keys.len()).map(|row| {
            search
                .find(row, 0..=0)
                .next()
                .map(|(found, entries, at)| (found, entries.values[at].clone()))
                .unzip()
        });
        let (found, memories): (Vec<_>, Vec<_>) = stored.unzip();
        self.memories.remove(&found.into_iter().flatten().collect::<Vec<_>>());

        let nothing = || Memory { state: None, timers: Default::default() };
        let mut context = Context {
            memory: nothing(),
            just_set: Vec::new(),
            emitted: Vec::new(),
            watermark: now.inner,
            wall_clock,
        };
        let (mut kept, mut times, mut positions) =
            (Entries::shaped(&Vec::new(), &Vec::new()), Vec::new(), Vec::new());
        for ((key, rows), memory) in keys.into_iter().zip(rows).zip(memories) {
            context.memory = memory.unwrap_or_else(nothing);
            self.note_timers(&key, &context.memory, false);
            self.run(&key, rows, &mut context, next.inner, |time, count| {
                times.resize(count, if time == NO_TIME { time } else { time.max(now.inner) })
            });
            positions.resize(times.len(), key.hashed());
            self.note_timers(&key, &context.memory, true);
            if context.memory.state.is_some()
                || context.memory.timers.iter().any(|timers| !timers.is_empty())
            {
                kept.keys.push(key);
                kept.times.push(0);
                kept.values.push(std::mem::replace(&mut context.memory, nothing()));
            }
        }
        if !times.is_empty() {
            output.push(Block {
                rows: context.emitted,
                times,
                positions,
                origin: Origin::Result,
                retraction: false,
            });
        }
        self.memories.insert(kept, None);
        self.memories.advance(next);
        self.waiting.advance(next);
        Ok(())
    }
}

impl<D: Storable, K: Storable + Data + Hash, S: Storable, O: 'static, Logic> Stateful
    for Owner<D, K, S, O, Logic>
where
    Logic: FnMut(&K, Wake<D>, &mut Context<S, O>) + 'static,
{
    fn arrangements(&mut self) -> Vec<&mut dyn Persistent> {
        vec![&mut self.memories, &mut self.waiting]
    }

    fn resumed(&mut self, _: &mut Vec<Self::Output>) {
        let Entries { keys, values, .. } = self.memories.live();
        keys.iter().zip(&values).for_each(|(key, memory)| self.note_timers(key, memory, true));
    }
}
