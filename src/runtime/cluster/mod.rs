//! Runs one job in several processes.
//!
//! Each pair of processes has two encrypted [links](link). Timely's own cluster layer runs over one,
//! and the other carries what the [`Peers`] tell each other outside the dataflow.

mod connect;
mod link;
mod peers;

use std::net::SocketAddr;
use std::sync::Arc;

use timely::communication::Hooks;
use timely::communication::allocator::zero_copy::initialize::initialize_networking_from_sockets;
use timely::communication::allocator::{Allocator, ProcessBuilder};

pub(super) use self::peers::{Decision, Peers};
use super::board::Board;
use super::{Error, Job};

/// Guesses can be tried at leisure against a recorded handshake.
const SHORTEST_SECRET: usize = 16;

/// The processes that run a job together. They must see the same files.
#[derive(Clone)]
pub struct Cluster {
    addresses: Vec<String>,
    process: usize,
    secret: Vec<u8>,
}

impl Cluster {
    /// This is number `process`, from 0, of those at `addresses` (`HOST:PORT`), and listens only on
    /// its own. Every process needs the same list and `secret`, which should be random. Unless all
    /// the addresses are this machine's loopback, it must have at least 16 bytes.
    pub fn new(
        addresses: impl IntoIterator<Item: Into<String>>,
        process: usize,
        secret: impl Into<Vec<u8>>,
    ) -> Result<Self, Error> {
        let (addresses, secret): (Vec<String>, _) =
            (addresses.into_iter().map(Into::into).collect(), secret.into());
        let has_port = |address: &&String| {
            address
                .rsplit_once(':')
                .is_some_and(|(_, port)| port.parse::<u16>().is_ok_and(|port| port > 0))
        };
        let repeated = addresses
            .iter()
            .enumerate()
            .find(|(index, address)| addresses[..*index].contains(address));
        Err(Error::BadSetting(if process >= addresses.len() {
            format!(
                "there is no process {process} among {} addresses; they count from 0",
                addresses.len()
            )
        } else if let Some(address) = addresses.iter().find(|address| !has_port(address)) {
            format!("{address:?} is not an address; write HOST:PORT")
        } else if let Some((_, address)) = repeated {
            format!("two processes have the address {address}")
        } else if secret.is_empty() {
            "the cluster's secret must not be empty".to_owned()
        } else if secret.len() < SHORTEST_SECRET && !addresses.iter().all(|it| is_loopback(it)) {
            format!(
                "the cluster's secret could be guessed by anyone who sees the network; \
                 use at least {SHORTEST_SECRET} random characters, as from `openssl rand -hex 16`"
            )
        } else {
            return Ok(Self { addresses, process, secret });
        }))
    }
}

fn is_loopback(address: &str) -> bool {
    address.starts_with("localhost:")
        || address.parse().is_ok_and(|it: SocketAddr| it.ip().is_loopback())
}

/// Makes one worker's end of timely's channels. It must be called on that worker's thread.
pub(super) type AllocatorMaker = Box<dyn FnOnce() -> Allocator + Send>;

/// Meets the other processes, if there are any.
pub(super) fn join(
    job: &Job,
    board: &Arc<Board>,
) -> Result<(Arc<Peers>, Vec<AllocatorMaker>), Error> {
    let local = ProcessBuilder::new_typed_vector(job.threads(), Hooks::default().refill, None);
    let Some(cluster) = job.cluster.as_ref().filter(|cluster| cluster.addresses.len() > 1) else {
        let maker = |builder: ProcessBuilder| {
            Box::new(|| Allocator::Process(builder.build())) as AllocatorMaker
        };
        return Ok((Peers::start(0, vec![None], board), local.into_iter().map(maker).collect()));
    };
    let (control, data): (Vec<_>, Vec<_>) =
        connect::mesh(cluster, job)?.into_iter().map(Option::unzip).unzip();
    let peers = Peers::start(cluster.process, control, board);
    let streams = data
        .into_iter()
        .map(|link| link.map(|link| link::TimelyStream::new(link, board)))
        .collect();
    let (builders, threads) = initialize_networking_from_sockets(
        local,
        streams,
        cluster.process,
        job.threads(),
        Hooks::default(),
    )
    .map_err(|error| Error::Cluster(format!("cannot start the network threads: {error}")))?;
    // Joining them would panic over a lost peer. They end with their links, and the last exchange
    // among the peers shows that nothing is left to send.
    std::mem::forget(threads);
    let makers = builders
        .into_iter()
        .map(|builder| Box::new(|| Allocator::Tcp(builder.build())) as AllocatorMaker);
    Ok((peers, makers.collect()))
}
