//! The contract of the GPU seam, on each runtime that the fake can play.

#[path = "../../../suites/src/hip/cases/mod.rs"]
mod cases;

use ginproof_fakes::{FindingKind, Rig};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Hip, HipError, HostFlags, Runtime, Vendor};
use ginproof_suites::{CaseOutcome, hip};

const HOST_VMM: &str = "the runtime lacks VMM on the host";
const DMABUF: &str = "the runtime lacks DMA-BUF export";
const RETAIN: &str = "the runtime lacks a retain that takes a reference";
const SUSPEND: &str = "the runtime lacks the VMM that a suspend needs";

#[rstest::rstest]
#[case::rocm_6_4(Vendor::Hip, 60_443_482, &[RETAIN, HOST_VMM, DMABUF, DMABUF, DMABUF, SUSPEND, SUSPEND])]
#[case::rocm_7_0(Vendor::Hip, 70_051_831, &[RETAIN, HOST_VMM])]
#[case::cuda_12_8(Vendor::Cuda, 12_080, &[])]
fn the_contract_holds_on_two_devices_with_large_granules(
    #[case] vendor: Vendor,
    #[case] version: u32,
    #[case] not_run: &[&str],
) {
    let host = Rig::new();
    let runtime = host.hip();
    runtime.configure(|runtime| *runtime = Runtime::new(vendor, version));
    runtime.set_device_count(2);
    runtime.configure_devices(|device| device.granularity = 2 << 20);

    let mut reasons = Vec::new();
    for case in cases::all() {
        match case.run(None, || hip::rig_on(runtime.clone())) {
            CaseOutcome::Plain(verdict) => assert_eq!(verdict.to_string(), "", "{}", case.name),
            CaseOutcome::NotRun(reason) => reasons.push(reason),
            other => panic!("{other:?}"),
        }
    }
    assert_eq!(reasons, not_run);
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
