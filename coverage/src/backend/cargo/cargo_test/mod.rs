//! What `cargo test` runs and nextest doesn't: doctests, and programs with `harness = false`.
//!
//! Both are reached through a target runner of ours: a script that Cargo or nextest starts in
//! place of each test program.

pub(crate) mod doctests;
pub(crate) mod programs;

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use super::tools;
use crate::Error;
use crate::error::At;

/// How long a test may take without a mutant.
const TIMEOUT_SECONDS: &str = "300";

/// The settings from Cargo's files and variables that our runner and our rustdoc replace.
pub(crate) struct CargoConfig {
    /// The triple that the tests are built for.
    pub target: String,
    /// The user's target runner with its arguments, or nothing.
    pub runner: Vec<String>,
    rustdoc: String,
}

impl CargoConfig {
    pub fn of(root: &Path) -> Result<Self, Error> {
        let resolve = || -> Result<_, cargo_config2::Error> {
            let config = cargo_config2::Config::load_with_cwd(root)?;
            let target = match config.build_target_for_config(None::<&str>)?.pop() {
                Some(target) => target,
                None => config.host_triple()?.to_owned().into(),
            };
            let runner = config.runner(&target)?.into_iter();
            let words = runner.flat_map(|it| [it.path.into()].into_iter().chain(it.args));
            let rustdoc = config.build.rustdoc.clone().unwrap_or("rustdoc".into());
            Ok(Self {
                runner: words.map(|it| it.to_string_lossy().into_owned()).collect(),
                rustdoc: rustdoc.to_string_lossy().into_owned(),
                target: target.triple().into(),
            })
        };
        resolve()
            .map_err(|error| Error::CannotRun(format!("cannot read Cargo's settings: {error}")))
    }

    fn runner_variable(&self) -> String {
        let triple = self.target.to_uppercase().replace(['-', '.'], "_");
        format!("CARGO_TARGET_{triple}_RUNNER")
    }

    /// Writes a runner into `dir`, which `body` finds as `$dir`.
    fn write_runner(
        &self,
        dir: &Path,
        lists: &[(&str, &[String])],
        body: &str,
    ) -> Result<TargetRunner, Error> {
        let variable = self.runner_variable();
        // A test may run Cargo itself, which must not find our runner.
        let restore = match env::var(&variable) {
            Ok(value) => format!("export {variable}={}", shell_words::quote(&value)),
            Err(_) => format!("unset {variable}"),
        };
        let place = shell_words::quote(&dir.to_string_lossy()).into_owned();
        let body = format!("{restore}\ndir={place}\ntimeout_seconds={TIMEOUT_SECONDS}{body}");
        let path = dir.join("bin").join(TargetRunner::NAME);
        write_script(&path, lists, &body)?;
        Ok(TargetRunner { path, variable })
    }
}

/// Writes a script whose `body` finds each of `lists` as an array. It is for bash, since dash drops
/// variables such as `CARGO_BIN_EXE_my-tool`.
pub(crate) fn write_script(
    path: &Path,
    lists: &[(&str, &[String])],
    body: &str,
) -> Result<(), Error> {
    let mut script = "#!/usr/bin/env bash\n".to_owned();
    for (name, words) in lists {
        script += &format!("{name}=({})\n", shell_words::join(*words));
    }
    fs::create_dir_all(path.with_file_name("")).at(path)?;
    fs::write(path, script + body).at(path)?;
    fs::set_permissions(path, fs::Permissions::from_mode(0o755)).at(path)
}

/// A target runner of ours.
pub(crate) struct TargetRunner {
    pub path: PathBuf,
    variable: String,
}

impl TargetRunner {
    const NAME: &str = "ginproof-runner";

    /// Puts it in place of the user's runner in `command`, which is Cargo or nextest.
    pub fn attach(&self, command: &mut Command) {
        // The variable is split at spaces, so it can't hold a path.
        let mut path = self.path.with_file_name("").into_os_string();
        path.push(":");
        path.push(tools::search_path());
        command.env("PATH", path).env(&self.variable, Self::NAME);
    }
}
