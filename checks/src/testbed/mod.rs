//! `ginproof testbed`: eight collectives over symmetric windows, across workers that may die.
//! `docs/testbed.md` has the matrix and the checks.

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
#[cfg(test)]
mod tests;

use std::time::{Duration, Instant};

use ginproof_harness::ranks::{Cause, Team};
use ginproof_harness::{CaseStatus, Error, Progress, Report};

use self::batch::Batch;
pub use self::batch::{Hook, HookPoint, Step};
pub use self::options::{Options, Processes, RcclVariables};
use self::report::{Failure, Row};
pub use self::subject::Subject;
use self::subject::{StepError, SubjectInfo};

/// Loading a library is no step of a case, and may be slow.
const LOAD_LIMIT: Duration = Duration::from_secs(60);

/// Runs the matrix in workers forked here, or on the ranks that a launcher started.
pub fn run(
    mut launched: Option<&mut Team>,
    options: &Options,
    progress: &dyn Fn(Progress),
) -> Result<Report, Error> {
    let cases = options.select()?;
    let (info, mut death) = identify(launched.as_deref_mut(), &options.subject)?;
    let shapes = options.shapes(launched.as_ref().map(|team| team.size()), info.gpus)?;
    let mut rows: Vec<Row> = Vec::new();
    for &(ranks, processes) in &shapes {
        let mut local = Team::local(processes.workers(ranks));
        let obstacle = info.lacks_gpus(ranks).filter(|_| launched.is_none());
        let team = launched.as_deref_mut().unwrap_or(&mut local);
        let (earlier, total) = (rows.len() * cases.len(), shapes.len() * cases.len());
        let on_case = |done| progress(Progress::count("cases", earlier + done, total));
        let mut row = Row {
            ranks,
            processes,
            cases: Vec::new(),
        };
        while let rest @ [first, ..] = &cases[row.cases.len()..] {
            on_case(row.cases.len());
            // A process reads its parameters once, so another flag needs other workers.
            let key = (first.collective, first.flag);
            let same = rest.iter().take_while(|it| (it.collective, it.flag) == key);
            let batch = Batch {
                options,
                ranks,
                processes,
                cases: &rest[..same.count()],
            };
            let so_far = rows.iter().chain([&row]);
            let failures = so_far.map(|it| it.count(CaseStatus::Failed)).sum();
            if let Some(why) = &obstacle {
                row.skip(rest, why);
            } else if options.max_failures.is_some_and(|most| most <= failures) {
                let why = format!("the limit on failures, {failures}, was reached");
                row.skip(rest, &why);
            } else if let Some(failure) = death.take() {
                row.fail(&batch, 0, Duration::ZERO, &failure);
            } else {
                attempt(team, &batch, &mut row, &on_case)?;
            }
        }
        rows.push(row);
    }
    Ok(report::report(options, &info.name, rows))
}

/// One set of workers, which runs the batch up to its first failure.
fn attempt(
    team: &mut Team,
    batch: &Batch,
    row: &mut Row,
    on_case: &dyn Fn(usize),
) -> Result<(), Error> {
    let (workers, mut reports, mut ends) = (team.size(), 0, vec![Instant::now()]);
    let count = |_, (): ()| {
        // No worker starts a case before all have reported the last.
        reports += 1;
        if reports % workers == 0 {
            on_case(row.cases.len() + ends.len());
            ends.push(Instant::now());
        }
    };
    let outcome = team.run_with(batch.options.limit(), |worker| batch.run(worker), count);
    if outcome.is_err() {
        // A worker that dies as it stops fails the last case.
        ends.truncate(batch.cases.len());
    }
    for (case, times) in batch.cases.iter().zip(ends.windows(2)) {
        row.add(case, CaseStatus::Passed, times[1] - times[0]);
    }
    if let Err(failure) = outcome {
        let (failure, passed) = (failure.of_the_subject()?, ends.len() - 1);
        match &failure.cause {
            Cause::Failed(StepError::NotRun(why)) => row.skip(&batch.cases[passed..], why),
            _ => row.fail(batch, passed, ends[passed].elapsed(), &failure),
        }
    }
    Ok(())
}

/// Loads the subject in a worker, for the parent must never start a GPU runtime. A crash or
/// a hang there fails the first case, since it may not come again.
fn identify(
    team: Option<&mut Team>,
    subject: &Subject,
) -> Result<(SubjectInfo, Option<Failure>), Error> {
    let mut alone = Team::local(1);
    let identified = team.unwrap_or(&mut alone).run(LOAD_LIMIT, |worker| {
        let _step = worker.tracker().enter("init");
        subject.identify(worker.tracker())
    });
    let failure = match identified {
        Ok(mut infos) => return Ok((infos.swap_remove(0), None)),
        Err(failure) => failure.of_the_subject()?,
    };
    match failure.cause {
        Cause::Failed(StepError::NotRun(why)) => Err(Error::CannotRun(why)),
        Cause::Failed(StepError::Failed(_, why)) => Err(Error::BadInput(why)),
        Cause::Process(_) => {
            let name = "a library that dies as it loads".into();
            Ok((SubjectInfo { name, gpus: None }, Some(failure)))
        }
    }
}
