//! Globs over paths from the workspace root. A `*` stops at a slash.

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};

use crate::Error;

/// Each pattern matches a whole path.
pub(crate) fn of_paths(patterns: impl IntoIterator<Item = String>) -> Result<GlobSet, Error> {
    let bad = |error: globset::Error| Error::BadInput(error.to_string());
    let mut set = GlobSetBuilder::new();
    for pattern in patterns {
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        set.add(glob.map_err(bad)?);
    }
    set.build().map_err(bad)
}

/// As in cargo-mutants, a glob without a slash matches a file or a directory at any depth.
pub(crate) fn of_filter(globs: &[String]) -> Result<GlobSet, Error> {
    of_paths(globs.iter().flat_map(|glob| match glob.contains('/') {
        true => vec![glob.clone()],
        false => vec![format!("**/{glob}"), format!("**/{glob}/**")],
    }))
}
