//! How to check a plugin.

use std::fmt;
use std::ops::RangeInclusive;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use ginproof_harness::{CaseFilter, Error, Replay};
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
    /// Whether the first failure ends the run.
    pub fail_fast: bool,
    /// Whether a failure may turn out to be accepted, and so must not cut the rest short. Under
    /// a launcher, rank 0's counts.
    pub may_be_accepted: bool,
    /// How many random runs to make, if not one.
    pub runs: Option<u64>,
    /// The seed of the first.
    pub seed: u64,
    /// The only steps of it to take.
    pub steps: Option<StepList>,
    pub verbose: bool,
    /// The command of this run, without `--case`.
    pub replay: Replay,
}

/// Steps of a random run, written as `3,17,40-45`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct StepList(Vec<RangeInclusive<usize>>);

impl StepList {
    /// `numbers` must rise.
    pub(super) fn of(numbers: Vec<usize>) -> Self {
        let runs = numbers.chunk_by(|a, b| a + 1 == *b);
        Self(runs.map(|run| run[0]..=run[run.len() - 1]).collect())
    }

    /// The numbers, for a run that has `steps` steps.
    pub(super) fn numbers(&self, steps: usize) -> Result<Vec<usize>, Error> {
        match self
            .0
            .iter()
            .map(|range| *range.end())
            .find(|last| *last >= steps)
        {
            Some(last) => Err(Error::BadInput(format!(
                "there is no step {last}: the run of this seed and these ranks has {steps}"
            ))),
            None => Ok(self.0.iter().cloned().flatten().collect()),
        }
    }
}

impl FromStr for StepList {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let range = |part: &str| {
            let (first, last) = part.split_once('-').unwrap_or((part, part));
            let [first, last] = [first, last].map(|number| number.trim().parse().ok());
            Some(first?..=last?).filter(|range| !range.is_empty())
        };
        let ranges = text.split(',').map(range).collect::<Option<_>>();
        ranges
            .map(Self)
            .ok_or_else(|| "steps are written like 3,17,40-45".into())
    }
}

impl fmt::Display for StepList {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let part = |range: &RangeInclusive<usize>| match range.clone().into_inner() {
            (first, last) if first == last => first.to_string(),
            (first, last) => format!("{first}-{last}"),
        };
        f.write_str(&Vec::from_iter(self.0.iter().map(part)).join(","))
    }
}
