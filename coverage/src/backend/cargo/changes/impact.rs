//! Works out how far a change reaches beyond the lines that it wrote.

use std::collections::BTreeSet;
use std::path::PathBuf;

use super::summary::{self, FileSummary};
use crate::backend::cargo::syntax::{SourceFile, module_dir};
use crate::backend::cargo::workspace::Workspace;
use crate::engine::changes::functions::{match_functions, missing, no_longer_named};
use crate::engine::changes::{Changes, Edit};
use crate::files;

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
            changes.add_edit(path, index, edit);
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
        edited_values.extend(missing(&old.values, &new.values).map(|it| it.0.clone()));
        unimported.extend(missing(&old.imports, &new.imports).map(|it| it.0.clone()));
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

/// A function that has lost a call or an import may have lost its only test.
fn retry(changes: &mut Changes, product: &[&SourceFile], dropped: &BTreeSet<&String>) {
    let may_define = |source: &&&SourceFile| {
        (dropped.iter()).any(|name| source.text.contains(&format!("fn {name}")))
    };
    for source in product.iter().filter(may_define) {
        let FileSummary { functions, .. } = FileSummary::of(&source.text, true).unwrap_or_default();
        for function in functions.iter().filter(|it| dropped.contains(&it.name)) {
            let file = changes.files.entry(source.path.clone()).or_default();
            file.retried.extend(function.lines());
        }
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

fn is_rust(edit: &Edit) -> bool {
    let old = edit.old.iter().map(|old| &old.path);
    edit.path.iter().chain(old).any(|path| files::is_rust(path))
}
