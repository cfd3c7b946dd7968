//! What carries out the collectives, as a worker sees it.

use std::fmt::Display;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::call::{Call, Place};
use super::life::Post;
use super::number::Family;
use super::own::Own;
use crate::plugin::Source;
use ginproof_harness::ranks::CallTracker;

/// What carries out the collectives.
#[derive(Clone)]
#[non_exhaustive]
pub enum Subject {
    /// Our reference collectives: the fake GPU, our windows and our proxy, over this plugin.
    Own(Source),
    /// This NCCL or RCCL, on real GPUs. It needs the `hw` feature.
    Library(PathBuf),
}

/// How a worker's sweep ends early.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Stop {
    /// A finding's id, and its message.
    Failed(String, String),
    /// The machine or the subject lacks something, which the rest of the sweep needs too.
    NotRun(String),
}

impl Stop {
    pub fn call_failed(message: impl Display) -> Self {
        Self::Failed("call-failed".into(), message.to_string())
    }
}

pub type Done<T = ()> = Result<T, Stop>;

/// The ranks of one worker. A method acts on all of them, or else takes the position of
/// one among them.
pub trait Ranks {
    /// The FP8 formats to run.
    fn families(&self) -> &'static [Family];

    /// See [`Call::wants_scratch`].
    fn wants_scratch(&self) -> bool;

    /// Gives each rank buffers of these sizes.
    fn allocate(&mut self, sizes: &[usize]) -> Done;

    /// Makes each buffer a symmetric window.
    fn register(&mut self) -> Done;

    fn write(&self, local: usize, at: Place, bytes: &[u8]) -> Done;

    fn read(&self, local: usize, at: Place, bytes: usize) -> Done<Vec<u8>>;

    /// Keeps `call` for the next [`Ranks::execute`], and runs none of it.
    fn record(&mut self, call: &Call) -> Done;

    /// Replays what was recorded, or else makes `call`, and waits for it.
    fn execute(&mut self, call: &Call) -> Done;

    /// Does a moment's work for peers that have yet to finish.
    fn serve(&mut self) -> Done;

    fn deregister(&mut self) -> Done;

    fn free(&mut self) -> Done;

    /// Ends the communicators. No other call follows.
    fn destroy(&mut self) -> Done;
}

/// What is known of a subject before its first case.
#[derive(Serialize, Deserialize)]
pub struct Identity {
    pub name: String,
    /// `None` if they are fakes.
    pub gpus: Option<u32>,
    /// Whether the flag's decisions can be seen.
    pub shows_flag: bool,
}

impl Identity {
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
    pub(super) fn identify(&self, trail: &CallTracker) -> Done<Identity> {
        match self {
            Self::Own(source) => {
                let plugin = source.table(trail).map_err(Stop::call_failed)?.name();
                Ok(self.named(format!("ginproof's collectives over {plugin}"), None))
            }
            #[cfg(feature = "hw")]
            Self::Library(file) => {
                let (name, gpus) = super::library::identify(file)?;
                Ok(self.named(name, Some(gpus)))
            }
            #[cfg(not(feature = "hw"))]
            Self::Library(_) => Err(needs_hw()),
        }
    }

    pub(super) fn named(&self, name: String, gpus: Option<u32>) -> Identity {
        let shows_flag = matches!(self, Self::Own(_));
        Identity {
            name,
            gpus,
            shows_flag,
        }
    }

    /// Makes the communicators of a worker whose environment has `flag`.
    pub(super) fn start<'a>(&self, post: &'a Post<'a>, flag: bool) -> Done<Box<dyn Ranks + 'a>> {
        match self {
            Self::Own(source) => Ok(Box::new(Own::start(post, source, flag)?)),
            #[cfg(feature = "hw")]
            Self::Library(file) => Ok(Box::new(super::library::Library::start(post, file)?)),
            #[cfg(not(feature = "hw"))]
            Self::Library(_) => Err(needs_hw()),
        }
    }
}

#[cfg(not(feature = "hw"))]
fn needs_hw() -> Stop {
    Stop::NotRun("a library needs a ginproof that was built with --features hw".into())
}
