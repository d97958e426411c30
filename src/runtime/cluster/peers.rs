//! What the processes of a job tell each other outside the dataflow. A process that runs alone has
//! peers too, with nobody among them.

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use super::link::Link;
use crate::runtime::Error;
use crate::runtime::board::{Board, lock};
use crate::runtime::input::{BlockId, Digest};
use crate::state::{decode, encode};

/// What depends on the wall clock at the end of a batch. The first process decides for all.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Decision {
    pub checkpoint: bool,
    pub stop: bool,
    /// When the next batch begins.
    pub wall_clock: i64,
}

#[derive(Serialize, Deserialize)]
enum Message {
    Digests(Vec<(BlockId, Digest)>),
    Decision(u64, Decision),
    PleaseStop,
    /// A part of a [`Peers::gather`], as JSON.
    Part(String),
    Failed(String),
}

#[derive(Default)]
struct Inbox {
    digests: Vec<(BlockId, Digest)>,
    decisions: HashMap<u64, Decision>,
    stop: bool,
    /// By process.
    parts: Vec<VecDeque<String>>,
    closed_links: usize,
}

pub(crate) struct Peers {
    process: usize,
    /// By process. This one has none.
    links: Vec<Option<Link>>,
    board: Arc<Board>,
    inbox: Mutex<Inbox>,
    arrival: Condvar,
    unsent: Mutex<Vec<(BlockId, Digest)>>,
}

impl Peers {
    pub(super) fn start(process: usize, links: Vec<Option<Link>>, board: &Arc<Board>) -> Arc<Self> {
        let inbox =
            Mutex::new(Inbox { parts: vec![VecDeque::new(); links.len()], ..Inbox::default() });
        let peers = Arc::new(Self {
            process,
            links,
            board: Arc::clone(board),
            inbox,
            arrival: Condvar::new(),
            unsent: Mutex::default(),
        });
        for (from, link) in peers.links.iter().enumerate() {
            if let Some(link) = link.clone() {
                let peers = Arc::clone(&peers);
                thread::spawn(move || peers.listen(from, link));
            }
        }
        peers
    }

    pub fn process(&self) -> usize {
        self.process
    }

    pub fn processes(&self) -> usize {
        self.links.len()
    }

    pub fn is_first(&self) -> bool {
        self.process == 0
    }

    /// A message wakes threads at both ends, so digests go several at a time.
    pub fn share_digest(&self, block: BlockId, digest: &Digest) {
        const AT_ONCE: usize = 8;
        if self.processes() > 1 {
            lock(&self.unsent).push((block, digest.clone()));
            self.send_digests(AT_ONCE);
        }
    }

    /// Sends the digests that wait, if there are this many. A worker must send all before it waits for
    /// another process's rows.
    pub fn send_digests(&self, fewest: usize) {
        let mut unsent = lock(&self.unsent);
        if unsent.len() >= fewest {
            self.tell_all(&Message::Digests(std::mem::take(&mut unsent)));
        }
    }

    pub fn take_digests(&self) -> Vec<(BlockId, Digest)> {
        std::mem::take(&mut lock(&self.inbox).digests)
    }

    /// The decision for `batch`, or `None` if it has not come yet. `decide` hears whether any process
    /// was asked to stop.
    pub fn decide(
        &self,
        batch: u64,
        stop: bool,
        decide: impl FnOnce(bool) -> Decision,
    ) -> Option<Decision> {
        let was_asked = {
            let mut inbox = lock(&self.inbox);
            let was_asked = inbox.stop;
            inbox.stop |= stop;
            was_asked
        };
        if self.is_first() {
            let decision = decide(stop || was_asked);
            self.tell_all(&Message::Decision(batch, decision));
            return Some(decision);
        }
        if stop && !was_asked {
            self.tell_all(&Message::PleaseStop);
        }
        lock(&self.inbox).decisions.remove(&batch)
    }

    /// Waits for every process to get here, and returns each one's `part`.
    pub fn gather<T: Serialize + DeserializeOwned>(&self, part: T) -> Result<Vec<T>, Error> {
        if self.processes() == 1 {
            return Ok(vec![part]);
        }
        let garbled = |error: serde_json::Error| {
            Error::Cluster(format!("the processes are out of step: {error}"))
        };
        let ours = serde_json::to_string(&part).map_err(garbled)?;
        self.tell_all(&Message::Part(ours.clone()));
        let mut inbox = lock(&self.inbox);
        inbox.parts[self.process].push_back(ours);
        while inbox.parts.iter().any(VecDeque::is_empty) {
            if let Some(failure) = self.board.take_failure() {
                return Err(failure);
            }
            inbox = self
                .arrival
                .wait_timeout(inbox, Duration::from_millis(50))
                .unwrap_or_else(PoisonError::into_inner)
                .0;
        }
        inbox
            .parts
            .iter_mut()
            .filter_map(VecDeque::pop_front)
            .map(|part| serde_json::from_str(&part).map_err(garbled))
            .collect()
    }

    /// Tells the others how this process ended, and gives them a moment to hear it.
    pub fn leave(&self, failure: Option<&Error>) {
        if let Some(failure) = failure {
            self.tell_all(&Message::Failed(failure.to_string()));
        }
        self.links.iter().flatten().for_each(Link::close);
        let is_waiting = |inbox: &mut Inbox| inbox.closed_links + 1 < self.processes();
        drop(self.arrival.wait_timeout_while(
            lock(&self.inbox),
            Duration::from_secs(1),
            is_waiting,
        ));
    }

    fn tell_all(&self, message: &Message) {
        let bytes = encode(message).expect("messages are plain data");
        for link in self.links.iter().flatten() {
            // A link that breaks is reported by its listener.
            let _ = link.send_message(&bytes);
        }
    }

    fn listen(&self, from: usize, mut link: Link) {
        loop {
            let message = link
                .receive_message()
                .and_then(|bytes| bytes.map(|bytes| decode(&bytes)).transpose());
            let (mut inbox, is_over) = (lock(&self.inbox), !matches!(message, Ok(Some(_))));
            match message {
                Ok(Some(Message::Digests(digests))) => inbox.digests.extend(digests),
                Ok(Some(Message::Decision(batch, decision))) => {
                    _ = inbox.decisions.insert(batch, decision)
                }
                Ok(Some(Message::PleaseStop)) => inbox.stop = true,
                Ok(Some(Message::Part(part))) => inbox.parts[from].push_back(part),
                Ok(Some(Message::Failed(why))) => {
                    self.board.fail(Error::PeerFailed { peer: link.name.clone(), why })
                }
                Ok(None) => {}
                Err(error) => self.board.fail(link.lost(&error)),
            }
            inbox.closed_links += usize::from(is_over);
            drop(inbox);
            self.arrival.notify_all();
            self.board.wake_all();
            if is_over {
                return;
            }
        }
    }
}
