//! The variables that builds and tests get.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::process::Command;
use std::sync::Arc;

use super::{Build, Purpose};

/// What a developer sets to look at one test, and what would lead Git or make out of the copy.
const NOT_INHERITED: [&str; 12] = [
    "GTEST_",
    "TESTBRIDGE_",
    "GINPROOF_FAULT",
    "GINPROOF_HIP_FAULT",
    "GCOV_PREFIX",
    "LLVM_PROFILE_FILE",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_INDEX_FILE",
    "MAKEFLAGS",
    "MFLAGS",
    "MAKELEVEL",
];

#[derive(Clone)]
pub(crate) struct Environment(BTreeMap<OsString, Arc<OsStr>>);

impl Environment {
    pub fn for_tests(build: &Build) -> Self {
        let mut all = Self(BTreeMap::new());
        for (name, value) in std::env::vars_os() {
            let is_dropped = |it: &&str| name.as_encoded_bytes().starts_with(it.as_bytes());
            // CMake's search for GoogleTest reads this one.
            if !NOT_INHERITED.iter().any(is_dropped) || name == "GTEST_ROOT" {
                all.set(name, Some(value));
            }
        }
        all.set("TMPDIR", Some(build.copy.scratch.path()));
        // The copy may lie inside the user's repository.
        all.set("GIT_CEILING_DIRECTORIES", Some(build.home()));
        // A project may count lines itself, which would only slow each run.
        all.set(
            "LLVM_PROFILE_FILE",
            (build.purpose != Purpose::Lines).then_some("/dev/null"),
        );
        all
    }

    pub fn for_tools(build: &Build) -> Self {
        let mut all = Self::for_tests(build);
        // We read the compiler's messages.
        all.set("LC_ALL", Some("C"));
        // A cache goes by the times of files, which edits keep.
        all.set("CCACHE_DISABLE", Some("1"));
        all
    }

    pub fn set(&mut self, name: impl AsRef<OsStr>, value: Option<impl AsRef<OsStr>>) {
        let name = name.as_ref();
        match value {
            Some(value) => drop(self.0.insert(
                name.into(),
                [name, value.as_ref()].join("=".as_ref()).into(),
            )),
            None => drop(self.0.remove(name)),
        }
    }

    /// Each as `NAME=VALUE`.
    pub fn assignments(&self) -> Vec<Arc<OsStr>> {
        self.0.values().cloned().collect()
    }

    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        use std::os::unix::ffi::OsStrExt;
        let mut command = Command::new(program);
        let value = |name: &OsStr, assignment| {
            OsStr::from_bytes(&OsStr::as_bytes(assignment)[name.len() + 1..])
        };
        command
            .env_clear()
            .envs(self.0.iter().map(|(name, it)| (name, value(name, it))));
        command
    }
}
