//! One run of the command, and what went wrong in it.

use ginproof_harness::process::{Exit, Usage};
use ginproof_hip::log::{Call, Found, Record, Summary};

use super::symptom::{Kind, Symptom};
use super::{leftovers, sanitizers};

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
    /// The calls that one process, counted from 1, has listed in a run with no fault.
    pub fn calls(&self, process: usize) -> impl Iterator<Item = &Call> {
        self.logs[process - 1].iter().filter_map(|it| match it {
            Record::Call(call) => Some(call),
            _ => None,
        })
    }

    pub fn has_calls(&self) -> bool {
        self.records().any(|it| matches!(it, Record::Call(_)))
    }

    /// The call at which the fault began, with the number of its process.
    pub fn failed(&self) -> Option<(usize, &Call)> {
        (1..).zip(&self.logs).find_map(|(process, log)| {
            log.iter().find_map(|record| match record {
                Record::Failed(call) => Some((process, call)),
                _ => None,
            })
        })
    }

    fn records(&self) -> impl Iterator<Item = &Record> {
        self.logs.iter().flatten()
    }

    /// Whether any process logged `mark`.
    pub fn has(&self, mark: &Record) -> bool {
        self.records().any(|record| record == mark)
    }

    /// `None` if the process ran no exit handlers.
    pub fn summary(&self, process: usize) -> Option<&Summary> {
        self.logs[process - 1].iter().find_map(|it| match it {
            Record::Judged(summary) => Some(summary),
            _ => None,
        })
    }

    fn summaries(&self) -> impl Iterator<Item = Option<&Summary>> {
        (1..=self.logs.len()).map(|process| self.summary(process))
    }

    /// Equal for two runs that made as many calls from each site, if that is known.
    pub fn digest(&self) -> Option<u64> {
        let add = |sum: u64, summary: Option<&Summary>| Some(sum.wrapping_add(summary?.digest));
        self.summaries().try_fold(0, add)
    }

    pub fn calls_to(&self, function: &str) -> usize {
        let summaries = self.summaries().flatten();
        summaries.filter_map(|it| it.calls.get(function)).sum()
    }

    pub fn empty_launches(&self) -> usize {
        self.summaries().flatten().map(|it| it.empty_launches).sum()
    }

    /// Whether one thread of each process made its calls, and one process after the other.
    pub fn is_sequential(&self) -> bool {
        let lifetimes: Vec<_> = self.summaries().map(|it| Some(it?.lifetime)).collect();
        let in_turn =
            |pair: &[Option<(_, _)>]| pair[0].zip(pair[1]).is_some_and(|(a, b)| a.1 <= b.0);
        !self.has(&Record::Threaded) && lifetimes.windows(2).all(in_turn)
    }

    pub fn symptoms(&self) -> Vec<Symptom> {
        let mut symptoms = Vec::from_iter(self.records().filter_map(|record| match record {
            Record::Finding(found) => Some(symptom_of(found)),
            _ => None,
        }));
        let reports = self.sanitizer_reports();
        // These two are how a sanitizer ends a process.
        let is_explained = |it: &Symptom| matches!(it.kind, Kind::Abort | Kind::Unchecked);
        let endings = self.endings().into_iter();
        symptoms.extend(endings.filter(|it| reports.is_empty() || !is_explained(it)));
        symptoms.extend(reports);
        symptoms.extend(self.has(&Record::Forked).then(|| {
            let text = "a fork of a process that had used HIP made calls, which are not judged";
            Symptom::new(Kind::Unchecked, text)
        }));
        symptoms.extend(leftovers::unknown(self));
        let follows_a_fault = self.failed().is_some();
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

    /// The last lines that the command printed, without those that only repeat a finding.
    pub fn output_tail(&self) -> Vec<String> {
        const KEPT: usize = 10;
        let lines: Vec<_> = self
            .output()
            .filter(|it| !it.starts_with("ginproof: "))
            .collect();
        let last = &lines[lines.len().saturating_sub(KEPT)..];
        last.iter().map(|line| format!("| {line}")).collect()
    }

    /// Without the loader's remark that our symbols have no versions, which does no harm.
    pub fn output(&self) -> impl Iterator<Item = &str> {
        let is_remark = |line: &str| line.contains("libamdhip64") && line.contains("no version");
        self.output.lines().filter(move |it| !is_remark(it))
    }
}

fn symptom_of(found: &Found) -> Symptom {
    Symptom {
        detail: found.finding.detail.clone(),
        source: found.function.clone(),
        stack: found.stack.clone(),
        earlier_stack: found.earlier_stack.clone(),
        count: found.count,
        ..Symptom::new(Kind::Rig(found.finding.kind), &found.finding.subject)
    }
}
