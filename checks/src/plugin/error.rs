//! How a case ends early on one rank.

use std::fmt;

use ginproof_seams::Status;
use ginproof_seams::abi::load::LoadError;
use ginproof_seams::hip::HipError;
use serde::{Deserialize, Serialize};

use super::usage::Resource;
use crate::rma::FailedCall;

/// A rule of the contract, or the part of one that a check rests on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Rule {
    /// To break it fails the plugin.
    Documented(u8),
    /// To break it is a warning, as long as all that the plugin accepted comes out right.
    Inferred(u8),
    /// No one rule: our proxy has to work over the plugin.
    Proxy,
}

impl Rule {
    pub fn id(self) -> String {
        match self {
            Self::Documented(number) | Self::Inferred(number) => format!("R{number}"),
            Self::Proxy => "proxy".to_owned(),
        }
    }

    pub fn fails(self) -> bool {
        !matches!(self, Self::Inferred(_))
    }

    /// For a wrong result of an accepted operation, which no reading of the contract allows.
    pub fn as_failure(self) -> Self {
        match self {
            Self::Inferred(number) => Self::Documented(number),
            other => other,
        }
    }

    pub fn broken(self, message: impl Into<String>) -> CaseError {
        CaseError::Broken(self, message.into())
    }

    pub fn wrong(self, symptom: Symptom, message: impl Into<String>) -> CaseError {
        CaseError::Wrong(self, symptom, message.into())
    }

    pub fn require(self, holds: bool, message: impl Into<String>) -> Result {
        holds.then_some(()).ok_or_else(|| self.broken(message))
    }
}

/// The kind of a wrong result. Cases that show the same kind are taken to share a cause.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Symptom {
    /// Bytes are missing, wrong, or where none belong.
    Bytes,
    /// A signal's word did not come to its total.
    Total,
    /// A request was never done.
    Unfinished,
    /// All came right, but later than a signal or a flush had promised.
    Order,
    /// A source was read after its put was done.
    LateRead,
    /// An operation failed, and the plugin did not say so.
    Unreported,
}

pub type Result<T = (), E = CaseError> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CaseError {
    /// The plugin did not start, so no other case can run.
    DidNotStart(String),
    /// A check failed.
    Broken(Rule, String),
    /// A result was wrong. That fails the plugin under any rule.
    Wrong(Rule, Symptom, String),
    /// The same, for an operation that was given until the time was up.
    TimedOut(Rule, Symptom, String),
    /// A resource grew with each cycle of some calls.
    Leaked(Rule, Resource, String),
    /// A call failed, by breaking this rule if that is known.
    Refused(Option<Rule>, String),
    /// The case doesn't apply to this plugin.
    NotRun(String),
    /// The case applies and can't run, so the plugin can't pass.
    Blocked(String),
}

impl CaseError {
    pub fn lacking(what: &str) -> Self {
        Self::NotRun(format!("it needs {what}"))
    }

    /// Makes a refusal fail the plugin, for a case that would otherwise end with much unchecked.
    pub fn failing(self, rule: Rule) -> Self {
        match self {
            Self::Refused(own, text) => Self::Refused(Some(own.unwrap_or(rule).as_failure()), text),
            other => other,
        }
    }
}

impl fmt::Display for CaseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use CaseError::*;
        let (DidNotStart(text)
        | Broken(_, text)
        | Wrong(_, _, text)
        | TimedOut(_, _, text)
        | Leaked(_, _, text)
        | Refused(_, text)
        | NotRun(text)
        | Blocked(text)) = self;
        f.write_str(text)
    }
}

impl From<Status> for CaseError {
    fn from(status: Status) -> Self {
        let Some(FailedCall {
            call, violation, ..
        }) = FailedCall::take_last(status)
        else {
            return Self::Refused(None, format!("our proxy failed: {status}"));
        };
        let code = status as u32;
        match violation.map(|it| (it.rule(), it.to_string())) {
            Some((4, text)) => Self::Refused(Some(Rule::Documented(4)), text),
            Some((rule, text)) => Self::Refused(Some(Rule::Inferred(rule)), text),
            None => Self::Refused(None, format!("{call} returned {code} ({status})")),
        }
    }
}

impl From<LoadError> for CaseError {
    fn from(why: LoadError) -> Self {
        Self::DidNotStart(why.to_string())
    }
}

impl From<HipError> for CaseError {
    fn from(error: HipError) -> Self {
        Self::Blocked(format!("the GPU runtime failed: {error}"))
    }
}
