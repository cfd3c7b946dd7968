//! What workers, relays and the coordinator tell each other.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::failure::{JobFailure, RankSnapshot};
use crate::process::ChildFailure;

pub type JobResult = Result<Vec<Value>, JobFailure<Value>>;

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
    FromWorker(Result<WorkerMessage, ChildFailure>),
    /// The answer to `Freeze`, and the last message of a job.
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
    Finished(JobResult),
}

/// How long a launched process waits for another, beyond what a job may take.
pub const PEER_TIMEOUT: Duration = Duration::from_secs(120);

pub fn to_value(value: &impl Serialize) -> Value {
    serde_json::to_value(value).expect("a message has a JSON form")
}
