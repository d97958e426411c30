//! A run that is only measured: its results and its rejects are written nowhere.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use super::board::lock;
use super::{Disorder, Error, OutputState, Reason, Reject, Sink, Writing};

#[derive(Default)]
pub(crate) struct DryRun {
    /// Measured only if it is there.
    pub(super) disorder: Option<Arc<Mutex<Disorder>>>,
    checksum: AtomicU64,
    shortfalls_kept: usize,
    shortfalls: Mutex<BinaryHeap<Reverse<i64>>>,
}

impl DryRun {
    pub fn measuring(disorder: &Arc<Mutex<Disorder>>) -> Self {
        Self { disorder: Some(Arc::clone(disorder)), ..Self::default() }
    }

    pub fn keeping_shortfalls(count: usize) -> Self {
        Self { shortfalls_kept: count, ..Self::default() }
    }

    /// The sum of the CRC-32 of every line of the result, so their order does not matter.
    pub fn checksum(&self) -> u64 {
        self.checksum.load(Ordering::SeqCst)
    }

    /// How much more delay the latest rows would have needed, in microseconds, most first.
    pub fn take_shortfalls(&self) -> Vec<i64> {
        let sorted = std::mem::take(&mut *lock(&self.shortfalls)).into_sorted_vec();
        sorted.into_iter().map(|Reverse(shortfall)| shortfall).collect()
    }

    pub(super) fn note_results(&self, text: &[u8]) {
        let (fresh, mut start, mut sum) = (crc32fast::Hasher::new(), 0, 0);
        for end in memchr::memchr_iter(b'\n', text) {
            let mut hasher = fresh.clone();
            hasher.update(&text[start..end]);
            (start, sum) = (end + 1, sum + u64::from(hasher.finalize()));
        }
        self.checksum.fetch_add(sum, Ordering::SeqCst);
    }

    pub(super) fn note_rejects(&self, rejects: &[Reject]) {
        let mut largest = lock(&self.shortfalls);
        for reject in rejects.iter().filter(|reject| reject.reason == Reason::Late) {
            if largest.len() < self.shortfalls_kept {
                largest.push(Reverse(reject.shortfall));
            } else if let Some(mut least) = largest.peek_mut()
                && least.0 < reject.shortfall
            {
                least.0 = reject.shortfall;
            }
        }
    }
}

/// Takes the place of every output.
pub(super) struct Discard;

impl Sink for Discard {
    fn open(&mut self, _: &OutputState, _: Writing) -> Result<(), Error> {
        Ok(())
    }

    fn write(&mut self, _: u64, _: &[u8], _: &[&[u8]]) -> Result<(), Error> {
        Ok(())
    }
}
