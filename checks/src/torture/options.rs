//! What `ginproof torture` is asked to do.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use ginproof_harness::Replay;
use ginproof_hip::target::FaultTarget;

/// Which of the calls that have one call stack are failed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Depth {
    /// The first, the second and the last.
    Ends,
    /// So many from the start.
    First(usize),
    EveryCall,
}

#[derive(Clone, Debug)]
pub struct Options {
    pub program: OsString,
    pub arguments: Vec<OsString>,
    /// The text of the fake's [`Settings`](ginproof_hip::Settings), in place of the environment's.
    pub settings: Option<String>,
    /// One fault, in place of all.
    pub only: Option<FaultTarget>,
    /// The ids of findings that are excused if they need a failed call.
    pub allowed: Vec<String>,
    /// Whether to write the findings to the file of accepted findings.
    pub accept: bool,
    /// That file, in place of the project's.
    pub accepted: Option<PathBuf>,
    pub depth: Depth,
    /// The exit statuses, besides 0, that the run with no fault may have.
    pub statuses: Vec<u8>,
    /// Whether it is a finding that the command succeeds although a call failed.
    pub fails_ignored: bool,
    /// After this long a run is a hang.
    pub timeout: Option<Duration>,
}

impl Options {
    pub(super) fn replay(&self, fault: Option<FaultTarget>) -> Replay {
        let command = std::iter::once(&self.program).chain(&self.arguments);
        Replay::new("torture")
            .flags("--fault", fault)
            .flags("--hip", &self.settings)
            .flags("--status", &self.statuses)
            .args(self.fails_ignored.then_some("--fail-ignored"))
            .flags("--timeout", self.timeout.map(|it| it.as_secs()))
            .args(["--"])
            .args(command.map(|word| word.to_string_lossy()))
    }
}
