//! The user's filters, applied to our mutants as cargo-mutants applies them to its own.

use globset::GlobSet;
use regex::RegexSet;

use crate::backend::cargo::changes::Selected;
use crate::backend::cargo::sandbox::Sandbox;
use crate::model::Mutant;
use crate::{Error, globs};

/// By default it takes everything.
#[derive(Default)]
pub(super) struct Filter<'a> {
    files: GlobSet,
    excluded_files: GlobSet,
    names: RegexSet,
    excluded_names: RegexSet,
    change: Option<&'a Selected>,
}

impl<'a> Filter<'a> {
    pub fn of(sandbox: &'a Sandbox) -> Result<Self, Error> {
        let (selection, options, config) = (
            &sandbox.request.options.selection,
            sandbox.options,
            &sandbox.config,
        );
        let globs = |flags: &[String], keys: &[String]| globs::of_filter(&[flags, keys].concat());
        let patterns = |flags: &[String], keys: &[String]| {
            RegexSet::new(flags.iter().chain(keys))
                .map_err(|error| Error::BadInput(error.to_string()))
        };
        Ok(Self {
            files: globs(&selection.files, &config.examine_globs)?,
            excluded_files: globs(&selection.exclude_files, &config.exclude_globs)?,
            names: patterns(&options.examine_re, &config.examine_re)?,
            excluded_names: patterns(&options.exclude_re, &config.exclude_re)?,
            change: sandbox.request.diff,
        })
    }

    pub fn takes_file(&self, path: &str) -> bool {
        (self.files.is_empty() || self.files.is_match(path))
            && !self.excluded_files.is_match(path)
            && self.change.is_none_or(|it| it.lines.contains_key(path))
    }

    /// For a mutant of a file that it takes.
    pub fn takes(&self, mutant: &Mutant) -> bool {
        let lines = mutant.span.start.line..=mutant.span.end.line;
        (self.names.is_empty() || self.names.is_match(&mutant.name))
            && !self.excluded_names.is_match(&mutant.name)
            && self
                .change
                .is_none_or(|it| it.lines[&mutant.file].range(lines).next().is_some())
    }
}
