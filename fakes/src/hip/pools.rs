//! Memory pools, and allocation in a stream's order.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Access, Feature, HandleType, HipError, Pool, PoolProperties, Stream};

use super::blocks::Place;
use super::names::{DEVICE, POOL};
use super::order::{Caller, Queue, Verb};
use super::state::{Charge, State};
use super::support::{new_handle, require};
use super::{Command, FakeHip, FreeAsync, MallocFromPoolAsync, PoolCreate, PoolDestroy};

/// What a pool counts, and what a program has set on it. No address is ever reused, so the
/// settings change only the counts.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PoolState {
    /// What it was made with.
    pub properties: PoolProperties,
    /// The three `hipMemPoolReuse` attributes.
    pub reuse: [i32; 3],
    /// How many freed bytes it keeps when the host waits.
    pub release_threshold: usize,
    /// The freed bytes that it keeps.
    pub cached: usize,
    /// The most that was in use, since this was last set to 0.
    pub most_used: usize,
    /// The same for what was in use or kept.
    pub most_reserved: usize,
    /// What other devices may do with its blocks.
    pub access: BTreeMap<i32, Access>,
    used: Arc<AtomicUsize>,
}

impl PoolState {
    /// The bytes of its live blocks.
    pub fn used(&self) -> usize {
        self.used.load(Relaxed)
    }
}

impl State {
    pub(super) fn release_pooled_memory(&mut self) {
        for pool in self.pools.values_mut() {
            pool.cached = pool.cached.min(pool.release_threshold);
        }
    }
}

impl FakeHip {
    /// Reads or changes a pool.
    pub fn with_pool<T>(
        &self,
        pool: Pool,
        with: impl FnOnce(&mut PoolState) -> T,
    ) -> Result<T, HipError> {
        self.pool(&mut self.state.lock(), pool).map(with)
    }

    /// `hipDeviceGetDefaultMemPool`. It belongs to the runtime.
    pub fn default_pool(&self, device: i32) -> Result<Pool, HipError> {
        let state = &mut *self.state.lock();
        if let Some(&pool) = state.default_pools.get(&device) {
            return Ok(pool);
        }
        state.devices.get(device)?;
        let pool = self.add_pool(state, PoolProperties::new(device, HandleType::None, 0))?;
        self.ledger().excuse(POOL.id(pool.0));
        state.default_pools.insert(device, pool);
        Ok(pool)
    }

    /// `hipDeviceGetMemPool`: the pool that `hipMallocAsync` uses.
    pub fn current_pool(&self, device: i32) -> Result<Pool, HipError> {
        let chosen = self.state.lock().current_pools.get(&device).copied();
        chosen.map_or_else(|| self.default_pool(device), Ok)
    }

    /// `hipDeviceSetMemPool`.
    pub fn set_current_pool(&self, device: i32, pool: Pool) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        require(state.devices.get(device).is_ok())?;
        if self.pool(state, pool)?.properties.device != device {
            return Err(HipError::INVALID_DEVICE);
        }
        state.current_pools.insert(device, pool);
        Ok(())
    }

    /// `hipMallocAsync`.
    pub fn allocate_on(&self, stream: Stream, bytes: usize) -> Result<DevicePtr, HipError> {
        let device = self.pool_queue(&mut self.state.lock(), stream)?.device;
        let pool = self.current_pool(device)?;
        self.on_malloc_from_pool_async(MallocFromPoolAsync {
            bytes,
            pool,
            stream,
        })
    }

    pub(super) fn on_pool_create(&self, call: PoolCreate) -> Result<Pool, HipError> {
        self.add_pool(&mut self.state.lock(), call.properties)
    }

    pub(super) fn on_pool_destroy(
        &self,
        PoolDestroy { pool }: PoolDestroy,
    ) -> Result<(), HipError> {
        let state = &mut *self.state.lock();
        require(pool.0 != 0 && !state.default_pools.values().any(|&it| it == pool))?;
        require(self.ledger().release(POOL.id(pool.0)))?;
        state.pools.remove(&pool);
        state.current_pools.retain(|_, current| *current != pool);
        Ok(())
    }

    pub(super) fn on_malloc_from_pool_async(
        &self,
        call: MallocFromPoolAsync,
    ) -> Result<DevicePtr, HipError> {
        let (state, bytes) = (&mut *self.state.lock(), call.bytes);
        self.collect_graph_blocks(state);
        let pool = self.pool(state, call.pool)?.clone();
        let queue = self.pool_queue(state, call.stream)?;
        let limit = pool.properties.max_bytes;
        if limit != 0 && bytes > limit - pool.used() {
            return Err(HipError::OUT_OF_MEMORY);
        }
        let is_captured = state.captures.has(queue)?;
        let block = self.allocate_in(state, Place::Device, pool.properties.device, bytes)?;
        if let Some(block) = state.blocks.get_mut(&block.0) {
            block.charges.push(Charge::to(&pool.used, bytes));
            block.pool = Some(call.pool);
        }
        if is_captured {
            // It can leak only once a launch has allocated it.
            self.ledger().excuse(DEVICE.id(block.0));
            let block = state.graph_block(block.0, false);
            self.capture(state, queue, Command::Allocate(block))?;
        } else {
            let work = self.pool_work(state, block.0, Verb::Allocated);
            self.push(queue, Caller::current(), work);
        }
        let pool = self.pool(state, call.pool)?;
        pool.cached = pool.cached.saturating_sub(bytes);
        pool.most_used = pool.most_used.max(pool.used());
        pool.most_reserved = pool.most_reserved.max(pool.used() + pool.cached);
        Ok(block)
    }

    /// The address is invalid at once. Work that is already queued keeps the bytes alive.
    pub(super) fn on_free_async(
        &self,
        FreeAsync { block, stream }: FreeAsync,
    ) -> Result<(), HipError> {
        let mut state = self.state.lock();
        let queue = self.pool_queue(&mut state, stream)?;
        if block == DevicePtr::NULL {
            return require(self.has(Feature::FreeAsyncOfNull));
        }
        if (state.blocks.get(&block.0)).is_none_or(|it| it.pool.is_none()) {
            drop(state);
            return self.wait_and_free(DEVICE, block.0);
        }
        if state.captures.has(queue)? {
            let block = state.graph_block(block.0, true);
            return self.capture(&mut state, queue, Command::Free(block));
        }
        let work = self.pool_work(&state, block.0, Verb::Freed);
        self.push(queue, Caller::current(), work);
        match self.set_allocated(&mut state, block.0, false) {
            true => Ok(()),
            false => self.take_block(&mut state, DEVICE, block.0),
        }
    }

    fn add_pool(&self, state: &mut State, properties: PoolProperties) -> Result<Pool, HipError> {
        let device = state.devices.get(properties.device);
        let device = device.map_err(|_| HipError::INVALID_VALUE)?;
        if !device.pools || (properties.handle_type == HandleType::Fabric && !device.fabric) {
            return Err(HipError::NOT_SUPPORTED);
        }
        let new = PoolState {
            properties,
            reuse: [1; 3],
            release_threshold: 0,
            cached: 0,
            most_used: 0,
            most_reserved: 0,
            access: BTreeMap::new(),
            used: Arc::default(),
        };
        let pool = Pool(new_handle());
        state.pools.insert(pool, new);
        self.ledger().acquire(POOL.id(pool.0));
        Ok(pool)
    }

    fn pool<'a>(&self, state: &'a mut State, pool: Pool) -> Result<&'a mut PoolState, HipError> {
        require(pool.0 != 0 && self.ledger().require_live(POOL.id(pool.0)))?;
        state.pools.get_mut(&pool).ok_or(HipError::INVALID_VALUE)
    }

    /// These calls have a code of their own for a bad stream.
    fn pool_queue(&self, state: &mut State, stream: Stream) -> Result<Queue, HipError> {
        self.queue_of(state, stream)
            .map_err(|_| HipError::INVALID_HANDLE)
    }
}
