//! What the engine asks of a CMake project in a mutation run.

mod builder;

use std::cell::RefCell;
use std::collections::HashSet;
use std::fs;

use super::backend::Cmake;
use super::build::{Build, Purpose};
use super::list::List;
use super::project::{CmakeProject, FirstBuild};
use super::sanitizer;
use crate::backend::api::Backend;
use crate::backend::filter::{Filter, unmatched_among};
use crate::engine::copy::Entry;
use crate::engine::copy::tree::TreeCopy;
use crate::engine::limits::{Budgets, LimitRules};
use crate::engine::mutation::hash;
use crate::engine::mutator::{Builder, MutantList, Mutator};
use crate::model::Mutant;
use crate::{Error, files, globs};
use builder::{CmakeBuilder, Programs};

pub(super) struct CmakeMutator<'a> {
    project: &'a CmakeProject,
    first: &'a FirstBuild,
    /// `None` if the first build serves, since it counts no lines.
    twin: Option<Build>,
    list: List<'a>,
    programs: Programs,
    sanitizer_limits: RefCell<Vec<String>>,
}

impl<'a> CmakeMutator<'a> {
    pub fn new(project: &'a CmakeProject) -> Result<Self, Error> {
        let first = project.first()?;
        let twin =
            (first.build.purpose != Purpose::Mutants).then(|| first.build.twin(Purpose::Mutants));
        Ok(Self {
            project,
            first,
            twin: twin.transpose()?,
            list: List::of(&first.survey),
            programs: Programs::default(),
            sanitizer_limits: RefCell::default(),
        })
    }

    fn build(&self) -> &Build {
        self.twin.as_ref().unwrap_or(&self.first.build)
    }

    /// Of the source and the settings. Tests decide verdicts as much as the mutated files do.
    fn digest(&self) -> u64 {
        let contents = self.copy().contents();
        let files = contents
            .entries
            .iter()
            .filter_map(|(place, entry)| match entry {
                Entry::File(from) if Cmake.decides_verdicts(from) => Some((
                    place.strip_prefix(&contents.root).ok()?,
                    hash(files::clean_text(&fs::read(from).ok()?)),
                )),
                _ => None,
            });
        hash((Vec::from_iter(files), &self.project.options.tests.arguments))
    }

    fn unmatched_exclusions(&self, all: &[Mutant]) -> Result<Vec<String>, Error> {
        let [_, _, excluded_files, _, excluded_names] = self.project.options.filters();
        let mut unmatched = Vec::new();
        for pattern in excluded_files {
            let glob = globs::of_filter(std::slice::from_ref(pattern))?;
            let matches = self
                .first
                .survey
                .roles
                .values()
                .flatten()
                .any(|it| glob.is_match(it));
            unmatched.extend((!matches).then(|| pattern.clone()));
        }
        unmatched.extend(unmatched_among(all, excluded_names.iter().collect())?);
        Ok(unmatched)
    }
}

impl Mutator for CmakeMutator<'_> {
    fn copy(&self) -> &TreeCopy {
        &self.build().copy
    }

    fn rules(&self) -> LimitRules {
        LimitRules {
            limits: self.project.options.mutation.limits,
            ..LimitRules::default()
        }
    }

    fn list(&self) -> Result<MutantList, Error> {
        let (project, options) = (self.project, &self.project.options);
        let filter = Filter::of(options, [&[]; 4], project.changed_lines.get())?;
        let mut chosen = Vec::from_iter(&self.list.all);
        chosen.retain(|it| {
            options.mutation.operators.has(it.operator)
                && project.judged.contains(&it.mutant.package)
                && filter.takes_file(&it.mutant.file)
                && filter.takes(&it.mutant)
        });
        let all = Vec::from_iter(self.list.all.iter().map(|it| it.mutant.clone()));
        // A change may rightly have no mutant, and then a mistyped `-F` would pass.
        let patterns = &options.mutation.examine_re;
        if let [first, ..] = &patterns[..]
            && unmatched_among(&all, patterns.iter().collect())?.len() == patterns.len()
        {
            return Err(Error::CannotRun(format!(
                "nothing to judge: `{first}` matches no mutant"
            )));
        }
        let mutants = Vec::from_iter(chosen.iter().map(|it| it.mutant.clone()));
        Ok(MutantList {
            shown: mutants.clone(),
            mutants,
            equivalent: HashSet::new(),
            known: chosen
                .iter()
                .filter_map(|it| Some((it.mutant.key(), it.known_verdict()?)))
                .collect(),
            digest: self.digest(),
            unmatched_exclusions: self.unmatched_exclusions(&all)?,
            round_robin: false,
        })
    }

    fn refuse_unmatched_test_filter(&self, _: &Budgets) -> Result<(), Error> {
        self.project.cases().map(drop)
    }

    fn builders(
        &self,
        list: &[Mutant],
        chosen: &[usize],
    ) -> Vec<(Box<dyn Builder + '_>, Vec<usize>)> {
        let builder = CmakeBuilder::new(self, chosen.iter().map(|&it| &list[it]));
        vec![(Box::new(builder), chosen.into())]
    }

    fn is_sanitized(&self, test: &str) -> bool {
        sanitizer::is_sanitized(test)
    }

    fn sanitizer_limits(&self) -> Vec<String> {
        self.sanitizer_limits.borrow().clone()
    }
}
