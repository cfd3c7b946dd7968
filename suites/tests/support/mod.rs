//! What the test binaries of the memory units share.
//!
//! Each compiles its suite twice, as `rocm_7_11` and as `rocm_7_12`, because a retain takes
//! a reference only from HIP 7.12. The rigs that are made here play that module's version.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

use std::fmt::Debug;
use std::sync::Arc;

pub use ginproof_fakes::hip as calls;
use ginproof_fakes::{Calls, SweepReport};
use ginproof_memory::Seams;
pub use ginproof_memory::{Allocators, Error};
use ginproof_seams::exit::MockExit;
use ginproof_seams::hip::{AllocationProperties, Grant, Handle};
pub use ginproof_seams::hip::{HandleType, Location};
pub use ginproof_suites::memory::prelude::*;
pub use insta::assert_snapshot;
pub use rstest::rstest;

pub const PAGE: usize = 4096;
pub const GPU: Location = Location::Device(0);
pub const BROKEN: HipError = HipError::UNKNOWN;

pub const ROCM_6_4: u32 = 60_443_482;
pub const ROCM_7_0: u32 = 70_051_831;
pub const ROCM_7_11: u32 = 71_100_000;
pub const ROCM_7_12: u32 = 71_260_540;

fn version() -> u32 {
    match module_path!().split("::").nth(1) {
        Some("rocm_7_11") => ROCM_7_11,
        Some("rocm_7_12") => ROCM_7_12,
        other => panic!("the module {other:?} names no runtime"),
    }
}

#[rstest::fixture]
pub fn rig() -> Rig {
    let rig = Rig::new();
    set_version(&rig, version());
    rig
}

pub fn sweep<T, E>(scenario: impl Fn(&Rig) -> Result<T, E>) -> SweepReport {
    ginproof_fakes::sweep(|rig| {
        set_version(rig, version());
        scenario(rig)
    })
}

/// What is expected before HIP 7.12, and from it.
pub fn by_version<T>(before: T, from: T) -> T {
    if version() < ROCM_7_12 { before } else { from }
}

/// For a test of what came with 7.12: host VMM, or the release of a retained handle.
pub fn needs_7_12(rig: &Rig) {
    set_version(rig, ROCM_7_12);
}

pub fn set_version(rig: &Rig, version: u32) {
    rig.hip().configure(|runtime| runtime.version = version);
}

/// The allocators of a process whose exit handlers have begun. They must ask about that.
pub fn ending(rig: &Rig) -> Allocators {
    let mut exit = MockExit::new();
    exit.expect_has_begun().times(1..).return_const(true);
    let exit = Arc::new(exit);
    Allocators::start(Seams {
        exit,
        ..rig.memory_seams()
    })
}

pub fn expect_leaks(rig: &Rig, names: &[&str]) {
    names
        .iter()
        .for_each(|name| rig.expect(Finding::leak(*name)));
}

/// NCCL's code for a result.
pub fn status<T>(result: Result<T, Error>) -> Result<(), Status> {
    result.map(drop).map_err(Error::status)
}

/// The calls that make, map and unmake VMM memory.
pub fn vmm_calls(calls: Calls) -> Calls {
    calls.only(&["hip.mem_", "hip.address_", "hip.granularity"])
}

/// Maps these segments side by side, in one reservation.
pub fn map_segments(rig: &Rig, segments: &[(usize, Location)]) -> (DevicePtr, Vec<Handle>) {
    map_segments_as(rig, segments, HandleType::PosixFd)
}

pub fn map_segments_as(
    rig: &Rig,
    segments: &[(usize, Location)],
    handle_type: HandleType,
) -> (DevicePtr, Vec<Handle>) {
    let (hip, total) = (rig.hip(), segments.iter().map(|&(bytes, _)| bytes).sum());
    let start = hip.address_reserve(total, 0).unwrap();
    let (mut at, device) = (start, Location::Device(hip.current_device()));
    let map = |&(bytes, location)| {
        let properties = AllocationProperties::new(location, handle_type);
        let handle = hip.mem_create(bytes, properties).unwrap();
        hip.mem_map(at, bytes, handle).unwrap();
        hip.mem_set_access(at, bytes, &[Grant::read_write(device)])
            .unwrap();
        at = at.offset(bytes);
        handle
    };
    (start, segments.iter().map(map).collect())
}

/// Whether a release was failed, so that something is left through no fault of the unit.
pub fn jammed(calls: &Calls) -> bool {
    const RELEASES: [&str; 8] = [
        "free",
        "destroy",
        "release",
        "unmap",
        "deregister",
        "unbind",
        "close",
        "capture_mode",
    ];
    // After the first failure, a copy may be the one that takes a window off the GPU's table.
    const COPIES: [&str; 2] = ["hip.memcpy_async", "hip.stream_synchronize"];
    let failed = || calls.entries().iter().filter(|entry| entry.injected);
    failed().any(|entry| RELEASES.iter().any(|word| entry.name.contains(word)))
        || failed().skip(1).any(|entry| COPIES.contains(&entry.name))
}

/// One run of a sweep: `operation`, armed. If that fails, `state` must be as before unless
/// the clean-up was failed too, and a second try must work.
pub fn attempt<U, T, S: PartialEq + Debug>(
    rig: &Rig,
    unit: &mut U,
    state: impl Fn(&U) -> S,
    operation: impl Fn(&mut U) -> Result<T, Error>,
) -> (T, Result<(), Error>) {
    let before = state(unit);
    match rig.record(|| rig.armed(|| operation(unit))) {
        (Ok(value), _) => (value, Ok(())),
        (Err(error), calls) => {
            if !jammed(&calls) {
                assert_eq!(state(unit), before, "after \"{error}\"");
            }
            (operation(unit).expect("a second try works"), Err(error))
        }
    }
}

/// Checks a sweep, and lists once each the calls whose failure the operation got past.
#[track_caller]
pub fn absorbed(report: SweepReport) -> Vec<String> {
    report.assert_clean();
    let mut names = report.absorbed(FaultMode::Once);
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(str::to_owned).collect()
}

/// `others`, and the release that follows a retain where there is one, as [`absorbed`] sorts them.
pub fn and_a_retains_release(others: &[&'static str]) -> Vec<&'static str> {
    let mut names = [others, by_version(&[], &["hip.mem_release"])].concat();
    names.sort_unstable();
    names
}
