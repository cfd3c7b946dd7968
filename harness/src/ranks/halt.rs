//! Why a job ended early, and where each rank was at the time.

use std::fmt;

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Call;
use crate::process::Lost;

/// A job that did not finish. It displays as, say, `rank 2 crashed with SIGSEGV in iput`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Halt<E> {
    /// The rank to blame. One that died comes before any that failed for want of it.
    pub rank: u32,
    /// What became of it.
    pub cause: Cause<E>,
    /// Each rank's state when the job was stopped, if that is known.
    pub scenes: Vec<Scene>,
}

/// What became of a rank.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub enum Cause<E> {
    /// Its closure returned this error.
    Failed(E),
    /// Its process died or hung.
    Lost(Lost),
}

/// One rank's state when a job was stopped.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scene {
    /// Of the calls that its threads were in, the one that had lasted longest.
    pub call: Option<Call>,
    /// The end of its standard output and error.
    pub output: String,
    /// How it had ended, if it had.
    pub end: Option<Lost>,
}

impl<E> Halt<E> {
    /// The state of the rank to blame.
    pub fn scene(&self) -> Option<&Scene> {
        self.scenes.get(self.rank as usize)
    }

    /// What it displays as, when its cause is `lost`.
    pub fn describe(&self, lost: &Lost) -> String {
        let call = self.scene().and_then(|scene| scene.call.as_ref());
        let call = call.map(|call| format!(" in {}", call.name));
        let (rank, call) = (self.rank, call.unwrap_or_default());
        match lost {
            Lost::NotStarted(why) => format!("could not run a worker: {why}"),
            Lost::Hung => format!("rank {rank} hung{call}"),
            lost => format!("rank {rank} {lost}{call}"),
        }
    }

    pub(super) fn bare(rank: u32, lost: Lost) -> Self {
        let (cause, scenes) = (Cause::Lost(lost), Vec::new());
        Self {
            rank,
            cause,
            scenes,
        }
    }
}

impl Halt<Value> {
    pub(super) fn typed<E: serde::de::DeserializeOwned>(self) -> Halt<E> {
        let cause = match self.cause {
            Cause::Failed(failure) => super::read(failure).map_or_else(Cause::Lost, Cause::Failed),
            Cause::Lost(lost) => Cause::Lost(lost),
        };
        let (rank, scenes) = (self.rank, self.scenes);
        Halt {
            rank,
            cause,
            scenes,
        }
    }
}

impl<E: fmt::Display> fmt::Display for Halt<E> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.cause {
            Cause::Failed(failure) => write!(f, "rank {}: {failure}", self.rank),
            Cause::Lost(lost) => f.write_str(&self.describe(lost)),
        }
    }
}
