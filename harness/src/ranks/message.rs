//! What workers, relays and the coordinator tell each other.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{JobFailure, RankSnapshot, Worker};
use crate::process::ChildFailure;

/// A job with its types taken off.
pub struct Job<'a> {
    pub size: u32,
    pub limit: Duration,
    pub body: &'a dyn Fn(&Worker) -> WorkerMessage,
    pub on_report: &'a mut dyn FnMut(u32, Value) -> Result<(), ChildFailure>,
}

pub type Verdict = Result<Vec<Value>, JobFailure<Value>>;

/// From a worker. The answer to `Gather` is every rank's value.
#[derive(Serialize, Deserialize)]
pub enum WorkerMessage {
    Gather(Value),
    Report(Value),
    Heartbeat,
    Done(Value),
    Failed(Value),
}

/// From a relay to the coordinator.
#[derive(Serialize, Deserialize)]
pub enum RelayMessage {
    Heard(Result<WorkerMessage, ChildFailure>),
    /// The answer to `Freeze`, and the last news of a job.
    Frozen(RankSnapshot),
}

/// From the coordinator to a relay.
#[derive(Serialize, Deserialize)]
pub enum CoordinatorMessage {
    Gathered(Vec<Value>),
    Report(u32, Value),
    /// The coordinator is still there.
    Heartbeat,
    Freeze,
    Verdict(Verdict),
}

/// How long a launched process waits for another, beyond what a job may take.
pub const ABSENCE: Duration = Duration::from_secs(120);

/// The longest that a loop blocks before it looks at its clock again.
pub const MOMENT: Duration = Duration::from_millis(20);

pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("a message has a JSON form")
}

/// Waits a moment, or until one of `ports` has something to read.
pub fn wait_for_any<'a>(ports: impl IntoIterator<Item = BorrowedFd<'a>>) {
    let moment = Timespec {
        tv_sec: 0,
        tv_nsec: MOMENT.subsec_nanos().into(),
    };
    let watch = |port| PollFd::from_borrowed_fd(port, PollFlags::IN);
    let mut watched: Vec<_> = ports.into_iter().map(watch).collect();
    // After an interruption the caller looks at its ports, and comes back.
    let _ = poll(&mut watched, Some(&moment));
}
