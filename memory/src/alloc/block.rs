//! A block of GPU memory, and the ways that it is freed (A16, A17, A20).

use std::mem;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{HandleType, Shareable};

use super::Allocators;
use crate::Error;
use crate::error::{Attempt, Result, or_warn, require};
use crate::held::{Mapping, Plain, Reservation, Resource};
use crate::manager::{Left, Tracked};

/// GPU memory. It is freed by [`Block::free`], which reports a failure, or else on drop,
/// which logs it.
#[must_use = "the memory is freed when its block is dropped"]
pub struct Block {
    process: Allocators,
    address: DevicePtr,
    bytes: usize,
    backing: Backing,
    /// How many are still to be freed.
    segments: usize,
    /// The bytes of the segments that are gone, while the reservation is not.
    unmapped: usize,
    counted: bool,
    tracked: Option<Tracked>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Backing {
    Nothing,
    Plain,
    Mapped(Role),
}

/// Whether the physical memory goes with the mapping.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Owned,
    Imported,
}

impl Block {
    pub(super) fn empty(process: &Allocators) -> Self {
        Self::of(process, DevicePtr::NULL, Backing::Nothing, 0)
    }

    pub(super) fn plain(process: &Allocators, address: DevicePtr, segments: usize) -> Self {
        Self::of(process, address, Backing::Plain, segments)
    }

    pub(super) fn mapped(process: &Allocators, at: DevicePtr, role: Role, segments: usize) -> Self {
        Self::of(process, at, Backing::Mapped(role), segments)
    }

    fn of(process: &Allocators, address: DevicePtr, backing: Backing, segments: usize) -> Self {
        Self {
            process: process.clone(),
            address,
            bytes: 0,
            backing,
            segments,
            unmapped: 0,
            counted: false,
            tracked: None,
        }
    }

    pub(super) fn sized(mut self, bytes: usize) -> Self {
        self.bytes = bytes;
        self
    }

    pub(super) fn counted(self, device: i32) -> Self {
        self.process.0.tracker.count(device, self.bytes);
        self.already_counted()
    }

    pub(super) fn already_counted(mut self) -> Self {
        self.counted = true;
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
        // The handle changes with each resume, so it is not kept.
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
        let _relaxed = self.process.relax()?;
        let device = self.process.current_device()?;
        match self.backing {
            Backing::Mapped(role) => self.free_mapped(role, device),
            Backing::Plain | Backing::Nothing => self.free_plain(device),
        }
    }

    fn free_plain(&mut self, device: i32) -> Result<()> {
        let segment = self.process.segment_at(self.address)?;
        require(self.segments <= 1, Error::SegmentsWithoutVmm(self.segments))?;
        self.backing = Backing::Nothing;
        Plain(self.address).release(&self.process)?;
        if segment.start == self.address {
            self.uncount(device, segment.bytes);
        }
        Ok(())
    }

    fn free_mapped(&mut self, role: Role, device: i32) -> Result<()> {
        self.process.require_device_vmm()?;
        let left = self.tracked.as_ref().map(Tracked::untrack).transpose()?;
        self.tracked = None;
        match left.unwrap_or(Left::Mapping) {
            Left::Nothing => {
                self.backing = Backing::Nothing;
                self.uncount(device, self.bytes);
                return Ok(());
            }
            Left::Reservation => (self.segments, self.unmapped) = (0, self.bytes),
            Left::Mapping if role == Role::Imported && self.process.keeps_peer_mappings() => {
                self.backing = Backing::Nothing;
                return Ok(());
            }
            Left::Mapping => {}
        }
        while self.segments != 0 {
            self.unmap_next(role)?;
        }
        self.backing = Backing::Nothing;
        self.uncount(device, self.unmapped);
        Reservation(self.address, self.unmapped).release(&self.process)
    }

    fn unmap_next(&mut self, role: Role) -> Result<()> {
        let (process, at) = (&self.process, self.address.offset(self.unmapped));
        let mut handle = None;
        if role == Role::Owned {
            // Retaining is the only way from an address to its handle.
            let retained = process.retain(at)?;
            handle = Some(retained.get());
            retained.close()?;
        }
        let segment = process.segment_at(at)?;
        require(segment.start == at, Error::NotABase(at))?;
        Mapping(at, segment.bytes).release(process)?;
        self.segments -= 1;
        self.unmapped += segment.bytes;
        handle.map_or(Ok(()), |handle| handle.release(process))
    }

    fn uncount(&mut self, device: i32, bytes: usize) {
        if mem::take(&mut self.counted) {
            self.process.0.tracker.uncount(device, bytes);
        }
    }
}

impl Drop for Block {
    fn drop(&mut self) {
        or_warn(self.free());
    }
}
