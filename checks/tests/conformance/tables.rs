//! The C tables of the broken plugins, with the flaws that only C can have.

use std::ffi::CString;
use std::ptr::{self, null_mut};
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use ginproof_checks::rma::PluginSource;
use ginproof_seams::abi::export::ExportedRma;
use ginproof_seams::abi::load::AnyTable;
use ginproof_seams::abi::log::LogFn;
use ginproof_seams::abi::records::NetPropertiesV12;
use ginproof_seams::abi::tables::{Out, Table, V17};
use ginproof_seams::abi::{Code, Opaque};
use ginproof_seams::rma::Rma;

use crate::broken::{Broken, FINALIZED, Flaw, crash};

/// The table before it was patched. A worker makes only one.
static SOUND: OnceLock<Table<V17>> = OnceLock::new();

/// A plugin that each worker makes for itself, behind a table that `patch` may change.
pub fn exported<R: Rma + 'static>(
    make: impl Fn() -> R + Send + Sync + 'static,
    patch: impl Fn(&mut Table<V17>) + Send + Sync + 'static,
) -> PluginSource {
    PluginSource::Table(Arc::new(move || {
        let mut table = *SOUND.get_or_init(|| {
            let exported = Box::leak(Box::new(ExportedRma::new(Arc::new(make())).unwrap()));
            // SAFETY: it is a table of that version.
            unsafe { *exported.table(17).unwrap().cast() }
        });
        patch(&mut table);
        // SAFETY: as above.
        unsafe { AnyTable::at(ptr::from_ref(&table).cast(), 17) }.unwrap()
    }))
}

pub fn source(flaw: Flaw) -> PluginSource {
    exported(
        move || Broken::with(flaw),
        move |table| match flaw {
            Flaw::NullGet => table.iget = None,
            Flaw::InitsRunOut => table.init = Some(init_from_a_pool),
            Flaw::FinalizeEndsAll => table.finalize = Some(finalize_for_all),
            Flaw::FreedName => table.get_properties = Some(properties_with_a_freed_name),
            Flaw::LongHandle => table.listen = Some(listen_at_length),
            Flaw::TakesAnyOp => table.iput_signal = Some(signal_by_any_op),
            Flaw::NullRequest => table.iget = Some(get_with_no_request),
            Flaw::EmptyPutHasNoRequest => table.iput = Some(put_nothing_with_no_request),
            Flaw::NoProgressSlot => table.rma_progress = None,
            Flaw::FollowsCtx => table.connect = Some(connect_through_ctx),
            _ => {}
        },
    )
}

fn sound() -> &'static Table<V17> {
    SOUND.get().unwrap()
}

extern "C" fn init_from_a_pool(_: Out, _: u64, _: Option<LogFn>) -> Code {
    static TAKEN: AtomicU32 = AtomicU32::new(0);
    if TAKEN.fetch_add(1, Relaxed) < 8 {
        0
    } else {
        2
    }
}

extern "C" fn finalize_for_all(_: Opaque) -> Code {
    FINALIZED.store(true, Relaxed);
    0
}

unsafe extern "C" fn properties_with_a_freed_name(device: i32, out: *mut NetPropertiesV12) -> Code {
    // Long, so that the host's copy of the few bytes left by `free` does not get the same block.
    // A debug build aborts on a copy that overlaps its source.
    let name = CString::new("a name on the heap".repeat(16)).unwrap();
    // SAFETY: the host's arguments are passed on, and `out` is writable.
    unsafe {
        let code = sound().get_properties.unwrap()(device, out);
        (*out).name = name.as_ptr();
        code
    }
}

unsafe extern "C" fn listen_at_length(ctx: Opaque, device: i32, handle: Opaque, out: Out) -> Code {
    // SAFETY: the host's arguments are passed on, and our host has room behind the handle.
    unsafe {
        handle.cast::<u8>().write_bytes(1, 130);
        sound().listen.unwrap()(ctx, device, handle, out)
    }
}

#[rustfmt::skip]
unsafe extern "C" fn signal_by_any_op(
    set: Opaque, context: i32, from: u64, source: Opaque, size: usize, to: u64, target: Opaque,
    rank: u32, at: u64, word: Opaque, value: u64, op: u32, strong: bool, options: u32, out: Out,
) -> Code {
    // SAFETY: the host's arguments are passed on.
    unsafe {
        sound().iput_signal.unwrap()(
            set, context, from, source, size, to, target, rank, at, word, value, op.min(2), strong,
            options, out,
        )
    }
}

#[rustfmt::skip]
extern "C" fn get_with_no_request(
    _: Opaque, _: i32, _: u64, _: Opaque, _: usize, _: u64, _: Opaque, _: u32, _: u32, _: Out,
) -> Code {
    0
}

#[rustfmt::skip]
unsafe extern "C" fn put_nothing_with_no_request(
    set: Opaque, context: i32, from: u64, source: Opaque, size: usize, to: u64, target: Opaque,
    rank: u32, options: u32, out: Out,
) -> Code {
    if size == 0 {
        return 0;
    }
    // SAFETY: the host's arguments are passed on.
    unsafe { sound().iput.unwrap()(set, context, from, source, size, to, target, rank, options, out) }
}

/// Its own `init` gives null, so anything else is another plugin's.
#[rustfmt::skip]
unsafe extern "C" fn connect_through_ctx(
    ctx: Opaque, handles: *const Opaque, ranks: i32, rank: i32, listener: Opaque, out: Out,
    abort: *mut u32,
) -> Code {
    if !ctx.is_null() {
        crash();
    }
    // SAFETY: the host's arguments are passed on.
    unsafe { sound().connect.unwrap()(null_mut(), handles, ranks, rank, listener, out, abort) }
}
