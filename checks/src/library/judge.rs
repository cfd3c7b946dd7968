//! Compares what the cases showed with the release's known bugs and with the accepted findings,
//! and makes the report.

use std::io::{self, Write};
use std::path::Path;

use ginproof_fakes::{FindingKind, KnownBug};
use ginproof_harness::{CaseResult, CaseStatus, Error, Finding, Report, Severity};
use ginproof_suites::releases::{Symptom, SymptomSubject};

use super::acceptance;
use super::options::Options;
use crate::accepted::{Comparison, Totals, Tried};
use crate::implementation::Loaded;
use crate::occurrence::{Observation, Occurrence, describe, label};
use crate::summary;

/// How many other places of one finding are spelt out.
const PLACES_SHOWN: usize = 8;

pub struct Judge<'a> {
    loaded: &'a Loaded,
    options: &'a Options,
    comparison: Comparison<'a>,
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
    standing: Standing,
    places: Vec<CaseOccurrence>,
}

/// What may excuse a symptom.
#[derive(Clone, Copy, Default, PartialEq)]
struct Standing {
    /// It is a known bug of this release.
    known: bool,
    /// The file accepts it.
    accepted: bool,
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
            comparison: options.accepted.compare(&loaded.identity.name, ""),
            cases: Vec::new(),
            groups: Vec::new(),
            runs: 0,
            calls: String::new(),
        }
    }

    pub fn is_empty(&self) -> bool {
        self.cases.is_empty()
    }

    /// Whether the file excuses all these `occurrences` of `case`.
    pub fn accepts(&self, case: &str, occurrences: &[Occurrence]) -> bool {
        let found = Totals::sum(&acceptance::entries(case, occurrences));
        found.entries().all(|it| self.comparison.excuses(it))
    }

    pub fn add_case(
        &mut self,
        name: String,
        rules: Vec<String>,
        observed: Observation,
        tried: Tried,
    ) {
        let (status, group) = match observed.not_run {
            Some(_) => (CaseStatus::NotRun, None),
            None => self.judge(&name, &rules[0], &observed, tried),
        };
        let mut case = CaseResult::new("check", name, status);
        if group.is_some_and(|index| self.groups[index].standing.accepted) {
            case = case.with("accepted", true);
        }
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
    fn judge(
        &mut self,
        case: &str,
        rule: &str,
        seen: &Observation,
        tried: Tried,
    ) -> (CaseStatus, Option<usize>) {
        let (bugs, release) = (&self.loaded.known_bugs, self.loaded.tested_name());
        let compared = KnownBug::compare(bugs, release, Some(case), &seen.symptoms());
        let place = |line, occurrence| CaseOccurrence {
            case: case.to_owned(),
            line,
            occurrence,
        };
        // One fault of a sweep can't show the sweep's totals.
        let stale = compared
            .stale
            .iter()
            .filter(|_| self.options.fault.is_none());
        let mut entries = acceptance::entries(case, &seen.occurrences);
        entries.extend(stale.clone().map(|bug| acceptance::fixed(case, bug)));
        let found = Totals::sum(&entries);
        self.comparison.add(case, tried, &found);

        let (mut new, mut known) = (Vec::new(), Vec::new());
        for (occurrence, &bug) in seen.occurrences.iter().zip(&compared.matches) {
            let symptom = &occurrence.symptom;
            let bug = self.sweep_bug_with(case, symptom).or(bug);
            let unexcused = acceptance::unexcused(&self.comparison, case, occurrence, &found);
            // A bug that a fork had fixed is new when it comes back.
            let is_back =
                |bug| unexcused.is_some() && self.comparison.has(&acceptance::fixed(case, bug));
            let standing = Standing {
                known: bug.is_some_and(|bug| bug.affects(release) && !is_back(bug)),
                accepted: unexcused.is_none(),
            };
            let line = describe(symptom);
            let group = match bug {
                Some(bug) => self.group(&bug.id, &bug.title, standing),
                None if symptom.is_not_faked() => self.group(&label(symptom.kind), &line, standing),
                None => self.group(rule, &line, standing),
            };
            // A bug that any case may show is reported for its own case, and the others pass.
            let own_bug = bug.filter(|bug| bug.belongs_to(Some(case)));
            let places = &mut self.groups[group].places;
            let is_best = own_bug.is_some_and(|bug| bug.in_any_case);
            let index = if is_best { 0 } else { places.len() };
            places.insert(index, place(line, unexcused.unwrap_or(occurrence.clone())));
            match standing.known {
                true => known.extend(own_bug.and(Some(group))),
                false => new.push(group),
            }
        }
        for bug in stale {
            let id = &bug.id;
            let message = format!("{id} is a known bug of this release, and did not show");
            // A fork that has its own record may fix what it likes.
            let standing = Standing {
                accepted: self.comparison.knows_subject(),
                ..Standing::default()
            };
            let group = self.group(FindingKind::StaleKnownBug.id(), &message, standing);
            let line = format!("known: {}", describe(&bug.symptom));
            let places = &mut self.groups[group].places;
            places.push(place(line, bug.symptom.clone().into()));
            new.push(group);
        }
        // The case stands for what is not accepted, if it has any.
        let new = new.into_iter().map(|it| (CaseStatus::Failed, it));
        let all = new.chain(known.into_iter().map(|it| (CaseStatus::Known, it)));
        match all.min_by_key(|&(_, group)| self.groups[group].standing.accepted) {
            Some((status, group)) => (status, Some(group)),
            None => (CaseStatus::Passed, None),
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
    fn group(&mut self, id: &str, message: &str, standing: Standing) -> usize {
        let is_same = |old: &Group| old.message == message && old.standing == standing;
        self.groups.iter().position(is_same).unwrap_or_else(|| {
            self.groups.push(Group {
                id: id.to_owned(),
                message: message.to_owned(),
                standing,
                places: Vec::new(),
            });
            self.groups.len() - 1
        })
    }

    /// The report, which lists known bugs first, in the order of their ids.
    pub fn report(self) -> Result<Report, Error> {
        let groups = self.groups.iter();
        let findings: Vec<_> = groups.map(|group| group.finding(self.options)).collect();
        let cases = self.cases.into_iter().map(|(case, group)| CaseResult {
            finding: group.map(|index| findings[index].clone()),
            ..case
        });
        let (subject, verbose) = (&self.loaded.identity, self.options.verbose);
        let mut report = summary::report(subject, cases.collect(), self.runs, verbose)?;
        report.body += &self.calls;
        let mut findings = Vec::from_iter(findings.into_iter().zip(&self.groups));
        findings
            .sort_by_key(|(it, _)| (!it.known, it.id.chars().next(), it.id.len(), it.id.clone()));
        let mut accepted = Vec::new();
        for (finding, group) in findings {
            match group.standing.accepted {
                true => accepted.push(finding),
                false => report.findings.push(finding),
            }
        }
        self.comparison.finish(report, &accepted)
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
        finding.known = self.standing.known;
        if self.standing.accepted || finding.known && options.allow_known {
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
