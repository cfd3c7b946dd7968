//! One run of the command, and what went wrong in it.

use ginproof_fakes::{FaultMode, Finding};

use super::{Aim, Ended, sanitizers};
use ginproof_hip::log::{Call, Record};
use ginproof_hip::stack::Frame;

pub struct Trial {
    pub ended: Ended,
    /// The records of each process.
    pub logs: Vec<Vec<Record>>,
    /// What sanitizers wrote to the files that they were given.
    pub sanitizer_log: String,
}

/// One thing that went wrong.
#[derive(Clone)]
pub struct Symptom {
    pub id: String,
    pub text: String,
    /// The call that the text names, such as the one that made what leaked.
    pub stack: Vec<Frame>,
    /// Lines of a sanitizer's report.
    pub quoted: Vec<String>,
    /// Whether a call had been failed in its run.
    pub follows_a_fault: bool,
}

impl Symptom {
    pub fn plain(id: &str, text: impl Into<String>) -> Self {
        Self {
            id: id.to_owned(),
            text: text.into(),
            stack: Vec::new(),
            quoted: Vec::new(),
            follows_a_fault: false,
        }
    }

    /// A fault shifts the names and numbers of what follows it, so the place decides.
    pub fn is_same_as(&self, other: &Self) -> bool {
        let same_text = self.text.split(" in call ").next() == other.text.split(" in call ").next();
        self.id == other.id && self.stack == other.stack && (same_text || !self.stack.is_empty())
    }
}

impl Trial {
    /// The calls of one process, counted from 1, that can fail.
    pub fn calls(&self, process: usize) -> impl Iterator<Item = &Call> + Clone {
        let log = self.logs.get(process - 1).into_iter().flatten();
        log.filter_map(|record| match record {
            Record::Call(call) => Some(call),
            _ => None,
        })
    }

    /// How many processes logged `mark`.
    pub fn count(&self, mark: &Record) -> usize {
        self.logs.iter().filter(|log| log.contains(mark)).count()
    }

    /// Whether `mode` would fail more than this run did, which failed `struck` once.
    pub fn would_differ(&self, process: usize, struck: &Call, mode: FaultMode) -> bool {
        let mut later = self.calls(process).filter(|it| it.number > struck.number);
        later.any(|call| mode == FaultMode::From || call.name == struck.name)
            || self.count(&Record::Full) > 0
    }

    /// A run that did not fail the call that it was aimed at proves nothing about it.
    pub fn missed(&self, aim: Aim, target: &Call) -> Option<Symptom> {
        let struck = self.calls(aim.process).find(|call| call.struck);
        let hit = struck.is_some_and(|call| call.name == target.name);
        let text = "the command made other calls this time, so this one was not tried";
        (!hit).then(|| Symptom::plain("unsteady", text))
    }

    pub fn has_a_failed_call(&self) -> bool {
        (1..=self.logs.len()).any(|process| self.calls(process).any(|call| call.struck))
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
        let is_explained = |it: &Symptom| matches!(&*it.id, "abort" | "unchecked");
        let endings = self.endings().into_iter();
        symptoms.extend(endings.filter(|it| reports.is_empty() || !is_explained(it)));
        symptoms.extend(reports);
        symptoms.extend((self.count(&Record::Forked) > 0).then(|| {
            let text = "a fork of a process that had used HIP made calls, which are not judged";
            Symptom::plain("unchecked", text)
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
            ..Symptom::plain("sanitizer", sanitizers::gist(report[0]))
        };
        let reports = sanitizers::reports(&self.sanitizer_log, &self.ended.output);
        reports.into_iter().map(symptom).collect()
    }

    fn symptom(&self, process: usize, finding: &Finding) -> Symptom {
        let named = finding.detail.rsplit_once("call ");
        let number = named.and_then(|(_, rest)| rest.split(',').next()?.parse().ok());
        let call = self.calls(process).find(|call| Some(call.number) == number);
        let id = finding.kind.to_string().replace(' ', "-");
        let text = format!("{} {}", finding.subject, finding.detail);
        Symptom {
            stack: call.map(|call| call.stack.clone()).unwrap_or_default(),
            ..Symptom::plain(&id, text.trim_end())
        }
    }

    /// The last lines that the command printed.
    pub fn last_words(&self) -> Vec<String> {
        const KEPT: usize = 10;
        let lines: Vec<_> = self.output().collect();
        let last = &lines[lines.len().saturating_sub(KEPT)..];
        last.iter().map(|line| format!("| {line}")).collect()
    }

    /// Without the loader's remark that our symbols have no versions, which does no harm.
    pub fn output(&self) -> impl Iterator<Item = &str> {
        let is_remark = |line: &str| line.contains("libamdhip64") && line.contains("no version");
        self.ended.output.lines().filter(move |it| !is_remark(it))
    }
}
