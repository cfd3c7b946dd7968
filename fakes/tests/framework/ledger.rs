use ginproof_fakes::os::PageSize;
use ginproof_fakes::{Finding, Kind, Ledger, Rig, Verdict};

use crate::locks::{Locks, locks};
use crate::{NONE, findings};

const BLOCK: Kind = Kind::new("block");
const PINNED: Kind = BLOCK.sibling("pinned");
const KEY: Kind = Kind::new("key");

fn ledger_findings(body: impl FnOnce(&Ledger)) -> Vec<String> {
    findings(|rig| body(rig.ledger()))
}

#[test]
fn leaks_come_in_the_order_of_acquisition_with_their_size_and_origin() {
    let found = findings(|rig| {
        rig.ledger().acquire(KEY.id(9));
        locks(rig).take(1).unwrap();
        rig.ledger().acquire_range(BLOCK.id(100), 48);
        rig.ledger().acquire(KEY.id(3));
        rig.ledger().acquire(KEY.id(4));
        assert!(rig.ledger().release(KEY.id(4)));
        assert_eq!(rig.ledger().live(), ["key#0", "lock#0", "block#0", "key#1"]);
    });
    let expected = [
        "leak: key#0 is still live",
        "leak: lock#0 from call 1, locks.take, is still live",
        "leak: block#0 (48 B) is still live",
        "leak: key#1 is still live",
    ];
    assert_eq!(found, expected);
}

#[test]
fn a_second_release_names_the_call_that_made_it() {
    let found = findings(|rig| {
        let locks = locks(rig);
        locks.take(1).and(locks.give(1)).unwrap();
        locks.give(1).unwrap_err();
        rig.ledger().report(Finding::misuse("outside any call"));
    });
    let expected = [
        "double free: lock#0 in call 3, locks.give",
        "misuse: outside any call",
    ];
    assert_eq!(found, expected);
}

#[test]
fn only_the_start_of_what_was_acquired_can_be_released() {
    let found = ledger_findings(|ledger| {
        ledger.acquire_range(BLOCK.id(100), 8);
        assert!(!ledger.release(BLOCK.id(104)) && !ledger.release(KEY.id(100)));
        assert!(ledger.release(BLOCK.id(100)));
    });
    let never = |name| format!("misuse: {name} was released but never acquired");
    assert_eq!(found, ["block#0+4", "key?0"].map(never));
}

#[test]
fn a_release_as_a_sibling_kind_is_a_finding_and_no_leak() {
    let found = ledger_findings(|ledger| {
        ledger.acquire(PINNED.id(1));
        assert!(ledger.release(BLOCK.id(1)));
    });
    assert_eq!(found, ["wrong free: pinned#0 was released as a block"]);
}

#[test]
fn a_second_acquisition_cannot_hide_the_first() {
    let found = ledger_findings(|ledger| {
        ledger.acquire(KEY.id(1));
        ledger.acquire(KEY.id(1));
        ledger.release(KEY.id(1));
    });
    assert_eq!(found, ["misuse: key#0 was acquired twice"]);
}

#[test]
fn a_range_holds_its_bytes_and_no_others() {
    let ledger = Ledger::default();
    ledger.acquire_range(PINNED.id(100), 8);
    let names = [99, 100, 107, 108, 99].map(|key| ledger.name(BLOCK.id(key)));
    assert_eq!(
        names,
        ["block?0", "pinned#0", "pinned#0+7", "block?1", "block?0"]
    );
    let live = [99, 100, 107, 108].map(|key| ledger.is_live(BLOCK.id(key)));
    assert_eq!(live, [false, true, true, false]);
}

#[test]
fn a_new_range_takes_over_the_names_of_released_ones_only() {
    let ledger = Ledger::default();
    for key in [102, 104, 108] {
        ledger.acquire(BLOCK.id(key));
    }
    ledger.release(BLOCK.id(102));
    ledger.release(BLOCK.id(108));
    ledger.acquire_range(BLOCK.id(100), 8);
    let names = [102, 104, 108].map(|key| ledger.name(BLOCK.id(key)));
    assert_eq!(names, ["block#3+2", "block#1", "block#2"]);
}

#[test]
fn a_use_needs_a_live_resource() {
    let found = ledger_findings(|ledger| {
        ledger.acquire_range(BLOCK.id(100), 8);
        ledger.rename(BLOCK.id(100), "ring");
        assert!(ledger.require_live(BLOCK.id(104)));
        ledger.release(BLOCK.id(100));
        ledger.rename(BLOCK.id(100), "too late");
        assert!(!ledger.is_live(BLOCK.id(104)) && !ledger.require_live(BLOCK.id(104)));
        assert!(!ledger.require_live(KEY.id(1)));
    });
    assert_eq!(
        found,
        ["use after free: ring", "misuse: key?0 was never acquired"]
    );
}

/// Keys 2 and then 1, which both use the inside of a block.
fn registered_twice(ledger: &Ledger) {
    ledger.acquire_range(BLOCK.id(100), 8);
    for key in [2, 1] {
        ledger.acquire(KEY.id(key));
        ledger.depend(KEY.id(key), BLOCK.id(104));
    }
}

#[test]
fn a_release_of_what_is_in_use_names_the_oldest_user() {
    let found = ledger_findings(|ledger| {
        registered_twice(ledger);
        for id in [BLOCK.id(100), KEY.id(1), KEY.id(2)] {
            assert!(ledger.release(id));
        }
    });
    assert_eq!(found, ["freed in use: block#0 was still used by key#0"]);
}

#[test]
fn a_user_lets_go_when_it_is_released_or_detached() {
    let found = ledger_findings(|ledger| {
        registered_twice(ledger);
        ledger.release(KEY.id(2));
        ledger.detach(KEY.id(1));
        ledger.depend(KEY.id(2), BLOCK.id(100));
        ledger.release(BLOCK.id(100));
    });
    assert_eq!(found, ["leak: key#1 is still live"]);
}

#[test]
fn an_excuse_covers_all_that_it_depends_on_and_nothing_else() {
    let found = ledger_findings(|ledger| {
        registered_twice(ledger);
        ledger.acquire(KEY.id(3));
        ledger.depend(KEY.id(3), KEY.id(1));
        ledger.depend(KEY.id(1), KEY.id(3));
        assert!(!ledger.is_stuck(KEY.id(1)));
        ledger.excuse(KEY.id(3));
        assert!(ledger.is_stuck(KEY.id(1)) && !ledger.is_stuck(KEY.id(2)));
    });
    assert_eq!(found, ["leak: key#0 is still live"]);
}

#[test]
fn an_excuse_ends_with_its_resource() {
    let found = ledger_findings(|ledger| {
        ledger.acquire(KEY.id(1));
        ledger.excuse(KEY.id(1));
        ledger.release(KEY.id(1));
        ledger.acquire(KEY.id(1));
    });
    assert_eq!(found, ["leak: key#1 is still live"]);
    assert_eq!(ledger_findings(|ledger| ledger.excuse(KEY.id(1))), NONE);
}

#[test]
fn a_flood_of_findings_is_cut_short_and_hides_no_other_kind() {
    let found = ledger_findings(|ledger| {
        (0..1500).for_each(|_| ledger.report(Finding::misuse("again")));
        ledger.acquire(KEY.id(1));
        ledger.acquire(KEY.id(2));
        ledger.release(KEY.id(2));
        ledger.release(KEY.id(2));
    });
    assert_eq!(found.len(), 1002);
    assert!(found[1000].starts_with("double free: key#1"), "{found:?}");
    assert_eq!(found[1001], "leak: key#0 is still live");
}

#[test]
fn a_finding_carries_the_number_of_its_call() {
    let verdict = Rig::new().run(|rig| {
        locks(rig).take(1).unwrap();
        locks(rig).give(2).unwrap_err();
    });
    let calls = verdict.findings.iter().map(|it| it.call);
    assert_eq!(Vec::from_iter(calls), [Some(2), Some(1)]);
}

#[test]
fn a_verdict_made_of_findings_keeps_them() {
    let verdict = Verdict::from(vec![Finding::leak("key#0")]);
    assert_eq!(verdict.findings, [Finding::leak("key#0")]);
}

#[test]
fn a_hook_that_answers_an_infallible_call_excuses_nothing() {
    let found = findings(|rig| {
        let _answered = rig.on::<PageSize>().returns(8192);
        rig.ledger().acquire(KEY.id(1));
        let excuse = |_| rig.ledger().excuse(KEY.id(1));
        assert_eq!(rig.world().dispatch(PageSize {}, &|_| 4096, &excuse), 8192);
    });
    assert_eq!(found, ["leak: key#0 is still live"]);
}
