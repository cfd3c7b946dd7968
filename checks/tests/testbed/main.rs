//! The test bed: its matrix, its checks, and workers that die.
//!
//! Every test is serial, since a fork would inherit the locks of another test's thread. The
//! workers here start threads, so the lock is a file: see `docs/microtests.md`.

mod deaths;
mod filters;
mod loading;
mod numbers;
mod planted_faults;
mod samples;

// The codec and the inputs are no part of the API.
#[allow(dead_code)]
#[path = "../../src/testbed/number.rs"]
mod number;
#[path = "../../src/testbed/pattern.rs"]
mod pattern;

use std::rc::Rc;
use std::time::Duration;

use ginproof_checks::testbed::{self, HookPoint, Options, Processes, Standing, Swept};

/// For runs that are not meant to hang.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);

/// `cases` holds patterns, with spaces between them.
fn options(ranks: u32, processes: Processes, cases: &str) -> Options {
    let mut options = Options::default();
    (options.ranks, options.processes) = (vec![ranks], Some(processes));
    options.cases = cases.split_whitespace().map(String::from).collect();
    options.timeout = Some(LONG_TIMEOUT);
    options
}

fn run(options: &Options) -> Swept {
    testbed::run(None, options, |_, _| ()).unwrap()
}

fn run_with(mut options: Options, hook: impl Fn(&HookPoint) + 'static) -> Swept {
    options.hook = Some(Rc::new(hook));
    run(&options)
}

/// Each failure, as `ID: MESSAGE`.
fn problems(swept: &Swept) -> Vec<String> {
    let problems = swept.cases.iter().filter_map(|case| case.problem.as_ref());
    problems
        .map(|it| format!("{}: {}", it.id, it.message))
        .collect()
}

fn standings(swept: &Swept) -> Vec<Standing> {
    swept.cases.iter().map(|case| case.result).collect()
}

/// For a hook at `Step::Init`.
fn set_in_worker(name: &str, value: &str) {
    // SAFETY: the worker has only one thread so far.
    unsafe { std::env::set_var(name, value) };
}
