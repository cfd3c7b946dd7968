//! The plugins' microtests, the C boundary that they cross, and the burst.

mod abi;
mod burst;
mod example;
mod shm;
mod traced;

use std::path::PathBuf;

use ginproof_fakes::Rig;

#[rstest::fixture]
fn rig() -> Rig {
    Rig::new()
}

/// The library of one of our plugins, which Cargo has built beside this test.
fn built(name: &str) -> PathBuf {
    let file = format!("libginproof_rma_{name}.so");
    std::env::current_exe().unwrap().with_file_name(file)
}
