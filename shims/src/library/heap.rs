//! The library's `malloc` and `free`, on the attached rig's heap.
//!
//! The library's own state is then in the ledger, is poisoned once freed, and can run out. What it
//! allocates while no rig is attached, and C++'s `new`, stay with the C library.

use std::ffi::{c_int, c_void};
use std::ptr::{self, NonNull};

use ginproof_seams::HostPtr;
use ginproof_seams::abi::to_handle;
use ginproof_seams::heap::Heap;

use super::bridge::attached;

/// That of `max_align_t`.
const ALIGNMENT: usize = 16;

pub(super) fn replacement(name: &str) -> Option<usize> {
    let function = match name {
        "malloc" => malloc as *const (),
        "calloc" => calloc as _,
        "realloc" => realloc as _,
        "aligned_alloc" | "memalign" => aligned_alloc as _,
        "posix_memalign" => posix_memalign as _,
        "free" => free as _,
        _ => return None,
    };
    Some(function.expose_provenance())
}

extern "C" fn aligned_alloc(alignment: usize, bytes: usize) -> *mut c_void {
    let Some(bridge) = attached() else {
        // SAFETY: it takes no pointer.
        return unsafe { libc::memalign(alignment, bytes) };
    };
    // As in glibc, even 0 bytes are a block, which has to be freed.
    let block = bridge.heap.allocate(bytes.max(1), alignment.max(ALIGNMENT));
    block.map_or(ptr::null_mut(), |block| {
        bridge.blocks.lock().insert(block.address(), bytes);
        block.0.as_ptr().cast()
    })
}

extern "C" fn malloc(bytes: usize) -> *mut c_void {
    aligned_alloc(ALIGNMENT, bytes)
}

extern "C" fn calloc(count: usize, size: usize) -> *mut c_void {
    let bytes = count.saturating_mul(size);
    let block = malloc(bytes);
    if !block.is_null() {
        // SAFETY: the block was just made, and is that long.
        unsafe { block.write_bytes(0, bytes) };
    }
    block
}

unsafe extern "C" fn posix_memalign(
    out: *mut *mut c_void,
    alignment: usize,
    bytes: usize,
) -> c_int {
    let block = aligned_alloc(alignment, bytes);
    if block.is_null() {
        return libc::ENOMEM;
    }
    // SAFETY: the caller gave somewhere to write.
    unsafe { out.write(block) };
    0
}

/// The size of `block`, if it came from the attached rig.
fn size_of_ours(block: *mut c_void) -> Option<usize> {
    attached()?.blocks.lock().get(&to_handle(block)).copied()
}

unsafe extern "C" fn realloc(old: *mut c_void, bytes: usize) -> *mut c_void {
    if old.is_null() {
        return malloc(bytes);
    }
    let Some(old_bytes) = size_of_ours(old) else {
        // SAFETY: the block is the C library's.
        return unsafe { libc::realloc(old, bytes) };
    };
    let new = malloc(bytes);
    if !new.is_null() {
        // SAFETY: both blocks are that long, and the caller gives the old one up.
        unsafe {
            ptr::copy_nonoverlapping(old, new, old_bytes.min(bytes));
            free(old);
        }
    }
    new
}

unsafe extern "C" fn free(block: *mut c_void) {
    let ours = size_of_ours(block).and(NonNull::new(block.cast()));
    // SAFETY: the caller gives the block up, to the heap that it came from.
    unsafe {
        match attached().zip(ours) {
            Some((bridge, block)) => bridge.heap.free(HostPtr(block)),
            None => libc::free(block),
        }
    }
}
