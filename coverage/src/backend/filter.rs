//! The user's filters, applied to our mutants as cargo-mutants applies them to its own.

use std::collections::{BTreeMap, BTreeSet};

use globset::GlobSet;
use regex::{Regex, RegexSet};

use crate::model::{Mutant, Options};
use crate::{Error, globs};

/// By file, the lines whose mutants a change has tried.
pub(super) type Lines = BTreeMap<String, BTreeSet<usize>>;

/// By default it takes everything.
#[derive(Default)]
pub(super) struct Filter<'a> {
    files: GlobSet,
    excluded_files: GlobSet,
    names: RegexSet,
    excluded_names: RegexSet,
    change: Option<&'a Lines>,
}

impl<'a> Filter<'a> {
    /// `more` is what the settings add to `-f`, `-e`, `-F` and `-E`.
    pub fn of(
        options: &Options,
        more: [&[String]; 4],
        change: Option<&'a Lines>,
    ) -> Result<Self, Error> {
        let [_, files, excluded_files, names, excluded_names] = options.filters();
        let globs = |flags: &[String], keys: &[String]| globs::of_filter(&[flags, keys].concat());
        let patterns = |flags: &[String], keys: &[String]| {
            RegexSet::new(flags.iter().chain(keys))
                .map_err(|error| Error::BadInput(error.to_string()))
        };
        Ok(Self {
            files: globs(files, more[0])?,
            excluded_files: globs(excluded_files, more[1])?,
            names: patterns(names, more[2])?,
            excluded_names: patterns(excluded_names, more[3])?,
            change,
        })
    }

    pub fn takes_file(&self, path: &str) -> bool {
        (self.files.is_empty() || self.files.is_match(path))
            && !self.excluded_files.is_match(path)
            && self.change.is_none_or(|it| it.contains_key(path))
    }

    /// For a mutant of a file that it takes.
    pub fn takes(&self, mutant: &Mutant) -> bool {
        let lines = mutant.span.start.line..=mutant.span.end.line;
        (self.names.is_empty() || self.names.is_match(&mutant.name))
            && !self.excluded_names.is_match(&mutant.name)
            && self
                .change
                .is_none_or(|it| it[&mutant.file].range(lines).next().is_some())
    }
}

/// The `patterns` that match the name of no mutant in `list`.
pub(super) fn unmatched_among(
    list: &[Mutant],
    patterns: Vec<&String>,
) -> Result<Vec<String>, Error> {
    let mut unmatched = Vec::new();
    for pattern in patterns {
        let regex = Regex::new(pattern).map_err(|error| Error::BadInput(error.to_string()))?;
        unmatched
            .extend((!list.iter().any(|it| regex.is_match(&it.name))).then(|| pattern.clone()));
    }
    Ok(unmatched)
}
