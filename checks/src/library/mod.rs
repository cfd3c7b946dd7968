//! `ginproof check` on our proxy or a released library's.
//!
//! One worker loads the library. Every case, and every run of a sweep, is a fork of that.

mod acceptance;
mod case;
mod judge;
mod options;
mod random_runs;
mod soak;

use ginproof_harness::{Error, Progress, Report, Selectable};
use ginproof_suites::Case;

use crate::accepted::Tried;
use crate::implementation::Loaded;
use judge::Judge;
pub use options::Options;

/// Runs the cases, and compares what they show with the release's known bugs.
pub fn run(options: &Options, progress: &dyn Fn(Progress)) -> Result<Report, Error> {
    let implementation = &options.implementation;
    implementation.in_worker(progress, |loaded, progress| {
        let checks = select(loaded, options)?;
        let mut judge = Judge::new(loaded, options);
        for (done, check) in checks.iter().enumerate() {
            progress(Progress::count("cases", done, checks.len()));
            let observed = match (check, options.fault) {
                (Check::Case(case), Some(fault)) => case::run_one_fault(loaded, case, fault)?,
                (_, Some(_)) => None,
                (Check::Case(case), _) => {
                    Some(case::run(loaded, case, options.cases.names(check))?)
                }
                (Check::RandomRuns, _) => {
                    let is_accepted = |seen: &[_]| judge.accepts(&check.name(), seen);
                    Some(random_runs::run(loaded, options, &is_accepted, progress)?)
                }
                (Check::Soak, _) => Some(soak::run(loaded, options.soak, progress)?),
            };
            if let Some(observed) = observed {
                let tried = match check {
                    Check::RandomRuns => Tried::Seeds {
                        first: options.seed,
                        count: observed.runs,
                    },
                    _ => Tried::Whole,
                };
                judge.add_case(check.name(), check.rules(), observed, tried);
            }
        }
        match options.fault {
            Some(fault) if judge.is_empty() => Err(Error::BadInput(format!(
                "fault {fault} names no call that can fail in a selected sweep"
            ))),
            _ => judge.report(),
        }
    })
}

/// What the report lists as one case.
enum Check {
    Case(Case),
    RandomRuns,
    Soak,
}

impl Selectable for Check {
    fn name(&self) -> String {
        match self {
            Self::Case(case) => case.name.clone(),
            Self::RandomRuns => "random_runs_match_our_proxy".into(),
            Self::Soak => "a_ring_outlasts_2_to_the_32_descriptors".into(),
        }
    }

    fn rules(&self) -> Vec<String> {
        match self {
            Self::Case(case) => case.rules.iter().map(ToString::to_string).collect(),
            Self::RandomRuns => vec![crate::replay::DIFFERS.into()],
            Self::Soak => vec!["G7".into()],
        }
    }
}

/// The selected checks. An option that is for another check would do nothing, and is refused.
fn select(loaded: &Loaded, options: &Options) -> Result<Vec<Check>, Error> {
    let mut checks: Vec<_> = loaded.cases().into_iter().map(Check::Case).collect();
    checks.extend((!loaded.is_own()).then_some(Check::RandomRuns));
    checks.push(Check::Soak);
    let checks = options.cases.select(checks)?;

    let runs = options.runs.unwrap_or(random_runs::DEFAULT_RUNS);
    let has_own_runs = runs > 0 && (runs, options.seed) != (random_runs::DEFAULT_RUNS, 0);
    for (check, is_asked_for) in [
        (Check::RandomRuns, has_own_runs),
        (Check::Soak, options.soak),
    ] {
        let name = check.name();
        if is_asked_for && !checks.iter().any(|it| it.name() == name) {
            return Err(Error::BadInput(format!(
                "the flags ask for {name}, which is not among the selected cases"
            )));
        }
    }
    Ok(checks)
}
