//! The runtime and its devices.

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::records::DeviceProp;
use ginproof_seams::hip::{Attribute, Hip, HipError};

use super::arguments::{Out, require};
use super::macros::entry_points;

/// What every fake GPU says of the kernels that it can't run: each value with its
/// `hipDeviceAttribute_t` and its offset in `hipDeviceProp_tR0600`.
const CONSTANTS: [(i32, u32, usize); 7] = [
    (1, 3, 400),     // canMapHostMemory
    (9, 23, 360),    // major
    (1024, 56, 320), // maxThreadsPerBlock
    (4, 61, 364),    // minor
    (304, 63, 388),  // multiProcessorCount
    (1, 85, 604),    // unifiedAddressing
    (64, 87, 308),   // warpSize
];
const PCI_BUS_OFFSET: usize = 584;

type Record = [u8; size_of::<DeviceProp>()];

entry_points!(
    fn hipInit(hip: &FakeHip, flags: u32) {
        require(flags == 0)?;
        hip.init()
    }

    fn hipRuntimeGetVersion(hip: &FakeHip, version: Out<u32>) {
        version.set(|| Ok(hip.runtime().version))
    }

    fn hipDriverGetVersion(hip: &FakeHip, version: Out<u32>) {
        version.set(|| Ok(hip.runtime().version))
    }

    fn hipGetDeviceCount(hip: &FakeHip, count: Out<i32>) {
        count.set(|| {
            hip.device_count().inspect_err(|&error| {
                if error == HipError::NO_DEVICE {
                    count.set_if_wanted(0);
                }
            })
        })
    }

    fn hipGetDevice(hip: &FakeHip, device: Out<i32>) {
        device.set(|| hip.get_device())
    }

    fn hipSetDevice(hip: &FakeHip, device: i32) {
        hip.set_device(device)
    }

    fn hipDeviceGet(hip: &FakeHip, device: Out<i32>, ordinal: i32) {
        device.set(|| hip.device_get(ordinal))
    }

    fn hipDeviceGetAttribute(hip: &FakeHip, value: Out<i32>, attribute: u32, device: i32) {
        if let Some(&known) = Attribute::ALL.iter().find(|&&it| it as u32 == attribute) {
            return value.set(|| hip.device_attribute(known, device));
        }
        match CONSTANTS.into_iter().find(|it| it.1 == attribute) {
            Some((constant, ..)) => value.set(|| hip.device_get(device).map(|_| constant)),
            None => Err(HipError::INVALID_VALUE),
        }
    }

    /// What `hipGetDeviceProperties` is a macro for since HIP 6.
    fn hipGetDevicePropertiesR0600(hip: &FakeHip, record: Out<Record>, device: i32) {
        record.set(|| properties(hip, device))
    }

    fn hipDeviceGetName(hip: &FakeHip, name: Out<u8>, room: i32, device: i32) {
        name.set_text(room, || Ok(hip.device_properties(device)?.name))
    }

    fn hipDeviceTotalMem(hip: &FakeHip, bytes: Out<usize>, device: i32) {
        bytes.set(|| Ok(hip.device_properties(device)?.total_memory))
    }

    fn hipDeviceGetPCIBusId(hip: &FakeHip, id: Out<u8>, room: i32, device: i32) {
        id.set_text(room, || hip.pci_bus_id(device))
    }

    fn hipDeviceCanAccessPeer(hip: &FakeHip, can: Out<i32>, device: i32, peer: i32) {
        can.set(|| hip.can_access_peer(device, peer).map(i32::from))
    }

    fn hipDeviceSynchronize(hip: &FakeHip) {
        hip.device_synchronize()
    }

    fn hipMemGetInfo(hip: &FakeHip, free: Out<usize>, total: Out<usize>) {
        let info = hip.memory_info()?;
        free.set_if_wanted(info.0);
        total.set_if_wanted(info.1);
        Ok(())
    }
);

fn properties(hip: &FakeHip, device: i32) -> Result<Record, HipError> {
    use std::mem::offset_of;

    let properties = hip.device_properties(device)?;
    let mut record: Record = [0; _];
    let mut put = |offset: usize, bytes: &[u8]| {
        // The longest fields are C strings of 256 bytes.
        let bytes = &bytes[..bytes.len().min(255)];
        record[offset..][..bytes.len()].copy_from_slice(bytes);
    };
    let (architecture, memory) = (properties.architecture, properties.total_memory);
    put(offset_of!(DeviceProp, name), properties.name.as_bytes());
    put(
        offset_of!(DeviceProp, architecture),
        architecture.as_bytes(),
    );
    put(offset_of!(DeviceProp, total_memory), &memory.to_ne_bytes());
    for (value, _, offset) in CONSTANTS {
        put(offset, &value.to_ne_bytes());
    }
    hip.configure_device(device, |device| {
        put(PCI_BUS_OFFSET, &i32::from(device.pci_bus).to_ne_bytes());
    });
    Ok(record)
}
