//! One instrumented build of the tests, and one run of them.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;

use super::{Tools, nextest};
use crate::backend::cargo::cargo_test::{CargoConfig, programs};
use crate::backend::cargo::tools::{Found, Tool};
use crate::backend::cargo::workspace::{Package, Target, Workspace, cargo};
use crate::error::{At, Error};
use crate::model::{Status, Test};
use crate::{files, step};

/// nextest's exit status when tests fail.
const TESTS_FAILED: i32 = 100;

/// The build directory and the environment in which Cargo instruments the workspace's crates.
pub(super) struct Build<'a> {
    pub workspace: &'a Workspace,
    pub dir: &'a Path,
    pub cargo_args: &'a [String],
    pub cargo_config: CargoConfig,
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

/// The `compiler-artifact` message of Cargo.
#[derive(Deserialize)]
struct Artifact {
    package_id: String,
    target: Target,
    features: Vec<String>,
    filenames: Vec<PathBuf>,
    executable: Option<PathBuf>,
}

impl<'a> Build<'a> {
    pub fn prepare(
        workspace: &'a Workspace,
        dir: &'a Path,
        cargo_args: &'a [String],
        tools: &Tools,
    ) -> Result<Self, Error> {
        let mut command = tools.cargo_llvm_cov.command(Tool::CargoLlvmCov);
        // Without these it would look for rustup's component, and offer to install it.
        command
            .env("LLVM_COV", &tools.cov.path)
            .env("LLVM_PROFDATA", &tools.profdata.path);
        command
            .current_dir(&workspace.root)
            .env("CARGO_TARGET_DIR", dir);
        let assignments =
            shell_words::split(&step::run(command.arg("show-env"))?).map_err(|error| {
                Error::CannotRun(format!("cannot read `cargo llvm-cov show-env`: {error}"))
            })?;
        let pairs = assignments
            .iter()
            .filter_map(|assignment| assignment.split_once('='));
        let env = pairs
            .map(|(name, value)| (name.into(), value.into()))
            .collect();
        Ok(Self {
            workspace,
            dir,
            cargo_args,
            cargo_config: CargoConfig::of(&workspace.root)?,
            env,
        })
    }

    /// The counts of `macros` go to `profiles`.
    pub fn compile(&self, macros: &[&Package], profiles: &Path) -> Result<Artifacts, Error> {
        let mut command = self.instrumented(cargo(&self.workspace.root));
        if !macros.is_empty() {
            // A macro runs only while its users are compiled, so they all have to be.
            let mut clean = self.instrumented(cargo(&self.workspace.root));
            let names = macros.iter().map(|it| format!("--package={}", it.name));
            step::run(clean.args(["clean", "--quiet"]).args(names))?;
            write_counts_to(&mut command, profiles);
        }
        command.args([
            "test",
            "--no-run",
            "--quiet",
            "--message-format=json-render-diagnostics",
        ]);
        let messages = step::run(command.args(self.cargo_args))
            .map_err(|error| Error::CannotRun(format!("the tests do not build: {error}")))?;
        let mut artifacts = Artifacts::default();
        for artifact in messages
            .lines()
            .filter_map(|line| serde_json::from_str::<Artifact>(line).ok())
        {
            let Some(package) = self
                .workspace
                .packages
                .iter()
                .find(|it| it.id == artifact.package_id)
            else {
                continue;
            };
            artifacts
                .features
                .entry(package.name.clone())
                .or_default()
                .extend(artifact.features);
            artifacts.objects.extend(artifact.executable);
            let loadable = artifact
                .filenames
                .into_iter()
                .filter(|file| file.extension() == Some(std::env::consts::DLL_EXTENSION.as_ref()));
            if artifact.target.is("cdylib") || artifact.target.is("dylib") {
                artifacts.objects.extend(loadable);
            } else if macros.iter().any(|it| it.id == package.id) {
                artifacts.macros.extend(loadable);
            }
        }
        Ok(artifacts)
    }

    /// Runs each test once. Their counts go to `profiles`.
    pub fn test(&self, nextest: &Found, profiles: &Path) -> Result<Vec<Test>, Error> {
        let (settings, junit) = (self.dir.join("nextest.toml"), self.dir.join("junit.xml"));
        files::remove(&junit)?;
        let (config, dir) = (&self.cargo_config, self.dir.join("programs"));
        let runner = programs::runner(self.workspace, config, &dir, &config.runner, true)?;
        files::write_atomic(&settings, &self.nextest_settings(&junit))?;
        let command = |verb: &str| {
            let mut command = self.instrumented(nextest.command(Tool::Nextest));
            command.args([
                verb,
                "--cargo-quiet",
                "--profile=ginproof",
                "--tool-config-file",
            ]);
            command
                .arg(format!("ginproof:{}", settings.display()))
                .args(self.cargo_args);
            runner.iter().for_each(|it| it.attach(&mut command));
            step::without_test_overrides(&mut command).env("RUST_BACKTRACE", "0");
            command
        };

        let mut tests = nextest::listed(&step::run(command("list").arg("--message-format=json"))?)?;
        if tests
            .iter()
            .all(|test| matches!(test.status, Status::NotRun(_)))
        {
            return Ok(tests);
        }

        let mut run = command("run");
        // A retry would hide a flaky test.
        run.args([
            "--no-fail-fast",
            "--retries=0",
            "--failure-output=never",
            "--status-level=none",
        ]);
        write_counts_to(&mut run, profiles);
        let output = step::attempt(&mut run)?;
        if !matches!(output.status.code(), Some(0 | TESTS_FAILED)) {
            return Err(step::failed(&run, &output));
        }
        nextest::record(&mut tests, &files::read_text(&junit).at(&junit)?)?;
        let explained = tests
            .iter()
            .any(|test| matches!(test.status, Status::Failed(_)));
        if !output.status.success() && !explained {
            return Err(step::failed(&run, &output));
        }
        Ok(tests)
    }

    pub fn instrumented(&self, mut command: Command) -> Command {
        command
            .current_dir(&self.workspace.root)
            .envs(self.env.iter().cloned());
        command
            .env("CARGO_TARGET_DIR", self.dir)
            .env("CARGO_BUILD_BUILD_DIR", self.dir);
        // A cold build is a third cheaper without the bookkeeping.
        command.env("CARGO_INCREMENTAL", "0");
        // A build script is no test, and runs only when the build is cold.
        command.env("LLVM_PROFILE_FILE", "/dev/null");
        command
    }

    /// These rank below the workspace's own nextest settings.
    fn nextest_settings(&self, junit: &Path) -> String {
        // A JSON string is a TOML string too.
        let quoted = |path: &Path| serde_json::Value::from(path.to_string_lossy());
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
