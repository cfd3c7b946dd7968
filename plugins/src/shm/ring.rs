//! The memory that two ranks share: a ring of steps that one asks of the other.
//!
//! A slot makes a round trip. The sender fills it and *posts* it; the target carries
//! it out, in place, and has *served* it; the sender takes any answer and has *reaped*
//! it. So a slot always has one owner, and an answer never waits for room.
//!
//! The peer is another process, and may have been corrupted. So the ring holds only integers
//! and bytes, each end keeps its own counts, and a step is checked before it is carried out.

use std::cell::UnsafeCell;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use ginproof_seams::rma::{Mr, Place};
use memmap2::MmapRaw;
use rustix::fs::{MemfdFlags, SealFlags, fcntl_add_seals, ftruncate, memfd_create};

pub const SLOTS: u64 = 64;

/// The most bytes that one step moves.
pub const PIECE: u64 = 8192;

/// The ring holds values that a correct sender never writes.
#[derive(Debug)]
pub struct ProtocolError;

/// What the target is to do. Its number goes into the ring.
#[derive(Clone, Copy)]
pub enum Opcode {
    Write,
    Read,
    Add,
}

#[derive(Clone, Copy)]
pub struct Step {
    pub opcode: Opcode,
    /// Where in the target's memory.
    pub place: Place,
    /// How many bytes to move, at most [`PIECE`], or how much to add.
    pub amount: u64,
}

#[repr(C, align(64))]
struct SharedSlot {
    /// The opcode, the registration, the offset and the amount.
    step: [AtomicU64; 4],
    payload: UnsafeCell<[u8; PIECE as usize]>,
}

/// A slot, while it is ours.
pub struct Slot<'a> {
    step: &'a [AtomicU64; 4],
    payload: &'a mut [u8; PIECE as usize],
}

impl Slot<'_> {
    // Relaxed, here and in `step`: the counts order what is in a slot.
    pub fn describe(&self, opcode: Opcode, place: Place, amount: u64) {
        let words = [opcode as u64, place.mr.0, place.offset, amount];
        for (word, value) in self.step.iter().zip(words) {
            word.store(value, Relaxed);
        }
    }

    /// What the sender described.
    pub fn step(&self) -> Result<Step, ProtocolError> {
        let [opcode, mr, offset, amount] = self.step.each_ref().map(|word| word.load(Relaxed));
        let opcode = *[Opcode::Write, Opcode::Read, Opcode::Add]
            .get(opcode as usize)
            .ok_or(ProtocolError)?;
        let place = Place { mr: Mr(mr), offset };
        let fits = matches!(opcode, Opcode::Add) || amount <= PIECE;
        fits.then_some(Step {
            opcode,
            place,
            amount,
        })
        .ok_or(ProtocolError)
    }

    pub fn bytes(&mut self, amount: u64) -> &mut [u8] {
        &mut self.payload[..amount as usize]
    }
}

/// A count with one writer, on a cache line of its own. 64 bits never wrap.
#[repr(C, align(64))]
struct Count(AtomicU64);

#[repr(C)]
struct Shared {
    posted: Count,
    served: Count,
    /// Not 0 once the sender has closed gracefully.
    closed: AtomicU64,
    slots: [SharedSlot; SLOTS as usize],
}

struct Mapping(MmapRaw);

impl Mapping {
    fn new(file: &OwnedFd) -> io::Result<Self> {
        let mapping = MmapRaw::map_raw(file)?;
        if mapping.len() != size_of::<Shared>() {
            return Err(io::Error::other("a peer's ring has the wrong size"));
        }
        Ok(Self(mapping))
    }

    fn shared(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned and long enough, and any bytes are a `Shared`.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// # Safety
    ///
    /// The slot of this count must be the caller's until the result is dropped.
    unsafe fn slot(&mut self, count: u64) -> Slot<'_> {
        let SharedSlot { step, payload } = &self.shared().slots[(count % SLOTS) as usize];
        // SAFETY: this function's contract.
        let payload = unsafe { &mut *payload.get() };
        Slot { step, payload }
    }
}

/// Gives an empty file the size of a ring, for good.
fn sized_and_sealed(file: OwnedFd) -> io::Result<OwnedFd> {
    ftruncate(&file, size_of::<Shared>() as u64)?;
    // An access past the end of a file that has shrunk would kill us.
    fcntl_add_seals(&file, SealFlags::SHRINK)?;
    Ok(file)
}

/// The sender's end.
pub struct Outbound {
    mapping: Mapping,
    posted: u64,
    reaped: u64,
}

impl Outbound {
    /// A new ring, and the file for its target. That has no name in any folder, so
    /// nothing is left of it however its users end.
    pub fn create() -> io::Result<(Self, OwnedFd)> {
        let flags = MemfdFlags::CLOEXEC | MemfdFlags::ALLOW_SEALING;
        let file = sized_and_sealed(memfd_create("ginproof-shm", flags)?)?;
        let ring = Self {
            mapping: Mapping::new(&file)?,
            posted: 0,
            reaped: 0,
        };
        Ok((ring, file))
    }

    pub fn posted(&self) -> u64 {
        self.posted
    }

    pub fn served(&self) -> u64 {
        let served = self.mapping.shared().served.0.load(Acquire);
        served.min(self.posted)
    }

    pub fn reaped(&self) -> u64 {
        self.reaped
    }

    /// The slot to fill next, unless the ring is full.
    pub fn vacant(&mut self) -> Option<Slot<'_>> {
        // SAFETY: its last round has been reaped, and the target waits for `post`.
        (self.posted - self.reaped < SLOTS).then(|| unsafe { self.mapping.slot(self.posted) })
    }

    /// Hands over the slot from [`Outbound::vacant`].
    pub fn post(&mut self) {
        self.posted += 1;
        self.mapping.shared().posted.0.store(self.posted, Release);
    }

    /// The oldest slot that has been served and not reaped.
    pub fn answered(&mut self) -> Option<Slot<'_>> {
        // SAFETY: the target has finished with it, and `served` acquires what it wrote.
        (self.reaped < self.served()).then(|| unsafe { self.mapping.slot(self.reaped) })
    }

    /// Frees the slot from [`Outbound::answered`].
    pub fn reap(&mut self) {
        self.reaped += 1;
    }

    pub fn close_gracefully(&self) {
        self.mapping.shared().closed.store(1, Release); // ginproof: skip any number but 0 will do
    }
}

/// The target's end.
pub struct Inbound {
    mapping: Mapping,
    served: u64,
}

impl Inbound {
    pub fn attach(file: &OwnedFd) -> io::Result<Self> {
        Mapping::new(file).map(|mapping| Self { mapping, served: 0 })
    }

    /// The oldest slot that has been posted and not served. `Err` if the sender's count is
    /// one that it can't have reached.
    pub fn waiting(&mut self) -> Result<Option<Slot<'_>>, ProtocolError> {
        let posted = self.mapping.shared().posted.0.load(Acquire);
        match posted.wrapping_sub(self.served) {
            0 => Ok(None),
            // SAFETY: the sender has finished with it, and waits for `serve`.
            1..=SLOTS => Ok(Some(unsafe { self.mapping.slot(self.served) })),
            _ => Err(ProtocolError),
        }
    }

    /// Hands back the slot from [`Inbound::waiting`].
    pub fn serve(&mut self) {
        self.served += 1;
        self.mapping.shared().served.0.store(self.served, Release);
    }

    pub fn was_closed_gracefully(&self) -> bool {
        self.mapping.shared().closed.load(Acquire) != 0
    }
}

// Only a peer that is not this code can write these.
#[cfg(test)]
mod tests {
    use super::*;

    fn ring() -> (Outbound, Inbound) {
        let (outbound, file) = Outbound::create().unwrap();
        (outbound, Inbound::attach(&file).unwrap())
    }

    fn is_a_step(opcode: u64, amount: u64) -> bool {
        let (mut outbound, mut inbound) = ring();
        let slot = outbound.vacant().unwrap();
        slot.step[0].store(opcode, Relaxed);
        slot.step[3].store(amount, Relaxed);
        outbound.post();
        inbound.waiting().unwrap().unwrap().step().is_ok()
    }

    #[test]
    fn an_unknown_opcode_is_no_step() {
        let opcodes = [0, 1, 2, 3, 1 << 32, u64::MAX];
        assert_eq!(
            opcodes.map(|opcode| is_a_step(opcode, 8)),
            [true, true, true, false, false, false]
        );
    }

    #[test]
    fn only_an_add_may_have_an_amount_past_the_payload() {
        assert_eq!([0, 1, 2].map(|opcode| is_a_step(opcode, PIECE)), [true; 3]);
        assert_eq!(
            [0, 1, 2].map(|opcode| is_a_step(opcode, PIECE + 1)),
            [false, false, true]
        );
    }

    #[test]
    fn a_peer_cannot_serve_what_was_not_posted() {
        let (mut outbound, mut inbound) = ring();
        inbound.serve();
        assert!(outbound.answered().is_none() && outbound.vacant().is_some());
    }

    #[test]
    fn a_peer_cannot_post_more_than_a_lap_or_take_a_step_back() {
        let (outbound, mut inbound) = ring();
        inbound.serve();
        let is_believed = [0, 1, 1 + SLOTS, 2 + SLOTS, u64::MAX].map(|posted| {
            outbound.mapping.shared().posted.0.store(posted, Relaxed);
            inbound.waiting().is_ok()
        });
        assert_eq!(is_believed, [false, true, true, false, false]);
    }

    #[test]
    fn a_file_that_cannot_grow_or_be_sealed_is_no_ring() {
        for seal in [SealFlags::GROW, SealFlags::SEAL] {
            let file = memfd_create("sealed", MemfdFlags::ALLOW_SEALING).unwrap();
            fcntl_add_seals(&file, seal).unwrap();
            let refused = sized_and_sealed(file).unwrap_err();
            assert_eq!(refused.kind(), io::ErrorKind::PermissionDenied);
        }
    }

    #[test]
    fn a_ring_cannot_shrink_and_a_file_of_another_size_is_no_ring() {
        let (_, file) = Outbound::create().unwrap();
        assert_eq!(ftruncate(&file, 4096), Err(rustix::io::Errno::PERM));
        ftruncate(&file, 1 << 20).unwrap();
        let refused = Inbound::attach(&file).err().unwrap();
        assert_eq!(refused.to_string(), "a peer's ring has the wrong size");
    }
}
