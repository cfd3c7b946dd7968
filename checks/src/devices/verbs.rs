//! This machine's verbs devices.

use std::sync::Arc;

use ginproof_plugins::Verbs;
pub use ginproof_plugins::VerbsPort;
use ginproof_seams::params::Env;
use ginproof_seams::verbs::RealIbv;

/// Every port, as the verbs plugin judges it in this environment, or why none can be listed.
pub fn list() -> Result<Vec<VerbsPort>, String> {
    // SAFETY: only the plugin holds its handles.
    let ibv = unsafe { RealIbv::load() }.map_err(|error| error.to_string())?;
    Verbs::list_ports(&Arc::new(ibv), &Env)
}
