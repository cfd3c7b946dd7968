//! How the processes of one launcher find each other, without linking to MPI.
//!
//! Rank 0 listens on a TCP port, and writes the address and a token to a file that only its user
//! can read. The file is removed as soon as all have joined, or the wait is interrupted.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream, ToSocketAddrs};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use tempfile::{NamedTempFile, TempPath};

use super::message::PEER_TIMEOUT;
use super::signals::BlockedSignals;
use crate::clock::Clock;
use crate::process::{Port, wait_readable};

/// Connections that have yet to show the token, of which the oldest are dropped past this.
const MAX_PENDING: usize = 128;

/// How long one address of rank 0 may take to accept a connection.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// The longest that a loop blocks before it looks at its clock again.
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Where and as whom a launched process joins its [`Team`](super::Team).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Rendezvous {
    pub rank: u32,
    pub size: u32,
    /// The file for rank 0's address. Every rank must see it, and no other job may use it.
    pub file: PathBuf,
    /// The name or address that rank 0 listens on, which is loopback by default. With
    /// `None` it listens on every interface, and the others connect to its host name.
    pub host: Option<String>,
    /// How long to wait for the others.
    pub timeout: Duration,
}

#[derive(Serialize, Deserialize)]
struct RendezvousFile {
    host: String,
    port: u16,
    token: [u64; 2],
}

/// The file while it exists. It is dropped before signals are unblocked, so none leaves it behind.
struct Published {
    _file: TempPath,
    signals: BlockedSignals,
}

#[derive(Serialize, Deserialize)]
struct JoinRequest {
    token: [u64; 2],
    rank: u32,
    /// What must be the same on every rank.
    setup: String,
}

impl Rendezvous {
    /// A rendezvous on this machine.
    pub fn new(rank: u32, size: u32, file: PathBuf) -> Self {
        let (host, timeout) = (Some(Ipv4Addr::LOCALHOST.to_string()), PEER_TIMEOUT);
        Self {
            rank,
            size,
            file,
            host,
            timeout,
        }
    }

    /// Rank 0's part: a port to each of the others, in order.
    pub(super) fn listen(&self) -> io::Result<Vec<Port>> {
        let address = self.host.as_deref().unwrap_or("0.0.0.0");
        let listener = TcpListener::bind((address, 0)).map_err(failed_to("listen on", address))?;
        listener.set_nonblocking(true)?;
        let own_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        };
        let contents = RendezvousFile {
            host: self.host.clone().unwrap_or_else(own_name),
            port: listener.local_addr()?.port(),
            token: [0, 1].map(|half| RandomState::new().hash_one(half)),
        };
        let publish = || {
            let published = self.publish(&contents);
            published.map_err(failed_to("write", self.file.display()))
        };
        let mut published = publish()?;

        let (mut ranks, mut pending): (Vec<_>, Vec<Port>) =
            ((1..self.size).map(|_| None).collect(), Vec::new());
        let mut clock = Clock::start();
        let started = clock.look();
        while let Some(missing) = ranks.iter().position(Option::is_none) {
            if clock.since(started) > self.timeout {
                return Err(self.timed_out(format!("rank {}", missing + 1)));
            }
            if published.signals.any_pending() {
                drop(published);
                // We are still here, so the signal was ignored or handled.
                published = publish()?;
            }
            let sockets = pending.iter().map(Port::as_fd).chain([listener.as_fd()]);
            wait_readable(sockets, POLL_INTERVAL);
            pending.extend(listener.accept().and_then(|(peer, _)| port_over(peer)));
            pending.drain(..pending.len().saturating_sub(MAX_PENDING));
            for mut peer in std::mem::take(&mut pending) {
                match peer.poll_open::<JoinRequest>(Duration::ZERO) {
                    Ok(None) => pending.push(peer),
                    Ok(Some(request)) if request.token == contents.token => {
                        self.admit(&request, peer, &mut ranks)?;
                    }
                    // Not one of ours, and no reason to fail the job.
                    _ => {}
                }
            }
        }
        Ok(ranks.into_iter().flatten().collect())
    }

    fn admit(
        &self,
        request: &JoinRequest,
        mut peer: Port,
        ranks: &mut [Option<Port>],
    ) -> io::Result<()> {
        let (JoinRequest { rank, setup, .. }, ours) = (request, self.setup());
        let problem = match ranks.get_mut((*rank as usize).wrapping_sub(1)) {
            _ if *setup != ours => format!("rank {rank} runs {setup}, and rank 0 {ours}"),
            Some(slot @ None) => {
                peer.send(&Ok::<(), String>(()));
                *slot = Some(peer);
                return Ok(());
            }
            _ => format!("two processes say that they are rank {rank}"),
        };
        peer.send(&Err::<(), _>(&problem));
        Err(io::Error::other(problem))
    }

    /// Another rank's part: its port to rank 0.
    pub(super) fn connect(&self) -> io::Result<Port> {
        let mut clock = Clock::with_longest_gap(CONNECT_TIMEOUT);
        let started = clock.look();
        loop {
            // The file may be missing yet, or be left from a job that was killed.
            match self.try_connect(&mut clock) {
                Ok(reply) => return reply.map_err(io::Error::other),
                Err(error) if clock.since(started) > self.timeout => {
                    return Err(self.timed_out(format!("rank 0 ({error})")));
                }
                Err(_) => std::thread::sleep(POLL_INTERVAL),
            }
        }
    }

    fn try_connect(&self, clock: &mut Clock) -> io::Result<Result<Port, String>> {
        let RendezvousFile { host, port, token } = self.read_file()?;
        let mut connected = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (&*host, port)
            .to_socket_addrs()
            .map_err(failed_to("look up", &host))?
        {
            connected =
                connected.or_else(|_| TcpStream::connect_timeout(&address, CONNECT_TIMEOUT));
        }
        let mut coordinator = port_over(connected.map_err(failed_to("call", &host))?)?;
        let (rank, setup) = (self.rank, self.setup());
        coordinator.send(&JoinRequest { token, rank, setup });
        let asked = clock.look();
        loop {
            match coordinator.poll_open::<Result<(), String>>(POLL_INTERVAL) {
                Ok(Some(reply)) => return Ok(reply.map(|()| coordinator)),
                Ok(None) if clock.since(asked) <= self.timeout => {}
                Ok(None) => return Err(io::ErrorKind::TimedOut.into()),
                Err(why) => return Err(io::Error::other(why)),
            }
        }
    }

    fn read_file(&self) -> io::Result<RendezvousFile> {
        // NFS may remember that a file was missing until its folder is read.
        let _ = self.folder().read_dir().map(|mut entries| entries.next());
        let file = File::open(&self.file)?;
        if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("the file is another user's"));
        }
        Ok(serde_json::from_reader(io::BufReader::new(
            file.take(4096),
        ))?)
    }

    /// Writes the file all at once. It is removed when the result is dropped.
    fn publish(&self, contents: &RendezvousFile) -> io::Result<Published> {
        let signals = BlockedSignals::block();
        let mut draft = NamedTempFile::new_in(self.folder())?;
        draft.write_all(&serde_json::to_vec(contents)?)?;
        draft.persist(&self.file)?;
        let _file = TempPath::try_from_path(&self.file)?;
        Ok(Published { _file, signals })
    }

    fn folder(&self) -> &Path {
        let folder = self
            .file
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        folder.unwrap_or(Path::new("."))
    }

    fn setup(&self) -> String {
        format!(
            "ginproof {} with {} ranks",
            env!("CARGO_PKG_VERSION"),
            self.size
        )
    }

    fn timed_out(&self, on: String) -> io::Error {
        let (seconds, file) = (self.timeout.as_secs(), self.file.display());
        let text =
            format!("waited {seconds} s for {on}; every rank has to see {file} and reach rank 0");
        io::Error::new(io::ErrorKind::TimedOut, text)
    }
}

fn port_over(stream: TcpStream) -> io::Result<Port> {
    stream.set_nodelay(true)?;
    Ok(Port::over(OwnedFd::from(stream)))
}

fn failed_to(action: &str, what: impl std::fmt::Display) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("cannot {action} {what}: {error}"))
}
