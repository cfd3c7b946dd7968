//! One run of nextest or of the doctests, with the build that it needs.

use std::process::Command;

use super::nextest;
use super::watch::watch;
use crate::backend::cargo::cargo_test::doctests::{self, Action, Ending};
use crate::backend::cargo::messages::Messages;
use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::engine::limits::{Budgets, Usage};
use crate::engine::mutator::{BuildFailure, TestChoice, TestRun, UNNAMED};
use crate::{Error, step};

/// What a build script says when the machine has failed it.
const MACHINE_FAULTS: [&str; 4] = [
    "(signal: ",
    "No space left",
    "Disk quota",
    "Cannot allocate",
];
/// nextest's exit status for arguments that it doesn't take.
const BAD_ARGUMENTS: [i32; 2] = [2, 96];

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
    let mut command = sandbox.nextest(scope);
    command.args(["--no-run", "--cargo-message-format=json"]);
    finish(&mut command, Tool::Nextest, budgets)
}

/// With `to_the_end`, a failure doesn't cancel the other tests.
pub(crate) fn tests(
    sandbox: &Sandbox,
    scope: &TestScope,
    tool: Tool,
    choice: TestChoice,
    to_the_end: bool,
    budgets: &Budgets,
) -> Result<TestRun, Error> {
    let mut command = match tool {
        Tool::Nextest => nextest_command(sandbox, scope, choice, to_the_end),
        Tool::Doctests => doctest_command(sandbox, scope, choice)?,
    };
    let _turn = match choice {
        TestChoice::Only([_]) => sandbox.turns.alone(),
        _ => sandbox.turns.together(),
    };
    let mut run = finish(&mut command, tool, budgets)?;
    run.failed.retain(|(name, _)| match choice {
        TestChoice::AllBut(names) => !names.contains(name),
        TestChoice::Only(names) => names.contains(name),
    });
    Ok(run)
}

fn nextest_command(
    sandbox: &Sandbox,
    scope: &TestScope,
    choice: TestChoice,
    to_the_end: bool,
) -> Command {
    let when_to_stop = match to_the_end {
        true => "--no-fail-fast",
        false => "--max-fail=1:immediate",
    };
    let choice = match choice {
        TestChoice::Only(names) if names.iter().any(|it| it == UNNAMED) => TestChoice::AllBut(&[]),
        choice => choice,
    };
    let mut command = sandbox.nextest(scope);
    command.arg("--cargo-message-format=json");
    command.args(nextest::arguments(sandbox, when_to_stop, choice));
    command
}

fn doctest_command(
    sandbox: &Sandbox,
    scope: &TestScope,
    choice: TestChoice,
) -> Result<Command, Error> {
    let mut command = sandbox.doctests(scope, Action::Run, &[])?;
    command.args(["--message-format=json", "--"]);
    // rustdoc splits a filter at spaces, so the line number is the closest that one can come.
    if let TestChoice::Only(names) = choice {
        command.arg("--test-threads=1");
        let names = names.iter().filter(|name| *name != UNNAMED);
        command.args(names.filter_map(|name| name.rsplit(' ').next()));
    }
    Ok(command)
}

fn finish(command: &mut Command, tool: Tool, budgets: &Budgets) -> Result<TestRun, Error> {
    let (mut stopped, mut most_expensive_test) = (None, Usage::default());
    let finished = watch(command, budgets, &mut |seen| {
        stopped = stopped.take().or(seen.stopped.clone());
        most_expensive_test = most_expensive_test.max(seen.most_expensive_test);
    })?;
    let output = &finished.output;
    let [stdout, stderr] = [&output.stdout, &output.stderr].map(|it| String::from_utf8_lossy(it));
    let messages = Messages::of(output);
    let (mut failed, mut has_tests) = (Vec::new(), true);
    if tool == Tool::Doctests {
        let tests = doctests::parse(&stdout);
        has_tests = tests.iter().any(|test| test.ending != Ending::Ignored);
        failed.extend(tests.iter().filter_map(|test| match &test.ending {
            Ending::Failed(output) if !failed_to_link(output) => {
                Some((test.full_name(), output.clone()))
            }
            _ => None,
        }));
        // rustdoc takes our signal for the panic.
        if output.status.success() {
            failed.extend(stopped.iter().map(|why| (UNNAMED.into(), why.clone())));
        }
    } else if output
        .status
        .code()
        .is_some_and(|it| BAD_ARGUMENTS.contains(&it))
    {
        return Err(Error::BadInput(format!(
            "nextest refuses its settings, or an argument from `additional_cargo_args` or \
             `additional_cargo_test_args` in mutants.toml: {}",
            step::failed(command, output)
        )));
    } else if nextest::listing_failed(&stderr) {
        failed.push((UNNAMED.into(), stderr.to_string()));
    } else {
        let names = nextest::failed_tests(&stderr).into_iter();
        failed.extend(names.map(|name| (name.clone(), nextest::output_of(&stderr, &name))));
    }
    let broken = (!output.status.success() && failed.is_empty()).then(|| BuildFailure {
        in_the_source: messages.in_the_source().next().map(|it| it.headline()),
        by_a_script: stderr.contains("error: failed to run custom build command")
            && !MACHINE_FAULTS.iter().any(|text| stderr.contains(text)),
        error: Error::CannotRun(messages.rendered() + &step::failed(command, output).to_string()),
    });
    Ok(TestRun {
        broken,
        failed,
        has_tests,
        stopped,
        most_expensive_test,
        usage: Usage {
            cpu: finished.cpu,
            memory: finished.peak_memory,
            ..Usage::default()
        },
    })
}

/// Whether a doctest did not build, with no error that points at source.
fn failed_to_link(output: &str) -> bool {
    let mut pairs = output.lines().zip(output.lines().skip(1));
    output.contains("Couldn't compile the test.")
        && !pairs.any(|(first, next)| first.starts_with("error") && next.contains("--> "))
}
