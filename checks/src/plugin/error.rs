//! How a case ends early on one rank.

use std::fmt;

use ginproof_seams::Status;
use ginproof_seams::hip::HipError;
use serde::{Deserialize, Serialize};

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

    pub fn require(self, holds: bool, message: impl Into<String>) -> Result {
        holds.then_some(()).ok_or_else(|| self.broken(message))
    }
}

pub type Result<T = (), E = CaseError> = std::result::Result<T, E>;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum CaseError {
    /// The plugin did not start, so no other case can run.
    DidNotStart(String),
    /// A check failed.
    Broken(Rule, String),
    /// An accepted operation did not finish, or its bytes or its signal never came right.
    /// That fails the plugin under any rule.
    TimedOut(Rule, String),
    /// A call failed, by breaking this rule if that is known.
    Refused(Option<Rule>, String),
    /// The case doesn't apply to this plugin.
    NotRun(String),
    /// The case applies and can't run, so the plugin can't pass.
    Blocked(String),
}

impl fmt::Display for CaseError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        use CaseError::*;
        let (DidNotStart(text)
        | Broken(_, text)
        | TimedOut(_, text)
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

impl From<HipError> for CaseError {
    fn from(error: HipError) -> Self {
        Self::Blocked(format!("the GPU runtime failed: {error}"))
    }
}
