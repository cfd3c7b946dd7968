use std::collections::HashSet;
use std::fmt;
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::engine::turns::Turns;

/// What to sweep, and how. Fields named after a flag of cargo-mutants mean what they mean there.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Options {
    /// A directory in the workspace.
    pub dir: PathBuf,
    /// Where the sweep keeps its copies of the tree and their builds.
    pub out: PathBuf,
    /// `--config`; `None` is `.cargo/mutants.toml`, or else `mutants.toml`, in the workspace root.
    pub config: Option<PathBuf>,
    /// Who judges the mutants.
    pub engine: Engine,
    /// `-p`
    pub packages: Vec<String>,
    /// `-f`
    pub files: Vec<String>,
    /// `-e`
    pub exclude_files: Vec<String>,
    /// `-F`
    pub examine_re: Vec<String>,
    /// `-E`
    pub exclude_re: Vec<String>,
    /// `--cap-lints`; `None` leaves it to `mutants.toml`, and is true if that is silent.
    pub cap_lints: Option<bool>,
    /// `--test-tool`; `None` leaves it to `mutants.toml`.
    pub test_tool: Option<TestTool>,
    /// `--in-diff`
    pub in_diff: Option<PathBuf>,
    /// `--shard`
    pub shard: Option<Shard>,
    /// `--features`
    pub features: Vec<String>,
    /// `--no-default-features`
    pub no_default_features: bool,
    /// `--all-features`
    pub all_features: bool,
    /// How many sampled mutants are judged again, each with a build of its own.
    pub verify: usize,
    /// How many tests run at once; `None` is one per core.
    pub jobs: Option<NonZeroUsize>,
    /// When a mutant is stopped.
    pub limits: Limits,
    /// Paths from the workspace root that the copy must hold.
    pub(crate) copy: Vec<PathBuf>,
    pub(crate) turns: Turns,
    /// Only the mutants with these keys.
    pub(crate) keys: Option<HashSet<String>>,
}

impl Options {
    /// Every mutant of the workspace at `dir`, with the woven engine.
    pub fn new(dir: impl Into<PathBuf>, out: impl Into<PathBuf>) -> Self {
        Self {
            dir: dir.into(),
            out: out.into(),
            ..Self::default()
        }
    }
}

/// Who judges the mutants.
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

/// Which tests judge the mutants.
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
#[non_exhaustive]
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
    /// How many shards there are.
    pub count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        text.split_once('/')
            .and_then(|(k, n)| {
                Some(Self {
                    index: k.parse().ok()?,
                    count: n.parse().ok()?,
                })
            })
            .filter(|shard| shard.index < shard.count)
            .ok_or_else(|| format!("a shard is K/N with K from 0 to N-1, not {text:?}"))
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.index, self.count)
    }
}
