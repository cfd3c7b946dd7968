//! Installs a tool for this user alone, from the first source that has it.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Found, Tool, Toolchain, cache_dir, on_path};
use crate::error::{At, Error};
use crate::model::CARGO_MUTANTS_VERSION;
use crate::{files, step};

pub(super) const NEXTEST: &str = "0.9.132";
pub(super) const CARGO_LLVM_COV: &str = "0.8.5";

const LLVM_TOOLS: [Tool; 2] = [Tool::LlvmCov, Tool::LlvmProfdata];

#[derive(Clone, Copy)]
enum Source {
    Rustup,
    CondaForge,
    Debian,
    CratesIo,
}

impl Source {
    /// Prebuilt sources come first, since a build takes minutes.
    fn of(tool: Tool) -> &'static [Self] {
        match tool {
            Tool::Nextest | Tool::CargoLlvmCov => &[Self::CondaForge, Self::CratesIo],
            Tool::CargoMutants => &[Self::CratesIo],
            Tool::LlvmCov | Tool::LlvmProfdata => &[Self::Rustup, Self::CondaForge, Self::Debian],
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Rustup => "rustup",
            Self::CondaForge => "conda-forge",
            Self::Debian => "Debian's packages",
            Self::CratesIo => "crates.io (a build of a few minutes)",
        }
    }

    fn client(self) -> &'static str {
        match self {
            Self::Rustup => "rustup",
            Self::CondaForge => "micromamba",
            Self::Debian => "apt-get",
            Self::CratesIo => "cargo",
        }
    }
}

/// Finds `tool`, after installing its pinned release if no copy fits. `say` hears of each attempt.
pub fn install(toolchain: &Toolchain, tool: Tool, say: &dyn Fn(String)) -> Result<Found, Error> {
    if let Ok(found) = toolchain.find(tool) {
        return Ok(found);
    }
    let cache = cache_dir().ok_or_else(|| {
        Error::CannotRun("there is no home directory to install into: set XDG_CACHE_HOME".into())
    })?;
    let _lock = files::lock(&cache, say)?;
    if let Ok(found) = toolchain.find(tool) {
        return Ok(found); // The run that held the lock installed it.
    }
    let job = Job {
        toolchain,
        tool,
        cache,
    };
    let mut failures = format!("cannot install {}", tool.name());
    for &source in Source::of(tool) {
        let attempt = match on_path(source.client()).first() {
            Some(client) => {
                say(format!("installing {} from {}", tool.name(), source.name()));
                job.fetch(source, client)
                    .and_then(|()| toolchain.find(tool))
            }
            None => Err(Error::CannotRun(format!(
                "{} is not on PATH",
                source.client()
            ))),
        };
        match attempt {
            Ok(found) => return Ok(found),
            Err(error) => failures += &format!("\n\nfrom {}: {error}", source.name()),
        }
    }
    Err(Error::CannotRun(failures))
}

struct Job<'a> {
    toolchain: &'a Toolchain,
    tool: Tool,
    cache: PathBuf,
}

impl Job<'_> {
    fn fetch(&self, source: Source, client: &Path) -> Result<(), Error> {
        let client = || {
            let mut command = Command::new(client);
            command.current_dir(&self.cache);
            command
        };
        match source {
            Source::Rustup => self.rustup(client()),
            Source::CondaForge => self.conda_forge(client()),
            Source::Debian => self.debian(client),
            Source::CratesIo => self.crates_io(client),
        }
    }

    fn rustup(&self, mut rustup: Command) -> Result<(), Error> {
        rustup.current_dir(&self.toolchain.dir);
        step::run(rustup.args(["component", "add", "llvm-tools"])).map(drop)
    }

    fn conda_forge(&self, mut micromamba: Command) -> Result<(), Error> {
        let (package, version) = self.package();
        let prefix = self.fresh_prefix()?;
        micromamba.args([
            "create",
            "--yes",
            "--override-channels",
            "-c",
            "conda-forge",
            "-p",
        ]);
        step::run(micromamba.arg(&prefix).arg(format!("{package}={version}")))?;
        self.publish(&prefix.join("bin"), &[])
    }

    fn crates_io(&self, cargo: impl Fn() -> Command) -> Result<(), Error> {
        let (package, version) = self.package();
        let prefix = self.fresh_prefix()?;
        let build = |flags: &[&str]| {
            let mut cargo = cargo();
            cargo
                .args(["install", &format!("{package}@{version}")])
                .args(flags);
            step::run(
                cargo
                    .arg("--root")
                    .arg(&prefix)
                    .env_remove("CARGO_TARGET_DIR"),
            )
        };
        // A mirror may lack a release that the tool's lock file names.
        build(&["--locked"]).or_else(|locked| build(&[]).map_err(|_| locked))?;
        self.publish(&prefix.join("bin"), &[])
    }

    /// Unpacks the packages in the cache, which needs no root and leaves the system as it is.
    fn debian(&self, apt: impl Fn() -> Command) -> Result<(), Error> {
        let prefix = self.fresh_prefix()?;
        let state = prefix.join("apt");
        let (lists, archives) = (state.join("lists"), state.join("archives"));
        for dir in [&lists, &archives] {
            fs::create_dir_all(dir.join("partial")).at(dir)?;
        }
        let apt = |args: &[&str]| {
            let mut apt = apt();
            apt.args(["-qy", "-oDebug::NoLocking=1"]);
            apt.arg(format!("-oDir::State::Lists={}", lists.display()));
            apt.arg(format!("-oDir::Cache={}", state.display()));
            step::run(apt.args(args))
        };
        let package = format!("llvm-{}", self.toolchain.llvm_major);
        apt(&["update"])?;
        apt(&[
            "install",
            "--download-only",
            "--reinstall",
            "--no-install-recommends",
            &package,
        ])?;
        for file in entries(&archives).filter(|file| file.is_file() && !file.ends_with("lock")) {
            step::run(Command::new("dpkg-deb").arg("-x").arg(file).arg(&prefix))?;
        }
        files::remove(&state)?;
        let lib = prefix.join("usr/lib");
        self.publish(
            &lib.join(package).join("bin"),
            &entries(&lib).collect::<Vec<_>>(),
        )
    }

    fn package(&self) -> (&str, &str) {
        match self.tool {
            Tool::Nextest => (self.tool.name(), NEXTEST),
            Tool::CargoLlvmCov => (self.tool.name(), CARGO_LLVM_COV),
            Tool::CargoMutants => (self.tool.name(), CARGO_MUTANTS_VERSION),
            Tool::LlvmCov | Tool::LlvmProfdata => ("llvm-tools", &self.toolchain.llvm_major),
        }
    }

    /// A path for this package, cleared of what an interrupted install left.
    fn fresh_prefix(&self) -> Result<PathBuf, Error> {
        let (package, version) = self.package();
        let prefix = self.cache.join(format!("{package}-{version}"));
        files::remove(&prefix).map(|()| prefix)
    }

    /// Puts a launcher for each program on the search path, as the last step of an install.
    fn publish(&self, from: &Path, libraries: &[PathBuf]) -> Result<(), Error> {
        let bin = self.cache.join("bin");
        fs::create_dir_all(&bin).at(&bin)?;
        let (tools, suffix) = match LLVM_TOOLS.contains(&self.tool) {
            true => (
                LLVM_TOOLS.to_vec(),
                format!("-{}", self.toolchain.llvm_major),
            ),
            false => (vec![self.tool], String::new()),
        };
        for tool in tools {
            let launcher = bin.join(format!("{}{suffix}", tool.name()));
            let script = launcher_script(&from.join(tool.name()), libraries);
            files::write_atomic(&launcher, &script)?;
            fs::set_permissions(&launcher, fs::Permissions::from_mode(0o755)).at(&launcher)?;
        }
        Ok(())
    }
}

fn launcher_script(program: &Path, libraries: &[PathBuf]) -> String {
    let mut script = "#!/bin/sh\n".to_owned();
    if !libraries.is_empty() {
        let dirs: Vec<_> = libraries.iter().map(|dir| dir.to_string_lossy()).collect();
        script += &format!(
            "export LD_LIBRARY_PATH={}\n",
            shell_words::quote(&dirs.join(":"))
        );
    }
    script
        + &format!(
            "exec {} \"$@\"\n",
            shell_words::quote(&program.to_string_lossy())
        )
}

fn entries(dir: &Path) -> impl Iterator<Item = PathBuf> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    entries.map(|entry| entry.path())
}
