//! The calls that create, retain and release VMM's physical memory.

use ginproof_seams::hip::{
    AllocationProperties, Feature, Granularity, Handle, HandleType, HipError, Location,
};

use super::names::{MEMORY, REFERENCE};
use super::state::{Device, State};
use super::support::{new_handle, require};
use super::{FakeHip, GetGranularity, MemCreate, MemProperties, MemRelease, MemRetain};
use crate::Show;
use crate::storage::Physical;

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
        let device = self.device_for(&state, properties);
        require(device.is_ok() || self.has(Feature::VmmArgumentChecks))?;
        let device = device?;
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
        let is_a_block = mapping.is_none() && self.find(&state, call.address.0).is_some();
        if is_a_block && !self.has(Feature::RetainRefusesBlocks) {
            let name = call.address.show(self.ledger());
            return Err(self.misuse(format!("{name} is no mapping, so this HIP would crash")));
        }
        let handle = mapping.ok_or(HipError::INVALID_VALUE)?.1.handle;
        if !self.current_runtime().retain_takes_reference() {
            return Ok(handle);
        }
        let (ledger, id) = (self.ledger(), REFERENCE.id(new_handle()));
        ledger.acquire(id);
        ledger.rename(id, &ledger.name(MEMORY.id(handle.0)));
        state.handles.get(ledger, handle)?.references.push(id);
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
        // With no reference left, the ledger reports a double free or an unknown handle.
        require(self.ledger().release(newest.unwrap_or(MEMORY.id(handle.0))))?;
        handles.forget_if_unused(handle);
        Ok(())
    }

    pub(super) fn on_mem_properties(
        &self,
        call: MemProperties,
    ) -> Result<AllocationProperties, HipError> {
        let handles = &mut self.state.lock().handles;
        Ok(handles.get(self.ledger(), call.handle)?.properties)
    }

    pub(super) fn release_failed(&self, call: MemRelease) {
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

    /// Whether the runtime supports this kind of location.
    pub(super) fn supports(&self, location: Location) -> bool {
        match location {
            Location::Device(_) => true,
            Location::Host => self.has(Feature::HostVmm),
            Location::HostNuma(node) => self.has(Feature::HostNumaVmm) && node >= 0,
        }
    }

    /// The device whose limits hold for such memory.
    fn device_for<'a>(
        &self,
        state: &'a State,
        properties: AllocationProperties,
    ) -> Result<&'a Device, HipError> {
        require(self.supports(properties.location))?;
        let runtime = self.current_runtime();
        let is_too_old = !self.is_cuda() && !runtime.has(Feature::UncachedVmm);
        require(!properties.uncached || (runtime.uncached_memory && !is_too_old))?;
        state.devices.get(match properties.location {
            Location::Device(device) => device,
            Location::Host | Location::HostNuma(_) => self.current_device(),
        })
    }
}
