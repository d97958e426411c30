//! The text of an input by offset, whether it is plain, compressed, re-encoded or piped.

mod decode;
mod decoded;
mod pipe;
mod stored;

use std::collections::VecDeque;

pub(crate) use decode::UNDECODABLE;
pub(super) use decode::unpack;
pub(super) use decoded::Decoded;
pub(super) use pipe::Pipe;
pub(super) use stored::{Stored, read_at};

/// How far a read got.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Reach {
    /// As far as was asked.
    Enough,
    End,
    /// The end of what has been written so far.
    EndForNow,
}

impl Reach {
    fn of(wanted: u64, found: usize) -> Self {
        if (found as u64) < wanted { Self::End } else { Self::Enough }
    }
}

/// The stretch of a stream that may still be asked for.
#[derive(Default)]
struct Window {
    start: u64,
    bytes: VecDeque<u8>,
}

impl Window {
    fn end(&self) -> u64 {
        self.start + self.bytes.len() as u64
    }

    fn drop_before(&mut self, offset: u64) {
        let count = offset.clamp(self.start, self.end()) - self.start;
        self.bytes.drain(..count as usize);
        self.start += count;
    }

    /// Appends what it has of `from..until`, and returns how much that is.
    fn copy(&self, from: u64, until: u64, text: &mut Vec<u8>) -> usize {
        let index = |offset: u64| (offset.clamp(self.start, self.end()) - self.start) as usize;
        let (from, until) = (index(from), index(until.max(from)));
        let (front, back) = self.bytes.as_slices();
        let seam = front.len();
        text.extend_from_slice(&front[from.min(seam)..until.min(seam)]);
        text.extend_from_slice(&back[from.max(seam) - seam..until.max(seam) - seam]);
        until - from
    }
}
