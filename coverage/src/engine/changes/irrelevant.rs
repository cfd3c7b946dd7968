//! The files, other than sources, that a change can touch without affecting any test.

use std::cell::LazyCell;
use std::path::Path;

use ginproof_harness::accepted::holds_accepted;

use super::Edit;
use crate::{files, git};

/// A test for such edits: of prose or of a new file, if it is no setting and no source names it.
/// Edits of accepted findings are among them, and the gate looks at those itself.
pub(crate) fn test(
    root: &Path,
    sources: impl FnOnce() -> String,
    is_setting: fn(&Path) -> bool,
) -> impl Fn(&Edit) -> bool {
    let sources = LazyCell::new(sources);
    move |edit| {
        if edits_accepted(edit) {
            return true;
        }
        let old = edit.old.as_ref().map(|old| &old.path);
        edit.path.iter().chain(old).all(|path| {
            let inside = path.strip_prefix(root);
            let path = inside
                .or(path.strip_prefix(git::repository(root)))
                .unwrap_or(path);
            (old.is_none() || is_prose(path))
                && !is_setting(path)
                && !is_named(path, old.is_some(), &sources)
        })
    }
}

fn edits_accepted(edit: &Edit) -> bool {
    // Any other file is not worth reading.
    let holds = |path: &Path, read: &dyn Fn() -> Option<Vec<u8>>| {
        name(path).ends_with(".toml")
            && holds_accepted(path, &files::clean_text(&read().unwrap_or_default()))
    };
    (edit.path.iter()).all(|path| holds(path, &|| std::fs::read(path).ok()))
        && edit.old.iter().all(|old| holds(&old.path, &|| old.bytes()))
}

fn name(path: &Path) -> String {
    path.file_name().unwrap_or_default().display().to_string()
}

fn is_prose(path: &Path) -> bool {
    let name = name(path);
    name.ends_with(".md") || name.starts_with("LICENSE") || path.starts_with(".github")
}

/// Whether a string in `sources` may lead to `path`: by its name or a directory, or if it `is_old`
/// by its extension.
fn is_named(path: &Path, is_old: bool, sources: &str) -> bool {
    let dirs = (path.ancestors().skip(1).map(name)).filter(|it| !it.is_empty());
    let dirs = dirs.flat_map(|dir| [format!("\"{dir}"), format!("/{dir}/"), format!("/{dir}\"")]);
    let extension = path.extension().filter(|_| is_old).map(|it| it.display());
    let kinds = extension
        .iter()
        .flat_map(|it| [format!("\"{it}\""), format!("*.{it}")]);
    let name = name(path);
    let names = [format!("\"{name}"), format!("/{name}")];
    let readme = name.starts_with("README").then(|| "\"README.md".into());
    (names.into_iter().chain(readme).chain(dirs).chain(kinds)).any(|text| sources.contains(&text))
}
