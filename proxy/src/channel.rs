//! One context's share of a tick: reap, then submit (P9 to P11).
//!
//! Nothing here allocates or locks.

use std::hint::cold_path;
use std::mem::take;
use std::sync::atomic::Ordering::{self, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use ginproof_gpucontext::{self as gfd, Descriptor, Location, Operation, PutSource, slot};
use ginproof_seams::Failed;
use ginproof_seams::rma::{
    Coll, ContextSet, Lane, Mr, OptionalCalls, Place, Request, Rma, Signal, SignalOp, Transfer,
};

use crate::fence::Fence;
use crate::ring::{Ring, RingMemory, SlotWord, Taken};
use crate::words::Words;
use crate::{Error, RequestError};

/// The bytes of a signal, and of a staged inline value.
pub(crate) const WORD_BYTES: usize = size_of::<u64>();

/// An id that is out of range in every context.
const NO_COUNTER: u32 = u32::MAX;

pub(crate) type Slot = [AtomicU64; slot::WORDS];

/// The plugin, as a tick calls it.
pub(crate) struct Plugin<'a, R: ?Sized> {
    pub rma: &'a R,
    pub coll: Coll,
    pub set: ContextSet,
    pub optional_calls: OptionalCalls,
}

/// One context: a ring for each peer, and what their descriptors may name.
pub(crate) struct Channel {
    rings: Vec<Ring<PeerMemory, InFlight>>,
    targets: Targets,
    /// The slots of all the rings, and which of them each ring waits on. With these an
    /// idle peer costs two loads, and its ring stays out of the cache.
    slots: Words<Slot>,
    next_slots: Vec<usize>,
    /// The peers whose rings hold slots. It has room for all, so it never grows.
    busy: Vec<usize>,
    /// Whether the next tick expects idle rings, and first scans them from last to first.
    scan_in_reverse: bool,
}

pub(crate) struct Targets {
    pub context: u32,
    pub counters: Words<AtomicU64>,
    pub fence: Fence,
    /// How many signals this context has.
    pub signals: usize,
    /// The signals of every context, if there are any.
    pub signal_window: Option<Mr>,
    /// A word for each slot, so that an inline value stays put until its put is done.
    pub staging: Words<AtomicU64>,
    pub staging_window: Mr,
    pub queue_size: usize,
}

pub(crate) struct PeerMemory {
    pub slots: Words<Slot>,
    /// One word.
    pub consumed: Words<AtomicU32>,
    pub fence: Fence,
}

/// Packed, so that with the ring's index it takes 16 bytes.
#[derive(Clone, Copy)]
#[repr(Rust, packed(4))]
pub(crate) struct InFlight {
    request: Request,
    counter: u32,
}

impl SlotWord for AtomicU64 {
    #[inline]
    fn get(&self, order: Ordering) -> u64 {
        self.load(order)
    }

    #[inline]
    fn clear(&self, order: Ordering) {
        self.store(0, order);
    }
}

impl RingMemory for PeerMemory {
    type Word = AtomicU64;

    #[inline]
    fn slots(&self) -> &[Slot] {
        &self.slots
    }

    #[inline]
    fn publish(&self, consumed: u32, order: Ordering) {
        self.fence
            .around(|| self.consumed[0].store(consumed, order));
    }
}

impl Channel {
    /// `slots` is the memory of `rings`, one after another.
    pub fn new(
        slots: Words<Slot>,
        rings: Vec<Ring<PeerMemory, InFlight>>,
        targets: Targets,
    ) -> Self {
        let next_slots = rings.iter().enumerate();
        let next_slots = next_slots.map(|(peer, ring)| targets.position(peer, ring.next_slot()));
        Self {
            next_slots: next_slots.collect(),
            busy: Vec::with_capacity(rings.len()),
            scan_in_reverse: true, // ginproof: skip the direction changes only the speed
            slots,
            rings,
            targets,
        }
    }

    pub fn has_unfinished(&self) -> bool {
        self.rings.iter().any(Ring::has_unfinished)
    }

    #[inline]
    pub fn tick<R: Rma + ?Sized>(&mut self, plugin: &Plugin<R>, batch: u64) -> Result<(), Error> {
        if !self.busy.is_empty()
        // ginproof: skip it only saves an idle tick a call
        {
            // This is not rare, but the cost of a jump matters only in an idle tick.
            cold_path();
            self.reap(plugin)?;
        }
        // The idle rings' next slots share a cache set, which keeps only those that were read
        // last. Scanning in reverse on every other idle tick starts with those.
        let mut peers = 0..self.next_slots.len();
        // ginproof: skip without the reverse scan an idle tick is only slower
        if take(&mut self.scan_in_reverse)
            && self.next_posted_to(&mut peers.clone().rev()).is_none()
        {
            return Ok(());
        }
        self.scan_in_reverse = true; // ginproof: skip the direction changes only the speed
        while let Some(peer) = self.next_posted_to(&mut peers) {
            self.scan_in_reverse = false; // ginproof: skip the direction changes only the speed
            self.drain(plugin, peer, batch)?;
        }
        Ok(())
    }

    // This and `drain` are not inlined, so that an idle tick is a few instructions.
    #[inline(never)]
    fn reap<R: Rma + ?Sized>(&mut self, plugin: &Plugin<R>) -> Result<(), Error> {
        for &peer in &self.busy {
            let reaped = self.targets.reap(plugin, &mut self.rings[peer]);
            reaped.map_err(|error| self.failure(peer, error))?;
        }
        self.busy.retain(|&peer| self.rings[peer].holds_slots());
        Ok(())
    }

    #[inline(never)]
    fn drain<R: Rma + ?Sized>(
        &mut self,
        plugin: &Plugin<R>,
        peer: usize,
        batch: u64,
    ) -> Result<(), Error> {
        let ring = &mut self.rings[peer];
        let was_busy = ring.holds_slots();
        let drained = self.targets.drain(plugin, peer, ring, batch);
        self.next_slots[peer] = self.targets.position(peer, ring.next_slot());
        if ring.holds_slots() != was_busy {
            self.busy.push(peer);
        }
        drained.map_err(|error| self.failure(peer, error))
    }

    /// Skips the `peers` whose next descriptor the GPU has not begun to write.
    #[inline]
    fn next_posted_to(&self, peers: &mut impl Iterator<Item = usize>) -> Option<usize> {
        // ginproof: skip any word would do, since the ring checks them all
        let header = |peer: usize| self.slots[self.next_slots[peer]][0].load(Relaxed);
        peers.find(|&peer| slot::is_written(header(peer)))
    }

    #[cold]
    fn failure(&self, peer: usize, error: RequestError) -> Error {
        Error::Request {
            context: self.targets.context,
            peer: peer as u32,
            error,
        }
    }
}

impl Targets {
    /// Where a peer's slot is among all the slots, and among the staging's words.
    #[inline]
    fn position(&self, peer: usize, slot: usize) -> usize {
        peer * self.queue_size + slot
    }

    #[inline(always)]
    fn reap<R: Rma + ?Sized>(
        &self,
        plugin: &Plugin<R>,
        ring: &mut Ring<PeerMemory, InFlight>,
    ) -> Result<(), RequestError> {
        let reaped = ring.reap(|flight| {
            let done = plugin.rma.test(plugin.coll, flight.request)?;
            if done {
                self.bump(flight.counter);
            }
            Ok(done)
        });
        Ok(reaped.map_err(Failed::to("test a request"))?)
    }

    #[inline]
    fn bump(&self, id: u32) {
        if let Some(counter) = self.counters.get(id as usize) {
            // Only this thread adds, and a locked add over the bus would cost far more.
            let count = counter.load(Relaxed).wrapping_add(1);
            self.fence.around(|| counter.store(count, Release));
        }
    }

    /// Submits up to `batch` descriptors. Each is hinted only if the next is whole, so a
    /// plugin is never left holding work back for one that doesn't come.
    // Not inlined, so that its loop has the registers to itself.
    #[inline(never)]
    fn drain<R: Rma + ?Sized>(
        &self,
        plugin: &Plugin<R>,
        peer: usize,
        ring: &mut Ring<PeerMemory, InFlight>,
        batch: u64,
    ) -> Result<(), RequestError> {
        let lane = Lane {
            set: plugin.set,
            context: self.context,
            peer: peer as u32,
        };
        ring.drain(batch, |taken: Taken| {
            Descriptor::decode_then(
                &taken.words,
                #[inline(always)]
                |Descriptor { operation, counter }| {
                    let counter = match counter {
                        Some(id) => check_id("counter", id, self.counters.len())?,
                        None => NO_COUNTER,
                    };
                    let request = self.submit(plugin, lane, &taken, operation)?;
                    if request.is_none() {
                        self.bump(counter);
                    }
                    Ok(request.map(|request| InFlight { request, counter }))
                },
            )
        })
    }

    /// `None` if the operation is done already.
    #[inline(always)]
    fn submit<R: Rma + ?Sized>(
        &self,
        plugin: &Plugin<R>,
        lane: Lane,
        taken: &Taken,
        operation: Operation,
    ) -> Result<Option<Request>, RequestError> {
        let Plugin {
            rma,
            optional_calls: has,
            ..
        } = *plugin;
        let (slot, more_follows) = (taken.slot, taken.more_follows);
        let transfer = |source, destination, size| {
            Transfer::new(source, place(destination), size).hinted(more_follows)
        };
        let submitted = match operation {
            Operation::Put {
                source,
                destination,
                size,
                signal,
            } => {
                let transfer = transfer(self.source(source, lane.peer, slot), destination, size);
                match signal {
                    None => rma.put(lane, transfer),
                    Some((id, update)) => {
                        rma.put_signal(lane, transfer, signal_at(self.signal_place(id)?, update))
                    }
                }
                .map(Some)
            }
            Operation::VaSignal { location, signal } => {
                let nothing = Transfer::default().hinted(more_follows);
                rma.put_signal(lane, nothing, signal_at(place(location), signal))
                    .map(Some)
            }
            Operation::Get { .. } if !has.get => return Err(RequestError::Unsupported("iget")),
            Operation::Get {
                source,
                destination,
                size,
            } => rma
                .get(lane, transfer(place(source), destination, size))
                .map(Some),
            Operation::Flush if !has.flush => return Err(RequestError::Unsupported("iflush")),
            // The plugin reads from the window to flush, so it needs a real one (G9).
            Operation::Flush => rma.flush(lane, self.signal_window.unwrap_or(self.staging_window)),
        };
        Ok(submitted.map_err(Failed::to("submit a request"))?)
    }

    #[inline(always)]
    fn source(&self, source: PutSource, peer: u32, slot: usize) -> Place {
        match source {
            PutSource::Window(location) => place(location),
            PutSource::Inline(value) => {
                let word = self.position(peer as usize, slot);
                self.staging[word].store(value.to_le(), Relaxed);
                Place {
                    mr: self.staging_window,
                    offset: (word * WORD_BYTES) as u64,
                }
            }
        }
    }

    #[inline(always)]
    fn signal_place(&self, id: u32) -> Result<Place, RequestError> {
        let id = check_id("signal", id, self.signals)?;
        let word = self.context as usize * self.signals + id as usize;
        Ok(Place {
            mr: self.signal_window.unwrap_or_default(),
            offset: (word * WORD_BYTES) as u64,
        })
    }
}

#[inline]
fn check_id(what: &'static str, id: u32, count: usize) -> Result<u32, RequestError> {
    if (id as usize) < count {
        Ok(id)
    } else {
        Err(RequestError::Id { what, id, count })
    }
}

#[inline]
fn place(location: Location) -> Place {
    Place {
        mr: Mr(location.window),
        offset: location.offset,
    }
}

#[inline]
fn signal_at(place: Place, signal: gfd::Signal) -> Signal {
    let op = match signal.op {
        gfd::SignalOp::Inc => SignalOp::Inc,
        gfd::SignalOp::Add => SignalOp::Add,
    };
    Signal {
        place,
        op,
        value: signal.value,
        strong: signal.strong,
    }
}
