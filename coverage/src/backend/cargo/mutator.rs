//! What the engine asks of a Cargo workspace in a mutation run.

use std::path::PathBuf;
use std::time::Duration;

use super::cargo_test::doctests::is_doctest;
use super::rebuild::edit;
use super::rebuild::run::{self, Tool};
use super::sandbox::{Sandbox, TestScope};
use super::{list, woven};
use crate::engine::copy::tree::TreeCopy;
use crate::engine::limits::{Budgets, LimitRules};
use crate::engine::mutator::{
    Builder, MutantList, Mutator, TestChoice, TestRun, Tier, Until, WovenBuild,
};
use crate::engine::trial::Suite;
use crate::model::{Fallback, Mutant};
use crate::{Error, files};

impl Mutator for Sandbox<'_> {
    fn copy(&self) -> &TreeCopy {
        &self.copy
    }

    fn rules(&self) -> LimitRules {
        LimitRules {
            limits: self.options.limits,
            least_time: (self.config.minimum_test_timeout).map(Duration::from_secs_f64),
            multiplier: self.config.timeout_multiplier,
            build_multiplier: self.config.build_timeout_multiplier,
            suite_time: Duration::ZERO,
        }
    }

    fn list(&self) -> Result<MutantList, Error> {
        let (mutants, equivalent) = list::mutants(self)?;
        list::refuse_unmatched_selection(self, &mutants)?;
        Ok(MutantList {
            shown: list::without_byte_order_marks(self, mutants.clone()),
            mutants,
            equivalent,
            known: Default::default(),
            digest: list::digest(self),
            unmatched_exclusions: list::unmatched_exclusions(self)?,
            round_robin: self.config.sharding.as_deref() == Some("round-robin"),
        })
    }

    fn refuse_unmatched_test_filter(&self, budgets: &Budgets) -> Result<(), Error> {
        let (filter, flags) = (
            &self.request.test_arguments.selection,
            &self.request.options.tests,
        );
        if filter.is_empty() && !flags.selects_targets() {
            return Ok(());
        }
        for scope in self.scopes_of_the_units() {
            if run::has_tests(self, &scope, budgets)? {
                return Ok(());
            }
        }
        let words = shell_words::join(flags.flags().iter().chain(filter));
        Err(Error::CannotRun(format!(
            "nothing to test: `{words}` selects no test"
        )))
    }

    fn builders(
        &self,
        list: &[Mutant],
        chosen: &[usize],
    ) -> Vec<(Box<dyn Builder + '_>, Vec<usize>)> {
        let builder = |scope| {
            Box::new(CargoBuilder {
                sandbox: self,
                scope,
            }) as _
        };
        let scopes = self.scopes(list, chosen).into_iter();
        scopes.map(|(scope, own)| (builder(scope), own)).collect()
    }
}

/// Its main tests are those that nextest runs, and its extra tests are the doctests.
struct CargoBuilder<'a> {
    sandbox: &'a Sandbox<'a>,
    scope: TestScope,
}

impl Builder for CargoBuilder<'_> {
    fn weave(
        &self,
        list: &[Mutant],
        mutants: &[usize],
    ) -> Result<Result<WovenBuild, Fallback>, Error> {
        woven::weave(self.sandbox, &self.scope, list, mutants)
    }

    fn woven_extra_tests(&self) -> Result<Option<Suite>, Error> {
        woven::doctests(self.sandbox, &self.scope)
    }

    fn refused_by_lints(
        &self,
        list: &[Mutant],
        mutants: &[usize],
    ) -> Result<Vec<(usize, String)>, Error> {
        let refused = woven::lints::refused(self.sandbox, list, &self.scope, mutants)?;
        Ok(refused.into_iter().collect())
    }

    fn apply(&self, mutant: &Mutant) -> Result<PathBuf, Error> {
        edit::apply(self.sandbox, mutant)
    }

    fn apply_probe(&self, mutant: &Mutant) -> Result<PathBuf, Error> {
        edit::apply_probe(self.sandbox, mutant)
    }

    fn build(&self, budgets: &Budgets) -> Result<TestRun, Error> {
        run::build(self.sandbox, &self.scope, budgets)
    }

    fn test(
        &self,
        tier: Tier,
        choice: TestChoice,
        until: Until,
        budgets: &Budgets,
    ) -> Result<TestRun, Error> {
        let tool = match tier {
            Tier::Main => Tool::Nextest,
            Tier::Extra => Tool::Doctests,
        };
        run::tests(self.sandbox, &self.scope, tool, choice, until, budgets)
    }

    fn extra_tests(&self) -> Option<&'static str> {
        self.sandbox
            .doctests_judge(&self.scope)
            .then_some("doctests")
    }

    fn tier_of(&self, test: &str) -> Tier {
        match is_doctest(test) {
            true => Tier::Extra,
            false => Tier::Main,
        }
    }

    /// A doctest's name holds its line.
    fn has_stable_names(&self, tier: Tier) -> bool {
        tier == Tier::Main
    }

    /// Whether a build script depends on the mutant's package, or takes in its file.
    fn runs_in_build_script(&self, mutant: &Mutant) -> bool {
        let name = mutant.file.rsplit('/').next().unwrap_or_default();
        let scripts = self.sandbox.workspace.build_scripts();
        let takes_it_in = |line: &str| {
            line.contains(name) && (line.contains("#[path") || line.contains("include!"))
        };
        let mut texts = scripts.flat_map(files::read_text);
        self.sandbox
            .build_time_packages()
            .contains(&*mutant.package)
            || texts.any(|text| text.lines().any(takes_it_in))
    }

    fn explain_broken_build(&self, cause: &Error) -> Error {
        let flags = [&*self.scope.packages, &self.scope.features].concat();
        self.sandbox.broken_build(&flags, cause)
    }
}
