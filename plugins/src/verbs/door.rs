//! How ranks find each other: a TCP listener, and a token that only they know.

use std::io::{self, ErrorKind, Read, Write};
use std::net::{IpAddr, SocketAddr, TcpListener, TcpStream};
use std::os::fd::AsFd;

use ginproof_seams::rma::{Abort, Address};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::io::Errno;
use rustix::net::{AddressFamily, SocketFlags, SocketType, connect, socket_with};
use rustix::rand::{GetRandomFlags, getrandom};

use super::Error;

/// Starts every address. The number changes with anything that two ranks say.
const TAG: &str = "ginproof-verbs-1";

/// How long a wait goes without a look at the abort flag.
const PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};

/// A caller's first words: the listener's token, and then its own rank.
const GREETING_BYTES: usize = 20;

pub struct Door {
    socket: TcpListener,
    token: u128,
    /// `TAG TOKEN IP:PORT`, and then zeros.
    pub address: Address,
}

/// Someone who has connected, and may be anyone.
struct Caller {
    socket: TcpStream,
    greeting: Vec<u8>,
}

impl Door {
    pub fn open(interface: IpAddr) -> io::Result<Self> {
        let socket = TcpListener::bind((interface, 0))?;
        socket.set_nonblocking(true)?;
        let mut token = [0; 16];
        getrandom(&mut token, GetRandomFlags::empty())?;
        let (token, mut address) = (u128::from_le_bytes(token), Address([0; 128]));
        let door = socket.local_addr()?;
        write!(&mut address.0[..], "{TAG} {token:032x} {door}")?;
        Ok(Self {
            socket,
            token,
            address,
        })
    }

    /// A socket to each other rank, in their order. The higher of two ranks dials.
    pub fn meet(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: Option<&Abort>,
    ) -> Result<Vec<(u32, TcpStream)>, Error> {
        if addresses.get(rank as usize) != Some(&self.address) {
            return Err(Error::NotOurs(rank));
        }
        let doors = (0..).zip(addresses);
        let doors = doors.map(|(peer, address)| parse(address).ok_or(Error::Foreign(peer)));
        let doors = doors.collect::<Result<Vec<_>, _>>()?;
        let mut met = Vec::new();
        for (peer, (token, door)) in (0..rank).zip(doors) {
            let unreachable = |error| Error::Unreachable(peer, error);
            let mut socket = dial(door).map_err(unreachable)?;
            wait_for(&mut [PollFd::new(&socket, PollFlags::OUT)], abort)?;
            let greeting = [&token.to_le_bytes()[..], &rank.to_le_bytes()].concat();
            socket.write_all(&greeting).map_err(unreachable)?;
            met.push((peer, socket));
        }
        met.extend(self.admit((rank + 1..addresses.len() as u32).collect(), abort)?);
        met.sort_by_key(|(peer, _)| *peer);
        for (_, socket) in &met {
            socket.set_nodelay(true)?;
        }
        Ok(met)
    }

    /// Listens to all callers at once, so that a silent one holds nobody up.
    fn admit(
        &self,
        mut awaited: Vec<u32>,
        abort: Option<&Abort>,
    ) -> Result<Vec<(u32, TcpStream)>, Error> {
        let (mut callers, mut admitted) = (Vec::<Caller>::new(), Vec::new());
        while !awaited.is_empty() {
            let sockets = callers.iter().map(|caller| caller.socket.as_fd());
            let sockets = sockets.chain([self.socket.as_fd()]);
            let watch = |socket| PollFd::from_borrowed_fd(socket, PollFlags::IN);
            wait_for(&mut sockets.map(watch).collect::<Vec<_>>(), abort)?;

            if let Some((socket, _)) = unless_blocked(self.socket.accept())? {
                socket.set_nonblocking(true)?;
                let greeting = Vec::new();
                callers.push(Caller { socket, greeting });
            }
            for caller in callers.extract_if(.., Caller::has_finished) {
                let place = |rank| awaited.iter().position(|awaited| *awaited == rank);
                match caller.rank(self.token).and_then(place) {
                    Some(place) => admitted.push((awaited.swap_remove(place), caller.socket)),
                    None => tracing::warn!("RMA/Verbs: hung up on a caller that is not a peer"),
                }
            }
        }
        Ok(admitted)
    }
}

impl Caller {
    /// Whether it has said its greeting, or never will.
    fn has_finished(&mut self) -> bool {
        let heard = read_up_to(&self.socket, &mut self.greeting, GREETING_BYTES);
        !matches!(heard, Ok(false))
    }

    fn rank(&self, token: u128) -> Option<u32> {
        let (presented, rank) = self.greeting.split_first_chunk()?;
        let rank = u32::from_le_bytes(*rank.first_chunk()?);
        (u128::from_le_bytes(*presented) == token).then_some(rank)
    }
}

fn parse(address: &Address) -> Option<(u128, SocketAddr)> {
    let text = str::from_utf8(&address.0).ok()?.trim_end_matches('\0');
    let (token, door) = text.strip_prefix(TAG)?.strip_prefix(' ')?.split_once(' ')?;
    Some((u128::from_str_radix(token, 16).ok()?, door.parse().ok()?))
}

/// Only starts to: a machine that doesn't answer must not outlast the abort flag.
fn dial(door: SocketAddr) -> io::Result<TcpStream> {
    let family = if door.is_ipv4() {
        AddressFamily::INET
    } else {
        AddressFamily::INET6
    };
    let flags = SocketFlags::NONBLOCK.union(SocketFlags::CLOEXEC);
    let socket = socket_with(family, SocketType::STREAM, flags, None)?;
    let under_way = |errno| (errno == Errno::INPROGRESS).then_some(()).ok_or(errno);
    connect(&socket, &door).or_else(under_way)?;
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
        ready = poll(sockets, Some(&PAUSE)).unwrap_or(0);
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

// In a whole meeting, a mistake in these steps shows only as a wait that never ends.
#[cfg(test)]
mod tests {
    use std::net::Ipv4Addr;

    use super::*;

    #[test]
    fn a_wait_ends_at_the_abort_flag() {
        let aborted = wait_for(&mut [], Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn a_caller_has_finished_once_its_greeting_is_whole() {
        let door = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let mut dialled = TcpStream::connect(door.local_addr().unwrap()).unwrap();
        let (socket, greeting) = (door.accept().unwrap().0, Vec::new());
        socket.set_nonblocking(true).unwrap();
        let mut caller = Caller { socket, greeting };
        let patience = Timespec {
            tv_sec: 30,
            tv_nsec: 0,
        };
        let mut say = |bytes: &[u8]| {
            dialled.write_all(bytes).unwrap();
            let mut socket = [PollFd::new(&caller.socket, PollFlags::IN)];
            assert_eq!(poll(&mut socket, Some(&patience)), Ok(1));
            caller.has_finished()
        };
        assert!(!say(&7_u128.to_le_bytes()));
        assert!(say(&3_u32.to_le_bytes()));
        assert_eq!([7, 8].map(|token| caller.rank(token)), [Some(3), None]);
    }
}
