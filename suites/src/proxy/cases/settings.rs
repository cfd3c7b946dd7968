//! The queue size, the poll batch, and how parameters are read.

use ginproof_suites::proxy::prelude::*;

const QUEUE_SIZE: &str = "NCCL_GIN_PROXY_QUEUE_SIZE";
const POLL_BATCH: &str = "NCCL_GIN_PROXY_POLL_BATCH";

fn queue_size(rig: &Rig, max_recvs: i32) -> u32 {
    rig.use_nccl_depth();
    rig.nic().configure(|nic| nic.max_recvs = max_recvs);
    rig.context(rig.config()).gpu().published().queue_size
}

/// How many of 40 waiting descriptors one tick takes.
fn first_batch(rig: &Rig) -> usize {
    rig.needs(Feature::Batching);
    rig.nic().configure(|nic| nic.max_recvs = 2);
    let mut ctx = rig.context(rig.config());
    (0..40).for_each(|_| ctx.gpu().post(PEER, put(8)));
    ctx.tick().len()
}

cases!(
    #[rules(P6)]
    fn the_queue_holds_32_requests_for_each_receive(rig: &Rig, #[values(1, 2, 8)] max_recvs: i32) {
        assert_eq!(queue_size(rig, max_recvs), 32 * max_recvs as u32);
    }

    #[rules(P6)]
    fn a_power_of_two_within_the_limit_is_obeyed(rig: &Rig, #[values(1, 16, 64)] size: u32) {
        rig.set_param(QUEUE_SIZE, size);
        assert_eq!(queue_size(rig, 2), size);
    }

    #[rules(P6)]
    fn any_other_queue_size_gives_the_default(rig: &Rig, #[values(-8, -1, 0, 24, 128)] size: i64) {
        rig.set_param(QUEUE_SIZE, size);
        assert_eq!(queue_size(rig, 2), 64);
    }

    #[rules(G4)]
    fn a_limit_that_is_no_power_of_two_is_rounded_down(rig: &Rig) {
        assert_eq!(queue_size(rig, 3), 64);
    }

    #[rules(G4)]
    fn a_plugin_that_allows_no_request_is_refused(rig: &Rig) {
        rig.nic().configure(|nic| nic.max_recvs = 0);
        let comm = rig.connect();
        assert!(
            comm.comm().create_context(&rig.config()).is_err(),
            "a queue of 0 was accepted"
        );
    }

    #[rules(P7)]
    fn numbers_are_read_as_c_reads_them(
        rig: &Rig,
        #[values(("0x10", 16), ("010", 8), (" 8", 8), ("8k", 8), ("+4", 4), ("", 32))] read: (
            &str,
            u32,
        ),
    ) {
        rig.set_param(QUEUE_SIZE, read.0);
        assert_eq!(queue_size(rig, 1), read.1);
    }

    #[rules(P10)]
    fn a_tick_takes_32_descriptors_by_default(rig: &Rig) {
        assert_eq!(first_batch(rig), 32);
    }

    #[rules(P10)]
    fn a_tick_takes_the_poll_batch_and_at_least_one(
        rig: &Rig,
        #[values((5, 5), (1, 1), (0, 1), (-3, 1))] batch: (i64, usize),
    ) {
        rig.set_param(POLL_BATCH, batch.0);
        assert_eq!(first_batch(rig), batch.1);
    }

    #[rules(G5)]
    fn a_huge_poll_batch_takes_all_that_is_there(rig: &Rig) {
        rig.set_param(POLL_BATCH, 2_147_483_648_i64);
        assert_eq!(first_batch(rig), 40);
    }
);
