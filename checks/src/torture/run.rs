//! One run of the command, and what went wrong in it.

use ginproof_fakes::{FaultMode, Finding};
use ginproof_harness::process::{Exit, Usage};
use ginproof_hip::log::{Call, Record};
use ginproof_hip::target::FaultTarget;

use super::sanitizers;
use super::symptom::{Kind, Symptom};

pub struct Run {
    pub exit: Exit,
    pub usage: Usage,
    pub output: String,
    /// The records of each process.
    pub logs: Vec<Vec<Record>>,
    /// What sanitizers wrote to the files that they were given.
    pub sanitizer_log: String,
}

impl Run {
    /// The calls of one process, counted from 1, that can fail.
    pub fn calls(&self, process: usize) -> impl Iterator<Item = &Call> + Clone {
        let log = self.logs.get(process - 1).into_iter().flatten();
        log.filter_map(|record| match record {
            Record::Call(call) => Some(call),
            _ => None,
        })
    }

    /// The calls of every process, each with the number of its process.
    pub fn all_calls(&self) -> impl Iterator<Item = (usize, &Call)> {
        (1..=self.logs.len()).flat_map(|process| self.calls(process).map(move |it| (process, it)))
    }

    /// How many processes logged `mark`.
    pub fn count(&self, mark: &Record) -> usize {
        self.logs.iter().filter(|log| log.contains(mark)).count()
    }

    /// Whether `mode` would fail more than this run did, which failed `failed` once.
    pub fn would_differ(&self, process: usize, failed: &Call, mode: FaultMode) -> bool {
        let mut later = self.calls(process).filter(|it| it.number > failed.number);
        later.any(|call| mode == FaultMode::From || call.name == failed.name)
            || self.count(&Record::Full) > 0
    }

    /// A run that did not fail the call that it was meant to proves nothing about it.
    pub fn missed(&self, target: FaultTarget, expected: &Call) -> Option<Symptom> {
        let failed = self.calls(target.process).find(|call| call.injected);
        let hit = failed.is_some_and(|call| call.name == expected.name);
        let text = "the command made other calls this time, so this one was not tried";
        (!hit).then(|| Symptom::new(Kind::Unsteady, text))
    }

    pub fn has_a_failed_call(&self) -> bool {
        self.all_calls().any(|(_, call)| call.injected)
    }

    pub fn symptoms(&self) -> Vec<Symptom> {
        let mut symptoms = Vec::new();
        for (process, log) in (1..).zip(&self.logs) {
            symptoms.extend(log.iter().filter_map(|record| match record {
                Record::Finding(finding) => Some(self.symptom(process, finding)),
                _ => None,
            }));
        }
        let reports = self.sanitizer_reports();
        // These two are how a sanitizer ends a process.
        let is_explained = |it: &Symptom| matches!(it.kind, Kind::Abort | Kind::Unchecked);
        let endings = self.endings().into_iter();
        symptoms.extend(endings.filter(|it| reports.is_empty() || !is_explained(it)));
        symptoms.extend(reports);
        symptoms.extend((self.count(&Record::Forked) > 0).then(|| {
            let text = "a fork of a process that had used HIP made calls, which are not judged";
            Symptom::new(Kind::Unchecked, text)
        }));
        let follows_a_fault = self.has_a_failed_call();
        for symptom in &mut symptoms {
            symptom.follows_a_fault = follows_a_fault;
        }
        symptoms
    }

    fn sanitizer_reports(&self) -> Vec<Symptom> {
        let symptom = |report: Vec<&str>| Symptom {
            quoted: report.iter().map(|line| format!("| {line}")).collect(),
            ..Symptom::new(Kind::Sanitizer, sanitizers::stable_headline(report[0]))
        };
        let reports = sanitizers::reports(&self.sanitizer_log, &self.output);
        reports.into_iter().map(symptom).collect()
    }

    fn symptom(&self, process: usize, finding: &Finding) -> Symptom {
        let call = self
            .calls(process)
            .find(|call| Some(call.number) == finding.call);
        Symptom {
            detail: finding.detail.clone(),
            stack: call.map(|call| call.stack.clone()).unwrap_or_default(),
            ..Symptom::new(Kind::Rig(finding.kind), &finding.subject)
        }
    }

    /// The last lines that the command printed.
    pub fn output_tail(&self) -> Vec<String> {
        const KEPT: usize = 10;
        let lines: Vec<_> = self.output().collect();
        let last = &lines[lines.len().saturating_sub(KEPT)..];
        last.iter().map(|line| format!("| {line}")).collect()
    }

    /// Without the loader's remark that our symbols have no versions, which does no harm.
    pub fn output(&self) -> impl Iterator<Item = &str> {
        let is_remark = |line: &str| line.contains("libamdhip64") && line.contains("no version");
        self.output.lines().filter(move |it| !is_remark(it))
    }
}
