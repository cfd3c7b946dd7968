//! The parts of a report that `check` has for a proxy and for a GPU runtime alike.

use ginproof_harness::{CaseResult, CaseStatus, Error, Report};
use serde::{Deserialize, Serialize};

/// What was checked: the `subject` of `--json`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Identity {
    /// Such as `NCCL 2.32.3`.
    pub name: String,
    /// Whether ginproof has been run on this release, and so knows its bugs.
    pub tested: bool,
    /// For a library, the versions of its tables, contexts and descriptors. For a runtime, its file.
    pub interface: Option<String>,
}

impl Identity {
    pub fn heading(&self) -> String {
        let untested = match self.tested {
            true => "",
            false => {
                "untested: ginproof goes by this release's symbols, and knows none of its bugs\n"
            }
        };
        match &self.interface {
            Some(interface) => format!("{}: {interface}\n{untested}", self.name),
            None => format!("{}'s own proxy\n", self.name),
        }
    }
}

/// A report of `cases`, which took `runs` together. It has no findings yet.
pub fn report(
    subject: &Identity,
    cases: Vec<CaseResult>,
    runs: u64,
    verbose: bool,
) -> Result<Report, Error> {
    let count = |status| CaseResult::count(&cases, status);
    let not_run = CaseResult::not_run_lines(&cases);
    if count(CaseStatus::NotRun) == cases.len() {
        return Err(Error::CannotRun(format!("no case ran\n{not_run}")));
    }
    let mut body = format!(
        "{}cases: {}, runs: {runs}\n",
        subject.heading(),
        cases.len()
    );
    for case in cases.iter().filter(|_| verbose) {
        body += &format!("{:<7} {}\n", case.status.label(), case.name);
    }
    let summary = format!(
        "{} passed, {} show known bugs, {} failed, {} not run",
        count(CaseStatus::Passed),
        count(CaseStatus::Known),
        count(CaseStatus::Failed),
        count(CaseStatus::NotRun),
    );
    let report = Report::new(body + &not_run).with_summary(summary);
    Ok(report.with("subject", subject).with_cases(cases))
}
