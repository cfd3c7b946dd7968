//! The test bed: its matrix, its checks, and workers that die.
//!
//! Every test is serial, since a fork would inherit the locks of another test's thread. The
//! workers here start threads, so the lock is a file: see `docs/microtests.md`.

mod deaths;
mod filters;
mod loading;
mod planted_faults;
mod samples;

use std::rc::Rc;
use std::time::Duration;

use ginproof_checks::testbed::{self, HookPoint, Options, Processes, Step};
use ginproof_harness::{CaseFilter, CaseStatus, Finding, Report};

/// For runs that are not meant to hang.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);

/// `cases` holds patterns, with spaces between them.
fn options(ranks: u32, processes: Processes, cases: &str) -> Options {
    Options {
        ranks: vec![ranks],
        processes: Some(processes),
        cases: CaseFilter::new(cases.split_whitespace()),
        timeout: Some(LONG_TIMEOUT),
        ..Options::default()
    }
}

fn run(options: &Options) -> Report {
    testbed::run(None, options, &drop).unwrap()
}

fn run_with(mut options: Options, hook: impl Fn(&HookPoint) + 'static) -> Report {
    options.hook = Some(Rc::new(hook));
    run(&options)
}

/// Runs with a variable that is set in the workers alone.
fn run_with_variable(options: Options, name: &'static str, value: &'static str) -> Report {
    run_with(options, move |point| {
        if point.step == Step::Init {
            // SAFETY: the worker has only one thread so far.
            unsafe { std::env::set_var(name, value) };
        }
    })
}

/// Each finding, as `ID: MESSAGE`.
fn findings(report: &Report) -> Vec<String> {
    let line = |it: &Finding| format!("{}: {}", it.id, it.message);
    report.findings.iter().map(line).collect()
}

fn statuses(report: &Report) -> Vec<CaseStatus> {
    report.cases.iter().map(|case| case.status).collect()
}
