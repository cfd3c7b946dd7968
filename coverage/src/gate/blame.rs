//! Narrows a run's findings to those that a change brought.
//!
//! A finding on the change's own lines always counts. A finding elsewhere counts unless the base has
//! it too, and the base is run only if there is such a finding that isn't accepted.

use std::collections::{BTreeMap, HashSet};

use super::accepted::{self, Excused};
use super::functions::{Function, State};
use super::results::Results;
use super::{base, branches, revoked};
use crate::Progress;
use crate::backend::Project;
use crate::engine::changes::Changes;
use crate::model::{FileLines, Outcome, Position, Share, Verdict};

/// `results` has the lines of the whole tree, and is left with those that count against the change.
pub(crate) fn narrow(
    project: &dyn Project,
    changes: &Changes,
    results: &mut Results,
    progress: &dyn Fn(Progress),
) {
    let accepted = &accepted::excused(results, &results.accepted.entries);
    let revoked = &revoked::findings(changes, results, accepted);
    let blame = Blame {
        changes,
        accepted,
        revoked,
    };
    // A failing test stops early, so the lines that it leaves uncovered mean nothing.
    let is_judged = !results.tests_fail();
    let files = (results.files().iter()).filter(|it| is_judged && blame.may_have_fallen(it));
    let files: HashSet<_> = files.map(|it| it.path.clone()).collect();
    let mut units = missed_unit_floors(results);
    units.retain(|unit, _| is_judged && blame.may_have_lowered(results, unit));
    results.unmeasured_floors.retain(|_| changes.is_wide);
    let keys = HashSet::from_iter(results.outcomes().iter().filter_map(|it| blame.old_key(it)));

    let needs_lines = |it: &Outcome| it.only_in_lines_build && blame.old_key(it).is_some();
    let lines = !(files.is_empty() && units.is_empty() && results.unmeasured_floors.is_empty())
        || results.outcomes().iter().any(needs_lines)
        || is_judged
            && (results.files().iter()).any(|it| branches::may_have_fallen(it, changes, accepted))
        || (results.functions.iter().zip(0..)).any(|(it, index)| {
            blame.may_have_lost_its_tests(it) && !accepted.functions.contains(&index)
        });
    let base =
        (lines || !keys.is_empty()).then(|| base::judge(project, changes, lines, &keys, progress));
    let base = base.transpose().unwrap_or_else(|error| {
        results.unjudged_base = Some(error.to_string());
        None
    });
    let base = base.flatten();

    if let Some(base) = &base {
        blame.set_old_survivors_apart(results, base);
        (results.unmeasured_floors).retain(|floor| !base.unmeasured_floors.contains(floor));
        let missed_before = missed_unit_floors(base);
        units.retain(|unit, _| {
            let mut own = results.files().iter().filter(|file| file.unit == *unit);
            !missed_before.contains_key(unit) || own.any(|it| !blame.lost(it, base).is_empty())
        });
    }
    for (index, function) in results.functions.iter_mut().enumerate() {
        function.is_old =
            !revoked.functions.contains(&index) && !blame.brought(function, base.as_ref());
    }
    let mut revoked_units = missed_unit_floors(results);
    revoked_units.retain(|unit, _| {
        (results.files().iter()).any(|it| it.unit == *unit && revoked.lines.contains_key(&it.path))
    });
    units.extend(revoked_units);
    results.fallen_units = units;
    results.before_narrowing = results.files().to_vec();
    (results.before_narrowing).retain(|file| file.uncovered().next().is_some());
    if let Some(measured) = &mut results.measured {
        for file in &mut measured.files {
            branches::narrow(file, changes, base.as_ref(), revoked, is_judged);
            let is_suspect = files.contains(&file.path);
            let lost = match &base {
                _ if revoked.lines.contains_key(&file.path) && file.missed_floor().is_some() => {
                    continue;
                }
                _ if !is_suspect => Vec::new(),
                Some(base) if !blame.met_its_floor(file, base) => blame.lost(file, base),
                // It has fallen below its floor as a whole.
                _ => continue,
            };
            let counts = |line: &usize| changes.adds(&file.path, *line) || lost.contains(line);
            file.hits.retain(|line, _| counts(line));
            file.not_built.retain(counts);
        }
        measured.drop_empty_files();
    }
}

/// The units whose lines together are below their floor.
fn missed_unit_floors(results: &Results) -> BTreeMap<String, Share> {
    let missed = results.units().into_iter().filter_map(|unit| {
        let (share, floor) = (unit.lines?, *results.unit_floors.get(&unit.name)?);
        share.is_below(floor).then_some((unit.name, share))
    });
    missed.collect()
}

struct Blame<'a> {
    changes: &'a Changes,
    accepted: &'a Excused,
    /// The findings whose entries it took out of the file of accepted findings.
    revoked: &'a Excused,
}

impl Blame<'_> {
    fn may_have_lost_its_tests(&self, function: &Function) -> bool {
        let (file, line) = (&function.file, function.first);
        function.state == State::NotRun
            && self.changes.endangers(file, line)
            && !self.changes.adds(file, line)
    }

    /// Whether the change wrote the function, or left it without a test.
    fn brought(&self, function: &Function, base: Option<&Results>) -> bool {
        let was_not_run = || {
            let (old, base) = (
                self.changes.origin(&function.file, function.first, None)?,
                base?,
            );
            let mut unrun = base.functions_that_are(State::NotRun);
            Some(unrun.any(|it| (&it.file, it.first) == (&old.path, old.line)))
        };
        self.changes.adds(&function.file, function.first)
            || self.may_have_lost_its_tests(function) && was_not_run() != Some(true)
    }
    fn may_have_fallen(&self, file: &FileLines) -> bool {
        file.missed_floor()
            .is_some_and(|floor| self.puts_at_risk(file, floor))
            && !self.is_all_accepted([file])
    }

    fn may_have_lowered(&self, results: &Results, unit: &str) -> bool {
        let mut own = results.files().iter().filter(|file| file.unit == unit);
        !self.is_all_accepted(own.clone())
            && own.any(|file| self.puts_at_risk(file, results.unit_floors[unit]))
    }

    /// Whether the change may have lowered the file's share other than by adding lines.
    fn puts_at_risk(&self, file: &FileLines, floor: f64) -> bool {
        let (changes, path) = (self.changes, &*file.path);
        let mut uncovered = file.uncovered();
        uncovered.any(|line| changes.endangers(path, line) && !changes.adds(path, line))
            // Fewer covered lines make a smaller share, which matters unless the floor is 100.
            || floor < 100.0 && changes.deletes_from(path)
    }

    fn is_all_accepted<'f>(&self, files: impl IntoIterator<Item = &'f FileLines>) -> bool {
        let mut files = files.into_iter();
        files.all(|it| {
            it.uncovered()
                .all(|line| self.accepted.has_line(&it.path, line))
        })
    }

    fn met_its_floor(&self, file: &FileLines, base: &Results) -> bool {
        let path = self.changes.old_path(&file.path);
        let old = path.and_then(|path| base.file(&path));
        old.is_some_and(|old| !old.hits.is_empty() && old.missed_floor().is_none())
    }

    /// The old lines of `file` that are uncovered now, and were not in the base.
    fn lost(&self, file: &FileLines, base: &Results) -> Vec<usize> {
        let was_uncovered = |line| {
            let origin = self.changes.origin(&file.path, line, None)?;
            Some(*base.file(&origin.path)?.hits.get(&origin.line)? == 0)
        };
        let is_lost =
            |&it: &_| !self.changes.adds(&file.path, it) && was_uncovered(it) != Some(true);
        file.uncovered().filter(is_lost).collect()
    }

    /// For a survivor that the change didn't write, the key that it would have in the base.
    fn old_key(&self, outcome: &Outcome) -> Option<String> {
        let (changes, mutant) = (self.changes, &outcome.mutant);
        let (Position { line, column }, last) = (mutant.span.start, mutant.span.end.line);
        if outcome.verdict != Verdict::Missed
            || self.accepted.survivors.contains(&outcome.index)
            || self.revoked.survivors.contains(&outcome.index)
            || changes.owns(&mutant.file, line, column, last)
        {
            return None;
        }
        let old = changes.origin(&mutant.file, line, Some(column))?;
        Some(mutant.key_at(&old.path, old.line, old.column))
    }

    fn set_old_survivors_apart(&self, results: &mut Results, base: &Results) {
        let Some(run) = &mut results.mutation else {
            return;
        };
        let before = base.mutation.iter().flat_map(|it| it.with(Verdict::Missed));
        let before: HashSet<_> = before.map(|it| it.mutant.key()).collect();
        let is_old = |it: &Outcome| self.old_key(it).is_some_and(|key| before.contains(&key));
        (run.old_survivors, run.outcomes) = run.outcomes.drain(..).partition(is_old);
    }
}
