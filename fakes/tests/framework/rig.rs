//! The rig's verdict, and its known bugs.

use std::sync::Arc;

use ginproof_fakes::params::FakeParams;
use ginproof_fakes::{Fake, Finding, FindingKind, KnownBug, Rig, World};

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
    let typed = findings(|_| std::panic::panic_any(Finding::mismatch("1", 2)));
    assert_eq!(typed, ["failure: got \"1\", expected 2"]);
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
fn a_known_bug_excuses_its_finding_on_its_implementation_alone() {
    let leak_on = |implementation| {
        Rig::testing(implementation).run(|rig| {
            rig.known_bug("NCCL 2.32.3", "G3", Finding::leak("lock#0"));
            locks(rig).take(1).unwrap();
        })
    };
    let excused = leak_on("NCCL 2.32.3");
    excused.assert_clean();
    assert_eq!(excused.known[0].0, "G3");
    assert_eq!(excused.known[0].1.to_string(), LEAK);
    assert_eq!(leak_on("NCCL 2.32.7").to_string(), format!("{LEAK}\n"));
}

#[test]
fn a_known_bug_that_is_not_exact_is_stale_and_excuses_nothing() {
    for finding in [
        Finding::leak("lock#1"),
        Finding::new(FindingKind::DoubleFree, "lock#0"),
    ] {
        let stale = format!("stale known bug: G3 excuses \"{finding}\", which did not happen");
        let found = findings(|rig| {
            rig.known_bug(Rig::OWN, "G3", finding);
            locks(rig).take(1).unwrap();
        });
        assert_eq!(found, [LEAK, &stale]);
    }
}

#[test]
fn each_known_bug_excuses_one_finding() {
    let provoke = |expected: usize| {
        findings(|rig| {
            (0..expected).for_each(|_| rig.expect(Finding::misuse("twice")));
            (0..2).for_each(|_| rig.ledger().report(Finding::misuse("twice")));
        })
    };
    assert_eq!(provoke(1), ["misuse: twice"]);
    assert_eq!(provoke(2), NONE);
    assert!(provoke(3)[0].starts_with("stale known bug: expected"));
}

#[test]
fn a_bug_is_due_only_in_its_own_case_and_comes_before_one_that_looks_the_same() {
    let bug = |id: &str, implementation: &str, case: &str, in_any_case| KnownBug {
        id: id.into(),
        title: String::new(),
        implementations: vec![implementation.into()],
        case: Some(case.into()),
        in_any_case,
        symptom: "leak",
    };
    let bugs = [
        bug("older", "v1", "create", false),
        bug("teardown", "v2", "destroy", true),
        bug("own", "v2", "create", false),
    ];
    let compare = |implementation, case, leaks| {
        let compared = KnownBug::compare(&bugs, implementation, Some(case), &vec!["leak"; leaks]);
        let matches = compared
            .matches
            .iter()
            .map(|it| it.map_or("new", |it| &it.id));
        let stale = compared.stale.iter().map(|it| it.id.as_str());
        let all: Vec<_> = matches.chain(["|"]).chain(stale).collect();
        all.join(" ")
    };
    assert_eq!(compare(Some("v2"), "create", 4), "own teardown older new |");
    assert_eq!(compare(Some("v2"), "create", 0), "| own");
    assert_eq!(compare(Some("v2"), "destroy", 0), "| teardown");
    assert_eq!(compare(Some("v2"), "flush", 2), "teardown new |");
    assert_eq!(compare(None, "create", 0), "|");
}

#[test]
fn a_call_that_no_fake_stands_for_has_a_kind_of_its_own() {
    let finding = Finding::new(FindingKind::NotFaked, "hipEventCreate");
    assert_eq!(finding.to_string(), "not faked: hipEventCreate");
}
