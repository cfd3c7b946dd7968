//! One run of nextest or of the doctests, with the build that it needs.

use std::process::Command;

use super::watch::{Watched, watch};
use crate::backend::cargo::cargo_test::doctests::{self, Action};
use crate::backend::cargo::messages::Messages;
use crate::backend::cargo::nextest::{command as nextest, results};
use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::engine::limits::Budgets;
use crate::engine::mutator::{BuildFailure, TestChoice, TestRun, UNNAMED, Until};
use crate::model::Status;
use crate::{Error, step};

/// Text that shows that the machine, and not the code, made a build script fail.
const MACHINE_FAULTS: [&str; 4] = [
    "(signal: ",
    "No space left",
    "Disk quota",
    "Cannot allocate",
];

/// What runs the tests.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Tool {
    Nextest,
    Doctests,
}

/// Builds, and runs nothing.
pub(crate) fn build(
    sandbox: &Sandbox,
    scope: &TestScope,
    budgets: &Budgets,
) -> Result<TestRun, Error> {
    run(
        sandbox,
        nextest::build(sandbox, scope)?,
        Tool::Nextest,
        budgets,
    )
}

pub(crate) fn tests(
    sandbox: &Sandbox,
    scope: &TestScope,
    tool: Tool,
    choice: TestChoice,
    until: Until,
    budgets: &Budgets,
) -> Result<TestRun, Error> {
    let command = match (tool, choice) {
        (Tool::Doctests, _) => doctest_command(sandbox, scope, choice)?,
        (_, TestChoice::Only(names)) if names.iter().any(|it| it == UNNAMED) => {
            nextest::test(sandbox, scope, TestChoice::AllBut(&[]), until, &[])?
        }
        _ => nextest::test(sandbox, scope, choice, until, &[])?,
    };
    let _turn = match choice {
        TestChoice::Only([_]) => sandbox.turns.alone(),
        _ => sandbox.turns.together(),
    };
    let mut run = run(sandbox, command, tool, budgets)?;
    run.failed.retain(|(name, _)| match choice {
        TestChoice::AllBut(names) => !names.contains(name),
        TestChoice::Only(names) => names.contains(name),
    });
    Ok(run)
}

/// Runs the tests of `scope` without a mutant, and says whether there is any.
pub(crate) fn has_tests(
    sandbox: &Sandbox,
    scope: &TestScope,
    budgets: &Budgets,
) -> Result<bool, Error> {
    let run = |tool| {
        let run = tests(
            sandbox,
            scope,
            tool,
            TestChoice::AllBut(&[]),
            Until::End,
            budgets,
        )?;
        run.broken.map_or(Ok(run.has_tests), |it| Err(it.error))
    };
    run(Tool::Nextest)?;
    let ran = results::read_junit(&nextest::junit_path(sandbox));
    Ok(ran.is_ok_and(|it| !it.is_empty()) || sandbox.doctests_judge(scope) && run(Tool::Doctests)?)
}

fn doctest_command(
    sandbox: &Sandbox,
    scope: &TestScope,
    choice: TestChoice,
) -> Result<Command, Error> {
    let mut command = sandbox.doctests(scope, Action::Run, &[])?;

    // rustdoc splits a filter at spaces, so only the line number at the end of a name can be one.
    if let TestChoice::Only(names) = choice {
        command.arg("--test-threads=1");
        let names = names.iter().filter(|name| *name != UNNAMED);
        command.args(names.filter_map(|name| name.rsplit(' ').next()));
    } else {
        command.args(sandbox.request.test_arguments.threads_flag());
    }
    Ok(command)
}

fn run(
    sandbox: &Sandbox,
    mut command: Command,
    tool: Tool,
    budgets: &Budgets,
) -> Result<TestRun, Error> {
    let Watched {
        ref output,
        stopped,
        most_expensive_test,
    } = watch(&mut command, budgets)?;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let messages = Messages::of(output);
    let (mut failed, mut has_tests) = (Vec::new(), true);
    let status = output.status.code().unwrap_or(-1);
    if tool == Tool::Doctests {
        let tests = doctests::parse(&stdout);
        has_tests = !(tests.iter()).all(|test| matches!(test.status, Status::NotRun(_)));
        for test in &tests {
            if let Status::Failed(output) = &test.status
                && !failed_to_link(output)
            {
                failed.push((test.full_name(), output.clone()));
            }
        }
        // rustdoc counts a `should_panic` doctest that we kill as passed.
        if output.status.success() {
            failed.extend(stopped.iter().map(|why| (UNNAMED.into(), why.clone())));
        }
    } else if results::BAD_ARGUMENTS.contains(&status) {
        return Err(Error::BadInput(format!(
            "nextest refuses its settings, or an argument from `additional_cargo_args` or \
             `additional_cargo_test_args` in mutants.toml: {}",
            step::failed(&command, output)
        )));
    } else if results::FAILED_BEFORE_TESTS.contains(&status) {
        failed.push((UNNAMED.into(), stderr.to_string()));
    } else if status == results::TESTS_FAILED {
        failed = results::failures(results::read_junit(&nextest::junit_path(sandbox))?);
    }
    // Cargo's JSON has no message for a build script that fails.
    let broken = (!output.status.success() && failed.is_empty()).then(|| BuildFailure {
        in_the_source: messages.in_the_source().next().map(|it| it.headline()),
        by_a_script: stderr.contains("error: failed to run custom build command")
            && !MACHINE_FAULTS.iter().any(|text| stderr.contains(text)),
        by_a_test: false,
        error: Error::CannotRun(messages.rendered() + &step::failed(&command, output).to_string()),
    });
    Ok(TestRun {
        broken,
        failed,
        has_tests,
        stopped,
        most_expensive_test,
        usage: output.usage,
    })
}

/// Whether a doctest did not build, with no error that points at source.
fn failed_to_link(output: &str) -> bool {
    let mut pairs = output.lines().zip(output.lines().skip(1));
    output.contains("Couldn't compile the test.")
        && !pairs.any(|(first, next)| first.starts_with("error") && next.contains("--> "))
}
