//! The calls that allocate and free without VMM or a pool, and those that ask about an address.

use std::sync::Arc;

use ginproof_seams::hip::{Feature, HipError, HostFlags, Location, MallocKind, PointerAttribute};
use ginproof_seams::{DevicePtr, HostPtr};

use super::names::{DEVICE, IPC, MANAGED, PINNED, REGISTERED};
use super::order::{Touch, Verb};
use super::state::{Block, Charge, State};
use super::support::require;
use super::{
    AddressRange, FakeHip, Free, GetPointerAttribute, HostFree, HostMalloc, Malloc, MallocWithFlags,
};
use crate::memory::{ADDRESS, MemoryType};
use crate::show::name_of;
use crate::storage::{FRESH, Physical};
use crate::{Finding, FindingKind, Kind};

/// What kind of memory a range is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Place {
    /// A device's, as from `hipMalloc`.
    Device,
    /// A device's, and coherent. With a large BAR the CPU can reach it.
    FineGrained,
    /// The host's, as from `hipHostMalloc`.
    Pinned,
    /// The program's own, after `hipHostRegister`.
    Registered,
    /// From `hipMallocManaged`.
    Managed,
}

impl Place {
    /// Whether HIP counts it as host memory.
    pub fn is_on_host(self) -> bool {
        !matches!(self, Self::Device | Self::FineGrained)
    }
}

/// A block or a mapping, as queries see it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct RangeInfo {
    /// Its first address.
    pub start: u64,
    /// Its size.
    pub bytes: usize,
    /// The device that it was allocated on, or for.
    pub device: i32,
    /// Its kind.
    pub place: Place,
    /// The flags that it was allocated or registered with.
    pub flags: u32,
}

impl RangeInfo {
    /// The bytes from `address`, which it holds, to its end.
    pub fn rest(self, address: u64) -> usize {
        self.bytes - (address - self.start) as usize
    }
}

impl FakeHip {
    /// A block of the runtime's own memory for the current device, which remembers `flags`. 0 bytes
    /// give null.
    pub fn allocate(&self, place: Place, bytes: usize, flags: u32) -> Result<DevicePtr, HipError> {
        let state = &mut *self.state.lock();
        self.outside_capture(state)?;
        let start = self.allocate_in(state, place, self.current_device(), bytes)?;
        state
            .blocks
            .entry(start.0)
            .and_modify(|it| it.flags = flags);
        Ok(start)
    }

    /// `hipFree`, which takes pinned and managed memory too. Null succeeds.
    pub fn deallocate(&self, block: DevicePtr) -> Result<(), HipError> {
        self.require_no_capture()?;
        let known = self.state.lock().blocks.get(&block.0).map(|it| it.kind);
        let is_taken = |&kind: &Kind| kind == MANAGED || (kind == PINNED && !self.is_cuda());
        match block {
            DevicePtr::NULL => Ok(()),
            _ => self.wait_and_free(known.filter(is_taken).unwrap_or(DEVICE), block.0),
        }
    }

    /// Zeroed memory for one of the program's `__device__` variables. It is the runtime's to free.
    pub fn allocate_symbol(&self, name: &str, bytes: usize) -> Result<DevicePtr, HipError> {
        let (state, bytes) = (&mut *self.state.lock(), bytes.max(1));
        let start = self.allocate_in(state, Place::Device, self.current_device(), bytes)?;
        self.memory.extent(start.0, bytes).inspect(|it| it.fill(0));
        self.keep(state, start.0, name);
        Ok(start)
    }

    /// Makes the program's own memory known as one of its `__managed__` variables.
    pub fn adopt_managed(&self, name: &str, start: u64, bytes: usize) {
        let state = &mut *self.state.lock();
        self.add_block(state, start, Block::new(MANAGED, Place::Managed, 0, bytes));
        self.keep(state, start, name);
    }

    /// `hipHostRegister`.
    pub fn register_host(&self, start: u64, bytes: usize, flags: u32) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        self.outside_capture(state)?;
        let end = start
            .checked_add(bytes as u64)
            .filter(|_| start != 0 && bytes != 0);
        let before_end = state
            .blocks
            .range(..end.ok_or(HipError::INVALID_VALUE)?)
            .next_back();
        if before_end.is_some_and(|(at, block)| at + block.bytes as u64 > start) {
            return Err(HipError::ALREADY_REGISTERED);
        }
        let is_the_runtimes = state.arena.contains(start) || self.memory.is_freed(start);
        require(!is_the_runtimes && !self.ledger().is_live(ADDRESS.id(start)))?;
        let block = Block::new(REGISTERED, Place::Registered, self.current_device(), bytes);
        self.add_block(state, start, Block { flags, ..block });
        Ok(())
    }

    /// `hipHostUnregister`: waits for the device first.
    pub fn unregister_host(&self, start: u64) -> Result<(), HipError> {
        self.require_no_capture()?;
        require(start != 0)?;
        self.wait_and_free(REGISTERED, start)
            .map_err(|_| HipError::NOT_REGISTERED)
    }

    /// What holds `address`, if the runtime knows it.
    pub fn range_of(&self, address: u64) -> Option<RangeInfo> {
        self.find(&self.state.lock(), address)
    }

    pub(super) fn on_malloc(&self, call: Malloc) -> Result<DevicePtr, HipError> {
        self.allocate(Place::Device, call.bytes, 0)
    }

    pub(super) fn on_malloc_with_flags(
        &self,
        call: MallocWithFlags,
    ) -> Result<DevicePtr, HipError> {
        require(call.kind != MallocKind::Uncached || self.current_runtime().uncached_memory)?;
        let place = match call.kind {
            MallocKind::FineGrained | MallocKind::Uncached => Place::FineGrained,
            _ => Place::Device,
        };
        self.allocate(place, call.bytes, call.kind as u32)
    }

    pub(super) fn on_free(&self, Free { block }: Free) -> Result<(), HipError> {
        self.deallocate(block)
    }

    pub(super) fn on_host_malloc(&self, call: HostMalloc) -> Result<Option<HostPtr>, HipError> {
        let HostMalloc { bytes, flags } = call;
        require(!flags.contains(HostFlags::COHERENT | HostFlags::NON_COHERENT))?;
        require(!flags.contains(HostFlags::COHERENT | HostFlags::UNCACHED))?;
        require(!flags.contains(HostFlags::UNCACHED) || self.current_runtime().uncached_memory)?;
        let start = self.allocate(Place::Pinned, bytes, flags.0)?;
        let start = std::ptr::with_exposed_provenance_mut(start.0 as usize);
        Ok(std::ptr::NonNull::new(start).map(HostPtr))
    }

    pub(super) fn on_host_free(&self, call: HostFree) -> Result<(), HipError> {
        self.require_no_capture()?;
        self.wait_and_free(PINNED, call.block.address())
    }

    pub(super) fn on_address_range(
        &self,
        call: AddressRange,
    ) -> Result<(DevicePtr, usize), HipError> {
        let (state, address) = (self.state.lock(), call.address.0);
        // CUDA knows nothing of a mapping until a device has access to it.
        let mapping = state.mappings.holding(address);
        let is_hidden = self.is_cuda() && mapping.is_some_and(|(_, it)| !it.has_a_device());
        let found = self.find(&state, address).filter(|_| !is_hidden);
        let found = found.ok_or(HipError::NOT_FOUND)?;
        Ok((DevicePtr(found.start), found.bytes))
    }

    pub(super) fn on_pointer_attribute(&self, call: GetPointerAttribute) -> Result<i32, HipError> {
        let found = self
            .range_of(call.pointer.0)
            .ok_or(HipError::INVALID_VALUE)?;
        Ok(match call.attribute {
            PointerAttribute::DeviceOrdinal => found.device,
            _ if found.place.is_on_host() => 1,
            _ => 2,
        })
    }

    /// What holds `address`. The blocks of other fakes count as device 0's.
    pub(super) fn find(&self, state: &State, address: u64) -> Option<RangeInfo> {
        let range = |start, bytes, device, place, flags| RangeInfo {
            start,
            bytes,
            device,
            place,
            flags,
        };
        if let Some((start, block)) = state.block_holding(address) {
            return Some(range(
                start,
                block.bytes,
                block.device,
                block.place,
                block.flags,
            ));
        }
        if let Some((start, mapping)) = state.mappings.holding(address) {
            let (device, place) = match state.handles.properties(mapping.handle).location {
                Location::Device(device) => (device, Place::Device),
                Location::Host | Location::HostNuma(_) => (0, Place::Pinned),
            };
            return Some(range(start, mapping.bytes, device, place, 0));
        }
        let (start, bytes) = self.memory.block_at(address)?;
        Some(range(start, bytes, 0, Place::Device, 0))
    }

    pub(super) fn allocate_in(
        &self,
        state: &mut State,
        place: Place,
        device: i32,
        bytes: usize,
    ) -> Result<DevicePtr, HipError> {
        let owner = state.devices.get(device)?;
        let charge = (!place.is_on_host())
            .then(|| owner.charge(bytes))
            .transpose()?;
        let charges = Vec::from_iter(charge);
        if bytes == 0 {
            return Ok(DevicePtr::NULL);
        }
        if place == Place::Pinned {
            let mapped = self.memory.allocate(PINNED, bytes, MemoryType::Pinned);
            let start = mapped.ok_or(HipError::OUT_OF_MEMORY)?.device;
            self.memory
                .device_view(start, bytes)
                .inspect(|view| view.fill(FRESH));
            state
                .blocks
                .insert(start.0, Block::new(PINNED, place, device, bytes));
            return Ok(start);
        }
        let is_managed = place == Place::Managed;
        let physical = match is_managed || (place == Place::FineGrained && owner.large_bar) {
            true if bytes <= owner.total_memory => Physical::in_reach(bytes),
            true => None,
            false => Some(Physical::new(bytes)),
        };
        let kind = if is_managed { MANAGED } else { DEVICE };
        self.place_block(
            state,
            kind,
            place,
            device,
            physical.ok_or(HipError::OUT_OF_MEMORY)?,
            charges,
        )
    }

    /// Gives `physical` an address, unless the CPU has it at one.
    pub(super) fn place_block(
        &self,
        state: &mut State,
        kind: Kind,
        place: Place,
        device: i32,
        physical: Physical,
        charges: Vec<Charge>,
    ) -> Result<DevicePtr, HipError> {
        let (bytes, own_address, physical) =
            (physical.len(), physical.address(), Arc::new(physical));
        let start = own_address.or_else(|| state.arena.take(bytes, self.os.current_page_size()));
        let start = start.ok_or(HipError::OUT_OF_MEMORY)?;
        self.memory.expose(start, Arc::clone(&physical), bytes);
        if own_address.is_none() && kind != IPC {
            self.memory.suballocate(kind, device, start, bytes);
        }
        let mut block = Block::new(kind, place, device, bytes);
        (block.physical, block.charges) = (Some(physical), charges);
        self.add_block(state, start, block);
        Ok(DevicePtr(start))
    }

    fn add_block(&self, state: &mut State, start: u64, block: Block) {
        self.ledger()
            .acquire_range(block.kind.id(start), block.bytes);
        state.blocks.insert(start, block);
    }

    /// Names a variable's block, which no call of the program may free.
    fn keep(&self, state: &mut State, start: u64, name: &str) {
        state
            .blocks
            .entry(start)
            .and_modify(|block| block.kind = ADDRESS);
        self.ledger().rename(ADDRESS.id(start), name);
        self.ledger().excuse(ADDRESS.id(start));
    }

    /// Waits as HIP does, which is for the block's device alone.
    pub(super) fn wait_and_free(&self, kind: Kind, start: u64) -> Result<(), HipError> {
        let block = |state: &State| {
            let block = state
                .blocks
                .get(&start)
                .filter(|block| block.kind == kind)?;
            Some((block.device, block.bytes, block.pool.is_some()))
        };
        let found = block(&self.state.lock());
        if let Some((device, bytes, is_pooled)) = found {
            if !(is_pooled && self.has(Feature::PoolFreeWithoutWait)) {
                self.await_device(device);
            }
            self.require_idle(Touch::of(start, bytes, Verb::Freed));
        }
        let state = &mut *self.state.lock();
        match found.is_some() && self.set_allocated(state, start, false) {
            true => Ok(()),
            false => self.take_block(state, kind, start),
        }
    }

    pub(super) fn take_block(
        &self,
        state: &mut State,
        kind: Kind,
        start: u64,
    ) -> Result<(), HipError> {
        let taken = state
            .blocks
            .extract_if(start..=start, |_, it| it.kind == kind)
            .next();
        let (_, block) = taken.ok_or_else(|| self.bad_release(kind, start))?;
        if let Some(pool) = block.pool.and_then(|pool| state.pools.get_mut(&pool)) {
            pool.cached += block.bytes;
        }
        if kind == PINNED {
            self.memory.free(kind, start);
            return Ok(());
        }
        self.ledger().release(kind.id(start));
        if let Some(physical) = block.physical {
            self.memory.hide(start);
            physical.withdraw();
            // Memory that the CPU could reach keeps its addresses, so that a stale one faults.
            Physical::revoke(physical).inspect(|pages| state.arena.keep(pages));
            state.arena.give_back(start);
        }
        Ok(())
    }

    /// Reports the release of an address that is not the start of a live `kind`.
    pub(super) fn bad_release(&self, kind: Kind, address: u64) -> HipError {
        if self.ledger().is_live(kind.id(address)) {
            let finding = Finding::new(FindingKind::WrongFree, name_of(self.ledger(), address));
            self.ledger()
                .report(finding.detail("can't be released this way"));
        } else {
            self.ledger().release(kind.id(address));
        }
        HipError::INVALID_VALUE
    }
}
