//! What the way in which a case ended means, and which other failures share its cause.

use std::time::Duration;

use ginproof_harness::process::Exit;
use ginproof_harness::ranks::{Cause, JobFailure, RankSnapshot};

use super::error::{CaseError, Rule, Symptom};
use super::usage::Resource;

pub type Failure = JobFailure<CaseError>;

pub struct Verdict {
    pub rule: Rule,
    /// Whether it fails without `--strict`.
    pub fails: bool,
    pub sign: Sign,
}

/// What failures with one cause have in common.
#[derive(Clone, PartialEq, Eq)]
pub enum Sign {
    Result(Symptom),
    Leak(Resource),
    /// The same error from the same call.
    Refusal(String),
    /// The same crash, hang or broken check.
    Other(String),
}

impl Verdict {
    /// `None` if the case, whose rule this is, did not run.
    pub fn of(failure: &Failure, case: Rule) -> Option<Self> {
        let (rule, fails, sign) = match &failure.cause {
            Cause::Process(lost) => {
                let call = failure.snapshot().and_then(|it| it.call.as_ref());
                let call = call.map(|call| call.name.as_str());
                (case, true, Sign::Other(format!("{lost} in {call:?}")))
            }
            Cause::Failed(error) => match error {
                CaseError::NotRun(_) | CaseError::Blocked(_) => return None,
                CaseError::DidNotStart(why) => {
                    (Rule::Documented(1), true, Sign::Other(why.clone()))
                }
                CaseError::Broken(rule, text) => (*rule, rule.fails(), Sign::Other(text.clone())),
                CaseError::Wrong(rule, symptom, _) | CaseError::TimedOut(rule, symptom, _) => {
                    (*rule, true, Sign::Result(*symptom))
                }
                CaseError::Leaked(rule, resource, _) => {
                    (*rule, rule.fails(), Sign::Leak(*resource))
                }
                // A documented rule that could not be checked has not been kept.
                CaseError::Refused(rule, text) => {
                    let rule = rule.unwrap_or(case);
                    (
                        rule,
                        rule.fails() || case.fails(),
                        Sign::Refusal(text.clone()),
                    )
                }
            },
        };
        Some(Self { rule, fails, sign })
    }
}

impl Sign {
    /// Whether an operation came out wrong. One fault in moving data can show in any such way.
    pub fn is_about_data(&self) -> bool {
        matches!(self, Self::Result(_) | Self::Refusal(_))
    }
}

/// A rank that gave up waiting may have been waiting for one that is stuck in a call.
pub fn blame_a_stuck_rank(mut failure: Failure, timeout: Duration) -> Failure {
    let is_stuck = |rank: &RankSnapshot| rank.call.iter().any(|call| call.age > timeout / 4);
    if let Cause::Failed(CaseError::TimedOut(..)) = failure.cause
        && let Some(rank) = failure.snapshots.iter().position(is_stuck)
    {
        (failure.rank, failure.cause) = (rank as u32, Cause::Process(Exit::Hung.into()));
    }
    failure
}
