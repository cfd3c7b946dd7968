//! The flags that `gate`, `coverage` and `mutants` share.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::{Path, PathBuf};
use std::time::Duration;

use ginproof_coverage::gate::{self, Stages};
use ginproof_coverage::model::{self, Engine, Shard, TestTool};

use crate::flag;
use crate::output::Failure;
use ginproof_harness::launcher;

/// What to judge.
#[derive(clap::Args)]
pub struct Scope {
    /// The Cargo workspace
    #[arg(short, long, default_value = ".")]
    dir: PathBuf,

    /// Where the reports go [default: target/ginproof]
    #[arg(short, long, alias = "output", value_name = "DIR")]
    out: Option<PathBuf>,

    /// Take units and floors from this profile of the configuration
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,

    /// Judge only this package
    #[arg(short, long, value_name = "NAME", help_heading = "Filters")]
    package: Vec<String>,

    /// Judge every member, not only the configured units
    #[arg(long, conflicts_with = "package", help_heading = "Filters")]
    workspace: bool,

    /// Judge only the files that match
    #[arg(short, long, value_name = "GLOB", help_heading = "Filters")]
    file: Vec<String>,

    /// Leave out the files that match
    #[arg(short, long, value_name = "GLOB", help_heading = "Filters")]
    exclude: Vec<String>,

    /// Judge only what changed since this Git revision
    #[arg(
        long,
        value_name = "REV",
        conflicts_with = "in_diff",
        help_heading = "Filters"
    )]
    base: Option<String>,

    /// Judge only what this unified diff changed
    #[arg(short = 'D', long, value_name = "FILE", help_heading = "Filters")]
    in_diff: Option<PathBuf>,

    /// Features to turn on, separated by commas or spaces
    #[arg(long, help_heading = "Features")]
    features: Vec<String>,

    /// Turn on every feature
    #[arg(long, help_heading = "Features")]
    all_features: bool,

    /// Leave the default features off
    #[arg(long, help_heading = "Features")]
    no_default_features: bool,
}

/// How to sweep the mutants.
#[derive(clap::Args)]
#[command(next_help_heading = "Mutants")]
pub struct Sweep {
    /// Only the mutants whose names match
    #[arg(short = 'F', long = "re", alias = "examine-re", value_name = "REGEX")]
    examine_re: Vec<String>,

    /// Leave out the mutants whose names match
    #[arg(short = 'E', long, value_name = "REGEX")]
    exclude_re: Vec<String>,

    /// Part K of N, from 0 [default: the rank under mpirun or srun]
    #[arg(long, value_name = "K/N")]
    shard: Option<Shard>,

    #[arg(from_global)]
    junit: Option<PathBuf>,

    /// One build for all mutants, or one for each (stock is rebuild)
    #[arg(long, default_value = "woven", value_parser = ["woven", "rebuild", "stock"])]
    engine: String,

    /// With nextest, no doctest or plain program judges [default: cargo]
    #[arg(long, value_name = "TOOL", value_parser = ["cargo", "nextest"])]
    test_tool: Option<String>,

    /// Judge N of them again, a build for each; fail if that differs
    #[arg(long, value_name = "N", default_value_t = 0)]
    verify: usize,

    /// Keep denied lints from making a mutant unviable [default: true]
    #[arg(long, value_name = "BOOL", num_args = 0..=1, default_missing_value = "true")]
    cap_lints: Option<bool>,

    /// The settings of cargo-mutants [default: .cargo/mutants.toml, or mutants.toml]
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,

    /// How many run at once [default: one for each core]
    #[arg(short, long, value_name = "N")]
    jobs: Option<NonZeroUsize>,

    /// Stop a mutant's test after this long [default: by its own time]
    #[arg(short, long, value_name = "SECONDS", value_parser = flag::seconds)]
    timeout: Option<Duration>,

    /// Stop it this far above twice its usual memory [default: 1024]
    #[arg(long, value_name = "MIB")]
    max_memory: Option<NonZeroU32>,

    /// Stop it this far above twice its usual processes [default: 128]
    #[arg(long, value_name = "N")]
    max_processes: Option<NonZeroUsize>,
}

impl Scope {
    /// `config` is the value of `--config`.
    pub fn options(self, stages: Stages, config: Option<&Path>) -> gate::Options {
        let out = self
            .out
            .unwrap_or_else(|| gate::default_out(&self.dir, config));
        let mut scope = model::Options::new(self.dir, out);
        scope.packages = self.package;
        scope.files = self.file;
        scope.exclude_files = self.exclude;
        scope.in_diff = self.in_diff;
        scope.features = self.features;
        scope.all_features = self.all_features;
        scope.no_default_features = self.no_default_features;
        let mut options = gate::Options::new(stages, scope);
        options.profile = self.profile;
        options.every_member = self.workspace;
        options.base = self.base;
        options
    }
}

impl Sweep {
    pub fn options(self, scope: Scope, stages: Stages) -> Result<gate::Options, Failure> {
        let mut options = scope.options(stages, self.config.as_deref());
        let scope = &mut options.scope;
        scope.examine_re = self.examine_re;
        scope.exclude_re = self.exclude_re;
        scope.engine = match &*self.engine {
            "woven" => Engine::Woven,
            _ => Engine::Rebuild,
        };
        if self.verify != 0 && scope.engine == Engine::Rebuild {
            return Err(Failure::bad_input(format!(
                "--verify checks the woven engine, so it cannot be used with --engine {}",
                self.engine
            )));
        }
        scope.test_tool = self.test_tool.map(|tool| match &*tool {
            "cargo" => TestTool::Cargo,
            _ => TestTool::Nextest,
        });
        scope.verify = self.verify;
        scope.cap_lints = self.cap_lints;
        scope.config = self.config;
        scope.jobs = self.jobs;
        scope.limits.timeout = self.timeout;
        if let Some(mebibytes) = self.max_memory {
            scope.limits.memory = u64::from(mebibytes.get()) << 20;
        }
        if let Some(processes) = self.max_processes {
            scope.limits.processes = processes.get();
        }
        scope.shard = self.shard;
        if scope.shard.is_none()
            && let Some(rank) = launcher::rank()?.filter(|rank| rank.size > 1)
        {
            if self.junit.is_some() {
                let cause = "every shard would write the same --junit file; give it to `merge`";
                return Err(Failure::bad_input(cause));
            }
            scope.shard = Some(Shard {
                index: rank.rank,
                count: rank.size,
            });
            options.launched = true;
        }
        Ok(options)
    }
}
