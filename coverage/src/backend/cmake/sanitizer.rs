//! The tests under AddressSanitizer, where a mutant that only leaks or overruns fails too.

use super::build::Build;
use super::suite::{Case, Runner};
use crate::Error;
use crate::model::Status;
use crate::process::Budget;

const SUFFIX: &str = " (AddressSanitizer)";
/// A report has to end in a signal, which no property of a test turns into a pass. The rest keeps it
/// from failing what is fine without it: one unit in a program and in its library, a huge
/// allocation that is meant to fail, a death test, and libraries that are not instrumented.
const OPTIONS: &str = "abort_on_error=1:detect_odr_violation=0:allocator_may_return_null=1:\
    handle_segv=0:handle_sigfpe=0:handle_sigbus=0:detect_container_overflow=0:verify_asan_link_order=0";

pub(super) fn is_sanitized(test: &str) -> bool {
    test.ends_with(SUFFIX)
}

pub(super) fn plain_name(test: &str) -> &str {
    test.strip_suffix(SUFFIX).unwrap_or(test)
}

/// Those of the `cases` of `first` that pass in the sanitized `build`, which has no mutant on. Adds to
/// `limits` what it can't check.
pub(super) fn passing(
    cases: &[Case],
    first: &Build,
    build: &Build,
    budget: &Budget,
    limits: &mut Vec<String>,
) -> Result<Vec<Case>, Error> {
    let (mut runner, mut passing) = (Runner::start(build)?, Vec::new());
    for case in cases.iter().filter(|it| it.status == Status::Passed) {
        let (name, mut found) = (case.full_name(), None);
        for more in ["", ":detect_leaks=0"] {
            let mut case = case.moved(first, build);
            case.name += SUFFIX;
            let programs = case.before.iter_mut().chain([&mut case.program]);
            for variables in programs.map(|it| &mut it.variables) {
                let value = |name: &str| {
                    variables
                        .get(name)
                        .cloned()
                        .unwrap_or_else(|| std::env::var(name).ok())
                };
                let theirs = value("ASAN_OPTIONS").unwrap_or_default();
                // Names take long to look up, and only suppressions need them.
                let needs_names =
                    theirs.contains("suppressions") || value("LSAN_OPTIONS").is_some();
                let options = format!(
                    "{OPTIONS}:symbolize={}:{theirs}{more}",
                    u8::from(needs_names)
                );
                variables.insert("ASAN_OPTIONS".into(), Some(options));
            }
            if runner.fails(&case, budget)?.1.is_none() {
                found = Some((case, more.is_empty()));
                break;
            }
            build.copy.reset()?;
        }
        match &found {
            Some((_, true)) => {}
            Some(_) => limits.push(format!(
                "{name} leaks without any mutant, so it is not checked for leaks"
            )),
            None => limits.push(format!(
                "{name} fails under it without any mutant, so it is left out"
            )),
        }
        passing.extend(found.map(|it| it.0));
    }
    Ok(passing)
}
