//! What accepted findings excuse: in the sweeps of proxies with planted bugs, and in the report of
//! a plugin.
//!
//! Tests that fork are serial, since a child would inherit the locks of another test's thread.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use ginproof_checks::library::{self, Options};
use ginproof_checks::{Accepted, Implementation, plugin};
use ginproof_fakes::Rig;
use ginproof_harness::{CaseFilter, CaseResult, CaseStatus, Finding, Replay, Report, Status};
use ginproof_seams::gin::Gin;
use ginproof_suites::proxy::{Feature, Own, Subject};
use rstest::rstest;
use serial_test::serial;

/// Our proxy, which first takes `held` blocks and then makes `risks` more allocations. If one of
/// those fails it leaks the blocks, or aborts.
#[derive(Clone, Copy)]
struct Careless {
    held: usize,
    risks: usize,
    aborts: bool,
}

const LEAKY: Careless = Careless {
    held: 2,
    risks: 2,
    aborts: false,
};

impl Subject for Careless {
    fn has(&self, feature: Feature) -> bool {
        Own.has(feature)
    }

    fn start(&self, rig: &Rig) -> Box<dyn Gin> {
        let allocator = rig.host().allocator;
        // SAFETY: it is given only our own blocks, each once.
        let free = |block| _ = unsafe { allocator.free_device(block) };
        let blocks = Vec::from_iter((0..self.held).flat_map(|_| allocator.device(8)));
        match (0..self.risks).try_for_each(|_| allocator.device(16).map(free)) {
            Ok(()) => blocks.into_iter().for_each(free),
            Err(_) if self.aborts => std::process::abort(),
            Err(_) => {}
        }
        Own.start(rig)
    }
}

fn sweep(proxy: Careless, file: &Path, accept: bool) -> Report {
    let options = Options {
        implementation: Implementation::Other("careless".into(), Arc::new(proxy)),
        cases: CaseFilter::new(["a_failed_connection_leaves_nothing_behind"]),
        accepted: Accepted::read(Some(file), accept).unwrap(),
        ..Options::default()
    };
    library::run(&options, &|_| ()).unwrap()
}

#[rstest]
#[case::the_same(LEAKY, Status::Passed)]
#[case::less(Careless { held: 1, ..LEAKY }, Status::Passed)]
#[case::at_fewer_faults(Careless { risks: 1, ..LEAKY }, Status::Passed)]
#[case::more(Careless { held: 3, ..LEAKY }, Status::Findings)]
#[case::less_at_more_faults(Careless { held: 1, risks: 4, ..LEAKY }, Status::Findings)]
#[case::a_crash(Careless { aborts: true, ..LEAKY }, Status::Findings)]
#[serial]
fn a_sweep_may_get_better_but_not_worse(#[case] later: Careless, #[case] status: Status) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("accepted.toml");
    assert_eq!(sweep(LEAKY, &file, true).status(), Status::Passed);
    assert_eq!(sweep(later, &file, false).status(), status);
}

/// How a plugin's case ends. All that go wrong share one finding.
#[derive(Clone, Copy, PartialEq)]
enum End {
    Passes,
    Warns,
    Fails,
    Crashes,
    Skipped,
    Blocked,
}

fn plugin(ends: [End; 2], ranks: u32, file: &Path, accept: bool) -> Report {
    let finding = Finding::new("R13", "wrong bytes", "again").at("a");
    let cases = ["a", "b"].into_iter().zip(ends).map(|(name, end)| {
        let (status, finding) = match end {
            End::Passes => (CaseStatus::Passed, None),
            End::Warns => (CaseStatus::Warned, Some(finding.clone())),
            End::Fails | End::Crashes => (CaseStatus::Failed, Some(finding.clone())),
            End::Skipped => (CaseStatus::NotRun, None),
            End::Blocked => (CaseStatus::Blocked, None),
        };
        let case = CaseResult::new("plugin", name, status).with("crashed", end == End::Crashes);
        let case = case.with("broke", finding.as_ref().map(|it| &it.id));
        CaseResult { finding, ..case }
    });
    let cases = Vec::from_iter(cases);
    let report = Report::new("")
        .with_findings(cases.iter().find_map(|it| it.finding.clone()))
        .with("plugin", BTreeMap::from([("name", "Mine")]))
        .with("ranks", ranks);
    let accepted = Accepted::read(Some(file), accept).unwrap();
    let options = plugin::Options {
        replay: Replay::new("check"),
        ..plugin::Options::default()
    };
    let judged = accepted.judge_plugin(report.with_cases(cases), &options);
    judged.unwrap()
}

#[rstest]
#[case([End::Fails, End::Warns], [End::Fails, End::Warns], None)]
#[case([End::Fails, End::Passes], [End::Fails, End::Fails], Some("ginproof check --case b"))]
#[case([End::Warns, End::Passes], [End::Fails, End::Passes], Some("again"))]
#[case([End::Fails, End::Passes], [End::Crashes, End::Passes], Some("again"))]
#[case([End::Fails, End::Passes], [End::Fails, End::Blocked], Some("again"))]
fn a_plugins_finding_is_accepted_only_while_none_of_its_cases_is_worse(
    #[case] accepted: [End; 2],
    #[case] later: [End; 2],
    #[case] replay: Option<&str>,
) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("accepted.toml");
    assert_eq!(plugin(accepted, 4, &file, true).status(), Status::Passed);
    let report = plugin(later, 4, &file, false);
    let failure = report.findings.iter().find(|it| it.fails());
    assert_eq!(failure.map(|it| &*it.replay), replay);
}

#[rstest]
#[case(End::Passes, 4, false)]
#[case(End::Skipped, 4, true)]
#[case(End::Passes, 2, true)]
fn a_plugins_entry_is_dropped_only_by_a_run_that_could_have_shown_it(
    #[case] later: End,
    #[case] ranks: u32,
    #[case] is_kept: bool,
) {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("accepted.toml");
    plugin([End::Fails, End::Passes], 4, &file, true);
    plugin([later, End::Passes], ranks, &file, true);
    let text = std::fs::read_to_string(&file).unwrap();
    assert_eq!(text.contains("R13"), is_kept, "{text}");
}
