//! The plugins' microtests, the C boundary that they cross, and the burst.

mod abi;
mod burst;
mod example;
mod shm;
mod traced;

use std::path::PathBuf;

use ginproof_fakes::Rig;
use ginproof_seams::rma::{ContextSet, Lane, Place, Signal, SignalOp};
const LANE: Lane = Lane {
    set: ContextSet(1),
    context: 0,
    peer: 1,
};
/// Its value is not 1, so that a plugin which adds the value shows.
fn increment(place: Place, strong: bool) -> Signal {
    Signal {
        place,
        op: SignalOp::Inc,
        value: 9,
        strong,
    }
}

#[rstest::fixture]
fn rig() -> Rig {
    Rig::new()
}

/// The library of one of our plugins, which Cargo has built beside this test.
fn built(name: &str) -> PathBuf {
    let file = format!("libginproof_rma_{name}.so");
    std::env::current_exe().unwrap().with_file_name(file)
}
