//! What the report keeps of a run.

use ginproof_fakes::FaultMode;
use ginproof_hip::log::{Call, Record};
use ginproof_hip::target::FaultTarget;

use super::run::Run;

/// The call at which a fault began.
#[derive(Clone)]
pub struct Failure {
    pub target: FaultTarget,
    /// From 1, in the order that processes first used HIP.
    pub process: usize,
    pub call: Call,
}

impl Failure {
    /// The same fault, by the call's number.
    pub fn numbered(&self) -> FaultTarget {
        let mut target = self.target;
        (target.site, target.fault.call, target.process) = (None, self.call.number, self.process);
        target
    }
}

pub struct Trial {
    /// `None` if no call was failed.
    pub failure: Option<Failure>,
    /// Whether a HIP call that can fail followed the failure.
    pub went_on: bool,
    /// Whether the process of the failure called `exit`.
    pub called_exit: bool,
    /// Whether it did so on another thread than the main one.
    pub worker_called_exit: bool,
    /// Whether several threads of a process made calls.
    pub has_threads: bool,
    pub seconds: f64,
    pub output_tail: Vec<String>,
}

impl Trial {
    pub fn of(run: &Run, failure: Option<Failure>) -> Self {
        let summary = failure.as_ref().and_then(|it| run.summary(it.process));
        Self {
            failure,
            went_on: run.has(&Record::WentOn),
            called_exit: summary.is_some_and(|it| it.called_exit),
            worker_called_exit: summary.is_some_and(|it| it.called_exit && it.ended_by_a_worker),
            has_threads: run.has(&Record::Threaded),
            seconds: run.usage.wall.as_secs_f64(),
            output_tail: run.output_tail(),
        }
    }

    pub fn circumstance(&self) -> String {
        let Some(failure) = &self.failure else {
            return "with no call failed".to_owned();
        };
        let (number, name) = (failure.call.number, &failure.call.site.function);
        let process = match failure.process {
            1 => String::new(),
            process => format!(" of process {process}"),
        };
        let rest = match failure.target.fault.mode {
            FaultMode::From => "and every later call fail".to_owned(),
            FaultMode::Kind => format!("and every later {name} fail"),
            _ => "fails".to_owned(),
        };
        format!("when call {number}{process}, {name}, {rest}")
    }
}
