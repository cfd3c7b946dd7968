//! The proxy's microtests: the cases that hold for any proxy, and then what only ours
//! promises.

#[path = "../../src/proxy/cases/mod.rs"]
mod cases;

mod allocations;
mod dmabuf;
mod documented;
mod failures;
mod journals;
mod limits;
mod logs;
mod ring_depth;
mod ring_loom;
mod ring_model;
mod ring_stragglers;
mod threads;
mod traces;

use ginproof_suites::proxy::prelude::*;

#[rstest::fixture]
fn rig() -> Rig {
    Rig::new()
}
