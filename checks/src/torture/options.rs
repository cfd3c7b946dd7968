//! What `ginproof torture` is asked to do.

use std::ffi::OsString;
use std::time::Duration;

use ginproof_harness::Replay;
use ginproof_hip::target::FaultTarget;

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
    /// Fail only so many of the calls that have one call stack.
    pub per_site: Option<usize>,
    /// After this long a run is a hang.
    pub timeout: Option<Duration>,
}

impl Options {
    pub(super) fn replay(&self, fault: Option<FaultTarget>) -> Replay {
        let command = std::iter::once(&self.program).chain(&self.arguments);
        Replay::new("torture")
            .flags("--fault", fault)
            .flags("--hip", &self.settings)
            .flags("--timeout", self.timeout.map(|it| it.as_secs()))
            .args(["--"])
            .args(command.map(|word| word.to_string_lossy()))
    }
}
