//! Connects every pair of processes: each calls those before it, and is called by those after.

use std::io;
use std::net::{TcpListener, TcpStream, ToSocketAddrs};
use std::num::NonZero;
use std::sync::atomic::Ordering;
use std::sync::{Arc, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::Cluster;
use super::link::Link;
use crate::runtime::checkpoint::Fingerprint;
use crate::runtime::{Error, Job};

/// How long the processes may take to start.
const PATIENCE: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_millis(5);
/// Callers beyond this many at once wait in the listener's backlog.
const MOST_GREETINGS: usize = 256;
const KEY_ROUNDS: NonZero<u32> = NonZero::new(100_000).unwrap();

/// The first message on a link, in each direction.
#[derive(Clone, Serialize, Deserialize)]
struct Hello {
    process: usize,
    /// 0 for the peers' own messages, and 1 for timely's.
    channel: usize,
    processes: usize,
    threads: usize,
    build: (String, Fingerprint),
}

impl Hello {
    fn check(&self, theirs: &Self, name: &str) -> Result<(), Error> {
        Err(Error::PeerMismatch(if self.build != theirs.build {
            format!(
                "{name} runs another build (version {}); use one binary for all",
                theirs.build.0
            )
        } else if self.processes != theirs.processes || theirs.process >= self.processes {
            format!(
                "{name} counts {} processes, and this one {}; give all the same --cluster",
                theirs.processes, self.processes
            )
        } else if self.threads != theirs.threads {
            format!(
                "{name} has {} workers, and this one {}; give all the same --workers",
                theirs.threads, self.threads
            )
        } else {
            return Ok(());
        }))
    }
}

/// For each other process, the two links to it.
pub(super) fn mesh(cluster: &Cluster, job: &Job) -> Result<Vec<Option<(Link, Link)>>, Error> {
    let Cluster { addresses, process, secret } = cluster;
    let name = |process: usize| {
        format!("process {process} ({})", addresses.get(process).map_or("unknown", String::as_str))
    };
    let mut key = [0; 32];
    ring::pbkdf2::derive(
        ring::pbkdf2::PBKDF2_HMAC_SHA256,
        KEY_ROUNDS,
        b"ebbtide cluster",
        secret,
        &mut key,
    );
    let hello = Hello {
        process: *process,
        channel: 0,
        processes: addresses.len(),
        threads: job.threads(),
        build: build()?,
    };
    let listener = TcpListener::bind(&addresses[*process])
        .and_then(|listener| listener.set_nonblocking(true).map(|()| listener));
    let listener = listener.map_err(|error| {
        Error::Cluster(format!("cannot listen on {}: {error}", addresses[*process]))
    })?;

    let mut links: Vec<[Option<Link>; 2]> = vec![Default::default(); addresses.len()];
    let ((greeted, callers), greetings, began) = (mpsc::channel(), Arc::new(()), Instant::now());
    loop {
        let mut missing = (0..addresses.len()).flat_map(|peer| [(peer, 0), (peer, 1)]);
        let Some((peer, channel)) =
            missing.find(|&(peer, channel)| peer != *process && links[peer][channel].is_none())
        else {
            break;
        };
        if began.elapsed() > PATIENCE || job.stop.load(Ordering::SeqCst) {
            return Err(Error::PeerAbsent { peer: name(peer), waited: began.elapsed() });
        }
        // A stranger gets a thread of its own, so that it holds nobody up, and is then dropped.
        while Arc::strong_count(&greetings) <= MOST_GREETINGS
            && let Ok((socket, _)) = listener.accept()
        {
            let (greeted, hello, greeting) =
                (greeted.clone(), hello.clone(), Arc::clone(&greetings));
            thread::spawn(move || {
                let _ = greet(socket, &key, &hello, false).map(|caller| greeted.send(caller).ok());
                drop(greeting);
            });
        }
        let met = match (peer < *process).then(|| call(&addresses[peer])).flatten() {
            Some(socket) => {
                let (link, theirs) = greet(socket, &key, &Hello { channel, ..hello.clone() }, true)
                    .map_err(|_| {
                        Error::Cluster(format!(
                            "{} turned this process away; its secret differs, or it is not ebbtide",
                            name(peer)
                        ))
                    })?;
                Some((link, Hello { channel, ..theirs }))
            }
            None => callers.recv_timeout(PAUSE).ok(),
        };
        if let Some((mut link, theirs)) = met {
            link.name = name(theirs.process);
            hello.check(&theirs, &link.name)?;
            link.keep_alive();
            if theirs.process == *process
                || links[theirs.process][theirs.channel.min(1)].replace(link).is_some()
            {
                return Err(Error::PeerMismatch(format!(
                    "two processes have the number {}",
                    theirs.process
                )));
            }
        }
    }
    Ok(links.into_iter().map(|[control, data]| control.zip(data)).collect())
}

fn call(address: &str) -> Option<TcpStream> {
    let socket = address
        .to_socket_addrs()
        .ok()?
        .find_map(|address| TcpStream::connect_timeout(&address, Duration::from_secs(2)).ok())?;
    // With nobody listening, a local port can end up connected to itself.
    (socket.local_addr().ok()? != socket.peer_addr().ok()?).then_some(socket)
}

/// The caller speaks first: its handshake could be a replay, but its greeting cannot.
fn greet(
    socket: TcpStream,
    key: &[u8; 32],
    hello: &Hello,
    is_caller: bool,
) -> io::Result<(Link, Hello)> {
    let (mut link, ours) = (Link::secure(socket, key, is_caller)?, serde_json::to_vec(hello)?);
    if is_caller {
        link.send_message(&ours)?;
    }
    let theirs = serde_json::from_slice(&link.receive_message()?.unwrap_or_default())?;
    if !is_caller {
        link.send_message(&ours)?;
    }
    Ok((link, theirs))
}

/// Messages hold memory layouts, so the programs must be the very same.
fn build() -> Result<(String, Fingerprint), Error> {
    let program = std::env::current_exe().map_err(Error::io("this program"))?;
    let content = program.metadata().and_then(|it| Fingerprint::of(&program, it.len()));
    Ok((env!("CARGO_PKG_VERSION").to_owned(), content.map_err(Error::io(&program))?))
}
