//! Every warning and INFO line of our proxy, but for those of its settings.

use ginproof_fakes::allocator::{FreeHeap, FreePinned};
use ginproof_fakes::hip::ExportDmaBuf;
use ginproof_fakes::os::Close;
use ginproof_fakes::rma::{DestroyContext, Put, RegisterDmaBuf, Test};
use ginproof_fakes::{Run, sweep_with};
use ginproof_seams::PointerType;
use ginproof_seams::hip::HipError;
use ginproof_suites::proxy::prelude::*;
use insta::assert_snapshot;
use rstest::rstest;

use crate::rig;

/// A rig on which a context logs nothing unless something is wrong.
#[rstest::fixture]
fn quiet(rig: Rig) -> Rig {
    rig.allocator().set_gdrcopy(true);
    rig
}

#[rstest]
fn a_healthy_run_says_nothing(#[from(quiet)] rig: Rig) {
    rig.context(Config::default().signals(1).counters(1))
        .issue(PEER, [put(8).counter(0)]);
    assert_snapshot!(rig.take_logs(), @"");
}

/// P4.
#[rstest]
fn the_lack_of_gdrcopy_is_mentioned_once(rig: Rig) {
    drop(rig.context(Config::default().contexts(2).counters(1)));
    assert_snapshot!(rig.take_logs(), @r"
    INFO no GDRCopy: counters and consumed indices are in pinned host memory
    ");
}

/// P3.
#[rstest]
fn each_setback_of_a_dmabuf_is_logged(rig: Rig) {
    let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", 4096));
    let _refuse = rig.on::<RegisterDmaBuf>().fail(Status::Remote);
    let _no_close = rig.on::<Close>().once().fail(Status::System);
    let _no_export = rig
        .on::<ExportDmaBuf>()
        .nth(2)
        .fail(HipError::OUT_OF_MEMORY);
    assert!(comm.register(&buffer).is_ok());
    assert!(comm.register(&buffer).is_err());
    assert_snapshot!(rig.take_logs(), @r"
    WARN could not close a DMA-BUF: system error
    INFO the plugin refused a DMA-BUF (remote error); trying again
    INFO no DMA-BUF with the Default mapping: HIP error 2
    INFO the plugin refused a DMA-BUF (remote error); trying again
    WARN could not register a DMA-BUF: remote error
    ");
}

#[rstest]
fn bad_arguments_are_named(#[from(quiet)] rig: Rig) {
    let (comm, buffer) = (rig.connect(), rig.device_buffer("buf", 4096));
    assert!(
        comm.comm()
            .register(buffer.region_as(PointerType(4)), MrFlags::NONE)
            .is_err()
    );
    for config in [Config::default().layout(0), Config::default().signals(-1)] {
        assert!(comm.create(config).is_err());
    }
    for max_recvs in [-1, 1 << 24] {
        rig.nic().configure(|nic| nic.max_recvs = max_recvs);
        assert!(rig.connect().create(Config::default()).is_err());
    }
    assert!(
        rig.start()
            .listen(0)
            .unwrap()
            .connect(&[], 0, None)
            .is_err()
    );
    assert_snapshot!(rig.take_logs(), @r"
    WARN pointer type 4 is neither host nor device memory
    WARN backend version 0 is not a known GPU context layout (1 to 3)
    WARN -1 signals were asked for; the range is 0 to 16777216
    WARN the plugin's maxRecvs is -1, so no request could be in flight
    WARN the rings would have 1610612736 slots in all; the limit is 536870912
    WARN rank 0 is not one of 0 ranks
    ");
}

/// P13, G12.
#[rstest]
fn a_failed_descriptor_is_named_once_with_its_ring(#[from(quiet)] rig: Rig) {
    rig.nic()
        .configure(|nic| (nic.optional_calls.get, nic.optional_calls.flush) = (false, false));
    let _no_put = rig.on::<Put>().fail(Status::Remote);
    let _no_test = rig.on::<Test>().fail(Status::Timeout);
    let (signal, inline) = (|id| put(8).signal_inc(id), put_inline(9, 0));
    for gfd in [
        put(8).counter(7),
        signal(5),
        inline,
        get(8),
        flush(),
        put(8),
        signal(4),
    ] {
        let mut ctx = rig.context(Config::default().contexts(2).signals(5).counters(7));
        ctx.gpus()[1].post(PEER, gfd);
        assert!([ctx.progress(), ctx.progress(), ctx.progress()][2].is_err());
    }
    assert_snapshot!(rig.take_logs(), @r"
    WARN context 1, peer 2: counter id 7 is past the context's 7 counters
    WARN context 1, peer 2: signal id 5 is past the context's 5 signals
    WARN context 1, peer 2: inline size 9 is above 8 bytes
    WARN context 1, peer 2: the plugin has no iget
    WARN context 1, peer 2: the plugin has no iflush
    WARN context 1, peer 2: could not submit a request: remote error
    WARN context 1, peer 2: could not test a request: timeout
    ");
}

/// P8.
#[rstest]
fn every_failure_of_a_teardown_is_logged(#[from(quiet)] rig: Rig) {
    let ctx = rig.context(Config::default());
    let _no_destroy = rig.on::<DestroyContext>().fail(Status::Remote);
    let _no_heap = rig.on::<FreeHeap>().fail(Status::System);
    let _no_pinned = rig.on::<FreePinned>().fail(Status::Hip);
    drop(ctx);
    assert_snapshot!(rig.take_logs(), @r"
    WARN could not free host memory: system error
    WARN could not free pinned memory: GPU runtime error
    WARN could not destroy the plugin's context: remote error
    ");
}

#[rstest]
fn a_deliberate_leak_is_announced(#[from(quiet)] rig: Rig) {
    let mut ctx = rig.context(Config::default());
    ctx.issue(PEER, [put(8)]);
    let _no_destroy = rig.on::<DestroyContext>().fail(Status::Remote);
    assert!(ctx.close().is_err());
    assert_snapshot!(rig.take_logs(), @r"
    WARN leaking the signals and the staging, which the NIC may still use
    WARN could not destroy the plugin's context: remote error
    ");
}

#[test]
fn each_call_that_fails_is_named_by_what_it_was_for() {
    let mut warnings = std::collections::BTreeSet::new();
    let mut scenario = |rig: &Rig| {
        rig.allocator().set_gdrcopy(true);
        let outcome = rig.try_connect(RANKS).and_then(|comm| {
            let ctx = comm.create(Config::default())?;
            ctx.last_error()?;
            ctx.close().and(comm.close())
        });
        warnings.extend(rig.take_logs().warnings().into_iter().map(str::to_owned));
        outcome
    };
    sweep_with(None, |fault| Run::of(Rig::new(), fault, &mut scenario)).assert_clean();
    assert_snapshot!(Vec::from_iter(warnings).join("\n"), @r"
    could not allocate GPU memory: system error
    could not allocate host memory: system error
    could not allocate pinned memory: system error
    could not ask the plugin for errors: system error
    could not connect: system error
    could not copy to the GPU: system error
    could not create the plugin's context: system error
    could not deregister memory: system error
    could not destroy the plugin's context: system error
    could not disconnect: system error
    could not free GDRCopy memory: system error
    could not free GPU memory: system error
    could not free host memory: system error
    could not free pinned memory: system error
    could not listen: system error
    could not map GPU memory with GDRCopy: system error
    could not read the connection's properties: system error
    could not read the device's properties: system error
    could not register memory: system error
    could not stop listening: system error
    ");
}
