//! Capture modes, side streams, and the copies that use them.

use ginproof_memory::Fill;
use ginproof_seams::hip::{CaptureMode, StreamFlags};

use crate::support::*;

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a8_allocations_and_copies_work_during_a_capture(rig: Rig, #[values(0, 1)] cumem: u8) {
    rig.set_param("NCCL_CUMEM_ENABLE", cumem);
    let (process, hip) = (rig.allocators(), rig.hip());
    hip.exchange_capture_mode(CaptureMode::ThreadLocal).unwrap();
    hip.set_capturing(true);
    let _pinned = process.pinned(8).unwrap();
    let mut block = process.device(8, Fill::Zeroed, None).unwrap();
    process.upload(block.address(), &[1]).unwrap();
    process.download(&mut [0], block.address()).unwrap();
    block.free().unwrap();
    hip.set_capturing(false);
    assert_eq!(
        hip.exchange_capture_mode(CaptureMode::Global),
        Ok(CaptureMode::ThreadLocal)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a9_a_gpu_and_a_priority_have_one_stream(rig: Rig) {
    rig.hip().set_device_count(3);
    rig.hip()
        .configure_device(2, |device| device.pci_bus = 0x10);
    let process = rig.allocators();
    let shares = [(0, 0), (0, 0), (2, 0), (0, -1), (1, 0)].map(|(device, priority)| {
        rig.hip().set_device(device).unwrap();
        process.side_stream(priority).unwrap()
    });
    let is_first = shares
        .each_ref()
        .map(|share| share.stream() == shares[0].stream());
    assert_eq!(is_first, [true, true, true, false, false]);
    assert_eq!(rig.ledger().live().len(), 3);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a9_the_priority_is_clamped_before_it_is_looked_up(rig: Rig) {
    let process = rig.allocators();
    let (_shares, calls) =
        rig.record(|| [-9, -1, 0, 9, 1].map(|priority| process.side_stream(priority)));
    let created = calls.of::<calls::StreamCreateWithPriority>();
    assert_eq!(
        created.iter().map(|call| call.priority).collect::<Vec<_>>(),
        [-1, 0, 1]
    );
    assert!(
        created
            .iter()
            .all(|call| call.flags == StreamFlags::NonBlocking)
    );
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a9_without_a_range_the_priority_is_0(rig: Rig) {
    let _silent = rig.on::<calls::StreamPriorityRange>().fail(BROKEN);
    let (_share, calls) = rig.record(|| rig.allocators().side_stream(-1));
    assert_eq!(calls.of::<calls::StreamCreateWithPriority>()[0].priority, 0);
    assert_eq!(rig.take_logs().warnings().len(), 1);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a10_the_last_share_destroys_the_stream(rig: Rig) {
    let process = rig.allocators();
    let [first, last] = [0; 2].map(|priority| process.side_stream(priority).unwrap());
    assert_eq!((first.close(), rig.ledger().live().len()), (Ok(()), 1));
    assert_eq!((last.close(), rig.ledger().live().len()), (Ok(()), 0));
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a10_a_stream_is_forgotten_even_if_it_cannot_be_destroyed(rig: Rig) {
    let process = rig.allocators();
    let _stuck = rig.on::<calls::StreamDestroy>().fail(BROKEN);
    assert_eq!(
        status(process.side_stream(0).unwrap().close()),
        Err(Status::Hip)
    );
    assert!(process.find_side_stream(0).unwrap().is_none());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a10_a_failed_create_stores_nothing(rig: Rig) {
    let process = rig.allocators();
    let _full = rig.on::<calls::StreamCreateWithPriority>().fail(BROKEN);
    assert_eq!(status(process.side_stream(0)), Err(Status::Hip));
    assert!(process.find_side_stream(0).unwrap().is_none());
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a11_a_lookup_goes_by_the_current_device(rig: Rig) {
    rig.hip().set_device_count(2);
    let process = rig.allocators();
    let share = process.side_stream(0).unwrap();
    let found = || {
        process
            .find_side_stream(0)
            .unwrap()
            .map(|found| found.stream())
    };
    assert_eq!(found(), Some(share.stream()));
    rig.hip().set_device(1).unwrap();
    assert_eq!(found(), None);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn a11_a_copy_uses_the_side_stream_or_else_a_private_one(rig: Rig) {
    let process = rig.allocators();
    let block = process.device(2, Fill::Raw, None).unwrap();
    let upload = || {
        let (_, calls) = rig.record(|| process.upload(block.address(), &[1, 2]).unwrap());
        calls.only(&["hip.stream_c", "hip.stream_s", "hip.stream_d", "hip.memcpy"])
    };
    insta::allow_duplicates! {
        assert_snapshot!(upload(), @"
        hip.stream_create(NonBlocking) -> stream#0
        hip.memcpy_async(dev#0, addr?0, 2, HostToDevice, stream#0)
        hip.stream_synchronize(stream#0)
        hip.stream_destroy(stream#0)
        ");
    }
    let _share = process.side_stream(0).unwrap();
    insta::allow_duplicates! {
        assert_snapshot!(upload(), @"
        hip.memcpy_async(dev#0, addr?0, 2, HostToDevice, stream#1)
        hip.stream_synchronize(stream#1)
        ");
    }
    let mut back = [0; 2];
    process.download(&mut back, block.address()).unwrap();
    assert_eq!(back, [1, 2]);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b7_a_failed_lookup_restores_the_capture_mode(rig: Rig) {
    let process = rig.allocators();
    let block = process.device(1, Fill::Raw, None).unwrap();
    let _lost = rig.on::<calls::PciBusId>().fail(BROKEN);
    assert_eq!(
        status(process.device(1, Fill::Zeroed, None)),
        Err(Status::Hip)
    );
    assert_eq!(
        status(process.upload(block.address(), &[1])),
        Err(Status::Hip)
    );
    assert_eq!(rig.hip().capture_mode(), CaptureMode::Global);
}

#[rstest(rig => [rig_on(ROCM_7_11), rig_on(ROCM_7_12)])]
fn b8_a_failed_copy_destroys_its_stream(rig: Rig) {
    let process = rig.allocators();
    let block = process.device(1, Fill::Raw, None).unwrap();
    let _failing = rig.on::<calls::MemcpyAsync>().fail(BROKEN);
    assert_eq!(
        status(process.upload(block.address(), &[1])),
        Err(Status::Hip)
    );
    assert_eq!(rig.ledger().live(), ["dev#0"]);
}
