//! The lines of Rust that a change touches.

mod diff;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::process::Command;

use crate::workspace::Workspace;
use crate::{Error, files, step};
use diff::FileDiff;

/// By path from the workspace root.
#[derive(Debug, Default, Hash)]
pub(crate) struct Changes(BTreeMap<String, ChangedFile>);

#[derive(Debug, Default, Hash)]
struct ChangedFile {
    added: BTreeSet<usize>,
    /// The lines on either side of a deletion, whose mutants cargo-mutants selects too.
    beside_deletion: BTreeSet<usize>,
}

impl Changes {
    /// Reads a diff whose new side is the workspace as it is now.
    pub fn in_diff(workspace: &Workspace, file: &Path) -> Result<Self, Error> {
        let bad = |why: String| Error::BadInput(format!("{}: {why}", file.display()));
        let text = files::read_text(file).map_err(|error| bad(error.to_string()))?;
        if text.trim().is_empty() {
            return Err(Error::CannotRun(format!(
                "nothing to judge: {} is empty",
                file.display()
            )));
        }
        Self::parse(workspace, &text).map_err(bad)
    }

    /// What the working tree has changed since its history left that of `base`.
    pub fn since(workspace: &Workspace, base: &str) -> Result<Self, Error> {
        let git = |args: &[&str]| {
            let mut git = Command::new("git");
            // Under any of these, `*.rs` would match few files or none.
            for mode in ["LITERAL", "GLOB", "NOGLOB"] {
                git.env_remove(format!("GIT_{mode}_PATHSPECS"));
            }
            step::run(git.current_dir(&workspace.root).args(args))
        };
        let fork = git(&["merge-base", "--end-of-options", base, "HEAD"]).map_err(|error| {
            Error::BadInput(format!(
                "--base {base} is no revision that shares history with HEAD \
                 (in a shallow clone, fetch more): {error}"
            ))
        })?;
        let fork = fork.trim();
        // The flags undo whatever the user's Git settings do to a diff.
        let plain = "diff --no-color --no-ext-diff --no-textconv --text --find-renames --relative \
                     --src-prefix=a/ --dst-prefix=b/ --unified=3";
        let mut args: Vec<_> = plain.split(' ').collect();
        args.extend([fork, "--", "*.rs"]);
        let mut changes = match &*files::clean_text(git(&args)?.as_bytes()) {
            "" => Self::default(),
            text => Self::parse(workspace, text)
                .map_err(|why| Error::CannotRun(format!("cannot use `git diff`: {why}")))?,
        };

        let untracked = git(&[
            "ls-files",
            "-z",
            "--others",
            "--exclude-standard",
            "--",
            "*.rs",
        ])?;
        let own = files::walk(&workspace.root, &|dir| dir != workspace.target_directory);
        for path in untracked.split_terminator('\0') {
            let file = workspace.root.join(path);
            if own.binary_search(&file).is_ok() {
                let length = files::read_text(&file).map_or(0, |text| text.lines().count());
                changes
                    .0
                    .entry(path.into())
                    .or_default()
                    .added
                    .extend(1..=length);
            }
        }
        if changes.0.is_empty()
            && git(&["diff", "--name-only", "--no-relative", fork, "--"])?.is_empty()
        {
            return Err(Error::CannotRun(format!(
                "nothing to judge: no change since {base}"
            )));
        }
        Ok(changes)
    }

    fn parse(workspace: &Workspace, text: &str) -> Result<Self, String> {
        let mut changes = Self::default();
        for diff in diff::parse(text)?
            .iter()
            .filter(|diff| diff.path.ends_with(".rs"))
        {
            if let Some(path) = locate(workspace, diff)? {
                let file = changes.0.entry(path).or_default();
                file.added.extend(&diff.added);
                let beside = diff
                    .after_deletion
                    .iter()
                    .flat_map(|&line| [line.saturating_sub(1), line]);
                file.beside_deletion.extend(beside);
            }
        }
        Ok(changes)
    }

    pub fn adds(&self, path: &str, line: usize) -> bool {
        self.0
            .get(path)
            .is_some_and(|file| file.added.contains(&line))
    }

    /// The same change in the one spelling that cargo-mutants reads without fail: each file whole,
    /// with the lines whose mutants count marked as new.
    pub fn for_cargo_mutants(&self, root: &Path) -> String {
        let mut diff = String::new();
        for (path, file) in &self.0 {
            // cargo-mutants compares the text with the source, byte order mark and all.
            let text = std::fs::read_to_string(root.join(path)).unwrap_or_default();
            let counts = |line| file.added.contains(&line) || file.beside_deletion.contains(&line);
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

/// The workspace's file that `diff` is about; `None` if that file lies outside it.
///
/// Its path may start at the workspace or at the repository, with or without a prefix like `b/`.
fn locate(workspace: &Workspace, diff: &FileDiff) -> Result<Option<String>, String> {
    let bare = diff
        .path
        .split_once('/')
        .map_or(&*diff.path, |(_, rest)| rest);
    let mut mismatch = None;
    for base in [&workspace.root, workspace.repository()] {
        for name in if diff.path.starts_with("b/") {
            [bare, &diff.path]
        } else {
            [&diff.path, bare]
        } {
            let file = base.join(name);
            let Ok(text) = files::read_text(&file) else {
                continue;
            };
            match first_difference(diff, &text) {
                None => return Ok(workspace.relative(&file)),
                Some(why) => mismatch = mismatch.or(Some(format!("{name}:{why}"))),
            }
        }
    }
    let why = mismatch.unwrap_or_else(|| format!("there is no file {bare}"));
    Err(format!("the diff does not apply to this tree: {why}"))
}

fn first_difference(diff: &FileDiff, text: &str) -> Option<String> {
    let lines: Vec<_> = text.lines().collect();
    diff.shown.iter().find_map(|(number, shown)| {
        let shown = shown.trim_start_matches('\u{feff}').trim_end();
        match number.checked_sub(1).and_then(|index| lines.get(index)) {
            Some(line) if line.trim_end() == shown => None,
            Some(line) => Some(format!("{number} is {line:?}, but the diff has {shown:?}")),
            None => Some(format!("{number} is past the end of the file")),
        }
    })
}
