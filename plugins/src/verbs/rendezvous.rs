//! How ranks find each other: a TCP listener, and a token that only they know.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;

use ginproof_seams::rma::{Abort, Address};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, accept_with, connect, socket_with};

use super::error::Error;
use crate::token;

/// Starts every address. The number changes with any message between two ranks.
const TAG: &str = "ginproof-verbs-1";

/// How often a wait checks the abort flag.
const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};

/// What a rank sends first: the listener's token, and then its own rank.
const HANDSHAKE_BYTES: usize = 20;

/// No socket between ranks blocks, so that the abort flag can end every wait.
const SOCKET_FLAGS: SocketFlags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);

pub struct Listener {
    socket: TcpListener,
    token: u128,
    /// `TAG TOKEN IP:PORT`, and then zeros.
    pub address: Address,
}

/// An accepted connection whose handshake has not been checked yet.
struct PendingConnection {
    socket: TcpStream,
    handshake: Vec<u8>,
}

impl Listener {
    pub fn open(interface: IpAddr) -> io::Result<Self> {
        let socket = TcpListener::bind((interface, 0))?;
        socket.set_nonblocking(true)?; // ginproof: skip it can't fail on a socket that is open
        let token = token::random()?;
        let text = format!("{TAG} {token:032x} {}", socket.local_addr()?);
        let mut address = Address([0; 128]);
        address.0[..text.len()].copy_from_slice(text.as_bytes());
        Ok(Self {
            socket,
            token,
            address,
        })
    }

    /// A socket to each other rank, in their order. The higher of two ranks connects.
    pub fn connect(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: Option<&Abort>,
    ) -> Result<Vec<(u32, TcpStream)>, Error> {
        if addresses.get(rank as usize) != Some(&self.address) {
            return Err(Error::NotOurs(rank));
        }
        let targets = (0..).zip(addresses);
        let targets = targets.map(|(peer, address)| parse(address).ok_or(Error::Foreign(peer)));
        let targets = targets.collect::<Result<Vec<_>, _>>()?;
        let mut sockets = Vec::new();
        for (peer, (token, target)) in (0..rank).zip(targets) {
            let unreachable = |error| Error::Unreachable(peer, error);
            let mut socket = start_connect(target).map_err(unreachable)?;
            wait_for(&mut [PollFd::new(&socket, PollFlags::OUT)], abort)?;
            let handshake = [&token.to_le_bytes()[..], &rank.to_le_bytes()].concat();
            socket.write_all(&handshake).map_err(unreachable)?;
            sockets.push((peer, socket));
        }
        sockets.extend(self.accept((rank + 1..addresses.len() as u32).collect(), abort)?);
        Ok(ready_for_frames(sockets)?)
    }

    /// Reads all pending connections at once, so that a silent one delays no other.
    fn accept(
        &self,
        mut awaited: Vec<u32>,
        abort: Option<&Abort>,
    ) -> Result<Vec<(u32, TcpStream)>, Error> {
        let (mut all_pending, mut accepted) = (Vec::<PendingConnection>::new(), Vec::new());
        while !awaited.is_empty() {
            let sockets = all_pending.iter().map(|pending| pending.socket.as_fd());
            let sockets = sockets.chain([self.socket.as_fd()]);
            let watch = |socket| PollFd::from_borrowed_fd(socket, PollFlags::IN);
            wait_for(&mut sockets.map(watch).collect::<Vec<_>>(), abort)?;

            let next = accept_with(&self.socket, SOCKET_FLAGS).map_err(io::Error::from);
            if let Some(socket) = unless_blocked(next)? {
                let (socket, handshake) = (socket.into(), Vec::new());
                all_pending.push(PendingConnection { socket, handshake });
            }
            for pending in all_pending.extract_if(.., PendingConnection::has_finished) {
                let place = |rank| awaited.iter().position(|awaited| *awaited == rank);
                match pending.rank(self.token).and_then(place) {
                    Some(place) => accepted.push((awaited.swap_remove(place), pending.socket)),
                    None => {
                        tracing::warn!("RMA/Verbs: closed a connection that is not from a peer")
                    }
                }
            }
        }
        Ok(accepted)
    }
}

impl PendingConnection {
    /// Whether its handshake is complete, or has failed.
    fn has_finished(&mut self) -> bool {
        let received = read_up_to(&self.socket, &mut self.handshake, HANDSHAKE_BYTES);
        !matches!(received, Ok(false))
    }

    fn rank(&self, token: u128) -> Option<u32> {
        let (presented, rank) = self.handshake.split_first_chunk()?;
        let rank = u32::from_le_bytes(*rank.first_chunk()?);
        (u128::from_le_bytes(*presented) == token).then_some(rank)
    }
}

/// Puts the sockets in the order of their ranks, and has each send a frame at once.
fn ready_for_frames(mut sockets: Vec<(u32, TcpStream)>) -> io::Result<Vec<(u32, TcpStream)>> {
    sockets.sort_by_key(|(peer, _)| *peer);
    for (_, socket) in &sockets {
        socket.set_nodelay(true)?;
    }
    Ok(sockets)
}

fn parse(address: &Address) -> Option<(u128, SocketAddr)> {
    let text = str::from_utf8(&address.0).ok()?.trim_end_matches('\0');
    let (token, target) = text.strip_prefix(TAG)?.strip_prefix(' ')?.split_once(' ')?;
    Some((u128::from_str_radix(token, 16).ok()?, target.parse().ok()?))
}

/// Does not wait, so that the abort flag can end the wait for a machine that doesn't answer.
fn start_connect(target: SocketAddr) -> io::Result<TcpStream> {
    let family = if target.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    let socket = socket_with(family, SocketType::STREAM, SOCKET_FLAGS, None)?;
    let under_way = |errno| (errno == Errno::INPROGRESS).then_some(()).ok_or(errno);
    // ginproof: skip on loopback a failure comes later, and the first write then fails too
    connect(&socket, &target).or_else(under_way)?;
    Ok(socket.into())
}

/// Adds what has arrived to `bytes`, and says whether there are `count` of them now.
pub fn read_up_to(socket: &TcpStream, bytes: &mut Vec<u8>, count: usize) -> io::Result<bool> {
    let missing = (count - bytes.len()) as u64;
    let ended = unless_blocked(socket.take(missing).read_to_end(bytes))?;
    match (bytes.len() == count, ended) {
        (false, Some(_)) => Err(io::Error::other("it hung up")),
        (complete, _) => Ok(complete),
    }
}

pub fn wait_for(sockets: &mut [PollFd], abort: Option<&Abort>) -> Result<(), Error> {
    let mut ready = 0;
    while ready == 0 {
        if abort.is_some_and(Abort::is_raised) {
            return Err(Error::Aborted);
        }
        // It fails only for a signal or for want of memory, both of which pass.
        // ginproof: skip a wait that a signal ends early finds nothing to read, and is repeated
        ready = poll(sockets, Some(&POLL_INTERVAL)).unwrap_or(0);
    }
    Ok(())
}

fn unless_blocked<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    let blocked = |error: io::Error| {
        (error.kind() == ErrorKind::WouldBlock)
            .then_some(None)
            .ok_or(error)
    };
    result.map(Some).or_else(blocked)
}

// In a whole rendezvous, a mistake in these steps shows only as a wait that never ends.
#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;
    use std::os::fd::OwnedFd;
    use std::os::unix::net::UnixStream;

    use rustix::fs::{OFlags, fcntl_getfl};
    use rustix::io::{FdFlags, fcntl_getfd};

    use super::*;

    fn listener() -> Listener {
        Listener::open(Ipv4Addr::LOCALHOST.into()).unwrap()
    }

    fn call(listener: &Listener) -> TcpStream {
        TcpStream::connect(listener.socket.local_addr().unwrap()).unwrap()
    }

    #[test]
    fn a_socket_neither_blocks_nor_passes_to_a_new_program() {
        let listener = listener();
        let socket = start_connect(listener.socket.local_addr().unwrap()).unwrap();
        assert!(fcntl_getfl(&socket).unwrap().contains(OFlags::NONBLOCK));
        assert_eq!(fcntl_getfd(&socket), Ok(FdFlags::CLOEXEC));
    }

    #[test]
    fn sockets_are_put_in_the_order_of_their_ranks_and_delay_no_frame() {
        let listener = listener();
        let sockets = ready_for_frames([2, 1].map(|peer| (peer, call(&listener))).into());
        let state = |(peer, socket): (u32, TcpStream)| (peer, socket.nodelay().unwrap());
        let states: Vec<_> = sockets.unwrap().into_iter().map(state).collect();
        assert_eq!(states, [(1, true), (2, true)]);
    }

    #[test]
    fn a_socket_that_refuses_its_option_is_an_error() {
        let not_tcp = OwnedFd::from(UnixStream::pair().unwrap().0);
        assert!(ready_for_frames(vec![(1, not_tcp.into())]).is_err());
    }

    #[test]
    fn an_aborted_rank_does_not_wait_for_its_call_to_be_answered() {
        let (theirs, ours) = (listener(), listener());
        let aborted = ours.connect(&[theirs.address, ours.address], 1, Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn an_aborted_rank_accepts_nobody() {
        let listener = listener();
        let handshake = [&listener.token.to_le_bytes()[..], &1_u32.to_le_bytes()].concat();
        call(&listener).write_all(&handshake).unwrap();
        let aborted = listener.accept(vec![1], Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn only_a_call_that_would_block_has_no_result() {
        let results = [
            Ok(7),
            Err(ErrorKind::WouldBlock),
            Err(ErrorKind::BrokenPipe),
        ];
        let results = results.map(|it| unless_blocked(it.map_err(io::Error::from)).ok());
        assert_eq!(results, [Some(Some(7)), Some(None), None]);
    }

    #[test]
    fn each_listener_has_a_token_of_its_own() {
        assert_ne!(listener().token, listener().token);
    }

    #[test]
    fn a_wait_ends_at_the_abort_flag() {
        let (writable, _peer) = UnixStream::pair().unwrap();
        let sockets = &mut [PollFd::new(&writable, PollFlags::OUT)];
        let aborted = wait_for(sockets, Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn a_pending_connection_has_finished_once_its_handshake_is_whole() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
        let (socket, handshake) = (listener.accept().unwrap().0, Vec::new());
        socket.set_nonblocking(true).unwrap();
        let mut pending = PendingConnection { socket, handshake };
        let timeout = Timespec {
            tv_sec: 30,
            tv_nsec: 0,
        };
        let mut send = |bytes: &[u8]| {
            client.write_all(bytes).unwrap();
            let mut socket = [PollFd::new(&pending.socket, PollFlags::IN)];
            assert_eq!(poll(&mut socket, Some(&timeout)), Ok(1));
            pending.has_finished()
        };
        assert!(!send(&7_u128.to_le_bytes()));
        assert!(send(&3_u32.to_le_bytes()));
        assert_eq!([7, 8].map(|token| pending.rank(token)), [Some(3), None]);
    }
}
