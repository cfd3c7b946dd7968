//! What reads the real environment. That is the process's, so every test here is serial.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use ginproof_fakes::{Fault, Rig, sweep};
use ginproof_seams::params::{Env, Params};
use ginproof_seams::rma::Rma;
use serial_test::serial;

/// Sets a variable until it is dropped.
struct Variable(&'static str);

fn set(name: &'static str, value: impl AsRef<OsStr>) -> Variable {
    // SAFETY: no other test is running.
    unsafe { std::env::set_var(name, value) };
    Variable(name)
}

impl Drop for Variable {
    fn drop(&mut self) {
        // SAFETY: no other test is running.
        unsafe { std::env::remove_var(self.0) };
    }
}

/// The faults that a sweep of one call tries.
fn faults_tried() -> Vec<String> {
    let report = sweep(|rig| rig.nic().devices());
    Vec::from_iter(report.runs.iter().map(|run| run.fault.to_string()))
}

#[test]
#[serial]
fn a_rig_does_not_see_the_real_environment() {
    let _set = set("NCCL_DEPTH", "16");
    assert_eq!(Env.get("NCCL_DEPTH").as_deref(), Some("16"));
    assert_eq!(Rig::new().host().params.get("NCCL_DEPTH"), None);
}

#[test]
#[serial]
fn a_variable_that_is_no_utf_8_is_still_set() {
    let _set = set("NCCL_DEPTH", OsStr::from_bytes(b"16\xff"));
    assert_eq!(Env.get("NCCL_DEPTH").as_deref(), Some("16\u{fffd}"));
}

#[test]
#[serial]
fn the_variable_replays_one_fault_alone() {
    let _set = set(Fault::VARIABLE, "kind:1");
    assert_eq!(faults_tried(), ["kind:1"]);
}

#[test]
#[serial]
fn a_blank_fault_is_no_fault() {
    let _set = set(Fault::VARIABLE, " ");
    assert_eq!(faults_tried(), ["once:1", "from:1", "kind:1"]);
}

#[test]
#[serial]
#[should_panic(expected = "GINPROOF_FAULT: \"soon\" is not a fault")]
fn a_fault_that_cannot_be_read_fails_the_sweep() {
    let _set = set(Fault::VARIABLE, "soon");
    faults_tried();
}
