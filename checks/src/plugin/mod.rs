//! `ginproof check --plugin`: the conformance suite for RMA plugins.
//!
//! Each case is one job of a [`Team`], so it starts with fresh processes that load the
//! plugin anew. The rule ids, R1 to R35, are defined in `docs/plugin-contract.md`.

mod buffer;
mod cases;
mod connection;
mod deferred;
mod error;
mod exchange;
mod options;
mod plan;
mod random;
mod rank;
mod report;
mod traffic;
mod usage;
mod verdict;

use ginproof_harness::process::{ChildFailure, Exit};
use ginproof_harness::ranks::{Cause, Team};
use ginproof_harness::{CaseStatus, Error, Progress, Report};

use self::cases::{Body, RuleCase};
pub use self::options::*;
pub(crate) use self::random::FailedRound;
use self::rank::Job;
use self::report::Reporter;
use self::verdict::Failure;
use crate::rma::PluginInfo;

pub fn run(
    team: &mut Team,
    options: &Options,
    progress: &dyn Fn(Progress),
) -> Result<Report, Error> {
    let cases = options.cases.select(cases::all())?;
    let options = &agree_on(team, options)?;
    let identified = identify(team, options)?;
    let mut reporter = Reporter::new(options, identified.as_ref().ok().cloned());
    let (mut death, mut timed) = (identified.err(), options.clone());
    for (done, case) in cases.iter().enumerate() {
        progress(Progress::count("cases", done, cases.len()));
        if reporter.is_unusable {
            reporter.add(case, CaseStatus::Blocked, Some("the plugin does not start"));
            continue;
        }
        if options.fail_fast && reporter.has_failed() {
            reporter.add(
                case,
                CaseStatus::Blocked,
                Some("--fail-fast stopped the check"),
            );
            continue;
        }
        let is_lost = reporter.has_timed_out && !options.may_be_accepted;
        timed.timeout = options.timeout / if is_lost { 5 } else { 1 };
        match death.take() {
            Some(failure) => reporter.add_failure(case, failure, timed.timeout),
            None => run_case(team, &timed, case, &mut reporter, progress)?,
        }
    }
    Ok(reporter.finish(team.size()))
}

fn run_case(
    team: &mut Team,
    options: &Options,
    case: &RuleCase,
    reporter: &mut Reporter,
    progress: &dyn Fn(Progress),
) -> Result<(), Error> {
    let timeout = options.timeout;
    match case.body {
        Body::Job(body) => match team.run(timeout, |it| Job::run(it, options, case.rule, body)) {
            Ok(_) => reporter.add(case, CaseStatus::Passed, None),
            Err(failure) => reporter.add_failure(case, failure.of_the_subject()?, timeout),
        },
        Body::RandomRuns if options.runs == Some(0) => {
            reporter.add(case, CaseStatus::NotRun, Some("--runs is 0"));
        }
        Body::RandomRuns => match random::run(team, options, progress)? {
            None => reporter.add(case, CaseStatus::Passed, None),
            Some(found)
                if !options.may_be_accepted && reporter.can_explain(case, &found.failure) =>
            {
                reporter.add_counterexample(case, found, timeout);
            }
            Some(found) => {
                reporter.add_counterexample(case, found.shrink(team, options, progress)?, timeout);
            }
        },
    }
    Ok(())
}

/// Only rank 0 reads the file of accepted findings, and all ranks must run the same jobs.
fn agree_on(team: &mut Team, options: &Options) -> Result<Options, Error> {
    let ranks = team.run(options.timeout, |_| {
        Ok::<_, String>(options.may_be_accepted)
    });
    let may_be_accepted = ranks.map_err(Error::cannot_run)?[0];
    Ok(Options {
        may_be_accepted,
        fail_fast: options.fail_fast && !may_be_accepted,
        ..options.clone()
    })
}

/// Loads the library on every rank. A crash or a hang there fails the first case, since it
/// may not come again.
fn identify(team: &mut Team, options: &Options) -> Result<Result<PluginInfo, Failure>, Error> {
    let identified = team.run(options.timeout, |worker| {
        let info = (options.source).identify(worker.tracker(), options.version, options.net);
        info.map_err(error::CaseError::DidNotStart)
    });
    let failure = match identified {
        Ok(mut infos) => return Ok(Ok(infos.swap_remove(0))),
        Err(failure) => failure.of_the_subject()?,
    };
    match &failure.cause {
        Cause::Failed(why) => Err(Error::bad_input(why)),
        // The dynamic loader maps what the headers promise, and doesn't check.
        Cause::Process(ChildFailure::Ended(Exit::Signal(libc::SIGBUS))) => Err(Error::BadInput(
            format!("cannot load the plugin, whose file may be cut short: {failure}"),
        )),
        Cause::Process(_) => Ok(Err(failure)),
    }
}
