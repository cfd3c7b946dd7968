//! The allocators behind the allocator seam, with the proxy on top.

use std::sync::Arc;

use ginproof_proxy::Proxy;
use ginproof_seams::gin::{Config, Gin};
use ginproof_suites::proxy::prelude::put;
use ginproof_suites::proxy::{Feature, PEER, ProxyRig, Subject};

use crate::support::*;

struct OnRealAllocators(Allocators);

impl Subject for OnRealAllocators {
    fn has(&self, feature: Feature) -> bool {
        feature != Feature::GdrCopy
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        Box::new(Proxy::start(rig.nic(), self.0.host()))
    }
}

fn under_the_proxy(rig: &Rig, version: u32, cumem: u8) -> Allocators {
    set_version(rig, version);
    rig.set_param("NCCL_CUMEM_ENABLE", cumem);
    let process = rig.allocators();
    rig.set_subject(Arc::new(OnRealAllocators(process.clone())));
    process
}

#[rstest]
#[case(ROCM_6_4, 0)]
#[case(ROCM_7_0, 1)]
#[case(ROCM_7_12, 0)]
#[case(ROCM_7_12, 1)]
fn the_proxy_runs_on_them(rig: Rig, #[case] version: u32, #[case] cumem: u8) {
    let process = under_the_proxy(&rig, version, cumem);
    let mut ctx = rig.context(Config::default().signals(2).counters(2));
    assert!(process.usage(0).blocks > 0);
    let [request] = ctx.issue(PEER, [put(8)]);
    rig.nic().complete(request);
    ctx.tick();
    assert_eq!(ctx.gpu().consumed(PEER), 1);
    assert_eq!((ctx.close(), process.usage(0)), (Ok(()), usage(0, 0)));
}

#[rstest]
fn a_context_that_fails_on_them_leaves_nothing_behind(#[values(0, 1)] cumem: u8) {
    sweep(|rig| {
        under_the_proxy(rig, ROCM_7_12, cumem);
        let comm = rig.connect();
        rig.armed(|| comm.create(Config::default())).map(drop)
    })
    .assert_clean();
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn the_seams_device_memory_is_zeroed(rig: Rig) {
    let allocator = rig.allocators().host().allocator;
    let block = allocator.device(8).unwrap();
    assert_eq!(rig.read_device(block, 8), [0; 8]);
    // SAFETY: the block is ours.
    unsafe { allocator.free_device(block) }.unwrap();
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a_free_that_failed_can_be_made_again_and_one_that_worked_cannot(rig: Rig) {
    let allocator = rig.vmm_allocators().host().allocator;
    let block = allocator.device(8).unwrap();
    let _stuck = rig.on::<calls::MemUnmap>().once().fail(BROKEN);
    let free = || {
        // SAFETY: the block is ours until a free succeeds, and the next is refused.
        let freed = unsafe { allocator.free_device(block) };
        (freed, rig.ledger().live().len())
    };
    assert_eq!(
        [free(), free(), free()],
        [
            (Err(Status::Hip), 3),
            (Ok(()), 0),
            (Err(Status::Internal), 0)
        ]
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn there_is_no_gdrcopy_and_no_empty_block(rig: Rig) {
    let (process, allocator) = (rig.allocators(), rig.allocators().host().allocator);
    assert_eq!(
        (allocator.has_gdrcopy(), allocator.gdr(8)),
        (false, Err(Status::InvalidUsage))
    );
    let pinned = process.pinned(8).unwrap();
    // SAFETY: the call is refused.
    let freed = unsafe { allocator.free_gdr(pinned.start().unwrap()) };
    assert_eq!(freed, Err(Status::InvalidUsage));
    assert_eq!(allocator.heap(0), Err(Status::InvalidArgument));
    assert_eq!(
        rig.take_logs().warnings().last(),
        Some(&"0 bytes were asked for")
    );
}
