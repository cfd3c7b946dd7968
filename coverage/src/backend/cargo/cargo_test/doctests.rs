//! Doctests. rustdoc builds each one, runs it and deletes it, so our runner keeps a copy.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::{CargoConfig, write_script};
use crate::backend::cargo::workspace::Workspace;
use crate::model::Status;
use crate::{Error, files};

/// Follows a package's name where nextest would name a test binary.
pub(crate) const BINARY: &str = "::(doc)";

/// A wrapper of rustdoc. `cargo test --doc` ignores `doctest = false`, unlike `cargo test`.
const RUSTDOC: &str = r#"
[[ " $* " == *" --test "* ]] || exec "${rustdoc[@]}" "$@"
[[ " ${packages[*]} " == *" $CARGO_PKG_NAME "* ]] || exit 0
echo "${heading[0]}$CARGO_PKG_NAME"
RUSTDOC=${rustdoc[0]} exec "${rustdoc[@]}" "$@" "${flags[@]}"
"#;
const HEADING: &str = "ginproof: the doctests of ";

/// From the edition of 2024, rustdoc builds one program for many doctests. That program starts
/// whatever the variable names, once for each of them, and so this script is entered again.
const KEEP: &str = r#"
if (($# > 0)); then
    kept=$(mktemp "$dir/program.XXXXXXXX") && cp -p "$1" "$kept" || exit
    export GINPROOF_DOCTEST=$kept
    if grep -qF RUSTDOC_DOCTEST_BIN_PATH "$kept"; then
        RUSTDOC_DOCTEST_BIN_PATH=$0 exec "${next[@]}" "$1"
    fi
else
    next=()
fi
kept=$GINPROOF_DOCTEST
unset GINPROOF_DOCTEST
"#;

/// rustdoc counts a `should_panic` doctest that times out as passed, so a timeout leaves a file.
const RUN: &str = r#"
started=$SECONDS
timeout --kill-after 1 "$timeout_seconds" "${next[@]}" "${1:-$kept}"
status=$?
((SECONDS - started < timeout_seconds)) || touch "$dir/timed-out"
exit $status
"#;

/// Records the command. It then fails, because only then does rustdoc show the record's name.
const RECORD: &str = r#"
record=$(mktemp "$dir/record.XXXXXXXX")
{ printf '%s\0' "$PWD" 1 "$kept"; env -0; printf '\0'; } >"$record"
echo "recorded as ${record##*/}" >&2
exit 1
"#;

/// What becomes of each doctest.
#[derive(Clone, Copy)]
pub(crate) enum Action {
    /// It runs as it does under `cargo test`.
    Run,
    /// It runs for a limited time, and its program is kept.
    RunAndKeep,
    /// Its program is kept, with its command in the format that the woven engine has for tests.
    Record,
}

/// Makes `cargo` a `cargo test --doc` that has `dir` for its files and gives rustdoc these `flags`.
pub(crate) fn prepare(
    cargo: &mut Command,
    workspace: &Workspace,
    config: &CargoConfig,
    dir: &Path,
    action: Action,
    flags: &[String],
) -> Result<(), Error> {
    files::remove(dir)?;
    let mut flags = flags.to_vec();
    let script = match action {
        Action::Run => None,
        Action::RunAndKeep => Some(RUN),
        Action::Record => Some(RECORD),
    };
    if let Some(script) = script {
        let lists = [("next", &*config.runner)];
        (config.write_runner(dir, &lists, &[KEEP, script].concat())?).attach(cargo);
        // The standard library's debug information is nine tenths of each program.
        flags.push("-Cstrip=debuginfo".into());
    }
    let tested = workspace.packages.iter().filter(|it| it.has_doctests());
    let packages = Vec::from_iter(tested.map(|it| it.name.clone()));
    let lists = [
        ("rustdoc", std::slice::from_ref(&config.rustdoc)),
        ("packages", &packages),
        ("heading", &[HEADING.into()]),
        ("flags", &flags),
    ];
    let rustdoc = dir.join("rustdoc");
    write_script(&rustdoc, &lists, RUSTDOC)?;
    cargo.env("RUSTDOC", rustdoc);
    // Either would change the form of the report.
    cargo
        .env("CARGO_TERM_QUIET", "false")
        .env_remove("RUST_TEST_NOCAPTURE");
    cargo.args(["test", "--doc", "--no-fail-fast"]);
    Ok(())
}

/// The programs that were kept in `dir`. Before Rust 1.89, Cargo gives doctests no runner.
pub(crate) fn programs(dir: &Path) -> Vec<PathBuf> {
    named(dir, "program")
}

/// The commands that were recorded in `dir`.
pub(crate) fn records(dir: &Path) -> Vec<PathBuf> {
    named(dir, "record")
}

/// Whether a doctest that ran in `dir` timed out.
pub(crate) fn one_timed_out(dir: &Path) -> bool {
    dir.join("timed-out").exists()
}

fn named(dir: &Path, stem: &str) -> Vec<PathBuf> {
    let mut found = files::walk(dir, &|_| false);
    found.retain(|file| file.file_stem() == Some(stem.as_ref()));
    found
}

/// Whether `cargo test` with these flags, which select packages, would look for doctests.
pub(crate) fn are_selected(workspace: &Workspace, flags: &[String]) -> bool {
    let selects = |flag: &str| flags.iter().any(|it| it == flag);
    let mut packages = workspace.packages.iter();
    packages.any(|package| {
        (selects("--workspace") || selects(&format!("--package={}", package.spec())))
            && package.has_doctests()
    })
}

/// One doctest, as rustdoc reported it.
#[derive(Debug, PartialEq)]
pub(crate) struct Doctest {
    pub package: String,
    /// `src/lib.rs - area (line 3)`
    pub name: String,
    pub status: Status,
    /// False for one that is only compiled.
    pub runs: bool,
}

impl Doctest {
    /// `BINARY-ID TEST`, as for every other test.
    pub fn full_name(&self) -> String {
        format!("{}{BINARY} {}", self.package, self.name)
    }

    /// The file in `dir` that holds its command, after [`Action::Record`].
    pub fn record(&self, dir: &Path) -> Option<PathBuf> {
        let Status::Failed(output) = &self.status else {
            return None;
        };
        let mut lines = output.lines();
        Some(dir.join(lines.find_map(|line| line.strip_prefix("recorded as "))?))
    }
}

/// Whether the test with this full name is a doctest.
pub(crate) fn is_doctest(name: &str) -> bool {
    (name.split_once(' ')).is_some_and(|(binary, _)| binary.ends_with(BINARY))
}

/// The doctests in the standard output of a [`prepare`]d command, sorted. Stable rustdoc has no
/// other form of report.
pub(crate) fn parse(stdout: &str) -> Vec<Doctest> {
    let reports = stdout.split(HEADING).skip(1);
    let mut tests: Vec<_> = reports.flat_map(of_one_package).collect();
    tests.sort_by_cached_key(Doctest::full_name);
    tests
}

fn of_one_package(report: &str) -> impl Iterator<Item = Doctest> {
    let mut lines = report.lines();
    let package = lines.next().unwrap_or_default();
    let mut in_results = false;
    lines.filter_map(move |line| {
        // What a failed test printed comes after the results and a blank line.
        if line.starts_with("running ") || line.is_empty() {
            in_results = !line.is_empty();
        }
        let result = line.strip_prefix("test ").filter(|_| in_results)?;
        let (title, result) = result.rsplit_once(" ... ")?;
        let (name, kind) = title.split_at(title.rfind(')')? + 1);
        Some(Doctest {
            package: package.into(),
            name: name.into(),
            status: match result {
                "ok" => Status::Passed,
                _ if result.starts_with("ignored") => Status::NotRun("ignored".into()),
                _ => Status::Failed(output_of(report, name)),
            },
            runs: !kind.starts_with(" - compile"),
        })
    })
}

fn output_of(report: &str, name: &str) -> String {
    let heading = format!("\n---- {name} stdout ----\n");
    let rest = report.split_once(&heading).map_or("", |(_, rest)| rest);
    let own = (rest.lines()).take_while(|line| !line.starts_with("---- ") && *line != "failures:");
    own.collect::<Vec<_>>().join("\n").trim().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_a_doctest_prints_is_no_result() {
        let report = format!(
            "{HEADING}p\n\nrunning 3 tests\ntest a.rs - f (line 9) - compile ... ok\n\
             test a.rs - f (line 1) ... FAILED\ntest a.rs - (line 5) ... ignored, slow\n\n\
             failures:\n\n---- a.rs - f (line 1) stdout ----\ntest b.rs - g (line 2) ... ok\n\n\
             failures:\n    a.rs - f (line 1)\n"
        );
        let tests = parse(&report).into_iter();
        let found: Vec<_> = tests
            .map(|it| (it.full_name(), it.status, it.runs))
            .collect();
        let failed = Status::Failed("test b.rs - g (line 2) ... ok".into());
        let ignored = Status::NotRun("ignored".into());
        let expected = [
            ("p::(doc) a.rs - (line 5)".into(), ignored, true),
            ("p::(doc) a.rs - f (line 1)".into(), failed, true),
            ("p::(doc) a.rs - f (line 9)".into(), Status::Passed, false),
        ];
        assert_eq!(found, expected);
    }
}
