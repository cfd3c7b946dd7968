//! Tells the units from the tests, the examples and other projects' code.

use std::collections::HashSet;
use std::path::Path;

use globset::GlobSet;

use super::originals::Originals;
use crate::backend::cmake::build::Build;
use crate::backend::cmake::settings::{self, Settings};
use crate::backend::cmake::suite::Registered;
use crate::backend::cmake::syntax::{Source, outline, text_at};
use crate::model::Role;
use crate::words::{is_in, name_words};
use crate::{Error, files, globs};

/// Words in the name of a file or a folder.
const TEST_WORDS: &str = "test tests testing tester testutil testutils testharness testsuite testdata \
    unittest unittests selftest gtest googletest gmock mock mocks fakes";
/// Whole names of folders, without their underscores and hyphens.
const FOREIGN_FOLDERS: &str =
    "thirdparty 3rdparty 3rd external externals extern vendor vendored deps subprojects";
/// These count only outside the folders of the product, which may well have a `doc` or a `sample`.
const OTHER_FOLDERS: &str = "example examples sample samples demo demos bench benches benchmark \
    benchmarks fuzz fuzzing fuzzers doc docs";
const PRODUCT_FOLDERS: &str = "src source sources lib include app apps cmd tools";
/// The ends of the paths of headers.
const FRAMEWORKS: &str = "gtest/gtest.h gmock/gmock.h catch.hpp catch_test_macros.hpp catch_all.hpp \
    catch_amalgamated.hpp doctest.h cmocka.h unit_test.hpp criterion.h CUnit/Basic.h";

struct Unit {
    name: String,
    globs: GlobSet,
    excluded: GlobSet,
    /// As they were written. A file that is named in full is a unit whatever it looks like.
    patterns: Vec<String>,
}

pub(super) struct Roles {
    default_unit: String,
    units: Vec<Unit>,
    /// The sources of the programs that judge themselves, as a test does.
    in_test_programs: HashSet<String>,
    /// The sources of the libraries that are not named like a test's helper.
    in_libraries: HashSet<String>,
}

impl Roles {
    pub fn new(
        build: &Build,
        settings: &Settings,
        default_unit: &str,
        tests: &[Registered],
        originals: &Originals,
    ) -> Result<Self, Error> {
        let (mut units, code) = (Vec::new(), originals.code());
        for (name, patterns) in settings.units.iter().flatten() {
            let (excluded, included): (Vec<_>, Vec<_>) =
                patterns.iter().partition(|it| it.starts_with('!'));
            for pattern in &included {
                let glob = below(&[pattern])?;
                if !code.iter().any(|it| glob.is_match(it)) {
                    return Err(settings::invalid(format!(
                        "the unit {name} has `{pattern}`, which matches no file in C or C++"
                    )));
                }
            }
            units.push(Unit {
                name: name.clone(),
                globs: below(&included)?,
                excluded: below(&excluded)?,
                patterns: included.iter().map(|it| plain(it).into()).collect(),
            });
        }
        let (mut in_test_programs, mut in_libraries) = (HashSet::new(), HashSet::new());
        for target in &build.model()?.targets {
            // A product's own program is given arguments, or has its output checked.
            let checks_itself = |it: &Registered| {
                it.program.arguments.len() == 1 && it.program.rules.pass.is_empty()
            };
            let is_called = |list| name_words(&target.name).iter().any(|it| is_in(list, it));
            let runs = Vec::from_iter(
                tests
                    .iter()
                    .filter(|it| target.is_program && it.runs(&target.file)),
            );
            let sources = target
                .sources
                .iter()
                .filter_map(|it| files::relative(&build.copy.root, it));
            if !target.is_program {
                in_libraries.extend(sources.filter(|_| !is_called(TEST_WORDS)));
            } else if is_called(TEST_WORDS) {
                in_test_programs.extend(sources);
            } else if units.is_empty()
                && runs
                    .iter()
                    .any(|it| checks_itself(it) || is_called("check checks spec"))
            {
                // Or else it is the product, under a smoke test.
                let is_products = |path: &String| {
                    is_in(PRODUCT_FOLDERS, path.split('/').next().unwrap_or_default())
                        || Path::new(path).file_prefix().is_some_and(|it| it == "main")
                };
                in_test_programs.extend(sources.filter(|it| !is_products(it)));
            }
        }
        Ok(Self {
            in_libraries,
            default_unit: default_unit.into(),
            units,
            in_test_programs,
        })
    }

    pub fn are_configured(&self) -> bool {
        !self.units.is_empty()
    }

    /// The unit that the file at `path` is part of, or else what it is.
    pub fn unit_of(&self, path: &str, source: &Source) -> Result<String, Role> {
        let includes = source
            .directives
            .iter()
            .filter(|it| it.name() == "include")
            .map(|it| it.squeezed());
        let mut includes = includes.map(|it| it.trim_end_matches(['>', '"']).to_owned());
        let is_test = includes.any(|it| FRAMEWORKS.split_whitespace().any(|end| it.ends_with(end)))
            || self.in_test_programs.contains(path) && defines_main(source);
        // A library may well have a `self_test.c`, so there only its folders count.
        let folder = Path::new(path).with_file_name("_");
        let role = role_by_name(if self.in_libraries.contains(path) {
            folder.to_str().unwrap_or(path)
        } else {
            path
        });
        match self
            .units
            .iter()
            .find(|it| it.globs.is_match(path) && !it.excluded.is_match(path))
        {
            Some(unit) if !is_test || unit.patterns.iter().any(|it| it == path) => {
                Ok(unit.name.clone())
            }
            _ if is_test && role != Some(Role::Other) => Err(Role::Test),
            _ if self.are_configured() || role.is_some() => Err(role.unwrap_or(Role::Other)),
            _ if source.directives.iter().any(|it| it.name() == "line") => Err(Role::Generated),
            _ => Ok(self.default_unit.clone()),
        }
    }
}

fn plain(pattern: &str) -> &str {
    pattern
        .trim_start_matches('!')
        .trim_start_matches("./")
        .trim_end_matches('/')
}

/// Each pattern matches its paths, and all below them.
fn below(patterns: &[&String]) -> Result<GlobSet, Error> {
    globs::of_paths(patterns.iter().flat_map(|it| match plain(it) {
        "" | "." => vec!["**".to_owned()],
        path => vec![path.to_owned(), format!("{path}/**")],
    }))
}

fn role_by_name(path: &str) -> Option<Role> {
    let path = Path::new(path);
    let folders = path.parent().into_iter().flatten();
    let folders = Vec::from_iter(folders.map(|it| name_words(&it.to_string_lossy()).concat()));
    let mut outside = folders.iter().take_while(|it| !is_in(PRODUCT_FOLDERS, it));
    let words = name_words(&path.with_extension("").to_string_lossy());
    let mut words = words.iter().map(|it| it.trim_end_matches(char::is_numeric));
    match folders.iter().any(|it| is_in(FOREIGN_FOLDERS, it))
        || outside.any(|it| is_in(OTHER_FOLDERS, it))
    {
        true => Some(Role::Other),
        false => words.any(|it| is_in(TEST_WORDS, it)).then_some(Role::Test),
    }
}

fn defines_main(source: &Source) -> bool {
    let tokens = &source.tokens;
    let is_main = |at| text_at(tokens, at) == "main" && text_at(tokens, at + 1) == "(";
    outline::items(tokens).iter().any(|it| {
        it.body
            .is_some_and(|body| (it.tokens.start..body).any(is_main))
    })
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[rstest]
    #[case("src/latest.c", None)]
    #[case("src/attestation/checks.h", None)]
    #[case("src/sample/rate.c", None)]
    #[case("src/vendor/z.c", Some(Role::Other))]
    #[case("db/log_test.cc", Some(Role::Test))]
    #[case("RingTest.cpp", Some(Role::Test))]
    #[case("test2.c", Some(Role::Test))]
    #[case("util/testutil.h", Some(Role::Test))]
    #[case("unit-tests/common.h", Some(Role::Test))]
    #[case("third_party/z/test.c", Some(Role::Other))]
    #[case("Examples/a.c", Some(Role::Other))]
    fn only_whole_words_make_a_file_no_unit(#[case] path: &str, #[case] role: Option<Role>) {
        assert_eq!(role_by_name(path), role);
    }
}
