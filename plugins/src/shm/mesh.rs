//! How ranks find each other: Unix sockets in the abstract namespace, which has no files.
//!
//! The sockets carry the rings' descriptors and the sizes of registrations. They also
//! hang up when a rank dies, which shared memory can't show. Anyone can dial an
//! abstract socket, so both ends ask the kernel whose the other is.

use std::fs::File;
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

/// Starts every address. The number changes with anything that two ranks share.
const TAG: &str = "ginproof-shm-2-";

/// How much of an address is the socket's name.
const NAME_BYTES: usize = 47;

/// How long a wait goes without a look at the abort flag.
const PAUSE: Timespec = Timespec {
    tv_sec: 0,
    tv_nsec: 5_000_000,
};

/// The sockets to one peer. Each rank dials every rank, itself too, so there are two.
pub struct Wire {
    pub peer: u32,
    dialled: UnixStream,
    accepted: UnixStream,
}

impl Wire {
    pub fn has_hung_up(&self) -> bool {
        has_hung_up(&self.dialled)
    }

    pub fn hang_up(&self) {
        let _ = self.dialled.shutdown(Shutdown::Both);
        let _ = self.accepted.shutdown(Shutdown::Both);
    }

    /// If the peer has gone, [`Wire::hear`] says so.
    pub fn tell(&self, number: u64) {
        let _ = (&self.dialled).write_all(&number.to_le_bytes());
    }

    pub fn hear(&self, abort: Option<&Abort>) -> Result<u64, Error> {
        wait_for(&self.accepted, &[], abort)?;
        let mut number = [0; 8];
        match (&self.accepted).read_exact(&mut number) {
            Ok(()) => Ok(u64::from_le_bytes(number)),
            Err(_) => Err(Error::Lost(self.peer)),
        }
    }
}

/// A listening socket.
pub struct Door {
    socket: UnixListener,
    pub address: Address,
    /// The only user who may come in, or be called on.
    user: Uid,
}

impl Door {
    pub fn open() -> Result<Self, Error> {
        // From the kernel, since ranks that are forks of one process share any seed.
        let mut random = [0; 16];
        File::open("/dev/urandom")?.read_exact(&mut random)?;
        let name = format!("{TAG}{:032x}", u128::from_ne_bytes(random));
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
    ) -> Result<Vec<(Wire, Outbound, Inbound)>, Error> {
        if addresses.get(rank as usize) != Some(&self.address) {
            return Err(Error::NotOurs(rank));
        }
        let mut outbound = Vec::new();
        for (peer, address) in (0..).zip(addresses) {
            let (ring, file) = Outbound::create()?;
            outbound.push((self.dial(peer, address, rank, &file)?, ring));
        }
        let mut inbound: Vec<_> = addresses.iter().map(|_| None).collect();
        while inbound.iter().any(Option::is_none) {
            // One that has called may since have finished and left, in good order.
            let awaited = (0..)
                .zip(&outbound)
                .filter(|(peer, _)| inbound[*peer as usize].is_none());
            let awaited: Vec<_> = awaited.map(|(peer, (socket, _))| (peer, socket)).collect();
            wait_for(&self.socket, &awaited, abort)?;
            if let Some((peer, socket, file)) = self.admit(abort)? {
                match inbound.get_mut(peer as usize) {
                    Some(place @ None) => *place = Some((socket, Inbound::attach(&file)?)),
                    _ => return Err(Error::Unexpected(peer)),
                }
            }
        }
        let ends = (0..).zip(outbound).zip(inbound.into_iter().flatten());
        let ends = ends.map(|((peer, (dialled, outbound)), (accepted, inbound))| {
            let wire = Wire {
                peer,
                dialled,
                accepted,
            };
            (wire, outbound, inbound)
        });
        Ok(ends.collect())
    }

    fn dial(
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
        send_greeting(&socket, rank, ring).map_err(unreachable)?;
        Ok(socket)
    }

    /// Takes the next call. One from anybody but a rank is dropped, so that it can't
    /// make the job fail.
    fn admit(&self, abort: Option<&Abort>) -> Result<Option<(u32, UnixStream, OwnedFd)>, Error> {
        let (socket, _) = self.socket.accept()?;
        if !self.trusts(&socket) {
            tracing::warn!("RMA/Shm: turned away a process of another user");
            return Ok(None);
        }
        wait_for(&socket, &[], abort)?;
        Ok(read_greeting(&socket).map(|(peer, ring)| (peer, socket, ring)))
    }

    fn trusts(&self, socket: &UnixStream) -> bool {
        socket_peercred(socket).is_ok_and(|peer| peer.uid == self.user)
    }
}

fn socket_at(address: &Address) -> io::Result<SocketAddr> {
    SocketAddr::from_abstract_name(&address.0[..NAME_BYTES])
}

fn send_greeting(socket: &UnixStream, rank: u32, ring: &OwnedFd) -> io::Result<usize> {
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

fn read_greeting(socket: &UnixStream) -> Option<(u32, OwnedFd)> {
    let (mut space, mut rank) = (
        [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))],
        [0; 4],
    );
    let mut attachments = RecvAncillaryBuffer::new(&mut space);
    let into = &mut [IoSliceMut::new(&mut rank)];
    recvmsg(socket, into, &mut attachments, RecvFlags::CMSG_CLOEXEC).ok()?;
    match attachments.drain().next() {
        Some(RecvAncillaryMessage::ScmRights(mut files)) => {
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
        // Looked at first: whatever a rank sent before it went is then there to read.
        let gone = awaited.iter().find(|(_, socket)| has_hung_up(socket));
        if happens(socket, PollFlags::IN, &PAUSE) {
            return Ok(());
        }
        if let Some((peer, _)) = gone {
            return Err(Error::Lost(*peer));
        }
        if abort.is_some_and(Abort::is_raised) {
            return Err(Error::Aborted);
        }
    }
}

fn has_hung_up(socket: &UnixStream) -> bool {
    happens(socket, PollFlags::HUP, &Timespec::default())
}

fn happens(socket: &impl AsFd, event: PollFlags, within: &Timespec) -> bool {
    poll(&mut [PollFd::new(socket, event)], Some(within)) == Ok(1)
}

// Nothing here has to wait. With the flag raised, a wait is a failure and not a hang.
#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::os::fd::BorrowedFd;

    use ginproof_seams::Status;

    use super::*;

    /// A door that takes this process for another user's, which needs no privileges.
    fn door_of_another_user() -> Door {
        let user = Uid::from_raw(geteuid().as_raw() ^ 1);
        Door {
            user,
            ..Door::open().unwrap()
        }
    }

    #[test]
    fn another_user_is_not_admitted() {
        let (ours, theirs) = (door_of_another_user(), Door::open().unwrap());
        let (_, ring) = Outbound::create().unwrap();
        let call = theirs.dial(0, &ours.address, 1, &ring).unwrap();
        assert!(ours.admit(None).unwrap().is_none());
        assert!(has_hung_up(&call));
    }

    #[test]
    fn another_user_is_not_given_a_ring() {
        let (ours, theirs) = (door_of_another_user(), Door::open().unwrap());
        let error = ours
            .connect(&[theirs.address, ours.address], 1, Some(&Abort::raised()))
            .err()
            .unwrap();
        assert_eq!(error.to_string(), "rank 0 belongs to another user");
        assert_eq!(Status::from(error), Status::InvalidUsage);
        assert!(theirs.admit(None).unwrap().is_none());
    }

    #[test]
    fn a_call_that_is_no_rank_does_not_fail_the_job() {
        let door = Door::open().unwrap();
        drop(UnixStream::connect_addr(&socket_at(&door.address).unwrap()).unwrap());
        assert_eq!(
            door.connect(&[door.address], 0, Some(&Abort::raised()))
                .unwrap()
                .len(),
            1
        );
    }

    #[test]
    fn a_rank_that_dies_before_it_calls_ends_the_wait() {
        let (door, (ours, theirs)) = (Door::open().unwrap(), UnixStream::pair().unwrap());
        drop(theirs);
        let error = wait_for(&door.socket, &[(3, &ours)], Some(&Abort::raised())).unwrap_err();
        assert_eq!(error.to_string(), "rank 3 has died or failed");
    }

    /// A socket that has something to read from the second look on.
    struct Late {
        ends: (UnixStream, UnixStream),
        looks: Cell<u32>,
    }

    impl AsFd for Late {
        fn as_fd(&self) -> BorrowedFd<'_> {
            if self.looks.replace(self.looks.get() + 1) == 1 {
                (&self.ends.1).write_all(b"here").unwrap();
            }
            self.ends.0.as_fd()
        }
    }

    #[test]
    fn a_wait_outlasts_its_first_pause() {
        let (ends, looks) = (UnixStream::pair().unwrap(), Cell::new(0));
        let late = Late { ends, looks };
        wait_for(&late, &[], Some(&Abort::default())).unwrap();
        assert_eq!(late.looks.get(), 2);
    }

    #[test]
    fn a_failed_system_call_is_a_system_error() {
        let not_memory = OwnedFd::from(UnixStream::pair().unwrap().0);
        let error = Error::from(Inbound::attach(&not_memory).err().unwrap());
        assert_eq!(Status::from(error), Status::System);
    }
}
