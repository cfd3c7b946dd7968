//! What a change touches: its own lines, and the code that it may leave worse tested.

mod diff;
mod edit;
mod inert;
mod reach;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::path::Path;

use proc_macro2::LineColumn;

use crate::lines::Source;
use crate::workspace::Workspace;
use crate::{Error, files, git, report};
pub(crate) use edit::Edit;

#[derive(Debug, Default)]
pub(crate) struct Changes {
    /// Every file that differs, of any kind, anywhere in the repository.
    pub edits: Vec<Edit>,
    /// Whether it touches tests, data, settings or conditions, and so may affect any code.
    pub is_wide: bool,
    /// The Rust files of the workspace that it concerns, by their path from the root.
    files: BTreeMap<String, ChangedFile>,
}

#[derive(Debug, Default)]
struct ChangedFile {
    added: BTreeSet<usize>,
    /// The lines on either side of a deletion, whose mutants cargo-mutants selects too.
    beside_deletion: BTreeSet<usize>,
    /// Old code whose mutants are tried too: functions that were moved, laid out anew, given
    /// another signature, or that lost a caller.
    retried: BTreeSet<usize>,
    /// The lines of the functions whose bodies were edited.
    edited: BTreeSet<usize>,
    /// Its place among the edits, if it has one.
    edit: Option<usize>,
    /// Where each token of a function that is still the same was before.
    moved: BTreeMap<LineColumn, (String, LineColumn)>,
}

/// A place in the base. Lines and columns count from 1.
#[derive(Debug, PartialEq)]
pub(crate) struct Origin {
    pub path: String,
    pub line: usize,
    pub column: usize,
}

impl ChangedFile {
    fn selects(&self, line: usize) -> bool {
        self.added.contains(&line) || self.beside_deletion.contains(&line)
    }
}

/// The same in every checkout.
impl Hash for Changes {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.is_wide.hash(state);
        for (path, file) in &self.files {
            (path, &file.added, &file.beside_deletion, &file.retried).hash(state);
        }
    }
}

impl Changes {
    /// Reads a diff whose new side is the workspace as it is now. `product` is the units' source.
    pub fn in_diff(workspace: &Workspace, product: &[&Source], file: &Path) -> Result<Self, Error> {
        let bad = |why: String| Error::BadInput(format!("{}: {why}", file.display()));
        let text = files::read_text(file).map_err(|error| bad(error.to_string()))?;
        if text.trim().is_empty() {
            return Err(Error::CannotRun(format!(
                "nothing to judge: {} is empty",
                file.display()
            )));
        }
        let diffs = diff::parse(&text).map_err(bad)?;
        let edits = diffs.iter().map(|diff| edit::of_diff(workspace, diff));
        let edits = edits.collect::<Result<_, _>>().map_err(bad)?;
        Ok(Self::of(workspace, product, edits, inert::test(workspace)))
    }

    /// What the working tree has changed since its history left that of `base`.
    pub fn since(workspace: &Workspace, product: &[&Source], base: &str) -> Result<Self, Error> {
        let top = workspace.repository();
        let fork =
            git::run(top, ["merge-base", "--end-of-options", base, "HEAD"]).map_err(|error| {
                Error::BadInput(format!(
                    "--base {base} is no revision that shares history with HEAD \
                     (in a shallow clone, fetch more): {error}"
                ))
            })?;
        let mut edits = edit::since(top, String::from_utf8_lossy(&fork).trim())?;

        let is_product = |file: &Path| {
            product
                .iter()
                .any(|it| workspace.root.join(&it.path) == file)
        };
        let mut marked = HashMap::new();
        let mut is_generated = |file: &Path| {
            let mut dirs = file
                .ancestors()
                .skip(1)
                .take_while(|dir| dir.starts_with(top));
            file.starts_with(&workspace.target_directory)
                || dirs.any(|dir| {
                    let marks = || [files::CACHE_TAG, files::LOCK].map(|it| dir.join(it).exists());
                    let [is_cache, has_reports] =
                        *marked.entry(dir.to_owned()).or_insert_with(marks);
                    is_cache && dir != top || has_reports && report::is_kept_in(dir, file)
                })
        };
        let mut untracked = edit::untracked(top)?;
        untracked.retain(|file| !is_generated(file) || files::is_rust(file) && is_product(file));
        // A log or a lock file that lies about is no change by itself.
        let is_inert = inert::test(workspace);
        let untracked = untracked.into_iter().map(edit::added);
        edits.extend(untracked.filter(|edit| is_rust(edit) || !is_inert(edit)));
        if edits.is_empty() {
            return Err(Error::CannotRun(format!(
                "nothing to judge: no change since {base}"
            )));
        }
        Ok(Self::of(workspace, product, edits, is_inert))
    }

    pub fn adds(&self, path: &str, line: usize) -> bool {
        (self.files.get(path)).is_some_and(|file| file.added.contains(&line))
    }

    /// Whether the change wrote the code that starts at this line and column and ends at `last`.
    pub fn owns(&self, path: &str, line: usize, column: usize, last: usize) -> bool {
        let column = column.saturating_sub(1);
        self.files.get(path).is_some_and(|file| {
            !file.moved.contains_key(&LineColumn { line, column })
                && (line..=last).any(|line| file.selects(line))
        })
    }

    /// Whether the change may have taken the tests away from this line.
    pub fn endangers(&self, path: &str, line: usize) -> bool {
        let file = self.files.get(path);
        self.is_wide
            || file.is_some_and(|it| it.retried.contains(&line) || it.edited.contains(&line))
    }

    pub fn deletes_from(&self, path: &str) -> bool {
        self.edit_of(path)
            .is_some_and(|edit| !edit.after_deletion.is_empty())
    }

    /// Where the token at this place was before, or the line's first token if `column` is `None`.
    /// There is no answer for a line that is new.
    pub fn origin(
        &self,
        workspace: &Workspace,
        path: &str,
        line: usize,
        column: Option<usize>,
    ) -> Option<Origin> {
        let at = |column| LineColumn { line, column };
        let columns = column.map_or(at(0)..=at(usize::MAX), |it| at(it - 1)..=at(it - 1));
        let mut moved = self
            .files
            .get(path)
            .into_iter()
            .flat_map(|it| it.moved.range(columns.clone()));
        if let Some((_, (path, place))) = moved.next() {
            return Some(Origin {
                path: path.clone(),
                line: place.line,
                column: place.column + 1,
            });
        }
        let shifted = self.edit_of(path).map_or(Some(line), |edit| {
            let deleted = edit.after_deletion.iter().filter(|&&it| it <= line).count();
            (!edit.added.contains(&line)).then(|| line + deleted - edit.added.range(..line).count())
        });
        Some(Origin {
            path: self.old_path(workspace, path)?,
            line: shifted?,
            column: column.unwrap_or(1),
        })
    }

    /// `None` for a new file.
    pub fn old_path(&self, workspace: &Workspace, path: &str) -> Option<String> {
        match self.edit_of(path) {
            Some(edit) => workspace.relative(&edit.old.as_ref()?.path),
            None => Some(path.into()),
        }
    }

    fn edit_of(&self, path: &str) -> Option<&Edit> {
        self.edits.get(self.files.get(path)?.edit?)
    }

    /// The same change in the one spelling that cargo-mutants reads without fail: each file whole,
    /// with the lines whose mutants count marked as new.
    pub fn for_cargo_mutants(&self, root: &Path) -> String {
        let mut diff = String::new();
        for (path, file) in &self.files {
            // cargo-mutants compares the text with the source, byte order mark and all.
            let text = std::fs::read_to_string(root.join(path)).unwrap_or_default();
            let counts = |line| file.selects(line) || file.retried.contains(&line);
            let new = text.lines().count();
            let old = (1..=new).filter(|&line| !counts(line)).count();
            if old < new {
                diff += &format!(
                    "--- a/{path}\t\n+++ b/{path}\t\n@@ -{},{old} +1,{new} @@\n",
                    old.min(1)
                );
                for (number, line) in (1..).zip(text.lines()) {
                    diff += &format!("{}{line}\n", if counts(number) { '+' } else { ' ' });
                }
            }
        }
        diff
    }
}

fn is_rust(edit: &Edit) -> bool {
    let old = edit.old.iter().map(|old| &old.path);
    edit.path.iter().chain(old).any(|path| files::is_rust(path))
}
