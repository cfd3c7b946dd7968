//! Why a job ended early, and where each rank was at the time.

use std::fmt;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::tracker::Call;
use crate::Error;
use crate::process::{ChildFailure, Exit};

/// A job that did not finish. It displays as, say, `rank 2 crashed with SIGSEGV in iput`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct JobFailure<E> {
    /// The rank to blame. One that died comes before any that failed because of that.
    pub rank: u32,
    pub cause: Cause<E>,
    /// Each rank's state when the job was stopped, if that is known.
    pub snapshots: Vec<RankSnapshot>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause<E> {
    Failed(E),
    Process(ChildFailure),
}

/// One rank's state when a job was stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct RankSnapshot {
    /// Of the calls that its threads were in, the one that had lasted longest.
    pub call: Option<Call>,
    /// The end of its standard output and error.
    pub output: String,
    /// How it had ended, if it had.
    pub end: Option<ChildFailure>,
}

impl<E> JobFailure<E> {
    /// The state of the rank to blame.
    pub fn snapshot(&self) -> Option<&RankSnapshot> {
        self.snapshots.get(self.rank as usize)
    }

    /// The end of what the rank to blame printed.
    pub fn output(&self) -> &str {
        self.snapshot().map_or("", |snapshot| &snapshot.output)
    }

    pub fn is_hang(&self) -> bool {
        matches!(self.cause, Cause::Process(ChildFailure::Ended(Exit::Hung)))
    }

    /// Turns a failure of the machine or the launcher into an error, since it is no finding.
    pub fn of_the_subject(self) -> Result<Self, Error> {
        match &self.cause {
            Cause::Process(end @ ChildFailure::NotStarted(_)) => {
                Err(Error::CannotRun(self.describe("", end)))
            }
            _ => Ok(self),
        }
    }

    /// Says that the process `who` came to this end, and in which call.
    pub fn describe(&self, who: &str, end: &ChildFailure) -> String {
        let call = self.snapshot().and_then(|snapshot| snapshot.call.as_ref());
        let call = call.map_or(String::new(), |call| format!(" in {}", call.name));
        match end {
            ChildFailure::NotStarted(why) => format!("could not run a worker: {why}"),
            ChildFailure::Ended(Exit::Hung) => format!("{who} hung{call}"),
            end => format!("{who} {end}{call}"),
        }
    }

    pub(super) fn bare(rank: u32, failure: ChildFailure) -> Self {
        let (cause, snapshots) = (Cause::Process(failure), Vec::new());
        Self {
            rank,
            cause,
            snapshots,
        }
    }
}

impl JobFailure<Value> {
    pub(super) fn typed<E: DeserializeOwned>(self) -> JobFailure<E> {
        let cause = match self.cause {
            Cause::Failed(failure) => {
                from_value(failure).map_or_else(Cause::Process, Cause::Failed)
            }
            Cause::Process(failure) => Cause::Process(failure),
        };
        let (rank, snapshots) = (self.rank, self.snapshots);
        JobFailure {
            rank,
            cause,
            snapshots,
        }
    }
}

/// Gives a worker's value its type.
pub(super) fn from_value<T: DeserializeOwned>(value: Value) -> Result<T, ChildFailure> {
    serde_json::from_value(value).map_err(|error| ChildFailure::ProtocolError(error.to_string()))
}

impl<E: fmt::Display> fmt::Display for JobFailure<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let who = format!("rank {}", self.rank);
        match &self.cause {
            Cause::Failed(error) => write!(f, "{who}: {error}"),
            Cause::Process(end) => f.write_str(&self.describe(&who, end)),
        }
    }
}
