//! How one case ended.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::finding::Finding;
use crate::replay::Replay;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CaseStatus {
    /// Every check held.
    Passed,
    /// It doesn't apply to this subject, or was left out. This is never a pass.
    NotRun,
    /// It applies and could not run, so the subject can't pass.
    Blocked,
    /// It showed only the known bugs that are recorded for it.
    Known,
    /// It showed only what is a warning.
    Warned,
    Failed,
}

impl CaseStatus {
    /// The word for it in a list of cases.
    pub fn label(self) -> &'static str {
        match self {
            Self::Passed => "passed",
            Self::NotRun | Self::Blocked => "not run",
            Self::Known => "known",
            Self::Warned => "warned",
            Self::Failed => "FAILED",
        }
    }
}

/// The result of a case, a test or a mutant.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct CaseResult {
    /// The JUnit test suite that it belongs to.
    pub suite: String,
    /// Its JUnit class.
    pub class: String,
    pub name: String,
    pub status: CaseStatus,
    /// Why it did not run.
    pub reason: Option<String>,
    /// How long it took, if that was measured.
    pub seconds: Option<f64>,
    /// What it showed, if that is one of the report's findings.
    pub finding: Option<Finding>,
    /// What `--json` says of it besides.
    pub fields: Map<String, Value>,
}

impl CaseResult {
    /// A result whose class is named after its suite.
    pub fn new(suite: &str, name: impl Into<String>, status: CaseStatus) -> Self {
        Self {
            suite: suite.into(),
            class: suite.into(),
            name: name.into(),
            status,
            reason: None,
            seconds: None,
            finding: None,
            fields: Map::new(),
        }
    }

    /// A case that did not run, for this reason.
    pub fn not_run(suite: &str, name: impl Into<String>, reason: impl Into<String>) -> Self {
        Self {
            reason: Some(reason.into()),
            ..Self::new(suite, name, CaseStatus::NotRun)
        }
    }

    /// A failed case that stands for a finding which belongs to no other case.
    pub fn of_finding(suite: &str, finding: Finding) -> Self {
        let name = match &finding.location {
            Some(place) => format!("{place}: {}", finding.message),
            None => finding.message.clone(),
        };
        Self {
            class: finding.id.clone(),
            finding: Some(finding),
            ..Self::new(suite, name, CaseStatus::Failed)
        }
    }

    /// The finding that there is no verdict because this case did not run.
    pub fn as_obstacle(&self, replay: Replay) -> Finding {
        Finding::new("not-run", self.reason.clone().unwrap_or_default(), replay).at(&self.name)
    }

    pub fn with(mut self, key: &str, value: impl Serialize) -> Self {
        self.fields.insert(key.into(), json!(value));
        self
    }

    /// Its entry in the `cases` of `--json`.
    pub fn json(&self) -> Value {
        let mut object = self.fields.clone();
        object.insert("name".into(), json!(self.name));
        object.insert("result".into(), json!(self.status));
        object.insert("reason".into(), json!(self.reason));
        object.extend(self.seconds.map(|time| ("seconds".into(), json!(time))));
        Value::Object(object)
    }

    pub fn count(cases: &[Self], status: CaseStatus) -> usize {
        cases.iter().filter(|case| case.status == status).count()
    }

    /// A line for each reason why cases did not run, with how many have it.
    pub fn not_run_lines(cases: &[Self]) -> String {
        let mut counted = BTreeMap::new();
        for reason in cases.iter().flat_map(|case| &case.reason) {
            *counted.entry(reason).or_insert(0) += 1;
        }
        let line = |(reason, cases)| format!("not run ({cases}): {reason}\n");
        counted.into_iter().map(line).collect()
    }
}
