//! The commands that build and test the copy, alike for both engines.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use super::cargo_test::doctests::{self, Action};
use super::sandbox::{CAP_LINTS, Sandbox, TestScope};
use super::workspace;
use crate::model::TestTool;
use crate::{Error, step};

/// With one of these, `cargo test` runs no doctest.
const TARGET_FLAGS: [&str; 10] = [
    "--lib",
    "--bin",
    "--bins",
    "--test",
    "--tests",
    "--bench",
    "--benches",
    "--example",
    "--examples",
    "--all-targets",
];
/// The flags that mean the same to nextest and to `cargo test --doc`, and whether they take a value.
const BUILD_FLAGS: [(&str, bool); 12] = [
    ("--features", true),
    ("-F", true),
    ("--config", true),
    ("--target", true),
    ("-Z", true),
    ("--all-features", false),
    ("--no-default-features", false),
    ("--release", false),
    ("-r", false),
    ("--locked", false),
    ("--frozen", false),
    ("--offline", false),
];

impl Sandbox<'_> {
    /// `cargo nextest run` on the packages that cargo-mutants would build for `scope`.
    pub fn nextest(&self, scope: &TestScope) -> Command {
        let mut cargo = self.cargo();
        cargo.args(["nextest", "run"]);
        self.add_build_flags(&mut cargo, scope, "--cargo-profile");

        if let Some(runner) = &self.programs {
            runner.attach(&mut cargo);
        }
        cargo
    }

    /// Whether doctests judge the mutants of `scope`, if it has any.
    pub fn doctests_judge(&self, scope: &TestScope) -> bool {
        let selects_targets = |argument: &String| {
            TARGET_FLAGS.contains(&argument.split('=').next().unwrap_or_default())
        };
        self.test_tool() == TestTool::Cargo
            && doctests::are_selected(self.workspace, &scope.packages)
            && !self.configured_arguments().any(selects_targets)
    }

    /// `cargo test --doc` in the same build as [`Self::nextest`]. rustdoc gets these `flags`.
    /// Arguments that are added to the command go to the tests, and not to Cargo.
    pub fn doctests(
        &self,
        scope: &TestScope,
        action: Action,
        flags: &[String],
    ) -> Result<Command, Error> {
        let (mut cargo, dir) = (self.cargo(), self.doctest_dir());
        let (workspace, config) = (self.workspace, &self.cargo_config);
        doctests::prepare(&mut cargo, workspace, config, &dir, action, flags)?;
        self.add_build_flags(&mut cargo, scope, "--profile");
        let mut arguments = self.configured_arguments();
        while let Some(argument) = arguments.next() {
            // `--flag=VALUE`, or `-FVALUE`.
            let name = match argument.starts_with("--") {
                true => argument.split('=').next().unwrap_or_default(),
                false => argument.get(..2).unwrap_or_default(),
            };
            if let Some((_, takes_value)) = BUILD_FLAGS.iter().find(|(flag, _)| *flag == name) {
                cargo.arg(argument);
                if *takes_value && name == argument {
                    cargo.args(arguments.next());
                }
            }
        }
        cargo.args(["--message-format=json", "--"]);
        cargo.args(&self.request.test_arguments.selection);
        Ok(cargo)
    }

    pub fn doctest_dir(&self) -> PathBuf {
        self.copy.home.join("doctests")
    }

    /// Those for Cargo, and not for the test programs.
    fn configured_arguments(&self) -> impl Iterator<Item = &String> {
        let for_tests = self.config.additional_cargo_test_args.iter();
        (self.config.additional_cargo_args.iter()).chain(for_tests.take_while(|it| *it != "--"))
    }

    fn add_build_flags(&self, cargo: &mut Command, scope: &TestScope, profile_flag: &str) {
        cargo.args(&scope.packages).args(&scope.features);
        let profile = self.config.profile.iter();
        cargo.args(profile.map(|name| format!("{profile_flag}={name}")));
        if self.caps_lints() {
            let wrapper = self.copy.home.join(CAP_LINTS);
            let wrapper = toml::Value::from(&*wrapper.to_string_lossy());
            cargo.arg(format!("--config=build.rustc-workspace-wrapper={wrapper}"));
            cargo.env_remove("RUSTC_WORKSPACE_WRAPPER");
        }
    }

    /// The error for a copy that doesn't build without any mutant, for this `cause`.
    pub fn broken_build(&self, flags: &[String], cause: &dyn std::fmt::Display) -> Error {
        let (root, target) = (&self.workspace.root, self.copy.home.join("original"));
        let lock_file = root.join("Cargo.lock");
        let had_lock_file = lock_file.symlink_metadata().is_ok();
        let mut original = workspace::cargo(root);
        let targets = self.request.options.tests.lib.then_some("--lib");
        original
            .args(["check", "--tests"])
            .args(targets)
            .args(flags);
        original.envs(["CARGO_TARGET_DIR", "CARGO_BUILD_BUILD_DIR"].map(|name| (name, &target)));
        let builds = step::run(&mut original).is_ok();
        if !had_lock_file {
            let _ = fs::remove_file(lock_file);
        }
        Error::CannotRun(match builds {
            true => format!(
                "the workspace compiles, but the copy in which mutants are tried does not build. \
                 {}\n{cause}",
                crate::backend::cargo::sandbox::copy_advice(&self.copy.left_out())
            ),
            false => format!("the workspace does not build: {cause}"),
        })
    }
}
