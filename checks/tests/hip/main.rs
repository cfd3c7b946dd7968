//! The contract of the GPU seam, on each runtime that the fake can play.

#[path = "../../../suites/src/hip/cases/mod.rs"]
mod cases;

use std::sync::Arc;

use ginproof_fakes::{FindingKind, Rig};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Hip, HipError, HostFlags, Runtime, Vendor};
use ginproof_suites::{CaseOutcome, hip};

const HOST_VMM: &str = "the runtime lacks VMM on the host";
const DMABUF: &str = "the runtime lacks DMA-BUF export";
const RETAIN: &str = "the runtime lacks a retain that takes a reference";
const SUSPEND: &str = "the runtime lacks the VMM that a suspend needs";
const GRANTS: &str = "the runtime lacks a check of who is granted access";
const UNJOINED: &str = "the runtime lacks an end to a failed capture";

#[rstest::rstest]
#[case::rocm_6_4(
    Vendor::Hip,
    60_443_482,
    &[UNJOINED, GRANTS, RETAIN, HOST_VMM, DMABUF, DMABUF, DMABUF, SUSPEND, SUSPEND]
)]
#[case::rocm_7_0(Vendor::Hip, 70_051_831, &[RETAIN, HOST_VMM])]
#[case::rocm_7_12(Vendor::Hip, 71_260_540, &[])]
#[case::rocm_7_14(Vendor::Hip, 71_400_000, &[])]
#[case::rocm_7_17(Vendor::Hip, 71_700_000, &[])]
#[case::cuda_12_8(Vendor::Cuda, 12_080, &[])]
fn the_contract_holds_on_two_devices_with_large_granules(
    #[case] vendor: Vendor,
    #[case] version: u32,
    #[case] not_run: &[&str],
) {
    let fresh_rig = || {
        let rig = Rig::new();
        let runtime = rig.hip();
        runtime.configure(|runtime| *runtime = Runtime::new(vendor, version));
        runtime.set_device_count(2);
        runtime.configure_devices(|device| device.granularity = 2 << 20);
        rig
    };
    let mut reasons = Vec::new();
    for case in cases::all() {
        match case.run(None, fresh_rig) {
            CaseOutcome::Plain(verdict) => assert_eq!(verdict.to_string(), "", "{}", case.name),
            CaseOutcome::NotRun(reason) => reasons.push(reason),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(reasons, not_run);
}

/// As on a real runtime, no case may leave anything behind that fails the next.
#[test]
fn the_cases_can_share_one_runtime_and_one_second_process() {
    let (host, other) = (Rig::new(), Rig::new());
    let (runtime, second) = (host.hip(), other.hip());
    runtime.configure(|runtime| runtime.version = 71_700_000);
    let peer: hip::Peer = Arc::new(move |errand| errand.run(&*second, &*second));
    for case in cases::all() {
        let rig = || hip::rig_with(runtime.clone(), runtime.clone(), peer.clone());
        match case.run(None, rig) {
            CaseOutcome::Plain(verdict) => assert_eq!(verdict.to_string(), "", "{}", case.name),
            other => panic!("{}: {other:?}", case.name),
        }
    }
    let kinds = Vec::from_iter(host.finish().findings.iter().map(|finding| finding.kind));
    assert_eq!(kinds, [FindingKind::Misuse; 4]);
}

#[test]
fn a_case_that_needs_more_than_the_seam_is_not_run_without_it() {
    let (host, cases) = (Rig::new(), cases::all());
    let case = cases.iter().find(|case| case.rules == ["Events"]).unwrap();
    let outcome = case.run(None, || hip::rig_on(host.hip()));
    assert!(matches!(outcome, CaseOutcome::NotRun(_)), "{outcome:?}");
}

#[test]
fn freeing_pinned_memory_as_a_block_is_a_finding_on_cuda() {
    let rig = Rig::new();
    let runtime = rig.hip();
    runtime.configure(|runtime| *runtime = Runtime::new(Vendor::Cuda, 13_000));
    let pinned = runtime
        .host_malloc(64, HostFlags::default())
        .unwrap()
        .unwrap();
    let freed = runtime.free(DevicePtr(pinned.address()));
    assert_eq!(freed, Err(HipError::INVALID_VALUE));
    // SAFETY: the block is still ours, and nothing uses it.
    unsafe { runtime.host_free(pinned) }.unwrap();
    let kinds = Vec::from_iter(rig.finish().findings.iter().map(|finding| finding.kind));
    assert_eq!(kinds, [FindingKind::WrongFree]);
}
