//! The lifetimes of the fake libibverbs' objects.

use ginproof_fakes::verbs::{DestroyQp, FakeIbv};
use ginproof_seams::verbs::{Access, Errno, Ibv, Transition};

use crate::{NONE, findings, reported};

#[test]
fn freed_memory_cannot_be_registered() {
    let found = findings(|rig| {
        let ibv = rig.fake::<FakeIbv>();
        let context = ibv.open("roce0").unwrap();
        let pd = ibv.alloc_pd(context).unwrap();
        let freed = rig.host_buffer("freed", 8).region();
        assert_eq!(ibv.reg_mr(pd, freed, Access::default()), Err(Errno::FAULT));
        ibv.dealloc_pd(pd).and(ibv.close(context)).unwrap();
    });
    assert_eq!(found, ["use after free: freed in call 3, ibv.reg_mr"]);
}

#[test]
fn a_closed_device_cannot_be_used() {
    let found = findings(|rig| {
        let ibv = rig.fake::<FakeIbv>();
        let context = ibv.open("roce0").unwrap();
        ibv.close(context).unwrap();
        assert_eq!(ibv.query_port(context, 1).map(drop), Err(Errno::INVALID));
    });
    assert!(matches!(&found[..], [one] if one.starts_with("use after free")));
}

#[test]
fn each_object_must_outlive_those_that_were_made_from_it() {
    let found = reported(|rig| {
        let (ibv, buffer) = (rig.fake::<FakeIbv>(), rig.host_buffer("buf", 8));
        let [first, second] = ["roce0"; 2].map(|name| ibv.open(name).unwrap());
        let (pd, cq) = (
            ibv.alloc_pd(first).unwrap(),
            ibv.create_cq(second, 1).unwrap(),
        );
        let mr = ibv.reg_mr(pd, buffer.region(), Access::default()).unwrap();
        let qp = ibv.create_qp(pd, cq, 1).unwrap();
        ibv.close(first).and(ibv.close(second)).unwrap();
        ibv.dealloc_pd(pd).and(ibv.destroy_cq(cq)).unwrap();
        drop(buffer);
        ibv.dereg_mr(mr).and(ibv.destroy_qp(qp)).unwrap();
    });
    let expected = [
        "freed in use: hca#0 was still used by pd#0",
        "freed in use: hca#1 was still used by cq#0",
        "freed in use: pd#0 was still used by key#0",
        "freed in use: cq#0 was still used by qp#0",
        "freed in use: buf was still used by key#0",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_destroyed_object_is_a_finding_to_use() {
    let found = reported(|rig| {
        let ibv = rig.fake::<FakeIbv>();
        let context = ibv.open("roce0").unwrap();
        let (pd, cq) = (
            ibv.alloc_pd(context).unwrap(),
            ibv.create_cq(context, 1).unwrap(),
        );
        let qp = ibv.create_qp(pd, cq, 1).unwrap();
        ibv.destroy_qp(qp).and(ibv.destroy_cq(cq)).unwrap();
        let errors = [
            ibv.modify_qp(
                qp,
                Transition::Init {
                    port: 1,
                    pkey_index: 0,
                },
            )
            .err(),
            ibv.post_send(qp, &[]).err(),
            ibv.poll_cq(cq).err(),
            ibv.create_qp(pd, cq, 1).err(),
        ];
        assert_eq!(errors, [Some(Errno::INVALID); 4]);
        ibv.dealloc_pd(pd).and(ibv.close(context)).unwrap();
        assert_eq!(ibv.alloc_pd(context), Err(Errno::INVALID));
    });
    let stale = ["qp#0", "qp#0", "cq#0", "cq#0", "hca#0"];
    assert_eq!(found, stale.map(|it| format!("use after free: {it}")));
}

#[test]
fn what_a_stuck_object_holds_is_busy_and_no_finding() {
    let found = findings(|rig| {
        let _stuck = rig.on::<DestroyQp>().fail(Errno::BUSY);
        let ibv = rig.fake::<FakeIbv>();
        let context = ibv.open("roce0").unwrap();
        let (pd, cq) = (
            ibv.alloc_pd(context).unwrap(),
            ibv.create_cq(context, 1).unwrap(),
        );
        let qp = ibv.create_qp(pd, cq, 1).unwrap();
        let closed = [
            ibv.destroy_qp(qp),
            ibv.destroy_cq(cq),
            ibv.dealloc_pd(pd),
            ibv.close(context),
        ];
        assert_eq!(closed, [Err(Errno::BUSY); 4]);
    });
    assert_eq!(found, NONE);
}
