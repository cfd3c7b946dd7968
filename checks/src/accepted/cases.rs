//! Sets a finished report against the file, case by case: that of a plugin or of a GPU runtime.

use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Replay, Report, Severity};
use serde::Deserialize;

use super::{Accepted, Comparison, Entry, Totals, Tried};
use crate::plugin::{FailedRound, Options};

/// Starts a plugin's name in the file, so that none is taken for a library.
const PLUGIN: &str = "plugin ";

impl Accepted {
    /// Whether a plugin's failure may turn out to be accepted.
    pub fn may_excuse_a_plugin(&self) -> bool {
        self.accept || self.tables.iter().any(|it| it.subject.starts_with(PLUGIN))
    }

    /// A plugin's messages name ranks and bytes that change from run to run, so an entry has only
    /// the case, the rule and how badly it was broken.
    pub fn judge_plugin(&self, report: Report, options: &Options) -> Result<Report, Error> {
        let field = |key| report.fields.get(key).cloned().unwrap_or_default();
        let (plugin, ranks) = (field("plugin"), field("ranks"));
        let subject = format!("{PLUGIN}{}", plugin["name"].as_str().unwrap_or_default());
        let setup = Replay::default()
            .flag("--table", &plugin["version"])
            .flag("--ranks", ranks)
            .flags("--device", (options.device != 0).then_some(options.device))
            .switch("--init-net", options.net)
            .switch("--gpu", options.gpu.is_some())
            .flags("--runs", options.runs)
            .flags("--seed", (options.seed != 0).then_some(options.seed))
            .to_string();
        let entries = report.cases.iter().map(|case| {
            let crashed = case.fields.get("crashed").is_some_and(|it| *it == true);
            let what = match case.status {
                CaseStatus::Warned => "warning",
                _ if crashed => "crash",
                _ => "",
            };
            let rounds = case
                .fields
                .get("failed_rounds")
                .map(Vec::<FailedRound>::deserialize);
            if let Some(rounds) = rounds.and_then(Result::ok).filter(|it| !it.is_empty()) {
                return Vec::from_iter(
                    rounds
                        .iter()
                        .map(|round| Entry::of_round(&case.name, round)),
                );
            }
            let rule = case.fields.get("broke").and_then(|it| it.as_str());
            Vec::from_iter(rule.map(|rule| Entry::new(&case.name, rule, what)))
        });
        let entries = Vec::from_iter(entries);
        // A plugin that crashes as it is loaded has no name, and nothing of it was checked.
        match plugin.is_null() {
            true => Ok(self.unwritten(report)),
            false => self.judge_cases(report, (&subject, &setup), &entries, &options.replay),
        }
    }

    /// `entries` has what each of the report's cases showed.
    pub(crate) fn judge_cases(
        &self,
        mut report: Report,
        (subject, setup): (&str, &str),
        entries: &[Vec<Entry>],
        replay: &Replay,
    ) -> Result<Report, Error> {
        // A blocked case may hide anything, and the finding that blocked it must go on failing.
        let is_blocked = CaseResult::count(&report.cases, CaseStatus::Blocked) > 0;
        if is_blocked || report.blocked || report.error.is_some() {
            return Ok(self.unwritten(report));
        }
        let mut comparison = self.compare(subject, setup);
        let mut cases = std::mem::take(&mut report.cases);
        let mut excused = Vec::new();
        for (case, entries) in cases.iter().zip(entries) {
            let found = Totals::sum(entries);
            if case.status != CaseStatus::NotRun {
                comparison.add(&case.name, Tried::Whole, &found);
            }
            let is_excused = found.entries().all(|it| comparison.excuses(it));
            excused.push(is_excused && !entries.is_empty());
        }

        let mut accepted = Vec::new();
        for finding in std::mem::take(&mut report.findings) {
            let holders =
                (0..cases.len()).filter(|&it| cases[it].finding.as_ref() == Some(&finding));
            let (old, new): (Vec<_>, Vec<_>) = holders.partition(|&it| excused[it]);
            let as_accepted = Finding {
                severity: Severity::Excused,
                ..finding.clone()
            };
            for &index in &old {
                cases[index].finding = Some(as_accepted.clone());
                cases[index].fields.insert("accepted".into(), true.into());
            }
            if !old.is_empty() && new.is_empty() {
                accepted.push(as_accepted);
                continue;
            }
            let finding = match new.first() {
                Some(&first) if !old.is_empty() => {
                    moved(finding, &cases[first], &entries[first], &comparison, replay)
                }
                _ => finding,
            };
            for index in new {
                cases[index].finding = Some(finding.clone());
            }
            report.findings.push(finding);
        }
        comparison.finish(report.with_cases(cases), &accepted)
    }

    fn unwritten(&self, mut report: Report) -> Report {
        if self.is_in_use() {
            let what = if self.accept { "written" } else { "applied" };
            report.body += &format!("\n{} is not {what}: cases could not run\n", self.name);
        }
        report
    }
}

/// A finding that accepted cases share, placed at a `case` that is not accepted. Its own replay
/// line might pass.
fn moved(
    mut finding: Finding,
    result: &CaseResult,
    entries: &[Entry],
    comparison: &Comparison,
    replay: &Replay,
) -> Finding {
    let case = result.name.as_str();
    let own = |key| Some(result.fields.get(key)?.as_str()?.to_owned());
    finding.replay =
        own("replay").unwrap_or_else(|| replay.clone().flag("--case", case).to_string());
    finding.id = own("broke").unwrap_or(finding.id);
    finding.message = own("message").unwrap_or(finding.message);
    let first = finding.location.iter().map(ToString::to_string);
    let first = first
        .filter(|it| it != case)
        .map(|it| format!("first at: {it}"));
    let excess = entries.iter().flat_map(|it| comparison.excess(it));
    let lines = Vec::from_iter(first.chain(excess));
    finding.at(case).with_detail(lines)
}
