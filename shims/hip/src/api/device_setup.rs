//! Finding devices, setting them up, and the links between them.

use std::ffi::c_char;

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::HipError;

use super::arguments::{Argument, INVALID, In, Out, record, require};
use super::attributes::{self, row_named, value_of};
use super::extras::extras;
use super::macros::{entry_points, recorded_entry_points};

/// `HSA_AMD_LINK_INFO_TYPE_PCIE` and `_XGMI`.
const PCIE: u32 = 2;
const XGMI: u32 = 4;

/// `hipLimitStackSize` and `hipLimitMallocHeapSize`, each with its default and its largest value.
const LIMITS: [(u32, usize, usize); 2] = [(0, 1024, 128 << 10), (2, 8 << 20, 4 << 30)];
const PRINTF_LIMIT: u32 = 1;

const SCHEDULE_SPIN: u32 = 1;
const SCHEDULE_MASK: u32 = 7;
const DEVICE_FLAGS: u32 = 0x1F;

/// A failed reset is told so, since it would have released all that is live.
struct Everything;

impl Argument for Everything {
    fn failed(&self, hip: &FakeHip) {
        hip.reset_failed();
    }
}

pub mod reset {
    use super::*;

    entry_points!(
        fn hipDeviceReset(hip: &FakeHip) {
            record(hip, &[&Everything], &|hip| {
                let device = hip.current_device();
                hip.reset_device();
                extras(|it| {
                    it.symbols.retain(|&(own, _), _| own != device);
                    it.device_flags.remove(&device);
                });
                Ok(())
            })
        }
    );
}

recorded_entry_points!(
    fn hipDeviceComputeCapability(hip: &FakeHip, major: Out<i32>, minor: Out<i32>, device: i32) {
        let value = |name| Ok(value_of(hip, device, row_named(name).ok_or(INVALID)?)? as i32);
        value("major").and(major.set(|| value("major")))?;
        minor.set(|| value("minor"))
    }

    fn hipDeviceGetUuid(hip: &FakeHip, uuid: Out<[u8; 16]>, device: i32) {
        let text = hip.with_device(device, attributes::uuid_of)?;
        uuid.set(|| text.as_bytes().try_into().map_err(|_| INVALID))
    }

    fn hipDeviceGetByPCIBusId(hip: &FakeHip, device: Out<i32>, id: In<c_char>) {
        let id = id.string()?;
        let parts = id
            .split([':', '.'])
            .map(|it| u32::from_str_radix(it, 16).ok());
        let parts: Vec<_> = parts.collect::<Option<_>>().ok_or(INVALID)?;
        let found = hip
            .devices()
            .iter()
            .position(|it| parts == [0, it.pci_bus.into(), 0, 0]);
        device.set(|| found.map(|it| it as i32).ok_or(INVALID))
    }

    fn hipSetDeviceFlags(hip: &FakeHip, flags: u32) {
        require(flags & !DEVICE_FLAGS == 0 && (flags & SCHEDULE_MASK).count_ones() <= 1)?;
        extras(|it| {
            it.device_flags
                .insert(hip.current_device(), flags & SCHEDULE_MASK)
        });
        Ok(())
    }

    fn hipGetDeviceFlags(hip: &FakeHip, flags: Out<u32>) {
        let set = extras(|it| it.device_flags.get(&hip.current_device()).copied());
        flags.set(|| Ok(set.unwrap_or(SCHEDULE_SPIN)))
    }

    fn hipDeviceSetLimit(hip: &FakeHip, limit: u32, value: usize) {
        require(value < limits_of(limit)?.1)?;
        extras(|it| it.limits.insert((hip.current_device(), limit), value));
        Ok(())
    }

    fn hipDeviceGetLimit(hip: &FakeHip, value: Out<usize>, limit: u32) {
        let set = extras(|it| it.limits.get(&(hip.current_device(), limit)).copied());
        value.set(|| Ok(set.unwrap_or(limits_of(limit)?.0)))
    }

    /// AMD's devices have nothing to configure here, so the two getters never change.
    fn hipDeviceSetCacheConfig(_hip: &FakeHip, preference: u32) {
        require(preference <= 3)
    }

    fn hipDeviceGetCacheConfig(_hip: &FakeHip, preference: Out<u32>) {
        preference.set(|| Ok(0))
    }

    fn hipDeviceSetSharedMemConfig(_hip: &FakeHip, banks: u32) {
        require(banks <= 2)
    }

    fn hipDeviceGetSharedMemConfig(_hip: &FakeHip, banks: Out<u32>) {
        banks.set(|| Ok(1))
    }

    fn hipDeviceEnablePeerAccess(hip: &FakeHip, peer: i32, flags: u32) {
        require(flags == 0)?;
        hip.set_peer_access(peer, true)
    }

    fn hipDeviceDisablePeerAccess(hip: &FakeHip, peer: i32) {
        hip.set_peer_access(peer, false)
    }

    fn hipExtGetLinkTypeAndHopCount(
        hip: &FakeHip,
        device: i32,
        peer: i32,
        link: Out<u32>,
        hops: Out<u32>,
    ) {
        require(device != peer && device >= 0 && peer >= 0 && !link.is_null() && !hops.is_null())?;
        let (kind, count) = if hip.reaches(device, peer)? {
            (XGMI, 1)
        } else {
            (PCIE, 2)
        };
        link.set(|| Ok(kind)).and(hops.set(|| Ok(count)))
    }

    /// The attributes are the link's rank, and whether it has access, atomics and arrays.
    fn hipDeviceGetP2PAttribute(
        hip: &FakeHip,
        value: Out<u32>,
        attribute: u32,
        device: i32,
        peer: i32,
    ) {
        value.set(|| match (attribute, hip.reaches(device, peer)?) {
            _ if device == peer => Err(HipError::INVALID_DEVICE),
            (0, reaches) => Ok(if reaches { XGMI } else { PCIE }),
            (1..=3, reaches) => Ok(reaches.into()),
            _ => Err(INVALID),
        })
    }
);

fn limits_of(limit: u32) -> Result<(usize, usize), HipError> {
    match LIMITS.into_iter().find(|it| it.0 == limit) {
        Some((_, default, largest)) => Ok((default, largest)),
        // HIP's own check of the range lets negative numbers through.
        None if limit == PRINTF_LIMIT || (limit as i32) < 0 => Err(HipError::UNSUPPORTED_LIMIT),
        None => Err(INVALID),
    }
}
