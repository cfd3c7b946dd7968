//! What only our shadow pool promises.

use ginproof_memory::ShadowPool;

use crate::support::*;

const NULL: Stream = Stream::NULL;

fn pool_on(rig: &Rig, has_pools: bool) -> ShadowPool {
    rig.hip()
        .configure_devices(|device| device.pools = has_pools);
    ShadowPool::new(&rig.allocators())
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
#[case("", 1 << 30)]
#[case("65536", 65_536)]
#[case("-1", 0)]
fn h1_the_parameter_limits_the_pool(rig: Rig, #[case] value: &str, #[case] limit: usize) {
    rig.set_param("NCCL_SHADOW_MEMPOOL_MAX_SIZE", value);
    pool_on(&rig, true).alloc(8, NULL).unwrap();
    assert_eq!(
        rig.journal().of::<calls::PoolCreate>()[0]
            .properties
            .max_bytes,
        limit
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn h1_a_device_without_pools_gets_malloc_and_free(rig: Rig) {
    let mut pool = pool_on(&rig, false);
    let (_, calls) = rig.record(|| {
        pool.alloc(8, NULL).unwrap();
        let large = pool.alloc(30_000, NULL).unwrap();
        pool.free(large, NULL).and(pool.clear(NULL)).unwrap();
    });
    insta::allow_duplicates! {
        assert_snapshot!(calls.only(&["hip."]), @"
        hip.get_device() -> 0
        hip.device_attribute(MemoryPools, 0) -> 0
        hip.malloc(512) -> dev#0
        hip.memset_async(dev#0, 0, 512, null)
        hip.malloc(30000) -> dev#1
        hip.memset_async(dev#1, 0, 30000, null)
        hip.free(dev#1)
        hip.free(dev#0)
        hip.stream_synchronize(null)
        ");
    }
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn h6_teardown_goes_on_after_a_failure_and_leaves_the_pool_as_new(rig: Rig) {
    let mut pool = pool_on(&rig, true);
    let old = [8, 16, 30_000].map(|size| pool.alloc(size, NULL).unwrap());
    let _stuck = rig.on::<calls::FreeAsync>().once().fail(BROKEN);
    assert_eq!(
        (status(pool.clear(NULL)), rig.ledger().live().len()),
        (Err(Status::Hip), 1)
    );
    assert_eq!(status(pool.host_copy(old[0])), Err(Status::Internal));
    assert_ne!(pool.alloc(8, NULL).unwrap(), old[0].offset(8));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a3_teardown_calls_no_runtime_once_the_process_is_ending(rig: Rig) {
    let mut pool = ShadowPool::new(&exiting_allocators(&rig));
    pool.alloc(8, NULL).unwrap();
    expect_leaks(&rig, &["pool#0", "dev#0"]);
    assert!(
        rig.record(|| drop(pool))
            .1
            .only(&["hip."])
            .names()
            .is_empty()
    );
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_failed_allocation_changes_nothing(
    version: u32,
    #[values(true, false)] has_pools: bool,
    #[values(8, 30_000)] size: usize,
) {
    let report = sweep_on(version, |rig| {
        // The runtime's pool is set up once, and then stays.
        let live = |_: &_| {
            rig.ledger()
                .live()
                .iter()
                .filter(|name| *name != "pool#0")
                .count()
        };
        attempt(rig, &mut pool_on(rig, has_pools), live, |pool| {
            pool.alloc(size, NULL)
        })
        .1
    });
    assert!(absorbed(report).is_empty());
}

#[rstest(version => [ROCM_7_11, ROCM_7_12])]
fn a_failed_free_or_teardown_is_reported(version: u32, #[values(true, false)] has_pools: bool) {
    let report = sweep_on(version, |rig| {
        let mut pool = pool_on(rig, has_pools);
        let objects = [8, 16, 30_000, 30_000].map(|size| pool.alloc(size, NULL).unwrap());
        rig.armed(|| pool.free(objects[3], NULL).and(pool.clear(NULL)))
    });
    assert!(absorbed(report).is_empty());
}
