//! What the test binaries of the memory units share.
//!
//! A test runs on a fake ROCm 7.11 and on a fake 7.12, because a retain takes a reference only
//! from 7.12. A test that needs 7.12, or that sets a version itself, runs once on [`rig`].

#![allow(dead_code, unused_imports, reason = "each binary uses a part")]

use std::fmt::Debug;
use std::sync::Arc;

pub use ginproof_fakes::hip as calls;
use ginproof_fakes::{Calls, SweepReport};
pub use ginproof_memory::{Allocators, Error};
use ginproof_memory::{Block, Seams, Usage};
use ginproof_seams::exit::MockExit;
use ginproof_seams::hip::{AllocationProperties, Grant, Handle};
pub use ginproof_seams::hip::{HandleType, Location};
pub use ginproof_suites::memory::prelude::*;
pub use insta::assert_snapshot;
pub use rstest::rstest;

pub const PAGE: usize = 4096;
pub const GPU: Location = Location::Device(0);
pub const FD: HandleType = HandleType::PosixFd;
pub const BROKEN: HipError = HipError::UNKNOWN;

pub const ROCM_6_4: u32 = 60_443_482;
pub const ROCM_7_0: u32 = 70_051_831;
pub const ROCM_7_11: u32 = 71_100_000;
pub const ROCM_7_12: u32 = 71_260_540;

#[rstest::fixture]
pub fn rig() -> Rig {
    rig_on(ROCM_7_12)
}

pub fn rig_on(version: u32) -> Rig {
    let rig = Rig::new();
    set_version(&rig, version);
    rig
}

pub fn sweep_on<T, E>(version: u32, scenario: impl Fn(&Rig) -> Result<T, E>) -> SweepReport {
    sweep(|rig| {
        set_version(rig, version);
        scenario(rig)
    })
}

/// What is expected before HIP 7.12, and from it.
pub fn by_version<T>(version: u32, before: T, from: T) -> T {
    if version < ROCM_7_12 { before } else { from }
}

pub fn set_version(rig: &Rig, version: u32) {
    rig.hip().configure(|runtime| runtime.version = version);
}

/// The allocators of a process whose exit handlers have begun. They must ask about that.
pub fn exiting_allocators(rig: &Rig) -> Allocators {
    let mut exit = MockExit::new();
    exit.expect_has_begun().times(1..).return_const(true);
    let exit = Arc::new(exit);
    Allocators::new(Seams {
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

/// [`map_segments`], as a block of `process` that frees them, and their handles.
pub fn owned_segments(
    rig: &Rig,
    process: &Allocators,
    segments: &[(usize, Location)],
) -> (Block, Vec<Handle>) {
    let (start, handles) = map_segments(rig, segments);
    // SAFETY: the memory is ours.
    (unsafe { process.adopt(start, segments.len()) }, handles)
}

/// [`map_segments`], as an import of `process`: only the mappings keep the memory alive.
pub fn imported_segments(rig: &Rig, process: &Allocators, segments: &[(usize, Location)]) -> Block {
    let (start, handles) = map_segments(rig, segments);
    for handle in handles {
        rig.hip().mem_release(handle).unwrap();
    }
    // SAFETY: the mappings are ours.
    unsafe { process.adopt_imported(start, segments.len()) }
}

pub fn usage(blocks: i64, bytes: i64) -> Usage {
    Usage { blocks, bytes }
}

/// Whether a fault hit the clean-up, so that the unit is not to blame for what is left.
pub fn cleanup_failed(calls: &Calls) -> bool {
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
            if !cleanup_failed(&calls) {
                assert_eq!(state(unit), before, "after \"{error}\"");
            }
            (operation(unit).expect("a second try works"), Err(error))
        }
    }
}

/// Checks a sweep, and lists once each the calls whose failure the operation tolerated.
#[track_caller]
pub fn absorbed(report: SweepReport) -> Vec<String> {
    report.assert_clean();
    let mut names = report.absorbed(FaultMode::Once);
    names.sort_unstable();
    names.dedup();
    names.into_iter().map(str::to_owned).collect()
}

/// `others`, and the release that follows a retain where there is one, as [`absorbed`] sorts them.
pub fn with_retain_release(version: u32, others: &[&'static str]) -> Vec<&'static str> {
    let mut names = [others, by_version(version, &[], &["hip.mem_release"])].concat();
    names.sort_unstable();
    names
}
