//! What `ginproof check` and `ginproof replay` do, on our proxy or a released library's.
//!
//! One child loads the library. Every case, and every run of a sweep, is a fork of that.
//!
//! ```
//! use ginproof_checks::library::{Options, Source, check};
//!
//! let mut options = Options::default();
//! options.case = Some("flush".into());
//! let checked = check(&Source::Own, &options, |_| ())?;
//! assert!(checked.problems.is_empty() && !checked.cases.is_empty());
//! # Ok::<(), ginproof_checks::library::Error>(())
//! ```

mod differential;
mod judge;
mod replay;
mod soak;
mod symptom;
mod target;
mod trial;

use ginproof_fakes::Fault;
use serde::{Deserialize, Serialize};

pub use ginproof_shims::library::{Image, Refusal};
pub use judge::{CaseResult, Checked, Problem, Sighting, Standing};
pub use replay::{Replayed, replay};
pub use target::{Identity, Source};

use ginproof_harness::process::ChildFailure;
use target::Target;
use trial::Trial;

/// What to run.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Options {
    /// Only the case of this name, or else those whose name holds it or that check this rule.
    pub case: Option<String>,
    /// Only this fault of each sweep.
    pub fault: Option<Fault>,
    /// How many random runs to compare with our proxy. Our own proxy takes none.
    pub runs: u64,
    /// The seed of the first; the others count on from it.
    pub seed: u64,
    /// Whether to take one ring past its 2^32nd descriptor, which takes minutes.
    pub soak: bool,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            case: None,
            fault: None,
            runs: 200,
            seed: 0,
            soak: false,
        }
    }
}

/// How far a stage has come.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Progress {
    /// What is counted, in the plural.
    pub unit: String,
    /// How many are done.
    pub done: u64,
    /// How many there are.
    pub total: u64,
}

/// Why there is no verdict.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The library can't be loaded. The text reads on from its name.
    #[error("{0}")]
    Refused(String),
    /// [`Options::case`] selects nothing.
    #[error("no case has {0:?} in its name or as a rule")]
    NoSuchCase(String),
    /// [`Options::fault`] is no call of a selected sweep.
    #[error("fault {0} names no call that can fail in a selected sweep")]
    NoSuchFault(String),
    /// [`Options::case`] leaves out this case, which another option is for.
    #[error("the flags ask for {0}, which is not among the selected cases")]
    NotSelected(String),
    /// A process of our own was lost, or could not be started.
    #[error("a worker process {0}")]
    Worker(ChildFailure),
}

/// Tells the caller of a stage's progress: the unit, how many are done, and of how many.
type Tell<'a> = &'a mut dyn FnMut(&str, u64, u64);

/// Runs the cases on `source`, and judges them against its release's pins.
pub fn check(
    source: &Source,
    options: &Options,
    progress: impl FnMut(Progress),
) -> Result<Checked, Error> {
    let work = |target: &Target, tell: Tell| {
        let trials = trials(target, options, tell)?;
        Ok(judge::judge(target, trials, options.fault.is_some()))
    };
    source.host(work, progress)
}

fn trials(target: &Target, options: &Options, tell: Tell) -> Result<Vec<Trial>, Error> {
    let mut cases = target.cases();
    let others = [differential::NAME, soak::NAME];
    let wanted = options.case.as_deref().unwrap_or_default();
    let is_whole_name = others.contains(&wanted) || cases.iter().any(|case| case.name == wanted);
    let selects = |name: &str, rules: &[&str]| match is_whole_name {
        true => name == wanted,
        false => name.contains(wanted) || rules.iter().any(|it| it.eq_ignore_ascii_case(wanted)),
    };
    cases.retain(|case| selects(&case.name, case.rules));
    let compares = !target.is_own() && selects(differential::NAME, differential::RULES);
    let soaks = selects(soak::NAME, soak::RULES);
    let usual = Options::default();
    if !compares && options.runs > 0 && (options.runs, options.seed) != (usual.runs, usual.seed) {
        return Err(Error::NotSelected(differential::NAME.to_owned()));
    }
    if options.soak && !soaks {
        return Err(Error::NotSelected(soak::NAME.to_owned()));
    }

    let (mut trials, total) = (Vec::new(), cases.len() as u64);
    if let Some(fault) = options.fault {
        for case in &cases {
            trials.extend(Trial::of_one_fault(target, case, fault)?);
        }
        let found = (!trials.is_empty()).then_some(trials);
        return found.ok_or_else(|| Error::NoSuchFault(fault.to_string()));
    }
    for (done, case) in (0..).zip(&cases) {
        tell("cases", done, total);
        trials.push(Trial::of(target, case, is_whole_name)?);
    }
    if compares {
        trials.push(differential::trial(target, options, tell)?);
    }
    if soaks {
        trials.push(soak::trial(target, options.soak, tell)?);
    }
    let found = (!trials.is_empty()).then_some(trials);
    found.ok_or_else(|| Error::NoSuchCase(wanted.to_owned()))
}
