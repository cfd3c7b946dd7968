//! What our proxy does once something has failed.

use ginproof_fakes::allocator::{FreeDevice, FreeHeap};
use ginproof_fakes::rma::{Deregister, DestroyContext, Put};
use ginproof_fakes::{FaultMode, sweep};
use ginproof_suites::proxy::prelude::*;
use rstest::rstest;

use crate::rig;

fn full() -> Config {
    Config::default().signals(2).counters(2)
}

/// G1, G8, G11.
#[rstest]
fn no_failure_in_a_whole_life_leaks_or_is_swallowed(#[values(false, true)] gdrcopy: bool) {
    let report = sweep(|rig| {
        rig.allocator().set_gdrcopy(gdrcopy);
        let comm = rig.try_connect(RANKS)?;
        let mut ctx = comm.create(full())?;
        for gfd in [
            put(8).counter(1),
            put_inline(8, 1).signal_inc(1),
            get(8),
            flush(),
        ] {
            ctx.gpu().post(PEER, gfd);
        }
        ctx.settle()?;
        ctx.close().and(comm.close())
    });
    report.assert_clean();
    // A fallback, a retry, a descriptor that is gone anyway, and two ignored results.
    let absorbed = [
        "hip.export_dmabuf",
        "rma.register_dmabuf",
        "os.close",
        "rma.progress",
        "rma.progress",
    ];
    assert_eq!(report.absorbed(FaultMode::Once), absorbed);
}

/// G8.
#[test]
fn a_create_works_after_one_that_failed() {
    let report = sweep(|rig| {
        let comm = rig.connect();
        let first = rig.armed(|| comm.create(full().contexts(2))).map(drop);
        comm.create(full()).unwrap().issue(PEER, [put(8)]);
        first
    });
    report.assert_clean();
}

/// P13: a signal after a lost put would announce data that never came.
#[rstest]
fn nothing_is_submitted_or_credited_after_a_failure(rig: Rig) {
    let mut ctx = rig.context(full());
    let _lost = rig.on::<Put>().once().fail(Status::Remote);
    ctx.gpu().post(PEER, put(8));
    assert_eq!(ctx.progress(), Err(Status::Remote));
    ctx.gpu().post(PEER, put(8).signal_inc(0));
    let (again, calls) = rig.record(|| ctx.progress());
    assert_eq!(
        (again, calls.names(), ctx.gpu().consumed(PEER)),
        (Err(Status::Remote), vec![], 0)
    );
}

/// P13.
#[rstest]
fn a_failure_is_reported_without_the_plugins_help(rig: Rig) {
    rig.nic()
        .configure(|nic| nic.optional_calls.last_error = false);
    let mut ctx = rig.context(full());
    ctx.gpu().post(PEER, put(8).counter(2));
    assert_eq!(
        (ctx.progress(), ctx.last_error()),
        (Err(Status::InvalidArgument), Ok(true))
    );
}

/// G12.
#[rstest]
fn a_context_with_none_refuses_id_0(
    rig: Rig,
    #[values(put(8).counter(0), put(8).signal_inc(0))] gfd: Gfd,
) {
    let mut ctx = rig.context(Config::default());
    ctx.gpu().post(PEER, gfd);
    assert_eq!(ctx.progress(), Err(Status::InvalidArgument));
}

#[rstest]
fn a_flush_that_is_done_at_once_bumps_its_counter(rig: Rig) {
    rig.nic().configure(|nic| nic.flush_returns_request = false);
    let mut ctx = rig.context(full());
    ctx.submit(0, [flush().counter(1)]);
    assert_eq!(ctx.gpu().counter(1), 1);
}

/// P8.
#[rstest]
fn memory_that_the_nic_may_still_use_is_leaked(rig: Rig) {
    let mut ctx = rig.context(full());
    ctx.issue(PEER, [put(8)]);
    let _stuck = rig.on::<DestroyContext>().fail(Status::Remote);
    assert_eq!(ctx.close(), Err(Status::Remote));
    assert_eq!(
        rig.ledger().live(),
        [
            "coll#0", "ctx#0", "dev#0", "mr#0", "heap#0", "mr#1", "req#1"
        ]
    );
}

/// P8.
#[rstest]
fn with_nothing_in_flight_a_stuck_context_leaks_nothing_else(rig: Rig) {
    let _stuck = rig.on::<DestroyContext>().fail(Status::Remote);
    drop(rig.context(full()));
    assert_eq!(rig.ledger().live(), ["ctx#0"]);
}

/// P8: ending the plugin's context ends its requests, so all memory can go.
#[rstest]
fn requests_in_flight_end_with_their_context(rig: Rig) {
    rig.expect(Finding::leak("req#1"));
    let mut ctx = rig.context(full());
    ctx.issue(PEER, [put_inline(8, 1).signal_inc(0)]);
    assert_eq!(
        (ctx.close(), rig.ledger().live()),
        (Ok(()), vec!["req#1".to_owned()])
    );
}

/// G11.
#[rstest]
fn memory_that_stays_registered_is_not_freed(rig: Rig) {
    let _stuck = rig.on::<Deregister>().fail(Status::System);
    assert_eq!(rig.context(full()).close(), Err(Status::System));
    assert_eq!(rig.ledger().live(), ["dev#0", "mr#0", "heap#0", "mr#1"]);
}

/// P8.
#[rstest]
fn teardown_goes_on_after_a_failure_and_reports_the_first(rig: Rig) {
    let _first = rig.on::<FreeDevice>().once().fail(Status::Hip);
    let _second = rig.on::<FreeHeap>().fail(Status::System);
    assert_eq!(rig.context(full()).close(), Err(Status::Hip));
    assert_eq!(rig.ledger().live(), ["dev#0", "heap#0"]);
}

#[rstest]
fn a_kernel_that_ignores_its_credits_overwrites_no_request(rig: Rig) {
    rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", 1);
    let mut ctx = rig.context(full());
    ctx.issue(PEER, [put(8).counter(0)]);
    ctx.gpu().start_at(1);
    ctx.gpu().post(PEER, put(8).counter(1));
    assert_eq!(ctx.tick(), []);
    ctx.settle().unwrap();
    assert_eq!([0, 1].map(|id| ctx.gpu().counter(id)), [1, 1]);
}
