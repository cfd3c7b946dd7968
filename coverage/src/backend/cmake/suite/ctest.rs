//! The tests that CTest knows, with their properties.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use serde_json::Value;

use super::case::Program;
use super::rules::{self, Rules};
use crate::backend::cmake::build::{Build, Environment, cmake_program};
use crate::{Error, files, step};

const LIST: &str = "CTestTestfile.cmake";

#[derive(Clone, Default)]
pub(crate) struct Registered {
    pub name: String,
    /// It has no arguments if CTest can't find it.
    pub program: Program,
    /// Why it is not run, if it isn't.
    pub left_out: Option<&'static str>,
    /// The tests that run before it. CTest counts the setups of its fixtures among them.
    pub depends: Vec<String>,
    pub sets_up: Vec<String>,
    pub cleans_up: Vec<String>,
    pub requires: Vec<String>,
    pub locks: Vec<String>,
    pub required_files: Vec<String>,
    pub is_serial: bool,
    pub timeout: Option<Duration>,
}

impl Registered {
    pub fn runs(&self, file: &Path) -> bool {
        let program = self.program.arguments.first();
        let real = program.and_then(|it| Path::new(&self.program.dir).join(it).canonicalize().ok());
        real.is_some() && real == file.canonicalize().ok()
    }
}

/// The files in which CMake has listed tests, outside the projects that it has fetched.
pub(super) fn lists(build: &Build) -> Vec<PathBuf> {
    let mut lists = files::walk(&build.dir, &|dir| {
        !dir.ends_with("CMakeFiles") && !dir.ends_with("_deps")
    });
    lists.retain(|it| it.ends_with(LIST));
    lists
}

pub(super) fn registered(build: &Build) -> Result<Vec<Registered>, Error> {
    #[derive(Deserialize)]
    struct Listing {
        tests: Vec<Test>,
    }
    let (lists, mut all) = (lists(build), Vec::new());
    // A project may enable testing only in a folder below its top.
    let is_top = |dir: &&Path| {
        !dir.ancestors()
            .skip(1)
            .any(|it| lists.contains(&it.join(LIST)))
    };
    for dir in lists.iter().filter_map(|it| it.parent()).filter(is_top) {
        let mut ctest = Environment::for_tools(build).command(cmake_program("ctest")?);
        let listing = step::run(ctest.arg("--show-only=json-v1").current_dir(dir))?;
        // Scripts and CTest's custom commands may print before it and after it.
        let json = &listing[listing.find("{\n").unwrap_or_default()..];
        let unreadable =
            |error| Error::CannotRun(format!("cannot read CTest's list of tests: {error}"));
        let mut reader = serde_json::Deserializer::from_str(json);
        for test in Listing::deserialize(&mut reader).map_err(unreadable)?.tests {
            all.push(test.read(dir)?);
        }
    }
    // Those commands may have made what the tests need.
    build.copy.keep_outputs(&build.dir);
    Ok(all)
}

#[derive(Deserialize)]
struct Test {
    name: String,
    #[serde(default)]
    command: Vec<String>,
    #[serde(default)]
    properties: Vec<Property>,
}

#[derive(Deserialize)]
struct Property {
    name: String,
    value: Value,
}

impl Test {
    fn read(self, dir: &Path) -> Result<Registered, Error> {
        let properties =
            Value::from_iter(self.properties.into_iter().map(|it| (it.name, it.value)));
        let list = |key: &str| Vec::<String>::deserialize(&properties[key]).unwrap_or_default();
        let patterns = |key: &str| {
            let bad = |error| Error::BadInput(format!("{key} of the test {}: {error}", self.name));
            list(key)
                .iter()
                .map(|it| rules::pattern(it).map_err(bad))
                .collect::<Result<_, _>>()
        };
        let seconds = properties["TIMEOUT"].as_f64().filter(|&it| it > 0.0);
        Ok(Registered {
            program: Program {
                dir: properties["WORKING_DIRECTORY"]
                    .as_str()
                    .map_or(dir.display().to_string(), Into::into),
                arguments: self.command,
                variables: variables(&list("ENVIRONMENT"), &list("ENVIRONMENT_MODIFICATION")),
                rules: Rules {
                    will_fail: properties["WILL_FAIL"] == true,
                    pass: patterns("PASS_REGULAR_EXPRESSION")?,
                    fail: patterns("FAIL_REGULAR_EXPRESSION")?,
                    skip: patterns("SKIP_REGULAR_EXPRESSION")?,
                    skip_status: i32::deserialize(&properties["SKIP_RETURN_CODE"]).ok(),
                },
            },
            left_out: (properties["DISABLED"] == true).then_some("disabled"),
            depends: list("DEPENDS"),
            sets_up: list("FIXTURES_SETUP"),
            cleans_up: list("FIXTURES_CLEANUP"),
            requires: list("FIXTURES_REQUIRED"),
            locks: list("RESOURCE_LOCK"),
            required_files: list("REQUIRED_FILES"),
            is_serial: properties["RUN_SERIAL"] == true,
            timeout: seconds.and_then(|it| Duration::try_from_secs_f64(it).ok()),
            name: self.name,
        })
    }
}

/// The variables that a test sets, or with no value unsets.
fn variables(assignments: &[String], changes: &[String]) -> BTreeMap<String, Option<String>> {
    let assigned = assignments.iter().map(|it| match it.split_once('=') {
        Some((name, value)) => (name.to_owned(), Some(value.to_owned())),
        None => (it.clone(), None),
    });
    let assigned = BTreeMap::from_iter(assigned.filter(|it| !it.0.is_empty()));
    let mut all = assigned.clone();
    for (name, change) in changes.iter().filter_map(|it| it.split_once('=')) {
        let value_in = |set: &BTreeMap<String, Option<String>>| {
            set.get(name)
                .cloned()
                .unwrap_or_else(|| std::env::var(name).ok())
        };
        let (operation, text) = change.split_once(':').unwrap_or((change, ""));
        let old = value_in(&all).unwrap_or_default();
        let separator = match operation.split('_').next() {
            Some("path") if !old.is_empty() => ":",
            Some("cmake") if !old.is_empty() => ";",
            _ => "",
        };
        let new = match operation {
            "reset" => value_in(&assigned),
            "unset" => None,
            _ if operation.ends_with("append") => Some([&old, text].join(separator)),
            _ if operation.ends_with("prepend") => Some([text, &old].join(separator)),
            _ => Some(text.into()),
        };
        all.insert(name.into(), new);
    }
    all
}

#[cfg(test)]
#[test]
fn modifications_follow_the_assignments() {
    let words = |line: &str| Vec::from_iter(line.split(' ').map(String::from));
    let changes = "A=path_list_prepend:0 A=string_append:x B=set:3 B=reset: C=unset: NO_SUCH=cmake_list_append:y";
    let all = variables(&words("A=1 B=2 C=3"), &words(changes));
    let values = Vec::from_iter(all.values().map(Option::as_deref));
    assert_eq!(values, [Some("0:1x"), Some("2"), None, Some("y")]);
}
