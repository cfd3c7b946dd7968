//! What the test binaries of the memory units share.

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

use std::fmt::Debug;

pub use ginproof_fakes::hip as calls;
use ginproof_fakes::{Calls, SweepReport};
pub use ginproof_memory::{Allocators, Error};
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
pub const ROCM_7_12: u32 = 71_260_540;

#[rstest::fixture]
pub fn rig() -> Rig {
    Rig::new()
}

pub fn set_version(rig: &Rig, version: u32) {
    rig.hip().configure(|runtime| runtime.version = version);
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
