use ginproof_fakes::Rig;
use ginproof_seams::Status;

use crate::locks::{Count, Echo, Give, Locks, Take, locks};
use crate::{NONE, findings};

/// The answers to `numbers`, with 0 for a failure.
fn echoes<const N: usize>(rig: &Rig, numbers: [u64; N]) -> [u64; N] {
    numbers.map(|number| locks(rig).echo(number).unwrap_or(0))
}

#[test]
fn a_hook_takes_every_call_to_its_method_until_it_is_dropped() {
    let rig = Rig::new();
    let hook = rig.on::<Echo>().returns(Ok(9));
    assert_eq!((echoes(&rig, [1, 2]), locks(&rig).count()), ([9, 9], 0));
    assert_eq!(hook.fired(), 2);
    drop(hook);
    assert_eq!(echoes(&rig, [1]), [1]);
}

#[test]
fn once_and_nth_take_one_call() {
    let rig = Rig::new();
    let _first = rig.on::<Echo>().once().fail(Status::Remote);
    assert_eq!(echoes(&rig, [1, 2]), [0, 2]);
    let _third = rig.on::<Echo>().nth(3).fail(Status::Remote);
    assert_eq!(echoes(&rig, [1, 2, 3, 4]), [1, 2, 0, 4]);
}

#[test]
fn nth_counts_only_what_every_predicate_accepts() {
    let rig = Rig::new();
    let even = rig.on::<Echo>().when(|call| call.number.is_multiple_of(2));
    let _hook = even.when(|call| call.number > 2).nth(2).returns(Ok(99));
    assert_eq!(echoes(&rig, [2, 4, 5, 6, 8]), [2, 4, 5, 99, 8]);
}

#[test]
fn hooks_nest_newest_first_and_may_go_in_any_order() {
    let rig = Rig::new();
    let change = |change: fn(u64) -> u64| {
        rig.on::<Echo>().with(move |call, next| {
            let number = change(call.number);
            next(Echo { number })
        })
    };
    let (older, _newer) = (change(|n| n * 10), change(|n| n + 1));
    assert_eq!(echoes(&rig, [1]), [20]);
    drop(older);
    assert_eq!(echoes(&rig, [1]), [2]);
}

#[test]
fn a_hook_may_call_other_fakes_and_fires_on_any_thread() {
    let rig = Rig::new();
    let (inner, outer) = (locks(&rig), locks(&rig));
    let _hook = rig
        .on::<Count>()
        .with(move |_, _| inner.echo(7).unwrap() as usize);
    assert_eq!(std::thread::spawn(move || outer.count()).join().unwrap(), 7);
    assert_eq!(rig.journal().names(), ["locks.count", "locks.echo"]);
}

#[test]
fn a_hook_that_never_fired_is_a_finding_also_if_it_is_forgotten() {
    for is_forgotten in [false, true] {
        let line = line!() + 2;
        let found = findings(|rig| {
            let hook = rig.on::<Echo>().nth(2).fail(Status::Remote);
            echoes(rig, [1]);
            if is_forgotten {
                std::mem::forget(hook);
            }
        });
        let at = format!("{}:{line}:28", file!());
        let idle = format!("idle hook: locks.echo was hooked at {at}, which never fired");
        assert_eq!(found, [idle]);
    }
}

#[test]
fn a_forbidden_call_goes_through_and_is_a_finding() {
    let found = findings(|rig| {
        let _unbroken = rig.on::<Take>().never();
        let _broken = rig.on::<Echo>().when(|call| call.number == 2).never();
        assert_eq!(echoes(rig, [1, 2]), [1, 2]);
    });
    let [only] = &found[..] else {
        panic!("{found:?}")
    };
    assert!(
        only.starts_with("misuse: locks.echo was called, which "),
        "{only}"
    );
}

#[test]
fn a_panic_is_not_buried_under_idle_hooks() {
    let found = findings(|rig| {
        let _idle = rig.on::<Echo>().fail(Status::Remote);
        panic!("first");
    });
    assert_eq!(found, ["failure: first"]);
}

#[test]
fn only_a_failure_in_the_fakes_place_excuses_a_release() {
    let give = |answer: Result<(), Status>| {
        findings(|rig| {
            let _hook = rig.on::<Give>().returns(answer);
            assert_eq!(locks(rig).take(1).and(locks(rig).give(1)), answer);
        })
    };
    assert_eq!(give(Err(Status::System)), NONE);
    assert_eq!(
        give(Ok(())),
        ["leak: lock#0 from call 1, locks.take, is still live"]
    );
}

#[test]
fn a_failure_of_the_fake_itself_excuses_nothing() {
    let found = findings(|rig| {
        let _hook = rig.on::<Give>().with(|_, next| next(Give { lock: 2 }));
        locks(rig).take(1).and(locks(rig).give(1)).unwrap_err();
    });
    assert_eq!(
        found[1],
        "leak: lock#0 from call 1, locks.take, is still live"
    );
}
