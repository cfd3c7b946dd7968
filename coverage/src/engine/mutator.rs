//! What a back end provides for a mutation run.
//!
//! Mutants are named by their index in the whole list.

use std::collections::{HashMap, HashSet};
use std::path::PathBuf;

use super::copy::tree::TreeCopy;
use super::limits::{Budgets, LimitRules};
use super::trial::Suite;
use super::verdicts::Judgement;
use crate::Error;
use crate::model::{Fallback, Mutant};
use crate::process::Usage;

/// Stands for a test when a failure names none, as when a setup script fails or a program cannot
/// list its tests.
pub(crate) const UNNAMED: &str = "(unnamed)";

/// A private copy of a project, and its mutants.
pub(crate) trait Mutator {
    fn copy(&self) -> &TreeCopy;
    fn rules(&self) -> LimitRules;
    /// The mutants that the options select, before sharding.
    fn list(&self) -> Result<MutantList, Error>;
    /// Fails if the user's choice of tests leaves none. It may run them all.
    fn refuse_unmatched_test_filter(&self, budgets: &Budgets) -> Result<(), Error>;
    /// Splits `chosen` by the tests that judge them, in the order in which to try them.
    fn builders(
        &self,
        list: &[Mutant],
        chosen: &[usize],
    ) -> Vec<(Box<dyn Builder + '_>, Vec<usize>)>;
    /// Whether the test of this name runs under AddressSanitizer.
    fn is_sanitized(&self, _test: &str) -> bool {
        false
    }
    /// See [`crate::model::MutationRun::sanitizer_limits`].
    fn sanitizer_limits(&self) -> Vec<String> {
        Vec::new()
    }
}

pub(crate) struct MutantList {
    pub mutants: Vec<Mutant>,
    /// The same mutants, at the places where reports show them.
    pub shown: Vec<Mutant>,
    /// The keys of the mutants that provably do what the original does.
    pub equivalent: HashSet<String>,
    /// By key, the verdicts that take no build: those of code which no test could run.
    pub known: HashMap<String, Judgement>,
    /// Of the source and the settings that decide verdicts. It is the same in every checkout.
    pub digest: u64,
    pub unmatched_exclusions: Vec<String>,
    /// Whether shards take the mutants in turn, rather than a slice each.
    pub round_robin: bool,
}

/// Builds the copy for one set of tests, and runs them.
pub(crate) trait Builder {
    /// Builds `mutants` as one, or says why each of them needs a build of its own.
    fn weave(
        &self,
        list: &[Mutant],
        mutants: &[usize],
    ) -> Result<Result<WovenBuild, Fallback>, Error>;
    /// Builds the extra tests of the woven copy. `None` if they can't be run woven.
    fn woven_extra_tests(&self) -> Result<Option<Suite>, Error>;
    /// From now on, no build may hold woven code, which has disturbed a test.
    fn unweave(&self) {}
    /// Those of `mutants` that a denied warning keeps from compiling, each with the error.
    fn refused_by_lints(
        &self,
        list: &[Mutant],
        mutants: &[usize],
    ) -> Result<Vec<(usize, String)>, Error>;

    /// Writes `mutant` into the copy, and returns the file.
    fn apply(&self, mutant: &Mutant) -> Result<PathBuf, Error>;
    /// Writes an error in the place of `mutant`, which fails only a build that has this code.
    fn apply_probe(&self, mutant: &Mutant) -> Result<PathBuf, Error>;
    /// Takes back a mutant that resetting the copy would not.
    fn undo(&self) {}
    /// Removes what the extra tests have left, if they have a copy of their own.
    fn clean(&self) -> Result<(), Error> {
        Ok(())
    }
    /// Builds the copy as it is, and runs nothing.
    fn build(&self, budgets: &Budgets) -> Result<TestRun, Error>;
    /// Builds and tests the copy.
    fn test(
        &self,
        tier: Tier,
        choice: TestChoice,
        until: Until,
        budgets: &Budgets,
    ) -> Result<TestRun, Error>;

    /// What the extra tests are called, if there are any.
    fn extra_tests(&self) -> Option<&'static str>;
    fn tier_of(&self, test: &str) -> Tier;
    /// False if a mutant can change the names of these tests.
    fn has_stable_names(&self, tier: Tier) -> bool;
    /// Whether the build itself runs the mutated code, so that the mutant can make it fail.
    fn runs_in_build_script(&self, mutant: &Mutant) -> bool;
    /// The error for a copy that doesn't build without any mutant.
    fn explain_broken_build(&self, cause: &Error) -> Error;
}

/// Mutants that the same tests judge, with all that it takes to judge them.
#[derive(Clone, Copy)]
pub(crate) struct Batch<'a> {
    pub builder: &'a dyn Builder,
    pub copy: &'a TreeCopy,
    pub rules: LimitRules,
    pub list: &'a [Mutant],
    pub mutants: &'a [usize],
}

impl Batch<'_> {
    /// Makes the copy as it was before any mutant or test.
    pub fn reset(&self) -> Result<(), Error> {
        self.builder.undo();
        self.clean(&HashSet::new())
    }

    /// See [`TreeCopy::clean`].
    pub fn clean(&self, keep: &HashSet<PathBuf>) -> Result<(), Error> {
        self.builder.clean()?;
        self.copy.clean(keep)
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tier {
    Main,
    /// Tests that cost more, and so run only against the survivors of the main ones.
    Extra,
}

/// Which of the configured tests run.
#[derive(Clone, Copy)]
pub(crate) enum TestChoice<'a> {
    AllBut(&'a [String]),
    Only(&'a [String]),
}

/// How long a run of the tests goes on.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Until<'a> {
    End,
    /// A failure cancels the other tests. If the test called `first` is among them, it starts first.
    Failure {
        first: Option<&'a str>,
    },
}

/// A build of the copy, and the tests that ran after it.
pub(crate) struct TestRun {
    pub broken: Option<BuildFailure>,
    /// Each test that failed, with its output.
    pub failed: Vec<(String, String)>,
    /// False if there is no test that could have failed.
    pub has_tests: bool,
    /// The limit that a test or a compiler passed.
    pub stopped: Option<String>,
    pub most_expensive_test: Usage,
    /// Of all processes together.
    pub usage: Usage,
}

impl TestRun {
    pub fn passed(&self) -> bool {
        self.broken.is_none() && self.failed.is_empty()
    }
}

pub(crate) struct BuildFailure {
    /// The first error that points at source.
    pub in_the_source: Option<String>,
    /// Whether a build script ran to its end, and failed.
    pub by_a_script: bool,
    /// Whether what failed is a test that runs in the build, as a `static_assert` is.
    pub by_a_test: bool,
    /// With all of the build's output.
    pub error: Error,
}

/// A build in which each mutant is one arm of a switch. `trial/run.rs` has the protocol.
pub(crate) struct WovenBuild {
    pub fates: Vec<(usize, Fate)>,
    /// The mutants that might set off a denied warning when they are built alone.
    pub lint_suspects: Vec<usize>,
    /// The mutants whose switch can't do all that the edit would: in tests that are not woven, or
    /// in code that runs during the build.
    pub partly_hidden: Vec<usize>,
    /// The unit of each switch, by its site number.
    pub site_units: Vec<String>,
    /// The files of the copy that were rewritten.
    pub files: HashSet<PathBuf>,
    /// Where woven code looks for the files in which it records the sites that it reaches.
    pub reach_dir: PathBuf,
    pub suite: Suite,
    pub cost: Usage,
}

/// What weaving made of one mutant.
pub(crate) enum Fate {
    /// No test has to run for its verdict.
    Judged(Judgement),
    Rebuild(Fallback),
    Runs {
        site: u32,
        arm: u32,
    },
}
