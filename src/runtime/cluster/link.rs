//! An authenticated, encrypted connection that notices when the other end goes silent.

use std::io::{self, Read, Write};
use std::net::{Shutdown, TcpStream};
use std::sync::{Arc, Mutex, Weak};
use std::thread;
use std::time::Duration;

use snow::{Builder, StatelessTransportState};
use timely::communication::allocator::zero_copy::stream::Stream;

use crate::runtime::Error;
use crate::runtime::board::{Board, lock};

const PROTOCOL: &str = "Noise_NNpsk0_25519_AESGCM_SHA256";
const HEARTBEAT: Duration = Duration::from_secs(1);
const SILENCE: Duration = Duration::from_secs(10);
const LONGEST_FRAME: usize = u16::MAX as usize;
/// A frame also has its kind and an authentication tag.
const LONGEST_PAYLOAD: usize = LONGEST_FRAME - 1 - 16;

/// The first byte of a frame. A heartbeat is data with no payload.
const DATA: u8 = 0;
const CLOSE: u8 = 1;

struct Shared {
    noise: StatelessTransportState,
    socket: TcpStream,
    /// Frames sent so far, or `None` once closed.
    sent: Mutex<Option<u64>>,
}

/// A copy can write while the original reads, or the reverse; only one of them may read.
#[derive(Clone)]
pub(crate) struct Link {
    shared: Arc<Shared>,
    /// Who is at the other end, for messages.
    pub name: String,
    received: u64,
    frame: Vec<u8>,
    plain: Vec<u8>,
    unread: std::ops::Range<usize>,
}

impl Link {
    /// Fails unless the other end has the same `key`.
    pub fn secure(socket: TcpStream, key: &[u8; 32], is_caller: bool) -> io::Result<Self> {
        socket.set_nonblocking(false)?;
        socket.set_nodelay(true)?;
        socket.set_read_timeout(Some(SILENCE))?;
        socket.set_write_timeout(Some(SILENCE))?;
        let resolver = snow::resolvers::FallbackResolver::new(
            Box::new(snow::resolvers::RingResolver),
            Box::new(snow::resolvers::DefaultResolver),
        );
        let builder =
            Builder::with_resolver(PROTOCOL.parse().map_err(invalid)?, Box::new(resolver))
                .psk(0, key)
                .map_err(invalid)?;
        let mut handshake =
            if is_caller { builder.build_initiator() } else { builder.build_responder() }
                .map_err(invalid)?;
        let (mut frame, mut scratch) = (Vec::new(), [0; 256]);
        while !handshake.is_handshake_finished() {
            if handshake.is_my_turn() {
                write_frame(&socket, 256, |frame| handshake.write_message(&[], frame))?;
            } else {
                read_frame(&socket, &mut frame, scratch.len())?;
                handshake.read_message(&frame, &mut scratch).map_err(invalid)?;
            }
        }
        let noise = handshake.into_stateless_transport_mode().map_err(invalid)?;
        let shared = Arc::new(Shared { noise, socket, sent: Mutex::new(Some(0)) });
        Ok(Self {
            shared,
            name: String::new(),
            received: 0,
            frame,
            plain: Vec::new(),
            unread: 0..0,
        })
    }

    /// Keeps telling the other end that this one is alive, until the link is closed or dropped.
    pub fn keep_alive(&self) {
        let shared: Weak<Shared> = Arc::downgrade(&self.shared);
        thread::spawn(move || {
            while shared.upgrade().is_some_and(|shared| shared.send(DATA, &[]).is_ok()) {
                thread::sleep(HEARTBEAT);
            }
        });
    }

    /// Tells the other end that nothing more will come, as opposed to being cut off.
    pub fn close(&self) {
        // If it cannot be told, it has other news of that.
        let _ = self.shared.send(CLOSE, &[]);
    }

    /// The failure to report when the link breaks.
    pub fn lost(&self, error: &io::Error) -> Error {
        let how = match error.kind() {
            io::ErrorKind::WouldBlock | io::ErrorKind::TimedOut => {
                format!("it was silent for {} seconds", SILENCE.as_secs())
            }
            io::ErrorKind::UnexpectedEof => "it closed the connection".to_owned(),
            _ => error.to_string(),
        };
        // Frees any thread that is still waiting on it.
        let _ = self.shared.socket.shutdown(Shutdown::Both);
        Error::PeerLost { peer: self.name.clone(), how }
    }

    pub fn send_message(&self, message: &[u8]) -> io::Result<()> {
        self.shared.send(DATA, &[&(message.len() as u64).to_le_bytes(), message].concat())
    }

    /// `None` once the other end has closed the link.
    pub fn receive_message(&mut self) -> io::Result<Option<Vec<u8>>> {
        let (mut length, mut message) = ([0; 8], Vec::new());
        if self.read(&mut length[..1])? == 0 {
            return Ok(None);
        }
        self.read_exact(&mut length[1..])?;
        self.take(u64::from_le_bytes(length)).read_to_end(&mut message)?;
        Ok(Some(message))
    }
}

impl Shared {
    fn send(&self, kind: u8, bytes: &[u8]) -> io::Result<()> {
        let mut sent = lock(&self.sent);
        for payload in bytes.chunks(LONGEST_PAYLOAD).chain(bytes.is_empty().then_some(bytes)) {
            // After a failure the stream is out of step, so it stays closed.
            let number = sent.take().ok_or(io::ErrorKind::NotConnected)?;
            let plain = [&[kind], payload].concat();
            write_frame(&self.socket, plain.len() + 16, |frame| {
                self.noise.write_message(number, &plain, frame)
            })?;
            *sent = (kind != CLOSE).then_some(number + 1);
        }
        Ok(())
    }
}

impl Read for Link {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        while self.unread.is_empty() {
            if self.plain.first() == Some(&CLOSE) {
                return Ok(0);
            }
            read_frame(&self.shared.socket, &mut self.frame, LONGEST_FRAME)?;
            self.plain.resize(LONGEST_FRAME, 0);
            self.unread = 1..self
                .shared
                .noise
                .read_message(self.received, &self.frame, &mut self.plain)
                .map_err(invalid)?;
            self.received += 1;
        }
        let count = (&self.plain[self.unread.clone()]).read(buffer)?;
        self.unread.start += count;
        Ok(count)
    }
}

fn write_frame(
    mut socket: &TcpStream,
    room: usize,
    fill: impl FnOnce(&mut [u8]) -> Result<usize, snow::Error>,
) -> io::Result<()> {
    let mut frame = vec![0; 2 + room];
    let length = fill(&mut frame[2..]).map_err(invalid)?;
    frame[..2].copy_from_slice(&(length as u16).to_be_bytes());
    socket.write_all(&frame[..2 + length])
}

fn read_frame(mut socket: &TcpStream, frame: &mut Vec<u8>, longest: usize) -> io::Result<()> {
    let mut length = [0; 2];
    socket.read_exact(&mut length)?;
    let length = Some(usize::from(u16::from_be_bytes(length))).filter(|&length| length <= longest);
    frame.resize(length.ok_or(io::ErrorKind::InvalidData)?, 0);
    socket.read_exact(frame)
}

fn invalid(error: snow::Error) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error.to_string())
}

/// A link as timely uses it. Timely panics on an I/O error, so none ever reaches it.
pub(super) struct TimelyStream {
    link: Link,
    board: Arc<Board>,
}

impl TimelyStream {
    pub fn new(link: Link, board: &Arc<Board>) -> Self {
        Self { link, board: Arc::clone(board) }
    }
}

impl Read for TimelyStream {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.link.read(buffer).map_err(|error| {
            // The other link may be about to say why.
            thread::sleep(Duration::from_millis(300));
            self.board.fail(self.link.lost(&error));
            // Unwinding poisons timely's queues, so wait until no worker reads them.
            while !self.board.workers_are_done() {
                thread::sleep(Duration::from_millis(50));
            }
            std::panic::resume_unwind(Box::new(()))
        })
    }
}

impl Write for TimelyStream {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if let Err(error) = self.link.shared.send(DATA, bytes) {
            // That breaks the link for the reading thread too, which reports it.
            self.link.lost(&error);
        }
        Ok(bytes.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Stream for TimelyStream {
    fn try_clone(&self) -> io::Result<Self> {
        Ok(Self::new(self.link.clone(), &self.board))
    }

    fn set_nonblocking(&self, _: bool) -> io::Result<()> {
        Ok(())
    }

    fn shutdown(&self, _: Shutdown) -> io::Result<()> {
        self.link.close();
        Ok(())
    }
}
