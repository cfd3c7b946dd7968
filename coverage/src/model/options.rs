//! What the user asks of a run. Fields named after a flag of cargo-mutants mean what they mean there.

use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::operators::Operators;

#[derive(Clone, Debug, Default)]
pub struct Options {
    /// A directory in the project.
    pub dir: PathBuf,
    /// Where the reports go, and the copies of the project.
    pub out: PathBuf,
    pub stages: Stages,
    /// Which code is judged, by lines and mutants alike.
    pub selection: Selection,
    pub features: Features,
    pub tests: TestFlags,
    pub mutation: MutationOptions,
    /// `--accept`: write today's findings to the file of accepted findings.
    pub accept: bool,
    /// `--accepted`; `None` is `ginproof-accepted.toml` in the project's root.
    pub accepted: Option<PathBuf>,
    /// The other shards were launched with this one and share its `out`, so each writes to a
    /// directory of its own in there.
    pub launched: bool,
}

impl Options {
    /// The flags that build and test the project the same way, as the results store them.
    pub(crate) fn build_flags(&self) -> Vec<String> {
        let arguments = self.tests.arguments.iter();
        let arguments = arguments.map(|it| format!("{}={it}", TestFlags::ARGUMENT));
        [
            self.features.flags(),
            self.tests.flags(),
            arguments.collect(),
        ]
        .concat()
    }
    /// The values of `-p`, `-f`, `-e`, `-F` and `-E`.
    pub(crate) fn filters(&self) -> [&[String]; 5] {
        let (code, mutants) = (&self.selection, &self.mutation);
        [
            &code.packages,
            &code.files,
            &code.exclude_files,
            &mutants.examine_re,
            &mutants.exclude_re,
        ]
    }
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Stages {
    #[default]
    All,
    Coverage,
    Mutants,
}

/// Which code is judged. By default, all of the configured units.
#[derive(Clone, Debug, Default)]
pub struct Selection {
    /// `--profile`: the table under `profiles` that takes the place of the settings.
    pub profile: Option<String>,
    /// `--workspace`: every member in place of the configured units, unless `packages` names some.
    pub every_member: bool,
    /// `-p`
    pub packages: Vec<String>,
    /// `-f`
    pub files: Vec<String>,
    /// `-e`
    pub exclude_files: Vec<String>,
    /// `--base`, which takes the place of `in_diff`.
    pub base: Option<String>,
    pub in_diff: Option<PathBuf>,
}

#[derive(Clone, Debug, Default)]
pub struct Features {
    pub lists: Vec<String>,
    pub all: bool,
    pub no_default: bool,
}

impl Features {
    /// As Cargo and this program spell them.
    pub(crate) fn flags(&self) -> Vec<String> {
        let lists = self.lists.iter().map(|it| format!("--features={it}"));
        let all = self.all.then(|| "--all-features".into());
        let no_default = self.no_default.then(|| "--no-default-features".into());
        lists.chain(all).chain(no_default).collect()
    }
}

/// Which tests are built, and how. Each flag means what it means to `cargo test`.
#[derive(Clone, Debug, Default)]
pub struct TestFlags {
    pub lib: bool,
    pub tests: bool,
    pub release: bool,
    pub locked: bool,
    /// What follows `--`.
    pub arguments: Vec<String>,
}

impl TestFlags {
    /// Stands before each of the `arguments` in a stored list of flags, so that more can follow.
    pub(crate) const ARGUMENT: &str = "--test-argument";

    /// As Cargo and this program spell them, without the `arguments`.
    pub(crate) fn flags(&self) -> Vec<String> {
        let flags = [
            ("--lib", self.lib),
            ("--tests", self.tests),
            ("--release", self.release),
            ("--locked", self.locked),
        ];
        let given = flags.into_iter().filter(|(_, is_on)| *is_on);
        given.map(|(flag, _)| flag.into()).collect()
    }

    /// Then no doctest runs.
    pub(crate) fn selects_targets(&self) -> bool {
        self.lib || self.tests
    }
}

#[derive(Clone, Debug, Default)]
pub struct MutationOptions {
    /// `--config`; `None` is `.cargo/mutants.toml`, or else `mutants.toml`, in the workspace root.
    pub config: Option<PathBuf>,
    pub engine: Engine,
    pub operators: Operators,
    /// `--iterate`: only the last run's survivors.
    pub iterate: bool,
    /// `--fail-fast`: stop at the first survivor.
    pub fail_fast: bool,
    /// `--idle-tests`: also find the tests that notice no mutant.
    pub idle_tests: bool,
    /// `-F`
    pub examine_re: Vec<String>,
    /// `-E`
    pub exclude_re: Vec<String>,
    /// `--cap-lints`; `None` leaves it to `mutants.toml`, and is true if that is silent.
    pub cap_lints: Option<bool>,
    /// `--test-tool`; `None` leaves it to `mutants.toml`.
    pub test_tool: Option<TestTool>,
    pub shard: Option<Shard>,
    /// How many sampled mutants are judged again, each with a build of its own.
    pub verify: usize,
    /// How many tests run at once; `None` is one per core.
    pub jobs: Option<NonZeroUsize>,
    pub limits: Limits,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Engine {
    /// One build that holds all mutants. Those that don't fit get builds of their own.
    #[default]
    Woven,
    /// A real edit and a build for each mutant, as in cargo-mutants.
    #[serde(rename = "stock")]
    Rebuild,
}

#[derive(Clone, Copy, Debug, Default, Hash, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TestTool {
    /// All that `cargo test` runs.
    #[default]
    Cargo,
    /// Only what nextest can list: no doctest, and no program without a harness.
    Nextest,
}

/// What one test may use, with all its children, before it is stopped.
#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// `--timeout`; `None` derives it from the test's run without a mutant.
    pub timeout: Option<Duration>,
    /// Resident memory in bytes, on top of twice what the test needs without a mutant.
    pub memory: u64,
    /// Processes, on top of twice what the test needs without a mutant.
    pub processes: usize,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            timeout: None,
            memory: 1 << 30,
            processes: 128,
        }
    }
}

/// Part `index` of `count`, counted from 0 as in cargo-mutants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Shard {
    /// Below `count`.
    pub index: usize,
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (index, count) = text.split_once('/').unwrap_or_default();
        match (index.parse(), count.parse()) {
            (Ok(index), Ok(count)) if index < count => Ok(Self { index, count }),
            _ => Err(format!("a shard is K/N with K from 0 to N-1, not {text:?}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
