//! Finds a copy of each tool that has the required version.

use std::ffi::OsString;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt};

use crate::Error;
use crate::model::CARGO_MUTANTS_VERSION;

pub(super) const NEXTEST_VERSION: &str = "0.9.132";
pub(super) const CARGO_LLVM_COV_VERSION: &str = "0.8.5";

/// A program that the gate needs and a Rust toolchain does not bring.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Nextest,
    /// Instruments the workspace's crates.
    CargoLlvmCov,
    CargoMutants,
    /// Turns counts into lines.
    LlvmCov,
    /// Joins the counts of many processes.
    LlvmProfdata,
}

#[derive(Clone, Debug)]
pub struct InstalledTool {
    pub path: PathBuf,
    pub version: String,
    tool: Tool,
}

/// The versions of a tool that the gate accepts.
#[derive(Clone, Debug, PartialEq)]
enum RequiredVersion {
    AtLeast(&'static str),
    Exactly(&'static str),
    /// The profile format changes from one major version of LLVM to the next.
    Llvm(String),
}

impl RequiredVersion {
    fn accepts(&self, version: &str) -> bool {
        let numbers = |version: &str| -> Vec<u64> {
            let parts = version.split(['.', '-']);
            parts.map_while(|part| part.parse().ok()).collect()
        };
        match self {
            Self::AtLeast(oldest) => numbers(version) >= numbers(oldest),
            Self::Exactly(exact) => version == *exact,
            Self::Llvm(major) => version.split('.').next() == Some(major),
        }
    }
}

impl fmt::Display for RequiredVersion {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::AtLeast(oldest) => write!(f, "{oldest} or later"),
            Self::Exactly(exact) => f.write_str(exact),
            Self::Llvm(major) => write!(f, "{major} (rustc's LLVM)"),
        }
    }
}

impl Tool {
    pub const ALL: &[Self] = &[
        Self::Nextest,
        Self::CargoLlvmCov,
        Self::CargoMutants,
        Self::LlvmCov,
        Self::LlvmProfdata,
    ];

    pub fn name(self) -> &'static str {
        match self {
            Self::Nextest => "cargo-nextest",
            Self::CargoLlvmCov => "cargo-llvm-cov",
            Self::CargoMutants => "cargo-mutants",
            Self::LlvmCov => "llvm-cov",
            Self::LlvmProfdata => "llvm-profdata",
        }
    }

    fn command(self, path: &Path) -> Command {
        let mut command = Command::new(path);
        command.args(self.name().strip_prefix("cargo-"));
        command
    }

    /// The version that the program at `path` reports, if it runs at all.
    fn version_at(self, path: &Path) -> Option<String> {
        let text = stdout_of(self.command(path).arg("--version"))?;
        let mut words = text.split_whitespace();
        let version = words.find(|word| word.starts_with(|c: char| c.is_ascii_digit()))?;
        // rustup's LLVM says 22.1.2-rust-1.95.0-stable.
        version.split("-rust").next().map(Into::into)
    }
}

impl InstalledTool {
    pub(crate) fn command(&self) -> Command {
        let mut command = self.tool.command(&self.path);
        command.env("PATH", search_path());
        command
    }
}

/// The Rust toolchain that is in force in a directory, which decides what tools fit.
#[derive(Clone, Debug)]
pub struct Toolchain {
    pub(super) dir: PathBuf,
    release: String,
    pub(super) llvm_major: String,
    /// Where rustup puts its `llvm-tools` component.
    llvm_tools: PathBuf,
}

impl Toolchain {
    /// Asks the `rustc` that Cargo would run in `dir`.
    pub fn of(dir: &Path) -> Result<Self, Error> {
        if !dir.is_dir() {
            let why = format!("{} is not a directory", dir.display());
            return Err(Error::BadInput(why));
        }
        let ask = || {
            let about = stdout_of(rustc(dir).arg("-vV"))?;
            let field = |name| about.lines().find_map(|line| line.strip_prefix(name));
            let sysroot = stdout_of(rustc(dir).args(["--print", "sysroot"]))?;
            let hosts = Path::new(sysroot.trim_end()).join("lib/rustlib");
            Some(Self {
                dir: dir.to_owned(),
                release: field("release: ")?.to_owned(),
                llvm_major: field("LLVM version: ")?.split('.').next()?.to_owned(),
                llvm_tools: hosts.join(field("host: ")?).join("bin"),
            })
        };
        ask().ok_or_else(|| Error::CannotRun("`rustc -vV` does not run: install Rust".into()))
    }

    pub fn release(&self) -> &str {
        &self.release
    }

    /// The first copy of `tool` that has the required version. The error says what was found in its place.
    pub fn find(&self, tool: Tool) -> Result<InstalledTool, Error> {
        let required = self.required(tool);
        let mut instead = String::new();
        let candidates = self.candidates(tool).into_iter();
        for path in candidates.filter(|path| path.is_file()) {
            match tool.version_at(&path) {
                Some(version) if required.accepts(&version) => {
                    return Ok(InstalledTool {
                        path,
                        version,
                        tool,
                    });
                }
                Some(version) => instead = format!(" ({} is {version})", path.display()),
                None => instead = format!(" ({} does not run)", path.display()),
            }
        }
        Err(Error::CannotRun(format!(
            "{} {required} is missing{instead}: run `ginproof doctor --install`",
            tool.name()
        )))
    }

    fn required(&self, tool: Tool) -> RequiredVersion {
        match tool {
            Tool::Nextest => RequiredVersion::AtLeast(NEXTEST_VERSION),
            Tool::CargoLlvmCov => RequiredVersion::AtLeast(CARGO_LLVM_COV_VERSION),
            Tool::CargoMutants => RequiredVersion::Exactly(CARGO_MUTANTS_VERSION),
            Tool::LlvmCov | Tool::LlvmProfdata => RequiredVersion::Llvm(self.llvm_major.clone()),
        }
    }

    fn candidates(&self, tool: Tool) -> Vec<PathBuf> {
        let name = tool.name();
        let mut paths = Vec::new();
        if let RequiredVersion::Llvm(major) = self.required(tool) {
            // LLVM_COV and LLVM_PROFDATA, as cargo-llvm-cov reads them.
            paths.extend(env::var_os(name.to_uppercase().replace('-', "_")).map(PathBuf::from));
            paths.push(self.llvm_tools.join(name));
            paths.extend(on_path(&format!("{name}-{major}")));
        }
        paths.extend(on_path(name));
        paths
    }
}

/// The per-user directory that `install` fills: `ginproof/tools` in the XDG cache.
pub(super) fn cache_dir() -> Option<PathBuf> {
    let cache = user_dir("XDG_CACHE_HOME", ".cache")?;
    Some(cache.join("ginproof/tools"))
}

/// `PATH` for children: the installed tools, the user's own `PATH`, then Cargo's `bin`.
///
/// Cargo looks for a subcommand in its own `bin` first unless that is on `PATH`, so listing it
/// last lets a tool that we installed win over another version.
pub(crate) fn search_path() -> OsString {
    let inherited = env::var_os("PATH").unwrap_or_default();
    let dirs = (cache_dir().map(|cache| cache.join("bin")).into_iter())
        .chain(env::split_paths(&inherited))
        .chain(user_dir("CARGO_HOME", ".cargo").map(|cargo| cargo.join("bin")));
    env::join_paths(dirs).unwrap_or_else(|_| inherited.clone())
}

/// Every file called `name` among the installed tools, on `PATH` and in Cargo's `bin`, in order.
pub fn on_path(name: &str) -> Vec<PathBuf> {
    let mut files = Vec::from_iter(env::split_paths(&search_path()).map(|dir| dir.join(name)));
    files.retain(|file| file.is_absolute() && file.is_file());
    files
}

/// The compiler that Cargo would run in `dir`.
pub(crate) fn rustc(dir: &Path) -> Command {
    let mut command = Command::new(env::var_os("RUSTC").unwrap_or_else(|| "rustc".into()));
    command.current_dir(dir);
    command
}

fn user_dir(variable: &str, in_home: &str) -> Option<PathBuf> {
    let chosen = env::var_os(variable).map(PathBuf::from);
    let chosen = chosen.filter(|dir| dir.is_absolute());
    chosen.or_else(|| Some(env::home_dir()?.join(in_home)))
}

/// What a short command prints, if it succeeds.
fn stdout_of(command: &mut Command) -> Option<String> {
    let output = crate::process::run(command).ok()?;
    let text = String::from_utf8_lossy(&output.stdout).into_owned();
    output.status.success().then_some(text)
}

#[cfg(test)]
mod tests {
    use super::RequiredVersion;

    #[test]
    fn versions_compare_as_numbers() {
        let nextest = RequiredVersion::AtLeast("0.9.132");
        assert!(nextest.accepts("0.9.132") && nextest.accepts("0.10.0"));
        assert!(!nextest.accepts("0.9.99"));
        assert!(!RequiredVersion::Exactly("27.1.0").accepts("27.2.0"));
    }

    #[test]
    fn llvm_must_have_the_compilers_major_version() {
        let llvm = RequiredVersion::Llvm("22".into());
        assert!(llvm.accepts("22.1.2-rust-1.95.0-stable"));
        assert!(!llvm.accepts("2.2.0") && !llvm.accepts("23.0.0"));
    }
}
