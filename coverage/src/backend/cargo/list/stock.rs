//! The mutants that cargo-mutants lists.

use std::process::Command;

use crate::backend::cargo::sandbox::Sandbox;
use crate::model::Mutant;
use crate::{Error, step};

/// Those that the user's filters leave.
pub(super) fn mutants(sandbox: &Sandbox) -> Result<Vec<Mutant>, Error> {
    parse(sandbox, &mut cargo_mutants(sandbox)?)
}

/// What `command`, which is cargo-mutants, lists.
pub(super) fn parse(sandbox: &Sandbox, command: &mut Command) -> Result<Vec<Mutant>, Error> {
    let json = listing(sandbox, command.arg("--json"))?;
    if json.trim().is_empty() {
        return Ok(Vec::new());
    }
    serde_json::from_str(&json)
        .map_err(|error| Error::CannotRun(format!("cannot read the list of mutants: {error}")))
}

/// `cargo mutants` with the user's filters.
fn cargo_mutants(sandbox: &Sandbox) -> Result<Command, Error> {
    let (request, options) = (&sandbox.request, sandbox.options);
    let selection = &request.options.selection;
    let mut command = configured(sandbox, &sandbox.config.table)?;
    for (flag, values) in [
        ("package", request.units),
        ("file", &selection.files),
        ("exclude", &selection.exclude_files),
        ("re", &options.examine_re),
        ("exclude-re", &options.exclude_re),
    ] {
        command.args(values.iter().map(|value| format!("--{flag}={value}")));
    }
    if let Some(diff) = request.diff {
        command
            .arg("--in-diff")
            .arg(sandbox.copy.write("change.diff", &diff.text)?);
    }
    Ok(command)
}

pub(super) fn configured(sandbox: &Sandbox, config: &toml::Table) -> Result<Command, Error> {
    let mut command = sandbox.cargo();
    command.args(["mutants", "--colors=never", "--no-shuffle", "--config"]);
    command.arg(sandbox.copy.write("mutants.toml", &config.to_string())?);
    Ok(command)
}

pub(super) fn listing(sandbox: &Sandbox, command: &mut Command) -> Result<String, Error> {
    let output = step::attempt(command.arg("--list"))?;
    let stderr = String::from_utf8_lossy(&output.stderr);
    let stderr = stderr
        .trim()
        .trim_start_matches("Error: ")
        .trim_start_matches("ERROR ");
    match output.status.code() {
        Some(0) => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        Some(1) if stderr.starts_with("failed to ") => {
            Err(sandbox.broken_build(&["--workspace".into()], &stderr))
        }
        Some(1 | 5 | 6) => {
            let ours = sandbox.copy.home.join("mutants.toml");
            let theirs = sandbox.config.path.as_ref().unwrap_or(&ours);
            Err(Error::BadInput(stderr.replace(
                &*ours.to_string_lossy(),
                &theirs.to_string_lossy(),
            )))
        }
        _ => Err(step::failed(command, &output)),
    }
}
