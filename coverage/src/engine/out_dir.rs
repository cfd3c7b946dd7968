//! What runs keep in the directory for reports. Copies and diffs of the project leave it out.

use std::fs;
use std::path::{Path, PathBuf};

use crate::error::At;
use crate::{Error, files};

pub(crate) const RESULTS: &str = "results.json";
pub(crate) const MUTANTS_OUT: &str = "mutants.out";
pub(crate) const WORK: &str = "mutants.work";
/// The reports, in the order in which they are removed. A merge goes by the results, so those are
/// the first to go and the last to be written.
pub(crate) const NAMES: [&str; 8] = [
    RESULTS,
    "report.html",
    "summary.md",
    "junit.xml",
    "mutation.json",
    "lcov.info",
    "ginproof.sarif",
    MUTANTS_OUT,
];

/// Whether `path` is one of the things that runs keep in `out`.
pub(crate) fn is_kept_in(out: &Path, path: &Path) -> bool {
    let is_ours = |name: &str| {
        NAMES.contains(&name)
            || name == WORK
            || name.starts_with(".ginproof.")
            || name.starts_with("shard-") && name.contains("-of-")
    };
    let first = || path.strip_prefix(out).ok()?.iter().next()?.to_str();
    first().is_some_and(is_ours)
}

/// Creates the directory in `out` that holds copies of the project and their builds.
pub(crate) fn work_dir(out: &Path) -> Result<PathBuf, Error> {
    let work = out.join(WORK);
    fs::create_dir_all(&work).at(&work)?;
    let tag = work.join(files::CACHE_TAG);
    fs::write(&tag, "Signature: 8a477f597d28d172789f06886806bc55\n").at(&tag)?;
    work.canonicalize().at(&work)
}
