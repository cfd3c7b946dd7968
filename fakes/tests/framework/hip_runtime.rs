//! The fake GPU runtime as a test sets it up, and what only a fake can promise of streams.

use ginproof_fakes::Rig;
use ginproof_fakes::memory::FRESH;
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::hip_blocks::{peek, reported};

#[test]
fn a_machine_with_no_device_says_so_to_every_call() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.set_device_count(0);
    let errors = [
        hip.init().err(),
        hip.device_count().err(),
        hip.get_device().err(),
        hip.malloc(1).err(),
        hip.host_malloc(1, HostFlags::default()).err(),
        hip.stream_create(StreamFlags::Blocking).err(),
        hip.device_synchronize().err(),
    ];
    assert_eq!(errors, [Some(HipError::NO_DEVICE); 7]);
}

#[test]
fn each_device_answers_for_itself() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.configure(|runtime| runtime.version = 71_400_000);
    hip.set_device_count(3);
    hip.configure_device(1, |it| {
        (it.numa_node, it.pools, it.virtual_memory, it.fabric) = (5, false, false, true);
        it.unreachable_peers = vec![2];
    });
    let ask = |device| -> Vec<_> {
        let answer = |&attribute: &Attribute| hip.device_attribute(attribute, device).unwrap();
        Attribute::ALL.iter().map(answer).collect()
    };
    assert_eq!(ask(0), [0x10, 0, 0, 1, 1, 0, 1, 1, 0]);
    assert_eq!(ask(1), [0x11, 0, 0, 0, 0, 5, 1, 0, 1]);
    let reaches = [(1, 0), (1, 2), (2, 1)].map(|(device, peer)| hip.can_access_peer(device, peer));
    assert_eq!(reaches, [Ok(true), Ok(false), Ok(true)]);
}

#[test]
fn a_runtime_refuses_what_it_is_too_old_for() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.configure(|it| {
        (it.version, it.uncached_memory, it.fabric_api) = (70_000_000, false, false)
    });
    let memory = |location| AllocationProperties::new(location, HandleType::None);
    let mut uncached = memory(Location::Device(0));
    uncached.uncached = true;
    let errors = [
        hip.device_attribute(Attribute::FabricHandles, 0).err(),
        hip.malloc_with_flags(1, MallocKind::Uncached).err(),
        hip.host_malloc(1, HostFlags::UNCACHED).err(),
        hip.mem_create(4096, uncached).err(),
        hip.mem_create(4096, memory(Location::Host)).err(),
        hip.mem_create(4096, memory(Location::HostNuma(0))).err(),
        hip.granularity(memory(Location::Device(1)), Granularity::Minimum)
            .err(),
    ];
    assert_eq!(errors, [Some(HipError::INVALID_VALUE); 7]);
}

#[test]
fn an_injected_failure_becomes_the_last_error() {
    let rig = Rig::new();
    let (hip, odd) = (rig.hip(), HipError(12345));
    let _failing = rig.on::<ginproof_fakes::hip::Init>().fail(odd);
    hip.init().unwrap_err();
    assert_eq!(hip.replace_last_error(Some(HipError::UNKNOWN)), Some(odd));
    assert_eq!(hip.take_last_error(), Some(HipError::UNKNOWN));
    let journal = rig.journal().to_string();
    assert!(journal.starts_with("hip.init() -> HipError(12345) (injected)"));
}

#[test]
fn work_is_done_only_when_its_own_stream_or_device_is_waited_for() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.set_device_count(2);
    let block = hip.malloc(3).unwrap();
    let streams = [0, 0, 1].map(|device| {
        hip.set_device(device).unwrap();
        hip.stream_create(StreamFlags::NonBlocking).unwrap()
    });
    for (at, stream) in streams.into_iter().enumerate() {
        // SAFETY: the CPU can't reach the block.
        unsafe { hip.memset_async(block.offset(at), 7, 1, stream) }.unwrap();
    }
    hip.stream_synchronize(Stream::NULL).unwrap();
    assert_eq!(peek(&rig, block, 3), [FRESH; 3]);
    assert_eq!(hip.pending_work(), 3);
    hip.stream_synchronize(streams[0]).unwrap();
    assert_eq!(peek(&rig, block, 3), [7, FRESH, FRESH]);
    hip.device_synchronize().unwrap();
    assert_eq!(peek(&rig, block, 3), [7, FRESH, 7]);
    hip.settle();
    assert_eq!((peek(&rig, block, 3), hip.pending_work()), (vec![7; 3], 0));
    assert_eq!(streams.map(|it| hip.stream_destroy(it)), [Ok(()); 3]);
    hip.free(block).unwrap();
}

#[test]
fn a_destroyed_stream_is_a_finding_to_use() {
    let found = reported(|_, hip| {
        let stream = hip.stream_create(StreamFlags::Blocking).unwrap();
        hip.stream_destroy(stream).unwrap();
        let errors = [hip.stream_synchronize(stream), hip.stream_destroy(stream)];
        assert_eq!(errors, [Err(HipError::CONTEXT_DESTROYED); 2]);
    });
    assert_eq!(found, ["use after free: stream#0", "double free: stream#0"]);
}

#[test]
fn during_a_capture_only_a_relaxed_thread_may_allocate_free_or_wait() {
    let rig = Rig::new();
    let hip = rig.hip();
    hip.set_capturing(true);
    let calls = || {
        [
            hip.malloc(0).map(drop),
            hip.free(DevicePtr::NULL),
            hip.host_malloc(0, HostFlags::default()).map(drop),
            hip.stream_synchronize(Stream::NULL),
            hip.device_synchronize(),
        ]
    };
    assert_eq!(calls(), [Err(HipError::CAPTURE_UNSUPPORTED); 5]);
    hip.exchange_capture_mode(CaptureMode::Relaxed).unwrap();
    assert_eq!(calls(), [Ok(()); 5]);
    hip.keep_capture_mode();
}

#[test]
fn a_capture_mode_that_is_not_restored_is_a_leak() {
    use CaptureMode::{Global, Relaxed, ThreadLocal};
    let leaks = |modes: &[CaptureMode], fails: bool| {
        let found = reported(|rig, hip| {
            let (last, first) = modes.split_last().unwrap();
            first
                .iter()
                .for_each(|&mode| _ = hip.exchange_capture_mode(mode));
            let exchange = rig.on::<ginproof_fakes::hip::ExchangeCaptureMode>();
            let _hook = fails.then(|| exchange.fail(HipError::UNKNOWN));
            let _ = hip.exchange_capture_mode(*last);
        });
        assert!(found.iter().all(|it| it.starts_with("leak: capture-mode#")));
        found.len()
    };
    assert_eq!(leaks(&[Global, Relaxed, ThreadLocal, Global], false), 0);
    assert_eq!(leaks(&[Relaxed, Global], true), 0);
    assert_eq!(leaks(&[Relaxed, ThreadLocal], false), 1);
    assert_eq!(leaks(&[Relaxed, ThreadLocal], true), 1);
}

#[test]
fn a_capture_mode_is_not_restored_by_another_thread() {
    let found = reported(|_, hip| {
        hip.exchange_capture_mode(CaptureMode::Relaxed).unwrap();
        let restore = || hip.exchange_capture_mode(CaptureMode::Global);
        let old = std::thread::scope(|scope| scope.spawn(restore).join().unwrap());
        assert_eq!(old, Ok(CaptureMode::Global));
    });
    assert_eq!(crate::resources(&found), ["capture-mode#0"]);
}

#[test]
fn a_success_clears_the_last_error_only_before_hip_7() {
    let error = Some(HipError::INVALID_DEVICE);
    for (version, left) in [(60_443_482, None), (70_000_000, error)] {
        let rig = Rig::new();
        let hip = rig.hip();
        hip.configure(|runtime| runtime.version = version);
        assert_eq!(hip.can_access_peer(0, 1).err(), error);
        assert_eq!([hip.peek_last_error(), hip.peek_last_error()], [error; 2]);
        hip.init().unwrap();
        assert_eq!(hip.take_last_error(), left);
    }
}

#[test]
fn a_stream_with_work_is_not_ready_when_it_is_first_asked() {
    let rig = Rig::new();
    let (hip, block) = (rig.hip(), rig.hip().malloc(1).unwrap());
    let stream = hip.stream_create(StreamFlags::Blocking).unwrap();
    // SAFETY: the CPU can't reach the block.
    unsafe { hip.memset_async(block, 7, 1, stream) }.unwrap();
    assert_eq!(
        [stream; 2].map(|it| hip.stream_query(it)),
        [Err(HipError::NOT_READY), Ok(())]
    );
    assert_eq!(peek(&rig, block, 1), [7]);
    hip.stream_destroy(stream).and(hip.free(block)).unwrap();
}

#[test]
fn the_default_stream_cannot_be_destroyed() {
    assert_eq!(
        Rig::new().hip().stream_destroy(Stream::NULL),
        Err(HipError::INVALID_HANDLE)
    );
}
