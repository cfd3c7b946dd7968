//! The tests of a woven build, each as a command that can be started directly.

use std::ffi::OsStr;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use crate::engine::turns::Turns;
use crate::process::Output;

/// Says whether a test that ended by itself has passed.
pub(crate) type Passes = Arc<dyn Fn(&Output) -> bool + Send + Sync>;

#[derive(Default)]
pub(crate) struct Suite {
    pub tests: Vec<TestCommand>,
    /// How many may run at once.
    pub jobs: usize,
    /// Whether other tests may run beside a test: ours, or another shard's.
    pub is_concurrent: bool,
    pub turns: Turns,
    /// The variable that tells a test the number of its worker.
    pub slot_variable: &'static str,
}

#[derive(Default)]
pub(crate) struct TestCommand {
    /// `BINARY-ID TEST`
    pub name: String,
    /// Tests with the same number never run at once. A test in no group has a number of its own,
    /// since its runs with two mutants would share its files and ports.
    pub lock: usize,
    /// Whether it passes by exiting with a failure.
    pub should_fail: bool,
    /// For a test whose exit status doesn't tell. It is given all the output. A test that a signal
    /// ends must fail.
    pub passes: Option<Passes>,
    /// The files that it leaves. They are removed before each run, or a mutant that no longer writes
    /// them would pass.
    pub leftovers: Vec<PathBuf>,
    /// Whether no other test may run beside it.
    pub is_serial: bool,
    /// How long it took when it passed earlier in this run, or else zero.
    pub known_time: Duration,
    /// The directory, then the arguments.
    pub command: Vec<Arc<OsStr>>,
    /// As `NAME=VALUE`.
    pub variables: Vec<Arc<OsStr>>,
}
