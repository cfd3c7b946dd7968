//! The options of `ginproof check` on a proxy.

use std::path::PathBuf;

use ginproof_fakes::Fault;
use ginproof_harness::CaseFilter;

use crate::accepted::Accepted;
use crate::implementation::Implementation;

#[derive(Clone, Default)]
pub struct Options {
    pub implementation: Implementation,
    pub cases: CaseFilter,
    /// Only this fault of each sweep.
    pub fault: Option<Fault>,
    /// How many random runs to compare with our proxy, if not 200. Our own proxy has none.
    pub runs: Option<u64>,
    /// The seed of the first random run. The others count on from it.
    pub seed: u64,
    /// Whether to take one ring past its 2^32nd descriptor, which takes minutes.
    pub soak: bool,
    /// The folder for the trace of a random run that differs.
    pub out: PathBuf,
    /// Whether to pass in spite of the release's known bugs.
    pub allow_known: bool,
    pub accepted: Accepted,
    pub verbose: bool,
}
