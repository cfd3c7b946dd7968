//! The result of a command that ran.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::case::CaseResult;
use crate::error::Error;
use crate::finding::Finding;

/// The verdict of a command, and its exit status.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Status {
    /// No finding fails the run.
    Passed = 0,
    /// A finding does.
    Findings = 1,
    BadInput = 2,
    CouldNotRun = 3,
}

impl From<&Error> for Status {
    fn from(error: &Error) -> Self {
        match error {
            Error::BadInput(_) => Self::BadInput,
            Error::CannotRun(_) => Self::CouldNotRun,
        }
    }
}

/// The result of a command that ran. Its text, JSON and JUnit are made from this alone.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Report {
    /// The text that comes before the findings, such as a table.
    pub body: String,
    /// Whether the body follows the findings instead.
    pub body_last: bool,
    pub cases: Vec<CaseResult>,
    pub findings: Vec<Finding>,
    /// A shorter form of the findings, which the text shows in their place. It decides nothing.
    pub condensed: Option<Vec<Finding>>,
    /// The totals of the last line, which follow `PASS: ` or `FAIL: `.
    pub summary: Option<String>,
    /// What `--json` says besides.
    pub fields: Map<String, Value>,
    /// Whether the findings say why the subject could not be judged, and not what is wrong with it.
    pub blocked: bool,
    /// Whether the run left out so much that it is not called a pass, though it may exit with 0.
    pub partial: bool,
    /// Why the run broke off after these results, or never began.
    pub error: Option<Error>,
}

impl Report {
    pub fn new(body: impl Into<String>) -> Self {
        Self {
            body: body.into(),
            ..Self::default()
        }
    }

    /// Sets the cases, and lists them as `cases` in the JSON object.
    pub fn with_cases(self, cases: Vec<CaseResult>) -> Self {
        let listed: Vec<_> = cases.iter().map(CaseResult::json).collect();
        Self { cases, ..self }.with("cases", listed)
    }

    pub fn with_findings(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        self.findings.extend(findings);
        self
    }

    /// Adds findings that say why the subject can't be judged here, for exit status 3.
    pub fn blocked_by(mut self, findings: impl IntoIterator<Item = Finding>) -> Self {
        let before = self.findings.len();
        self.findings.extend(findings);
        self.blocked |= self.findings.len() > before;
        self
    }

    /// Sets the totals of the last line.
    pub fn with_summary(mut self, totals: impl Into<String>) -> Self {
        self.summary = Some(totals.into());
        self
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        // Only a path that is not UTF-8 has no JSON form.
        let value = serde_json::to_value(value).unwrap_or_else(|error| json!(error.to_string()));
        self.fields.insert(key.to_owned(), value);
        self
    }

    pub fn status(&self) -> Status {
        match &self.error {
            Some(error) => error.into(),
            None if self.blocked => Status::CouldNotRun,
            None if self.findings.iter().any(Finding::fails) => Status::Findings,
            None => Status::Passed,
        }
    }
}

impl From<Error> for Report {
    fn from(error: Error) -> Self {
        Self {
            error: Some(error),
            ..Self::default()
        }
    }
}
