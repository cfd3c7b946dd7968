//! Memory pools.

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::records::{AccessDesc, MemLocation, ON_DEVICE, PINNED, PoolProps};
use ginproof_seams::hip::{Access, HandleType, Hip, HipError, Pool, PoolProperties};

use super::arguments::{INVALID, In, NewBlock, On, Out, PoolHandle, Void, require, variant};
use super::macros::{entry_points, recorded_entry_points};
use super::vmm::handle_type;

/// Of `hipMemPoolAttr`. The first three are the `int` switches for reuse.
const RELEASE_THRESHOLD: u32 = 4;
const RESERVED: u32 = 5;
const MOST_RESERVED: u32 = 6;
const USED: u32 = 7;
const MOST_USED: u32 = 8;

pub mod of_the_seam {
    use super::*;

    entry_points!(
        fn hipMemPoolCreate(hip: &FakeHip, pool: Out<u64>, record: In<PoolProps>) {
            let record = record.get()?;
            require(record.kind == PINNED && record.location.kind == ON_DEVICE)?;
            let properties = PoolProperties::new(
                record.location.id,
                // HIP doesn't check this, and programs leave it unset.
                handle_type(record.handle_types).unwrap_or(HandleType::None),
                record.max_size,
            );
            pool.set(|| Ok(hip.pool_create(properties)?.0))
        }

        fn hipMemPoolDestroy(hip: &FakeHip, pool: u64) {
            hip.pool_destroy(Pool(pool))
        }

        fn hipMallocFromPoolAsync(hip: &FakeHip, block: NewBlock, bytes: usize, pool: u64, on: On) {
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
}

recorded_entry_points!(
    fn hipMallocAsync(hip: &FakeHip, block: NewBlock, bytes: usize, on: On) {
        block.set(|| Ok(hip.allocate_on(on.stream(), bytes)?.0))
    }

    fn hipDeviceGetDefaultMemPool(hip: &FakeHip, pool: Out<PoolHandle>, device: i32) {
        pool.set(|| Ok(PoolHandle(hip.default_pool(device)?.0)))
    }

    fn hipDeviceGetMemPool(hip: &FakeHip, pool: Out<PoolHandle>, device: i32) {
        pool.set(|| Ok(PoolHandle(hip.current_pool(device).map_err(|_| INVALID)?.0)))
    }

    fn hipDeviceSetMemPool(hip: &FakeHip, device: i32, pool: PoolHandle) {
        hip.set_current_pool(device, Pool(pool.0))
    }

    fn hipMemPoolTrimTo(hip: &FakeHip, pool: PoolHandle, kept: usize) {
        hip.with_pool(Pool(pool.0), |it| it.cached = it.cached.min(kept))
    }

    fn hipMemPoolSetAttribute(hip: &FakeHip, pool: PoolHandle, attribute: u32, value: In<Void>) {
        let is_zero = || require(value.cast::<u64>().get()? == 0);
        hip.with_pool(Pool(pool.0), |pool| match attribute {
            1..=3 => value
                .cast()
                .get()
                .map(|on: i32| pool.reuse[attribute as usize - 1] = (on != 0).into()),
            RELEASE_THRESHOLD => value
                .cast()
                .get()
                .map(|bytes| pool.release_threshold = bytes),
            MOST_RESERVED => is_zero().map(|()| pool.most_reserved = 0),
            MOST_USED => is_zero().map(|()| pool.most_used = 0),
            _ => Err(INVALID),
        })?
    }

    fn hipMemPoolGetAttribute(hip: &FakeHip, pool: PoolHandle, attribute: u32, value: Out<Void>) {
        let pool = hip.with_pool(Pool(pool.0), |it| it.clone())?;
        let bytes = match attribute {
            1..=3 => return value.cast().set(|| Ok(pool.reuse[attribute as usize - 1])),
            RELEASE_THRESHOLD => pool.release_threshold,
            RESERVED => pool.used() + pool.cached,
            MOST_RESERVED => pool.most_reserved,
            USED => pool.used(),
            MOST_USED => pool.most_used,
            _ => return Err(INVALID),
        };
        value.cast().set(|| Ok(bytes))
    }

    fn hipMemPoolSetAccess(hip: &FakeHip, pool: PoolHandle, grants: In<AccessDesc>, count: usize) {
        require(pool.0 != 0 && grants.address() != 0)?;
        if count > hip.devices().len() {
            return Err(HipError::INVALID_DEVICE);
        }
        grants
            .all(count)?
            .into_iter()
            .try_for_each(|AccessDesc { location, flags }| {
                require(location.kind == ON_DEVICE)?;
                let access = variant!(flags, Access: None | Read | ReadWrite)?;
                if hip.with_device(location.id, |_| access == Access::None)? {
                    return Err(HipError::INVALID_DEVICE);
                }
                hip.with_pool(Pool(pool.0), |it| _ = it.access.insert(location.id, access))
            })
    }

    fn hipMemPoolGetAccess(
        hip: &FakeHip,
        flags: Out<u32>,
        pool: PoolHandle,
        location: In<MemLocation>,
    ) {
        let MemLocation { kind, id } = location.get()?;
        require(kind == ON_DEVICE && hip.with_device(id, |_| ()).is_ok())?;
        let access = hip.with_pool(Pool(pool.0), |it| match it.properties.device == id {
            true => Access::ReadWrite,
            false => it.access.get(&id).copied().unwrap_or(Access::None),
        });
        flags.set(|| Ok(access? as u32))
    }
);
