//! What a change to a Cargo workspace touches.

mod impact;
mod summary;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use super::syntax::SourceFile;
use super::workspace::Workspace;
use crate::Error;
use crate::engine::changes::{Changes, Edit, irrelevant, read};
use crate::files::{self, is_rust};

/// Reads a diff whose new side is the workspace as it is now. `product` is the units' source.
pub(crate) fn in_diff(
    workspace: &Workspace,
    product: &[&SourceFile],
    file: &Path,
) -> Result<Changes, Error> {
    let edits = read::diff_file(&workspace.root, file, is_rust)?;
    Ok(impact::of(
        workspace,
        product,
        edits,
        irrelevance(workspace),
    ))
}

/// What the working tree has changed since its history left that of `base`.
pub(crate) fn since(
    workspace: &Workspace,
    product: &[&SourceFile],
    base: &str,
) -> Result<Changes, Error> {
    let (root, target) = (&workspace.root, &workspace.target_directory);
    let is_product = |file: &Path| product.iter().any(|it| root.join(&it.path) == file);
    let is_irrelevant = irrelevance(workspace);
    let edits = read::since(root, target, base, is_rust, is_product, &is_irrelevant)?;
    Ok(impact::of(workspace, product, edits, is_irrelevant))
}

fn irrelevance(workspace: &Workspace) -> impl Fn(&Edit) -> bool {
    let sources = || {
        let text = String::from_iter(
            workspace
                .rust_files()
                .iter()
                .flat_map(|it| files::read_text(it)),
        );
        // Cargo gives the name of the README in this variable.
        text.replace("CARGO_PKG_README", "\"README.md\"")
    };
    irrelevant::test(&workspace.root, sources, |path| {
        path.extension().is_some_and(|it| it == "toml")
            || path.ends_with("rust-toolchain")
            || path.iter().any(|it| it == ".cargo")
    })
}

/// The lines whose mutants a change has tried.
pub(crate) struct Selected {
    pub lines: BTreeMap<String, BTreeSet<usize>>,
    /// In the one spelling that cargo-mutants reads without fail: a diff of each file whole, with
    /// those lines marked as new.
    pub text: String,
}

pub(crate) fn selected(changes: &Changes) -> Selected {
    let (mut lines, mut diff) = (BTreeMap::new(), String::new());
    for (path, file) in &changes.files {
        // cargo-mutants compares the text with the source, byte order mark and all.
        let text = std::fs::read_to_string(changes.root.join(path)).unwrap_or_default();
        let counts = |line| file.selects(line) || file.retried.contains(&line);
        let new = text.lines().count();
        let old = (1..=new).filter(|&line| !counts(line)).count();
        if old < new {
            lines.insert(
                path.clone(),
                (1..=new).filter(|&line| counts(line)).collect(),
            );
            diff += &format!(
                "--- a/{path}\t\n+++ b/{path}\t\n@@ -{},{old} +1,{new} @@\n",
                old.min(1)
            );
            for (number, line) in (1..).zip(text.lines()) {
                diff += &format!("{}{line}\n", if counts(number) { '+' } else { ' ' });
            }
        }
    }
    Selected { lines, text: diff }
}
