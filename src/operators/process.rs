//! A user's own state by key, with timers.

use std::collections::BTreeSet;
use std::hash::Hash;

use differential_dataflow::{Data, Hashable};
use serde::{Deserialize, Serialize};

use super::lateness::{Cutoffs, refuse_retraction, screen};
use super::timers::Timers;
use crate::runtime::{
    Block, Blocks, Error, Meaning, Monitor, Origin, Stage, Stateful, add_stateful, map_blocks,
};
use crate::state::{Arrangement, Entries, Groups, Lifetime, Persistent, Storable, all_rows};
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
    timers: [Timers; 2],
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
            clock_timers: BTreeSet::new(),
            logic,
            is_ordered,
            monitor: monitor.clone(),
            output: std::marker::PhantomData,
        })
    }
}

/// The time of a memory that has no timer in event time.
const NO_TIMER: i64 = i64::MAX;

/// A row, with the number of its key.
struct Due<D> {
    key: u32,
    time: i64,
    position: u64,
    row: D,
}

struct Owner<D, K: Storable + Data + Hash, S, O, Logic> {
    /// An entry's time is its key's first timer in event time.
    memories: Arrangement<Vec<K>, Vec<Memory<S>>, Option<Timestamp>>,
    /// Rows that are ahead of the watermark.
    waiting: Arrangement<Vec<K>, Vec<(u64, D)>, Option<Timestamp>>,
    received: Vec<Arrivals<K, D>>,
    /// Each key's first timer by the wall clock, as `memories` has them.
    clock_timers: BTreeSet<(i64, K)>,
    logic: Logic,
    is_ordered: bool,
    monitor: Monitor,
    output: std::marker::PhantomData<O>,
}

impl<D: Storable, K: Storable + Data + Hash, S: Storable, O, Logic> Owner<D, K, S, O, Logic>
where
    Logic: FnMut(&K, Wake<D>, &mut Context<S, O>),
{
    /// The keys that have rows or due timers, and the rows in the order to handle them.
    fn due(&mut self, watermark: i64, wall_clock: i64) -> (Vec<K>, Vec<Due<D>>) {
        let mut parts = std::mem::take(&mut self.received);
        if self.is_ordered {
            self.waiting
                .insert(Entries::concat(parts).unwrap_or(Entries::shaped(&vec![], &vec![])), None);
            parts = vec![self.waiting.expiring(watermark, |_, _| true)];
        }
        let (mut keys, mut rows) = (Groups::numbering(&Vec::new()), Vec::new());
        let mut number =
            |more: &Vec<K>| keys.find_or_add(more, &all_rows(more.len()), &vec![0; more.len()]);
        for Entries { keys, times, values } in parts {
            let numbered = number(&keys).into_iter().zip(times).zip(values);
            rows.extend(numbered.map(|((key, time), (position, row))| Due {
                key,
                time,
                position,
                row,
            }));
        }
        rows.sort_by_key(|due| (due.key, if self.is_ordered { due.time } else { 0 }, due.position));
        let by_clock = self.clock_timers.iter().take_while(|(time, _)| *time <= wall_clock);
        number(&by_clock.map(|(_, key)| key.clone()).collect());
        number(&self.memories.keys_until(watermark.min(NO_TIMER - 1)));
        (keys.take().keys, rows)
    }

    /// Handles one key's rows and timers. `emitted` is told the event time after each call.
    fn run(
        &mut self,
        key: &K,
        rows: &mut Vec<Due<D>>,
        context: &mut Context<S, O>,
        watermark: i64,
        mut emitted: impl FnMut(i64, usize),
    ) {
        let now = context.wall_clock.as_micros();
        let clock_timers: Vec<i64> =
            context.memory.timers[CLOCK].iter().take_while(|&time| time <= now).collect();
        // Timers that wait for the next batch, so that one that sets another cannot go on for ever.
        let mut put_off = Vec::new();
        let last_row = rows.last().filter(|_| self.is_ordered).map_or(NO_TIME, |due| due.time);
        let mut rows = rows.drain(..).peekable();
        loop {
            let timer = context.memory.timers[EVENT].first().filter(|&time| time <= watermark);
            let is_first = |&Due { time, .. }: &Due<D>| {
                !self.is_ordered || timer.is_none_or(|timer| time <= timer)
            };
            let (time, wake) = match (rows.next_if(is_first), timer) {
                (Some(Due { time, row, .. }), _) => (time, Wake::Row(row)),
                (None, Some(time)) => (time, Wake::Timer(Timestamp::from_micros(time))),
                (None, None) => break,
            };
            let is_timer = matches!(wake, Wake::Timer(_));
            if is_timer {
                context.memory.timers[EVENT].remove(time);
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
            if context.memory.timers[CLOCK].remove(time) {
                (self.logic)(key, Wake::ClockTimer(Timestamp::from_micros(time)), context);
                emitted(context.watermark, context.emitted.len());
            }
        }
        for time in put_off.into_iter().chain(context.just_set.drain(..)) {
            context.memory.timers[EVENT].insert(time);
        }
    }

    fn note_clock_timer(&mut self, key: &K, memory: &Memory<S>) {
        if let Some(time) = memory.timers[CLOCK].first() {
            self.clock_timers.insert((time, key.clone()));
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
        let (keys, rows) = self.due(next.inner, wall_clock.as_micros());
        let search = self.memories.search(&keys, keys.len());
        let stored = (0..keys.len()).map(|row| {
            search
                .find(row, i64::MIN..=i64::MAX)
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
        let (mut rows, mut own_rows) = (rows.into_iter().peekable(), Vec::new());
        for ((number, key), memory) in (0..).zip(keys).zip(memories) {
            context.memory = memory.unwrap_or_else(nothing);
            if let Some(time) = context.memory.timers[CLOCK].first() {
                self.clock_timers.remove(&(time, key.clone()));
            }
            own_rows.extend(std::iter::from_fn(|| rows.next_if(|due| due.key == number)));
            self.run(&key, &mut own_rows, &mut context, next.inner, |time, count| {
                times.resize(count, if time == NO_TIME { time } else { time.max(now.inner) })
            });
            positions.resize(times.len(), key.hashed());
            self.note_clock_timer(&key, &context.memory);
            if context.memory.state.is_some()
                || context.memory.timers.iter().any(|timers| timers.first().is_some())
            {
                kept.keys.push(key);
                let timer = context.memory.timers[EVENT].first();
                kept.times.push(timer.map_or(NO_TIMER, |time| time.min(NO_TIMER - 1)));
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
        keys.iter().zip(&values).for_each(|(key, memory)| self.note_clock_timer(key, memory));
    }
}
