//! One run of the doctests, in the instrumented build.

use std::path::{Path, PathBuf};

use super::build::{Build, write_counts_to};
use crate::backend::cargo::cargo_test::doctests::{self, Action, Doctest};
use crate::backend::cargo::nextest::results::output_tail;
use crate::backend::cargo::workspace::cargo;
use crate::model::{Status, Test};
use crate::{Error, step};

#[derive(Default)]
pub(super) struct Doctests {
    pub tests: Vec<Test>,
    pub programs: Vec<PathBuf>,
    /// Whether some ran whose executables could not be kept.
    pub uncounted: bool,
}

/// Runs the doctests. Their counts go to `profiles`.
pub(super) fn run(build: &Build, profiles: &Path) -> Result<Doctests, Error> {
    let (workspace, tests) = (build.workspace, build.tests);
    if !tests.has_doctests || !doctests::are_selected(workspace, tests.cargo_args) {
        return Ok(Doctests::default());
    }
    let mut command = build.instrumented(cargo(&workspace.root));
    let dir = build.dir.join("doctests");
    // Generic code is compiled into the doctest that uses it.
    let flags = ["-Cinstrument-coverage".into()];
    let (config, action) = (&build.cargo_config, Action::RunAndKeep);
    doctests::prepare(&mut command, workspace, config, &dir, action, &flags)?;
    command.args(tests.cargo_args).arg("--");
    write_counts_to(command.args(tests.arguments.words()), profiles);
    step::without_test_overrides(&mut command).env("RUST_BACKTRACE", "0");
    let output = step::attempt(&mut command)?;

    let reported = doctests::parse(&String::from_utf8_lossy(&output.stdout));
    let programs = doctests::programs(&dir);
    let some_ran = (reported.iter()).any(|it| it.runs && it.status == Status::Passed);
    let some_failed = (reported.iter()).any(|it| matches!(it.status, Status::Failed(_)));
    if !some_failed && !output.status.success() {
        let error = step::failed(&command, &output);
        return Err(Error::CannotRun(format!(
            "the doctests do not build: {error}"
        )));
    }
    if !some_failed && doctests::one_timed_out(&dir) {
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
        status: match doctest.status {
            Status::Failed(output) => Status::Failed(output_tail(&output).join("\n")),
            other => other,
        },
        seconds: 0.0,
    }
}
