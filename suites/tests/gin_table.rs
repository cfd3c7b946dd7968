//! Our proxy behind NCCL's GIN tables, driven as a library's is.

use std::ptr::null_mut;
use std::sync::Arc;

use ginproof_fakes::rma::{CloseListener, CreateContext, DestroyContext, Put};
use ginproof_seams::abi::gin::Lent;
use ginproof_seams::abi::gin::table::TableV15;
use ginproof_seams::gin::Gin;
use ginproof_suites::Outcome;
use ginproof_suites::proxy::prelude::*;
use ginproof_suites::proxy::{Own, Subject};
use parking_lot::Mutex;
use rstest::rstest;

/// A process lends one proxy at a time.
static TURN: Mutex<()> = Mutex::new(());

struct Exported(u32);

impl Subject for Exported {
    fn has(&self, feature: Feature) -> bool {
        match feature {
            Feature::PeerList | Feature::AbortFlag => self.0 >= 15,
            other => other != Feature::FirstIndex,
        }
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        Box::new(lend(rig).imported(self.0).unwrap())
    }

    fn destroy_null_context(&self, rig: &Rig) -> Result<(), Status> {
        lend(rig).imported(self.0).unwrap().destroy_null_context()
    }
}

fn lend(rig: &Rig) -> Lent {
    Lent::new(Own.start(rig).into()).unwrap()
}

fn rig_on(version: u32) -> Rig {
    let rig = Rig::new();
    rig.set_subject(Arc::new(Exported(version)));
    rig
}

#[rstest]
fn every_case_holds_through_the_table(#[values((14, 3), (15, 1))] not_run_at: (u32, usize)) {
    let (_turn, mut not_run) = (TURN.lock(), 0);
    for case in ginproof_suites::proxy::cases() {
        match case.run(None, || rig_on(not_run_at.0)) {
            Outcome::Plain(verdict) => assert_eq!(verdict.findings, [], "{}", case.name),
            Outcome::Sweep(report) => assert!(report.is_clean(), "{}\n{report}", case.name),
            Outcome::NotRun(_) => not_run += 1,
        }
    }
    assert_eq!(not_run, not_run_at.1);
}

/// One that crossed `extern "C"` would abort this process.
#[rstest]
fn a_panic_is_an_internal_error(#[values(14, 15)] version: u32) {
    let _turn = TURN.lock();
    let mut seen = Vec::new();
    // What a panic cuts short may leak, so the verdict is not the point.
    let _ = rig_on(version).run(|rig| {
        let comm = rig.connect();
        let mut ctx = comm.create(rig.config()).unwrap();
        let _put = rig.on::<Put>().with(|_, _| panic!("in put"));
        let _create = rig.on::<CreateContext>().with(|_, _| panic!("in create"));
        let _destroy = rig
            .on::<DestroyContext>()
            .once()
            .with(|_, _| panic!("in destroy"));
        ctx.gpu().post(PEER, put(8));
        seen.extend([
            ctx.progress(),
            comm.create(rig.config()).map(drop),
            ctx.close(),
        ]);
        drop(comm);
        let _close = rig
            .on::<CloseListener>()
            .once()
            .with(|_, _| panic!("in close"));
        seen.push(rig.start().listen(0).unwrap().close());
    });
    assert_eq!(seen, [Err(Status::Internal); 4]);
}

#[test]
fn null_handles_and_outputs_are_invalid_arguments() {
    let (_turn, rig) = (TURN.lock(), Rig::new());
    let lent = lend(&rig);
    let (null, mut out, mut described, mut flag) = (null_mut(), null_mut(), null_mut(), 0);
    // SAFETY: the table is there, and each argument is null or a local.
    let codes = unsafe {
        let table = &*lent.table(15).unwrap().cast::<TableV15>();
        [
            table.get_gin_properties.unwrap()(null_mut()),
            table.listen.unwrap()(null, 0, null, &mut out),
            table.connect.unwrap()(null, null_mut(), 1, 0, null, &mut out, null_mut()),
            table.create_context.unwrap()(null, null_mut(), &mut out, &mut described),
            table.reg_mr_sym.unwrap()(null, null, 8, 1, 0, &mut out, null_mut()),
            table.dereg_mr_sym.unwrap()(null, null),
            table.gin_progress.unwrap()(null),
            table.query_last_error.unwrap()(null, &mut flag),
            table.close_coll.unwrap()(null),
            table.close_listen.unwrap()(null),
        ]
    };
    assert_eq!(codes.map(Status::check), [Err(Status::InvalidArgument); 10]);
}

#[test]
fn one_proxy_is_lent_at_a_time_and_only_as_v14_or_v15() {
    let (_turn, rig) = (TURN.lock(), Rig::new());
    let lent = lend(&rig);
    assert_eq!(
        Lent::new(Own.start(&rig).into()).err(),
        Some(Status::InvalidUsage)
    );
    assert_eq!([13, 16].map(|version| lent.table(version)), [None; 2]);
}
