//! Runs that were recorded from NCCL 2.32.7's proxy.

use std::path::PathBuf;

use ginproof_fakes::Rig;
use ginproof_suites::trace::{Trace, replay};
use rstest::rstest;

use crate::rig;

#[rstest]
fn nccl_did_the_same(rig: Rig, #[files("traces/*.jsonl")] path: PathBuf) {
    let trace = Trace::open(&path).unwrap();
    replay(&rig, &trace).unwrap_or_else(|difference| panic!("{difference}"));
}
