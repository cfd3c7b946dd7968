//! The entry points that move data. Each is sound if its output is null or writable.

use std::num::NonZeroU64;

use super::plugin::Plugin;
use crate::Status;
use crate::abi::boundary::{guarded, non_negative, with_output};
use crate::abi::records::AGGREGATE_REQUESTS;
use crate::abi::tables::Out;
use crate::abi::{Code, Opaque, to_handle, to_pointer};
use crate::rma::{Coll, ContextSet, Lane, Mr, Place, Request, Rma, Signal, SignalOp, Transfer};

fn lane(set: Opaque, context: i32, peer: u32) -> Result<Lane, Status> {
    Ok(Lane {
        set: ContextSet(to_handle(set)),
        context: non_negative(context)?,
        peer,
    })
}

fn place(mr: Opaque, offset: u64) -> Place {
    let mr = Mr(to_handle(mr));
    Place { mr, offset }
}

fn transfer(source: Place, destination: Place, size: usize, options: u32) -> Transfer {
    Transfer {
        source,
        destination,
        size: size as u64,
        more_follows: options & AGGREGATE_REQUESTS != 0,
    }
}

fn pointer(request: Request) -> Opaque {
    to_pointer(request.0.get())
}

/// Defines the entry point for an `Rma` method that takes a transfer, and the one
/// for version 14, which has no options.
macro_rules! transfer_entry_points {
    ($method:ident, $v14:ident) => {
        pub unsafe extern "C" fn $method<P: Plugin>(
            set: Opaque,
            context: i32,
            from: u64,
            source: Opaque,
            size: usize,
            to: u64,
            destination: Opaque,
            rank: u32,
            options: u32,
            request: Out,
        ) -> Code {
            let transfer = transfer(place(source, from), place(destination, to), size, options);
            let issue = || P::rma()?.$method(lane(set, context, rank)?, transfer);
            // SAFETY: see the module's comment.
            unsafe { with_output(request, || issue().map(pointer)) }
        }

        pub unsafe extern "C" fn $v14<P: Plugin>(
            set: Opaque,
            context: i32,
            from: u64,
            source: Opaque,
            size: usize,
            to: u64,
            destination: Opaque,
            rank: u32,
            request: Out,
        ) -> Code {
            // SAFETY: the same contract.
            unsafe {
                $method::<P>(
                    set,
                    context,
                    from,
                    source,
                    size,
                    to,
                    destination,
                    rank,
                    0,
                    request,
                )
            }
        }
    };
}

transfer_entry_points!(put, put_v14);
transfer_entry_points!(get, get_v14);

pub unsafe extern "C" fn put_signal<P: Plugin>(
    set: Opaque,
    context: i32,
    from: u64,
    source: Opaque,
    size: usize,
    to: u64,
    destination: Opaque,
    rank: u32,
    at: u64,
    word: Opaque,
    value: u64,
    op: u32,
    strong: bool,
    options: u32,
    request: Out,
) -> Code {
    let transfer = transfer(place(source, from), place(destination, to), size, options);
    let issue = || {
        let mut ops = [SignalOp::Inc, SignalOp::Add].into_iter();
        let signal = Signal {
            place: place(word, at),
            op: ops
                .find(|known| *known as u32 == op)
                .ok_or(Status::InvalidArgument)?,
            value,
            strong,
        };
        P::rma()?.put_signal(lane(set, context, rank)?, transfer, signal)
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(request, || issue().map(pointer)) }
}

#[rustfmt::skip] // A line for each of 28 names would hide that they are only passed on.
pub unsafe extern "C" fn put_signal_v14<P: Plugin>(
    set: Opaque, context: i32, from: u64, source: Opaque, size: usize, to: u64,
    destination: Opaque, rank: u32, at: u64, word: Opaque, value: u64, op: u32, strong: bool,
    request: Out,
) -> Code {
    // SAFETY: the same contract.
    unsafe {
        put_signal::<P>(
            set, context, from, source, size, to, destination, rank, at, word, value, op, strong,
            0, request,
        )
    }
}

pub unsafe extern "C" fn flush<P: Plugin>(
    set: Opaque,
    context: i32,
    mr: Opaque,
    rank: u32,
    request: Out,
) -> Code {
    let issue = || {
        let request = P::rma()?.flush(lane(set, context, rank)?, Mr(to_handle(mr)))?;
        Ok(request.map_or(std::ptr::null_mut(), pointer))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(request, issue) }
}

pub unsafe extern "C" fn test<P: Plugin>(coll: Opaque, request: Opaque, done: *mut i32) -> Code {
    let test = || {
        let request = NonZeroU64::new(to_handle(request)).ok_or(Status::InvalidArgument)?;
        P::rma()?.test(Coll(to_handle(coll)), Request(request))
    };
    // SAFETY: see the module's comment.
    unsafe { with_output(done, || test().map(i32::from)) }
}

pub extern "C" fn progress<P: Plugin>(set: Opaque) -> Code {
    guarded(|| P::rma()?.progress(ContextSet(to_handle(set))))
}

pub unsafe extern "C" fn last_error<P: Plugin>(set: Opaque, has_error: *mut u8) -> Code {
    let query = || P::rma()?.last_error(ContextSet(to_handle(set)));
    // SAFETY: see the module's comment.
    unsafe { with_output(has_error, || query().map(u8::from)) }
}
