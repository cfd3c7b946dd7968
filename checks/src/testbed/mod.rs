//! Eight collectives over symmetric windows, across workers that may die: what
//! `ginproof testbed` does. `docs/testbed.md` has the matrix and the checks.
//!
//! ```
//! use ginproof_checks::testbed::{Options, Standing, run};
//!
//! let mut options = Options::default();
//! options.ranks = vec![2];
//! options.cases = vec!["AllReduce.f16.n7".into()];
//! options.timeout = Some(std::time::Duration::from_secs(60));
//! let swept = run(None, &options, |_, _| ())?;
//! assert_eq!(swept.count(Standing::Passed), 8);
//! # Ok::<(), ginproof_checks::testbed::Error>(())
//! ```

mod call;
mod image;
#[cfg(feature = "hw")]
mod library;
mod life;
mod matrix;
mod number;
mod options;
mod own;
mod pattern;
mod subject;
mod verdict;

use std::time::{Duration, Instant};

pub use life::{Hook, Moment, Step};
pub use options::{Filters, MAX_RANKS, Options, Processes};
pub use subject::Subject;
pub use verdict::{CaseResult, Problem, Standing, Swept};

pub use crate::plugin::Error;

use self::life::Sweep;
use self::subject::{Identity, Stop};
use ginproof_harness::process::ChildFailure;
use ginproof_harness::ranks::{Cause, JobFailure, Team};

/// Loading a library is no step of a case, and may be slow.
const LOAD_LIMIT: Duration = Duration::from_secs(60);

/// Runs the matrix in workers forked here, or on the ranks that a launcher started.
/// `on_case` hears how many cases are done, and how many there are.
pub fn run(
    mut launched: Option<&mut Team>,
    options: &Options,
    mut on_case: impl FnMut(usize, usize),
) -> Result<Swept, Error> {
    let cases = options.select()?;
    let (identity, mut death) = identify(launched.as_deref_mut(), &options.subject)?;
    let shapes = options.shapes(launched.as_ref().map(|team| team.size()), identity.gpus)?;
    let mut swept = Swept::of(&identity);
    let mut on_case = |done| on_case(done, shapes.len() * cases.len());
    for &(ranks, processes) in &shapes {
        let mut local = Team::local(processes.workers(ranks));
        let obstacle = identity.lacks_gpus(ranks).filter(|_| launched.is_none());
        let team = launched.as_deref_mut().unwrap_or(&mut local);
        // A process reads its parameters once, so another flag needs other workers.
        for cases in cases.chunk_by(|a, b| (a.collective, a.flag) == (b.collective, b.flag)) {
            let mut sweep = Sweep {
                options,
                ranks,
                processes,
                cases,
            };
            while !sweep.cases.is_empty() {
                let before = swept.cases.len();
                on_case(before);
                let failures = swept.count(Standing::Failed);
                match &obstacle {
                    Some(why) => swept.skip(&sweep, sweep.cases, why),
                    None if failures >= options.max_failures => {
                        let why = format!("the limit on failures, {failures}, was reached");
                        swept.skip(&sweep, sweep.cases, &why);
                    }
                    None if let Some(halt) = death.take() => {
                        swept.fail(&sweep, &sweep.cases[0], Duration::ZERO, &halt);
                    }
                    None => attempt(team, &sweep, &mut swept, &mut on_case)?,
                }
                sweep.cases = &sweep.cases[swept.cases.len() - before..];
            }
        }
    }
    Ok(swept)
}

/// One set of workers, which runs the sweep up to its first failure.
fn attempt(
    team: &mut Team,
    sweep: &Sweep,
    swept: &mut Swept,
    on_case: &mut impl FnMut(usize),
) -> Result<(), Error> {
    let (workers, mut reports, mut ends) = (team.size(), 0, vec![Instant::now()]);
    let count = |_, (): ()| {
        // No worker starts a case before all have reported the last.
        reports += 1;
        if reports % workers == 0 {
            on_case(swept.cases.len() + ends.len());
            ends.push(Instant::now());
        }
    };
    let outcome = team.run_with(sweep.options.limit(), |worker| sweep.run(worker), count);
    if outcome.is_err() {
        // A worker that dies as it stops fails the last case.
        ends.truncate(sweep.cases.len());
    }
    for (case, times) in sweep.cases.iter().zip(ends.windows(2)) {
        swept.pass(sweep, case, times[1] - times[0]);
    }
    let (Err(halt), passed) = (outcome, ends.len() - 1) else {
        return Ok(());
    };
    match &halt.cause {
        Cause::Process(ChildFailure::NotStarted(why)) => {
            return Err(Error::CouldNotRun(why.clone()));
        }
        Cause::Failed(Stop::NotRun(why)) => swept.skip(sweep, &sweep.cases[passed..], why),
        _ => swept.fail(sweep, &sweep.cases[passed], ends[passed].elapsed(), &halt),
    }
    Ok(())
}

/// Loads the subject in a worker, for the parent must never start a GPU runtime. A crash or
/// a hang there is the first case's, since it may not come again.
fn identify(
    launched: Option<&mut Team>,
    subject: &Subject,
) -> Result<(Identity, Option<JobFailure<Stop>>), Error> {
    let mut alone = Team::local(1);
    let identified = launched.unwrap_or(&mut alone).run(LOAD_LIMIT, |worker| {
        let _step = worker.tracker().enter("init");
        subject.identify(worker.tracker())
    });
    match identified {
        Ok(mut identities) => Ok((identities.swap_remove(0), None)),
        Err(halt) => match halt.cause {
            Cause::Failed(Stop::NotRun(why)) | Cause::Process(ChildFailure::NotStarted(why)) => {
                Err(Error::CouldNotRun(why))
            }
            Cause::Failed(Stop::Failed(_, why)) => Err(Error::BadInput(why)),
            Cause::Process(_) => {
                let name = "a library that dies as it loads".into();
                Ok((subject.named(name, None), Some(halt)))
            }
        },
    }
}
