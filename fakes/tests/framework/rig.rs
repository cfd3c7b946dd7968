//! The rig as a judge, and its pins.

use std::sync::Arc;

use ginproof_fakes::params::FakeParams;
use ginproof_fakes::{Fake, Finding, FindingKind, Rig, World};

use crate::locks::{Locks, locks};
use crate::{NONE, findings, panic_of};

const LEAK: &str = "leak: lock#0 from call 1, locks.take, is still live";

#[test]
fn dropping_a_rig_fails_the_test_with_its_findings() {
    let text = panic_of(|| locks(&Rig::default()).take(1));
    assert_eq!(text, format!("\n{LEAK}\n"));
}

#[test]
fn a_rig_stays_quiet_during_a_panic() {
    let text = panic_of(|| {
        let rig = Rig::new();
        locks(&rig).take(1).unwrap();
        panic!("the first failure");
    });
    assert_eq!(text, "the first failure");
}

#[test]
fn any_panic_of_a_body_is_a_finding() {
    let count = std::hint::black_box(3);
    assert_eq!(findings(|_| panic!("{count} left")), ["failure: 3 left"]);
    assert_eq!(findings(|_| std::panic::panic_any(3)), ["failure: a panic"]);
}

#[test]
fn a_rig_has_one_fake_of_each_type_and_shares_none() {
    let (rig, other) = (Rig::new(), Rig::new());
    assert!(Arc::ptr_eq(&locks(&rig), &locks(&rig)));
    rig.set_param("NCCL_A", 1);
    assert_eq!(rig.host().params.get("NCCL_A").unwrap(), "1");
    assert_eq!(
        rig.fake::<FakeParams>().all(),
        [("NCCL_A".into(), "1".into())].into()
    );
    assert_eq!(other.host().params.get("NCCL_A"), None);
}

/// A fake that builds on the one numbered below it.
struct Layer<const N: u8>(World);

impl<const N: u8> Fake for Layer<N> {
    fn attach(rig: &Rig) -> Self {
        if N == 1 {
            rig.fake::<Layer<0>>();
        }
        Self(rig.world().clone())
    }

    fn finish(&self) {
        self.0.ledger().report(Finding::misuse(N.to_string()));
    }
}

#[test]
fn a_fake_finishes_before_those_that_it_builds_on() {
    let found = findings(|rig| drop(rig.fake::<Layer<1>>()));
    assert_eq!(found, ["misuse: 1", "misuse: 0"]);
}

#[test]
fn a_pin_excuses_its_finding_on_its_implementation_alone() {
    let leak_on = |implementation| {
        Rig::testing(implementation).run(|rig| {
            rig.known_bug("NCCL 2.32.3", "G3", Finding::leak("lock#0"));
            locks(rig).take(1).unwrap();
        })
    };
    let pinned = leak_on("NCCL 2.32.3");
    pinned.assert_clean();
    assert_eq!(
        (&*pinned.known[0].0, pinned.known[0].1.to_string()),
        ("G3", LEAK.into())
    );
    assert_eq!(leak_on("NCCL 2.32.7").to_string(), format!("{LEAK}\n"));
}

#[test]
fn a_pin_that_is_not_exact_is_stale_and_excuses_nothing() {
    for pin in [
        Finding::leak("lock#1"),
        Finding::new(FindingKind::DoubleFree, "lock#0"),
    ] {
        let stale = format!("stale pin: G3 excuses \"{pin}\", which did not happen");
        let found = findings(|rig| {
            rig.known_bug(Rig::OWN, "G3", pin);
            locks(rig).take(1).unwrap();
        });
        assert_eq!(found, [LEAK, &stale]);
    }
}

#[test]
fn each_pin_excuses_one_finding() {
    let provoke = |pins: usize| {
        findings(|rig| {
            (0..pins).for_each(|_| rig.expect(Finding::misuse("twice")));
            (0..2).for_each(|_| rig.ledger().report(Finding::misuse("twice")));
        })
    };
    assert_eq!(provoke(1), ["misuse: twice"]);
    assert_eq!(provoke(2), NONE);
    assert!(provoke(3)[0].starts_with("stale pin: expected"));
}

#[test]
fn a_call_that_no_fake_stands_for_has_a_kind_of_its_own() {
    let finding = Finding::new(FindingKind::NotFaked, "hipEventCreate");
    assert_eq!(finding.to_string(), "not faked: hipEventCreate");
}
