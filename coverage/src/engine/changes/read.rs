//! Finds the edits of a change, in a diff or in Git.

use std::collections::HashMap;
use std::path::Path;

use super::diff;
use super::edit::{self, Edit, IsSource};
use crate::engine::out_dir;
use crate::{Error, files, git};

/// Reads a diff whose new side is the project at `root` as it is now.
pub(crate) fn diff_file(root: &Path, file: &Path, is_source: IsSource) -> Result<Vec<Edit>, Error> {
    let bad = |why: String| Error::BadInput(format!("{}: {why}", file.display()));
    let text = files::read_text(file).map_err(|error| bad(error.to_string()))?;
    if text.trim().is_empty() {
        let why = format!("nothing to judge: {} is empty", file.display());
        return Err(Error::CannotRun(why));
    }
    let diffs = diff::parse(&text).map_err(bad)?;
    let edits = diffs.iter().map(|it| edit::of_diff(root, it, is_source));
    edits.collect::<Result<_, _>>().map_err(bad)
}

/// What the working tree has changed since its history left that of `base`.
///
/// An untracked file is left out if a tool generated it, unless it `is_product`, and also if it
/// `is_irrelevant`, as a log or a lock file is.
pub(crate) fn since(
    root: &Path,
    build_dir: &Path,
    base: &str,
    is_source: IsSource,
    is_product: impl Fn(&Path) -> bool,
    is_irrelevant: impl Fn(&Edit) -> bool,
) -> Result<Vec<Edit>, Error> {
    let top = git::repository(root);
    let fork = git::run(top, ["merge-base", "--end-of-options", base, "HEAD"]);
    let fork = fork.map_err(|error| {
        Error::BadInput(format!(
            "--base {base} is no revision that shares history with HEAD \
             (in a shallow clone, fetch more): {error}"
        ))
    })?;
    let mut edits = edit::since(top, String::from_utf8_lossy(&fork).trim(), is_source)?;

    let mut marked = HashMap::new();
    let mut is_generated = |file: &Path| {
        let dirs = file.ancestors().skip(1);
        file.starts_with(build_dir)
            || dirs.take_while(|dir| dir.starts_with(top)).any(|dir| {
                let marks = || [files::CACHE_TAG, files::LOCK].map(|it| dir.join(it).exists());
                let [is_cache, has_reports] = *marked.entry(dir.to_owned()).or_insert_with(marks);
                is_cache && dir != top || has_reports && out_dir::is_kept_in(dir, file)
            })
    };
    for file in edit::untracked(top)? {
        let is_code = is_source(&file);
        if !is_generated(&file) || is_code && is_product(&file) {
            let edit = edit::added(file, is_source);
            edits.extend((is_code || !is_irrelevant(&edit)).then_some(edit));
        }
    }
    if edits.is_empty() {
        return Err(Error::CannotRun(format!(
            "nothing to judge: no change since {base}"
        )));
    }
    Ok(edits)
}
