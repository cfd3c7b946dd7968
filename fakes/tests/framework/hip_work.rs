//! Commands that only compiled code gives: rows, patterns, kernels and values.

use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering::SeqCst};

use ginproof_fakes::c_shim::{CShim, EntryPoint, on_behalf_of};
use ginproof_fakes::hip::{Command, FakeHip, Manner, OtherCall, PER_THREAD, Place, Rows, Size};
use ginproof_fakes::memory::FRESH;
use ginproof_fakes::{Ledger, Rig};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::*;

use crate::NONE;
use crate::hip_blocks::{INVALID, peek};
use crate::memory::cpu_reaches;

struct Closure<F>(F);

impl<F: Fn() -> Result<(), HipError>> OtherCall for Closure<F> {
    fn arguments(&self, _: &Ledger) -> Vec<String> {
        Vec::new()
    }

    fn run(&self, _: &FakeHip) -> Result<(), HipError> {
        self.0()
    }

    fn failed(&self, _: &FakeHip) {}

    fn results(&self, _: &Ledger) -> Vec<String> {
        Vec::new()
    }
}

/// Runs `body` as one call of the fake HIP library.
pub fn as_call(
    hip: &FakeHip,
    name: &'static str,
    body: impl Fn() -> Result<(), HipError>,
) -> Result<(), HipError> {
    let entry = EntryPoint {
        name,
        ..EntryPoint::default()
    };
    on_behalf_of(entry, || hip.call(&Closure(body))).value
}

pub fn submit(hip: &FakeHip, stream: Stream, command: Command) -> Result<(), HipError> {
    // SAFETY: each test waits for its work before the host memory of that goes.
    let submit = || unsafe { hip.submit(stream, command.clone(), Manner::Async) };
    as_call(hip, "submit", submit)
}

pub fn set(hip: &FakeHip, stream: Stream, start: DevicePtr, value: u8, bytes: usize) {
    submit(hip, stream, Command::fill(start, value, bytes)).unwrap();
}

pub fn streams<const N: usize>(hip: &FakeHip) -> [Stream; N] {
    [(); N].map(|()| hip.add_stream(StreamFlags::NonBlocking, 0).unwrap())
}

/// The findings of `body`, after which device 0 is reset so that it needs no clean-up.
pub fn reported(body: impl FnOnce(&Rig, &FakeHip)) -> Vec<String> {
    crate::hip_blocks::reported(|rig, hip| {
        body(rig, hip);
        hip.choose_device(0).unwrap();
        hip.reset_device();
    })
}

#[track_caller]
pub fn cleanly(body: impl FnOnce(&Rig, &FakeHip)) {
    assert_eq!(reported(body), NONE);
}

fn rows(start: DevicePtr, pitch: usize, slice_pitch: usize) -> Rows {
    Rows {
        start: start.0,
        pitch,
        slice_pitch,
    }
}

fn wait_for(at: DevicePtr, value: u64) -> Command {
    Command::WaitValue {
        at: at.0,
        width: 4,
        test: Arc::new(move |found| found == value),
    }
}

#[test]
fn a_pattern_fills_rows_and_leaves_the_gaps() {
    cleanly(|rig, hip| {
        let block = hip.malloc(11).unwrap();
        let fill = Command::Fill {
            to: rows(block, 6, 0),
            size: Size::flat(4, 2),
            value: 0x0403_0201,
            width: 2,
        };
        submit(hip, Stream::NULL, fill).unwrap();
        hip.settle();
        let expected = [1, 2, 1, 2, FRESH, FRESH, 1, 2, 1, 2, FRESH];
        assert_eq!(peek(rig, block, 11), expected);
    });
}

#[test]
fn a_copy_gathers_rows_and_slices() {
    cleanly(|rig, hip| {
        let (block, source) = (hip.malloc(8).unwrap(), *b"ab.cd..ef.gh");
        let from = DevicePtr(source.as_ptr().expose_provenance() as u64);
        let copy = Command::Copy {
            to: rows(block, 2, 4),
            from: rows(from, 3, 7),
            size: Size {
                depth: 2,
                ..Size::flat(2, 2)
            },
            kind: CopyKind::HostToDevice,
        };
        submit(hip, Stream::NULL, copy).unwrap();
        hip.settle();
        assert_eq!(peek(rig, block, 8), b"abcdefgh");
    });
}

#[test]
fn rows_race_only_where_they_meet() {
    let found = reported(|_, hip| {
        let block = hip.malloc(8).unwrap();
        for (stream, column) in streams::<3>(hip).into_iter().zip([0, 2, 3]) {
            let fill = Command::Fill {
                to: rows(block.offset(column), 4, 0),
                size: Size::flat(2 - column / 3, 2),
                value: 0,
                width: 1,
            };
            submit(hip, stream, fill).unwrap();
        }
    });
    let race = "race: dev#0+3 is written by call 3, submit and written by call 4, submit, \
                with no order between them";
    assert_eq!(found, [race]);
}

#[test]
fn only_a_large_copy_from_pageable_memory_is_waited_for() {
    cleanly(|_, hip| {
        let (block, source) = (hip.malloc(2 << 20).unwrap(), vec![0_u8; 2 << 20]);
        let from = AnyPtr(source.as_ptr().expose_provenance() as u64);
        let pending = [1 << 20, 2 << 20].map(|bytes| {
            let copy = Command::copy(block.into(), from, bytes, CopyKind::Default);
            submit(hip, Stream::NULL, copy).map(|()| hip.pending_work())
        });
        assert_eq!(pending, [Ok(1), Ok(0)]);
    });
}

#[test]
fn a_kernel_with_no_stand_in_takes_its_turn_and_is_counted() {
    cleanly(|_, hip| {
        for command in [Command::Kernel(None), Command::Nothing] {
            submit(hip, Stream::NULL, command).unwrap();
        }
        assert_eq!((hip.pending_work(), hip.empty_launches()), (2, 1));
    });
}

#[test]
fn a_stand_in_reaches_device_memory_in_its_turn_and_only_then() {
    cleanly(|rig, hip| {
        let block = hip.malloc(2).unwrap();
        let byte = move || std::ptr::with_exposed_provenance_mut::<u8>(block.0 as usize);
        // SAFETY: a stand-in reaches the block, which has two bytes.
        let double = move || unsafe { byte().add(1).write_volatile(2 * byte().read_volatile()) };
        set(hip, Stream::NULL, block, 3, 1);
        submit(hip, Stream::NULL, Command::Kernel(Some(Arc::new(double)))).unwrap();
        assert_eq!(peek(rig, block, 2), [FRESH; 2]);
        hip.settle();
        assert_eq!(peek(rig, block, 2), [3, 6]);
        assert_eq!((cpu_reaches(block.0), hip.empty_launches()), (false, 0));
    });
}

#[test]
fn a_stream_waits_for_the_value_that_another_writes_and_follows_its_work() {
    cleanly(|rig, hip| {
        let ([waiter, writer], block) = (streams(hip), hip.malloc(8).unwrap());
        let (at, data) = (block.0, block.offset(4));
        submit(hip, waiter, wait_for(block, 9)).unwrap();
        set(hip, waiter, data, 2, 1);
        assert_eq!(hip.stream_query(waiter), Err(HipError::NOT_READY));
        set(hip, writer, data, 1, 2);
        let (width, value) = (4, 9);
        submit(hip, writer, Command::WriteValue { at, width, value }).unwrap();
        hip.stream_synchronize(waiter).unwrap();
        assert_eq!(peek(rig, block, 6), [9, 0, 0, 0, 2, 1]);
    });
}

#[test]
fn a_stream_waits_for_a_store_of_the_cpu() {
    cleanly(|rig, hip| {
        let flag = hip.allocate(Place::Pinned, 4, 0).unwrap();
        submit(hip, Stream::NULL, wait_for(flag, 0)).unwrap();
        let queries = || [(); 2].map(|()| hip.stream_query(Stream::NULL).is_ok());
        assert_eq!(queries(), [false, false]);
        rig.memory().device_view(flag, 4).unwrap().fill(0);
        assert_eq!(queries(), [false, true]);
    });
}

#[test]
fn a_value_must_lie_in_memory_that_the_runtime_knows() {
    let found = reported(|_, hip| {
        let word = 0_u32;
        let at = DevicePtr((&raw const word).expose_provenance() as u64);
        assert_eq!(submit(hip, Stream::NULL, wait_for(at, 0)), INVALID);
    });
    assert_eq!(found, ["misuse: addr?0 is not GPU memory"]);
}

#[test]
fn a_host_function_tells_the_host_that_the_work_before_it_is_done() {
    cleanly(|_, hip| {
        let ([first, second], block) = (streams(hip), hip.malloc(1).unwrap());
        let (sender, called) = std::sync::mpsc::channel();
        set(hip, first, block, 1, 1);
        let signal = Arc::new(move || sender.send(()).unwrap());
        submit(hip, first, Command::Host(signal)).unwrap();
        called
            .recv_timeout(std::time::Duration::from_secs(60))
            .unwrap();
        set(hip, second, block, 2, 1);
    });
}

#[test]
fn a_stand_in_that_panics_is_a_finding_and_its_stream_goes_on() {
    let found = reported(|_, hip| {
        let broken = Arc::new(|| std::panic::resume_unwind(Box::new(())));
        submit(hip, Stream::NULL, Command::Kernel(Some(broken))).unwrap();
        assert_eq!(hip.stream_synchronize(Stream::NULL), Ok(()));
    });
    assert_eq!(found, ["failure: a host function or a stand-in panicked"]);
}

#[test]
fn work_that_is_left_when_the_rig_ends_never_runs() {
    let (rig, runs) = (Rig::new(), Arc::<AtomicU8>::default());
    let (hip, counter) = (rig.hip(), runs.clone());
    let count = Arc::new(move || _ = counter.fetch_add(1, SeqCst));
    submit(&hip, Stream::NULL, Command::Kernel(Some(count))).unwrap();
    drop(rig);
    hip.settle();
    assert_eq!((runs.load(SeqCst), hip.pending_work()), (0, 0));
}

#[test]
fn a_stream_knows_its_device_its_flags_and_its_clamped_priority() {
    cleanly(|_, hip| {
        let stream = hip.add_stream(StreamFlags::NonBlocking, -9).unwrap();
        let about = |stream| hip.stream_info(stream).map(|it| (it.flags, it.priority));
        assert_eq!(about(stream), Ok((StreamFlags::NonBlocking, -1)));
        assert_eq!(about(PER_THREAD), Ok((StreamFlags::Blocking, 0)));
        let id = || hip.stream_info(PER_THREAD).unwrap().id;
        assert_ne!(std::thread::scope(|it| it.spawn(id).join().unwrap()), id());
        assert_eq!(
            hip.stream_destroy(PER_THREAD),
            Err(HipError::INVALID_HANDLE)
        );
    });
}

#[test]
fn a_call_that_the_seam_lacks_is_journalled_and_can_be_failed() {
    let rig = Rig::new();
    let hip = rig.hip();
    CShim(rig.world().clone()).set_fault("once:2:hipErrorOutOfMemory".parse().ok());
    let replies = [(); 2].map(|()| as_call(&hip, "hipEventCreate", || Ok(())));
    assert_eq!(replies, [Ok(()), Err(HipError::OUT_OF_MEMORY)]);
    let calls = "hipEventCreate()\nhipEventCreate() -> hipErrorOutOfMemory (injected)\n";
    assert_eq!(rig.journal().to_string(), calls);
    assert_eq!(hip.take_last_error(), Some(HipError::OUT_OF_MEMORY));
}
