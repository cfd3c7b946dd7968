//! nextest's command line and settings in a mutation run.

use std::io::ErrorKind;
use std::path::PathBuf;
use std::process::Command;

use toml::{Table, Value};

use crate::backend::cargo::sandbox::{Sandbox, TestScope};
use crate::engine::mutator::{TestChoice, Until};
use crate::{Error, files};

const CONFIG_FLAG: &str = "--config-file";
const HIGHEST_PRIORITY: i64 = 100;

/// Builds the tests of `scope`, and runs nothing.
pub(crate) fn build(sandbox: &Sandbox, scope: &TestScope) -> Result<Command, Error> {
    let mut command = configured(sandbox, scope, Until::End)?;
    command.arg("--no-run");
    Ok(command)
}

/// Builds and runs tests, and writes a report to [`junit_path`]. Only a run to the end keeps the
/// output of failed tests, since a mutant may print without end.
pub(crate) fn test(
    sandbox: &Sandbox,
    scope: &TestScope,
    choice: TestChoice,
    until: Until,
    flags: &[String],
) -> Result<Command, Error> {
    files::remove(&junit_path(sandbox))?;
    let mut command = configured(sandbox, scope, until)?;
    command.args(flags).arg(match until {
        Until::End => "--no-fail-fast",
        Until::Failure { .. } => "--max-fail=1:immediate",
    });
    let (_, arguments) = split_config_flag(&sandbox.config.additional_cargo_test_args);
    command.args(test_arguments(&arguments, choice));
    Ok(command)
}

pub(crate) fn junit_path(sandbox: &Sandbox) -> PathBuf {
    sandbox.copy.home.join("junit.xml")
}

/// The user's nextest settings.
pub(crate) fn settings(sandbox: &Sandbox) -> Result<Table, Error> {
    let (named, _) = split_config_flag(&sandbox.config.additional_cargo_args);
    let named = named.or(split_config_flag(&sandbox.config.additional_cargo_test_args).0);
    let name = named.unwrap_or(".config/nextest.toml");
    let bad = |why: String| Error::BadInput(format!("nextest's settings in {name}: {why}"));
    match files::read_text(&sandbox.copy.root.join(name)) {
        Ok(text) => text.parse::<Table>().map_err(|it| bad(it.to_string())),
        Err(error) if named.is_none() && error.kind() == ErrorKind::NotFound => Ok(Table::new()),
        Err(error) => Err(bad(error.to_string())),
    }
}

/// nextest with the user's settings, except that every profile writes our report. A tool's own
/// settings file can't do that, since the user's outranks it.
fn configured(sandbox: &Sandbox, scope: &TestScope, until: Until) -> Result<Command, Error> {
    let path = junit_path(sandbox).display().to_string();
    let junit = Table::from_iter([
        ("path".into(), path.into()),
        ("store-failure-output".into(), (until == Until::End).into()),
    ]);
    let mut settings = settings(sandbox)?;
    if let Value::Table(profiles) = settings.entry("profile").or_insert(Table::new().into()) {
        profiles.entry("default").or_insert(Table::new().into());
        for profile in profiles.iter_mut().filter_map(|it| it.1.as_table_mut()) {
            profile.insert("junit".into(), junit.clone().into());
            if let Until::Failure { first: Some(test) } = until {
                start_first(profile, test);
            }
        }
    }
    let settings = sandbox.copy.write("nextest.toml", &settings.to_string())?;
    let mut command = sandbox.nextest(scope);
    command.arg(CONFIG_FLAG).arg(settings);
    command.args(split_config_flag(&sandbox.config.additional_cargo_args).1);
    command.arg("--cargo-message-format=json");
    Ok(command)
}

/// The filter names no binary, since nextest refuses one that is gone.
fn start_first(profile: &mut Table, test: &str) {
    let name = test.split_once(' ').map_or(test, |(_, name)| name);
    let rule = Table::from_iter([
        ("filter".into(), format!("test(={})", escaped(name)).into()),
        ("priority".into(), HIGHEST_PRIORITY.into()),
    ]);
    let overrides = profile
        .entry("overrides")
        .or_insert(Value::Array(Vec::new()));
    if let Value::Array(overrides) = overrides {
        overrides.insert(0, rule.into());
    }
}

/// The value of `--config-file`, and the other arguments.
fn split_config_flag(arguments: &[String]) -> (Option<&str>, Vec<&str>) {
    let (mut path, mut others) = (None, Vec::new());
    let mut arguments = arguments.iter().map(String::as_str);
    while let Some(argument) = arguments.next() {
        match argument.split_once('=') {
            Some((CONFIG_FLAG, value)) => path = Some(value),
            None if argument == CONFIG_FLAG => path = arguments.next(),
            _ => others.push(argument),
        }
    }
    (path, others)
}

/// The `configured` arguments narrowed to `choice`, without those that retry or stop early.
fn test_arguments(configured: &[&str], choice: TestChoice) -> Vec<String> {
    let mut kept = Vec::new();
    let mut filters = Vec::new();
    let mut threads = None;
    let mut configured = configured.iter().copied();
    while let Some(argument) = configured.next() {
        let (flag, attached) = match (argument.strip_prefix("-E"), argument.split_once('=')) {
            (Some(value), _) if !value.is_empty() => ("-E", Some(value.trim_start_matches('='))),
            (_, Some((flag, value))) => (flag, Some(value)),
            _ => (argument, None),
        };
        let mut value = || attached.or_else(|| configured.next());
        match flag {
            // `cargo test` takes it after the `--`, and nextest before.
            "--test-threads" => threads = value().map(|count| format!("{flag}={count}")),
            _ if kept.iter().any(|it| it == "--") => kept.push(argument.to_owned()),
            "--fail-fast" | "--no-fail-fast" | "--ff" | "--nff" => {}
            "--max-fail" | "--retries" => drop(value()),
            "-E" | "--filterset" | "--filter-expr" => {
                filters.extend(value().map(|set| format!("({set})")))
            }
            _ => kept.push(argument.to_owned()),
        }
    }
    // Several filtersets add up, so ours has to be part of the only one.
    let (TestChoice::AllBut(names) | TestChoice::Only(names)) = choice;
    let named = names.iter().filter_map(|name| name.split_once(' '));
    let named = named.map(|(binary, test)| {
        let (binary, test) = (escaped(binary), escaped(test));
        format!("(binary_id(={binary}) and test(={test}))")
    });
    let mut terms = match choice {
        TestChoice::AllBut(_) => named.map(|test| format!("not {test}")).collect(),
        TestChoice::Only(_) => vec![format!("({})", Vec::from_iter(named).join(" or "))],
    };
    terms.extend((!filters.is_empty()).then(|| format!("({})", filters.join(" or "))));
    let filter = (!terms.is_empty()).then(|| format!("--filterset={}", terms.join(" and ")));
    filter.into_iter().chain(threads).chain(kept).collect()
}

fn escaped(name: &str) -> String {
    let escape = |c: char| match c.is_alphanumeric() || "_-:".contains(c) {
        true => c.into(),
        false => c.escape_unicode().to_string(),
    };
    name.chars().map(escape).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn skipped_tests_narrow_the_users_filtersets() {
        let configured = "-E test(a) --no-fail-fast -Etest(=b) --lib --retries=2 --max-fail 3 \
                          -- --test-threads 1 --skip -E";
        let configured = Vec::from_iter(configured.split(' '));
        let arguments = test_arguments(&configured, TestChoice::AllBut(&["p::t m::x)".into()]));
        let filter = r"--filterset=not (binary_id(=p::t) and test(=m::x\u{29})) and ((test(a)) or (test(=b)))";
        let expected = [filter, "--test-threads=1", "--lib", "--", "--skip", "-E"];
        assert_eq!(arguments, expected);
    }
}
