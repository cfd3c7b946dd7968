//! Streams, and the memsets and copies on them.

use ginproof_fakes::hip::FakeHip;
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{AnyPtr, CaptureMode, CopyKind, Hip, HipError, Stream, StreamFlags};

use super::arguments::{On, Out, variant};
use super::macros::entry_points;

entry_points!(
    fn hipDeviceGetStreamPriorityRange(hip: &FakeHip, least: Out<i32>, greatest: Out<i32>) {
        let range = hip.stream_priority_range()?;
        least.set_if_wanted(range.least);
        greatest.set_if_wanted(range.greatest);
        Ok(())
    }

    fn hipStreamCreate(hip: &FakeHip, made: Out<u64>) {
        made.set(|| Ok(hip.stream_create(StreamFlags::Blocking)?.0))
    }

    fn hipStreamCreateWithFlags(hip: &FakeHip, made: Out<u64>, flags: u32) {
        let flags = variant!(flags, StreamFlags: Blocking | NonBlocking)?;
        made.set(|| Ok(hip.stream_create(flags)?.0))
    }

    fn hipStreamCreateWithPriority(hip: &FakeHip, made: Out<u64>, flags: u32, priority: i32) {
        let flags = variant!(flags, StreamFlags: Blocking | NonBlocking)?;
        made.set(|| Ok(hip.stream_create_with_priority(flags, priority)?.0))
    }

    fn hipStreamQuery(hip: &FakeHip, on: On) {
        hip.stream_query(on.stream())
    }

    fn hipStreamSynchronize(hip: &FakeHip, on: On) {
        hip.stream_synchronize(on.stream())
    }

    fn hipStreamDestroy(hip: &FakeHip, on: On) {
        hip.stream_destroy(on.stream())
    }

    fn hipThreadExchangeStreamCaptureMode(hip: &FakeHip, mode: Out<u32>) {
        let new = mode.input().get()?;
        let new = variant!(new, CaptureMode: Global | ThreadLocal | Relaxed)?;
        mode.set(|| Ok(hip.exchange_capture_mode(new)? as u32))?;
        // A service thread sets its mode for good, and C has no way to tell us so.
        if !is_the_main_thread() {
            hip.keep_capture_mode();
        }
        Ok(())
    }

    fn hipMemset(hip: &FakeHip, start: u64, value: i32, bytes: usize) {
        // SAFETY: the program has no Rust reference to its memory.
        unsafe { hip.memset(DevicePtr(start), value as u8, bytes) }
    }

    fn hipMemsetAsync(hip: &FakeHip, start: u64, value: i32, bytes: usize, on: On) {
        // SAFETY: the program has no Rust reference to its memory.
        unsafe { hip.memset_async(DevicePtr(start), value as u8, bytes, on.stream()) }
    }

    fn hipMemcpy(hip: &FakeHip, to: u64, from: u64, bytes: usize, kind: u32) {
        copy(hip, [to, from], bytes, copy_kind(kind)?, None)
    }

    fn hipMemcpyAsync(hip: &FakeHip, to: u64, from: u64, bytes: usize, kind: u32, on: On) {
        copy(hip, [to, from], bytes, copy_kind(kind)?, Some(on.stream()))
    }

    fn hipMemcpyHtoD(hip: &FakeHip, to: u64, from: u64, bytes: usize) {
        copy(hip, [to, from], bytes, CopyKind::HostToDevice, None)
    }

    fn hipMemcpyDtoH(hip: &FakeHip, to: u64, from: u64, bytes: usize) {
        copy(hip, [to, from], bytes, CopyKind::DeviceToHost, None)
    }

    fn hipMemcpyDtoD(hip: &FakeHip, to: u64, from: u64, bytes: usize) {
        copy(hip, [to, from], bytes, CopyKind::DeviceToDevice, None)
    }
);

fn is_the_main_thread() -> bool {
    // SAFETY: the call takes no argument, and can't fail.
    unsafe { libc::syscall(libc::SYS_gettid) == i64::from(std::process::id()) }
}

fn copy_kind(kind: u32) -> Result<CopyKind, HipError> {
    const DEVICE_TO_DEVICE_NO_CU: u32 = 1024;
    if kind == DEVICE_TO_DEVICE_NO_CU {
        return Ok(CopyKind::DeviceToDevice);
    }
    variant!(kind, CopyKind: HostToHost | HostToDevice | DeviceToHost | DeviceToDevice | Default)
        .map_err(|_| HipError::INVALID_COPY_DIRECTION)
}

fn copy(
    hip: &FakeHip,
    ends: [u64; 2],
    bytes: usize,
    kind: CopyKind,
    on: Option<Stream>,
) -> Result<(), HipError> {
    let [to, from] = ends.map(AnyPtr);
    // SAFETY: the ends are an entry point's arguments, for which HIP has the seam's contract.
    Ok(unsafe {
        match on {
            None => hip.memcpy(to, from, bytes, kind),
            Some(stream) => hip.memcpy_async(to, from, bytes, kind, stream),
        }
    }?)
}
