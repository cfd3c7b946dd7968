//! The fake GPUs, and the calls that ask about them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ginproof_seams::hip::{Attribute, DeviceProperties, HipError, PriorityRange};

use super::{
    CanAccessPeer, DeviceAttribute, DeviceCount, DeviceGet, FakeHip, GetDevice,
    GetDeviceProperties, Init, MemoryInfo, PciBusId, SetDevice, StreamPriorityRange,
};

/// What one fake GPU is and can do.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Device {
    /// `gcnArchName`; a gfx942 by default.
    pub architecture: String,
    /// Bytes that can be allocated on it; 256 GiB by default.
    pub total_memory: usize,
    /// The bus in its PCI address, different for each device by default.
    pub pci_bus: u8,
    /// The nearest NUMA node; 0 by default.
    pub numa_node: i32,
    /// Whether it has VMM; it does by default.
    pub virtual_memory: bool,
    /// Whether it has memory pools; it does by default.
    pub pools: bool,
    /// Whether it has fabric handles; it doesn't by default.
    pub fabric: bool,
    /// VMM's minimum granularity, a multiple of the page size; 4096 by default.
    pub granularity: usize,
    /// VMM's recommended granularity; 2 MiB by default.
    pub recommended_granularity: usize,
    /// Its streams' priorities; from 1 to -1 by default.
    pub priorities: PriorityRange,
    /// The devices whose memory it can't reach; none by default.
    pub unreachable_peers: Vec<i32>,
    used: Arc<AtomicUsize>,
}

impl Device {
    fn numbered(ordinal: usize) -> Self {
        Self {
            architecture: "gfx942:sramecc+:xnack-".to_owned(),
            total_memory: 256 << 30,
            pci_bus: (0x10 + ordinal) as u8,
            numa_node: 0,
            virtual_memory: true,
            pools: true,
            fabric: false,
            granularity: 4096,
            recommended_granularity: 2 << 20,
            priorities: PriorityRange {
                least: 1,
                greatest: -1,
            },
            unreachable_peers: Vec::new(),
            used: Arc::default(),
        }
    }

    fn free_memory(&self) -> usize {
        self.total_memory.saturating_sub(self.used.load(Relaxed))
    }

    pub(super) fn charge(&self, bytes: usize) -> Result<Charge, HipError> {
        if bytes > self.free_memory() {
            return Err(HipError::OUT_OF_MEMORY);
        }
        Ok(Charge::to(&self.used, bytes))
    }
}

/// Bytes that count against a device or a pool until this is dropped.
pub(super) struct Charge(Arc<AtomicUsize>, usize);

impl Charge {
    pub fn to(account: &Arc<AtomicUsize>, bytes: usize) -> Self {
        account.fetch_add(bytes, Relaxed);
        Self(account.clone(), bytes)
    }
}

impl Drop for Charge {
    fn drop(&mut self) {
        self.0.fetch_sub(self.1, Relaxed);
    }
}

pub(super) struct Devices(Vec<Device>);

impl Default for Devices {
    fn default() -> Self {
        Self(vec![Device::numbered(0)])
    }
}

impl Devices {
    pub fn get(&self, ordinal: i32) -> Result<&Device, HipError> {
        if self.0.is_empty() {
            return Err(HipError::NO_DEVICE);
        }
        let device = usize::try_from(ordinal).ok().and_then(|at| self.0.get(at));
        device.ok_or(HipError::INVALID_DEVICE)
    }
}

impl FakeHip {
    /// Adds default devices, or takes the last ones away.
    pub fn set_device_count(&self, count: usize) {
        let devices = &mut self.state.lock().devices.0;
        devices.truncate(count);
        devices.extend((devices.len()..count).map(Device::numbered));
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
        self.ask(ordinal, |device| device.used.load(Relaxed))
            .unwrap_or(0)
    }

    fn ask<T>(&self, ordinal: i32, question: impl FnOnce(&Device) -> T) -> Result<T, HipError> {
        self.state.lock().devices.get(ordinal).map(question)
    }

    pub(super) fn on_init(&self, _: Init) -> Result<(), HipError> {
        self.ask(0, |_| ())
    }

    pub(super) fn on_device_count(&self, _: DeviceCount) -> Result<i32, HipError> {
        let devices = &self.state.lock().devices;
        devices.get(0).map(|_| devices.0.len() as i32)
    }

    pub(super) fn on_get_device(&self, _: GetDevice) -> Result<i32, HipError> {
        self.ask(0, |_| self.current_device())
    }

    pub(super) fn on_set_device(&self, SetDevice { device }: SetDevice) -> Result<(), HipError> {
        self.ask(device, |_| {
            self.world.thread(|thread| thread.device = device)
        })
    }

    pub(super) fn on_device_get(&self, call: DeviceGet) -> Result<i32, HipError> {
        self.ask(call.ordinal, |_| call.ordinal)
    }

    pub(super) fn on_device_attribute(&self, call: DeviceAttribute) -> Result<i32, HipError> {
        let runtime = self.current_runtime();
        self.ask(call.device, |device| match call.attribute {
            Attribute::PciBus => Ok(device.pci_bus.into()),
            Attribute::PciDevice | Attribute::PciDomain => Ok(0),
            Attribute::MemoryPools => Ok(device.pools.into()),
            Attribute::VirtualMemory | Attribute::RdmaWithVirtualMemory => {
                Ok(device.virtual_memory.into())
            }
            Attribute::HostNumaId => Ok(device.numa_node),
            Attribute::DmaBuf => Ok(runtime.dmabuf_export.into()),
            Attribute::FabricHandles if runtime.fabric_api => Ok(device.fabric.into()),
            _ => Err(HipError::INVALID_VALUE),
        })?
    }

    pub(super) fn on_device_properties(
        &self,
        call: GetDeviceProperties,
    ) -> Result<DeviceProperties, HipError> {
        self.ask(call.device, |device| {
            let mut properties = DeviceProperties::default();
            "ginproof fake GPU".clone_into(&mut properties.name);
            properties.architecture.clone_from(&device.architecture);
            properties.total_memory = device.total_memory;
            properties
        })
    }

    pub(super) fn on_pci_bus_id(&self, call: PciBusId) -> Result<String, HipError> {
        self.ask(call.device, |device| {
            format!("0000:{:02x}:00.0", device.pci_bus)
        })
    }

    pub(super) fn on_can_access_peer(
        &self,
        CanAccessPeer { device, peer }: CanAccessPeer,
    ) -> Result<bool, HipError> {
        self.ask(peer, |_| ())?;
        self.ask(device, |own| {
            device != peer && !own.unreachable_peers.contains(&peer)
        })
    }

    pub(super) fn on_stream_priority_range(
        &self,
        _: StreamPriorityRange,
    ) -> Result<PriorityRange, HipError> {
        self.ask(self.current_device(), |device| device.priorities)
    }

    pub(super) fn on_memory_info(&self, _: MemoryInfo) -> Result<(usize, usize), HipError> {
        self.ask(self.current_device(), |device| {
            (device.free_memory(), device.total_memory)
        })
    }
}
