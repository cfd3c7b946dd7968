//! The floors on branches, which only C and C++ have.

use ginproof_harness::Finding;

use super::accepted::Excused;
use super::findings::{Rule, excused_if};
use super::results::Results;
use crate::engine::changes::Changes;
use crate::model::{FileLines, Language, Share};

impl Results {
    pub(crate) fn has_branches(&self) -> bool {
        self.language == Language::Cpp
    }

    pub(super) fn missed_branch_floor(&self, file: &FileLines) -> Option<Finding> {
        let (share, floor) = (file.branch_share(), file.missed_branch_floor()?);
        let message = format!("{} ({share}), below the floor of {floor}%", taken(share));
        let new = Vec::from_iter(unexcused(file, &self.accepted.excused));
        let source = self.sources.get(&file.path);
        let source = Vec::from_iter(source.into_iter().flat_map(|text| text.lines()));
        let shown = |&(line, untaken): &(usize, usize)| {
            let (text, all) = (
                source.get(line - 1).unwrap_or(&""),
                file.branches[&line].len(),
            );
            format!("{line:>4} | {}/{all} | {text}", all - untaken)
        };
        let replay = self.replay_lines(&file.unit, &file.path);
        let finding = Finding::new(Rule::BRANCH_FLOOR_MISSED, message, replay)
            .in_file(&file.path, new.first().map(|it| it.0))
            .with_detail(new.iter().map(shown));
        Some(excused_if(new.is_empty(), finding))
    }
}

/// `3 of 4 branches taken`
pub(super) fn taken(Share { covered, total }: Share) -> String {
    format!(
        "{covered} of {total} branch{} taken",
        if total == 1 { "" } else { "es" }
    )
}

fn unexcused(file: &FileLines, excused: &Excused) -> impl Iterator<Item = (usize, usize)> {
    let lines = excused.branches.get(&file.path);
    (file.untaken()).filter(move |(line, _)| lines.is_none_or(|it| !it.contains(line)))
}

/// Whether the change may have taken a test from an old branch, so that the base has to be run.
pub(super) fn may_have_fallen(file: &FileLines, changes: &Changes, accepted: &Excused) -> bool {
    let is_at_risk =
        |(line, _)| changes.endangers(&file.path, line) && !changes.adds(&file.path, line);
    file.missed_branch_floor().is_some() && unexcused(file, accepted).any(is_at_risk)
}

/// Leaves the branches that count against a change: its own, and those that it has left untaken or
/// no longer accepts. A file that has fallen below its floor as a whole keeps them all.
pub(super) fn narrow(
    file: &mut FileLines,
    changes: &Changes,
    base: Option<&Results>,
    revoked: &Excused,
    is_judged: bool,
) {
    let path = &*file.path;
    let is_missed = is_judged && file.missed_branch_floor().is_some();
    let old = (changes.old_path(path)).and_then(|it| base?.file(&it));
    if is_missed
        && old.is_some_and(|it| !it.branches.is_empty() && it.missed_branch_floor().is_none())
    {
        return;
    }
    let was_untaken = |line| {
        let origin = changes.origin(path, line, None)?;
        let counts = base?.file(&origin.path)?.branches.get(&origin.line)?;
        Some(counts.iter().filter(|&&it| it == 0).count())
    };
    let is_lost = |&(line, untaken): &(usize, usize)| {
        changes.endangers(path, line) && was_untaken(line).is_none_or(|before| before < untaken)
            || revoked
                .branches
                .get(path)
                .is_some_and(|it| it.contains(&line))
    };
    let lost = Vec::from_iter(
        file.untaken()
            .filter(|it| is_missed && is_lost(it))
            .map(|it| it.0),
    );
    (file.branches).retain(|line, _| changes.adds(path, *line) || lost.contains(line));
}
