//! Host memory that can run out without ending the process (A5, A6).

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};
use std::ptr::NonNull;
use std::sync::Arc;

use ginproof_seams::HostPtr;
use ginproof_seams::heap::Heap;

use crate::error::{Attempt, Result, require};
use crate::{Allocators, Error};

/// What the allocator seam promises, and more than any C type needs.
const ALIGNMENT: usize = 128;

/// Bytes on the C heap, which start out as zeros.
pub struct HeapBlock {
    heap: Arc<dyn Heap>,
    start: Option<HostPtr>,
    len: usize,
    alignment: usize,
}

impl Allocators {
    /// Zeroed host memory, aligned to 128 bytes. A block of 0 bytes has no address.
    pub fn heap(&self, bytes: usize) -> Result<HeapBlock> {
        HeapBlock::zeroed(&self.0.seams.heap, bytes, ALIGNMENT)
    }

    /// As [`Allocators::heap`], aligned to a page.
    pub fn heap_pages(&self, bytes: usize) -> Result<HeapBlock> {
        HeapBlock::zeroed(&self.0.seams.heap, bytes, self.os().page_size())
    }
}

impl HeapBlock {
    fn zeroed(heap: &Arc<dyn Heap>, len: usize, alignment: usize) -> Result<Self> {
        let start = (len != 0).then(|| heap.allocate(len, alignment));
        let start = start.transpose().trying_to("allocate host memory")?;
        // SAFETY: the block is new, and `len` bytes long.
        start.inspect(|start| unsafe { start.0.write_bytes(0, len) });
        Ok(Self {
            heap: Arc::clone(heap),
            start,
            len,
            alignment,
        })
    }

    /// Where the block starts, unless it is empty.
    pub fn start(&self) -> Option<HostPtr> {
        self.start
    }

    /// Lengthens the block with zeros, which may move it. A failure changes nothing.
    pub fn grow(&mut self, len: usize) -> Result<()> {
        require(len >= self.len, Error::Shrink(self.len, len))?;
        if len != self.len {
            let mut grown = Self::zeroed(&self.heap, len, self.alignment)?;
            grown[..self.len].copy_from_slice(self);
            *self = grown;
        }
        Ok(())
    }

    /// Passes the duty of freeing the block to the caller.
    pub(crate) fn into_raw(mut self) -> Option<HostPtr> {
        self.start.take()
    }

    fn bytes(&self) -> NonNull<[u8]> {
        let start = self.start.map_or(NonNull::dangling(), |start| start.0);
        NonNull::slice_from_raw_parts(start, self.len)
    }
}

impl Deref for HeapBlock {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        // SAFETY: the bytes are ours, and were zeroed.
        unsafe { self.bytes().as_ref() }
    }
}

impl DerefMut for HeapBlock {
    fn deref_mut(&mut self) -> &mut [u8] {
        // SAFETY: as for `deref`, and we are borrowed exclusively.
        unsafe { self.bytes().as_mut() }
    }
}

impl Drop for HeapBlock {
    fn drop(&mut self) {
        // SAFETY: the block is ours, and nothing borrows it any more.
        self.start
            .inspect(|&start| unsafe { self.heap.free(start) });
    }
}

/// A `Box` on the C heap, for records whose allocation may fail (M2, W12).
pub(crate) struct Boxed<T> {
    block: HeapBlock,
    value: PhantomData<T>,
}

impl Allocators {
    pub(crate) fn boxed<T>(&self, value: T) -> Result<Boxed<T>> {
        const { assert!(size_of::<T>() != 0 && align_of::<T>() <= ALIGNMENT) };
        let block = self.heap(size_of::<T>())?;
        // SAFETY: the block is ours, and is long and aligned enough.
        unsafe { block.bytes().cast().write(value) };
        let value = PhantomData;
        Ok(Boxed { block, value })
    }
}

impl<T> Deref for Boxed<T> {
    type Target = T;

    fn deref(&self) -> &T {
        // SAFETY: the block holds a `T` from `boxed` until `drop`.
        unsafe { self.block.bytes().cast().as_ref() }
    }
}

impl<T> DerefMut for Boxed<T> {
    fn deref_mut(&mut self) -> &mut T {
        // SAFETY: as for `deref`, and we are borrowed exclusively.
        unsafe { self.block.bytes().cast().as_mut() }
    }
}

impl<T> Drop for Boxed<T> {
    fn drop(&mut self) {
        // SAFETY: the block holds a `T`, which nothing uses afterwards.
        unsafe { self.block.bytes().cast::<T>().drop_in_place() }
    }
}
