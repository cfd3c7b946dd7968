//! Virtual memory management: create, reserve, map, grant (A12 to A15).

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{
    AllocationProperties, Attribute, Grant, Granularity, Handle, HandleType, Location, Shareable,
    Vendor,
};

use super::block::{Block, Ownership};
use crate::error::{Attempt, Result, require, round_up};
use crate::resource::{Extent, Owned};
use crate::tracking::{Allocation, Origin, Tracking};
use crate::{Allocators, Error};

/// New memory, mapped. The fields are in the order that they are undone (A13).
pub(super) struct NewMemory {
    pub mapping: Owned<Extent>,
    pub handle: Owned<Handle>,
}

impl Allocators {
    /// Zeroed VMM memory on the current device, which can be exported as `handle_type`.
    /// The size is rounded up to the minimum granularity.
    pub fn vmm(
        &self,
        bytes: usize,
        handle_type: HandleType,
        tracking: Option<Tracking<'_>>,
    ) -> Result<Block> {
        self.require_device_vmm()?;
        let device = self.driver_device()?;
        let properties = self.device_memory(device, handle_type);
        let new = self.create_and_map(bytes, properties, Granularity::Minimum)?;
        let (address, bytes) = new.mapping.get();
        self.grant(address, bytes, Location::Device(device))?;
        self.zero(address, bytes)?;
        let allocation = Allocation {
            address,
            bytes,
            device,
        };
        let handle = new.handle.get();
        let track = |tracking: Tracking<'_>| tracking.local(allocation, handle, handle_type);
        let tracked = tracking.map(track).transpose()?;
        Ok(self.block_of(new).counted(device).tracked(tracked))
    }

    /// VMM memory on the host, which the CPU and the current device reach by one address.
    /// It holds anything.
    pub fn host_vmm(&self, bytes: usize, handle_type: HandleType) -> Result<Block> {
        require(self.has_host_vmm(), Error::OldRuntime("host VMM"))?;
        let device = self.driver_device()?;
        let node = self.hip().device_attribute(Attribute::HostNumaId, device);
        let node = node.trying_to("get the NUMA node")?;
        // HIP has no NUMA locations, and CUDA exports no other host memory.
        let host = match self.runtime().vendor {
            Vendor::Hip => Location::Host,
            Vendor::Cuda => Location::HostNuma(node.max(0)),
        };
        let properties = AllocationProperties::new(host, handle_type);
        let new = self.create_and_map(bytes, properties, Granularity::Minimum)?;
        let (address, bytes) = new.mapping.get();
        self.grant(address, bytes, Location::Device(device))?;
        self.grant(address, bytes, host)?;
        Ok(self.block_of(new).counted(device))
    }

    /// Maps memory that was imported. `handle` stays the caller's, whatever happens.
    pub fn map_imported(&self, handle: Handle, bytes: usize) -> Result<Block> {
        let (mapping, device) = self.reserve_and_map_import(handle, bytes)?;
        Ok(self.imported_block(mapping).counted(device))
    }

    /// Imports and maps the memory of another rank. Unless it is persistent, the manager
    /// unmaps it on suspend, and on resume maps what the `origin` then has.
    pub fn import(
        &self,
        shareable: Shareable,
        bytes: usize,
        origin: Origin,
        tracking: Tracking<'_>,
    ) -> Result<Block> {
        let handle = self.import_handle(shareable)?;
        let (mapping, device) = self.reserve_and_map_import(handle.get(), bytes)?;
        let (address, bytes) = mapping.get();
        let allocation = Allocation {
            address,
            bytes,
            device,
        };
        let tracked = Some(tracking.imported(allocation, Some(handle), origin)?);
        Ok(self
            .imported_block(mapping)
            .counted(device)
            .tracked(tracked))
    }

    fn reserve_and_map_import(&self, handle: Handle, bytes: usize) -> Result<(Owned<Extent>, i32)> {
        self.require_device_vmm()?;
        let device = self.current_device()?;
        let granularity = self.granularity(self.properties_of(handle)?, Granularity::Minimum)?;
        let mapping = self.reserve_and_map(handle, round_up(bytes, granularity)?, granularity)?;
        let (address, bytes) = mapping.get();
        self.grant(address, bytes, Location::Device(device))?;
        Ok((mapping, device))
    }

    fn imported_block(&self, mapping: Owned<Extent>) -> Block {
        let (address, bytes) = mapping.into_inner();
        Block::mapped(self, address, Ownership::Imported, 1).sized(bytes)
    }

    pub(super) fn block_of(&self, NewMemory { mapping, handle }: NewMemory) -> Block {
        let (address, bytes) = mapping.into_inner();
        let block = Block::mapped(self, address, Ownership::Owned, 1);
        block.sized(bytes).with_handle(handle.into_inner())
    }

    pub(super) fn create_and_map(
        &self,
        bytes: usize,
        properties: AllocationProperties,
        which: Granularity,
    ) -> Result<NewMemory> {
        let granularity = self.granularity(properties, which)?;
        let bytes = round_up(bytes, granularity)?;
        let handle = self.create(bytes, properties)?;
        let mapping = self.reserve_and_map(handle.get(), bytes, granularity)?;
        Ok(NewMemory { mapping, handle })
    }

    fn reserve_and_map(
        &self,
        handle: Handle,
        bytes: usize,
        alignment: usize,
    ) -> Result<Owned<Extent>> {
        let reservation = self.reserve(bytes, alignment)?;
        self.map(reservation.get().0, bytes, handle)?;
        Ok(self.own(reservation.into_inner(), Self::unmap_and_free))
    }

    pub(super) fn driver_device(&self) -> Result<i32> {
        let device = self.hip().device_get(self.current_device()?);
        device.trying_to("get the driver's device")
    }

    /// The properties of the memory that we create on `device`.
    pub(crate) fn device_memory(&self, device: i32, exported: HandleType) -> AllocationProperties {
        AllocationProperties::new(Location::Device(device), exported)
            .uncached(self.runtime().uncached_memory)
            .rdma_capable(true)
    }

    pub(crate) fn granularity(
        &self,
        properties: AllocationProperties,
        which: Granularity,
    ) -> Result<usize> {
        let granularity = self.hip().granularity(properties, which);
        granularity.trying_to("get the granularity")
    }

    pub(crate) fn create(&self, bytes: usize, kind: AllocationProperties) -> Result<Owned<Handle>> {
        let handle = self.hip().mem_create(bytes, kind);
        let handle = handle.trying_to("create physical memory")?;
        Ok(self.own(handle, Self::release_handle))
    }

    pub(crate) fn import_handle(&self, shareable: Shareable) -> Result<Owned<Handle>> {
        let handle = self.hip().mem_import(shareable);
        Ok(self.own(handle.trying_to("import memory")?, Self::release_handle))
    }

    pub(crate) fn reserve(&self, bytes: usize, alignment: usize) -> Result<Owned<Extent>> {
        let start = self.hip().address_reserve(bytes, alignment);
        let start = start.trying_to("reserve addresses")?;
        Ok(self.own((start, bytes), Self::free_addresses))
    }

    pub(crate) fn map(&self, at: DevicePtr, bytes: usize, handle: Handle) -> Result<()> {
        self.hip()
            .mem_map(at, bytes, handle)
            .trying_to("map memory")
    }

    pub(crate) fn grant(&self, at: DevicePtr, bytes: usize, to: Location) -> Result<()> {
        let grants = [Grant::read_write(to)];
        let granted = self.hip().mem_set_access(at, bytes, &grants);
        granted.trying_to("grant access to memory")
    }
}
