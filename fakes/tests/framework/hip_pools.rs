//! A device's own pools, and what a pool counts.

use ginproof_seams::hip::*;

use crate::hip_blocks::INVALID;
use crate::hip_work::cleanly;

#[test]
fn the_default_pool_is_the_runtimes_and_serves_until_another_is_chosen() {
    cleanly(|_, hip| {
        hip.set_device_count(2);
        let default = hip.default_pool(0).unwrap();
        let own = hip
            .pool_create(PoolProperties::new(0, HandleType::None, 0))
            .unwrap();
        assert_eq!(hip.pool_destroy(default), INVALID);
        assert_eq!(hip.default_pool(2), Err(HipError::INVALID_DEVICE));
        assert_eq!(hip.set_current_pool(1, own), Err(HipError::INVALID_DEVICE));
        assert_eq!(hip.set_current_pool(2, own), INVALID);
        hip.set_current_pool(0, own).unwrap();
        hip.allocate_on(Stream::NULL, 8).unwrap();
        let used = [default, own].map(|pool| hip.with_pool(pool, |it| it.used()));
        assert_eq!(used, [Ok(0), Ok(8)]);
        hip.pool_destroy(own).unwrap();
        assert_eq!(hip.current_pool(0), Ok(default));
    });
}

#[test]
fn a_pool_keeps_freed_bytes_up_to_its_threshold_once_the_host_waits() {
    cleanly(|_, hip| {
        let pool = hip.default_pool(0).unwrap();
        let counts = || hip.with_pool(pool, |it| [it.used(), it.cached, it.most_used]);
        hip.with_pool(pool, |it| it.release_threshold = 30).unwrap();
        let block = hip.allocate_on(Stream::NULL, 100).unwrap();
        hip.free_async(block, Stream::NULL).unwrap();
        assert_eq!(counts(), Ok([0, 100, 100]));
        hip.stream_synchronize(Stream::NULL).unwrap();
        assert_eq!(counts(), Ok([0, 30, 100]));
        hip.allocate_on(Stream::NULL, 10).unwrap();
        assert_eq!(counts(), Ok([10, 20, 100]));
    });
}

#[test]
fn a_plain_block_can_be_freed_on_a_stream() {
    cleanly(|_, hip| {
        hip.free_async(hip.malloc(8).unwrap(), Stream::NULL)
            .unwrap();
        assert_eq!(hip.used_memory(0), 0);
    });
}
