//! The library's typed front: streams of a user's own types, over the shared operators.

mod collection;
mod deduplicate;
pub mod folds;
mod input;
mod join;
mod keyed;
mod process;
mod session;

use std::fmt::Debug;

pub use self::collection::{IntoEvents, Persist};
pub use self::deduplicate::SeenKeys;
pub use self::input::{Input, Table};
pub use self::join::{JoinRow, Joined};
pub use self::keyed::{Keyed, RunningResults, Windowed};
pub use self::process::InOrder;
pub use self::session::Sessioned;
use crate::operators::union;
use crate::runtime::{Block, Blocks, Mode, Monitor, map_blocks};
use crate::time::{Duration, NO_TIME, Timestamp};

/// A type that can be a row of [`Events`].
pub trait Row: Clone + Debug + 'static {}

impl<T: Clone + Debug + 'static> Row for T {}

/// What the rows of a stream know of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum Timing {
    None,
    /// Event times, under a watermark whose delay is not known.
    Frontier,
    Delay(Duration),
}

/// A stream of rows in batches, which may carry event times under a watermark.
///
/// `map`, `filter`, `flat_map`, `inspect` and `union` pass rows on in their own batch, find none late,
/// and keep no state.
#[derive(Clone)]
#[must_use = "a stream does nothing until it is written, inspected or made a collection"]
pub struct Events<'scope, D: Row> {
    pub(crate) blocks: Blocks<'scope, Vec<D>>,
    pub(crate) monitor: Monitor,
    /// Anything but append marks the changing results of an aggregate.
    pub(crate) mode: Mode,
    timing: Timing,
}

/// A type's name without its paths, which change when code moves. Stored state does not describe
/// itself, so this is what keeps it from being read as another type.
fn type_name<T>() -> String {
    let words = std::any::type_name::<T>()
        .split_inclusive(|c: char| !c.is_alphanumeric() && c != '_' && c != ':');
    words.filter_map(|word| word.rsplit("::").next()).collect()
}

fn micros_of(time: impl Into<Option<Timestamp>>) -> i64 {
    time.into().map_or(NO_TIME, Timestamp::as_micros)
}

impl<'scope, D: Row> Events<'scope, D> {
    /// Replaces each row. The new row keeps the old one's event time.
    pub fn map<E: Row>(self, mut logic: impl FnMut(D) -> E + 'static) -> Events<'scope, E> {
        self.each_block("map", move |block, _| {
            block.map_rows(|rows| rows.into_iter().map(&mut logic).collect())
        })
    }

    /// Keeps the rows that satisfy `predicate`. The others still move the watermark.
    pub fn filter(self, mut predicate: impl FnMut(&D) -> bool + 'static) -> Self {
        self.each_block("filter", move |block, _| {
            let keep: Vec<bool> = block.rows.iter().map(&mut predicate).collect();
            block.retain(&keep)
        })
    }

    /// Replaces each row by any number of rows, which keep its event time.
    pub fn flat_map<I>(self, mut logic: impl FnMut(D) -> I + 'static) -> Events<'scope, I::Item>
    where
        I: IntoIterator<Item: Row>,
    {
        self.each_block("flat_map", move |block, _| {
            let (mut rows, mut times, mut positions) = (Vec::new(), Vec::new(), Vec::new());
            for (index, row) in block.rows.into_iter().enumerate() {
                rows.extend(logic(row));
                positions.resize(rows.len(), block.positions[index]);
                if let Some(&time) = block.times.get(index) {
                    times.resize(rows.len(), time);
                }
            }
            Block { rows, times, positions, origin: block.origin, retraction: block.retraction }
        })
    }

    /// Shows `observe` each row, its batch, and 1, or -1 if the row is being taken back.
    pub fn inspect(self, mut observe: impl FnMut(&D, u64, isize) + 'static) -> Self {
        self.each_block("inspect", move |block, batch| {
            let diff = if block.retraction { -1 } else { 1 };
            block.rows.iter().for_each(|row| observe(row, batch, diff));
            block
        })
    }

    /// Ends the stream, showing `observe` each row as [`Self::inspect`] does.
    pub fn for_each(self, observe: impl FnMut(&D, u64, isize) + 'static) {
        use timely::dataflow::operators::Probe;
        let Self { blocks, monitor, .. } = self.inspect(observe);
        blocks.probe_with(monitor.probe());
    }

    /// The rows of both streams, under the lower of their watermarks.
    ///
    /// The job is refused if only one of them has a watermark, or if their modes differ.
    pub fn union(self, other: Self) -> Self {
        if (self.timing == Timing::None) != (other.timing == Timing::None) {
            self.monitor.refuse("a union needs a watermark on both inputs or on neither");
        }
        if self.mode != other.mode {
            let (ours, theirs) = (self.mode, other.mode);
            self.monitor.refuse(format!("a union cannot mix {ours} and {theirs} modes"));
        }
        let blocks = union(vec![self.blocks, other.blocks], &self.monitor);
        Self { blocks, timing: self.timing.max(other.timing), ..self }
    }

    fn each_block<E: Row>(
        self,
        name: &str,
        mut logic: impl FnMut(Block<Vec<D>>, u64) -> Block<Vec<E>> + 'static,
    ) -> Events<'scope, E> {
        let blocks = map_blocks(self.blocks, name, &self.monitor, move |block, now| {
            Ok(Some(logic(block, now.outer)).filter(|block| !block.is_empty()))
        });
        Events { blocks, monitor: self.monitor, mode: self.mode, timing: self.timing }
    }

    /// Refuses the job if `operator` would take a result that is still changing for a new row.
    fn require_final_rows(&self, operator: &str) {
        if matches!(self.mode, Mode::Update | Mode::Complete) {
            let mode = self.mode;
            self.monitor.refuse(format!(
                "{operator} would count results in {mode} mode more than once; use append or changelog mode"
            ));
        }
    }

    fn require_watermark(&self, operator: &str) {
        if self.timing == Timing::None {
            self.monitor
                .refuse(format!("{operator} needs event times; give its input a watermark"));
        }
    }
}
