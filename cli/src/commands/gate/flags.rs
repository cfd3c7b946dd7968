//! The flags that `gate`, `coverage` and `mutants` share.

use std::num::{NonZeroU32, NonZeroUsize};
use std::path::PathBuf;
use std::time::Duration;

use ginproof_coverage::model::{
    Engine, Features, Limits, MutationOptions, Operators, Options, Selection, Shard, Stages,
    TestFlags, TestTool,
};
use ginproof_harness::{Error, launcher};

use crate::flag;

/// What to judge.
#[derive(clap::Args)]
pub struct Scope {
    /// The Cargo workspace, or the CMake project
    #[arg(short, long, default_value = ".")]
    dir: PathBuf,

    /// Where the reports go [default: target/ginproof]
    #[arg(short, long, alias = "output", value_name = "DIR")]
    out: Option<PathBuf>,

    /// Take units and floors from this profile of the configuration
    #[arg(long, value_name = "NAME")]
    profile: Option<String>,

    /// Judge only this package or unit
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

    /// Only the libraries' unit tests
    #[arg(long, help_heading = "Tests")]
    lib: bool,

    /// Only unit and integration tests: no doctest, and no example is built
    #[arg(long, help_heading = "Tests")]
    tests: bool,

    /// Build with Cargo's release profile
    #[arg(long, help_heading = "Tests")]
    release: bool,

    /// Fail if Cargo.lock is missing or out of date
    #[arg(long, help_heading = "Tests")]
    locked: bool,

    /// For the tests: names, --skip, --exact, --ignored, --include-ignored, --test-threads
    #[arg(last = true, value_name = "TEST ARGUMENTS", help_heading = "Tests")]
    test_arguments: Vec<String>,
}

/// How to try the mutants.
#[derive(clap::Args)]
#[command(next_help_heading = "Mutants")]
pub struct Mutation {
    /// Kinds of mutants, separated by commas: all, cargo-mutants, ...
    #[arg(long, value_name = "LIST", default_value = "all")]
    operators: Operators,

    /// Try only the last run's survivors; never says PASS
    #[arg(long)]
    iterate: bool,

    /// Stop at the first survivor
    #[arg(long)]
    fail_fast: bool,

    /// Also list the tests that notice no mutant
    #[arg(long)]
    idle_tests: bool,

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
    pub fn options(self, stages: Stages, mutation: MutationOptions) -> Options {
        let default_out = || ginproof_coverage::default_out(&self.dir, mutation.config.as_deref());
        Options {
            out: self.out.unwrap_or_else(default_out),
            dir: self.dir,
            stages,
            selection: Selection {
                profile: self.profile,
                every_member: self.workspace,
                packages: self.package,
                files: self.file,
                exclude_files: self.exclude,
                base: self.base,
                in_diff: self.in_diff,
            },
            features: Features {
                lists: self.features,
                all: self.all_features,
                no_default: self.no_default_features,
            },
            tests: TestFlags {
                lib: self.lib,
                tests: self.tests,
                release: self.release,
                locked: self.locked,
                arguments: self.test_arguments,
            },
            mutation,
            accept: false,
            accepted: None,
            launched: false,
        }
    }
}

impl Mutation {
    pub fn options(self, scope: Scope, stages: Stages) -> Result<Options, Error> {
        let engine = match &*self.engine {
            "woven" => Engine::Woven,
            _ => Engine::Rebuild,
        };
        if self.verify != 0 && engine == Engine::Rebuild {
            return Err(Error::bad_input(format!(
                "--verify checks the woven engine, so it cannot be used with --engine {}",
                self.engine
            )));
        }
        let rank = match self.shard {
            None => launcher::rank()?.filter(|rank| rank.size > 1),
            Some(_) => None,
        };
        let launched = rank.is_some();
        if launched && self.junit.is_some() {
            let cause = "every shard would write the same --junit file; give it to `merge`";
            return Err(Error::bad_input(cause));
        }
        let usual = Limits::default();
        let mutation = MutationOptions {
            config: self.config,
            engine,
            operators: self.operators,
            iterate: self.iterate,
            fail_fast: self.fail_fast,
            idle_tests: self.idle_tests,
            examine_re: self.examine_re,
            exclude_re: self.exclude_re,
            cap_lints: self.cap_lints,
            test_tool: self.test_tool.map(|tool| match &*tool {
                "cargo" => TestTool::Cargo,
                _ => TestTool::Nextest,
            }),
            shard: self.shard.or(rank.map(|it| Shard {
                index: it.rank,
                count: it.size,
            })),
            verify: self.verify,
            jobs: self.jobs,
            limits: Limits {
                timeout: self.timeout,
                memory: (self.max_memory).map_or(usual.memory, |it| u64::from(it.get()) << 20),
                processes: self.max_processes.map_or(usual.processes, usize::from),
            },
        };
        Ok(Options {
            launched,
            ..scope.options(stages, mutation)
        })
    }
}
