//! From the symptoms of each run to the report.

use ginproof_fakes::FaultMode;
use ginproof_harness::{CaseResult, CaseStatus, Finding, Location, Report, Severity};
use ginproof_hip::log::Call;
use ginproof_hip::target::FaultTarget;

use super::call_sites::CallSites;
use super::options::Options;
use super::run::Run;
use super::symptom::{Kind, Symptom};

const SUITE: &str = "torture";

pub struct Reporter<'a> {
    options: &'a Options,
    call_sites: CallSites,
    /// One for each run.
    cases: Vec<CaseResult>,
    findings: Vec<Finding>,
    /// Where a call failed and the command still succeeded: a fallback, or a lost error.
    absorbed: Vec<String>,
    /// What the command printed, if only one fault was asked for.
    pub output: Vec<String>,
}

impl<'a> Reporter<'a> {
    pub fn new(options: &'a Options) -> Self {
        Self {
            options,
            call_sites: CallSites::default(),
            cases: Vec::new(),
            findings: Vec::new(),
            absorbed: Vec::new(),
            output: Vec::new(),
        }
    }

    /// Adds a case for the run, and a finding for each kind among `symptoms`.
    pub fn add(&mut self, run: &Run, fault: Option<(FaultTarget, &Call)>, symptoms: &[Symptom]) {
        let name = circumstance(fault);
        let mut findings: Vec<Finding> = Vec::new();
        for symptom in symptoms {
            let (id, evidence) = (symptom.kind.id(), self.evidence(run, symptom));
            if let Some(finding) = findings.iter_mut().find(|finding| finding.id == id) {
                finding.detail.extend(evidence);
                continue;
            }
            let replay = self.options.replay(fault.map(|(target, _)| target));
            let mut finding = Finding::new(id, &name, replay).with_detail(evidence);
            let call_site = fault.and_then(|(_, call)| self.call_sites.of(&call.stack));
            finding.location = call_site.map(Location::Name);
            if self.is_allowed(&finding) && symptom.can_be_excused() {
                finding.severity = Severity::Excused;
            }
            findings.push(finding);
        }
        let is_not_covered = |it: &&mut Finding| it.fails() && self.is_allowed(it);
        for finding in findings.iter_mut().filter(is_not_covered) {
            let remark = "--allow does not cover a run in which no call was failed";
            finding.detail.push(remark.into());
        }
        let worst = findings.iter().find(|it| it.fails()).or(findings.first());
        let status = worst.map_or(CaseStatus::Passed, |_| CaseStatus::Failed);
        self.cases.push(CaseResult {
            seconds: Some(run.usage.wall.as_secs_f64()),
            finding: worst.cloned(),
            ..CaseResult::new(SUITE, name, status)
        });
        self.findings.extend(findings);
    }

    fn is_allowed(&self, finding: &Finding) -> bool {
        self.options.allowed.contains(&finding.id)
    }

    fn evidence(&mut self, run: &Run, symptom: &Symptom) -> Vec<String> {
        let mut lines = vec![symptom.text()];
        let call_site = self.call_sites.of(&symptom.stack);
        lines.extend(call_site.map(|place| format!("  that call is at {place}")));
        lines.extend(symptom.quoted.iter().cloned());
        if let Kind::Crash | Kind::Abort | Kind::Hang | Kind::Unchecked = symptom.kind {
            lines.extend(run.output_tail());
        }
        lines
    }

    pub fn absorbed(&mut self, call: &Call) {
        let place = self.call_sites.of(&call.stack).unwrap_or_default();
        let line = format!("{} at {place}", call.name);
        if !self.absorbed.contains(&line) {
            self.absorbed.push(line);
        }
    }

    /// `calls` were failed, and `not_run` says which were not.
    pub fn finish(mut self, calls: usize, not_run: Vec<String>) -> Report {
        let ignored = "the command succeeded although these failed:";
        let lists = [
            ("the command printed:", &self.output),
            (ignored, &self.absorbed),
            ("not run:", &not_run),
        ];
        let lists = lists.iter().filter(|(_, lines)| !lines.is_empty());
        let body = lists.map(|(title, lines)| format!("{title}\n  {}", lines.join("\n  ")));
        let body = body.collect::<Vec<_>>().join("\n\n");
        // The first run has no fault.
        let (runs, found) = (self.cases.len() - 1, self.findings.len());
        let left_out = |what| CaseResult::not_run(SUITE, what, "these calls were not failed");
        self.cases.extend(not_run.iter().map(left_out));
        let summary = format!("calls failed {calls}, runs {runs}, findings {found}");
        let mut report = Report::new(body).with_summary(summary);
        report.cases = self.cases;
        report
            .with_findings(self.findings)
            .with("calls", calls)
            .with("runs", runs)
            .with("absorbed", self.absorbed)
            .with("not_run", not_run)
            .with("output", self.output)
    }
}

fn circumstance(fault: Option<(FaultTarget, &Call)>) -> String {
    let Some((target, Call { number, name, .. })) = fault else {
        return "with no call failed".to_owned();
    };
    let process = match target.process {
        1 => String::new(),
        process => format!(" of process {process}"),
    };
    let rest = match target.fault.mode {
        FaultMode::From => "and every later call fail".to_owned(),
        FaultMode::Kind => format!("and every later {name} fail"),
        _ => "fails".to_owned(),
    };
    format!("when call {number}{process}, {name}, {rest}")
}
