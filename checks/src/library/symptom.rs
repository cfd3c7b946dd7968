//! What a run did wrong, in words that stay the same from run to run, so that a pin can hold them.

use std::collections::BTreeMap;

use ginproof_fakes::{Finding, FindingKind};
use ginproof_shims::library::UNFAKED;
use serde::{Deserialize, Serialize};

use super::Error;
use ginproof_harness::process::ChildFailure;

/// How many of the ledger's findings a symptom quotes.
const QUOTED: usize = 6;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Symptom {
    /// Such as `leak` or `crash`.
    pub kind: String,
    /// The whole of it, in one line.
    pub text: String,
    /// How many of the ledger's findings it stands for.
    pub count: usize,
    /// Whether it is about a resource that has a name for its role, such as `staging`.
    pub is_named: bool,
    pub evidence: Vec<String>,
    /// The flags that show it again, after `--case`.
    pub flags: Vec<String>,
    /// A trace that shows it, with a name for its file.
    pub trace: Option<(String, String)>,
}

impl Symptom {
    pub const UNFAKED: &str = "unfaked";

    pub fn new(kind: &str, what: &str) -> Self {
        Self {
            kind: kind.to_owned(),
            text: format!("{kind}: {what}"),
            count: 1,
            ..Self::default()
        }
    }

    /// The symptom of a child that gave no result, having written `output`.
    pub fn of_lost(lost: ChildFailure, output: &str) -> Result<Self, Error> {
        let kind = match lost {
            ChildFailure::NotStarted(_) => return Err(Error::Worker(lost)),
            ChildFailure::Hung => "hang",
            _ => "crash",
        };
        let last_lines = output.lines().rev().take(QUOTED).map(str::to_owned);
        let mut symptom = Self::new(kind, &format!("the process {lost}"));
        symptom.evidence = last_lines.collect();
        symptom.evidence.reverse();
        Ok(symptom)
    }

    /// The symptoms of one run.
    pub fn of_findings(findings: &[Finding]) -> Vec<Self> {
        // All else follows from a call that we made fail.
        let is_unfaked = |finding: &&Finding| finding.subject.ends_with(UNFAKED);
        let mut findings = Vec::from_iter(findings);
        if findings.iter().any(is_unfaked) {
            findings.retain(is_unfaked);
        }
        // Resources that have only a number are counted by kind, as one symptom.
        let mut groups: BTreeMap<(String, Option<&str>), Vec<&Finding>> = BTreeMap::new();
        for finding in findings {
            let subject = numbered(finding).is_none().then_some(&*finding.subject);
            let group = groups.entry((finding.kind.to_string(), subject));
            group.or_default().push(finding);
        }
        groups.values().map(|group| Self::of_group(group)).collect()
    }

    fn of_group(group: &[&Finding]) -> Self {
        let first = group[0];
        let kind = first.kind.to_string();
        let mut symptom = match first.kind {
            FindingKind::Failure => return Self::of_assertion(&first.subject),
            _ if first.subject.ends_with(UNFAKED) => Self {
                text: first.subject.clone(),
                ..Self::new(Self::UNFAKED, "")
            },
            _ if numbered(first).is_some() => Self::new(&kind, &tally(group)),
            _ => Self {
                is_named: first.kind != FindingKind::Misuse,
                ..Self::new(&kind, &first.subject)
            },
        };
        let quote = |finding: &&Finding| format!("{} {}", finding.subject, finding.detail);
        symptom.evidence = group.iter().take(QUOTED).map(quote).collect();
        if group.len() > QUOTED {
            symptom
                .evidence
                .push(format!("and {} more", group.len() - QUOTED));
        }
        symptom.count = group.len();
        symptom
    }

    /// Puts `assert_eq!`'s three lines into one. Cases have what they saw on the left.
    fn of_assertion(message: &str) -> Self {
        let side = |label| message.lines().find_map(|it| it.trim().strip_prefix(label));
        let what = match (side("left: "), side("right: ")) {
            (Some(got), Some(due)) if got != due => format!("got {got}, expected {due}"),
            _ => message.split_whitespace().collect::<Vec<_>>().join(" "),
        };
        Self::new("wrong", &what)
    }
}

/// The `heap` of a finding about `heap#3`.
fn numbered(finding: &Finding) -> Option<&str> {
    let (prefix, number) = finding.subject.split_once('#')?;
    (!prefix.contains(' ') && number.parse::<u64>().is_ok()).then_some(prefix)
}

/// Such as `1 fd, 2 heap`.
fn tally(group: &[&Finding]) -> String {
    let mut counts = BTreeMap::new();
    for prefix in group.iter().filter_map(|finding| numbered(finding)) {
        *counts.entry(prefix).or_insert(0) += 1;
    }
    let each = counts.iter().map(|(prefix, n)| format!("{n} {prefix}"));
    each.collect::<Vec<_>>().join(", ")
}
