//! A block of GPU memory, and the ways that it is freed (A16, A17, A20).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Handle, HandleType, Shareable};

use super::span::Segment;
use crate::error::{Attempt, Result, or_warn, require};
use crate::tracking::{LeftToFree, Tracked};
use crate::{Allocators, Error};

/// GPU memory. It is freed by [`Block::free`], which reports a failure, or else on drop,
/// which logs it.
///
/// A block that was allocated here knows its size and its handle, so no query can stop it
/// from being freed. One that was adopted asks the runtime for them.
#[must_use = "the memory is freed when its block is dropped"]
pub struct Block {
    process: Allocators,
    address: DevicePtr,
    /// This is 0 if the block was adopted.
    bytes: usize,
    handle: Option<Handle>,
    backing: Backing,
    /// How many segments are still to be freed.
    segments: usize,
    /// The bytes that have been unmapped. Their addresses are freed last, in one call.
    unmapped: usize,
    /// The device that it was counted on, if it was.
    counted: Option<i32>,
    tracked: Option<Tracked>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    Nothing,
    Plain,
    Mapped(Ownership),
}

/// Whether the physical memory goes with the mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ownership {
    Owned,
    Imported,
}

impl Block {
    pub(super) fn empty(process: &Allocators) -> Self {
        // ginproof: skip nothing reads the segments of an empty block
        Self::new(process, DevicePtr::NULL, Backing::Nothing, 0)
    }

    pub(super) fn plain(process: &Allocators, address: DevicePtr, segments: usize) -> Self {
        Self::new(process, address, Backing::Plain, segments)
    }

    pub(super) fn mapped(
        process: &Allocators,
        at: DevicePtr,
        ownership: Ownership,
        segments: usize,
    ) -> Self {
        Self::new(process, at, Backing::Mapped(ownership), segments)
    }

    fn new(process: &Allocators, address: DevicePtr, backing: Backing, segments: usize) -> Self {
        Self {
            process: process.clone(),
            address,
            bytes: 0,
            handle: None,
            backing,
            segments,
            unmapped: 0,
            counted: None,
            tracked: None,
        }
    }

    pub(super) fn sized(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    pub(super) fn with_handle(mut self, handle: Handle) -> Self {
        self.handle = Some(handle);
        self
    }

    pub(super) fn counted(self, device: i32) -> Self {
        self.process.0.usage.count(device, self.bytes);
        self.already_counted(device)
    }

    pub(super) fn already_counted(mut self, device: i32) -> Self {
        self.counted = Some(device);
        self
    }

    pub(super) fn tracked(mut self, tracked: Option<Tracked>) -> Self {
        self.tracked = tracked;
        self
    }

    pub(super) fn is_freed(&self) -> bool {
        self.backing == Backing::Nothing
    }

    /// The first byte.
    pub fn address(&self) -> DevicePtr {
        self.address
    }

    /// The size, as rounded up; 0 for a block that was adopted.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// VMM memory in a form that another rank can import, as the type that it was created
    /// for. A descriptor is the caller's to close.
    pub fn export(&self, handle_type: HandleType) -> Result<Shareable> {
        // The handle changes with each resume, so ours may be stale.
        let handle = self.process.retain(self.address)?;
        let exported = self.process.hip().mem_export(handle.get(), handle_type);
        exported.trying_to("export memory")
    }

    /// Gives up the block without freeing it. [`Allocators::adopt`] takes back one that no
    /// manager tracks.
    pub fn into_raw(mut self) -> DevicePtr {
        self.backing = Backing::Nothing;
        self.address
    }

    /// Frees the memory. After a failure, the next call goes on from there; after a
    /// success it does nothing.
    pub fn free(&mut self) -> Result<()> {
        if self.is_freed() || self.process.is_exiting() {
            return Ok(());
        }
        let _relaxed = or_warn(self.process.relax_capture_mode());
        match self.backing {
            Backing::Mapped(ownership) => self.free_mapped(ownership),
            Backing::Plain | Backing::Nothing => self.free_plain(),
        }
    }

    fn free_plain(&mut self) -> Result<()> {
        let segment = self.segment_at(self.address)?;
        require(self.segments <= 1, Error::SegmentsWithoutVmm(self.segments))?;
        self.backing = Backing::Nothing;
        self.process.free_plain(self.address)?;
        if segment.start == self.address {
            self.uncount(segment.bytes);
        }
        Ok(())
    }

    fn free_mapped(&mut self, ownership: Ownership) -> Result<()> {
        self.process.require_device_vmm()?;
        let left = self.tracked.as_ref().map(Tracked::untrack).transpose()?;
        self.tracked = None;
        match left.unwrap_or(LeftToFree::Mapping(None)) {
            LeftToFree::Nothing => {
                self.backing = Backing::Nothing;
                self.uncount(self.bytes);
                return Ok(());
            }
            LeftToFree::Reservation => (self.segments, self.unmapped) = (0, self.bytes),
            LeftToFree::Mapping(_)
                if ownership == Ownership::Imported && self.process.keeps_peer_mappings() =>
            {
                self.backing = Backing::Nothing;
                return Ok(());
            }
            LeftToFree::Mapping(current) => self.handle = current.or(self.handle),
        }
        let mut released = Ok(());
        for _ in 0..self.segments {
            if let Some(handle) = self.unmap_next(ownership)? {
                released = released.and(self.process.release_handle(handle));
            }
        }
        self.backing = Backing::Nothing;
        self.uncount(self.unmapped);
        released.and(self.process.free_addresses((self.address, self.unmapped)))
    }

    /// Unmaps the next segment, and returns its handle if we have to release that.
    fn unmap_next(&mut self, ownership: Ownership) -> Result<Option<Handle>> {
        let (mut handle, at) = (self.handle, self.address.offset(self.unmapped));
        if ownership == Ownership::Owned && handle.is_none() {
            // Retaining is the only way from an address to its handle.
            let retained = self.process.retain(at)?;
            handle = Some(retained.get());
            retained.close()?;
        }
        let segment = self.segment_at(at)?;
        require(segment.start == at, Error::NotABase(at))?;
        self.process.unmap((at, segment.bytes))?;
        self.segments -= 1;
        self.unmapped += segment.bytes;
        Ok(handle)
    }

    fn segment_at(&self, start: DevicePtr) -> Result<Segment> {
        match self.bytes {
            0 => self.process.segment_at(start),
            bytes => Ok(Segment { start, bytes }),
        }
    }

    fn uncount(&self, bytes: usize) {
        if let Some(counted_on) = self.counted {
            let device = or_warn(self.process.current_device()).unwrap_or(counted_on);
            self.process.0.usage.uncount(device, bytes);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        or_warn(self.free());
    }
}
