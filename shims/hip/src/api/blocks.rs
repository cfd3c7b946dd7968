//! Device blocks and pinned blocks.

use std::ptr::NonNull;

use ginproof_fakes::hip::{FakeHip, Place};
use ginproof_seams::hip::{AnyPtr, Hip, HipError, HostFlags, MallocKind, PointerAttribute};
use ginproof_seams::{DevicePtr, HostPtr};

use super::arguments::{Address, NewBlock, Out, record, require, variant};
use super::macros::entry_points;

/// `hipMemoryTypeHost`.
const ON_THE_HOST: i32 = 1;
/// `hipMallocSignalMemory`.
const SIGNAL: u32 = 2;
/// `hipHostAllocPortable`, `Mapped` and `WriteCombined`.
const HOST_ALLOC_FLAGS: u32 = 7;

entry_points!(
    fn hipMalloc(hip: &FakeHip, block: NewBlock, bytes: usize) {
        on_device(hip, block, bytes, || hip.malloc(bytes))
    }

    fn hipExtMallocWithFlags(hip: &FakeHip, block: NewBlock, bytes: usize, flags: u32) {
        if flags == SIGNAL {
            require(bytes == 8)?;
            return record(hip, &[&block, &bytes, &flags], &|hip| {
                block.set(|| Ok(hip.allocate(Place::Pinned, bytes, flags)?.0))
            });
        }
        let kind = variant!(flags, MallocKind: Default | FineGrained | Uncached | Contiguous)?;
        on_device(hip, block, bytes, || hip.malloc_with_flags(bytes, kind))
    }

    fn hipFree(hip: &FakeHip, block: u64) {
        hip.free(DevicePtr(block))
    }

    #[also("hipExtHostAlloc")]
    fn hipHostMalloc(hip: &FakeHip, block: NewBlock, bytes: usize, flags: u32) {
        pin(hip, block, bytes, flags)
    }

    fn hipHostAlloc(hip: &FakeHip, block: NewBlock, bytes: usize, flags: u32) {
        let uncached = HostFlags::UNCACHED.0;
        require(flags & !(HOST_ALLOC_FLAGS | uncached) == 0)?;
        pin(hip, block, bytes, flags)
    }

    #[also("hipMemAllocHost")]
    fn hipMallocHost(hip: &FakeHip, block: NewBlock, bytes: usize) {
        pin(hip, block, bytes, 0)
    }

    #[also("hipFreeHost")]
    fn hipHostFree(hip: &FakeHip, block: Option<NonNull<u8>>) {
        // HIP lets this call free managed memory too.
        let is_managed = |it: NonNull<u8>| {
            hip.range_of(it.addr().get() as u64)
                .is_some_and(|it| it.place == Place::Managed)
        };
        match block {
            None => Ok(()),
            Some(block) if is_managed(block) => hip.free(DevicePtr(block.addr().get() as u64)),
            // SAFETY: the fake checks the address, and keeps freed memory mapped.
            Some(block) => unsafe { hip.host_free(HostPtr(block)) },
        }
    }

    /// Host memory has one address for both sides.
    fn hipHostGetDevicePointer(hip: &FakeHip, device: Out<u64>, host: u64, flags: u32) {
        require(flags == 0)?;
        device.set(|| {
            let side = hip.pointer_attribute(PointerAttribute::MemoryType, AnyPtr(host))?;
            require(side == ON_THE_HOST).map(|()| host)
        })
    }

    fn hipMemGetAddressRange(hip: &FakeHip, start: Out<u64>, bytes: Out<usize>, address: u64) {
        let range = hip.address_range(DevicePtr(address))?;
        start.set_if_wanted(range.0.0);
        bytes.set_if_wanted(range.1);
        Ok(())
    }
);

/// HIP refuses more than a device has before it touches the pointer.
fn on_device(
    hip: &FakeHip,
    block: NewBlock,
    bytes: usize,
    allocate: impl FnOnce() -> Result<DevicePtr, HipError>,
) -> Result<(), HipError> {
    match hip.with_device(hip.current_device(), |it| bytes <= it.total_memory) {
        Ok(true) => block.set(|| Ok(allocate()?.0)),
        _ => block.0.set(|| Ok(Address(allocate()?.0))),
    }
}

fn pin(hip: &FakeHip, block: NewBlock, bytes: usize, flags: u32) -> Result<(), HipError> {
    block.set(|| {
        let pinned = hip.host_malloc(bytes, HostFlags(flags))?;
        Ok(pinned.map_or(0, HostPtr::address))
    })
}
