//! One run of another program, whose failure becomes an error that shows its stderr.

use std::fmt::Display;
use std::path::Path;
use std::process::Command;

use crate::Error;
use crate::process::{self, Output};

/// How much of a failed program's output an error shows.
const LAST_LINES: usize = 60;

/// Runs `command`, which has to succeed, and gives its standard output.
pub(crate) fn run(command: &mut Command) -> Result<String, Error> {
    let output = attempt(command)?;
    if !output.status.success() {
        return Err(failed(command, &output));
    }
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// Runs `command` to its end, whatever its exit status.
pub(crate) fn attempt(command: &mut Command) -> Result<Output, Error> {
    command.env("CARGO_TERM_COLOR", "never");
    let output = process::run(command);
    output.map_err(|error| Error::CannotRun(format!("cannot run {}: {error}", name(command))))
}

/// The error for a `command` that ended with `output`.
pub(crate) fn failed(command: &Command, output: &Output) -> Error {
    let tail = last_lines(&String::from_utf8_lossy(&output.stderr));
    let (name, status) = (name(command), output.status);
    Error::CannotRun(format!("{name} failed ({status}):\n{tail}"))
}

/// As much of a failed program's output as an error shows.
pub(crate) fn last_lines(output: &str) -> String {
    let lines: Vec<_> = output.trim_end().lines().collect();
    lines[lines.len().saturating_sub(LAST_LINES)..].join("\n")
}

/// Keeps the tests that `command` runs from inheriting what a developer sets to look at one
/// failure: a single fault in place of a sweep, or snapshots that are accepted or skipped.
pub(crate) fn without_test_overrides(command: &mut Command) -> &mut Command {
    for (name, _) in std::env::vars_os() {
        if name == "GINPROOF_FAULT" || name.as_encoded_bytes().starts_with(b"INSTA_") {
            command.env_remove(name);
        }
    }
    // These also outrank insta's own settings file.
    command.envs([("INSTA_UPDATE", "no"), ("INSTA_FORCE_PASS", "0")])
}

fn name(command: &Command) -> impl Display {
    let program = Path::new(command.get_program());
    program.file_name().unwrap_or_default().display()
}
