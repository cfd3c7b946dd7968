//! One run of the doctests, in the instrumented build.

use std::path::{Path, PathBuf};

use super::build::{Build, write_counts_to};
use super::nextest::last_lines;
use crate::backend::cargo::cargo_test::doctests::{self, Action, Doctest, Ending};
use crate::backend::cargo::workspace::cargo;
use crate::model::{Status, Test};
use crate::{Error, step};

#[derive(Default)]
pub(super) struct Doctests {
    pub tests: Vec<Test>,
    /// Their executables.
    pub programs: Vec<PathBuf>,
    /// Whether some ran whose executables could not be kept.
    pub uncounted: bool,
}

/// Their counts go to `profiles`.
pub(super) fn run(build: &Build, profiles: &Path) -> Result<Doctests, Error> {
    let workspace = build.workspace;
    if !doctests::are_selected(workspace, build.cargo_args) {
        return Ok(Doctests::default());
    }
    let mut command = build.instrumented(cargo(&workspace.root));
    let dir = build.dir.join("doctests");
    // Generic code is compiled into the doctest that uses it.
    let flags = ["-Cinstrument-coverage".into()];
    let config = &build.cargo_config;
    doctests::prepare(
        &mut command,
        workspace,
        config,
        &dir,
        Action::RunAndKeep,
        &flags,
    )?;
    write_counts_to(command.args(build.cargo_args), profiles);
    step::without_test_overrides(&mut command).env("RUST_BACKTRACE", "0");
    let output = step::attempt(&mut command)?;

    let reported = doctests::parse(&String::from_utf8_lossy(&output.stdout));
    let programs = doctests::programs(&dir);
    let some_ran = (reported.iter()).any(|it| it.runs && it.ending == Ending::Passed);
    let explained = (reported.iter()).any(|it| matches!(it.ending, Ending::Failed(_)));
    if !explained && !output.status.success() {
        let error = step::failed(&command, &output);
        return Err(Error::CannotRun(format!(
            "the doctests do not build: {error}"
        )));
    }
    if !explained && doctests::one_was_stopped(&dir) {
        return Err(Error::CannotRun("a doctest that should panic hangs".into()));
    }
    Ok(Doctests {
        tests: reported.into_iter().map(test).collect(),
        uncounted: some_ran && programs.is_empty(),
        programs,
    })
}

fn test(doctest: Doctest) -> Test {
    Test {
        unit: doctest.package.clone(),
        binary_id: format!("{}{}", doctest.package, doctests::BINARY),
        package: doctest.package,
        target: String::new(),
        name: doctest.name,
        status: match doctest.ending {
            Ending::Passed => Status::Passed,
            Ending::Ignored => Status::NotRun("ignored".into()),
            Ending::Failed(output) => Status::Failed(last_lines(&output).join("\n")),
        },
        seconds: 0.0,
    }
}
