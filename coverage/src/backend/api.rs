//! What the gate needs of a language and its build system.
//!
//! A [`Backend`] opens a [`Project`], which lists units and measures their lines. The project
//! hands the engine a [`Mutator`], which lists mutants and builds them, woven or one by one.

use std::path::{Path, PathBuf};

use ginproof_harness::Replay;

use crate::Error;
use crate::engine::changes::Changes;
use crate::engine::mutator::Mutator;
use crate::model::{
    FileLines, Layout, Measurement, Mutant, Options, SkipComment, SourceFile, Test, TestFlags,
    Token, Units,
};

/// What can be asked without settings or a build. A merge of shards may have no checkout at all.
pub(crate) trait Backend {
    /// Whether `dir` has the build system's top file, however broken.
    fn has_manifest(&self, dir: &Path) -> bool;
    /// The project that holds `dir`.
    fn locate(&self, dir: &Path) -> Result<Layout, Error>;
    /// The likeliest build directory of a project that can't be located.
    fn guess_build_dir(&self, dir: &Path) -> PathBuf;
    /// The directory for reports, if the settings name one. `config` is the value of `--config`.
    fn configured_out(&self, root: &Path, config: Option<&Path>) -> Option<PathBuf>;
    /// Whether a file is code, a test or a setting, which the shards of a run must agree on.
    fn decides_verdicts(&self, file: &Path) -> bool;
    /// Reads the settings, and builds nothing.
    fn open(&self, options: Options) -> Result<Box<dyn Project>, Error>;

    /// The tokens of a source file. `=>` and `|=` are one token each.
    fn tokens(&self, source: &str) -> Vec<Token>;
    fn skip_comments(&self, source: &str) -> Vec<SkipComment>;

    /// The command that runs the test called `name`, many times if it `flakes`. `flags` are ours
    /// for the directory and the features, and `tests` are all that were measured.
    fn replay_test(&self, flags: &[String], tests: &[Test], name: &str, flakes: bool) -> Replay;
    /// What to tell a user whose test fails only in the copy, which lacks what is `left_out`.
    fn copy_advice(&self, left_out: &[String]) -> String;
    /// For a mutant that was not built: what to tell the user if the build that measured the
    /// `lines` of its file had its code.
    fn build_mismatch(
        &self,
        mutant: &Mutant,
        lines: &FileLines,
        source: &str,
    ) -> Option<&'static str>;
}

/// A project with the options of one run.
pub(crate) trait Project {
    fn options(&self) -> &Options;
    fn layout(&self) -> Layout;
    /// Does what is slow about finding the units, if anything is.
    fn prepare(&self, _note: &dyn Fn(String)) -> Result<(), Error> {
        Ok(())
    }
    fn units(&self) -> Result<Units, Error>;
    /// Reads the change that the options name, if any.
    fn read_change(&self) -> Result<Option<Changes>, Error>;
    /// From now on, the mutator lists only the mutants that `changes` may affect.
    fn narrow_to(&self, changes: &Changes);

    /// Runs the tests once, gives each its unit, and counts the lines of `files`.
    fn measure(&self, files: &[SourceFile], note: &dyn Fn(String)) -> Result<Measurement, Error>;
    /// Fails early for a missing tool or a bad setting that would stop the mutation run.
    fn check_mutation_setup(&self) -> Result<(), Error>;
    /// Copies the project into the directory for reports.
    fn mutator(&self) -> Result<Box<dyn Mutator + '_>, Error>;

    /// Whether a build also reads this `file` from the directories above its own.
    fn is_inherited(&self, file: &Path) -> bool;
    /// Writes the project as it was before `changes` to `tree`, and opens that with `options`.
    /// `None` if it has none of the units that this run judges.
    fn open_base(
        &self,
        changes: &Changes,
        tree: &Path,
        options: Options,
    ) -> Result<Option<Box<dyn Project>>, Error>;
}

/// Adds flags as the results store them, where a value may be joined to its flag by `=`.
pub(crate) fn with_flags(replay: Replay, flags: &[String]) -> Replay {
    let add = |replay: Replay, word: &String| match word.split_once('=') {
        Some((TestFlags::ARGUMENT, value)) => replay.passed_on(value),
        Some((flag, value)) if flag.starts_with("--") => replay.flag(flag, value),
        _ => replay.args([word]),
    };
    flags.iter().fold(replay, add)
}
