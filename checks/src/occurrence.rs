//! What the runs of a case showed, and the words for it.

use std::collections::BTreeMap;

use ginproof_fakes::{Finding, FindingKind};
use ginproof_harness::Error;
use ginproof_harness::process::{ChildFailure, Exit};
use ginproof_suites::releases::{Symptom, SymptomKind, SymptomSubject};
use serde::{Deserialize, Serialize};

use crate::implementation::worker_error;

/// How many findings, or lines of output, are quoted as evidence.
const QUOTED: usize = 6;

/// What a case or a trace showed, before it is compared with the known bugs.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Observation {
    /// Why it did not run. Its occurrences are then not judged.
    pub not_run: Option<String>,
    pub occurrences: Vec<Occurrence>,
    /// How many runs it took: one, or one for each fault or seed.
    pub runs: u64,
    /// The journal and the log of its last run, if they were asked for.
    pub calls: Option<String>,
}

impl Observation {
    pub fn of_one_run(occurrences: Vec<Occurrence>) -> Self {
        Self {
            occurrences,
            runs: 1,
            ..Self::default()
        }
    }

    pub fn not_run(reason: impl Into<String>) -> Self {
        Self {
            not_run: Some(reason.into()),
            ..Self::default()
        }
    }

    pub fn symptoms(&self) -> Vec<Symptom> {
        let occurrences = self.occurrences.iter();
        occurrences.map(|it| it.symptom.clone()).collect()
    }

    /// Sets the flags that show each occurrence again.
    pub fn with_flags(mut self, flags: &[&str]) -> Self {
        for occurrence in &mut self.occurrences {
            occurrence.flags = flags.iter().map(ToString::to_string).collect();
        }
        self
    }
}

/// A symptom in one case, with its evidence.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Occurrence {
    pub symptom: Symptom,
    /// How many of the rig's findings it stands for.
    pub findings: usize,
    pub evidence: Vec<String>,
    /// The flags that show it again, after `--case`.
    pub flags: Vec<String>,
    /// A name for a trace file that shows it, and the file's text.
    pub trace: Option<(String, String)>,
    /// The name of the call that its run's fault failed first, if it had one.
    pub failed_call: String,
    /// The seed of its random run, before that was shrunk.
    pub seed: Option<u64>,
    /// Those of the runs that it sums up or was shrunk from.
    pub parts: Vec<Occurrence>,
}

impl From<Symptom> for Occurrence {
    fn from(symptom: Symptom) -> Self {
        Self {
            symptom,
            findings: 1,
            evidence: Vec::new(),
            flags: Vec::new(),
            trace: None,
            failed_call: String::new(),
            seed: None,
            parts: Vec::new(),
        }
    }
}

impl Occurrence {
    /// What each single run showed of it.
    pub fn runs(&self) -> &[Self] {
        match self.parts.is_empty() {
            true => std::slice::from_ref(self),
            false => &self.parts,
        }
    }

    /// The crash or hang of a child that wrote `output`.
    pub fn of_child(failure: ChildFailure, output: &str) -> Result<Self, Error> {
        let (kind, subject) = match failure {
            ChildFailure::NotStarted(_) => return Err(worker_error(failure)),
            ChildFailure::Ended(Exit::Hung) => (SymptomKind::Hang, SymptomSubject::Process),
            ChildFailure::Ended(Exit::Signal(signal)) => {
                (SymptomKind::Crash, SymptomSubject::Signal(signal))
            }
            other => {
                let text = format!("the process {other}");
                (SymptomKind::Crash, SymptomSubject::Text(text))
            }
        };
        let mut occurrence = Self::from(Symptom { kind, subject });
        occurrence.evidence = output.lines().rev().take(QUOTED).map(Into::into).collect();
        occurrence.evidence.reverse();
        Ok(occurrence)
    }

    /// The symptoms of one run.
    pub fn of_findings(mut findings: Vec<Finding>) -> Vec<Self> {
        // A call that is not faked fails, and every other finding may only follow from that.
        let is_not_faked = |finding: &Finding| finding.kind == FindingKind::NotFaked;
        if findings.iter().any(is_not_faked) {
            findings.retain(is_not_faked);
        }
        // Resources that have only a number are counted together, as one symptom.
        let mut groups = BTreeMap::<_, Vec<&Finding>>::new();
        for finding in &findings {
            let name = resource_kind(finding).is_none().then_some(&finding.subject);
            let group = groups.entry((finding.kind.id(), name));
            group.or_default().push(finding);
        }
        groups.values().map(|group| Self::of_group(group)).collect()
    }

    fn of_group(group: &[&Finding]) -> Self {
        let mut counts = BTreeMap::new();
        for kind in group.iter().filter_map(|finding| resource_kind(finding)) {
            *counts.entry(kind.to_owned()).or_insert(0) += 1;
        }
        let subject = match counts.is_empty() {
            true => SymptomSubject::Text(group[0].subject.clone()),
            false => SymptomSubject::Resources(counts),
        };
        let mut occurrence = Self::from(Symptom::of_rig(group[0].kind, subject));
        occurrence.findings = group.len();
        // The subject of a failed assertion says it all.
        if group[0].kind != FindingKind::Failure {
            let quote = |finding: &&Finding| format!("{} {}", finding.subject, finding.detail);
            let more = (group.len() > QUOTED).then(|| format!("and {} more", group.len() - QUOTED));
            occurrence.evidence = group.iter().take(QUOTED).map(quote).chain(more).collect();
        }
        occurrence
    }
}

/// The `heap` of a finding about the resource `heap#3`.
fn resource_kind(finding: &Finding) -> Option<&str> {
    let (kind, number) = finding.subject.split_once('#')?;
    (!kind.contains(' ') && number.parse::<u64>().is_ok()).then_some(kind)
}

/// The word for `kind`. That of a crash, a hang or a call that is not faked is also a finding's id.
pub fn label(kind: SymptomKind) -> String {
    match kind {
        SymptomKind::Rig(FindingKind::Failure) => "wrong".into(),
        SymptomKind::Rig(FindingKind::NotFaked) => "unfaked".into(),
        SymptomKind::Rig(kind) => kind.to_string(),
        SymptomKind::Crash => "crash".into(),
        SymptomKind::Hang => "hang".into(),
        SymptomKind::Differs => "differs".into(),
    }
}

/// The symptom as one line of a report.
pub fn describe(symptom: &Symptom) -> String {
    let kind = label(symptom.kind);
    match &symptom.subject {
        SymptomSubject::Text(call) if symptom.is_not_faked() => format!("{call} is not faked"),
        SymptomSubject::Text(text) => {
            let words: Vec<_> = text.split_whitespace().collect();
            format!("{kind}: {}", words.join(" "))
        }
        SymptomSubject::Resources(counts) => {
            let each = counts.iter().map(|(kind, count)| format!("{count} {kind}"));
            format!("{kind}: {}", each.collect::<Vec<_>>().join(", "))
        }
        SymptomSubject::Process => format!("{kind}: the process {}", Exit::Hung),
        SymptomSubject::Signal(signal) => {
            format!("{kind}: the process {}", Exit::Signal(*signal))
        }
        SymptomSubject::Difference(at) => {
            format!("{kind}: {}, on line {} of the trace", at.field, at.line)
        }
        SymptomSubject::Faults {
            points,
            by_mode: [once, from, same_kind],
            findings,
        } => format!(
            "{kind} at {once} of {points} failure points \
             (from: {from}, kind: {same_kind}; {findings} in all)"
        ),
    }
}
