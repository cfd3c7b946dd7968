//! What carries out the collectives, as a worker sees it.

use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::batch::WorkerState;
use super::call::{CollectiveCall, Position};
use super::number::Fp8Family;
use super::own::OwnRanks;
use crate::rma::PluginSource;
use ginproof_harness::ranks::CallTracker;

#[derive(Clone)]
pub enum Subject {
    /// Our reference collectives: the fake GPU, our windows and our proxy, over this plugin.
    Own(PluginSource),
    /// This NCCL or RCCL, on real GPUs. It needs the `hw` feature.
    Library(PathBuf),
}

impl Default for Subject {
    fn default() -> Self {
        Self::Own(PluginSource::Shm)
    }
}

/// How a worker's batch ends early.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum StepError {
    /// A finding's id, and its message.
    Failed(String, String),
    /// The machine or the subject lacks something, which the rest of the batch needs too.
    NotRun(String),
}

impl StepError {
    pub fn call_failed(message: impl Display) -> Self {
        Self::Failed("call-failed".into(), message.to_string())
    }
}

pub type Result<T = (), E = StepError> = std::result::Result<T, E>;

/// The ranks of one worker. A method acts on all of them, or else takes the position of
/// one among them.
pub trait LocalRanks {
    /// The FP8 formats to run.
    fn families(&self) -> &'static [Fp8Family];

    /// See [`CollectiveCall::wants_scratch`].
    fn wants_scratch(&self) -> bool;

    /// Gives each rank buffers of these sizes.
    fn allocate(&mut self, sizes: &[usize]) -> Result;

    /// Makes each buffer a symmetric window.
    fn register(&mut self) -> Result;

    fn write(&self, local: usize, at: Position, bytes: &[u8]) -> Result;

    fn read(&self, local: usize, at: Position, bytes: usize) -> Result<Vec<u8>>;

    /// Keeps `call` for the next [`LocalRanks::execute`], and runs none of it.
    fn record(&mut self, call: &CollectiveCall) -> Result;

    /// Replays what was recorded, or else makes `call`, and waits for it.
    fn execute(&mut self, call: &CollectiveCall) -> Result;

    /// Does a moment's work for peers that have yet to finish.
    fn serve(&mut self) -> Result;

    fn deregister(&mut self) -> Result;

    fn free(&mut self) -> Result;

    /// Ends the communicators. No other call follows.
    fn destroy(&mut self) -> Result;
}

/// What is known of a subject before its first case.
#[derive(Serialize, Deserialize)]
pub struct SubjectInfo {
    pub name: String,
    /// `None` if they are fakes.
    pub gpus: Option<u32>,
}

impl SubjectInfo {
    /// Why so many ranks can't run on this machine.
    pub fn lacks_gpus(&self, ranks: u32) -> Option<String> {
        let shares = std::env::var("NCCL_MULTI_RANK_GPU_ENABLE").is_ok_and(|on| on == "1");
        let gpus = self.gpus.filter(|&gpus| gpus < ranks && !shares)?;
        Some(format!(
            "{ranks} ranks on {gpus} GPU(s) need NCCL_MULTI_RANK_GPU_ENABLE=1"
        ))
    }
}

impl Subject {
    pub(super) fn identify(&self, tracker: &CallTracker) -> Result<SubjectInfo> {
        match self {
            Self::Own(source) => {
                let table = source.table(tracker).map_err(StepError::call_failed)?;
                let name = format!("ginproof's collectives over {}", table.name());
                Ok(SubjectInfo { name, gpus: None })
            }
            #[cfg(feature = "hw")]
            Self::Library(file) => super::library::identify(file),
            #[cfg(not(feature = "hw"))]
            Self::Library(_) => Err(needs_hw()),
        }
    }

    /// Makes the communicators of a worker whose environment has `flag`.
    pub(super) fn start<'a>(
        &self,
        state: &'a WorkerState<'a>,
        flag: bool,
    ) -> Result<Box<dyn LocalRanks + 'a>> {
        match self {
            Self::Own(source) => Ok(Box::new(OwnRanks::start(state, source, flag)?)),
            #[cfg(feature = "hw")]
            Self::Library(file) => Ok(Box::new(super::library::LibraryRanks::start(state, file)?)),
            #[cfg(not(feature = "hw"))]
            Self::Library(_) => Err(needs_hw()),
        }
    }
}

#[cfg(not(feature = "hw"))]
fn needs_hw() -> StepError {
    StepError::NotRun("a library needs a ginproof that was built with --features hw".into())
}
