//! The tables of the verbs plugin on this machine's libibverbs, versions 14 to 17.

#![cfg(feature = "hw")]

use std::ffi::CStr;
use std::ops::Deref;
use std::sync::{Arc, LazyLock};

use ginproof_plugins::Verbs;
use ginproof_seams::Status;
use ginproof_seams::abi::export::Plugin;
use ginproof_seams::params::Env;
use ginproof_seams::rma::{OptionalCalls, Rma};
use ginproof_seams::verbs::RealIbv;

struct Exported;

impl Plugin for Exported {
    const NAME: &'static CStr = c"Verbs";

    fn rma() -> Result<impl Deref<Target: Rma>, Status> {
        static STARTED: LazyLock<Result<Verbs<RealIbv>, Status>> = LazyLock::new(start);
        STARTED.as_ref().map_err(|status| *status)
    }
}

fn start() -> Result<Verbs<RealIbv>, Status> {
    // SAFETY: the plugin keeps the verbs' handles to itself, and looks up the host's.
    let ibv = unsafe { RealIbv::load() }.map_err(|error| {
        tracing::warn!("RMA/Verbs: {error}");
        Status::System
    })?;
    Verbs::start(Arc::new(ibv), &Env)
}

ginproof_seams::export_rma_plugin!(Exported, OptionalCalls::ALL);
