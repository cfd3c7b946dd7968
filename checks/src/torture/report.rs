//! From the symptoms of each run to the report.

use std::collections::HashSet;

use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Location, Report, Severity};
use ginproof_hip::site::Site;
use ginproof_hip::source::Sources;
use ginproof_hip::target::FaultTarget;
use serde::Serialize;

use super::accepted::{Accepted, Comparison};
use super::causes::{self, Occurrence};
use super::leftovers::HEAP;
use super::options::Options;
use super::symptom::{Kind, Symptom};
use super::trial::{Failure, Trial};

const SUITE: &str = "torture";

/// How many of a finding's symptoms, and of its other failed calls, the text shows.
const SHOWN: usize = 3;

/// How many lines of a list before the findings it shows.
const LISTED: usize = 20;

pub struct Reporter<'a> {
    options: &'a Options,
    accepted: Accepted<'a>,
    sources: Sources,
    /// One for each run. The first has no fault.
    trials: Vec<Trial>,
    occurrences: Vec<Occurrence>,
    /// Where a call failed and the command still succeeded: a fallback, or a lost error.
    absorbed: Vec<String>,
    /// What the command printed, if only one fault was asked for.
    pub output: Vec<String>,
    /// Whether a call has the same number in every run, so that a replay can name it by that.
    pub has_steady_numbers: bool,
}

/// What a sweep did.
pub struct Totals {
    /// How many calls were failed.
    pub calls: usize,
    /// How many runs that took.
    pub runs: usize,
    /// Says which calls were not failed.
    pub not_run: Vec<String>,
    /// Whether each call that the depth chooses was failed.
    pub is_whole: bool,
    /// In the run with no fault.
    pub empty_launches: usize,
}

/// An accepted finding in the JSON object.
#[derive(Serialize)]
struct Headline<'a> {
    id: &'a str,
    message: &'a str,
    location: Option<String>,
}

impl<'a> Headline<'a> {
    fn of(finding: &'a Finding) -> Self {
        Self {
            id: &finding.id,
            message: &finding.message,
            location: finding.location.as_ref().map(ToString::to_string),
        }
    }
}

impl<'a> Reporter<'a> {
    pub fn new(options: &'a Options, accepted: Accepted<'a>) -> Self {
        Self {
            options,
            accepted,
            sources: Sources::default(),
            trials: Vec::new(),
            occurrences: Vec::new(),
            absorbed: Vec::new(),
            output: Vec::new(),
            has_steady_numbers: true,
        }
    }

    pub fn add(&mut self, trial: Trial, symptoms: Vec<Symptom>) {
        for mut symptom in symptoms {
            if matches!(symptom.kind, Kind::Crash | Kind::Abort) || symptom.source == HEAP {
                self.skip_system_frames(&mut symptom);
            }
            let trial = self.trials.len();
            self.occurrences.push(Occurrence { trial, symptom });
        }
        self.trials.push(trial);
    }

    /// A crash or an allocation inside a library or its headers belongs to the code that called it.
    fn skip_system_frames(&mut self, Symptom { stack, .. }: &mut Symptom) {
        let is_own = |(file, _): (String, u32)| !file.starts_with("/usr/include/");
        let first = stack.chunks(1).position(|frame| {
            let mut places = self.sources.places(frame);
            places.any(|place| place.line.is_some_and(is_own))
        });
        stack.drain(..first.unwrap_or(0));
    }

    pub fn absorbed(&mut self, site: &Site) {
        let line = name_of(site, &mut self.sources);
        if !self.absorbed.contains(&line) {
            self.absorbed.push(line);
        }
    }

    pub fn finish(mut self, totals: Totals) -> Result<Report, Error> {
        let mut sources = std::mem::take(&mut self.sources);
        let (all, trials) = (std::mem::take(&mut self.occurrences), &self.trials);
        let comparison = (self.accepted).compare(all, trials, totals.is_whole, &mut sources)?;
        let [groups, accepted_groups] = [&comparison.new, &comparison.accepted]
            .map(|occurrences| causes::group(occurrences, trials, &mut sources));
        let mut findings = |groups: &[Vec<_>], shown| -> Vec<_> {
            let finding = |group: &Vec<_>| self.finding(group, shown, &mut sources);
            groups.iter().map(finding).collect()
        };
        let mut accepted = findings(&accepted_groups, SHOWN);
        (accepted.iter_mut()).for_each(|it| it.severity = Severity::Excused);
        let (mut condensed, findings) = (findings(&groups, SHOWN), findings(&groups, usize::MAX));

        let (runs, found) = (totals.runs, findings.len());
        let mut summary = format!(
            "calls failed {}, runs {runs}, findings {found}",
            totals.calls
        );
        summary.extend((!accepted.is_empty()).then(|| format!(", accepted {}", accepted.len())));
        let mut report = Report::new(self.body(&totals, &comparison)).with_summary(summary);
        let groups = groups.iter().chain(&accepted_groups);
        report.cases = self.cases(groups.zip(condensed.iter().chain(&accepted)));
        let left_out = |what| CaseResult::not_run(SUITE, what, "these calls were not failed");
        report.cases.extend(totals.not_run.iter().map(left_out));
        // Whoever runs one fault wants to see what it does.
        condensed.extend(
            accepted
                .iter()
                .filter(|_| self.options.only.is_some())
                .cloned(),
        );
        report.condensed = Some(condensed);
        Ok(report
            .with_findings(findings)
            .with(
                "accepted",
                Vec::from_iter(accepted.iter().map(Headline::of)),
            )
            .with("stale", comparison.stale)
            .with("calls", totals.calls)
            .with("runs", runs)
            .with("absorbed", self.absorbed)
            .with("not_run", totals.not_run)
            .with("empty_launches", totals.empty_launches)
            .with("output", self.output))
    }

    fn body(&self, totals: &Totals, comparison: &Comparison) -> String {
        let stale = first_of(
            comparison.stale.iter().map(|it| vec![it.to_string()]),
            LISTED,
        );
        let no_longer = "accepted findings that no longer show, which --accept drops:";
        let absorbed = first_of(self.absorbed.iter().map(|it| vec![it.clone()]), LISTED);
        let lists = [
            ("the command printed:", &self.output),
            ("the command succeeded although these failed:", &absorbed),
            ("not run:", &totals.not_run),
            (no_longer, &stale),
        ];
        let lists = lists.iter().filter(|(_, lines)| !lines.is_empty());
        let lists = lists.map(|(title, lines)| format!("{title}\n  {}", lines.join("\n  ")));
        let launches = Some(totals.empty_launches).filter(|&count| count > 0);
        let launches = launches.map(|count| format!("kernel launches that ran empty: {count}"));
        let lines = launches.into_iter().chain(comparison.written.clone());
        lists.chain(lines).collect::<Vec<_>>().join("\n\n")
    }

    /// One for each run that passed, and for the first run of each finding.
    fn cases<'o>(
        &self,
        findings: impl Iterator<Item = (&'o Vec<&'o Occurrence>, &'o Finding)>,
    ) -> Vec<CaseResult> {
        let case = |trial: &Trial| {
            let error = trial
                .failure
                .as_ref()
                .and_then(|it| it.target.fault.error?.describe());
            let error = error.map_or(String::new(), |(name, _)| format!(" with {name}"));
            CaseResult {
                seconds: Some(trial.seconds),
                ..CaseResult::new(SUITE, trial.circumstance() + &error, CaseStatus::Passed)
            }
        };
        let mut cases: Vec<_> = self.trials.iter().map(|it| Some(case(it))).collect();
        (self.occurrences.iter()).for_each(|it| cases[it.trial] = None);
        for (group, finding) in findings {
            let first = group[0].trial;
            let case = cases[first].get_or_insert_with(|| case(&self.trials[first]));
            if (case.finding.as_ref()).is_none_or(|it| !it.fails() && finding.fails()) {
                (case.status, case.finding) = (CaseStatus::Failed, Some(finding.clone()));
            }
        }
        cases.into_iter().flatten().collect()
    }

    /// The first occurrence gives the headline and the replay. Each list has `shown` items.
    fn finding(&self, group: &[&Occurrence], shown: usize, sources: &mut Sources) -> Finding {
        let (trial, symptom) = (&self.trials[group[0].trial], &group[0].symptom);
        // No one fault shows that runs differ.
        let failure = trial.failure.as_ref();
        let fault = failure.filter(|_| symptom.kind != Kind::Unsteady);
        let replay = self.options.replay(fault.map(|it| self.fault_of(it)));
        let mut finding = Finding::new(symptom.kind.id(), trial.circumstance(), replay);
        let place = failure.and_then(|it| sources.of(&it.call.site.stack));
        finding.location = place.map(Location::Name);

        let mut seen = HashSet::new();
        let symptoms = group.iter().map(|it| &it.symptom);
        let symptoms = symptoms.filter(|it| seen.insert(it.identity().ok_or(&it.subject)));
        // The calls of one macro share a line.
        let mut said = HashSet::new();
        let evidence = symptoms.map(|it| evidence(it, sources));
        finding.detail = first_of(evidence.filter(|it| said.insert(it.clone())), shown);
        if let Kind::Crash | Kind::Abort | Kind::Hang | Kind::Unchecked = symptom.kind {
            finding.detail.extend(trial.output_tail.iter().cloned());
        }
        let others = self.other_failures(group, shown, sources);
        (finding.detail).extend((!others.is_empty()).then(|| "also when these fail:".to_owned()));
        (finding.detail).extend(others.iter().map(|line| format!("  {line}")));

        match self.options.allowed.contains(&finding.id) {
            true if symptom.can_be_excused() => finding.severity = Severity::Excused,
            true => {
                let remark = "--allow does not cover a run in which no call was failed";
                finding.detail.push(remark.into());
            }
            false => {}
        }
        finding
    }

    /// A line for each failed site but the first.
    fn other_failures(
        &self,
        group: &[&Occurrence],
        shown: usize,
        sources: &mut Sources,
    ) -> Vec<String> {
        let mut seen = HashSet::new();
        let failures = (group.iter()).filter_map(|it| self.trials[it.trial].failure.as_ref());
        let others = failures.filter(|it| seen.insert(it.call.site.id)).skip(1);
        let line = |it: &Failure| {
            let name = name_of(&it.call.site, sources);
            vec![format!("{name} ({})", self.fault_of(it))]
        };
        first_of(others.map(line), shown)
    }

    fn fault_of(&self, failure: &Failure) -> FaultTarget {
        match self.has_steady_numbers && self.options.only.is_none() {
            true => failure.numbered(),
            false => failure.target,
        }
    }
}

fn name_of(site: &Site, sources: &mut Sources) -> String {
    let place = sources.of(&site.stack).unwrap_or_default();
    format!("{} at {place}", site.function)
}

/// The lines of the first `shown` items, and then how many more there are.
fn first_of(mut items: impl Iterator<Item = Vec<String>>, shown: usize) -> Vec<String> {
    let mut lines: Vec<_> = items.by_ref().take(shown).flatten().collect();
    let more = items.count();
    lines.extend((more > 0).then(|| format!("and {more} more")));
    lines
}

fn evidence(symptom: &Symptom, sources: &mut Sources) -> Vec<String> {
    let [earlier, place] = [&symptom.earlier_stack, &symptom.stack].map(|it| sources.of(it));
    let which = match symptom.kind {
        Kind::Crash | Kind::Abort => "that happened",
        _ if symptom.source == HEAP => "it was allocated",
        _ if earlier.is_some() => "the second is",
        _ => "that call is",
    };
    let mut lines = vec![symptom.text()];
    lines.extend(earlier.map(|place| format!("  the first call is at {place}")));
    // An ignored error's own call is the finding's location already.
    let place = place.filter(|_| symptom.kind != Kind::IgnoredError);
    lines.extend(place.map(|place| format!("  {which} at {place}")));
    let more = symptom.count - 1;
    let whence = if symptom.stack.is_empty() {
        ""
    } else {
        " from there"
    };
    lines.extend((more > 0).then(|| format!("  and so are {more} more{whence}")));
    lines.extend(symptom.quoted.iter().cloned());
    lines
}
