//! What our proxy acquires and releases, call by call.

use ginproof_fakes::Show;
use ginproof_fakes::allocator::StoreFence;
use ginproof_fakes::gpu::Gpu;
use ginproof_fakes::hip::ExportDmaBuf;
use ginproof_fakes::os::FakeOs;
use ginproof_fakes::rma::{Deregister, Register, RegisterDmaBuf};
use ginproof_seams::hip::Vendor;
use ginproof_suites::proxy::prelude::*;
use insta::assert_snapshot;
use rstest::rstest;

use crate::rig;

/// P4, P8, G3, G11.
#[rstest]
fn a_context_from_create_to_destroy(rig: Rig) {
    let comm = rig.connect();
    let config = Config::default().contexts(2).signals(5).counters(7);
    let (_, calls) = rig.record(|| comm.create(config).unwrap().close().unwrap());
    assert_snapshot!(calls, @r"
    rma.coll_properties(coll#0) -> []
    rma.create_context(coll#0, 2 contexts, Stride(1)) -> ctx#0
    alloc.has_gdrcopy() -> false
    alloc.pinned(8304) -> pin#0
    alloc.device(80) -> dev#0
    hip.runtime() -> Hip 71260540
    os.page_size() -> 4096
    hip.export_dmabuf(dev#0, 4096) -> fd#0
    rma.register_dmabuf(coll#0, dev#0, 80, fd#0, 4096, FORCE_SO NEVER_RESET) -> mr#0
    os.close(fd#0)
    alloc.device(80) -> dev#1
    alloc.pinned(98304) -> pin#1
    alloc.pinned(8204) -> pin#2
    alloc.heap(6144) -> heap#0
    rma.register(coll#0, heap#0, 6144) -> mr#1
    alloc.device(24) -> dev#2
    alloc.device(12) -> dev#3
    alloc.device(12) -> dev#4
    alloc.pinned(98304) -> pin#3
    alloc.pinned(8204) -> pin#4
    alloc.heap(6144) -> heap#1
    rma.register(coll#0, heap#1, 6144) -> mr#2
    alloc.device(24) -> dev#5
    alloc.device(12) -> dev#6
    alloc.device(12) -> dev#7
    alloc.device(160) -> dev#8
    alloc.upload(dev#8, [160])
    rma.destroy_context(ctx#0)
    rma.deregister(coll#0, mr#0)
    alloc.free_device(dev#0)
    rma.deregister(coll#0, mr#1)
    alloc.free_heap(heap#0)
    rma.deregister(coll#0, mr#2)
    alloc.free_heap(heap#1)
    alloc.free_pinned(pin#0)
    alloc.free_device(dev#1)
    alloc.free_pinned(pin#1)
    alloc.free_pinned(pin#2)
    alloc.free_device(dev#2)
    alloc.free_device(dev#3)
    alloc.free_device(dev#4)
    alloc.free_pinned(pin#3)
    alloc.free_pinned(pin#4)
    alloc.free_device(dev#5)
    alloc.free_device(dev#6)
    alloc.free_device(dev#7)
    alloc.free_device(dev#8)
    ");
}

/// P4, P5.
#[rstest]
fn gdrcopy_holds_the_counters_and_credits_but_not_the_rings(rig: Rig) {
    rig.allocator().set_gdrcopy(true);
    drop(rig.context(Config::default().counters(7).layout(1)));
    assert_snapshot!(rig.journal().only(&["alloc."]), @r"
    alloc.has_gdrcopy() -> true
    alloc.gdr(56) -> gdr#0
    alloc.pinned(98304) -> pin#0
    alloc.gdr(12) -> gdr#1
    alloc.heap(6144) -> heap#0
    alloc.device(24) -> dev#0
    alloc.device(12) -> dev#1
    alloc.device(12) -> dev#2
    alloc.device(48) -> dev#3
    alloc.upload(dev#3, [48])
    alloc.free_heap(heap#0)
    alloc.free_gdr(gdr#0)
    alloc.free_pinned(pin#0)
    alloc.free_gdr(gdr#1)
    alloc.free_device(dev#0)
    alloc.free_device(dev#1)
    alloc.free_device(dev#2)
    alloc.free_device(dev#3)
    ");
}

/// P9.
#[rstest]
fn a_counter_and_a_credit_in_gdrcopy_memory_are_each_stored_between_fences(rig: Rig) {
    rig.allocator().set_gdrcopy(true);
    let mut ctx = rig.context(Config::default().counters(1));
    let gpu = Gpu::attach(&rig, ctx.device_handle().contexts, 3, 0);
    let (seen, at_fences) = std::sync::mpsc::channel();
    let _fences = rig.on::<StoreFence>().with(move |call, next| {
        seen.send((gpu.counter(0), gpu.consumed(PEER))).unwrap();
        next(call)
    });
    ctx.issue(PEER, [put(8).counter(0)]);
    ctx.settle().unwrap();
    assert_eq!(
        at_fences.try_iter().collect::<Vec<_>>(),
        [(0, 0), (1, 0), (1, 0), (1, 1)]
    );
}

/// P9: a store across the bus, and its fences, would slow every tick that waits for the NIC.
#[rstest]
fn a_credit_that_has_not_changed_is_not_stored_again(rig: Rig) {
    rig.allocator().set_gdrcopy(true);
    let mut ctx = rig.context(Config::default());
    ctx.issue(PEER, [put(8)]);
    let (_, calls) = rig.record(|| ctx.tick());
    assert_eq!(calls.names(), ["rma.test", "rma.progress"]);
}

/// P4.
#[rstest]
fn pinned_words_that_kernels_poll_have_a_spare_page_on_each_side(rig: Rig) {
    let comm = rig.connect();
    let (ctx, calls) = rig.record(|| comm.create(Config::default().counters(1)).unwrap());
    assert_snapshot!(calls.only(&["alloc.pinned"]), @r"
    alloc.pinned(8200) -> pin#0
    alloc.pinned(98304) -> pin#1
    alloc.pinned(8204) -> pin#2
    ");
    let published = ctx.gpu().published();
    let places = [published.counters, published.consumed].map(|word| word.show(rig.ledger()));
    assert_eq!(places, ["pin#0+4096", "pin#2+4096"]);
}

/// P9.
#[rstest]
fn pinned_memory_is_spared_the_fences(rig: Rig) {
    let _never = rig.on::<StoreFence>().never();
    let mut ctx = rig.context(Config::default().counters(1));
    ctx.issue(PEER, [put(8).counter(0)]);
    ctx.settle().unwrap();
    assert_eq!((ctx.gpu().counter(0), ctx.gpu().consumed(PEER)), (1, 1));
}

/// P3.
#[rstest]
#[case(Vendor::Hip, 69_999_999, true, false)]
#[case(Vendor::Hip, 70_000_000, true, true)]
#[case(Vendor::Hip, 70_000_000, false, false)]
#[case(Vendor::Cuda, 13_000, true, true)]
#[case(Vendor::Cuda, 13_000, false, false)]
fn only_a_runtime_with_the_export_is_asked_for_it(
    rig: Rig,
    #[case] vendor: Vendor,
    #[case] version: u32,
    #[case] has_entry_point: bool,
    #[case] exports: bool,
) {
    rig.hip().configure(|it| {
        (it.vendor, it.version, it.dmabuf_export) = (vendor, version, has_entry_point)
    });
    let buffer = rig.device_buffer("buf", 4096);
    rig.connect().register(&buffer).unwrap();
    assert_eq!(
        rig.journal().of::<RegisterDmaBuf>().len(),
        usize::from(exports)
    );
}

/// P3.
#[rstest]
fn the_export_is_rounded_to_the_systems_own_pages(rig: Rig) {
    rig.fake::<FakeOs>().set_page_size(65_536);
    let buffer = rig.device_buffer("buf", 4097);
    rig.connect().register(&buffer).unwrap();
    assert_eq!(rig.journal().of::<ExportDmaBuf>()[0].bytes, 65_536);
}

#[rstest]
fn a_null_handle_is_not_passed_back_to_the_plugin(rig: Rig) {
    let (comm, buffer) = (rig.connect(), rig.host_buffer("buf", 4096));
    let _null = rig.on::<Register>().returns(Ok(Mr::NULL));
    let _never = rig.on::<Deregister>().never();
    assert_eq!(comm.register(&buffer).unwrap().close(), Ok(()));
}

#[rstest]
fn a_connection_stays_open_for_what_was_made_on_it(rig: Rig) {
    let proxy = rig.start();
    let listener = proxy.listen(0).unwrap();
    let comm = listener.connect(&[listener.address()], 0, None).unwrap();
    let context = comm.create_context(&Config::default()).unwrap();
    assert_eq!(rig.record(|| comm.close().unwrap()).1.names(), [""; 0]);
    assert_eq!(
        rig.record(|| drop(context)).1.names().last(),
        Some(&"rma.close_coll")
    );
}

/// P7.
#[rstest]
fn parameters_are_read_once_at_the_start(rig: Rig) {
    drop(rig.context(Config::default().signals(1)));
    assert_snapshot!(rig.journal().only(&["params."]), @r#"
    params.get("NCCL_GIN_PROXY_QUEUE_SIZE") -> none
    params.get("GINPROOF_RING_SLOTS") -> none
    params.get("NCCL_GIN_PROXY_POLL_BATCH") -> none
    params.get("NCCL_DMABUF_ENABLE") -> none
    params.get("NCCL_IB_DATA_DIRECT") -> none
    "#);
}
