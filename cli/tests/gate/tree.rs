//! A throw-away Cargo workspace, and runs of `ginproof` in it.

use std::fs;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

pub use crate::command::Run;
use crate::command::{GINPROOF, text};

/// Two functions, of which the test checks the first.
pub const DOUBLE: &str = "pub fn double(x: u32) -> u32 {\n    x * 2\n}\n";
pub const UNTESTED: &str = "pub fn answer() -> u32 {\n    42\n}\n";
pub const TEST: &str = "#[test]\nfn doubles() {\n    assert_eq!(double(3), 6);\n}\n";

pub const REPORTS: [&str; 8] = [
    "ginproof.sarif",
    "results.json",
    "report.html",
    "summary.md",
    "junit.xml",
    "lcov.info",
    "mutation.json",
    "mutants.out",
];

pub const NOT_RUN: &str = "function-not-run";

/// A function with one mutant.
pub const YES: &str = "pub fn yes() -> bool { true }\n";

pub struct Tree {
    pub root: PathBuf,
    _dir: TempDir,
}

impl Tree {
    pub fn empty() -> Self {
        let dir = TempDir::new().unwrap();
        // Every test thus also shows that such a path does no harm.
        let root = dir.path().canonicalize().unwrap().join("my trée");
        fs::create_dir(&root).unwrap();
        Self { root, _dir: dir }
    }

    /// One package, `tiny`, whose library is `parts` joined.
    pub fn package(parts: &[&str]) -> Self {
        let tree = Self::empty();
        tree.configure("").library(parts);
        tree
    }

    /// Sets the body of `[workspace.metadata.ginproof]` of a [`Tree::package`].
    pub fn configure(&self, table: &str) -> &Self {
        let heading = match table {
            "" => "[workspace]",
            _ => "[workspace.metadata.ginproof]",
        };
        self.manifest(".", "tiny", &format!("{heading}\n{table}\n"))
    }

    /// Writes the manifest of the package `name` in `dir`, which ends with `more`.
    pub fn manifest(&self, dir: &str, name: &str, more: &str) -> &Self {
        let package = format!("name = \"{name}\"\nversion = \"0.1.0\"\nedition = \"2021\"");
        let path = format!("{dir}/Cargo.toml");
        self.write(&path, format!("[package]\n{package}\n{more}"))
    }

    /// Writes a package in `dir`, whose library is `parts` joined.
    pub fn member(&self, dir: &str, name: &str, more: &str, parts: &[&str]) -> &Self {
        self.write(&format!("{dir}/src/lib.rs"), parts.concat());
        self.manifest(dir, name, more)
    }

    pub fn library(&self, parts: &[&str]) -> &Self {
        self.write("src/lib.rs", parts.concat())
    }

    pub fn write(&self, path: &str, text: impl AsRef<[u8]>) -> &Self {
        let path = self.root.join(path);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
        self
    }

    pub fn read(&self, path: &str) -> String {
        fs::read_to_string(self.root.join(path)).unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// The reports that lie in `dir`.
    pub fn reports_in(&self, dir: &str) -> Vec<&'static str> {
        let is_there = |name: &&str| self.root.join(dir).join(name).exists();
        REPORTS.into_iter().filter(is_there).collect()
    }

    /// `program` in this tree, without the settings of whatever runs these tests.
    pub fn program(&self, program: &str) -> Command {
        let outer = "NEXTEST GITHUB_ GIT_ OMPI_ PMI MV2_ SLURM_ CARGO_TARGET_DIR CARGO_BUILD_ \
                     CMAKE_ RUSTFLAGS RUSTC_W CARGO_LLVM_COV __CARGO_LLVM_COV";
        let mut command = Command::new(program);
        for (name, _) in std::env::vars_os() {
            let text = name.to_string_lossy();
            if outer.split(' ').any(|prefix| text.starts_with(prefix)) {
                command.env_remove(name);
            }
        }
        command.current_dir(&self.root);
        command.env("CARGO_PROFILE_DEV_DEBUG", "false");
        command.env("GIT_CONFIG_GLOBAL", "/dev/null");
        command
    }

    /// `ginproof` with the shell words of `args`.
    pub fn command(&self, args: &str) -> Command {
        let mut command = self.program(GINPROOF);
        command.args(shell_words::split(args).unwrap());
        command
    }

    /// Holds `command` to the permissions of files. For any user but root the calls fail, and
    /// aren't needed.
    pub fn without_roots_rights(command: &mut Command) -> &mut Command {
        const CAP_DAC_OVERRIDE_AND_READ_SEARCH: [libc::c_ulong; 2] = [1, 2];
        // SAFETY: it makes only plain system calls.
        unsafe {
            command.pre_exec(|| {
                for capability in CAP_DAC_OVERRIDE_AND_READ_SEARCH {
                    libc::prctl(libc::PR_CAPBSET_DROP, capability);
                }
                Ok(())
            })
        }
    }

    pub fn text(&self, args: &str) -> Run {
        Run::of(&mut self.command(args))
    }

    pub fn json(&self, args: &str) -> Run {
        Run::of(self.command(args).arg("--json"))
    }

    /// Runs the replay command of a finding: ours for its JSON, or else Cargo's.
    pub fn replay(&self, finding: &Value) -> Run {
        let line = text(&finding["replay"]);
        match line.strip_prefix("ginproof ") {
            Some(args) => self.json(args),
            None => Run::of(self.program("sh").args(["-c", line])),
        }
    }

    /// Makes a repository whose branch `old` has all that is here now.
    pub fn commit_as_old(&self) -> &Self {
        for step in ["init -q -b new", "add .", "commit -qm old", "branch old"] {
            self.git(step);
        }
        self
    }

    /// Replaces the first `old` in a file.
    pub fn edit(&self, path: &str, old: &str, new: &str) -> &Self {
        let text = self.read(path);
        assert!(text.contains(old), "no {old:?} in {path}");
        self.write(path, text.replacen(old, new, 1))
    }

    /// The changes of the mutants that survived the last run.
    pub fn survivors(&self) -> Vec<String> {
        let names = self.read("target/ginproof/mutants.out/missed.txt");
        let changes = names.lines().map(|name| name.split_once(": ").unwrap().1);
        changes.map(Into::into).collect()
    }

    pub fn git(&self, args: &str) -> String {
        let mut git = self.program("git");
        git.args("-c user.name=test -c user.email=test@example.invalid".split(' '));
        Run::of(git.args(args.split(' '))).exits(0).stdout
    }
}
