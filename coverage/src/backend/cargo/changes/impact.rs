//! Works out how far a change reaches beyond the lines that it wrote.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;
use std::path::PathBuf;

use proc_macro2::LineColumn;

use super::summary::{self, FileSummary, Function};
use crate::backend::cargo::syntax::{SourceFile, module_dir};
use crate::backend::cargo::workspace::Workspace;
use crate::engine::changes::{Changes, Edit};
use crate::files;
use crate::model::Position;

pub(super) fn of(
    workspace: &Workspace,
    product: &[&SourceFile],
    edits: Vec<Edit>,
    is_irrelevant: impl Fn(&Edit) -> bool,
) -> Changes {
    let mut changes = Changes::default();
    let new_files = edits.iter().filter(|edit| edit.old.is_none());
    let module_name = |file: &PathBuf| Some(module_dir(file).file_name()?.to_str()?.to_owned());
    let new_modules = (new_files.flat_map(|it| &it.path).filter_map(module_name)).collect();
    let (mut edited_values, mut unimported) = (Vec::new(), Vec::new());
    let (mut old_functions, mut new_functions) = (Vec::new(), Vec::new());
    for (index, edit) in edits.iter().enumerate() {
        if !is_rust(edit) {
            changes.is_wide |= !is_irrelevant(edit);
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
        let Some([old, new]) = summaries(edit, is_product) else {
            changes.is_wide = true;
            continue;
        };
        changes.is_wide |= match &edit.old {
            Some(old_file) => {
                Some(&old_file.path) != edit.path.as_ref()
                    || summary::reaches_far(&old, &new, &new_modules)
            }
            None => (workspace.build_scripts()).any(|it| Some(it) == edit.path.as_deref()),
        };
        edited_values.extend(summary::missing(&old.values, &new.values).map(|it| it.0.clone()));
        unimported.extend(summary::missing(&old.imports, &new.imports).map(|it| it.0.clone()));
        for (all, path, summary) in [
            (&mut old_functions, old_path, old),
            (&mut new_functions, path, new),
        ] {
            let functions = summary.functions.into_iter();
            all.extend(functions.filter_map(|it| Some((path.clone()?, it))));
        }
    }
    let is_test_data = |name: &String| is_test_data(workspace, product, name);
    changes.is_wide = changes.is_wide || edited_values.iter().any(is_test_data);
    let dropped = no_longer_named(&old_functions, &new_functions).chain(&unimported);
    retry(&mut changes, product, &dropped.collect());
    match_functions(&mut changes, old_functions, &new_functions);
    Changes {
        root: workspace.root.clone(),
        edits,
        ..changes
    }
}

/// A function, with the path of its file.
type Placed = (String, Function);

/// The identifiers that the `new` functions have less often than the `old`.
fn no_longer_named<'a>(old: &'a [Placed], new: &'a [Placed]) -> impl Iterator<Item = &'a String> {
    let [old, new] = [old, new].map(|all| Vec::from_iter(all.iter().flat_map(|it| &it.1.mentions)));
    Vec::from_iter(summary::missing(&old, &new).copied()).into_iter()
}

/// A function that has lost a call or an import may have lost its only test.
fn retry(changes: &mut Changes, product: &[&SourceFile], dropped: &BTreeSet<&String>) {
    let may_define = |source: &&&SourceFile| {
        (dropped.iter()).any(|name| source.text.contains(&format!("fn {name}")))
    };
    for source in product.iter().filter(may_define) {
        let FileSummary { functions, .. } = FileSummary::of(&source.text, true).unwrap_or_default();
        for function in functions.iter().filter(|it| dropped.contains(&it.name)) {
            let file = changes.files.entry(source.path.clone()).or_default();
            file.retried.extend(lines_of(function));
        }
    }
}

/// Tells the functions that are the same as before, wherever they are now, from the rest.
fn match_functions(changes: &mut Changes, mut old: Vec<Placed>, new: &[Placed]) {
    let heads = BTreeSet::from_iter(old.iter().map(|(path, it)| (path.clone(), it.head.clone())));
    let mut unmatched = Vec::from_iter(new);
    // Those that stayed in their file go first, so that a copy of one is not taken for it.
    for in_same_file in [true, false] {
        // One that is still there, though edited, has not moved.
        old.retain(|(from, it)| {
            in_same_file || !(unmatched.iter()).any(|new| (&new.0, &new.1.head) == (from, &it.head))
        });
        unmatched.retain(|(path, function)| {
            let found = old.iter().position(|(from, it)| {
                (from == path || !in_same_file)
                    && (&it.head, &it.body) == (&function.head, &function.body)
            });
            let Some((from, before)) = found.map(|at| old.remove(at)) else {
                return true;
            };
            let file = changes.files.entry(path.clone()).or_default();
            for (&now, then) in function.tokens.iter().zip(before.tokens) {
                (file.moved).insert(position(now), (from.clone(), position(then)));
            }
            if lines_of(function).any(|line| file.added.contains(&line)) {
                file.retried.extend(lines_of(function));
            }
            false
        });
    }
    for (path, function) in unmatched {
        let file = changes.files.entry(path.clone()).or_default();
        file.edited.extend(lines_of(function));
        if !heads.contains(&(path.clone(), function.head.clone())) {
            file.retried.extend(lines_of(function));
        }
    }
    for file in changes.files.values_mut() {
        let same: BTreeSet<_> = file.moved.keys().map(|place| place.line).collect();
        let is_changed = |line: &usize| !same.contains(line) || file.edited.contains(line);
        file.added.retain(is_changed);
        file.beside_deletion.retain(is_changed);
    }
}

/// Whether tests name this constant, and no function of the product does.
fn is_test_data(workspace: &Workspace, product: &[&SourceFile], name: &str) -> bool {
    let summaries = workspace.rust_files().into_iter().filter_map(|file| {
        let text = files::read_text(&file).ok().filter(|it| it.contains(name));
        let is_it = |it: &&SourceFile| workspace.root.join(&it.path) == file;
        FileSummary::of(&text?, product.iter().any(is_it))
    });
    let summaries: Vec<_> = summaries.collect();
    let functions = summaries.iter().flat_map(|it| &it.functions);
    let mut mentions = functions.flat_map(|it| &it.mentions);
    summaries.iter().any(|it| it.tests_name(name)) && !mentions.any(|it| it == name)
}

/// The file before and after. `None` if either can't be read.
fn summaries(edit: &Edit, is_product: bool) -> Option<[FileSummary; 2]> {
    let old = match &edit.old {
        Some(old) => files::clean_text(&old.bytes()?),
        None => String::new(),
    };
    let new = match &edit.path {
        Some(path) => files::read_text(path).ok()?,
        None => String::new(),
    };
    let [old, new] = [old, new].map(|text| FileSummary::of(&text, is_product));
    Some([old?, new?])
}

fn lines_of(function: &Function) -> RangeInclusive<usize> {
    let line = |place: Option<&LineColumn>| place.map_or(0, |it| it.line);
    line(function.tokens.first())..=line(function.tokens.last())
}

fn position(LineColumn { line, column }: LineColumn) -> Position {
    let column = column + 1;
    Position { line, column }
}

fn is_rust(edit: &Edit) -> bool {
    let old = edit.old.iter().map(|old| &old.path);
    edit.path.iter().chain(old).any(|path| files::is_rust(path))
}
