//! Rings that hold more descriptors than the plugin takes at once.

use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::rig;

const RING_SLOTS: &str = "GINPROOF_RING_SLOTS";

#[rstest]
fn a_deep_ring_gives_the_plugin_no_more_than_its_queue(rig: Rig) {
    rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", 4);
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
#[case(-1, 32)]
#[case(32, 32)]
#[case(256, 256)]
#[case(16, 32)]
#[case(48, 32)]
#[case(-64, 32)]
fn only_a_power_of_two_from_the_queue_size_up_is_obeyed(
    rig: Rig,
    #[case] asked: i64,
    #[case] slots: u32,
) {
    rig.nic().configure(|nic| nic.max_recvs = 1);
    rig.set_param(RING_SLOTS, asked);
    assert_eq!(
        rig.context(rig.config()).gpu().published().queue_size,
        slots
    );
}
