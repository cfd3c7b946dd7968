//! What a change touches: its own lines, and the code that it may leave worse tested.

mod diff;
mod edit;
mod inert;
mod shape;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::hash::{Hash, Hasher};
use std::ops::RangeInclusive;
use std::path::{Path, PathBuf};

use proc_macro2::LineColumn;

use crate::lines::Source;
use crate::workspace::Workspace;
use crate::{Error, files, git, report};
pub(crate) use edit::Edit;
use shape::{Function, Shape};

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
        Ok(Self::of(workspace, product, edits))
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
        Ok(Self::of(workspace, product, edits))
    }

    fn of(workspace: &Workspace, product: &[&Source], edits: Vec<Edit>) -> Self {
        let mut changes = Self::default();
        let is_inert = inert::test(workspace);
        let new_files = edits.iter().filter(|edit| edit.old.is_none());
        let new_modules = new_files
            .filter_map(|edit| module_name(edit.path.as_ref()?))
            .collect();
        let (mut edited_values, mut unimported) = (Vec::new(), Vec::new());
        let (mut old_functions, mut new_functions) = (Vec::new(), Vec::new());
        for (index, edit) in edits.iter().enumerate() {
            if !is_rust(edit) {
                changes.is_wide |= !is_inert(edit);
                continue;
            }
            let path = edit.path.as_ref().and_then(|it| workspace.relative(it));
            let old_path = (edit.old.as_ref()).and_then(|old| workspace.relative(&old.path));
            // A file that is gone may have been the product's. It makes the change wide anyway.
            let is_product =
                edit.path.is_none() || product.iter().any(|it| Some(&it.path) == path.as_ref());
            if let Some(path) = &path {
                let file = changes.files.entry(path.clone()).or_default();
                let beside = edit.after_deletion.iter();
                file.beside_deletion
                    .extend(beside.flat_map(|&line| [line.saturating_sub(1), line]));
                file.added.extend(&edit.added);
                file.edit = Some(index);
            }
            let Some([old, new]) = shapes(edit, is_product) else {
                changes.is_wide = true;
                continue;
            };
            changes.is_wide |= match &edit.old {
                Some(old_file) => {
                    Some(&old_file.path) != edit.path.as_ref()
                        || shape::reaches_far(&old, &new, &new_modules)
                }
                None => edit.path.iter().any(|it| is_build_script(workspace, it)),
            };
            edited_values.extend(shape::missing(&old.values, &new.values).map(|it| it.0.clone()));
            unimported.extend(shape::missing(&old.imports, &new.imports).map(|it| it.0.clone()));
            for (all, path, shape) in [
                (&mut old_functions, old_path, old),
                (&mut new_functions, path, new),
            ] {
                all.extend(
                    shape
                        .functions
                        .into_iter()
                        .filter_map(|it| Some((path.clone()?, it))),
                );
            }
        }
        changes.is_wide = changes.is_wide
            || edited_values
                .iter()
                .any(|name| is_test_data(workspace, product, name));
        changes.retry_callees(product, &old_functions, &new_functions, &unimported);
        changes.match_functions(old_functions, &new_functions);
        Self { edits, ..changes }
    }

    /// A function that has lost a call or an import may have lost its only test.
    fn retry_callees(
        &mut self,
        product: &[&Source],
        old: &[(String, Function)],
        new: &[(String, Function)],
        unimported: &[String],
    ) {
        let [old, new] =
            [old, new].map(|all| Vec::from_iter(all.iter().flat_map(|it| &it.1.mentions)));
        let dropped: BTreeSet<_> = shape::missing(&old, &new)
            .copied()
            .chain(unimported)
            .collect();
        let may_define = |source: &&&Source| {
            (dropped.iter()).any(|name| source.text.contains(&format!("fn {name}")))
        };
        for source in product.iter().filter(may_define) {
            let functions = Shape::of(&source.text, true).unwrap_or_default().functions;
            for function in functions.iter().filter(|it| dropped.contains(&it.name)) {
                let file = self.files.entry(source.path.clone()).or_default();
                file.retried.extend(lines_of(function));
            }
        }
    }

    /// Tells the functions that are the same as before, wherever they are now, from the rest.
    fn match_functions(&mut self, mut old: Vec<(String, Function)>, new: &[(String, Function)]) {
        let heads: BTreeSet<_> = old
            .iter()
            .map(|(path, it)| (path.clone(), it.head.clone()))
            .collect();
        let mut unmatched = Vec::from_iter(new);
        // Those that stayed in their file go first, so that a copy of one is not taken for it.
        for in_same_file in [true, false] {
            // One that is still there, though edited, has not moved.
            old.retain(|(from, it)| {
                in_same_file
                    || !(unmatched.iter()).any(|new| (&new.0, &new.1.head) == (from, &it.head))
            });
            unmatched.retain(|(path, function)| {
                let found = old.iter().position(|(from, it)| {
                    (from == path || !in_same_file)
                        && (&it.head, &it.body) == (&function.head, &function.body)
                });
                let Some((from, before)) = found.map(|at| old.remove(at)) else {
                    return true;
                };
                let file = self.files.entry(path.clone()).or_default();
                let places = before.tokens.into_iter().map(|place| (from.clone(), place));
                file.moved
                    .extend(function.tokens.iter().copied().zip(places));
                if lines_of(function).any(|line| file.added.contains(&line)) {
                    file.retried.extend(lines_of(function));
                }
                false
            });
        }
        for (path, function) in unmatched {
            let file = self.files.entry(path.clone()).or_default();
            file.edited.extend(lines_of(function));
            if !heads.contains(&(path.clone(), function.head.clone())) {
                file.retried.extend(lines_of(function));
            }
        }
        for file in self.files.values_mut() {
            let same: BTreeSet<_> = file.moved.keys().map(|place| place.line).collect();
            let is_changed = |line: &usize| !same.contains(line) || file.edited.contains(line);
            file.added.retain(is_changed);
            file.beside_deletion.retain(is_changed);
        }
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

/// Whether tests name this constant, and no function of the product does.
fn is_test_data(workspace: &Workspace, product: &[&Source], name: &str) -> bool {
    let shapes = workspace.rust_files().into_iter().filter_map(|file| {
        let text = files::read_text(&file)
            .ok()
            .filter(|it| it.contains(name))?;
        Shape::of(
            &text,
            product
                .iter()
                .any(|it| workspace.root.join(&it.path) == file),
        )
    });
    let shapes: Vec<_> = shapes.collect();
    let mut mentions = shapes
        .iter()
        .flat_map(|it| &it.functions)
        .flat_map(|it| &it.mentions);
    shapes.iter().any(|it| it.tests_name(name)) && !mentions.any(|it| it == name)
}

fn is_build_script(workspace: &Workspace, file: &Path) -> bool {
    let mut targets = workspace.packages.iter().flat_map(|it| &it.targets);
    targets.any(|target| target.is("custom-build") && target.src_path == file)
}

fn module_name(file: &Path) -> Option<String> {
    let named: PathBuf = match file.ends_with("mod.rs") {
        true => file.parent()?.into(),
        false => file.with_extension(""),
    };
    Some(named.file_name()?.to_str()?.into())
}

/// The file before and after. `None` if either can't be read.
fn shapes(edit: &Edit, is_product: bool) -> Option<[Shape; 2]> {
    let old = match &edit.old {
        Some(old) => files::clean_text(&old.bytes()?),
        None => String::new(),
    };
    let new = match &edit.path {
        Some(path) => files::read_text(path).ok()?,
        None => String::new(),
    };
    Some([Shape::of(&old, is_product)?, Shape::of(&new, is_product)?])
}

fn lines_of(function: &Function) -> RangeInclusive<usize> {
    let line = |place: Option<&LineColumn>| place.map_or(0, |it| it.line);
    line(function.tokens.first())..=line(function.tokens.last())
}
