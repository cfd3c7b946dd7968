//! nextest's command line, and what its report says.

use crate::backend::cargo::sandbox::Sandbox;
use crate::engine::mutator::TestChoice;

/// The configured arguments for the test phase, with `when_to_stop` in place of any flag like it.
pub(crate) fn arguments(sandbox: &Sandbox, when_to_stop: &str, choice: TestChoice) -> Vec<String> {
    rewrite(
        &sandbox.config.additional_cargo_test_args,
        when_to_stop,
        choice,
    )
}

fn rewrite(configured: &[String], when_to_stop: &str, choice: TestChoice) -> Vec<String> {
    let mut kept = Vec::new();
    let mut filters = Vec::new();
    let mut threads = None;
    let mut configured = configured.iter();
    while let Some(argument) = configured.next() {
        let (flag, attached) = match (argument.strip_prefix("-E"), argument.split_once('=')) {
            (Some(value), _) if !value.is_empty() => ("-E", Some(value.trim_start_matches('='))),
            (_, Some((flag, value))) => (flag, Some(value)),
            _ => (&**argument, None),
        };
        let mut value = || attached.or_else(|| configured.next().map(|value| &**value));
        match flag {
            // `cargo test` takes it after the `--`, and nextest before.
            "--test-threads" => threads = value().map(|count| format!("{flag}={count}")),
            _ if kept.iter().any(|it| it == "--") => kept.push(argument.clone()),
            "--fail-fast" | "--no-fail-fast" | "--ff" | "--nff" => {}
            "--max-fail" | "--retries" => drop(value()),
            "-E" | "--filterset" | "--filter-expr" => {
                filters.extend(value().map(|set| format!("({set})")))
            }
            _ => kept.push(argument.clone()),
        }
    }
    // Several filtersets add up, so ours has to be part of the only one.
    let (TestChoice::AllBut(names) | TestChoice::Only(names)) = choice;
    let named = names.iter().filter_map(|name| name.split_once(' '));
    let named = named.map(|(binary, test)| {
        format!(
            "(binary_id(={}) and test(={}))",
            escaped(binary),
            escaped(test)
        )
    });
    let mut terms = match choice {
        TestChoice::AllBut(_) => named.map(|test| format!("not {test}")).collect(),
        TestChoice::Only(_) => vec![format!("({})", Vec::from_iter(named).join(" or "))],
    };
    terms.extend((!filters.is_empty()).then(|| format!("({})", filters.join(" or "))));
    let filter = (!terms.is_empty()).then(|| format!("--filterset={}", terms.join(" and ")));
    [when_to_stop.to_owned()]
        .into_iter()
        .chain(filter)
        .chain(threads)
        .chain(kept)
        .collect()
}

fn escaped(name: &str) -> String {
    let escape = |c: char| {
        if c.is_alphanumeric() || "_-:".contains(c) {
            c.into()
        } else {
            c.escape_unicode().to_string()
        }
    };
    name.chars().map(escape).collect()
}

/// The tests that the last report in `said` lists as failed, except those that nextest ended
/// because another had failed.
pub(super) fn failed_tests(said: &str) -> Vec<String> {
    let Some((_, summary)) = said.rsplit_once("  Summary [") else {
        return Vec::new();
    };
    let mut failed: Vec<_> = summary.lines().skip(1).filter_map(status_line).collect();
    if failed.iter().any(|(status, _)| *status != "SIGTERM") {
        failed.retain(|(status, _)| *status != "SIGTERM");
    }
    failed
        .into_iter()
        .map(|(_, name)| name.to_owned())
        .collect()
}

/// What nextest printed below the first line on `test`.
pub(super) fn output_of(said: &str, test: &str) -> String {
    let lines = said
        .lines()
        .skip_while(|line| status_line(line).is_none_or(|(_, name)| name != test))
        .skip(1);
    let own = lines.take_while(|line| status_line(line).is_none() && !line.starts_with('─'));
    own.collect::<Vec<_>>().join("\n")
}

/// `FAIL [   0.004s] (1/3) BINARY-ID TEST`
fn status_line(line: &str) -> Option<(&str, &str)> {
    let (status, rest) = line.trim_start().split_once(" [")?;
    let (time, rest) = rest.split_once("s] ")?;
    let name = rest
        .strip_prefix('(')
        .and_then(|rest| rest.split_once(") "))
        .map_or(rest, |(_, name)| name);
    (time.contains('.') && status.starts_with(char::is_uppercase)).then_some((status, name.trim()))
}

/// A test binary failed before any test: a custom harness or a setup script runs mutated code.
pub(super) fn listing_failed(said: &str) -> bool {
    said.contains("error: creating test list failed") || said.contains("error: setup script failed")
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn skipped_tests_narrow_the_users_filtersets() {
        let configured = [
            "-E",
            "test(a)",
            "--no-fail-fast",
            "-Etest(=b)",
            "--lib",
            "--retries=2",
            "--max-fail",
            "3",
            "--",
            "--test-threads",
            "1",
            "--skip",
            "-E",
        ]
        .map(String::from);
        let filter = r"--filterset=not (binary_id(=p::t) and test(=m::x\u{29})) and ((test(a)) or (test(=b)))";
        assert_eq!(
            rewrite(
                &configured,
                "--stop",
                TestChoice::AllBut(&["p::t m::x)".to_owned()])
            ),
            [
                "--stop",
                filter,
                "--test-threads=1",
                "--lib",
                "--",
                "--skip",
                "-E"
            ]
        );
    }

    #[test]
    fn the_killer_is_read_from_the_summary_alone() {
        let said = "        FAIL [   0.004s] (1/3) p real\n    FAIL [ 1.0s] printed by_a_test\n\
            ────\n     Summary [   0.006s] 2 tests run\n     SIGTERM [   0.003s] (2/3) p bystander\n\
                    FAIL [   0.004s] (1/3) p real\nerror: test run failed\n";
        assert_eq!(failed_tests(said), ["p real"]);
    }

    #[test]
    fn a_test_that_ends_itself_by_sigterm_is_a_killer_too() {
        let said = "  Summary [ 0.1s] 1 test run\n SIGTERM [ 0.1s] p t\nerror [ 0.1s] p other\n";
        assert_eq!(failed_tests(said), ["p t"]);
    }

    #[test]
    fn a_tests_output_ends_at_the_next_test_or_the_summary() {
        let said = "FAIL [ 0.1s] p a\none\nFAIL [ 0.1s] p b\ntwo\nthree\n────\nrest";
        assert_eq!(
            [output_of(said, "p a"), output_of(said, "p b")],
            ["one", "two\nthree"]
        );
    }

    #[rstest]
    #[case("error: creating test list failed", true)]
    #[case("error: setup script failed", true)]
    #[case("error: could not compile `p`", false)]
    #[case("error: unexpected argument", false)]
    fn only_a_failure_of_the_code_is_a_kill(#[case] said: &str, #[case] caught: bool) {
        assert_eq!(listing_failed(said), caught);
    }
}
