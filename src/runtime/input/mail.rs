//! Rows go into the dataflow on the worker that parsed them.
//!
//! That worker has them in its cache. And one that had time to parse ahead gets more of the next batch,
//! which evens out the work that follows the rows.

use std::collections::{HashMap, VecDeque};
use std::thread::{self, ThreadId};

use super::plan::BlockId;

pub(super) struct Mail<T> {
    parsers: HashMap<BlockId, ThreadId>,
    boxes: HashMap<ThreadId, VecDeque<T>>,
}

impl<T> Mail<T> {
    pub fn new() -> Self {
        Self { parsers: HashMap::new(), boxes: HashMap::new() }
    }

    pub fn note_parsed_here(&mut self, block: BlockId) {
        self.parsers.insert(block, thread::current().id());
    }

    /// Leaves `item` for the worker that parsed `block`. True if that is another worker.
    pub fn post(&mut self, block: BlockId, is_last: bool, item: T) -> bool {
        let here = thread::current().id();
        let parser =
            if is_last { self.parsers.remove(&block) } else { self.parsers.get(&block).copied() };
        self.boxes.entry(parser.unwrap_or(here)).or_default().push_back(item);
        parser.is_some_and(|parser| parser != here)
    }

    /// The next item for this worker.
    pub fn collect(&mut self) -> Option<T> {
        self.boxes.get_mut(&thread::current().id())?.pop_front()
    }

    pub fn retain(&mut self, is_wanted: impl Fn(BlockId) -> bool) {
        self.parsers.retain(|&block, _| is_wanted(block));
    }
}
