//! How the processes of one launcher find each other, without linking to MPI.
//!
//! Rank 0 listens on a TCP port, and leaves an invitation in a file that only its user
//! can read. The file goes as soon as all have come, or the wait is interrupted.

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

use super::interrupts::Interrupts;
use super::message::{ABSENCE, MOMENT, wait_for_any};
use crate::clock::Clock;
use crate::process::Port;

/// Callers that have yet to show the token, of which the oldest are dropped past this.
const MAX_STRANGERS: usize = 128;

/// How long one address of rank 0 may take to answer a call.
const DIAL_LIMIT: Duration = Duration::from_secs(5);

/// Where and as whom a launched process joins its [`Team`](super::Team).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rendezvous {
    /// Our rank.
    pub rank: u32,
    /// How many processes there are.
    pub size: u32,
    /// The file for the invitation: one that every rank sees, and no other job uses.
    pub file: PathBuf,
    /// The name or address that rank 0 listens on, which is loopback at first. With
    /// `None` it listens on every interface, and the others call its host name.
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

/// An invitation in its file. The file goes first, so no interrupt leaves it behind.
struct Posted {
    _file: TempPath,
    interrupts: Interrupts,
}

#[derive(Serialize, Deserialize)]
struct Hello {
    token: [u64; 2],
    rank: u32,
    /// What must be the same on every rank.
    terms: String,
}

impl Rendezvous {
    /// A rendezvous on this machine.
    pub fn new(rank: u32, size: u32, file: PathBuf) -> Self {
        let (host, timeout) = (Some(Ipv4Addr::LOCALHOST.to_string()), ABSENCE);
        Self {
            rank,
            size,
            file,
            host,
            timeout,
        }
    }

    /// Rank 0's part: a port to each of the others, in order.
    pub(super) fn host(&self) -> io::Result<Vec<Port>> {
        let address = self.host.as_deref().unwrap_or("0.0.0.0");
        let listener = TcpListener::bind((address, 0)).map_err(failed_to("listen on", address))?;
        listener.set_nonblocking(true)?;
        let own_name = || {
            rustix::system::uname()
                .nodename()
                .to_string_lossy()
                .into_owned()
        };
        let invitation = RendezvousFile {
            host: self.host.clone().unwrap_or_else(own_name),
            port: listener.local_addr()?.port(),
            token: [0, 1].map(|half| RandomState::new().hash_one(half)),
        };
        let post = || {
            let posted = self.post(&invitation);
            posted.map_err(failed_to("write", self.file.display()))
        };
        let mut posted = post()?;

        let (mut seats, mut strangers): (Vec<_>, Vec<Port>) =
            ((1..self.size).map(|_| None).collect(), Vec::new());
        let mut clock = Clock::start();
        let started = clock.look();
        while let Some(missing) = seats.iter().position(Option::is_none) {
            if clock.since(started) > self.timeout {
                return Err(self.gave_up(format!("rank {}", missing + 1)));
            }
            if posted.interrupts.have_come() {
                drop(posted);
                // We are still here, so the signal was ignored or handled.
                posted = post()?;
            }
            wait_for_any(strangers.iter().map(Port::as_fd).chain([listener.as_fd()]));
            strangers.extend(listener.accept().and_then(|(caller, _)| port_over(caller)));
            strangers.drain(..strangers.len().saturating_sub(MAX_STRANGERS));
            for mut caller in std::mem::take(&mut strangers) {
                match caller.poll_open::<Hello>(Duration::ZERO) {
                    Ok(None) => strangers.push(caller),
                    Ok(Some(hello)) if hello.token == invitation.token => {
                        self.seat(&hello, caller, &mut seats)?;
                    }
                    // Not one of ours, and no reason to fail the job.
                    _ => {}
                }
            }
        }
        Ok(seats.into_iter().flatten().collect())
    }

    fn seat(&self, hello: &Hello, mut caller: Port, seats: &mut [Option<Port>]) -> io::Result<()> {
        let (Hello { rank, terms, .. }, ours) = (hello, self.terms());
        let problem = match seats.get_mut((*rank as usize).wrapping_sub(1)) {
            _ if *terms != ours => format!("rank {rank} runs {terms}, and rank 0 {ours}"),
            Some(seat @ None) => {
                caller.send(&Ok::<(), String>(()));
                *seat = Some(caller);
                return Ok(());
            }
            _ => format!("two processes say that they are rank {rank}"),
        };
        caller.send(&Err::<(), _>(&problem));
        Err(io::Error::other(problem))
    }

    /// Another rank's part: its port to rank 0.
    pub(super) fn attend(&self) -> io::Result<Port> {
        let mut clock = Clock::with_longest_gap(DIAL_LIMIT);
        let started = clock.look();
        loop {
            // The file may be missing yet, or be left from a job that was killed.
            match self.call(&mut clock) {
                Ok(welcome) => return welcome.map_err(io::Error::other),
                Err(error) if clock.since(started) > self.timeout => {
                    return Err(self.gave_up(format!("rank 0 ({error})")));
                }
                Err(_) => wait_for_any([]),
            }
        }
    }

    fn call(&self, clock: &mut Clock) -> io::Result<Result<Port, String>> {
        let RendezvousFile { host, port, token } = self.invitation()?;
        let mut dialled = Err(io::ErrorKind::AddrNotAvailable.into());
        for address in (&*host, port)
            .to_socket_addrs()
            .map_err(failed_to("look up", &host))?
        {
            dialled = dialled.or_else(|_| TcpStream::connect_timeout(&address, DIAL_LIMIT));
        }
        let mut coordinator = port_over(dialled.map_err(failed_to("call", &host))?)?;
        let (rank, terms) = (self.rank, self.terms());
        coordinator.send(&Hello { token, rank, terms });
        let asked = clock.look();
        loop {
            match coordinator.poll_open::<Result<(), String>>(MOMENT) {
                Ok(Some(welcome)) => return Ok(welcome.map(|()| coordinator)),
                Ok(None) if clock.since(asked) <= self.timeout => {}
                Ok(None) => return Err(io::ErrorKind::TimedOut.into()),
                Err(why) => return Err(io::Error::other(why)),
            }
        }
    }

    fn invitation(&self) -> io::Result<RendezvousFile> {
        // NFS may remember that a file was missing until its folder is read.
        let _ = self.folder().read_dir().map(|mut entries| entries.next());
        let file = File::open(&self.file)?;
        if file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(io::Error::other("the invitation is another user's"));
        }
        Ok(serde_json::from_reader(io::BufReader::new(
            file.take(4096),
        ))?)
    }

    /// Writes the file all at once. It is removed when the result is dropped.
    fn post(&self, invitation: &RendezvousFile) -> io::Result<Posted> {
        let interrupts = Interrupts::hold();
        let mut draft = NamedTempFile::new_in(self.folder())?;
        draft.write_all(&serde_json::to_vec(invitation)?)?;
        draft.persist(&self.file)?;
        let _file = TempPath::try_from_path(&self.file)?;
        Ok(Posted { _file, interrupts })
    }

    fn folder(&self) -> &Path {
        let folder = self
            .file
            .parent()
            .filter(|folder| !folder.as_os_str().is_empty());
        folder.unwrap_or(Path::new("."))
    }

    fn terms(&self) -> String {
        format!(
            "ginproof {} with {} ranks",
            env!("CARGO_PKG_VERSION"),
            self.size
        )
    }

    fn gave_up(&self, on: String) -> io::Error {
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
