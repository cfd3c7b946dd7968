//! Rings that hold more descriptors than the plugin takes at once.

use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::rig;

const RING_SLOTS: &str = "GINPROOF_RING_SLOTS";
const QUEUE_SIZE: &str = "NCCL_GIN_PROXY_QUEUE_SIZE";

fn slots(rig: &Rig) -> u32 {
    rig.context(rig.config()).gpu().published().queue_size
}

#[rstest]
fn by_default_a_kernel_has_256_slots_and_the_plugin_its_32_requests(rig: Rig) {
    let mut ctx = rig.context(rig.config().counters(1));
    (0..256).for_each(|_| ctx.gpu().post(PEER, put(8).counter(0)));
    assert!(!ctx.gpu().try_post(PEER, put(8)));
    for _ in 0..8 {
        assert_eq!([ctx.tick().len(), ctx.tick().len()], [32, 0]);
        rig.nic().complete_all();
    }
    ctx.tick();
    assert_eq!((ctx.gpu().consumed(PEER), ctx.gpu().counter(0)), (256, 256));
}

#[rstest]
#[case(3, 256)]
#[case(8, 256)]
#[case(16, 512)]
fn the_default_is_never_below_the_plugins_queue(
    rig: Rig,
    #[case] max_recvs: i32,
    #[case] expected: u32,
) {
    rig.nic().configure(|nic| nic.max_recvs = max_recvs);
    assert_eq!(slots(&rig), expected);
}

/// 16 MiB hold 512 rings of 256 slots.
#[rstest]
#[case(1, 512, 256)]
#[case(1, 513, 128)]
#[case(4, 128, 256)]
#[case(4, 129, 128)]
#[case(2, 1024, 64)]
#[case(3, 683, 32)]
#[case(2, 2049, 32)]
fn rings_are_deepened_only_within_the_budget(
    rig: Rig,
    #[case] contexts: i32,
    #[case] ranks: u32,
    #[case] expected: u32,
) {
    let comm = rig.try_connect(ranks).unwrap();
    let ctx = comm.create(rig.config().contexts(contexts)).unwrap();
    assert_eq!(ctx.gpu().published().queue_size, expected);
}

#[rstest]
#[case("8", 8)]
#[case("32", 32)]
#[case("24", 32)]
#[case("0", 32)]
#[case("-1", 256)]
#[case("", 256)]
fn a_queue_size_that_is_set_gives_the_depth_that_nccl_has(
    rig: Rig,
    #[case] size: &str,
    #[case] expected: u32,
) {
    rig.set_param(QUEUE_SIZE, size);
    assert_eq!(slots(&rig), expected);
}

#[rstest]
fn slots_that_are_asked_for_may_pass_the_budget(rig: Rig) {
    rig.set_param(RING_SLOTS, 256);
    let ctx = rig.try_connect(513).unwrap().create(rig.config()).unwrap();
    assert_eq!(ctx.gpu().published().queue_size, 256);
}

#[rstest]
fn a_deep_ring_gives_the_plugin_no_more_than_its_queue(rig: Rig) {
    rig.set_param(QUEUE_SIZE, 4);
    rig.set_param(RING_SLOTS, 16);
    let (buffer, mut ctx) = (rig.device_buffer("buf", 320), rig.context(rig.config()));
    let window = ctx.connection().register(&buffer).unwrap();
    let value = |n: u64| put_inline(8, n + 1).to(window.handle(), 8 * n);
    let mut values = (0..40).peekable();
    for round in 0..10 {
        while values
            .next_if(|&n| ctx.gpu().try_post(PEER, value(n)))
            .is_some()
        {}
        assert!(ctx.gpu().produced(PEER) >= 16);
        assert_eq!([ctx.tick().len(), ctx.tick().len()], [4, 0]);
        assert_eq!(ctx.gpu().consumed(PEER), 4 * round);
        rig.nic().complete_all();
    }
    ctx.settle().unwrap();
    let sent = Vec::from_iter((1..=40).flat_map(u64::to_le_bytes));
    assert_eq!(buffer.read(), sent);
}

#[rstest]
#[case(-1, 256)]
#[case(0, 32)]
#[case(32, 32)]
#[case(64, 64)]
#[case(1024, 1024)]
#[case(16, 32)]
#[case(48, 32)]
#[case(-64, 32)]
fn only_a_power_of_two_from_the_queue_size_up_is_obeyed(
    rig: Rig,
    #[case] asked: i64,
    #[case] expected: u32,
) {
    rig.nic().configure(|nic| nic.max_recvs = 1);
    rig.set_param(RING_SLOTS, asked);
    assert_eq!(slots(&rig), expected);
}
