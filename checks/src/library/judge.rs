//! Compares what the cases showed with the release's known bugs, and makes the report.

use std::io::{self, Write};
use std::path::Path;

use ginproof_fakes::{FindingKind, KnownBug};
use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Report, Severity};
use ginproof_suites::releases::{Symptom, SymptomSubject};

use super::options::Options;
use crate::implementation::Loaded;
use crate::occurrence::{Observation, Occurrence, describe, label};
use crate::summary;

/// How many other places of one finding are spelt out.
const PLACES_SHOWN: usize = 8;

pub struct Judge<'a> {
    loaded: &'a Loaded,
    options: &'a Options,
    /// Each case, with the index of the group that decided its status.
    cases: Vec<(CaseResult, Option<usize>)>,
    groups: Vec<Group>,
    runs: u64,
    calls: String,
}

/// The places that make one finding. The first is the best one to see it again.
struct Group {
    id: String,
    message: String,
    known: bool,
    places: Vec<CaseOccurrence>,
}

struct CaseOccurrence {
    case: String,
    /// The occurrence's symptom, as it is printed.
    line: String,
    occurrence: Occurrence,
}

impl<'a> Judge<'a> {
    pub fn new(loaded: &'a Loaded, options: &'a Options) -> Self {
        Self {
            loaded,
            options,
            cases: Vec::new(),
            groups: Vec::new(),
            runs: 0,
            calls: String::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    pub fn add_case(&mut self, name: String, rules: Vec<String>, observed: Observation) {
        let (status, group) = match observed.not_run {
            Some(_) => (CaseStatus::NotRun, None),
            None => self.judge(&name, &rules[0], &observed),
        };
        let case = CaseResult::new("check", name, status);
        let mut case = case.with("rules", rules).with("runs", observed.runs);
        case.reason = observed.not_run;
        if let Some(calls) = observed.calls {
            self.calls += &format!("\n{calls}");
            case = case.with("calls", calls);
        }
        self.runs += observed.runs;
        self.cases.push((case, group));
    }

    /// Adds what `case` showed to the groups. A new symptom gets `rule` as its id.
    fn judge(&mut self, case: &str, rule: &str, seen: &Observation) -> (CaseStatus, Option<usize>) {
        let (bugs, release) = (&self.loaded.known_bugs, self.loaded.tested_name());
        let compared = KnownBug::compare(bugs, release, Some(case), &seen.symptoms());
        let place = |line, occurrence| CaseOccurrence {
            case: case.to_owned(),
            line,
            occurrence,
        };
        let (mut first_new, mut first_known) = (None, None);
        for (occurrence, bug) in seen.occurrences.iter().zip(compared.matches) {
            let symptom = &occurrence.symptom;
            let bug = self.sweep_bug_with(case, symptom).or(bug);
            let known = bug.is_some_and(|bug| bug.affects(release));
            let line = describe(symptom);
            let group = match bug {
                Some(bug) => self.group(&bug.id, &bug.title, known),
                None if symptom.is_not_faked() => self.group(&label(symptom.kind), &line, false),
                None => self.group(rule, &line, false),
            };
            // A bug that any case may show is reported for its own case, and the others pass.
            let own_bug = bug.filter(|bug| bug.belongs_to(Some(case)));
            let places = &mut self.groups[group].places;
            let is_best = own_bug.is_some_and(|bug| bug.in_any_case);
            let index = if is_best { 0 } else { places.len() };
            places.insert(index, place(line, occurrence.clone()));
            first_new = first_new.or((!known).then_some(group));
            first_known = first_known.or(own_bug.and(Some(group)));
        }
        // One fault of a sweep can't show the sweep's totals.
        for bug in (compared.stale.iter()).filter(|_| self.options.fault.is_none()) {
            let id = &bug.id;
            let message = format!("{id} is a known bug of this release, and did not show");
            let group = self.group(FindingKind::StaleKnownBug.id(), &message, false);
            let line = format!("known: {}", describe(&bug.symptom));
            let places = &mut self.groups[group].places;
            places.push(place(line, bug.symptom.clone().into()));
            first_new = first_new.or(Some(group));
        }
        match (first_new, first_known) {
            (Some(_), _) => (CaseStatus::Failed, first_new),
            (None, Some(_)) => (CaseStatus::Known, first_known),
            (None, None) => (CaseStatus::Passed, None),
        }
    }

    /// Under `--fault`, the release's bug whose totals over the whole sweep count `symptom`.
    fn sweep_bug_with(&self, case: &str, symptom: &Symptom) -> Option<&'a KnownBug<Symptom>> {
        let counts_it = |bug: &&KnownBug<Symptom>| {
            matches!(bug.symptom.subject, SymptomSubject::Faults { .. })
                && bug.symptom.kind == symptom.kind
                && bug.affects(self.loaded.tested_name())
                && bug.belongs_to(Some(case))
        };
        let found = self.loaded.known_bugs.iter().find(counts_it);
        found.filter(|_| self.options.fault.is_some() && symptom.is_counted_by_sweeps())
    }

    /// The index of that group, which is added if it is new. A symptom that breaks many cases is
    /// one finding, under the first case's rule.
    fn group(&mut self, id: &str, message: &str, known: bool) -> usize {
        let is_same = |old: &Group| old.message == message && old.known == known;
        self.groups.iter().position(is_same).unwrap_or_else(|| {
            self.groups.push(Group {
                id: id.to_owned(),
                message: message.to_owned(),
                known,
                places: Vec::new(),
            });
            self.groups.len() - 1
        })
    }

    /// The report, which lists known bugs first, in the order of their ids.
    pub fn report(self) -> Result<Report, Error> {
        let groups = self.groups.iter();
        let mut findings: Vec<_> = groups.map(|group| group.finding(self.options)).collect();
        let cases = self.cases.into_iter().map(|(case, group)| CaseResult {
            finding: group.map(|index| findings[index].clone()),
            ..case
        });
        let (subject, verbose) = (&self.loaded.identity, self.options.verbose);
        let mut report = summary::report(subject, cases.collect(), self.runs, verbose)?;
        report.body += &self.calls;
        findings.sort_by_key(|it| (!it.known, it.id.chars().next(), it.id.len(), it.id.clone()));
        Ok(report.with_findings(findings))
    }
}

impl Group {
    /// The finding. If a trace shows it, this saves the trace for the replay line to name.
    fn finding(&self, options: &Options) -> Finding {
        let (first, mut detail) = (&self.places[0], self.detail());
        let command = |name| options.implementation.command(name);
        let replay = command("check").flag("--case", &first.case);
        let mut replay = replay.args(&first.occurrence.flags);
        if let Some((name, text)) = &first.occurrence.trace {
            // Joined to "." so that no name reads as a flag.
            let path = Path::new(".").join(&options.out).join(name);
            match save(&path, text) {
                Ok(()) => replay = command("replay").args([path.to_string_lossy()]),
                Err(error) => detail.push(format!("cannot save {}: {error}", path.display())),
            }
        }
        let mut finding = Finding::new(&self.id, &self.message, replay).at(&first.case);
        finding.known = self.known;
        if self.known && options.allow_known {
            finding.severity = Severity::Excused;
        }
        finding.with_detail(detail)
    }

    /// The first case's symptoms with their evidence, and then the other places.
    fn detail(&self) -> Vec<String> {
        let first = &self.places[0];
        let (here, elsewhere): (Vec<_>, Vec<_>) =
            self.places.iter().partition(|it| it.case == first.case);
        let mut lines = Vec::new();
        for place in here {
            lines.extend((place.line != self.message).then(|| place.line.clone()));
            lines.extend(place.occurrence.evidence.iter().map(|it| format!("  {it}")));
        }
        // A long list leaves out the places that only repeat the first symptom.
        let is_short = self.places.len() <= PLACES_SHOWN;
        let is_shown =
            |it: &&&CaseOccurrence| is_short || it.occurrence.symptom != first.occurrence.symptom;
        let mut unlisted = elsewhere.len();
        for place in elsewhere.iter().filter(is_shown).take(PLACES_SHOWN) {
            lines.push(format!("also at: {}", place.case));
            lines.push(format!("  {}", place.line));
            unlisted -= 1;
        }
        lines.extend((unlisted > 0).then(|| format!("and {unlisted} more times")));
        lines
    }
}

/// Writes all of `text`, or nothing.
fn save(path: &Path, text: &str) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    std::fs::create_dir_all(folder)?;
    let mut file = tempfile::NamedTempFile::new_in(folder)?;
    file.write_all(text.as_bytes())?;
    file.persist(path)?;
    Ok(())
}
