//! How to check a plugin.

use std::sync::Arc;
use std::time::Duration;

use ginproof_harness::{CaseFilter, Replay};
use ginproof_seams::hip::Hip;

use crate::rma::PluginSource;

/// Finds the GPU runtime, in a worker. The error says why there is none.
pub type FindGpu = fn() -> Result<Arc<dyn Hip>, String>;

/// The [`FindGpu`] for this machine's HIP or CUDA.
#[cfg(feature = "hw")]
pub fn real_gpu() -> Result<Arc<dyn Hip>, String> {
    // SAFETY: the cases pass back only handles that they hold.
    let found = unsafe { ginproof_seams::hip::RealHip::find() };
    Ok(Arc::new(found.map_err(|why| why.to_string())?))
}

#[derive(Clone, Default)]
pub struct Options {
    pub source: PluginSource,
    pub cases: CaseFilter,
    /// The version of the table to use, in place of the one that NCCL would take.
    pub version: Option<u32>,
    pub net: bool,
    pub device: u32,
    /// Puts the buffers in GPU memory, in place of host memory.
    pub gpu: Option<FindGpu>,
    /// How long a call may take. A request has half of this to finish, and its bytes a
    /// tenth more to show. Once a case has failed for lack of time, the rest get a fifth.
    pub timeout: Duration,
    /// Whether a warning fails the run.
    pub strict: bool,
    pub verbose: bool,
    /// The command of this run, without `--case`.
    pub replay: Replay,
}
