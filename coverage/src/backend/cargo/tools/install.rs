//! Installs a tool for this user alone, with the first installer that has it.

use std::fs;
use std::os::unix::fs::symlink;
use std::path::Path;
use std::process::Command;

use super::find::{CARGO_LLVM_COV_VERSION, NEXTEST_VERSION, cache_dir, on_path};
use super::find::{InstalledTool, Tool, Toolchain};
use crate::error::{At, Error};
use crate::model::CARGO_MUTANTS_VERSION;
use crate::{files, step};

#[derive(Clone, Copy, PartialEq)]
enum Installer {
    Rustup,
    CondaForge,
    CratesIo,
}

impl Installer {
    /// Those with prebuilt programs come first, since a build takes minutes.
    fn of(tool: Tool) -> &'static [Self] {
        match tool {
            Tool::Nextest | Tool::CargoLlvmCov => &[Self::CondaForge, Self::CratesIo],
            Tool::CargoMutants => &[Self::CratesIo],
            Tool::LlvmCov | Tool::LlvmProfdata => &[Self::Rustup, Self::CondaForge],
        }
    }

    /// Its name in messages, and its program.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::Rustup => ("rustup", "rustup"),
            Self::CondaForge => ("conda-forge", "micromamba"),
            Self::CratesIo => ("crates.io (a build of a few minutes)", "cargo"),
        }
    }

    fn run(
        self,
        program: &Path,
        toolchain: &Toolchain,
        tool: Tool,
        cache: &Path,
    ) -> Result<(), Error> {
        let command = |dir: &Path, args: &[&str]| {
            let mut command = Command::new(program);
            command.current_dir(dir).args(args);
            command
        };
        if self == Self::Rustup {
            let mut rustup = command(&toolchain.dir, &["component", "add", "llvm-tools"]);
            return step::run(&mut rustup).map(drop);
        }
        let (package, version) = match tool {
            Tool::Nextest => (tool.name(), NEXTEST_VERSION),
            Tool::CargoLlvmCov => (tool.name(), CARGO_LLVM_COV_VERSION),
            Tool::CargoMutants => (tool.name(), CARGO_MUTANTS_VERSION),
            Tool::LlvmCov | Tool::LlvmProfdata => ("llvm-tools", &*toolchain.llvm_major),
        };
        let prefix = cache.join(format!("{package}-{version}"));
        // An interrupted install may have left something.
        files::remove(&prefix)?;
        if self == Self::CondaForge {
            let mut micromamba = command(cache, &["create", "--yes", "--override-channels"]);
            micromamba.args(["-c", "conda-forge", "-p"]).arg(&prefix);
            step::run(micromamba.arg(format!("{package}={version}")))?;
        } else {
            let build = |flags: &[&str]| {
                let mut cargo = command(cache, &["install", &format!("{package}@{version}")]);
                cargo.args(flags).arg("--root").arg(&prefix);
                step::run(cargo.env_remove("CARGO_TARGET_DIR"))
            };
            // A mirror may lack a release that the tool's lock file names.
            build(&["--locked"]).or_else(|locked| build(&[]).map_err(|_| locked))?;
        }

        // The links come last, so that only a whole install is ever on the search path.
        let bin = cache.join("bin");
        fs::create_dir_all(&bin).at(&bin)?;
        let (tools, suffix) = match tool {
            Tool::LlvmCov | Tool::LlvmProfdata => (
                vec![Tool::LlvmCov, Tool::LlvmProfdata],
                format!("-{version}"),
            ),
            _ => (vec![tool], String::new()),
        };
        for name in tools.into_iter().map(Tool::name) {
            let link = bin.join(format!("{name}{suffix}"));
            files::remove(&link)?;
            symlink(prefix.join("bin").join(name), &link).at(&link)?;
        }
        Ok(())
    }
}

/// Finds `tool`, and installs its required version first if no copy has it. `progress` is told of
/// each attempt. The error says why each one failed.
pub fn install(
    toolchain: &Toolchain,
    tool: Tool,
    progress: &dyn Fn(String),
) -> Result<InstalledTool, Vec<String>> {
    if let Ok(found) = toolchain.find(tool) {
        return Ok(found);
    }
    let no_home = "there is no home directory to install into: set XDG_CACHE_HOME";
    let cache = cache_dir().ok_or(vec![no_home.into()])?;
    let _lock = files::lock(&cache, progress).map_err(|error| vec![error.to_string()])?;
    if let Ok(found) = toolchain.find(tool) {
        return Ok(found); // The run that held the lock installed it.
    }
    let mut failures = Vec::new();
    for installer in Installer::of(tool) {
        let (name, program) = installer.names();
        let attempt = match on_path(program).first() {
            Some(program) => {
                progress(format!("installing {} from {name}", tool.name()));
                let installed = installer.run(program, toolchain, tool, &cache);
                installed.and_then(|()| toolchain.find(tool))
            }
            None => Err(Error::CannotRun(format!("{program} is not on PATH"))),
        };
        match attempt {
            Ok(found) => return Ok(found),
            Err(error) => failures.push(format!("from {name}: {error}")),
        }
    }
    Err(failures)
}
