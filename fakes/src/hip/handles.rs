//! VMM's physical memory, and the references that keep it alive.

use std::collections::HashMap;
use std::sync::Arc;

use ginproof_seams::hip::{
    AllocationProperties, Granularity, Handle, HandleType, HipError, Location, Vendor,
};

use super::devices::{Charge, Device};
use super::names::{MEMORY, REFERENCE};
use super::{
    FakeHip, GetGranularity, MemCreate, MemProperties, MemRelease, MemRetain, State, new_handle,
    require,
};
use crate::memory::Physical;
use crate::{Id, Ledger};

pub(super) struct Allocation {
    pub physical: Arc<Physical>,
    pub properties: AllocationProperties,
    pub mappings: usize,
    /// Each reference is a resource of its own, so that a leak names the call that took it.
    references: Vec<Id>,
    /// References that could not be released through no fault of their owner.
    stuck: Vec<Id>,
    _charge: Option<Charge>,
}

#[derive(Default)]
pub(super) struct Handles(HashMap<Handle, Allocation>);

impl Handles {
    pub fn add(
        &mut self,
        ledger: &Ledger,
        physical: Physical,
        properties: AllocationProperties,
        charge: Option<Charge>,
    ) -> Handle {
        let handle = Handle(new_handle());
        let id = MEMORY.id(handle.0);
        ledger.acquire(id);
        let allocation = Allocation {
            physical: Arc::new(physical),
            properties,
            mappings: 0,
            references: vec![id],
            stuck: Vec::new(),
            _charge: charge,
        };
        self.0.insert(handle, allocation);
        handle
    }

    /// A handle that the code under test gave. A stale one would crash the real runtime.
    pub fn given(&mut self, ledger: &Ledger, handle: Handle) -> Result<&mut Allocation, HipError> {
        require(handle.0 != 0)?;
        self.0.get_mut(&handle).ok_or_else(|| {
            ledger.require_live(MEMORY.id(handle.0));
            HipError::INVALID_VALUE
        })
    }

    /// The properties of memory that is mapped.
    pub fn properties(&self, handle: Handle) -> AllocationProperties {
        self.0[&handle].properties
    }

    pub fn unmapped(&mut self, handle: Handle) {
        self.0
            .entry(handle)
            .and_modify(|allocation| allocation.mappings -= 1);
        self.forget_if_unused(handle);
    }

    /// The references that are left for the code under test to release, oldest first.
    pub fn references(&self, handle: Handle) -> &[Id] {
        &self.0[&handle].references
    }

    fn forget_if_unused(&mut self, handle: Handle) {
        let allocation = &self.0[&handle];
        if allocation.mappings + allocation.references.len() + allocation.stuck.len() == 0 {
            self.0.remove(&handle);
        }
    }
}

impl FakeHip {
    pub(super) fn on_granularity(&self, call: GetGranularity) -> Result<usize, HipError> {
        let state = self.state.lock();
        let device = self.device_for(&state, call.properties);
        let device = device.map_err(|_| HipError::INVALID_VALUE)?;
        Ok(match call.which {
            Granularity::Minimum => device.granularity,
            Granularity::Recommended => device.recommended_granularity.max(device.granularity),
        })
    }

    pub(super) fn on_mem_create(&self, call: MemCreate) -> Result<Handle, HipError> {
        let MemCreate { bytes, properties } = call;
        let mut state = self.state.lock();
        let device = self.device_for(&state, properties)?;
        let lacks_fabric = properties.handle_type == HandleType::Fabric && !self.has_fabric(device);
        if !device.virtual_memory || lacks_fabric {
            return Err(HipError::NOT_SUPPORTED);
        }
        require(bytes > 0 && bytes.is_multiple_of(device.granularity))?;
        // CUDA exports host memory only if it belongs to a NUMA node.
        let is_shared_host =
            properties.location == Location::Host && properties.handle_type != HandleType::None;
        require(!(is_shared_host && self.is_cuda()))?;
        let on_device = matches!(properties.location, Location::Device(_));
        let charge = on_device.then(|| device.charge(bytes)).transpose()?;
        Ok(state
            .handles
            .add(self.ledger(), Physical::new(bytes), properties, charge))
    }

    pub(super) fn on_mem_retain(&self, call: MemRetain) -> Result<Handle, HipError> {
        let mut state = self.state.lock();
        let mapping = state.mappings.holding(call.address.0);
        let handle = mapping.ok_or(HipError::INVALID_VALUE)?.1.handle;
        if !self.current_runtime().retain_takes_reference() {
            return Ok(handle);
        }
        let (ledger, id) = (self.ledger(), REFERENCE.id(new_handle()));
        ledger.acquire(id);
        ledger.rename(id, &ledger.name(MEMORY.id(handle.0)));
        state.handles.given(ledger, handle)?.references.push(id);
        Ok(handle)
    }

    pub(super) fn on_mem_release(&self, MemRelease { handle }: MemRelease) -> Result<(), HipError> {
        require(handle.0 != 0)?;
        let handles = &mut self.state.lock().handles;
        let newest = handles.0.get_mut(&handle).and_then(|allocation| {
            allocation
                .references
                .pop()
                .or_else(|| allocation.stuck.pop())
        });
        // With no reference left, the ledger names the mistake.
        require(self.ledger().release(newest.unwrap_or(MEMORY.id(handle.0))))?;
        handles.forget_if_unused(handle);
        Ok(())
    }

    pub(super) fn on_mem_properties(
        &self,
        call: MemProperties,
    ) -> Result<AllocationProperties, HipError> {
        let handles = &mut self.state.lock().handles;
        Ok(handles.given(self.ledger(), call.handle)?.properties)
    }

    pub(super) fn reference_stuck(&self, call: MemRelease) {
        if let Some(allocation) = self.state.lock().handles.0.get_mut(&call.handle)
            && let Some(newest) = allocation.references.pop()
        {
            self.ledger().excuse(newest);
            allocation.stuck.push(newest);
        }
    }

    pub(super) fn has_fabric(&self, device: &Device) -> bool {
        device.fabric && self.current_runtime().fabric_api
    }

    /// Whether the runtime knows this kind of place. HIP has had host VMM since 7.12, and
    /// has no NUMA locations.
    pub(super) fn knows(&self, location: Location) -> bool {
        let runtime = self.current_runtime();
        match location {
            Location::Device(_) => true,
            Location::Host => !runtime.is_hip_before(7, 12),
            Location::HostNuma(node) => runtime.vendor == Vendor::Cuda && node >= 0,
        }
    }

    /// The device whose limits hold for such memory.
    fn device_for<'a>(
        &self,
        state: &'a State,
        properties: AllocationProperties,
    ) -> Result<&'a Device, HipError> {
        require(self.knows(properties.location))?;
        require(!properties.uncached || self.current_runtime().uncached_memory)?;
        state.devices.get(match properties.location {
            Location::Device(device) => device,
            Location::Host | Location::HostNuma(_) => self.current_device(),
        })
    }
}
