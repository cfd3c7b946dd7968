//! The tables of [`Example`], versions 14 to 17.

use ginproof_plugins::Example;
use ginproof_seams::rma::OptionalCalls;

ginproof_seams::export_rma_plugin!(Example, OptionalCalls::ALL);
