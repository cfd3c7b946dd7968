//! The fake libibverbs. The verbs plugin's microtests try the rest of it.

use ginproof_fakes::verbs::FakeIbv;
use ginproof_seams::verbs::{Access, Errno, Ibv};

use crate::findings;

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
