//! One context's share of a tick: reap, then submit (P9 to P11).
//!
//! Nothing here allocates or locks.

use std::sync::atomic::Ordering::{self, Relaxed, Release};
use std::sync::atomic::{AtomicU32, AtomicU64};

use ginproof_gpucontext::{self as gfd, Descriptor, Location, Operation, Source, slot};
use ginproof_seams::Failed;
use ginproof_seams::rma::{
    Coll, ContextSet, Lane, Mr, OptionalCalls, Place, Request, Rma, Signal, SignalOp, Transfer,
};

use crate::ring::{Ring, RingMemory, Taken};
use crate::words::Words;
use crate::{Error, RequestError};

/// The bytes of a signal, and of a staged inline value.
pub(crate) const WORD_BYTES: usize = size_of::<u64>();

/// The plugin, as a tick calls it.
pub(crate) struct Plugin<'a, R: ?Sized> {
    pub rma: &'a R,
    pub coll: Coll,
    pub set: ContextSet,
    pub optional_calls: OptionalCalls,
}

/// One context: a ring for each peer, and what their descriptors may name.
pub(crate) struct Channel {
    pub rings: Vec<Ring<PeerMemory, InFlight>>,
    pub targets: Targets,
}

pub(crate) struct Targets {
    pub context: u32,
    pub counters: Words<AtomicU64>,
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
    pub slots: Words<AtomicU64>,
    /// One word.
    pub consumed: Words<AtomicU32>,
}

#[derive(Clone, Copy)]
pub(crate) struct InFlight {
    request: Request,
    counter: Option<u32>,
}

impl RingMemory for PeerMemory {
    #[inline]
    fn load(&self, slot: usize, word: usize, order: Ordering) -> u64 {
        self.slots[slot * slot::WORDS + word].load(order)
    }

    #[inline]
    fn clear(&self, slot: usize, word: usize, order: Ordering) {
        self.slots[slot * slot::WORDS + word].store(0, order);
    }

    #[inline]
    fn publish(&self, consumed: u32, order: Ordering) {
        self.consumed[0].store(consumed, order);
    }
}

impl Channel {
    pub fn tick<R: Rma + ?Sized>(&mut self, plugin: &Plugin<R>, batch: u64) -> Result<(), Error> {
        let Self { rings, targets } = self;
        let context = targets.context;
        let on = |peer| {
            move |error| Error::Request {
                context,
                peer,
                error,
            }
        };
        for (peer, ring) in (0..).zip(&mut *rings) {
            ring.reap(|flight| targets.test(plugin, flight))
                .map_err(on(peer))?;
        }
        for (peer, ring) in (0..).zip(rings) {
            let lane = Lane {
                set: plugin.set,
                context,
                peer,
            };
            targets.drain(plugin, lane, ring, batch).map_err(on(peer))?;
        }
        Ok(())
    }
}

impl Targets {
    fn test<R: Rma + ?Sized>(
        &self,
        plugin: &Plugin<R>,
        flight: InFlight,
    ) -> Result<bool, RequestError> {
        let done = plugin.rma.test(plugin.coll, flight.request);
        let done = done.map_err(Failed::to("test a request"))?;
        if done {
            self.bump(flight.counter);
        }
        Ok(done)
    }

    #[inline]
    fn bump(&self, counter: Option<u32>) {
        if let Some(id) = counter {
            // Only this thread adds, and a locked add over the bus would cost far more.
            let counter = &self.counters[id as usize];
            counter.store(counter.load(Relaxed).wrapping_add(1), Release);
        }
    }

    /// Submits up to `batch` descriptors. Each is hinted only once the next is in
    /// hand, so a plugin is never left holding work back for one that doesn't come.
    fn drain<R: Rma + ?Sized>(
        &self,
        plugin: &Plugin<R>,
        lane: Lane,
        ring: &mut Ring<PeerMemory, InFlight>,
        batch: u64,
    ) -> Result<(), RequestError> {
        let mut allowed = 1..batch;
        let mut next = ring.take();
        while let Some(Taken { slot, words }) = next {
            next = allowed.next().and_then(|_| ring.take());
            let Descriptor { operation, counter } = Descriptor::decode(&words)?;
            if let Some(id) = counter {
                check_id("counter", id, self.counters.len())?;
            }
            match self.submit(plugin, lane, slot, operation, next.is_some())? {
                Some(request) => ring.hold(slot, InFlight { request, counter }),
                None => self.bump(counter),
            }
        }
        Ok(())
    }

    /// `None` if the operation is done already.
    fn submit<R: Rma + ?Sized>(
        &self,
        plugin: &Plugin<R>,
        lane: Lane,
        slot: usize,
        operation: Operation,
        more_follows: bool,
    ) -> Result<Option<Request>, RequestError> {
        let Plugin {
            rma,
            optional_calls: has,
            ..
        } = *plugin;
        let transfer = |source, destination, size| Transfer {
            source,
            destination: place(destination),
            size,
            more_follows,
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
                let nothing = Transfer {
                    more_follows,
                    ..Transfer::default()
                };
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

    #[inline]
    fn source(&self, source: Source, peer: u32, slot: usize) -> Place {
        match source {
            Source::Window(location) => place(location),
            Source::Inline(value) => {
                let word = peer as usize * self.queue_size + slot;
                self.staging[word].store(value.to_le(), Relaxed);
                Place {
                    mr: self.staging_window,
                    offset: (word * WORD_BYTES) as u64,
                }
            }
        }
    }

    #[inline]
    fn signal_place(&self, id: u32) -> Result<Place, RequestError> {
        check_id("signal", id, self.signals)?;
        let word = self.context as usize * self.signals + id as usize;
        Ok(Place {
            mr: self.signal_window.unwrap_or_default(),
            offset: (word * WORD_BYTES) as u64,
        })
    }
}

#[inline]
fn check_id(what: &'static str, id: u32, count: usize) -> Result<(), RequestError> {
    if (id as usize) < count {
        Ok(())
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
