//! The verdict: everything in the results that fails the gate.

use std::collections::{BTreeMap, BTreeSet};

use ginproof_harness::{Finding, Replay, Severity};

use super::figures::UnitFigures;
use super::functions::{Function, State};
use super::results::Results;
use super::skips::Skip;
use crate::backend;
use crate::model::{
    Difference, FileLines, MutationRun, Outcome, Share, Status, Test, Unreliability,
    UnreliableTest, Verdict,
};

use crate::words::count;

/// How many of the tests that reach a survivor its finding names.
const NAMED_TESTS: usize = 3;

/// The ids of findings. Scripts match on them, so they never change.
pub(crate) struct Rule;

impl Rule {
    pub const TEST_FAILED: &str = "test-failed";
    pub const TEST_FLAKY: &str = "test-flaky";
    pub const FLOOR_MISSED: &str = "floor-missed";
    pub const BRANCH_FLOOR_MISSED: &str = "branch-floor-missed";
    pub const FLOOR_UNMEASURED: &str = "floor-unmeasured";
    pub const MUTANT_SURVIVED: &str = "mutant-survived";
    pub const FUNCTION_NOT_RUN: &str = "function-not-run";
    pub const MUTANT_FLOOR_MISSED: &str = "mutant-floor-missed";
    pub const SKIP_UNUSED: &str = "skip-unused";
    pub const EXCLUSION_UNMATCHED: &str = "exclusion-unmatched";
    pub const ENGINES_DIFFER: &str = "engines-differ";
}

impl Results {
    /// The findings that are not accepted: tests, then floors, then mutants. The gate passes if
    /// none of them [fails](Finding::fails).
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings = self.all_findings();
        findings.retain(|it| it.severity != Severity::Excused);
        findings
    }

    pub(crate) fn accepted_findings(&self) -> Vec<Finding> {
        let mut findings = self.all_findings();
        findings.retain(|it| it.severity == Severity::Excused);
        findings
    }

    fn all_findings(&self) -> Vec<Finding> {
        let tests = self.tests().iter().filter_map(|it| self.failed_test(it));
        let mut findings = Vec::from_iter(tests);
        findings.extend(self.files().iter().filter_map(|it| self.missed_floor(it)));
        findings.extend(
            self.files()
                .iter()
                .filter_map(|it| self.missed_branch_floor(it)),
        );
        findings.extend((self.units().iter()).filter_map(|it| self.missed_unit_floor(it)));
        for path in &self.unmeasured_floors {
            let message =
                format!("the floor `{path}` holds no line: its files have no code in this build");
            let replay = self.replay("coverage", &[]);
            findings.push(Finding::new(Rule::FLOOR_UNMEASURED, message, replay));
        }
        for (index, function) in self.functions.iter().enumerate() {
            if function.state == State::NotRun && !function.is_old {
                let is_accepted = self.accepted.excused.functions.contains(&index);
                findings.push(excused_if(is_accepted, self.unrun_function(function)));
            }
        }
        if let Some(run) = &self.mutation {
            findings.extend((run.unreliable_tests.iter()).map(|it| self.unreliable_test(run, it)));
            findings.extend(run.with(Verdict::Missed).map(|it| self.survivor(it)));
            findings.extend(self.too_few_caught(run));
            for exclusion in &run.unmatched_exclusions {
                let message = format!("an exclusion matches no mutant: {exclusion}");
                let replay = self.replay_mutants();
                findings.push(Finding::new(Rule::EXCLUSION_UNMATCHED, message, replay));
            }
            findings.extend(run.differences.iter().map(|it| self.difference(it)));
        }
        let unused = self.skips.iter().filter(|it| it.is_unused);
        findings.extend(unused.map(|it| self.unused_skip(it)));
        findings
    }

    fn unrun_function(&self, function: &Function) -> Finding {
        let message = format!("no test runs {}", function.name);
        let replay = self.replay_lines(&function.unit, &function.file);
        Finding::new(Rule::FUNCTION_NOT_RUN, message, replay)
            .in_file(&function.file, Some(function.first))
    }

    fn unused_skip(&self, skip: &Skip) -> Finding {
        let reason = &skip.comment.reason;
        let message = format!("a comment skips no mutant and no uncovered line: {reason}");
        let replay = self.replay("gate", &self.mutation_flags);
        let replay = replay.flag("-f", globset::escape(&skip.file));
        Finding::new(Rule::SKIP_UNUSED, message, replay)
            .in_file(&skip.file, Some(skip.comment.line))
    }

    fn too_few_caught(&self, run: &MutationRun) -> Option<Finding> {
        let (share, floor) = self.missed_mutant_floor()?;
        let (caught, all) = (share.covered, count(share.total, "mutant"));
        let message = format!("{caught} of {all} caught ({share}), below the floor of {floor}%");
        let replay = self.replay(
            "mutants",
            &[&*self.mutation_flags, &self.change_flags].concat(),
        );
        let is_accepted = run.with(Verdict::Missed).all(|it| self.is_accepted(it));
        let finding = Finding::new(Rule::MUTANT_FLOOR_MISSED, message, replay);
        Some(excused_if(is_accepted, finding))
    }

    /// By file, the uncovered lines that make a file or a unit miss its floor.
    pub(super) fn lines_below_floors(&self) -> BTreeMap<String, BTreeSet<usize>> {
        let mut files =
            Vec::from_iter(self.files().iter().filter(|it| it.missed_floor().is_some()));
        for unit in self.units() {
            if self.missed_unit_floor(&unit).is_some() {
                files.extend(self.files_of(&unit.name));
            }
        }
        let mut lines = BTreeMap::<_, BTreeSet<_>>::new();
        for file in files {
            (lines.entry(file.path.clone()).or_default()).extend(file.uncovered());
        }
        lines
    }

    /// The lines that a unit's floor is about: all, if a change has left it below as a whole.
    fn files_of(&self, unit: &str) -> impl Iterator<Item = &FileLines> {
        let files = match self.fallen_units.contains_key(unit) {
            true => &self.before_narrowing,
            false => self.files(),
        };
        files.iter().filter(move |it| it.unit == unit)
    }

    fn unaccepted_lines(&self, file: &FileLines) -> Vec<usize> {
        let excused = &self.accepted.excused;
        Vec::from_iter((file.uncovered()).filter(|&line| !excused.has_line(&file.path, line)))
    }

    fn failed_test(&self, test: &Test) -> Option<Finding> {
        let Status::Failed(output) = &test.status else {
            return None;
        };
        let name = test.full_name();
        let replay = self.replay_test(&name, false);
        let finding = Finding::new(Rule::TEST_FAILED, format!("{name} fails"), replay);
        Some(finding.with_detail(output.trim_end().lines()))
    }

    fn shortfall(&self, share: Share, floor: f64) -> String {
        let covered = self.lines_covered(share);
        format!("{covered} ({share}), below the floor of {floor}%")
    }

    fn missed_unit_floor(&self, unit: &UnitFigures) -> Option<Finding> {
        let (name, share, floor) = (&unit.name, unit.lines?, *self.unit_floors.get(&unit.name)?);
        let replay = self.replay("coverage", &self.change_flags).flag("-p", name);
        if share.total == 0 && self.change_flags.is_empty() {
            let message =
                format!("the floor of {name} holds no line: it has no code in this build");
            return Some(Finding::new(Rule::FLOOR_UNMEASURED, message, replay));
        }
        let message = match self.fallen_units.get(name) {
            Some(all) => format!(
                "{name} is left with {} of all its {} lines covered ({all}), below the floor of {floor}%",
                all.covered, all.total
            ),
            None if share.is_below(floor) => format!("{name} has {}", self.shortfall(share, floor)),
            None => return None,
        };
        let finding = Finding::new(Rule::FLOOR_MISSED, message, replay);
        let excused = &self.accepted.excused.lines;
        if !self.files_of(name).any(|it| excused.contains_key(&it.path)) {
            return Some(finding);
        }
        let new = Vec::from_iter(self.files_of(name).flat_map(|file| {
            let lines = self.unaccepted_lines(file).into_iter();
            lines.map(|line| format!("{}:{line} is uncovered, and not accepted", file.path))
        }));
        Some(excused_if(new.is_empty(), finding.with_detail(new)))
    }

    fn missed_floor(&self, file: &FileLines) -> Option<Finding> {
        let mut message = self.shortfall(file.share(), file.missed_floor()?);
        let new = self.unaccepted_lines(file);
        if let accepted @ 1.. = file.uncovered().count() - new.len() {
            message += &format!(", with {} accepted", count(accepted, "line"));
        }
        let source = self.sources.get(&file.path);
        let source = Vec::from_iter(source.into_iter().flat_map(|text| text.lines()));
        let shown = |&line: &usize| {
            let text = source.get(line.wrapping_sub(1)).unwrap_or(&"");
            format!("{line:>4} | {text}")
        };
        let replay = self.replay_lines(&file.unit, &file.path);
        let finding = Finding::new(Rule::FLOOR_MISSED, message, replay);
        let finding = finding.in_file(&file.path, new.first().copied());
        Some(excused_if(
            new.is_empty(),
            finding.with_detail(new.iter().map(shown)),
        ))
    }

    fn unreliable_test(&self, run: &MutationRun, test: &UnreliableTest) -> Finding {
        let (name, flakes) = (&test.name, test.kind == Unreliability::Flakes);
        let replay = self.replay_test(name, flakes);
        let advice = backend::for_language(self.language).copy_advice(&run.left_out);
        let passed = |it: &Test| it.status == Status::Passed && it.full_name() == *name;
        let finding = if flakes {
            let message = format!("{name} both passes and fails without any mutant");
            Finding::new(Rule::TEST_FLAKY, message, replay)
        } else if self.tests().iter().any(passed) {
            let message = format!(
                "{name} passes in the workspace, but fails without any mutant in the copy in \
                 which mutants are tried. {advice}"
            );
            Finding::new(Rule::TEST_FAILED, message, self.replay_mutants())
        } else {
            let message = format!("{name} fails without any mutant");
            Finding::new(Rule::TEST_FAILED, message, replay)
        };
        let hint = "If the replay passes, it fails only in the copy in which mutants are tried.";
        let hint = (!flakes && self.measured.is_none()).then(|| format!("{hint} {advice}"));
        finding.with_detail(test.output.lines()).with_detail(hint)
    }

    fn difference(&self, difference: &Difference) -> Finding {
        let (name, woven, rebuilt) = (&difference.name, difference.woven, difference.rebuilt);
        let message = format!("{name} is {woven} when woven, but {rebuilt} in a build of its own");
        let only = format!("^{}$", regex::escape(name));
        let replay = self.replay_mutants().flag("-F", only).flag("--verify", 1);
        Finding::new(Rule::ENGINES_DIFFER, message, replay)
    }

    pub(crate) fn survivor(&self, outcome: &Outcome) -> Finding {
        let mutant = &outcome.mutant;
        let replay = match outcome.only_in_lines_build {
            true => self.replay("gate", &self.mutation_flags),
            false => self.replay_mutants(),
        };
        let replay = replay.flag("-F", format!("^{}", regex::escape(&mutant.place())));
        let mut finding = Finding::new(Rule::MUTANT_SURVIVED, mutant.change(), replay)
            .in_file(&mutant.file, Some(mutant.span.start.line))
            .with_detail([why_it_survived(outcome)])
            .with_detail(short_diff(&mutant.diff).trim_end().lines());
        if self.mutant_floor().is_some() {
            finding.severity = Severity::Warning;
        }
        excused_if(self.is_accepted(outcome), finding)
    }

    pub(crate) fn replay(&self, command: &str, flags: &[String]) -> Replay {
        let replay = Replay::new(command).flags("--profile", &self.profile);
        backend::with_flags(replay, &[&self.project_flags, flags].concat())
    }

    pub(super) fn replay_lines(&self, unit: &str, path: &str) -> Replay {
        let replay = self.replay("coverage", &self.change_flags);
        replay.flag("-p", unit).flag("-f", globset::escape(path))
    }

    fn replay_mutants(&self) -> Replay {
        self.replay("mutants", &self.mutation_flags)
    }

    fn replay_test(&self, name: &str, flakes: bool) -> Replay {
        let backend = backend::for_language(self.language);
        backend.replay_test(&self.project_flags, self.tests(), name, flakes)
    }
}

pub(super) fn excused_if(is_accepted: bool, mut finding: Finding) -> Finding {
    if is_accepted {
        finding.severity = Severity::Excused;
    }
    finding
}

/// Whether a survivor needs a test that reaches it, or a sharper check in one that does.
pub(crate) fn why_it_survived(outcome: &Outcome) -> String {
    if let Some(test) = &outcome.flaky_test {
        return format!(
            "a flaky verdict, which changes from run to run: {test} fails with it only sometimes"
        );
    }
    match outcome.reached_by.as_deref() {
        _ if outcome.only_in_lines_build => outcome.detail.clone().unwrap_or_default(),
        None => "no test noticed".into(),
        Some([]) => "never reached by a test".into(),
        Some(tests) => {
            let (named, rest) = tests.split_at(tests.len().min(NAMED_TESTS));
            let more = (!rest.is_empty()).then(|| format!(" and {} more", rest.len()));
            let more = more.unwrap_or_default();
            format!("reached, but not noticed, by {}{more}", named.join(", "))
        }
    }
}

/// The changed lines of a mutant's diff, with two lines of context.
fn short_diff(diff: &str) -> String {
    let lines = Vec::from_iter(diff.lines().skip_while(|it| !it.starts_with("@@")).skip(1));
    let is_change = |line: &&str| line.starts_with(['+', '-']);
    let first = lines.iter().position(is_change).unwrap_or(0);
    let end = lines.iter().rposition(is_change).map_or(0, |last| last + 3);
    lines[first.saturating_sub(2)..end.min(lines.len())].join("\n")
}
