//! `check`, on proxies with planted bugs.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

use std::sync::Arc;

use ginproof_checks::library::{
    Checked, Error, Options, Replayed, Source, Standing, check, replay,
};
use ginproof_fakes::Rig;
use ginproof_fakes::rma::{Listen, Put};
use ginproof_seams::gin::Gin;
use ginproof_suites::proxy::{Feature, Own, Subject};
use ginproof_suites::trace::{Line, Trace, Workload};
use serial_test::serial;

/// Our proxy, on a rig that this function has spoilt.
struct Planted(fn(&Rig));

impl Subject for Planted {
    fn has(&self, feature: Feature) -> bool {
        feature != Feature::GdrCopy
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        self.0(rig);
        Own.start(rig)
    }
}

fn planted(spoil: fn(&Rig)) -> Source {
    Source::Other("planted".into(), Arc::new(Planted(spoil)))
}

fn run(source: &Source, case: &str) -> Checked {
    let mut options = Options::default();
    options.case = Some(case.into());
    if case.contains("random") {
        options.runs = 20;
    }
    check(source, &options, |_| ()).unwrap()
}

fn messages(checked: &Checked) -> Vec<&str> {
    checked.problems.iter().map(|it| &*it.message).collect()
}

#[test]
#[serial]
fn a_crash_is_one_finding_and_the_other_cases_go_on() {
    let crashes_on_device_1 = planted(|rig| {
        std::mem::forget(rig.on::<Listen>().with(|call, next| match call.device {
            1 => std::process::abort(),
            _ => next(call),
        }));
    });
    let checked = run(&crashes_on_device_1, "connect_");
    assert_eq!(
        messages(&checked),
        ["crash: the process crashed with SIGABRT"]
    );
    let results: Vec<_> = checked.cases.iter().map(|case| case.result).collect();
    assert_eq!(
        results[..3],
        [Standing::Failed, Standing::Passed, Standing::Passed]
    );
}

#[test]
#[serial]
fn a_spin_is_a_hang() {
    let spins = planted(|_| (0..u128::MAX).for_each(|turn| _ = std::hint::black_box(turn)));
    let checked = run(&spins, "strong_and_va_signals_are_offered");
    assert_eq!(
        messages(&checked),
        ["hang: the process hung, and was killed"]
    );
}

#[test]
#[serial]
fn a_case_that_needs_what_the_proxy_lacks_is_not_run() {
    let case = run(&planted(|_| ()), "gdrcopy").cases.remove(0);
    assert_eq!(
        (case.result, case.reason),
        (Standing::NotRun, Some("it needs GDRCopy".into()))
    );
}

#[test]
#[serial]
fn a_sweep_counts_its_failure_points_and_names_a_fault_that_shows_one() {
    let leaks = planted(|rig| {
        let allocator = rig.host().allocator;
        if let Ok(first) = allocator.device(8)
            && let Ok(second) = allocator.device(16)
        {
            // SAFETY: both blocks are ours.
            let _ = unsafe { [first, second].map(|block| allocator.free_device(block)) };
        }
    });
    let case = "a_failed_connection_leaves_nothing_behind";
    let checked = run(&leaks, case);
    assert_eq!(
        messages(&checked),
        ["leak at 1 of 9 failure points (from: 1, kind: 1; 3 in all)"]
    );
    assert_eq!(
        checked.problems[0].sightings[0].flags,
        ["--fault", "once:2"]
    );

    let mut options = Options::default();
    (options.case, options.fault) = (Some(case.into()), "once:2".parse().ok());
    assert_eq!(
        messages(&check(&leaks, &options, |_| ()).unwrap()),
        ["leak: 1 dev"]
    );
    options.fault = "once:999".parse().ok();
    assert_eq!(
        check(&leaks, &options, |_| ()),
        Err(Error::NoSuchFault("once:999".into()))
    );
}

#[test]
#[serial]
fn random_runs_of_a_sound_proxy_match() {
    let checked = run(&planted(|_| ()), "random_runs");
    assert_eq!((messages(&checked), checked.cases[0].runs), (vec![], 20));
}

#[test]
#[serial]
fn a_difference_is_shrunk_to_a_trace_that_shows_it() {
    let never_batches = planted(|rig| rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", 1));
    let mut checked = run(&never_batches, "random_runs");
    let (_, text) = checked.problems[0].sightings[0].trace.take().unwrap();
    let trace = [Trace::parse(&text).unwrap()];
    let steps: Vec<_> = trace[0].steps.iter().map(|(_, step)| step).collect();
    assert!(
        matches!(steps[..], [Line::Post(_), Line::Post(_), Line::Tick(_)]),
        "{text}"
    );
    assert_eq!(replay(&Source::Own, &trace).unwrap().1, [Replayed::Matches]);
    let replayed = replay(&never_batches, &trace).unwrap().1;
    assert!(
        matches!(&replayed[0], Replayed::Differs(at) if at.line == 4),
        "{replayed:?}"
    );
}

#[test]
#[serial]
fn a_replay_excuses_a_known_bug_only_on_the_releases_that_have_it() {
    let has_g3 = planted(|rig| {
        let block = rig.host().allocator.device(8).unwrap();
        rig.hip().rename(block, "signal offsets");
    });
    let trace = Workload::random(0, |_| false).record(&Rig::new()).unwrap();
    let leak = ("leak".to_owned(), "leak: signal offsets".to_owned());
    assert_eq!(
        replay(&has_g3, &[trace]).unwrap().1,
        [Replayed::Misbehaves(vec![leak])]
    );
}

#[test]
#[serial]
fn a_crash_in_a_random_run_is_shrunk_too() {
    let crashes =
        planted(|rig| std::mem::forget(rig.on::<Put>().with(|_, _| std::process::abort())));
    let checked = run(&crashes, "random_runs");
    assert_eq!(
        messages(&checked),
        ["crash: the process crashed with SIGABRT"]
    );
    assert_eq!(
        checked.problems[0].sightings[0].evidence,
        ["seed 0, shrunk to 3 lines"]
    );
}

#[test]
#[serial]
fn random_runs_reach_every_kind_of_call() {
    let record = |seed| {
        Workload::random(seed, |_| true)
            .record(&Rig::new())
            .unwrap()
            .to_string()
    };
    let text: String = (0..20).map(record).collect();
    for part in [
        "\"put\"",
        "\"put_signal\"",
        "\"get\"",
        "\"flush\"",
        "\"inline\"",
        "\"inc\"",
        "\"add\"",
        "\"hint\":true",
        "\"strong\":false",
        "\"request\":null",
        "\"finish\"",
        "\"backend_version\":1",
        "\"backend_version\":3",
    ] {
        assert!(text.contains(part), "{part}");
    }
    assert_eq!(record(7), record(7));
}
