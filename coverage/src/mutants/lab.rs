//! What both engines work with: the copy, the configuration, and Cargo set up alike for each.

use std::collections::{BTreeSet, HashSet};
use std::env;
use std::fs;
use std::os::unix::fs::symlink;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::config::Config;
use super::copy::TreeCopy;
use super::limits::Rules;
use super::{Mutant, Options, TestTool};
use crate::cargo_test::{CargoConfig, Runner, programs, write_script};
use crate::error::At;
use crate::workspace::{self, Package, Workspace};
use crate::{Error, files, step};

const SCRATCH_PREFIX: &str = "ginproof-";
/// A wrapper of rustc. A flag in `RUSTFLAGS` would also reach the builds that tests start.
pub(super) const CAP_LINTS: &str = "cap-lints";
/// One lint is all that stops an endless loop in a constant, so its warning becomes an error again.
const CAP_LINTS_SCRIPT: &str = r#"
{
    { echo "$BASHPID"; exec "$@" --cap-lints=warn 2>&1 >&"$stdout"; } | {
        read -r compiler
        tee /dev/stderr | {
            warning=$(grep -m1 -F '"code":"long_running_const_eval"') && kill -9 "$compiler" &&
                echo "${warning/'"level":"warning"'/'"level":"error"'}" >&2
        }
    }
    exit "${PIPESTATUS[0]}"
} {stdout}>&1
"#;

pub(super) struct Lab<'a> {
    pub options: &'a Options,
    pub config: Config,
    /// The user's, not the copy.
    pub workspace: Workspace,
    /// `TMPDIR` for tests, since one that is killed leaves its files behind. It is outside the
    /// copy to keep the paths of sockets short.
    scratch: TempDir,
    pub copy: TreeCopy,
    pub cargo_config: CargoConfig,
    /// What stands between nextest and the test programs that have no harness.
    pub programs: Option<Runner>,
}

/// Mutants that the same tests judge.
pub(super) struct Scope {
    /// Cargo's flags that select those tests' packages.
    pub packages: Vec<String>,
    /// Cargo's flags for their features.
    pub features: Vec<String>,
    /// Places in the list.
    pub mutants: Vec<usize>,
}

impl Scope {
    /// The same tests, for other mutants.
    pub fn with(&self, mutants: Vec<usize>) -> Self {
        Self {
            packages: self.packages.clone(),
            features: self.features.clone(),
            mutants,
        }
    }
}

impl<'a> Lab<'a> {
    pub fn open(options: &'a Options) -> Result<Self, Error> {
        let workspace = Workspace::load(&options.dir)?;
        let config = Config::load(&workspace.root, options.config.as_deref())?;
        for (origin, names) in [
            ("--package", &options.packages),
            ("test_package", &config.test_package),
        ] {
            for name in names {
                workspace.member(name, origin)?;
            }
        }
        let selection = config.selection(&options.copy, &options.out);
        let copy = TreeCopy::claim(&workspace, &selection)?;
        let mut lab = Self {
            scratch: fresh_scratch(&copy)?,
            cargo_config: CargoConfig::of(&copy.root)?,
            programs: None,
            options,
            config,
            workspace,
            copy,
        };
        let wrapper = lab.copy.home.join(CAP_LINTS);
        write_script(&wrapper, &[], CAP_LINTS_SCRIPT)?;
        lab.programs = lab.program_runner("programs", &lab.cargo_config.runner)?;
        Ok(lab)
    }

    /// A runner for the programs without a harness, if there are any, which goes on to `next`.
    pub fn program_runner(&self, name: &str, next: &[String]) -> Result<Option<Runner>, Error> {
        let (dir, judges) = (
            self.copy.home.join(name),
            self.test_tool() == TestTool::Cargo,
        );
        programs::runner(&self.workspace, &self.cargo_config, &dir, next, judges)
    }

    pub fn test_tool(&self) -> TestTool {
        (self.options.test_tool.or(self.config.test_tool)).unwrap_or_default()
    }

    /// A file of this run's, outside the copied tree.
    pub fn write(&self, name: &str, text: &str) -> Result<PathBuf, Error> {
        let path = self.copy.home.join(name);
        if let Some(dir) = path.parent() {
            fs::create_dir_all(dir).at(dir)?;
        }
        fs::write(&path, text).at(&path)?;
        Ok(path)
    }

    /// Removes what tests have left in the copy and in their temporary directory, and undoes
    /// every change to the copy's files except those in `keep`.
    pub fn clean(&self, keep: &HashSet<PathBuf>) -> Result<(), Error> {
        for dir in [self.scratch.path(), &self.copy.target().join("tmp")] {
            for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
                files::remove(&entry.path())?;
            }
        }
        self.copy.restore(keep)
    }

    /// Cargo in the copy.
    pub fn cargo(&self) -> Command {
        let mut cargo = workspace::cargo(&self.copy.root);
        // Under nextest ourselves, its variables describe that run and must not steer this one.
        let nested = env::var_os("NEXTEST_RUN_ID").is_some();
        for (name, _) in env::vars_os() {
            let text = name.to_string_lossy();
            if text.starts_with("CARGO_MUTANTS_") || nested && text.starts_with("NEXTEST") {
                cargo.env_remove(name);
            }
        }
        step::without_test_overrides(&mut cargo)
            .env("CARGO_TARGET_DIR", self.copy.target())
            .env("CARGO_BUILD_BUILD_DIR", self.copy.target())
            .env("TMPDIR", self.scratch.path())
            // The copy may lie inside the user's repository, which no test's `git` may find.
            .env("GIT_CEILING_DIRECTORIES", &self.copy.home)
            // Saves every snapshot test a run of `cargo metadata`.
            .env("INSTA_WORKSPACE_ROOT", &self.copy.root)
            .envs([
                ("RUST_BACKTRACE", "0"),
                ("CARGO_TERM_COLOR", "never"),
                ("NEXTEST_DOUBLE_SPAWN", "0"),
                // Otherwise a package without tests would catch every mutant.
                ("NEXTEST_NO_TESTS", "pass"),
                ("NEXTEST_RETRIES", "0"),
                ("NEXTEST_FINAL_STATUS_LEVEL", "fail"),
            ]);
        cargo
    }

    /// The limits for tests that take `suite_time` together.
    pub fn rules(&self, suite_time: Duration) -> Rules {
        Rules {
            limits: self.options.limits,
            least_time: self
                .config
                .minimum_test_timeout
                .map(Duration::from_secs_f64),
            multiplier: self.config.timeout_multiplier,
            suite_time,
        }
    }

    pub fn caps_lints(&self) -> bool {
        (self.options.cap_lints.or(self.config.cap_lints)).unwrap_or(true)
    }

    /// For a build of one package `alone`, without the features that only other members have:
    /// Cargo would refuse those.
    pub fn feature_flags(&self, alone: Option<&Package>) -> Vec<String> {
        let (options, config) = (self.options, &self.config);
        let switches = [
            (
                "--all-features",
                options.all_features || config.all_features,
            ),
            (
                "--no-default-features",
                options.no_default_features || config.no_default_features,
            ),
        ];
        let is_foreign = |feature: &str| {
            let has_it = |package: &Package| package.takes_feature(feature);
            alone.is_some_and(|it| !has_it(it)) && self.workspace.packages.iter().any(has_it)
        };
        let features = (options.features.iter().chain(&config.features))
            .flat_map(|list| list.split([',', ' ']))
            .filter(|feature| !feature.is_empty() && !is_foreign(feature));
        let switches = switches
            .into_iter()
            .filter(|(_, on)| *on)
            .map(|(flag, _)| flag.to_owned());
        switches
            .chain(features.map(|name| format!("--features={name}")))
            .collect()
    }

    /// Splits `chosen` by the tests that judge them: the configured ones, or else their own
    /// package's.
    pub fn scopes(&self, list: &[Mutant], chosen: &[usize]) -> Vec<Scope> {
        let flag = |package: &Package| format!("--package={}", package.spec());
        let members = self.workspace.packages.iter();
        let named = members
            .clone()
            .filter(|package| self.config.test_package.contains(&package.name));
        let mut scopes = if self.config.test_workspace {
            vec![Scope {
                packages: vec!["--workspace".into()],
                features: self.feature_flags(None),
                mutants: chosen.into(),
            }]
        } else if !self.config.test_package.is_empty() {
            vec![Scope {
                packages: named.map(flag).collect(),
                features: self.feature_flags(None),
                mutants: chosen.into(),
            }]
        } else {
            let mut members: Vec<_> = members.collect();
            // Dependents first, so that no package is built again once its own mutants are done.
            members.sort_by_cached_key(|package| {
                std::cmp::Reverse(self.with_dependencies([*package]).len())
            });
            let own = |package: &Package| {
                chosen
                    .iter()
                    .copied()
                    .filter(|&i| list[i].package == package.name)
                    .collect()
            };
            members
                .into_iter()
                .map(|package| Scope {
                    packages: vec![flag(package)],
                    features: self.feature_flags(Some(package)),
                    mutants: own(package),
                })
                .collect()
        };
        scopes.retain(|scope| !scope.mutants.is_empty());
        scopes
    }

    /// The members whose code runs inside the compiler or a build script.
    pub fn build_time_packages(&self) -> BTreeSet<&str> {
        let members = &self.workspace.packages;
        let macros = members.iter().filter(|package| package.is_proc_macro());
        let tools = members
            .iter()
            .flat_map(|package| self.dependencies(package, Some("build")));
        self.with_dependencies(macros.chain(tools))
    }

    /// The members that use `name`, at any remove and be it only in their tests, and itself.
    pub fn with_dependents(&self, name: &str) -> BTreeSet<&str> {
        let members = self.workspace.packages.iter();
        let mut pending: Vec<_> = members.clone().filter(|it| it.name == name).collect();
        let mut found = BTreeSet::new();
        while let Some(package) = pending.pop() {
            if found.insert(&*package.name) {
                pending.extend(members.clone().filter(|it| it.depends_on(package)));
            }
        }
        found
    }

    /// The member in whose directory a file of the copy lies.
    pub fn package_of(&self, file: &Path) -> Option<&str> {
        let file = self
            .workspace
            .root
            .join(file.strip_prefix(&self.copy.root).ok()?);
        let around = self.workspace.packages.iter();
        let around = around.filter(|package| file.starts_with(package.dir()));
        Some(&around.max_by_key(|package| package.dir())?.name)
    }

    fn with_dependencies<'s>(
        &'s self,
        packages: impl IntoIterator<Item = &'s Package>,
    ) -> BTreeSet<&'s str> {
        let mut pending: Vec<_> = packages.into_iter().collect();
        let mut found = BTreeSet::new();
        while let Some(package) = pending.pop() {
            if found.insert(&*package.name) {
                pending.extend(self.dependencies(package, None));
            }
        }
        found
    }

    fn dependencies<'s>(
        &'s self,
        of: &'s Package,
        kind: Option<&'s str>,
    ) -> impl Iterator<Item = &'s Package> {
        let wanted = of
            .dependencies
            .iter()
            .filter(move |dependency| dependency.kind.as_deref() == kind);
        wanted.filter_map(|dependency| {
            self.workspace
                .packages
                .iter()
                .find(|package| dependency.path.as_deref() == Some(package.dir()))
        })
    }
}

/// Also removes the directory of an earlier run that was killed.
fn fresh_scratch(copy: &TreeCopy) -> Result<TempDir, Error> {
    let link = copy.home.join("tmp");
    if let Ok(old) = fs::read_link(&link)
        && old
            .file_name()
            .is_some_and(|name| name.to_string_lossy().starts_with(SCRATCH_PREFIX))
    {
        let _ = fs::remove_dir_all(old);
    }
    files::remove(&link)?;
    let scratch = TempDir::with_prefix(SCRATCH_PREFIX).at(env::temp_dir())?;
    symlink(scratch.path(), &link).at(&link)?;
    Ok(scratch)
}
