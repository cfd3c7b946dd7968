//! One instrumented build of the tests, and one run of them.

use std::collections::{BTreeSet, HashMap};
use std::env::consts::DLL_EXTENSION;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::Tests;
use crate::backend::cargo::cargo_test::{CargoConfig, programs};
use crate::backend::cargo::messages::Messages;
use crate::backend::cargo::nextest::results::{self, TESTS_FAILED};
use crate::backend::cargo::tools::{InstalledTool, Tool, Toolchain};
use crate::backend::cargo::workspace::{Package, Workspace, cargo};
use crate::model::{Status, Test};
use crate::{Error, files, step};

pub(super) struct Tools {
    nextest: InstalledTool,
    cargo_llvm_cov: InstalledTool,
    pub profdata: InstalledTool,
    pub cov: InstalledTool,
}

impl Tools {
    pub fn find(root: &Path) -> Result<Self, Error> {
        let toolchain = Toolchain::of(root)?;
        Ok(Self {
            nextest: toolchain.find(Tool::Nextest)?,
            cargo_llvm_cov: toolchain.find(Tool::CargoLlvmCov)?,
            profdata: toolchain.find(Tool::LlvmProfdata)?,
            cov: toolchain.find(Tool::LlvmCov)?,
        })
    }
}

/// The build directory and the environment in which Cargo instruments the workspace's crates.
pub(super) struct Build<'a> {
    pub workspace: &'a Workspace,
    pub dir: &'a Path,
    pub tests: Tests<'a>,
    pub cargo_config: CargoConfig,
    nextest: &'a InstalledTool,
    env: Vec<(String, String)>,
}

/// What a build produced from the current source. Leftovers of earlier builds are not among it.
#[derive(Default)]
pub(super) struct Artifacts {
    /// Executables and loadable libraries.
    pub objects: Vec<PathBuf>,
    /// The libraries of the procedural macros that are measured.
    pub macros: Vec<PathBuf>,
    /// By package name.
    pub features: HashMap<String, BTreeSet<String>>,
}

impl<'a> Build<'a> {
    pub fn prepare(
        workspace: &'a Workspace,
        dir: &'a Path,
        tests: Tests<'a>,
        tools: &'a Tools,
    ) -> Result<Self, Error> {
        let mut command = tools.cargo_llvm_cov.command();
        // Without these it would look for rustup's component, and offer to install it.
        command.env("LLVM_COV", &tools.cov.path);
        command.env("LLVM_PROFDATA", &tools.profdata.path);
        command.arg("show-env").current_dir(&workspace.root);
        let words = shell_words::split(&step::run(command.env("CARGO_TARGET_DIR", dir))?);
        let words = words.map_err(|error| {
            Error::CannotRun(format!("cannot read `cargo llvm-cov show-env`: {error}"))
        })?;
        let pairs = words.iter().filter_map(|word| word.split_once('='));
        Ok(Self {
            workspace,
            dir,
            tests,
            cargo_config: CargoConfig::of(&workspace.root)?,
            nextest: &tools.nextest,
            env: Vec::from_iter(pairs.map(|(name, value)| (name.into(), value.into()))),
        })
    }

    /// Builds the tests. The counts of `macros` go to `profiles`.
    pub fn compile(&self, macros: &[&Package], profiles: &Path) -> Result<Artifacts, Error> {
        let mut command = self.instrumented(cargo(&self.workspace.root));
        if !macros.is_empty() {
            // A macro runs only while its users are compiled, so they all have to be.
            let mut clean = self.instrumented(cargo(&self.workspace.root));
            let names = macros.iter().map(|it| format!("--package={}", it.name));
            let release = self.tests.cargo_args.iter().find(|it| *it == "--release");
            step::run(clean.args(["clean", "--quiet"]).args(release).args(names))?;
            write_counts_to(&mut command, profiles);
        }
        command.args(["test", "--no-run", "--quiet"]);
        command.arg("--message-format=json-render-diagnostics");
        let output = step::attempt(command.args(self.tests.cargo_args))?;
        if !output.status.success() {
            let error = step::failed(&command, &output);
            return Err(Error::CannotRun(format!("the tests do not build: {error}")));
        }
        let mut artifacts = Artifacts::default();
        for artifact in Messages::of(&output).artifacts {
            let mut members = self.workspace.packages.iter();
            let Some(package) = members.find(|it| it.id == artifact.package_id.repr) else {
                continue;
            };
            let features = artifacts.features.entry(package.name.clone());
            features.or_default().extend(artifact.features);
            (artifacts.objects).extend(artifact.executable.map(PathBuf::from));
            let files = artifact.filenames.into_iter();
            let loadable = files.filter(|file| file.extension() == Some(DLL_EXTENSION));
            let loadable = loadable.map(PathBuf::from);
            if artifact.target.is_cdylib() || artifact.target.is_dylib() {
                artifacts.objects.extend(loadable);
            } else if macros.iter().any(|it| it.id == package.id) {
                artifacts.macros.extend(loadable);
            }
        }
        Ok(artifacts)
    }

    /// Runs each test once. Their counts go to `profiles`.
    pub fn test(&self, profiles: &Path) -> Result<Vec<Test>, Error> {
        let (settings, junit) = (self.dir.join("nextest.toml"), self.dir.join("junit.xml"));
        files::remove(&junit)?;
        let (config, dir) = (&self.cargo_config, self.dir.join("programs"));
        let runner = programs::runner(self.workspace, config, &dir, &config.runner, true)?;
        files::write_atomic(&settings, &self.nextest_settings(&junit))?;
        let command = |verb: &str, flags: &[&str]| {
            let mut command = self.instrumented(self.nextest.command());
            command.args([verb, "--cargo-quiet", "--profile=ginproof"]);
            command.arg(format!(
                "--tool-config-file=ginproof:{}",
                settings.display()
            ));
            command.args(self.tests.cargo_args).args(flags);
            command.arg("--").args(&self.tests.arguments.selection);
            runner.iter().for_each(|it| it.attach(&mut command));
            step::without_test_overrides(&mut command).env("RUST_BACKTRACE", "0");
            command
        };

        let mut tests = results::listed(&step::run(&mut command(
            "list",
            &["--message-format=json"],
        ))?)?;
        if (tests.iter()).all(|test| matches!(test.status, Status::NotRun(_))) {
            return Ok(tests);
        }

        // A retry would hide a flaky test.
        let mut flags = vec!["--no-fail-fast", "--retries=0"];
        flags.extend(["--failure-output=never", "--status-level=none"]);
        let threads = self.tests.arguments.threads_flag();
        flags.extend(threads.as_deref());
        let mut run = command("run", &flags);
        write_counts_to(&mut run, profiles);
        let output = step::attempt(&mut run)?;
        if !matches!(output.status.code(), Some(0 | TESTS_FAILED)) {
            return Err(step::failed(&run, &output));
        }
        results::record(&mut tests, results::read_junit(&junit)?);
        let is_failure = |test: &Test| matches!(test.status, Status::Failed(_));
        if !output.status.success() && !tests.iter().any(is_failure) {
            return Err(step::failed(&run, &output));
        }
        Ok(tests)
    }

    pub fn instrumented(&self, mut command: Command) -> Command {
        command.current_dir(&self.workspace.root);
        command.envs(self.env.iter().cloned());
        command.envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, self.dir)));
        // A cold build is a third cheaper when it is not incremental.
        command.env("CARGO_INCREMENTAL", "0");
        // A build script is no test, and runs only when the build is cold.
        command.env("LLVM_PROFILE_FILE", "/dev/null");
        command
    }

    /// These rank below the workspace's own nextest settings.
    fn nextest_settings(&self, junit: &Path) -> String {
        let quoted = |path: &Path| toml::Value::from(&*path.to_string_lossy());
        format!(
            "store.dir = {}\n\
             profile.default.slow-timeout = {{ period = \"60s\", terminate-after = 5 }}\n\
             profile.ginproof.junit = {{ path = {}, store-failure-output = true }}\n",
            quoted(&self.dir.join("nextest")),
            quoted(junit)
        )
    }
}

/// Processes add their counts to a pool of files, so the disk doesn't fill with one each.
pub(super) fn write_counts_to(command: &mut Command, dir: &Path) {
    command.env("LLVM_PROFILE_FILE", dir.join("%4m.profraw"));
}
