//! CMake as a [`Backend`].

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use ginproof_harness::Replay;
use regex::Regex;

use super::paths::{self, MANIFEST};
use super::project::CmakeProject;
use super::settings::{self, Settings};
use super::syntax::{self, Source};
use crate::backend::api::{Backend, Project, with_flags};
use crate::model::{
    FileLines, Language, Layout, Mutant, Options, SkipComment, Test, TestFlags, Token,
};
use crate::{Error, files};

pub(crate) struct Cmake;

/// The root of the CMake project that `dir` is in, unless a Cargo manifest is nearer.
pub(crate) fn root_of(dir: &Path) -> Option<PathBuf> {
    let dir = dir.canonicalize().ok()?;
    let has = |dir: &Path, name| dir.join(name).is_file();
    let is_top =
        |it: &&Path| has(it, settings::FILE) || has(it, "Cargo.toml") || project_name(it).is_some();
    let top = dir
        .ancestors()
        .find(is_top)
        .or(has(&dir, MANIFEST).then_some(&dir))?;
    if has(top, settings::FILE) {
        return Some(top.into());
    } else if has(top, "Cargo.toml") {
        return None;
    }
    let names_it = |it: &&Path| {
        has(it, settings::FILE)
            && Settings::read(it).is_ok_and(|own| it.join(own.cmake.source) == top)
    };
    Some(top.ancestors().find(names_it).unwrap_or(top).into())
}

/// `None` if the directory starts no project. A name that only CMake can work out is "project".
fn project_name(dir: &Path) -> Option<String> {
    static CALL: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"(?mi-u)^[ \t]*project[ \t]*\(\s*"?([\w.+-]*)"#).unwrap());
    let text = files::read_text(&dir.join(MANIFEST)).ok()?;
    let name = CALL.captures(&text)?.get(1)?.as_str();
    Some(if name.is_empty() { "project" } else { name }.into())
}

pub(super) fn layout(root: &Path, settings: &Settings) -> Layout {
    let name = || project_name(&root.join(&settings.cmake.source)).unwrap_or("project".into());
    Layout {
        language: Language::Cpp,
        root: root.into(),
        build_dir: root.join("target"),
        members: (settings.units.as_ref())
            .map_or_else(|| vec![name()], |it| it.keys().cloned().collect()),
    }
}

fn find(dir: &Path) -> Result<(PathBuf, Settings), Error> {
    let missing = || Error::BadInput(format!("{} is in no CMake project", dir.display()));
    let root = root_of(dir).ok_or_else(missing)?;
    let settings = Settings::read(&root)?;
    Ok((root, settings))
}

impl Backend for Cmake {
    fn has_manifest(&self, dir: &Path) -> bool {
        dir.join(MANIFEST).exists() || dir.join(settings::FILE).exists()
    }

    fn locate(&self, dir: &Path) -> Result<Layout, Error> {
        find(dir).map(|(root, settings)| layout(&root, &settings))
    }

    fn guess_build_dir(&self, dir: &Path) -> PathBuf {
        root_of(dir).unwrap_or(dir.into()).join("target")
    }

    fn configured_out(&self, _: &Path, _: Option<&Path>) -> Option<PathBuf> {
        None
    }

    fn decides_verdicts(&self, file: &Path) -> bool {
        let is_read =
            paths::is_code(file) || paths::is_cmake(file) || file.ends_with(settings::FILE);
        is_read && !file.ancestors().skip(1).any(paths::is_build_dir)
    }

    fn open(&self, options: Options) -> Result<Box<dyn Project>, Error> {
        let (root, settings) = find(&options.dir)?;
        Ok(Box::new(CmakeProject::new(root, settings, options)?))
    }

    fn tokens(&self, source: &str) -> Vec<Token> {
        let tokens = Source::new(source.as_bytes()).tokens.into_iter();
        Vec::from_iter(tokens.map(|it| Token {
            text: it.text.to_string(),
            span: it.span,
        }))
    }

    fn skip_comments(&self, source: &str) -> Vec<SkipComment> {
        syntax::skip_comments(source)
    }

    /// Only the gate knows its own build, and only a mutation run repeats a test.
    fn replay_test(&self, flags: &[String], _: &[Test], name: &str, flakes: bool) -> Replay {
        let mut flags = flags.to_vec();
        flags.retain(|it| !it.starts_with(TestFlags::ARGUMENT));
        let replay = Replay::new(if flakes { "mutants" } else { "coverage" });
        with_flags(replay, &flags)
            .passed_on("--exact")
            .passed_on(super::sanitizer::plain_name(name))
    }

    fn copy_advice(&self, left_out: &[String]) -> String {
        match left_out {
            [] => {
                "Its programs are built there with -O0, and without the counters for lines.".into()
            }
            [first, ..] => format!(
                "That copy lacks {first}, among {}: name what the tests need under `copy` in {}.",
                crate::words::count(left_out.len(), "large or unreadable path"),
                settings::FILE
            ),
        }
    }

    /// Both builds have the same settings.
    fn build_mismatch(&self, _: &Mutant, _: &FileLines, _: &str) -> Option<&'static str> {
        None
    }
}
