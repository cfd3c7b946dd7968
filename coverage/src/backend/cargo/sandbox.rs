//! The copy of the workspace in which mutants are tried, and Cargo set up to run in it.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use cargo_metadata::DependencyKind;

use super::cargo_test::{CargoConfig, TargetRunner, programs, write_script};
use super::manifest;
use super::mutants_toml::MutantsToml;
use super::test_arguments::TestArguments;
use super::workspace::{self, Package, Workspace};
use crate::engine::copy::tree::TreeCopy;
use crate::engine::out_dir;
use crate::engine::turns::Turns;
use crate::model::{Mutant, MutationOptions, Options, TestTool};
use crate::{Error, files, step};

/// A wrapper of rustc. A flag in `RUSTFLAGS` would also reach the builds that tests start.
pub(crate) const CAP_LINTS: &str = "cap-lints";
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

/// What one mutation run is about.
pub(crate) struct Request<'a> {
    pub options: &'a Options,
    pub units: &'a [String],
    pub test_arguments: &'a TestArguments,
    /// How long each test took that passed while the lines were measured.
    pub passed: Option<&'a HashMap<String, Duration>>,
    /// If there is one, only the mutants on its added lines are listed.
    pub diff: Option<&'a super::changes::Selected>,
    /// Paths from the workspace root that the copy must hold.
    pub wanted: &'a [PathBuf],
}

pub(crate) struct Sandbox<'a> {
    pub request: Request<'a>,
    pub options: &'a MutationOptions,
    pub config: MutantsToml,
    /// The user's, not the copy.
    pub workspace: &'a Workspace,
    pub copy: TreeCopy,
    pub turns: Turns,
    pub cargo_config: CargoConfig,
    /// What stands between nextest and the test programs that have no harness.
    pub programs: Option<TargetRunner>,
}

/// Cargo's flags for the tests that judge some mutants.
pub(crate) struct TestScope {
    pub packages: Vec<String>,
    pub features: Vec<String>,
}

impl<'a> Sandbox<'a> {
    pub fn open(
        workspace: &'a Workspace,
        config: MutantsToml,
        turns: Turns,
        request: Request<'a>,
    ) -> Result<Self, Error> {
        let options = request.options;
        let scripts = workspace.build_scripts();
        let scripts = scripts.filter_map(|script| workspace.relative(script));
        let copy = TreeCopy::claim(
            &out_dir::work_dir(&options.out)?,
            scripts.collect(),
            |dir| {
                let mut contents = config.contents(workspace, request.wanted, &options.out)?;
                manifest::relocate(&mut contents, dir);
                Ok(contents)
            },
        )?;
        let mut sandbox = Self {
            turns,
            cargo_config: CargoConfig::of(&copy.root)?,
            programs: None,
            options: &options.mutation,
            request,
            config,
            workspace,
            copy,
        };
        let wrapper = sandbox.copy.home.join(CAP_LINTS);
        write_script(&wrapper, &[], CAP_LINTS_SCRIPT)?;
        sandbox.programs = sandbox.program_runner("programs", &sandbox.cargo_config.runner)?;
        Ok(sandbox)
    }

    /// A runner for the programs without a harness, if there are any, which goes on to `next`.
    pub fn program_runner(
        &self,
        name: &str,
        next: &[String],
    ) -> Result<Option<TargetRunner>, Error> {
        let (dir, judges) = (
            self.copy.home.join(name),
            self.test_tool() == TestTool::Cargo,
        );
        programs::runner(self.workspace, &self.cargo_config, &dir, next, judges)
    }

    pub fn test_tool(&self) -> TestTool {
        (self.options.test_tool.or(self.config.test_tool)).unwrap_or_default()
    }

    /// Every Rust file of the copied workspace.
    pub fn sources(&self) -> Vec<PathBuf> {
        files::rust_files(&self.copy.root, &self.copy.target())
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
            .env("TMPDIR", self.copy.scratch.path())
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
            ]);
        cargo
    }

    pub fn caps_lints(&self) -> bool {
        (self.options.cap_lints.or(self.config.cap_lints)).unwrap_or(true)
    }

    /// For a build of one package `alone`, without the features that only other members have:
    /// Cargo would refuse those.
    pub fn feature_flags(&self, alone: Option<&Package>) -> Vec<String> {
        let (options, config) = (&self.request.options.features, &self.config);
        let switches = [
            ("--all-features", options.all || config.all_features),
            (
                "--no-default-features",
                options.no_default || config.no_default_features,
            ),
        ];
        let is_foreign = |feature: &str| {
            let has_it = |package: &Package| package.takes_feature(feature);
            alone.is_some_and(|it| !has_it(it)) && self.workspace.packages.iter().any(has_it)
        };
        let features = (options.lists.iter().chain(&config.features))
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
    pub fn scopes(&self, list: &[Mutant], chosen: &[usize]) -> Vec<(TestScope, Vec<usize>)> {
        let flag = |package: &Package| format!("--package={}", package.spec());
        let scope = |packages, alone| TestScope {
            packages,
            features: self.feature_flags(alone),
        };
        let mut members = Vec::from_iter(&self.workspace.packages);
        if self.config.test_workspace == Some(true) {
            return vec![(scope(vec!["--workspace".into()], None), chosen.into())];
        }
        if !self.config.test_package.is_empty() {
            members.retain(|it| self.config.test_package.contains(&it.name));
            return vec![(
                scope(members.into_iter().map(flag).collect(), None),
                chosen.into(),
            )];
        }
        // Dependents first, so that no package is built again once its own mutants are done.
        members.sort_by_cached_key(|it| Reverse(self.with_dependencies([*it]).len()));
        let alone = |package| {
            let scope = scope(vec![flag(package)], Some(package));
            let own = chosen
                .iter()
                .filter(|&&it| list[it].package == package.name);
            (scope, own.copied().collect())
        };
        members.into_iter().map(alone).collect()
    }

    /// The tests that may judge a mutant of this run's units.
    pub fn scopes_of_the_units(&self) -> Vec<TestScope> {
        let mut scopes = Vec::from_iter(self.scopes(&[], &[]).into_iter().map(|it| it.0));
        // Only if each package is judged by its own tests can there be more than one.
        if scopes.len() > 1 {
            let flags = self
                .request
                .units
                .iter()
                .map(|it| format!("--package={it}@"));
            scopes.retain(|scope| flags.clone().any(|it| scope.packages[0].starts_with(&it)));
        }
        scopes
    }

    /// The members whose code runs inside the compiler or a build script.
    pub fn build_time_packages(&self) -> BTreeSet<&str> {
        let members = &self.workspace.packages;
        let macros = members.iter().filter(|package| package.is_proc_macro());
        let tools = members
            .iter()
            .flat_map(|package| self.dependencies(package, DependencyKind::Build));
        self.with_dependencies(macros.chain(tools))
    }

    /// The members that use `name`, directly or not and even if only in their tests, and `name` itself.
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

    /// These members, and those that their libraries use.
    pub fn with_dependencies<'s>(
        &'s self,
        packages: impl IntoIterator<Item = &'s Package>,
    ) -> BTreeSet<&'s str> {
        let mut pending: Vec<_> = packages.into_iter().collect();
        let mut found = BTreeSet::new();
        while let Some(package) = pending.pop() {
            if found.insert(&*package.name) {
                pending.extend(self.dependencies(package, DependencyKind::Normal));
            }
        }
        found
    }

    fn dependencies<'s>(
        &'s self,
        of: &'s Package,
        kind: DependencyKind,
    ) -> impl Iterator<Item = &'s Package> {
        let wanted = of.dependencies.iter().filter(move |it| it.kind == kind);
        let members = || self.workspace.packages.iter();
        let dirs = wanted.flat_map(|it| &it.path);
        dirs.filter_map(move |dir| members().find(|package| dir == package.dir()))
    }
}

/// What to tell a user whose build or test fails in the copy alone.
pub(crate) fn copy_advice(left_out: &[String]) -> String {
    const NAMED: usize = 10;
    let missing = match left_out.split_at(left_out.len().min(NAMED)) {
        ([], _) => String::new(),
        (named, []) => format!(" It also lacks {}.", named.join(", ")),
        (named, _) => format!(" It also lacks {} and more.", named.join(", ")),
    };
    format!(
        "The copy holds nothing from outside the workspace's repository, and no Git history.{missing} \
         List the paths that are needed in `copy = [...]` under [workspace.metadata.ginproof]; for \
         the history, set `copy_vcs = true` in mutants.toml."
    )
}
