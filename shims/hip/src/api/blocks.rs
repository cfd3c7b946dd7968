//! Device blocks, pinned blocks and pools.

use std::ptr::NonNull;

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::hip::records::{ON_DEVICE, PINNED, PoolProps};
use ginproof_seams::hip::{
    AnyPtr, Hip, HipError, HostFlags, MallocKind, PointerAttribute, Pool, PoolProperties,
};
use ginproof_seams::{DevicePtr, HostPtr};

use super::arguments::{In, On, Out, require, variant};
use super::macros::entry_points;
use super::vmm::handle_type;

/// `hipMemoryTypeHost`.
const ON_THE_HOST: i32 = 1;

entry_points!(
    fn hipMalloc(hip: &FakeHip, block: Out<u64>, bytes: usize) {
        block.set(|| Ok(hip.malloc(bytes)?.0))
    }

    fn hipExtMallocWithFlags(hip: &FakeHip, block: Out<u64>, bytes: usize, flags: u32) {
        let kind = variant!(flags, MallocKind: Default | FineGrained | Uncached | Contiguous)?;
        block.set(|| Ok(hip.malloc_with_flags(bytes, kind)?.0))
    }

    fn hipFree(hip: &FakeHip, block: u64) {
        hip.free(DevicePtr(block))
    }

    fn hipHostMalloc(hip: &FakeHip, block: Out<u64>, bytes: usize, flags: u32) {
        pin(hip, block, bytes, flags)
    }

    fn hipHostAlloc(hip: &FakeHip, block: Out<u64>, bytes: usize, flags: u32) {
        pin(hip, block, bytes, flags)
    }

    fn hipMallocHost(hip: &FakeHip, block: Out<u64>, bytes: usize) {
        pin(hip, block, bytes, 0)
    }

    fn hipHostFree(hip: &FakeHip, block: Option<NonNull<u8>>) {
        unpin(hip, block)
    }

    fn hipFreeHost(hip: &FakeHip, block: Option<NonNull<u8>>) {
        unpin(hip, block)
    }

    /// Pinned memory has one address for both sides.
    fn hipHostGetDevicePointer(hip: &FakeHip, device: Out<u64>, host: u64, flags: u32) {
        require(flags == 0)?;
        device.set(|| {
            let side = hip.pointer_attribute(PointerAttribute::MemoryType, AnyPtr(host))?;
            require(side == ON_THE_HOST).map(|()| host)
        })
    }

    fn hipPointerGetAttribute(hip: &FakeHip, value: Out<i32>, attribute: u32, pointer: u64) {
        let known = variant!(attribute, PointerAttribute: MemoryType | DeviceOrdinal)?;
        value.set(|| hip.pointer_attribute(known, AnyPtr(pointer)))
    }

    fn hipMemGetAddressRange(hip: &FakeHip, start: Out<u64>, bytes: Out<usize>, address: u64) {
        let range = hip.address_range(DevicePtr(address))?;
        start.set_if_wanted(range.0.0);
        bytes.set_if_wanted(range.1);
        Ok(())
    }

    fn hipMemPoolCreate(hip: &FakeHip, pool: Out<u64>, record: In<PoolProps>) {
        let record = record.get()?;
        require(record.kind == PINNED && record.location.kind == ON_DEVICE)?;
        let properties = PoolProperties::new(
            record.location.id,
            handle_type(record.handle_types)?,
            record.max_size,
        );
        pool.set(|| Ok(hip.pool_create(properties)?.0))
    }

    fn hipMemPoolDestroy(hip: &FakeHip, pool: u64) {
        hip.pool_destroy(Pool(pool))
    }

    fn hipMallocFromPoolAsync(hip: &FakeHip, block: Out<u64>, bytes: usize, pool: u64, on: On) {
        block.set(|| {
            Ok(hip
                .malloc_from_pool_async(bytes, Pool(pool), on.stream())?
                .0)
        })
    }

    fn hipFreeAsync(hip: &FakeHip, block: u64, on: On) {
        hip.free_async(DevicePtr(block), on.stream())
    }
);

fn pin(hip: &FakeHip, block: Out<u64>, bytes: usize, flags: u32) -> Result<(), HipError> {
    block.set(|| {
        let pinned = hip.host_malloc(bytes, HostFlags(flags))?;
        Ok(pinned.map_or(0, HostPtr::address))
    })
}

fn unpin(hip: &FakeHip, block: Option<NonNull<u8>>) -> Result<(), HipError> {
    // SAFETY: the fake checks the address, and keeps freed memory mapped.
    let freed = block.map(|block| unsafe { hip.host_free(HostPtr(block)) });
    freed.unwrap_or(Ok(()))
}
