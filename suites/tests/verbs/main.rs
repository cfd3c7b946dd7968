//! The verbs plugin's microtests, and the contract that holds its fake to a real device.

mod burst;
mod choice;
mod cluster;
mod contexts;
mod contract;
mod data;
mod failures;
mod registration;
mod rendezvous;

use ginproof_fakes::Rig;

#[rstest::fixture]
fn rig() -> Rig {
    Rig::new()
}
