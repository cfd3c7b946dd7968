//! The memory that two ranks share: a ring of steps that one asks of the other.
//!
//! A slot makes a round trip. The sender fills it and *posts* it; the target carries
//! it out, in place, and has *served* it; the sender takes any answer and has *reaped*
//! it. So a slot always has one owner, and an answer never waits for room.

use std::cell::UnsafeCell;
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicBool, AtomicU64};

use ginproof_seams::rma::{Mr, Place};
use memmap2::{MmapOptions, MmapRaw};
use rustix::fs::{MemfdFlags, memfd_create};

pub const SLOTS: u64 = 64;

/// The most bytes that one step moves.
pub const PIECE: u64 = 8192;

/// What the target is to do. Zeroed memory is a valid one.
#[derive(Clone, Copy)]
#[repr(u64)]
pub enum Verb {
    Write,
    Read,
    Add,
}

#[repr(C, align(64))]
pub struct Slot {
    pub verb: Verb,
    mr: u64,
    offset: u64,
    /// How many bytes to move, or how much to add.
    pub amount: u64,
    payload: [u8; PIECE as usize],
}

impl Slot {
    pub fn describe(&mut self, verb: Verb, place: Place, amount: u64) {
        (self.verb, self.mr, self.offset, self.amount) = (verb, place.mr.0, place.offset, amount);
    }

    /// Where in the target's memory.
    pub fn place(&self) -> Place {
        let (mr, offset) = (Mr(self.mr), self.offset);
        Place { mr, offset }
    }

    pub fn bytes(&mut self) -> &mut [u8] {
        &mut self.payload[..self.amount as usize]
    }
}

/// A count with one writer, on a cache line of its own. 64 bits never wrap.
#[repr(C, align(64))]
struct Count(AtomicU64);

#[repr(C)]
struct Shared {
    posted: Count,
    served: Count,
    /// Set by a sender that closes in good order.
    farewell: AtomicBool,
    slots: [UnsafeCell<Slot>; SLOTS as usize],
}

struct Mapping(MmapRaw);

impl Mapping {
    fn of(file: &OwnedFd) -> io::Result<Self> {
        MmapOptions::new()
            .len(size_of::<Shared>())
            .map_raw(file)
            .map(Self)
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned and long enough. It starts as zeroes, and
        // is written only by this code, here or in a peer of the same version and user.
        unsafe { &*self.0.as_ptr().cast() }
    }

    fn slot(&self, count: u64) -> *mut Slot {
        self.shared().slots[(count % SLOTS) as usize].get()
    }
}

/// The sender's end.
pub struct Outbound {
    mapping: Mapping,
    reaped: u64,
}

impl Outbound {
    /// A new ring, and the file for its target. That has no name in any folder, so
    /// nothing is left of it however its users end.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let file = File::from(memfd_create("ginproof-shm", MemfdFlags::CLOEXEC)?);
        file.set_len(size_of::<Shared>() as u64)?;
        let file = OwnedFd::from(file);
        let mapping = Mapping::of(&file)?;
        Ok((Self { mapping, reaped: 0 }, file))
    }

    pub fn posted(&self) -> u64 {
        self.mapping.shared().posted.0.load(Acquire)
    }

    pub fn served(&self) -> u64 {
        self.mapping.shared().served.0.load(Acquire)
    }

    pub fn reaped(&self) -> u64 {
        self.reaped
    }

    /// The slot to fill next, unless the ring is full.
    pub fn vacant(&mut self) -> Option<&mut Slot> {
        let posted = self.posted();
        // SAFETY: its last round has been reaped, and the target waits for `post`.
        (posted - self.reaped < SLOTS).then(|| unsafe { &mut *self.mapping.slot(posted) })
    }

    /// Hands over the slot from [`Outbound::vacant`].
    pub fn post(&mut self) {
        self.mapping.shared().posted.0.fetch_add(1, Release);
    }

    /// The oldest slot that has been served and not reaped.
    pub fn answered(&mut self) -> Option<&mut Slot> {
        // SAFETY: the target has finished with it, and `served` acquires what it wrote.
        (self.reaped < self.served()).then(|| unsafe { &mut *self.mapping.slot(self.reaped) })
    }

    /// Frees the slot from [`Outbound::answered`].
    pub fn reap(&mut self) {
        self.reaped += 1;
    }

    pub fn say_farewell(&self) {
        self.mapping.shared().farewell.store(true, Release);
    }
}

/// The target's end.
pub struct Inbound(Mapping);

impl Inbound {
    pub fn attach(file: &OwnedFd) -> io::Result<Self> {
        Mapping::of(file).map(Self)
    }

    /// The oldest slot that has been posted and not served.
    pub fn waiting(&mut self) -> Option<&mut Slot> {
        let Shared { posted, served, .. } = self.0.shared();
        let served = served.0.load(Acquire);
        // SAFETY: the sender has finished with it, and waits for `serve`.
        (served < posted.0.load(Acquire)).then(|| unsafe { &mut *self.0.slot(served) })
    }

    /// Hands back the slot from [`Inbound::waiting`].
    pub fn serve(&mut self) {
        self.0.shared().served.0.fetch_add(1, Release);
    }

    pub fn heard_farewell(&self) -> bool {
        self.0.shared().farewell.load(Acquire)
    }
}
