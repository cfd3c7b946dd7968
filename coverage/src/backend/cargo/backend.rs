//! Cargo as a [`Backend`].

use std::path::{Path, PathBuf};

use ginproof_harness::Replay;

use super::mutants_toml::MutantsToml;
use super::project::{self, CargoProject};
use super::workspace::Workspace;
use super::{replay, sandbox, syntax};
use crate::Error;
use crate::backend::api::{Backend, Project};
use crate::model::{FileLines, Genre, Layout, Mutant, Options, SkipComment, Test, Token};

pub(crate) struct Cargo;

impl Backend for Cargo {
    fn has_manifest(&self, dir: &Path) -> bool {
        dir.join("Cargo.toml").exists()
    }

    fn locate(&self, dir: &Path) -> Result<Layout, Error> {
        Ok(project::layout(&Workspace::load(dir)?))
    }

    fn guess_build_dir(&self, dir: &Path) -> PathBuf {
        dir.join(std::env::var_os("CARGO_TARGET_DIR").unwrap_or("target".into()))
    }

    fn configured_out(&self, root: &Path, config: Option<&Path>) -> Option<PathBuf> {
        Some(root.join(MutantsToml::load(root, config).ok()?.output?))
    }

    /// Not every file: a job's log may land in the tree, and a first build writes Cargo.lock.
    fn decides_verdicts(&self, file: &Path) -> bool {
        (file.extension()).is_some_and(|it| it == "rs" || it == "toml" || it == "snap")
    }

    fn open(&self, options: Options) -> Result<Box<dyn Project>, Error> {
        let workspace = Workspace::load(&options.dir)?;
        Ok(Box::new(CargoProject::new(workspace, options)?))
    }

    fn tokens(&self, source: &str) -> Vec<Token> {
        syntax::tokens(source)
    }

    fn skip_comments(&self, source: &str) -> Vec<SkipComment> {
        syntax::skip_comments(source)
    }

    fn replay_test(&self, flags: &[String], tests: &[Test], name: &str, flakes: bool) -> Replay {
        replay::test(flags, tests, name, flakes)
    }

    fn copy_advice(&self, left_out: &[String]) -> String {
        sandbox::copy_advice(left_out)
    }

    /// Cargo gives a package the features that other packages in the same build ask for. So the
    /// two builds can differ when no setting chooses their tests, and also by `features` in
    /// `mutants.toml`.
    fn build_mismatch(
        &self,
        mutant: &Mutant,
        lines: &FileLines,
        source: &str,
    ) -> Option<&'static str> {
        was_built(mutant, lines, source).then_some(
            "the tests that measure lines build this code, but those that judge its mutants \
             don't: set `test_workspace` or `features` in mutants.toml",
        )
    }
}

fn was_built(mutant: &Mutant, lines: &FileLines, source: &str) -> bool {
    let has_count = |line: usize| lines.hits.contains_key(&line);
    let (first, last) = (mutant.span.start.line, mutant.span.end.line);
    if mutant.genre == Genre::FnValue {
        return (first..=last).any(has_count);
    }
    // Code that a `cfg` removes may get a count from the region around it. Then the line of the
    // attribute has a count too.
    let above = (1..=first).zip(source.lines());
    let attribute = above.filter(|(_, text)| text.contains("cfg(")).last();
    has_count(first) && attribute.is_some_and(|(line, _)| !has_count(line))
}
