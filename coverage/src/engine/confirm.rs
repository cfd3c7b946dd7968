//! What it takes to kill a mutant, with either engine.
//!
//! One failure is no kill: another test may have held a port, or left a file behind. The test has
//! to fail again in every run with nothing beside it. It also has to pass without the mutant, which
//! each engine checks at its own time, since for the rebuild engine that costs a build.

use crate::Error;

/// How often a test runs before it is cleared of a doubt: that it is flaky, or that it kills a
/// mutant only by chance.
pub(super) const RUNS_IN_DOUBT: usize = 12;

#[derive(PartialEq)]
pub(super) enum Confirmation {
    Killed,
    /// The test failed alone, and then passed.
    Flaky,
    /// The test passed at once.
    NotRepeated,
}

/// Has a test that failed with a mutant fail in `runs` more runs alone, or in many more if the
/// mutant is `doubted` because it survived the last mutation run.
pub(super) fn confirm(
    runs: usize,
    doubted: bool,
    fails: impl FnMut() -> Result<bool, Error>,
) -> Result<Confirmation, Error> {
    let needed = if doubted { RUNS_IN_DOUBT } else { runs };
    Ok(match in_a_row(needed, fails)? {
        0 => Confirmation::NotRepeated,
        failures if failures < needed => Confirmation::Flaky,
        _ => Confirmation::Killed,
    })
}

/// How many times in a row `holds` is true, up to `most`.
pub(super) fn in_a_row(
    most: usize,
    mut holds: impl FnMut() -> Result<bool, Error>,
) -> Result<usize, Error> {
    let mut count = 0;
    while count < most && holds()? {
        count += 1;
    }
    Ok(count)
}
