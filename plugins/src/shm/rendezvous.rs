//! How ranks find each other: Unix sockets in the abstract namespace, which has no files.
//!
//! The sockets carry the rings' descriptors and the sizes of registrations. They also
//! hang up when a rank dies, which shared memory can't show. Anyone can connect to an
//! abstract socket, so both ends ask the kernel whose the other is.

use std::io::{self, IoSlice, IoSliceMut, Read, Write};
use std::mem::MaybeUninit;
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use ginproof_seams::rma::{Abort, Address};
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::sockopt::socket_peercred;
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer,
    SendAncillaryMessage, SendFlags, recvmsg, sendmsg,
};
use rustix::process::{Uid, geteuid};

use super::error::Error;
use super::ring::{Inbound, Outbound};
use crate::token;

/// Starts every address. The number changes with anything that two ranks share.
const TAG: &str = "ginproof-shm-2-";

/// How much of an address is the socket's name.
const NAME_BYTES: usize = 47;

/// How often a wait checks the abort flag.
const POLL_INTERVAL: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};

/// The sockets to one peer. Each rank connects to every rank, itself too, so there are two.
pub struct PeerSockets {
    pub peer: u32,
    outgoing: UnixStream,
    incoming: UnixStream,
}

impl PeerSockets {
    pub fn has_hung_up(&self) -> bool {
        has_hung_up(&self.outgoing)
    }

    pub fn hang_up(&self) {
        let _ = self.outgoing.shutdown(Shutdown::Both);
        let _ = self.incoming.shutdown(Shutdown::Both);
    }

    /// If the peer has gone, [`PeerSockets::receive`] says so.
    pub fn send(&self, number: u64) {
        let _ = (&self.outgoing).write_all(&number.to_le_bytes());
    }

    pub fn receive(&self, abort: Option<&Abort>) -> Result<u64, Error> {
        wait_for(&self.incoming, &[], abort)?;
        let mut number = [0; 8];
        match (&self.incoming).read_exact(&mut number) {
            Ok(()) => Ok(u64::from_le_bytes(number)),
            Err(_) => Err(Error::Died(self.peer)),
        }
    }
}

/// A listening socket.
pub struct Listener {
    socket: UnixListener,
    pub address: Address,
    /// The only user whose processes may connect to us, and whom we connect to.
    user: Uid,
}

impl Listener {
    pub fn open() -> Result<Self, Error> {
        let name = format!("{TAG}{:032x}", token::random()?);
        let mut address = Address([0; 128]);
        address.0[..NAME_BYTES].copy_from_slice(name.as_bytes());
        Ok(Self {
            socket: UnixListener::bind_addr(&socket_at(&address)?)?,
            address,
            user: geteuid(),
        })
    }

    /// Gives each rank a ring from us, and waits for one from each.
    pub fn connect(
        &self,
        addresses: &[Address],
        rank: u32,
        abort: Option<&Abort>,
    ) -> Result<Vec<(PeerSockets, Outbound, Inbound)>, Error> {
        if addresses.get(rank as usize) != Some(&self.address) {
            return Err(Error::NotOurs(rank));
        }
        let mut outbound = Vec::new();
        for (peer, address) in (0..).zip(addresses) {
            let (ring, file) = Outbound::create()?;
            outbound.push((self.connect_to(peer, address, rank, &file)?, ring));
        }
        let mut inbound: Vec<_> = addresses.iter().map(|_| None).collect();
        while inbound.iter().any(Option::is_none) {
            // A rank that has connected to us may have finished and closed gracefully since.
            let awaited = (0..)
                .zip(&outbound)
                .filter(|(peer, _)| inbound[*peer as usize].is_none());
            let awaited: Vec<_> = awaited.map(|(peer, (socket, _))| (peer, socket)).collect();
            wait_for(&self.socket, &awaited, abort)?;
            if let Some((peer, socket, file)) = self.accept(abort)? {
                match inbound.get_mut(peer as usize) {
                    Some(place @ None) => *place = Some((socket, Inbound::attach(&file)?)),
                    _ => return Err(Error::Unexpected(peer)),
                }
            }
        }
        let ends = (0..).zip(outbound).zip(inbound.into_iter().flatten());
        let ends = ends.map(|((peer, (outgoing, outbound)), (incoming, inbound))| {
            let sockets = PeerSockets {
                peer,
                outgoing,
                incoming,
            };
            (sockets, outbound, inbound)
        });
        Ok(ends.collect())
    }

    fn connect_to(
        &self,
        peer: u32,
        address: &Address,
        rank: u32,
        ring: &OwnedFd,
    ) -> Result<UnixStream, Error> {
        if !address.0.starts_with(TAG.as_bytes()) {
            return Err(Error::Foreign(peer));
        }
        let unreachable = |error: io::Error| Error::Unreachable(peer, error.into());
        let socket = UnixStream::connect_addr(&socket_at(address)?).map_err(unreachable)?;
        if !self.trusts(&socket) {
            return Err(Error::OtherUser(peer));
        }
        // ginproof: skip fails only if the peer goes between two system calls
        send_handshake(&socket, rank, ring).map_err(unreachable)?;
        Ok(socket)
    }

    /// Accepts a connection. One that is not from a rank is dropped, so that it can't
    /// make the job fail.
    fn accept(&self, abort: Option<&Abort>) -> Result<Option<(u32, UnixStream, OwnedFd)>, Error> {
        let (socket, _) = self.socket.accept()?;
        if !self.trusts(&socket) {
            tracing::warn!("RMA/Shm: turned away a process of another user");
            return Ok(None);
        }
        wait_for(&socket, &[], abort)?;
        Ok(read_handshake(&socket).map(|(peer, ring)| (peer, socket, ring)))
    }

    fn trusts(&self, socket: &UnixStream) -> bool {
        socket_peercred(socket).is_ok_and(|peer| peer.uid == self.user)
    }
}

fn socket_at(address: &Address) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(&address.0[..NAME_BYTES])
}

fn send_handshake(socket: &UnixStream, rank: u32, ring: &OwnedFd) -> io::Result<usize> {
    let (mut space, files) = (
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        [ring.as_fd()],
    );
    let mut attachments = SendAncillaryBuffer::new(&mut space);
    attachments.push(SendAncillaryMessage::ScmRights(&files));
    let rank = rank.to_le_bytes();
    let bytes = [IoSlice::new(&rank)];
    sendmsg(socket, &bytes, &mut attachments, SendFlags::NOSIGNAL).map_err(io::Error::from)
}

fn read_handshake(socket: &UnixStream) -> Option<(u32, OwnedFd)> {
    let (mut space, mut rank) = (
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        [0; 4],
    );
    let mut attachments = RecvAncillaryBuffer::new(&mut space);
    let into = &mut [IoSliceMut::new(&mut rank)];
    let flags = RecvFlags::CMSG_CLOEXEC | RecvFlags::DONTWAIT;
    let received = recvmsg(socket, into, &mut attachments, flags).ok()?;
    match attachments.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut files)) if received.bytes == rank.len() => {
            Some((u32::from_le_bytes(rank), files.next()?))
        }
        _ => None,
    }
}

/// Waits until `socket` can be read, one of the `awaited` ranks has gone, or `abort` is set.
fn wait_for(
    socket: &impl AsFd,
    awaited: &[(u32, &UnixStream)],
    abort: Option<&Abort>,
) -> Result<(), Error> {
    loop {
        // This comes first, so that all that a rank sent before it closed can be read below.
        let gone = awaited.iter().find(|(_, socket)| has_hung_up(socket));
        if is_ready(socket, PollFlags::IN, &POLL_INTERVAL) {
            return Ok(());
        }
        if let Some((peer, _)) = gone {
            return Err(Error::Died(*peer));
        }
        if abort.is_some_and(Abort::is_raised) {
            return Err(Error::Aborted);
        }
    }
}

fn has_hung_up(socket: &UnixStream) -> bool {
    is_ready(socket, PollFlags::HUP, &Timespec::default())
}

fn is_ready(socket: &impl AsFd, event: PollFlags, within: &Timespec) -> bool {
    poll(&mut [PollFd::new(socket, event)], Some(within)) == Ok(1)
}

// Nothing here has to wait. With the flag raised, a wait is a failure and not a hang.
#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::os::fd::BorrowedFd;

    use ginproof_seams::Status;
    use rustix::io::{FdFlags, fcntl_getfd};

    use super::*;

    /// A listener that takes this process for another user's, which needs no privileges.
    fn listener_of_another_user() -> Listener {
        let user = Uid::from_raw(geteuid().as_raw() ^ 1);
        Listener {
            user,
            ..Listener::open().unwrap()
        }
    }

    /// The peer watches one of the sockets, and waits for numbers on the other.
    #[test]
    fn a_hang_up_shows_on_both_sockets() {
        let (outgoing, their_incoming) = UnixStream::pair().unwrap();
        let (incoming, their_outgoing) = UnixStream::pair().unwrap();
        let sockets = PeerSockets {
            peer: 1,
            outgoing,
            incoming,
        };
        sockets.hang_up();
        assert!(has_hung_up(&their_incoming) && has_hung_up(&their_outgoing));
    }

    #[test]
    fn another_user_is_not_accepted() {
        let (ours, theirs) = (listener_of_another_user(), Listener::open().unwrap());
        let (_, ring) = Outbound::create().unwrap();
        let call = theirs.connect_to(0, &ours.address, 1, &ring).unwrap();
        assert!(ours.accept(None).unwrap().is_none());
        assert!(has_hung_up(&call));
    }

    #[test]
    fn another_user_is_not_given_a_ring() {
        let (ours, theirs) = (listener_of_another_user(), Listener::open().unwrap());
        let error = ours
            .connect(&[theirs.address, ours.address], 1, Some(&Abort::raised()))
            .err()
            .unwrap();
        assert_eq!(error.to_string(), "rank 0 belongs to another user");
        assert_eq!(Status::from(error), Status::InvalidUsage);
        assert!(theirs.accept(None).unwrap().is_none());
    }

    #[test]
    fn a_connection_from_no_rank_does_not_fail_the_job() {
        let listener = Listener::open().unwrap();
        drop(UnixStream::connect_addr(&socket_at(&listener.address).unwrap()).unwrap());
        assert_eq!(
            listener
                .connect(&[listener.address], 0, Some(&Abort::raised()))
                .unwrap()
                .len(),
            1
        );
    }

    #[test]
    fn a_rank_is_accepted_with_a_ring_that_no_new_program_inherits() {
        let (listener, (_, ring)) = (Listener::open().unwrap(), Outbound::create().unwrap());
        let _call = listener.connect_to(0, &listener.address, 3, &ring).unwrap();
        let (peer, _, ring) = listener.accept(Some(&Abort::raised())).unwrap().unwrap();
        assert_eq!((peer, fcntl_getfd(ring)), (3, Ok(FdFlags::CLOEXEC)));
    }

    #[test]
    fn a_handshake_with_only_a_part_of_a_rank_is_none() {
        let ((ours, theirs), (_, ring)) =
            (UnixStream::pair().unwrap(), Outbound::create().unwrap());
        send_handshake(&theirs, 3, &ring).unwrap();
        let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
        let (mut attachments, files) = (SendAncillaryBuffer::new(&mut space), [ring.as_fd()]);
        attachments.push(SendAncillaryMessage::ScmRights(&files));
        sendmsg(
            &theirs,
            &[IoSlice::new(&[3])],
            &mut attachments,
            SendFlags::empty(),
        )
        .unwrap();
        let ranks = [(); 2].map(|()| read_handshake(&ours).map(|(rank, _)| rank));
        assert_eq!(ranks, [Some(3), None]);
    }

    #[test]
    fn the_abort_flag_ends_the_wait_for_a_handshake() {
        let listener = Listener::open().unwrap();
        let _silent = UnixStream::connect_addr(&socket_at(&listener.address).unwrap()).unwrap();
        let aborted = listener.accept(Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn the_abort_flag_ends_the_wait_for_a_connection() {
        let [ours, absent] = [(); 2].map(|()| Listener::open().unwrap());
        ours.socket.set_nonblocking(true).unwrap();
        let aborted = ours.connect(&[ours.address, absent.address], 0, Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn the_abort_flag_ends_the_wait_for_a_number() {
        let (peer, (outgoing, incoming)) = (0, UnixStream::pair().unwrap());
        incoming.set_nonblocking(true).unwrap();
        let sockets = PeerSockets {
            peer,
            outgoing,
            incoming,
        };
        let aborted = sockets.receive(Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn a_rank_that_dies_before_it_connects_ends_the_wait() {
        let (listener, (ours, theirs)) = (Listener::open().unwrap(), UnixStream::pair().unwrap());
        drop(theirs);
        let error = wait_for(&listener.socket, &[(3, &ours)], Some(&Abort::raised())).unwrap_err();
        assert_eq!(error.to_string(), "rank 3 has died or failed");
    }

    /// A socket that has something to read from the second poll on.
    struct Late {
        ends: (UnixStream, UnixStream),
        polls: Cell<u32>,
    }

    impl AsFd for Late {
        fn as_fd(&self) -> BorrowedFd<'_> {
            if self.polls.replace(self.polls.get() + 1) == 1 {
                (&self.ends.1).write_all(b"here").unwrap();
            }
            self.ends.0.as_fd()
        }
    }

    #[test]
    fn a_wait_outlasts_its_first_poll() {
        let (ends, polls) = (UnixStream::pair().unwrap(), Cell::new(0));
        let late = Late { ends, polls };
        wait_for(&late, &[], Some(&Abort::default())).unwrap();
        assert_eq!(late.polls.get(), 2);
    }

    #[test]
    fn an_aborted_wait_ends_after_its_first_poll() {
        let (ends, polls) = (UnixStream::pair().unwrap(), Cell::new(0));
        let aborted = wait_for(&Late { ends, polls }, &[], Some(&Abort::raised()));
        assert!(matches!(aborted, Err(Error::Aborted)));
    }

    #[test]
    fn a_failed_system_call_is_a_system_error() {
        let not_memory = OwnedFd::from(UnixStream::pair().unwrap().0);
        let error = Error::from(Inbound::attach(&not_memory).err().unwrap());
        assert_eq!(Status::from(error), Status::System);
    }
}
