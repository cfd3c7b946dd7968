//! The calls that allocate without VMM: device blocks, pinned blocks and pools.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use ginproof_seams::hip::{
    Access, HandleType, HipError, HostFlags, Location, MallocKind, PointerAttribute, Pool,
};
use ginproof_seams::{DevicePtr, HostPtr};

use super::names::{DEVICE, PINNED, POOL};
use super::state::{Block, Charge, State};
use super::support::{new_handle, require};
use super::{
    AddressRange, FakeHip, Free, FreeAsync, GetPointerAttribute, HostFree, HostMalloc, Malloc,
    MallocFromPoolAsync, MallocWithFlags, PoolCreate, PoolDestroy,
};
use crate::memory::MemoryType;
use crate::show::name_of;
use crate::storage::{FRESH, Physical};
use crate::{Finding, FindingKind, Kind};

/// A block or a mapping, as queries see it.
pub(super) struct RangeInfo {
    pub start: u64,
    pub bytes: usize,
    pub device: i32,
    pub on_host: bool,
}

impl FakeHip {
    pub(super) fn on_malloc(&self, call: Malloc) -> Result<DevicePtr, HipError> {
        let mut state = self.state.lock();
        self.outside_capture(&state)?;
        self.allocate(&mut state, self.current_device(), call.bytes, None)
    }

    pub(super) fn on_malloc_with_flags(
        &self,
        call: MallocWithFlags,
    ) -> Result<DevicePtr, HipError> {
        require(call.kind != MallocKind::Uncached || self.current_runtime().uncached_memory)?;
        self.on_malloc(Malloc { bytes: call.bytes })
    }

    pub(super) fn on_free(&self, Free { block }: Free) -> Result<(), HipError> {
        let mut state = self.state.lock();
        self.outside_capture(&state)?;
        if block == DevicePtr::NULL {
            return Ok(());
        }
        // HIP, unlike CUDA, lets this call free pinned memory too.
        let known = state.blocks.get(&block.0).filter(|_| !self.is_cuda());
        let kind = known.map(|block| block.kind);
        self.wait_and_free(&mut state, kind.unwrap_or(DEVICE), block.0)
    }

    pub(super) fn on_host_malloc(&self, call: HostMalloc) -> Result<Option<HostPtr>, HipError> {
        let HostMalloc { bytes, flags } = call;
        let (mut state, device) = (self.state.lock(), self.current_device());
        state.devices.get(device)?;
        self.outside_capture(&state)?;
        require(!flags.contains(HostFlags::COHERENT | HostFlags::NON_COHERENT))?;
        require(!flags.contains(HostFlags::UNCACHED) || self.current_runtime().uncached_memory)?;
        if bytes == 0 {
            return Ok(None);
        }
        let mapped = self.memory.allocate(PINNED, bytes, MemoryType::Pinned);
        let mapped = mapped.ok_or(HipError::OUT_OF_MEMORY)?;
        self.memory
            .device_view(mapped.device, bytes)
            .inspect(|view| view.fill(FRESH));
        let block = Block {
            kind: PINNED,
            bytes,
            device,
            charges: Vec::new(),
        };
        state.blocks.insert(mapped.device.0, block);
        Ok(Some(mapped.host))
    }

    pub(super) fn on_host_free(&self, call: HostFree) -> Result<(), HipError> {
        let mut state = self.state.lock();
        self.outside_capture(&state)?;
        self.wait_and_free(&mut state, PINNED, call.block.address())
    }

    pub(super) fn on_pool_create(&self, call: PoolCreate) -> Result<Pool, HipError> {
        let (mut state, properties) = (self.state.lock(), call.properties);
        let device = state.devices.get(properties.device);
        let device = device.map_err(|_| HipError::INVALID_VALUE)?;
        if !device.pools || (properties.handle_type == HandleType::Fabric && !device.fabric) {
            return Err(HipError::NOT_SUPPORTED);
        }
        let pool = Pool(new_handle());
        state.pools.insert(pool, (properties, Arc::default()));
        self.ledger().acquire(POOL.id(pool.0));
        Ok(pool)
    }

    pub(super) fn on_pool_destroy(&self, call: PoolDestroy) -> Result<(), HipError> {
        require(call.pool.0 != 0 && self.ledger().release(POOL.id(call.pool.0)))?;
        self.state.lock().pools.remove(&call.pool);
        Ok(())
    }

    pub(super) fn on_malloc_from_pool_async(
        &self,
        call: MallocFromPoolAsync,
    ) -> Result<DevicePtr, HipError> {
        let mut state = self.state.lock();
        require(call.pool.0 != 0 && self.ledger().require_live(POOL.id(call.pool.0)))?;
        self.queue_of(&state, call.stream)?;
        let (properties, used) = &state.pools[&call.pool];
        let limit = properties.max_bytes;
        if limit != 0 && call.bytes > limit - used.load(Relaxed) {
            return Err(HipError::OUT_OF_MEMORY);
        }
        let (device, charge) = (properties.device, Charge::to(used, call.bytes));
        self.allocate(&mut state, device, call.bytes, Some(charge))
    }

    /// The address is invalid at once. Work that is already queued keeps the bytes alive.
    pub(super) fn on_free_async(&self, call: FreeAsync) -> Result<(), HipError> {
        let mut state = self.state.lock();
        self.queue_of(&state, call.stream)?;
        if call.block == DevicePtr::NULL {
            return require(self.is_cuda());
        }
        self.take_block(&mut state, DEVICE, call.block.0)
    }

    pub(super) fn on_address_range(
        &self,
        call: AddressRange,
    ) -> Result<(DevicePtr, usize), HipError> {
        let (state, address) = (self.state.lock(), call.address.0);
        // CUDA knows nothing of a mapping until a device has access to it.
        let is_hidden = self.is_cuda() && !state.mappings.allow(address, 1, Access::Read);
        let found = self.find(&state, address).filter(|_| !is_hidden);
        let found = found.ok_or(HipError::NOT_FOUND)?;
        Ok((DevicePtr(found.start), found.bytes))
    }

    pub(super) fn on_pointer_attribute(&self, call: GetPointerAttribute) -> Result<i32, HipError> {
        let found = self.find(&self.state.lock(), call.pointer.0);
        match (call.attribute, found) {
            (PointerAttribute::MemoryType, Some(found)) => Ok(if found.on_host { 1 } else { 2 }),
            (PointerAttribute::DeviceOrdinal, Some(found)) => Ok(found.device),
            _ => Err(HipError::INVALID_VALUE),
        }
    }

    /// What holds `address`. The blocks of other fakes count as device 0's.
    pub(super) fn find(&self, state: &State, address: u64) -> Option<RangeInfo> {
        if let Some((&start, block)) = state.blocks.range(..=address).next_back()
            && address - start < block.bytes as u64
        {
            let (bytes, device, on_host) = (block.bytes, block.device, block.kind == PINNED);
            return Some(RangeInfo {
                start,
                bytes,
                device,
                on_host,
            });
        }
        if let Some((start, mapping)) = state.mappings.holding(address) {
            let (device, on_host) = match state.handles.properties(mapping.handle).location {
                Location::Device(device) => (device, false),
                Location::Host | Location::HostNuma(_) => (0, true),
            };
            return Some(RangeInfo {
                start,
                bytes: mapping.bytes,
                device,
                on_host,
            });
        }
        let (start, bytes) = self.memory.block_at(address)?;
        Some(RangeInfo {
            start,
            bytes,
            device: 0,
            on_host: false,
        })
    }

    fn allocate(
        &self,
        state: &mut State,
        device: i32,
        bytes: usize,
        pool: Option<Charge>,
    ) -> Result<DevicePtr, HipError> {
        let charge = state.devices.get(device)?.charge(bytes)?;
        if bytes == 0 {
            return Ok(DevicePtr::NULL);
        }
        let start = state.arena.take(bytes, self.os.current_page_size());
        let start = start.ok_or(HipError::OUT_OF_MEMORY)?;
        let mut block = Block {
            kind: DEVICE,
            bytes,
            device,
            charges: vec![charge],
        };
        block.charges.extend(pool);
        state.blocks.insert(start, block);
        self.memory
            .expose(start, Arc::new(Physical::new(bytes)), bytes);
        self.memory.suballocate(DEVICE, device, start, bytes);
        self.ledger().acquire_range(DEVICE.id(start), bytes);
        Ok(DevicePtr(start))
    }

    fn wait_and_free(&self, state: &mut State, kind: Kind, start: u64) -> Result<(), HipError> {
        if let Some(block) = state.blocks.get(&start) {
            state.streams.drain_device(block.device);
        }
        self.take_block(state, kind, start)
    }

    fn take_block(&self, state: &mut State, kind: Kind, start: u64) -> Result<(), HipError> {
        if state
            .blocks
            .get(&start)
            .is_none_or(|block| block.kind != kind)
        {
            return Err(self.bad_release(kind, start));
        }
        state.blocks.remove(&start);
        if kind == PINNED {
            self.memory.free(kind, start);
        } else {
            self.ledger().release(kind.id(start));
            self.memory.hide(start);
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
