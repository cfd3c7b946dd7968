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

mod batch;
mod call;
mod contents;
#[cfg(feature = "hw")]
mod library;
mod matrix;
mod number;
mod options;
mod own;
mod pattern;
mod report;
mod subject;

use std::time::{Duration, Instant};

pub use batch::{Hook, HookPoint, Step};
pub use options::{MAX_RANKS, Options, Processes, RcclVariables};
pub use report::{CaseResult, Problem, Standing, Swept};
pub use subject::Subject;

pub use crate::plugin::Error;

use self::batch::Batch;
use self::subject::{StepError, SubjectInfo};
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
    let (info, mut death) = identify(launched.as_deref_mut(), &options.subject)?;
    let shapes = options.shapes(launched.as_ref().map(|team| team.size()), info.gpus)?;
    let mut swept = Swept::of(&info);
    let mut on_case = |done| on_case(done, shapes.len() * cases.len());
    for &(ranks, processes) in &shapes {
        let mut local = Team::local(processes.workers(ranks));
        let obstacle = info.lacks_gpus(ranks).filter(|_| launched.is_none());
        let team = launched.as_deref_mut().unwrap_or(&mut local);
        // A process reads its parameters once, so another flag needs other workers.
        for cases in cases.chunk_by(|a, b| (a.collective, a.flag) == (b.collective, b.flag)) {
            let mut batch = Batch {
                options,
                ranks,
                processes,
                cases,
            };
            while !batch.cases.is_empty() {
                let before = swept.cases.len();
                on_case(before);
                let failures = swept.count(Standing::Failed);
                match &obstacle {
                    Some(why) => swept.skip(&batch, batch.cases, why),
                    None if failures >= options.max_failures => {
                        let why = format!("the limit on failures, {failures}, was reached");
                        swept.skip(&batch, batch.cases, &why);
                    }
                    None if let Some(failure) = death.take() => {
                        swept.fail(&batch, &batch.cases[0], Duration::ZERO, &failure);
                    }
                    None => attempt(team, &batch, &mut swept, &mut on_case)?,
                }
                batch.cases = &batch.cases[swept.cases.len() - before..];
            }
        }
    }
    Ok(swept)
}

/// One set of workers, which runs the batch up to its first failure.
fn attempt(
    team: &mut Team,
    batch: &Batch,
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
    let outcome = team.run_with(batch.options.limit(), |worker| batch.run(worker), count);
    if outcome.is_err() {
        // A worker that dies as it stops fails the last case.
        ends.truncate(batch.cases.len());
    }
    for (case, times) in batch.cases.iter().zip(ends.windows(2)) {
        swept.pass(batch, case, times[1] - times[0]);
    }
    let (Err(failure), passed) = (outcome, ends.len() - 1) else {
        return Ok(());
    };
    match &failure.cause {
        Cause::Process(ChildFailure::NotStarted(why)) => {
            return Err(Error::CouldNotRun(why.clone()));
        }
        Cause::Failed(StepError::NotRun(why)) => swept.skip(batch, &batch.cases[passed..], why),
        _ => swept.fail(
            batch,
            &batch.cases[passed],
            ends[passed].elapsed(),
            &failure,
        ),
    }
    Ok(())
}

/// Loads the subject in a worker, for the parent must never start a GPU runtime. A crash or
/// a hang there is the first case's, since it may not come again.
fn identify(
    launched: Option<&mut Team>,
    subject: &Subject,
) -> Result<(SubjectInfo, Option<JobFailure<StepError>>), Error> {
    let mut alone = Team::local(1);
    let identified = launched.unwrap_or(&mut alone).run(LOAD_LIMIT, |worker| {
        let _step = worker.tracker().enter("init");
        subject.identify(worker.tracker())
    });
    match identified {
        Ok(mut identities) => Ok((identities.swap_remove(0), None)),
        Err(failure) => match failure.cause {
            Cause::Failed(StepError::NotRun(why))
            | Cause::Process(ChildFailure::NotStarted(why)) => Err(Error::CouldNotRun(why)),
            Cause::Failed(StepError::Failed(_, why)) => Err(Error::BadInput(why)),
            Cause::Process(_) => {
                let name = "a library that dies as it loads".into();
                Ok((subject.named(name, None), Some(failure)))
            }
        },
    }
}
