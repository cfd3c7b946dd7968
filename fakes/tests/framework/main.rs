//! The rig's own tests. A finding that is missed would be a false pass, so most of these
//! provoke a finding and check its whole text.

mod dmabuf;
mod fabric;
mod gpu;
mod group;
mod hip_blocks;
mod hip_events;
mod hip_graphs;
mod hip_ipc;
mod hip_model;
mod hip_places;
mod hip_pools;
mod hip_races;
mod hip_releases;
mod hip_runtime;
mod hip_vmm;
mod hip_work;
mod hooks;
mod journal;
mod ledger;
mod locks;
mod logs;
mod memory;
mod nic;
mod os;
mod registry;
mod rig;
mod sweep;
mod verbs;
mod work_requests;

use std::panic::{AssertUnwindSafe, catch_unwind};

use ginproof_fakes::Rig;

const NONE: [&str; 0] = [];

/// The findings of `body` on a fresh rig.
fn findings(body: impl FnOnce(&Rig)) -> Vec<String> {
    let verdict = Rig::new().run(body);
    verdict.findings.iter().map(ToString::to_string).collect()
}

/// The same, without the call that each was made in.
fn reported(body: impl FnOnce(&Rig)) -> Vec<String> {
    let without_call = |text: &String| text.split(" in call ").next().unwrap().to_owned();
    findings(body).iter().map(without_call).collect()
}

/// The resource that each finding is about.
fn resources(found: &[String]) -> Vec<&str> {
    Vec::from_iter(found.iter().filter_map(|it| it.split(' ').nth(1)))
}

/// What `action` panics with.
#[track_caller]
fn panic_of<T>(action: impl FnOnce() -> T) -> String {
    let Err(payload) = catch_unwind(AssertUnwindSafe(action)) else {
        panic!("there was no panic");
    };
    let text = payload.downcast_ref::<&str>().map(ToString::to_string);
    text.unwrap_or_else(|| *payload.downcast().unwrap())
}
