//! `check`, on proxies with planted bugs.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

#[cfg(target_arch = "x86_64")]
#[path = "../../shims/tests/library/stand_in.rs"]
mod stand_in;

use std::sync::Arc;

use ginproof_checks::library::{self, Options};
use ginproof_checks::{Implementation, replay};
use ginproof_fakes::Rig;
use ginproof_fakes::rma::{Listen, Put};
use ginproof_harness::{CaseFilter, CaseResult, CaseStatus, Error, Location, Report, Status};
use ginproof_seams::gin::Gin;
use ginproof_suites::proxy::{Feature, Own, ProxyRig, Subject};
use ginproof_suites::trace::{self, Line, ReplayError, Trace, Workload};
use serial_test::serial;

/// Our proxy, on a rig in which this function has planted a bug.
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

fn planted(plant: fn(&Rig)) -> Implementation {
    Implementation::Other("planted".into(), Arc::new(Planted(plant)))
}

fn options(implementation: &Implementation, case: &str) -> Options {
    Options {
        implementation: implementation.clone(),
        cases: CaseFilter::new([case]),
        runs: case.contains("random").then_some(20),
        out: env!("CARGO_TARGET_TMPDIR").into(),
        ..Options::default()
    }
}

fn run(implementation: &Implementation, case: &str) -> Report {
    library::run(&options(implementation, case), &|_| ()).unwrap()
}

fn replay(implementation: Implementation, trace: &str) -> Report {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, trace).unwrap();
    let options = replay::Options {
        implementation,
        traces: vec![file.path().into()],
    };
    replay::run(&options, &|_| ()).unwrap()
}

fn messages(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|it| &*it.message).collect()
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
    let results: Vec<_> = checked.cases.iter().map(|case| case.status).collect();
    assert_eq!(
        results[..3],
        [CaseStatus::Failed, CaseStatus::Passed, CaseStatus::Passed]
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
fn a_wrong_value_other_than_that_of_a_known_bug_is_a_new_finding() {
    let case = "a_limit_that_is_no_power_of_two_is_rounded_down";
    let checked = run(
        &planted(|rig| rig.set_param("NCCL_GIN_PROXY_QUEUE_SIZE", 8)),
        case,
    );
    assert_eq!(messages(&checked), ["wrong: got 8, expected 64"]);
    assert_eq!(checked.cases[0].finding.as_ref(), checked.findings.first());
}

#[test]
#[serial]
fn a_case_that_needs_what_the_proxy_lacks_is_not_run() {
    let mut options = options(&planted(|_| ()), "");
    options.cases = CaseFilter::new(["gdrcopy", "strong_and_va_signals_are_offered"]);
    let mut cases = library::run(&options, &|_| ()).unwrap().cases.into_iter();
    let case = cases.find(|it| it.name.contains("gdrcopy")).unwrap();
    assert_eq!(
        (case.status, case.reason),
        (CaseStatus::NotRun, Some("it needs GDRCopy".into()))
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
    let replay = format!("ginproof check --case {case} --fault once:2");
    assert_eq!(checked.findings[0].replay, replay);

    let under = |fault: &str| {
        let mut options = options(&leaks, case);
        options.fault = fault.parse().ok();
        library::run(&options, &|_| ())
    };
    assert_eq!(messages(&under("once:2").unwrap()), ["leak: 1 dev"]);
    let why = "fault once:999 names no call that can fail in a selected sweep";
    assert_eq!(under("once:999"), Err(Error::bad_input(why)));
}

#[test]
#[serial]
fn random_runs_of_a_sound_proxy_match() {
    let checked = run(&planted(|_| ()), "random_runs");
    assert_eq!(checked.status(), Status::Passed);
    assert_eq!(checked.cases[0].fields["runs"], 20);
}

#[test]
#[serial]
fn a_difference_is_shrunk_to_a_trace_that_shows_it() {
    let never_batches = planted(|rig| rig.set_param("NCCL_GIN_PROXY_POLL_BATCH", 1));
    let (mut options, out) = (
        options(&never_batches, "random"),
        tempfile::tempdir().unwrap(),
    );
    options.out = out.path().into();
    let checked = library::run(&options, &|_| ()).unwrap();
    let words = shell_words::split(&checked.findings[0].replay).unwrap();
    let text = std::fs::read_to_string(&words[2]).unwrap();
    let trace = Trace::parse(&text).unwrap();
    let steps: Vec<_> = trace.steps.iter().map(|(_, step)| step).collect();
    assert!(
        matches!(steps[..], [Line::Post(_), Line::Post(_), Line::Tick(_)]),
        "{text}"
    );
    assert_eq!(replay(Implementation::Own, &text).status(), Status::Passed);
    let finding = replay(never_batches, &text).findings.remove(0);
    assert_eq!(finding.id, "trace-differs");
    assert!(matches!(finding.location, Some(Location::File(_, Some(4)))));
}

#[test]
#[serial]
fn a_replay_excuses_a_known_bug_only_on_the_releases_that_have_it() {
    let has_g3 = planted(|rig| {
        let block = rig.host().allocator.device(8).unwrap();
        rig.hip().rename(block, "signal offsets");
    });
    let trace = Workload::random(0, |_| false).record(&Rig::new()).unwrap();
    let replayed = replay(has_g3, &trace.to_string());
    assert_eq!(messages(&replayed), ["leak: signal offsets"]);
    assert_eq!(replayed.findings[0].id, "ledger");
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
    assert_eq!(checked.findings[0].detail, ["  seed 0, shrunk to 3 lines"]);
}

#[cfg(target_arch = "x86_64")]
fn check_stand_in(gin: u32, flags: &[&str], case: &str) -> Report {
    let library = stand_in::StandIn::build(gin, flags);
    let mut options = options(&Implementation::Library(library.path.clone()), case);
    options.runs = case.is_empty().then_some(10);
    library::run(&options, &|_| ()).unwrap()
}

/// So what is found in a release of that version is not the doing of our adapters.
#[cfg(target_arch = "x86_64")]
#[rstest::rstest]
#[case(
    11,
    "RCCL 2.28.9: GIN v11, contexts to v1, descriptors of 64 bytes",
    84
)]
#[case(
    12,
    "RCCL 2.29.7: GIN v12, contexts to v1, descriptors of 64 bytes",
    91
)]
#[case(13, "RCCL 2.30.4: GIN v13, contexts to v1, descriptors to v1", 114)]
#[serial]
fn a_sound_library_that_calls_hip_passes(
    #[case] gin: u32,
    #[case] heading: &str,
    #[case] at_least: usize,
) {
    let checked = check_stand_in(gin, &[], "");
    assert_eq!(checked.findings, []);
    let heading = format!("{heading}\nuntested");
    assert!(checked.body.starts_with(&heading), "{}", checked.body);
    let passed = CaseResult::count(&checked.cases, CaseStatus::Passed);
    assert!(passed >= at_least, "{passed} passed");
}

#[cfg(target_arch = "x86_64")]
#[test]
#[serial]
fn a_sweep_fails_the_hip_calls_of_a_library() {
    let checked = check_stand_in(13, &["-DLEAKS"], "a_failed_create");
    let leak = "leak at 61 of 64 failure points (from: 63, kind: 62; 2586 in all)";
    assert_eq!(messages(&checked), [leak]);
}

#[cfg(target_arch = "x86_64")]
#[test]
#[serial]
fn a_dmabuf_offset_of_0_on_hip_puts_bytes_in_the_wrong_place() {
    let checked = check_stand_in(13, &["-DOFFSET_0"], "starts_in_its_block[0]");
    let expected = [
        "wrong: got [None, Some(0)], expected [Some(0), None]",
        "misuse: block was registered at offset 0 of fd#0, where other memory lies",
    ];
    assert_eq!(messages(&checked), expected);
}

/// Our proxy, said to lack one feature.
struct Lacking(Feature);

impl Subject for Lacking {
    fn has(&self, feature: Feature) -> bool {
        feature != self.0
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        Own.start(rig)
    }
}

#[test]
#[serial]
fn a_trace_needs_the_features_that_it_uses_and_no_others() {
    use Feature::{Gets, SeveralContexts, VaSignals, WeakSignals};
    for feature in [Gets, SeveralContexts, VaSignals, WeakSignals] {
        let play = |seed, has_it: bool| {
            let has = |it| it != Feature::ShortDescriptors && (has_it || it != feature);
            let (workload, rig) = (Workload::random(seed, has), Rig::new());
            rig.set_subject(Arc::new(Lacking(feature)));
            trace::replay(&rig, &workload.record(&Rig::new()).unwrap())
        };
        assert!((0..4).any(|seed| play(seed, true) == Err(ReplayError::Needs(feature))));
        (0..4).for_each(|seed| assert_eq!(play(seed, false), Ok(())));
    }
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
