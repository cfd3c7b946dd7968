//! The tables of [`Shm`], versions 14 to 17.

use ginproof_plugins::Shm;
use ginproof_seams::rma::OptionalCalls;

ginproof_seams::export_rma_plugin!(Shm, OptionalCalls::ALL);
