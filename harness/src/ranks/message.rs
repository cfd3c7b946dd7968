//! What workers, spokes and the hub tell each other.

use std::os::fd::BorrowedFd;
use std::time::Duration;

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{Halt, Scene, Worker};
use crate::process::Lost;

/// A job with its types taken off.
pub struct Job<'a> {
    pub size: u32,
    pub limit: Duration,
    pub body: &'a dyn Fn(&Worker) -> Said,
    pub on_report: &'a mut dyn FnMut(u32, Value) -> Result<(), Lost>,
}

pub type Verdict = Result<Vec<Value>, Halt<Value>>;

/// From a worker. The answer to `Gather` is every rank's value.
#[derive(Serialize, Deserialize)]
pub enum Said {
    Gather(Value),
    Report(Value),
    Pulse,
    Done(Value),
    Failed(Value),
}

/// From a spoke to the hub.
#[derive(Serialize, Deserialize)]
pub enum News {
    Heard(Result<Said, Lost>),
    /// The answer to `Freeze`, and the last news of a job.
    Frozen(Scene),
}

/// From the hub to a spoke.
#[derive(Serialize, Deserialize)]
pub enum Order {
    Gathered(Vec<Value>),
    Report(u32, Value),
    /// The hub is still there.
    Pulse,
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
