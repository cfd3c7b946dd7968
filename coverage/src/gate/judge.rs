//! The verdict: everything in the results that fails the gate.

use serde::Serialize;

use super::unswept::{UNSWEPT, is_unswept};
use super::{Results, Share, Unit};
use crate::model::{FileLines, Mutant, MutationRun, Outcome, Status, Test, Unreliability, Verdict};

/// How many of the tests that reach a survivor its finding names.
const NAMED_TESTS: usize = 3;

/// One reason why the gate fails.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// The broken rule, such as `mutant-survived`.
    pub id: &'static str,
    /// What happened, in one line.
    pub message: String,
    /// The source file, from the workspace root.
    pub file: Option<String>,
    /// The first line in it that is at fault.
    pub line: Option<usize>,
    /// The evidence: a test's output, the uncovered lines or a mutant's diff.
    pub detail: Option<String>,
    /// The shell command that shows it again.
    pub replay: String,
}

/// The ids of findings. Scripts match on them, so they never change.
pub(crate) struct Rule;

impl Rule {
    pub const TEST_FAILED: &str = "test-failed";
    pub const TEST_FLAKY: &str = "test-flaky";
    pub const FLOOR_MISSED: &str = "floor-missed";
    pub const FLOOR_UNMEASURED: &str = "floor-unmeasured";
    pub const MUTANT_SURVIVED: &str = "mutant-survived";
    pub const EXCLUSION_UNMATCHED: &str = "exclusion-unmatched";
    pub const ENGINES_DIFFER: &str = "engines-differ";
}

impl Finding {
    fn new(id: &'static str, message: String, replay: String) -> Self {
        Self {
            id,
            message,
            replay,
            ..Self::default()
        }
    }

    fn at(self, file: &str, line: Option<usize>) -> Self {
        Self {
            file: Some(file.into()),
            line,
            ..self
        }
    }

    fn showing(self, detail: &str) -> Self {
        Self {
            detail: Some(detail.trim_end().into()),
            ..self
        }
    }

    /// `FILE:LINE`, as far as they are known.
    pub fn location(&self) -> Option<String> {
        let line = self.line.map(|line| format!(":{line}")).unwrap_or_default();
        self.file.as_ref().map(|file| format!("{file}{line}"))
    }
}

impl Results {
    /// Everything that fails the gate: tests, then floors, then mutants. None means a pass.
    pub fn findings(&self) -> Vec<Finding> {
        let mut findings: Vec<_> = self
            .tests()
            .iter()
            .filter_map(|test| self.failed_test(test))
            .collect();
        findings.extend(
            self.files()
                .iter()
                .filter_map(|file| self.missed_floor(file)),
        );
        findings.extend(
            self.units()
                .iter()
                .filter_map(|unit| self.missed_unit_floor(unit)),
        );
        findings.extend(self.idle_floors.iter().map(|path| {
            let message =
                format!("the floor `{path}` holds no line: its files have no code in this build");
            Finding::new(
                Rule::FLOOR_UNMEASURED,
                message,
                self.replay("coverage", &[], &[]),
            )
        }));
        findings.extend(
            self.sweep
                .iter()
                .flat_map(|sweep| self.sweep_findings(sweep)),
        );
        findings
    }

    fn failed_test(&self, test: &Test) -> Option<Finding> {
        let Status::Failed(output) = &test.status else {
            return None;
        };
        let message = format!("{} {} fails", test.binary_id, test.name);
        let replay = self.replay_test(&test.binary_id, &test.name);
        Some(Finding::new(Rule::TEST_FAILED, message, replay).showing(output))
    }

    fn shortfall(&self, share: Share, floor: f64) -> String {
        format!(
            "{} ({share}), below the floor of {floor}%",
            self.lines_covered(share)
        )
    }

    fn missed_unit_floor(&self, unit: &Unit) -> Option<Finding> {
        let (name, share, floor) = (&unit.name, unit.lines?, *self.unit_floors.get(&unit.name)?);
        let replay = self.replay("coverage", &self.change_flags, &["-p", name]);
        if share.total == 0 && self.change_flags.is_empty() {
            let message =
                format!("the floor of {name} holds no line: it has no code in this build");
            return Some(Finding::new(Rule::FLOOR_UNMEASURED, message, replay));
        }
        if let Some(all) = self.fallen_units.get(name) {
            let message = format!(
                "{name} is left with {} of all its {} lines covered ({all}), below the floor of {floor}%",
                all.covered, all.total
            );
            return Some(Finding::new(Rule::FLOOR_MISSED, message, replay));
        }
        let message = format!("{name} has {}", self.shortfall(share, floor));
        share
            .is_below(floor)
            .then(|| Finding::new(Rule::FLOOR_MISSED, message, replay))
    }

    fn missed_floor(&self, file: &FileLines) -> Option<Finding> {
        let message = self.shortfall(file.share(), file.missed_floor()?);
        let source: Vec<_> = self
            .sources
            .get(&file.path)
            .map_or(Vec::new(), |text| text.lines().collect());
        let text = |line: usize| {
            source
                .get(line.wrapping_sub(1))
                .copied()
                .unwrap_or_default()
        };
        let lines: String = file
            .uncovered()
            .map(|line| format!("{line:>4} | {}\n", text(line)))
            .collect();
        let only = ["-p", &file.unit, "-f", &globset::escape(&file.path)];
        let finding = Finding::new(
            Rule::FLOOR_MISSED,
            message,
            self.replay("coverage", &self.change_flags, &only),
        );
        Some(
            finding
                .at(&file.path, file.uncovered().next())
                .showing(&lines),
        )
    }

    fn sweep_findings(&self, sweep: &MutationRun) -> Vec<Finding> {
        let unreliable = sweep.unreliable_tests.iter().map(|test| {
            let (binary_id, name) = test.name.split_once(' ').unwrap_or(("", &test.name));
            let replay = self.replay_test(binary_id, name);
            let mut passed = self.tests().iter().filter(|it| it.status == Status::Passed);
            let passes_here = passed.any(|it| it.full_name() == test.name);
            let cure = crate::backend::cargo::sandbox::copy_advice(&sweep.left_out);
            let finding = match test.kind {
                Unreliability::Fails if passes_here => Finding::new(
                    Rule::TEST_FAILED,
                    format!(
                        "{} passes in the workspace, but fails without any mutant in the copy in \
                         which mutants are tried. {cure}",
                        test.name
                    ),
                    self.replay_sweep(&[]),
                ),
                Unreliability::Fails if self.measured.is_none() => {
                    let message = format!("{} fails without any mutant", test.name);
                    let hint = "If the replay passes, it fails only in the copy in which mutants are tried.";
                    return Finding::new(Rule::TEST_FAILED, message, replay)
                        .showing(&format!("{}\n{hint} {cure}", test.output));
                }
                Unreliability::Fails => Finding::new(
                    Rule::TEST_FAILED,
                    format!("{} fails without any mutant", test.name),
                    replay,
                ),
                Unreliability::Flakes => {
                    let message = format!("{} both passes and fails without any mutant", test.name);
                    let replay = replay.replacen("nextest run", "nextest run --stress-count 50", 1);
                    Finding::new(Rule::TEST_FLAKY, message, replay)
                }
            };
            finding.showing(&test.output)
        });
        let exclusions = sweep.unmatched_exclusions.iter().map(|exclusion| {
            let message = format!("an exclusion matches no mutant: {exclusion}");
            Finding::new(Rule::EXCLUSION_UNMATCHED, message, self.replay_sweep(&[]))
        });
        let differences = sweep.differences.iter().map(|it| {
            let message = format!(
                "{} is {} when woven, but {} in a build of its own",
                it.name, it.woven, it.rebuilt
            );
            let only = format!("^{}$", regex_escaped(&it.name));
            Finding::new(
                Rule::ENGINES_DIFFER,
                message,
                self.replay_sweep(&["-F", &only, "--verify", "1"]),
            )
        });
        let survivors = sweep
            .with(Verdict::Missed)
            .map(|outcome| self.survivor(outcome));
        unreliable
            .chain(survivors)
            .chain(exclusions)
            .chain(differences)
            .collect()
    }

    fn survivor(&self, outcome: &Outcome) -> Finding {
        let mutant = &outcome.mutant;
        let only = ["-F", &format!("^{}", regex_escaped(&mutant.place()))];
        let replay = match is_unswept(outcome) {
            true => self.replay("gate", &self.sweep_flags, &only),
            false => self.replay_sweep(&only),
        };
        let detail = format!("{}\n{}", why_it_survived(outcome), short_diff(&mutant.diff));
        let finding = Finding::new(Rule::MUTANT_SURVIVED, mutant.change().into(), replay);
        finding
            .at(&mutant.file, Some(mutant.span.start.line))
            .showing(&detail)
    }
}

impl Mutant {
    /// The start of its name: `src/lib.rs:3:7:`.
    fn place(&self) -> String {
        format!(
            "{}:{}:{}:",
            self.file, self.span.start.line, self.span.start.column
        )
    }

    /// The rest of its name: `replace + with - in add`.
    pub(crate) fn change(&self) -> &str {
        self.name
            .strip_prefix(&self.place())
            .unwrap_or(&self.name)
            .trim()
    }
}

/// Whether a survivor needs a test that reaches it, or a sharper check in one that does.
pub(crate) fn why_it_survived(outcome: &Outcome) -> String {
    if let Some(test) = &outcome.flaky_test {
        return format!(
            "a flaky verdict, which changes from run to run: {test} fails with it only sometimes"
        );
    }
    match outcome.reached_by.as_deref() {
        _ if is_unswept(outcome) => UNSWEPT.into(),
        None => "no test noticed".into(),
        Some([]) => "never reached by a test".into(),
        Some(tests) => {
            let (named, rest) = tests.split_at(tests.len().min(NAMED_TESTS));
            let more = if rest.is_empty() {
                String::new()
            } else {
                format!(" and {} more", rest.len())
            };
            format!("reached, but not noticed, by {}{more}", named.join(", "))
        }
    }
}

/// The changed lines of a mutant's diff, with two lines of context.
fn short_diff(diff: &str) -> String {
    let lines: Vec<_> = diff
        .lines()
        .skip_while(|line| !line.starts_with("@@"))
        .skip(1)
        .collect();
    let is_change = |line: &&str| line.starts_with(['+', '-']);
    let first = lines.iter().position(is_change).unwrap_or(0);
    let end = lines.iter().rposition(is_change).map_or(0, |last| last + 3);
    lines[first.saturating_sub(2)..end.min(lines.len())].join("\n")
}

fn regex_escaped(text: &str) -> String {
    let escaped = |c: char| {
        r"\.+*?()|[]{}^$"
            .contains(c)
            .then_some('\\')
            .into_iter()
            .chain([c])
    };
    text.chars().flat_map(escaped).collect()
}

/// The first and last line of each unbroken run in ascending `lines`.
pub(crate) fn line_ranges(lines: impl IntoIterator<Item = usize>) -> Vec<(usize, usize)> {
    let lines: Vec<_> = lines.into_iter().collect();
    let runs = lines.chunk_by(|a, b| a + 1 == *b);
    runs.map(|run| (run[0], run[run.len() - 1])).collect()
}
