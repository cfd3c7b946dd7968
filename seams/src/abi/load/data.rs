//! The calls that a tick makes.
//!
//! They are copied out of the table because a match on all five versions becomes a jump
//! table, and an indirect jump can cost as much as the call into the plugin itself.

use std::hint::cold_path;
use std::ptr;

use super::table::{AnyTable, Slots, by_version};
use crate::Status;
use crate::abi::records::AGGREGATE_REQUESTS;
use crate::abi::tables::{Out, V13, V14, V15, Version, call, slot};
use crate::abi::{Code, Opaque, to_pointer};
use crate::rma::{Coll, ContextSet, Lane, Mr, Place, Request, Signal, Transfer};

/// A signal whose operation is any number, to see what a plugin makes of it.
#[derive(Clone, Copy, Debug)]
pub struct RawSignal {
    /// The signal, whose own operation is ignored.
    pub signal: Signal,
    /// The operation.
    pub op: u32,
}

pub(super) struct DataCalls {
    submissions: Submissions,
    flush: slot!(set: Opaque, context: i32, mr: Opaque, rank: u32, request: Out),
    test: slot!(coll: Opaque, request: Opaque, done: *mut i32),
    progress: slot!(set: Opaque),
}

enum Submissions {
    V13(Submit<V13>),
    V14(Submit<V14>),
    /// From version 15 on.
    Hinted(Submit<V15>),
}

struct Submit<V: Version> {
    put: V::Transfer,
    put_signal: V::PutSignal,
    get: V::Transfer,
}

/// Calls a slot with the arguments that every transfer has, then `$extra`, and returns the request.
macro_rules! submit {
    ($slot:expr, $lane:ident, $transfer:ident $(, $extra:expr)*) => {{
        let (set, context, peer) = (to_pointer($lane.set.0), $lane.context as i32, $lane.peer);
        let (source, from) = split($transfer.source);
        let (target, to) = split($transfer.destination);
        let (size, mut request) = ($transfer.size as usize, ptr::null_mut());
        call!($slot, set, context, from, source, size, to, target, peer, $($extra,)* &mut request)?;
        Ok(request)
    }};
}

impl DataCalls {
    pub fn new(table: &AnyTable) -> Self {
        macro_rules! slots {
            ($table:ident) => {
                Submit {
                    put: $table.iput,
                    put_signal: $table.iput_signal,
                    get: $table.iget,
                }
            };
        }
        let submissions = by_version!(table, table,
            V13 => Submissions::V13(slots!(table)),
            V14 => Submissions::V14(slots!(table)),
            V15 V16 V17 => Submissions::Hinted(slots!(table)),
        );
        by_version!(table, table => Self {
            submissions,
            flush: table.iflush,
            test: table.test,
            progress: table.rma_progress,
        })
    }

    /// A put or a get.
    #[inline(always)]
    pub fn transfer(&self, get: bool, lane: Lane, transfer: Transfer) -> Result<Opaque, Status> {
        match self.submissions {
            Submissions::Hinted(ref slots) => {
                let slot = if get { slots.get } else { slots.put };
                submit!(slot, lane, transfer, options(transfer))
            }
            Submissions::V13(Submit { put, get: read, .. })
            | Submissions::V14(Submit { put, get: read, .. }) => {
                cold_path();
                submit!(if get { read } else { put }, lane, transfer)
            }
        }
    }

    #[inline(always)]
    pub fn put_signal(
        &self,
        lane: Lane,
        transfer: Transfer,
        RawSignal { signal, op }: RawSignal,
    ) -> Result<Opaque, Status> {
        let ((word, at), Signal { value, strong, .. }) = (split(signal.place), signal);
        match self.submissions {
            Submissions::Hinted(Submit { put_signal, .. }) => {
                let hint = options(transfer);
                submit!(
                    put_signal, lane, transfer, at, word, value, op, strong, hint
                )
            }
            Submissions::V14(Submit { put_signal, .. }) => {
                cold_path();
                submit!(put_signal, lane, transfer, at, word, value, op, strong)
            }
            Submissions::V13(Submit { put_signal, .. }) => {
                cold_path();
                submit!(put_signal, lane, transfer, at, word, value, op)
            }
        }
    }

    #[inline]
    pub fn flush(&self, lane: Lane, mr: Mr) -> Result<Opaque, Status> {
        let (set, context) = (to_pointer(lane.set.0), lane.context as i32);
        let (mr, mut request) = (to_pointer(mr.0), ptr::null_mut());
        call!(self.flush, set, context, mr, lane.peer, &mut request)?;
        Ok(request)
    }

    /// What the plugin set `done` to.
    #[inline]
    pub fn test(&self, coll: Coll, request: Request) -> Result<i32, Status> {
        let (coll, request, mut done) = (to_pointer(coll.0), to_pointer(request.0.get()), 0);
        call!(self.test, coll, request, &mut done)?;
        Ok(done)
    }

    #[inline]
    pub fn progress(&self, set: ContextSet) -> Result<(), Status> {
        call!(self.progress, to_pointer(set.0))
    }
}

#[inline]
fn split(place: Place) -> (Opaque, u64) {
    (to_pointer(place.mr.0), place.offset)
}

#[inline]
fn options(transfer: Transfer) -> u32 {
    u32::from(transfer.more_follows) * AGGREGATE_REQUESTS
}
