//! Serves blocks of a compressed or re-encoded file, which can only be decoded in order.
//!
//! A decoder stays open between blocks, with the text from the planner's position to the furthest
//! block that a worker has asked for. Only so many are open at once. When more long files than that
//! overlap in time, the others are decoded to temporary files, as starting each again for every
//! block would take quadratic time.

use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, OnceLock};

use encoding_rs::Encoding;
use tempfile::{NamedTempFile, TempPath};

use super::Window;
use super::decode::{Stream, decode};
use super::stored::read_plain;
use crate::runtime::board::lock;
use crate::runtime::input::source::BLOCK_BYTES;

const MOST_OPEN_DECODERS: usize = 64;
/// Longer than gzip's window, as a match within one chunk is much quicker to copy.
const CHUNK_BYTES: u64 = 64 << 10;
/// Up to here a block is cheap to reach by decoding from the start.
const NEAR_BYTES: u64 = 4 * BLOCK_BYTES;

static OPEN_DECODERS: AtomicUsize = AtomicUsize::new(0);

pub(crate) struct Decoded {
    path: PathBuf,
    bytes: u64,
    encoding: Option<&'static Encoding>,
    is_archive: bool,
    state: Mutex<State>,
    /// One more than the planner's position, or 0 until the planner reads the file.
    position: AtomicU64,
    /// By chunk of text, how many of the file's bytes had been taken by its end.
    marks: Mutex<Vec<u64>>,
    length: OnceLock<u64>,
}

enum State {
    Closed,
    Open(Decoder, Permit),
    Spilled(TempPath, u64),
}

struct Decoder {
    stream: Stream,
    taken: Arc<AtomicU64>,
    window: Window,
    /// Set once there is no more text. A failure is kept for every read that needs more.
    ended: Option<io::Result<()>>,
}

impl Decoded {
    pub fn new(
        path: PathBuf,
        bytes: u64,
        encoding: Option<&'static Encoding>,
        is_archive: bool,
    ) -> Self {
        let (position, marks, length) = Default::default();
        let state = Mutex::new(State::Closed);
        Self { path, bytes, encoding, is_archive, state, position, marks, length }
    }

    pub fn is_archive(&self) -> bool {
        self.is_archive
    }

    pub fn likely_length(&self) -> u64 {
        let decoded = || lock(&self.marks).len() as u64 * CHUNK_BYTES;
        let guess = || match decoded() {
            decoded if decoded > BLOCK_BYTES => self.bytes.max(decoded + 8 * BLOCK_BYTES),
            _ => self.bytes.saturating_mul(3),
        };
        self.length.get().copied().unwrap_or_else(guess)
    }

    pub fn bytes_before(&self, offset: u64) -> u64 {
        let (marks, chunk) = (lock(&self.marks), offset.saturating_sub(1) / CHUNK_BYTES);
        marks.get(chunk as usize).copied().unwrap_or(self.bytes)
    }

    pub fn keep_from(&self, offset: u64) {
        self.position.store(offset + 1, SeqCst);
    }

    pub fn close(&self) {
        *lock(&self.state) = State::Closed;
    }

    /// Appends up to `length` bytes, and returns how many.
    pub fn read(&self, from: u64, length: u64, text: &mut Vec<u8>) -> io::Result<usize> {
        let mut state = lock(&self.state);
        let position = self.position.load(SeqCst).checked_sub(1);
        if self.length.get().is_some_and(|&length| from >= length) {
            return Ok(0);
        }
        // No decoder is kept for a look at the top, or at a file that the planner has finished.
        let is_finished = position.is_some() && position == self.length.get().copied();
        let is_passing = from < BLOCK_BYTES / 2 || is_finished;
        // A worker may still be on its way to a block that starts before the position. Were that text
        // gone, the file would have to be decoded from its start again.
        let keep = position.map_or(from, |position| position.saturating_sub(NEAR_BYTES).min(from));
        let is_served = match &*state {
            State::Closed => false,
            State::Open(decoder, _) => decoder.window.start <= from,
            State::Spilled(..) => true,
        };
        if !is_served && !is_passing {
            *state = State::Closed;
            *state = match Permit::take() {
                Some(permit) => State::Open(self.open()?, permit),
                None if from < NEAR_BYTES => State::Closed,
                None => self.spill()?,
            };
        }
        match &mut *state {
            State::Spilled(path, bytes) => read_plain(path, *bytes, from, length, text),
            State::Open(decoder, _) if decoder.window.start <= from => {
                self.read_from(decoder, keep, from, length, text)
            }
            _ => self.read_from(&mut self.open()?, from, from, length, text),
        }
    }

    fn open(&self) -> io::Result<Decoder> {
        let taken = Arc::<AtomicU64>::default();
        let file = Counted(File::open(&self.path)?.take(self.bytes), Arc::clone(&taken));
        let stream = decode(file, self.encoding)?;
        Ok(Decoder { stream, taken, window: Window::default(), ended: None })
    }

    fn read_from(
        &self,
        decoder: &mut Decoder,
        keep: u64,
        from: u64,
        length: u64,
        text: &mut Vec<u8>,
    ) -> io::Result<usize> {
        let (until, mut chunk) = (from.saturating_add(length), Vec::new());
        while decoder.window.end() < until && self.advance(decoder, &mut chunk)? {
            decoder.window.drop_before(keep);
        }
        Ok(decoder.window.copy(from, until, text))
    }

    /// Decodes one more chunk. False if the text had ended.
    fn advance(&self, decoder: &mut Decoder, chunk: &mut Vec<u8>) -> io::Result<bool> {
        match &decoder.ended {
            Some(Ok(())) => return Ok(false),
            Some(Err(error)) => return Err(io::Error::new(error.kind(), error.to_string())),
            None => {}
        }
        chunk.clear();
        chunk.reserve(CHUNK_BYTES as usize);
        let outcome = decoder.stream.by_ref().take(CHUNK_BYTES).read_to_end(chunk);
        let mut marks = lock(&self.marks);
        if marks.len() as u64 == decoder.window.end() / CHUNK_BYTES {
            marks.push(decoder.taken.load(SeqCst));
        }
        decoder.window.bytes.extend(&*chunk);
        match outcome {
            Ok(count) if count as u64 == CHUNK_BYTES => {}
            Ok(_) => {
                self.length.get_or_init(|| decoder.window.end());
                decoder.ended = Some(Ok(()));
            }
            Err(error) => decoder.ended = Some(Err(error)),
        }
        Ok(true)
    }

    fn spill(&self) -> io::Result<State> {
        let in_temporary_folder = |error: io::Error| {
            let folder = std::env::temp_dir();
            io::Error::other(format!("cannot decode the file into {}: {error}", folder.display()))
        };
        let mut spill = NamedTempFile::with_prefix("ebbtide-").map_err(in_temporary_folder)?;
        let (mut decoder, mut chunk) = (self.open()?, Vec::new());
        while self.advance(&mut decoder, &mut chunk)? {
            io::Write::write_all(spill.as_file_mut(), &chunk).map_err(in_temporary_folder)?;
            decoder.window.drop_before(u64::MAX);
        }
        Ok(State::Spilled(spill.into_temp_path(), decoder.window.end()))
    }
}

/// The right to keep a decoder, and its file, open.
struct Permit;

impl Permit {
    fn take() -> Option<Self> {
        let (permit, open) = (Self, OPEN_DECODERS.fetch_add(1, SeqCst));
        (open < MOST_OPEN_DECODERS).then_some(permit)
    }
}

impl Drop for Permit {
    fn drop(&mut self) {
        OPEN_DECODERS.fetch_sub(1, SeqCst);
    }
}

struct Counted<R>(R, Arc<AtomicU64>);

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.0.read(buffer).inspect(|&count| _ = self.1.fetch_add(count as u64, SeqCst))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_block_just_behind_the_position_needs_no_new_decoder() {
        let mut file = NamedTempFile::new().unwrap();
        let text = Vec::from_iter((0..20 * BLOCK_BYTES).map(|at| (at % 251) as u8));
        zstd::stream::copy_encode(&text[..], file.as_file_mut(), 1).unwrap();
        let bytes = file.as_file().metadata().unwrap().len();
        let decoded = Decoded::new(file.path().to_owned(), bytes, None, true);
        decoded.keep_from(10 * BLOCK_BYTES + 40);
        decoded.read(11 * BLOCK_BYTES - 1, BLOCK_BYTES, &mut Vec::new()).unwrap();

        file.close().unwrap();
        let (from, mut found) = (10 * BLOCK_BYTES - 1, Vec::new());
        decoded.read(from, 100, &mut found).unwrap();
        assert_eq!(found, text[from as usize..][..100]);
    }
}
