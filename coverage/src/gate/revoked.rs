//! What a change stops excusing: the findings whose entry or skip comment it takes away.

use std::collections::BTreeSet;

use super::accepted::{self, Accepted, Excused};
use super::plan::Plan;
use super::results::Results;
use super::skips;
use super::spelling::squeezed;
use crate::engine::changes::Changes;
use crate::model::{Entry, EntryKind};
use crate::{backend, files};

/// The entries before the change, if it edits their file.
pub(super) fn old_entries(changes: &Changes, accepted: &Accepted) -> Option<Vec<Entry>> {
    let path = accepted.path(&changes.root);
    let mut edits = changes.edits.iter();
    let old = edits.find_map(|edit| {
        (edit.old.as_ref()).filter(|old| old.path == path || edit.path.as_ref() == Some(&path))
    })?;
    accepted::file::parse(&files::clean_text(&old.bytes()?)).ok()
}

/// Has the mutants tried that the change no longer accepts or skips. Those under its new comments
/// are listed too, which shows whether the comments skip anything.
pub(super) fn retry(plan: &Plan, changes: &mut Changes, accepted: &Accepted) {
    let old = old_entries(changes, accepted).unwrap_or_default();
    let mut removed = accepted::missing(&old, &accepted.entries);
    removed.retain(|it| it.id == EntryKind::MutantSurvived);
    for source in &plan.sources {
        let (path, all) = (&source.path, 1..=source.text.lines().count());
        let mut lines = BTreeSet::new();
        for entry in removed.iter().filter(|it| it.file == *path) {
            let mut own = Vec::from_iter(&source.functions);
            own.retain(|it| squeezed(&it.name) == squeezed(&entry.function));
            lines.extend(own.iter().flat_map(|it| it.lines.clone()));
            lines.extend(all.clone().filter(|_| own.is_empty()));
        }

        let edit = changes.files.get(path).and_then(|it| it.edit);
        let old = edit.and_then(|index| changes.edits[index].old.as_ref()?.bytes());
        let backend = backend::for_language(plan.language);
        let comments = backend.skip_comments(&files::clean_text(&old.unwrap_or_default()));
        let was_skipped = |line: &usize| {
            let origin = changes.origin(path, *line, None);
            origin.is_some_and(|old| comments.iter().any(|it| it.covers_line(old.line)))
        };
        let unskipped = all.filter(|&line| !skips::covers_line(&plan.skips, path, line));
        lines.extend(
            unskipped
                .filter(|_| !comments.is_empty())
                .filter(was_skipped),
        );
        for skip in plan.skips.iter().filter(|it| it.file == *path) {
            let is_new = skips::is_written(changes, path, skip.comment.line);
            lines.extend(skip.comment.lines().filter(|_| is_new));
        }
        if !lines.is_empty() {
            (changes.files.entry(path.clone()).or_default().retried).extend(lines);
        }
    }
}

/// The findings of `results`, which are not yet narrowed, that the old entries excuse, but not
/// those of `now`.
pub(super) fn findings(changes: &Changes, results: &Results, now: &Excused) -> Excused {
    let Some(old) = old_entries(changes, &results.accepted) else {
        return Excused::default();
    };
    let mut before = accepted::excused(results, &old);
    before.survivors.retain(|it| !now.survivors.contains(it));
    before.functions.retain(|it| !now.functions.contains(it));
    before.lines.retain(|path, lines| {
        lines.retain(|&line| !now.has_line(path, line));
        !lines.is_empty()
    });
    for (path, lines) in &mut before.branches {
        lines.retain(|line| now.branches.get(path).is_none_or(|it| !it.contains(line)));
    }
    before
}
