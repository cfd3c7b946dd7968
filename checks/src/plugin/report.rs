//! From how each case ended to what is reported.

use std::time::Duration;

use serde::Serialize;

use super::Error;
use super::cases::RuleCase;
use super::error::{CaseError, Rule};
use crate::rma::PluginInfo;
use ginproof_harness::process::{ChildFailure, Exit};
use ginproof_harness::ranks::{Cause, JobFailure, RankSnapshot};

/// The result of [`check`](super::check).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Checked {
    /// What was checked, unless loading it crashed.
    pub plugin: Option<PluginInfo>,
    /// How many ranks it ran on.
    pub ranks: u32,
    /// Every selected case, in the order that they ran.
    pub cases: Vec<CaseResult>,
    /// What is wrong.
    pub problems: Vec<Problem>,
    unusable: bool,
    timed_out: bool,
}

/// What came of one case.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct CaseResult {
    /// Its name.
    pub name: &'static str,
    /// The id of its rule.
    pub rule: String,
    /// How it ended.
    pub result: Standing,
    /// Why it did not run, if it didn't.
    pub reason: Option<String>,
}

/// How a case ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Standing {
    /// Every check held.
    Passed,
    /// It could not put its rule to the test, as with too few ranks or a slot that may be
    /// null and is.
    NotRun,
    /// It applies and could not run, so the plugin can't pass.
    Blocked,
    /// An inferred rule was broken, and no result was wrong.
    Warned,
    /// A documented rule was broken, a result was wrong, or the plugin crashed or hung.
    Failed,
}

/// One thing that is wrong with the plugin.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Problem {
    /// The rule's id, or `proxy`.
    pub id: String,
    /// What happened, and on which rank.
    pub message: String,
    /// Whether it is more than a warning.
    pub fails: bool,
    /// The cases that it showed in. The message is the first one's.
    pub cases: Vec<&'static str>,
    /// The last lines that the rank printed or logged.
    pub output: String,
    /// What another case's problem has to share to be this one again.
    sameness: Option<String>,
}

impl Checked {
    pub(super) fn of(plugin: Option<PluginInfo>, ranks: u32) -> Self {
        Self {
            plugin,
            ranks,
            cases: Vec::new(),
            problems: Vec::new(),
            unusable: false,
            timed_out: false,
        }
    }

    /// How many cases ended so.
    pub fn count(&self, result: Standing) -> usize {
        self.cases
            .iter()
            .filter(|case| case.result == result)
            .count()
    }

    pub(super) fn is_unusable(&self) -> bool {
        self.unusable
    }

    /// Whether a case has failed for lack of time. The plugin can then no longer pass.
    pub(super) fn has_timed_out(&self) -> bool {
        self.timed_out
    }

    pub(super) fn skip(&mut self, case: &RuleCase) {
        self.record(
            case,
            Standing::Blocked,
            Some("the plugin does not start".to_owned()),
        );
    }

    pub(super) fn judge(
        &mut self,
        case: &RuleCase,
        failure: Option<JobFailure<CaseError>>,
        timeout: Duration,
    ) -> Result<(), Error> {
        let Some(failure) = failure.map(|failure| blame_the_stuck(failure, timeout)) else {
            self.record(case, Standing::Passed, None);
            return Ok(());
        };
        let on_rank = |text: &str| format!("rank {}: {text}", failure.rank);
        let (rule, fails, message, sameness) = match &failure.cause {
            Cause::Process(ChildFailure::NotStarted(why)) => {
                return Err(Error::CouldNotRun(why.clone()));
            }
            // It did so on being loaded, before any case.
            Cause::Process(lost) if self.plugin.is_none() => {
                self.unusable = true;
                (Rule::Documented(1), true, failure.describe(lost), None)
            }
            Cause::Process(lost) => {
                let call = failure
                    .snapshot()
                    .and_then(|snapshot| snapshot.call.as_ref());
                let sameness = call.map(|call| format!("{lost} in {}", call.name));
                (
                    case.rule,
                    !case.gives_bad_input,
                    failure.describe(lost),
                    sameness,
                )
            }
            Cause::Failed(CaseError::NotRun(why)) => {
                self.record(case, Standing::NotRun, Some(why.clone()));
                return Ok(());
            }
            Cause::Failed(CaseError::Blocked(why)) => {
                self.record(case, Standing::Blocked, Some(why.clone()));
                return Ok(());
            }
            Cause::Failed(CaseError::DidNotStart(why)) => {
                self.unusable = true;
                (Rule::Documented(1), true, on_rank(why), None)
            }
            Cause::Failed(CaseError::Broken(rule, text)) => {
                (*rule, rule.fails(), on_rank(text), None)
            }
            Cause::Failed(CaseError::TimedOut(rule, text)) => (*rule, true, on_rank(text), None),
            // A documented rule that could not be checked has not been kept.
            Cause::Failed(CaseError::Refused(rule, text)) => {
                let rule = rule.unwrap_or(case.rule);
                (
                    rule,
                    rule.fails() || case.rule.fails(),
                    on_rank(text),
                    Some(text.clone()),
                )
            }
        };
        let was_slow = matches!(
            failure.cause,
            Cause::Process(ChildFailure::Ended(Exit::Hung))
                | Cause::Failed(CaseError::TimedOut(..))
        );
        self.timed_out |= fails && was_slow;
        self.record(
            case,
            if fails {
                Standing::Failed
            } else {
                Standing::Warned
            },
            None,
        );

        let is_same = |old: &&mut Problem| {
            sameness.is_some() && old.sameness == sameness && old.fails >= fails
        };
        match self.problems.iter_mut().find(is_same) {
            Some(problem) => problem.cases.push(case.name),
            None => self.problems.push(Problem {
                id: rule.id(),
                message,
                fails,
                cases: vec![case.name],
                output: failure
                    .snapshot()
                    .map(|snapshot| snapshot.output.clone())
                    .unwrap_or_default(),
                sameness,
            }),
        }
        Ok(())
    }

    fn record(&mut self, case: &RuleCase, result: Standing, reason: Option<String>) {
        let (name, rule) = (case.name, case.rule.id());
        self.cases.push(CaseResult {
            name,
            rule,
            result,
            reason,
        });
    }
}

/// A rank that gave up waiting may have been waiting for one that is stuck in a call.
fn blame_the_stuck(mut failure: JobFailure<CaseError>, timeout: Duration) -> JobFailure<CaseError> {
    let is_stuck = |snapshot: &RankSnapshot| {
        snapshot
            .call
            .as_ref()
            .is_some_and(|call| call.age > timeout / 4)
    };
    if let Cause::Failed(CaseError::TimedOut(..)) = failure.cause
        && let Some(rank) = failure.snapshots.iter().position(is_stuck)
    {
        (failure.rank, failure.cause) =
            (rank as u32, Cause::Process(ChildFailure::Ended(Exit::Hung)));
    }
    failure
}
