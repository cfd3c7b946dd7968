//! The calls that ask about devices.

use std::sync::atomic::Ordering::Relaxed;

use ginproof_seams::hip::{Attribute, DeviceProperties, Feature, HipError, PriorityRange};

use super::state::Device;
use super::{
    CanAccessPeer, DeviceAttribute, DeviceCount, DeviceGet, FakeHip, GetDevice,
    GetDeviceProperties, Init, MemoryInfo, PciBusId, SetDevice, StreamPriorityRange,
};

impl FakeHip {
    /// Adds default devices, or takes the last ones away.
    pub fn set_device_count(&self, count: usize) {
        let devices = &mut self.state.lock().devices.0;
        devices.truncate(count);
        devices.extend((devices.len()..count).map(Device::numbered));
        self.world.has_no_device.store(count == 0, Relaxed);
    }

    /// Leaves only these devices, in this order, as `HIP_VISIBLE_DEVICES` does.
    ///
    /// # Panics
    ///
    /// If there is no such device.
    pub fn show_only(&self, ordinals: &[usize]) {
        let devices = &mut self.state.lock().devices.0;
        *devices = ordinals.iter().map(|&at| devices[at].clone()).collect();
        self.world.has_no_device.store(devices.is_empty(), Relaxed);
    }

    /// Every device, by ordinal.
    pub fn devices(&self) -> Vec<Device> {
        self.state.lock().devices.0.clone()
    }

    /// Reads what one device is and can do.
    pub fn with_device<T>(
        &self,
        ordinal: i32,
        read: impl FnOnce(&Device) -> T,
    ) -> Result<T, HipError> {
        self.state.lock().devices.get(ordinal).map(read)
    }

    /// Makes `device` this thread's current one. Unlike `set_device`, this is no call in the journal.
    pub fn choose_device(&self, device: i32) -> Result<(), HipError> {
        self.with_device(device, |_| {
            self.world.thread(|thread| thread.device = device)
        })
    }

    /// As `can_access_peer`, with no call in the journal.
    pub fn reaches(&self, device: i32, peer: i32) -> Result<bool, HipError> {
        self.with_device(peer, |_| ())?;
        self.with_device(device, |own| {
            device != peer && !own.unreachable_peers.contains(&peer)
        })
    }

    /// `hipDeviceEnablePeerAccess`, or `hipDeviceDisablePeerAccess`. Copies work without it.
    pub fn set_peer_access(&self, peer: i32, enabled: bool) -> Result<(), HipError> {
        let device = self.current_device();
        if !self.reaches(device, peer)? {
            return Err(HipError::INVALID_DEVICE);
        }
        let peers = &mut self.state.lock().peers;
        let (has_changed, error) = match enabled {
            true => (peers.insert((device, peer)), HipError::PEER_ACCESS_ENABLED),
            false => (
                peers.remove(&(device, peer)),
                HipError::PEER_ACCESS_NOT_ENABLED,
            ),
        };
        has_changed.then_some(()).ok_or(error)
    }

    /// Changes what one device is and can do.
    ///
    /// # Panics
    ///
    /// If there is no such device.
    pub fn configure_device(&self, ordinal: i32, change: impl FnOnce(&mut Device)) {
        change(&mut self.state.lock().devices.0[ordinal as usize]);
    }

    /// Changes what every device is and can do.
    pub fn configure_devices(&self, change: impl FnMut(&mut Device)) {
        self.state.lock().devices.0.iter_mut().for_each(change);
    }

    /// The bytes of a device's memory that are in use.
    pub fn used_memory(&self, ordinal: i32) -> usize {
        self.with_device(ordinal, |device| device.used.load(Relaxed))
            .unwrap_or(0)
    }

    pub(super) fn on_init(&self, _: Init) -> Result<(), HipError> {
        self.with_device(0, |_| ())
    }

    pub(super) fn on_device_count(&self, _: DeviceCount) -> Result<i32, HipError> {
        let devices = &self.state.lock().devices;
        devices.get(0).map(|_| devices.0.len() as i32)
    }

    pub(super) fn on_get_device(&self, _: GetDevice) -> Result<i32, HipError> {
        self.with_device(0, |_| self.current_device())
    }

    pub(super) fn on_set_device(&self, SetDevice { device }: SetDevice) -> Result<(), HipError> {
        self.choose_device(device)
    }

    pub(super) fn on_device_get(&self, call: DeviceGet) -> Result<i32, HipError> {
        self.with_device(call.ordinal, |_| call.ordinal)
    }

    pub(super) fn on_device_attribute(&self, call: DeviceAttribute) -> Result<i32, HipError> {
        let runtime = self.current_runtime();
        self.with_device(call.device, |device| match call.attribute {
            Attribute::PciBus => Ok(device.pci_bus.into()),
            Attribute::PciDevice | Attribute::PciDomain => Ok(0),
            Attribute::MemoryPools => Ok(device.pools.into()),
            Attribute::VirtualMemory => Ok(device.virtual_memory.into()),
            Attribute::RdmaWithVirtualMemory if runtime.has(Feature::RdmaWithVmm) => {
                Ok(device.virtual_memory.into())
            }
            Attribute::HostNumaId => Ok(device.numa_node),
            Attribute::DmaBuf if runtime.has(Feature::DmaBufAttribute) => {
                Ok(runtime.dmabuf_export.into())
            }
            Attribute::FabricHandles if runtime.fabric_api => Ok(device.fabric.into()),
            _ => Err(HipError::INVALID_VALUE),
        })?
    }

    pub(super) fn on_device_properties(
        &self,
        call: GetDeviceProperties,
    ) -> Result<DeviceProperties, HipError> {
        self.with_device(call.device, |device| {
            let mut properties = DeviceProperties::default();
            "ginproof fake GPU".clone_into(&mut properties.name);
            properties.architecture.clone_from(&device.architecture);
            properties.total_memory = device.total_memory;
            properties
        })
    }

    pub(super) fn on_pci_bus_id(&self, call: PciBusId) -> Result<String, HipError> {
        self.with_device(call.device, |device| {
            format!("0000:{:02x}:00.0", device.pci_bus)
        })
    }

    pub(super) fn on_can_access_peer(
        &self,
        CanAccessPeer { device, peer }: CanAccessPeer,
    ) -> Result<bool, HipError> {
        self.reaches(device, peer)
    }

    pub(super) fn on_stream_priority_range(
        &self,
        _: StreamPriorityRange,
    ) -> Result<PriorityRange, HipError> {
        self.with_device(self.current_device(), |device| device.priorities)
    }

    pub(super) fn on_memory_info(&self, _: MemoryInfo) -> Result<(usize, usize), HipError> {
        self.with_device(self.current_device(), |device| {
            (device.free_memory(), device.total_memory)
        })
    }
}
