use std::cell::Cell;
use std::io;

use ginproof_fakes::c_shim::CShim;
use ginproof_fakes::{Fake, Injectable, Show, World, fake_seam};
use ginproof_fakes::{Fault, FaultMode, Finding, Rig, Run, SweepReport, sweep, sweep_with};
use ginproof_seams::Status;
use insta::assert_snapshot;

use crate::locks::{Echo, Locks, locks};
use crate::panic_of;

/// Forgets lock 1 when the echo fails.
fn leaky(rig: &Rig) -> Result<(), Status> {
    locks(rig).take(1)?;
    locks(rig).echo(0)?;
    locks(rig).give(1)
}

/// Calls 1, 3 and 5 are echoes, 2 can't fail, and 4 is a lock.
fn goes_on(rig: &Rig) -> Result<(), Status> {
    let locks = locks(rig);
    let _ = (locks.echo(1), locks.count(), locks.echo(3));
    let _ = (locks.take(1), locks.echo(5));
    rig.ledger().excuse(crate::locks::LOCK.id(1));
    Ok(())
}

fn injected(fault: &str, scenario: fn(&Rig) -> Result<(), Status>) -> Vec<usize> {
    let run = Run::of(Rig::new(), Some(fault.parse().unwrap()), scenario);
    run.injected.into_iter().map(|(number, _)| number).collect()
}

#[track_caller]
fn assert_misused(report: SweepReport, how: &str) {
    assert!(!report.is_clean() && report.runs.is_empty());
    let found = report.baseline.verdict.to_string();
    assert_eq!(found, format!("misuse: {how}\n"));
}

#[test]
fn each_mode_fails_its_own_calls() {
    assert_eq!(injected("once:3", goes_on), [3]);
    assert_eq!(injected("from:3", goes_on), [3, 4, 5]);
    assert_eq!(injected("kind:3", goes_on), [3, 5]);
    assert_eq!(injected("from:2", goes_on), [0; 0]);
}

#[test]
fn a_sweep_tries_every_call_that_can_fail_in_every_mode_teardown_included() {
    let report = sweep(|rig| {
        locks(rig).take(1)?;
        locks(rig).count();
        locks(rig).give(1)
    });
    report.assert_clean();
    assert_eq!(report.swept(), ["locks.take", "locks.give"]);
    let faults: Vec<_> = report.runs.iter().map(|at| at.fault.to_string()).collect();
    assert_eq!(
        faults,
        ["once:1", "from:1", "kind:1", "once:3", "from:3", "kind:3"]
    );
    assert_eq!(report.to_string(), "0 of 6 faults had findings\n");
}

#[test]
fn each_finding_comes_with_its_fault_and_its_replay() {
    let report = sweep(leaky);
    assert_eq!(panic_of(|| report.assert_clean()), format!("\n{report}"));
    let replay = "cargo nextest run sweep::each_finding_comes_with_its_fault_and_its_replay\n";
    assert!(report.to_string().contains(replay), "{report}");
    assert_snapshot!(report.replayed_by("./test".into()), @"
    leak: lock#0 from call 1, locks.take, is still live
    fault: call 2, locks.echo, once
    replay: GINPROOF_FAULT=once:2 ./test

    leak: lock#0 from call 1, locks.take, is still live
    fault: call 2, locks.echo, and every call after it
    replay: GINPROOF_FAULT=from:2 ./test

    leak: lock#0 from call 1, locks.take, is still live
    fault: call 2, locks.echo, and every later call of that kind
    replay: GINPROOF_FAULT=kind:2 ./test

    3 of 9 faults had findings
    ");
}

#[test]
fn a_fault_reads_as_people_write_it() {
    let (call, mode, error) = (9, FaultMode::Kind, None);
    assert_eq!(" Kind : 9\r\n".parse(), Ok(Fault { call, mode, error }));
    for bad in [
        "", "9", "once", "once:", "once:0", "once:-1", "twice:1", "once:1:2",
    ] {
        let error = bad.parse::<Fault>().unwrap_err().to_string();
        assert!(
            error.starts_with(&format!("{bad:?} is not a fault")),
            "{error}"
        );
    }
}

#[test]
fn only_armed_calls_are_failed() {
    fn scenario(rig: &Rig) -> Result<(), Status> {
        let echo = |number| locks(rig).echo(number).map(drop);
        echo(1).unwrap();
        let first = rig.armed(|| rig.armed(|| echo(2)).and(echo(3)));
        echo(4).unwrap();
        CShim(rig.world().clone()).armed(|| _ = echo(5));
        first
    }
    let report = sweep(scenario);
    report.assert_clean();
    let numbers: Vec<_> = report.baseline.candidates.iter().map(|at| at.0).collect();
    assert_eq!(numbers, [2, 3, 5]);
    assert_eq!(injected("from:2", scenario), [2, 3, 5]);
}

#[test]
fn a_fault_comes_before_the_hooks() {
    let run = Run::of(Rig::new(), "once:1".parse().ok(), |rig| {
        let _unreached = rig.on::<Echo>().never();
        locks(rig).echo(1)
    });
    assert_eq!((run.succeeded, run.verdict.findings), (false, vec![]));
}

#[test]
fn a_retry_absorbs_one_failure_but_not_two() {
    let report = sweep(|rig| locks(rig).echo(1).or_else(|_| locks(rig).echo(1)));
    report.assert_clean();
    assert_eq!(report.absorbed(FaultMode::Once), ["locks.echo"]);
    assert!(report.absorbed(FaultMode::Kind).is_empty());
}

#[test]
fn a_sweep_that_proves_nothing_is_not_clean() {
    let failing = sweep(|rig| locks(rig).echo(1).and(Err::<(), _>(Status::Remote)));
    assert_misused(failing, "the scenario fails with no fault");
    let idle = sweep(|rig| Ok::<_, ()>(locks(rig).count()));
    assert_misused(idle, "the scenario has no armed call that can fail");
    let missed = sweep_with("once:4".parse().ok(), |fault| {
        Run::of(Rig::new(), fault, leaky)
    });
    assert_misused(missed, "fault once:4 names no armed call that can fail");
}

#[test]
fn a_finding_with_no_fault_is_shown_as_such() {
    let report = sweep(|rig| {
        locks(rig)
            .echo(1)
            .map(|_| rig.ledger().report(Finding::misuse("x")))
    });
    assert!(!report.is_clean());
    assert_eq!(
        report.to_string(),
        "misuse: x\nfault: none\n\n0 of 3 faults had findings\n"
    );
}

#[test]
fn a_scenario_must_make_the_same_calls_each_time() {
    for later_runs in [|_: &Rig| Ok(()), |rig: &Rig| locks(rig).give(1)] {
        let is_first = Cell::new(true);
        let report = sweep(|rig| match is_first.replace(false) {
            true => locks(rig).echo(1).map(drop),
            false => later_runs(rig),
        });
        let text = report.to_string();
        assert!(
            text.starts_with("misuse: call 1 was not locks.echo this time"),
            "{text}"
        );
    }
}

#[test]
fn a_panic_under_a_fault_is_a_finding_and_the_sweep_goes_on() {
    let report = sweep(|rig| locks(rig).echo(1).inspect_err(|_| panic!("unhandled")));
    let text = report.to_string();
    assert!(
        text.starts_with("failure: unhandled\n") && text.ends_with("3 of 3 faults had findings\n")
    );
}

#[test]
fn a_seam_may_return_plain_values_and_io_errors() {
    trait Disk {
        fn free(&self) -> u32;
        fn open(&self) -> io::Result<i32>;
    }
    struct FakeDisk {
        world: World,
    }
    impl Fake for FakeDisk {
        fn attach(rig: &Rig) -> Self {
            let world = rig.world().clone();
            Self { world }
        }
    }
    fake_seam! {
        impl Disk for FakeDisk as "disk" {
            Free = fn free(&self) -> u32 => on_free;
            Open = fn open(&self) -> io::Result<i32> => on_open;
        }
    }
    impl FakeDisk {
        fn on_free(&self, _: Free) -> u32 {
            7
        }
        fn on_open(&self, _: Open) -> io::Result<i32> {
            Ok(3)
        }
    }

    let scenario = |rig: &Rig| {
        let disk = rig.fake::<FakeDisk>();
        disk.free();
        disk.open()
    };
    let run = Run::of(Rig::new(), Some("from:2".parse().unwrap()), scenario);
    assert!(!run.succeeded);
    assert_eq!(run.candidates, [(2, "disk.open".to_owned())]);
    assert_eq!(io::Error::injected().show(Rig::new().ledger()), "Other");
}

#[test]
fn a_scenario_that_panics_has_not_succeeded() {
    let run = Run::of(Rig::new(), None, |_| -> Result<(), Status> {
        panic!("broken")
    });
    assert!(!run.succeeded);
    assert_eq!(run.verdict.to_string(), "failure: broken\n");
}
