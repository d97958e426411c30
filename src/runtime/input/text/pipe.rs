//! Standard input or a named pipe. A thread reads it into memory, a bounded way ahead of the job.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::PathBuf;
use std::sync::{Arc, Condvar, Mutex, MutexGuard, Once, OnceLock, PoisonError};
use std::thread;
use std::time::Duration;

use encoding_rs::Encoding;

use super::decode::decode;
use super::{Reach, Window};
use crate::runtime::board::{Board, lock};

/// With this much waiting, the writer has to wait too.
const MOST_WAITING_BYTES: u64 = 16 << 20;
/// This much is worth reading before the batch's time is up.
const PLENTY_BYTES: u64 = 2 << 20;
/// How long a look at the first rows waits for more of them.
const PEEK_PATIENCE: Duration = Duration::from_secs(1);

/// Pipes that are listed, but not yet read by a job. What was read from one cannot be read again.
static UNCLAIMED: Mutex<BTreeMap<Option<PathBuf>, Arc<Pipe>>> = Mutex::new(BTreeMap::new());

pub(crate) struct Pipe {
    /// `None` is standard input.
    path: Option<PathBuf>,
    encoding: Option<&'static Encoding>,
    pump: Once,
    buffer: Mutex<Buffer>,
    change: Condvar,
    /// That of the job that reads it.
    board: OnceLock<Arc<Board>>,
}

#[derive(Default)]
struct Buffer {
    window: Window,
    /// The text up to here has been handed to the job.
    handed: u64,
    ended: Option<io::Result<()>>,
    is_abandoned: bool,
}

impl Buffer {
    fn waiting(&self) -> u64 {
        self.window.end() - self.handed
    }

    fn has_ended(&self) -> io::Result<bool> {
        match &self.ended {
            Some(Err(error)) => Err(io::Error::new(error.kind(), error.to_string())),
            ended => Ok(ended.is_some()),
        }
    }
}

impl Pipe {
    pub fn shared(path: Option<PathBuf>, encoding: Option<&'static Encoding>) -> Arc<Self> {
        let mut unclaimed = lock(&UNCLAIMED);
        let pipe = unclaimed.entry(path.clone()).or_insert_with(|| {
            let (buffer, change, board) = Default::default();
            Arc::new(Self { path, encoding, pump: Once::new(), buffer, change, board })
        });
        Arc::clone(pipe)
    }

    /// Gives the pipe to a job, whose workers it will wake. False if it was taken.
    pub fn claim(self: &Arc<Self>, board: &Arc<Board>) -> bool {
        lock(&UNCLAIMED).remove(&self.path);
        let is_ours = self.board.set(Arc::clone(board)).is_ok();
        self.start();
        is_ours
    }

    pub fn is_claimed(&self) -> bool {
        self.board.get().is_some()
    }

    /// Lets the thread end, and so the writer see a closed pipe.
    pub fn abandon(&self) {
        lock(&self.buffer).is_abandoned = true;
        self.change.notify_all();
    }

    /// The length of the text so far, and whether that is all. Unless it `is_due`, `None` while
    /// little has come.
    pub fn hand_over(&self, is_due: bool) -> io::Result<Option<(u64, bool)>> {
        let mut buffer = lock(&self.buffer);
        let has_ended = buffer.has_ended()?;
        if !(is_due || has_ended || buffer.waiting() >= PLENTY_BYTES) {
            return Ok(None);
        }
        buffer.handed = buffer.window.end();
        self.change.notify_all();
        Ok(Some((buffer.handed, has_ended)))
    }

    /// Reads from the first `handed` bytes.
    pub fn read(
        &self,
        from: u64,
        length: u64,
        handed: u64,
        text: &mut Vec<u8>,
    ) -> io::Result<Reach> {
        let window = &lock(&self.buffer).window;
        if from < window.start {
            return Err(io::Error::other("what has been read from a pipe cannot be read again"));
        }
        Ok(Reach::of(length, window.copy(from, from.saturating_add(length).min(handed), text)))
    }

    /// Reads before the job has begun, as to infer columns. Waits for at least a line.
    pub fn peek(self: &Arc<Self>, from: u64, length: u64, text: &mut Vec<u8>) -> io::Result<Reach> {
        self.start();
        let until = from.saturating_add(length);
        let is_open = |buffer: &Buffer| {
            buffer.ended.is_none() && buffer.window.end() < until.min(MOST_WAITING_BYTES)
        };
        let buffer =
            self.wait_while(|buffer| is_open(buffer) && !buffer.window.bytes.contains(&b'\n'));
        let waited = self.change.wait_timeout_while(buffer, PEEK_PATIENCE, |it| is_open(it));
        let (buffer, _) = waited.unwrap_or_else(PoisonError::into_inner);
        Ok(match Reach::of(length, buffer.window.copy(from, until, text)) {
            Reach::End if !buffer.has_ended()? => Reach::EndForNow,
            reach => reach,
        })
    }

    pub fn keep_from(&self, offset: u64) {
        // A block with a guessed start looks at the byte before it.
        lock(&self.buffer).window.drop_before(offset.saturating_sub(1));
    }

    fn wait_while(&self, waits: impl FnMut(&mut Buffer) -> bool) -> MutexGuard<'_, Buffer> {
        self.change.wait_while(lock(&self.buffer), waits).unwrap_or_else(PoisonError::into_inner)
    }

    fn start(self: &Arc<Self>) {
        self.pump.call_once(|| {
            let pipe = Arc::clone(self);
            let builder = thread::Builder::new().name("pipe".to_owned());
            if let Err(error) = builder.spawn(move || pipe.end(pipe.pump())) {
                self.end(Err(error));
            }
        });
    }

    fn pump(&self) -> io::Result<()> {
        let mut stream = match &self.path {
            Some(path) => decode(File::open(path)?, self.encoding)?,
            None => decode(io::stdin(), self.encoding)?,
        };
        let mut chunk = vec![0; 64 << 10];
        loop {
            let count = match stream.read(&mut chunk) {
                Ok(0) => return Ok(()),
                Err(error) if error.kind() == io::ErrorKind::Interrupted => continue,
                count => count?,
            };
            let mut buffer =
                self.wait_while(|it| it.waiting() >= MOST_WAITING_BYTES && !it.is_abandoned);
            if buffer.is_abandoned {
                return Ok(());
            }
            let was_little = buffer.waiting() < PLENTY_BYTES;
            buffer.window.bytes.extend(&chunk[..count]);
            let became_plenty = was_little && buffer.waiting() >= PLENTY_BYTES;
            drop(buffer);
            self.announce(became_plenty);
        }
    }

    fn end(&self, outcome: io::Result<()>) {
        lock(&self.buffer).ended = Some(outcome);
        self.announce(true);
    }

    fn announce(&self, is_urgent: bool) {
        self.change.notify_all();
        self.board.get().filter(|_| is_urgent).inspect(|board| board.wake_all());
    }
}
