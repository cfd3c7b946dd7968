//! gcc and clang: which of them a program is, what flags it takes, and what counts its lines.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Purpose;
use crate::backend::cmake::paths;
use crate::{Error, step};

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Family {
    Gcc,
    Clang,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Compiler {
    pub path: PathBuf,
    pub family: Family,
    pub major: u32,
}

impl Compiler {
    /// `None` for a program that is neither, such as nvcc.
    pub fn at(path: &Path) -> Option<Self> {
        let macros =
            step::run(Command::new(path).args(["-E", "-dM", "-x", "c", "/dev/null"])).ok()?;
        let number = |name| {
            macros
                .lines()
                .find_map(|it| it.strip_prefix(name)?.trim().parse().ok())
        };
        let (family, major) = match number("#define __clang_major__ ") {
            Some(major) => (Family::Clang, major),
            None => (Family::Gcc, number("#define __GNUC__ ")?),
        };
        let path = path.into();
        Some(Self {
            path,
            family,
            major,
        })
    }

    /// What follows the project's own flags in every compile.
    ///
    /// Warnings are off, since a mutant that only sets off `-Werror` would pass for unviable.
    pub fn flags(&self) -> Vec<&'static str> {
        let mut flags = vec![
            "-O0",
            "-g0",
            "-w",
            "-Wno-narrowing",
            "-Wno-fatal-errors",
            "-fno-lto",
            "-fdiagnostics-color=never",
        ];
        flags.extend(match self.family {
            Family::Gcc => &["-fmax-errors=0", "-fno-diagnostics-show-caret"][..],
            Family::Clang => &[
                "-ferror-limit=0",
                "-fno-caret-diagnostics",
                "-fbracket-depth=2048",
                "-Qunused-arguments",
            ],
        });
        flags.extend(
            (self.family == Family::Gcc && self.major >= 11)
                .then_some("-fdiagnostics-column-unit=byte"),
        );
        // Otherwise the verdict on a deleted assignment rests on what happens to be on the stack.
        flags.extend(
            (self.family == Family::Clang || self.major >= 12)
                .then_some("-ftrivial-auto-var-init=pattern"),
        );
        flags
    }

    /// The flags that the purpose adds. A program finds `profile` even if its variables are cleared.
    pub fn instrumentation(&self, purpose: Purpose, profile: &Path) -> Vec<String> {
        let profile = format!("-fprofile-instr-generate={}", profile.display());
        let flags: &[&str] = match (purpose, self.family) {
            (Purpose::Lines, Family::Gcc) => &["--coverage", "-fprofile-update=atomic"],
            (Purpose::Lines, Family::Clang) if self.major >= 12 => {
                &[&profile, "-fcoverage-mapping", "-fprofile-update=atomic"]
            }
            (Purpose::Lines, Family::Clang) => &[&profile, "-fcoverage-mapping"],
            (Purpose::Mutants, _) => &[],
            (Purpose::Sanitizer, _) => &["-fsanitize=address"],
        };
        flags.iter().map(|&it| it.into()).collect()
    }

    /// The program of this name and of the compiler's own version: `gcov`, `llvm-cov` or `llvm-profdata`.
    pub fn tool(&self, name: &str) -> Result<PathBuf, Error> {
        let own = step::run(Command::new(&self.path).arg(format!("-print-prog-name={name}")));
        let real = self.path.canonicalize().unwrap_or_default();
        let beside = real.file_name().and_then(|it| it.to_str()).map(|it| {
            it.replace("gcc", name)
                .replace("g++", name)
                .replace("c++", name)
        });
        let candidates = [
            own.unwrap_or_default().trim().to_owned(),
            real.with_file_name(beside.filter(|it| it.contains(name)).unwrap_or(name.into()))
                .display()
                .to_string(),
            format!("{name}-{}", self.major),
            name.into(),
        ];
        let mut found = candidates.iter().filter_map(|it| paths::program(it));
        found.find(|it| self.fits(it)).ok_or_else(|| {
            let (major, compiler) = (self.major, self.path.display());
            Error::CannotRun(format!(
                "{name} {major} is missing, and no other version can count the lines of {compiler}"
            ))
        })
    }

    fn fits(&self, tool: &Path) -> bool {
        // Before LLVM 17, llvm-profdata gives its version only under a subcommand.
        let asks: [&[&str]; 2] = [&["--version"], &["merge", "--version"]];
        let about = asks
            .iter()
            .find_map(|it| step::run(Command::new(tool).args(*it)).ok());
        let major = format!("{}.", self.major);
        about.is_some_and(|it| it.split_whitespace().any(|word| word.starts_with(&major)))
    }
}
