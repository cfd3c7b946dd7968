//! Copies and memsets of one row.

use ginproof_fakes::hip::{Command, FakeHip, Manner, Rows, Size};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::CopyKind::{self, DeviceToDevice, DeviceToHost, HostToDevice};
use ginproof_seams::hip::{AnyPtr, Hip, HipError, Stream};

use super::arguments::{Address, INVALID, In, On, Out, implied_stream, record, require, variant};
use super::macros::{entry_points, recorded_entry_points};

/// These have the journal's lines of the seam.
pub mod of_the_seam {
    use super::*;

    entry_points!(
        fn hipMemset(hip: &FakeHip, start: u64, value: i32, bytes: usize) {
            // SAFETY: the program has no Rust reference to its memory.
            unsafe { hip.memset(DevicePtr(start), value as u8, bytes) }
        }

        #[also("hipMemsetAsync_spt")]
        fn hipMemsetAsync(hip: &FakeHip, start: u64, value: i32, bytes: usize, on: On) {
            // SAFETY: the program has no Rust reference to its memory.
            unsafe { hip.memset_async(DevicePtr(start), value as u8, bytes, on.stream()) }
        }

        #[also("hipMemcpy_spt")]
        fn hipMemcpy(hip: &FakeHip, to: Address, from: Address, bytes: usize, kind: u32) {
            blocking_copy(hip, [to, from], bytes, copy_kind(kind)?)
        }

        #[also("hipMemcpyAsync_spt")]
        fn hipMemcpyAsync(hip: &FakeHip, to: u64, from: u64, bytes: usize, kind: u32, on: On) {
            // SAFETY: the ends are C's arguments, for which HIP has the seam's contract.
            unsafe {
                hip.memcpy_async(
                    AnyPtr(to),
                    AnyPtr(from),
                    bytes,
                    copy_kind(kind)?,
                    on.stream(),
                )
            }
        }

        fn hipMemcpyHtoD(hip: &FakeHip, to: Address, from: Address, bytes: usize) {
            blocking_copy(hip, [to, from], bytes, HostToDevice)
        }

        fn hipMemcpyDtoH(hip: &FakeHip, to: Address, from: Address, bytes: usize) {
            blocking_copy(hip, [to, from], bytes, DeviceToHost)
        }

        fn hipMemcpyDtoD(hip: &FakeHip, to: Address, from: Address, bytes: usize) {
            blocking_copy(hip, [to, from], bytes, DeviceToDevice)
        }
    );
}

recorded_entry_points!(
    fn hipMemcpyWithStream(
        hip: &FakeHip,
        to: Address,
        from: Address,
        bytes: usize,
        kind: u32,
        on: On,
    ) {
        submit(
            hip,
            on.stream(),
            copy([to, from], bytes, copy_kind(kind)?),
            Manner::Blocking,
        )
    }

    fn hipMemcpyHtoDAsync(hip: &FakeHip, to: Address, from: Address, bytes: usize, on: On) {
        submit(
            hip,
            on.stream(),
            copy([to, from], bytes, HostToDevice),
            Manner::Async,
        )
    }

    fn hipMemcpyDtoHAsync(hip: &FakeHip, to: Address, from: Address, bytes: usize, on: On) {
        submit(
            hip,
            on.stream(),
            copy([to, from], bytes, DeviceToHost),
            Manner::Async,
        )
    }

    fn hipMemcpyDtoDAsync(hip: &FakeHip, to: Address, from: Address, bytes: usize, on: On) {
        submit(
            hip,
            on.stream(),
            copy([to, from], bytes, DeviceToDevice),
            Manner::Async,
        )
    }

    /// It returns at once, and the null stream of the target's device waits for it.
    fn hipMemcpyPeer(
        hip: &FakeHip,
        to: Address,
        to_device: i32,
        from: Address,
        from_device: i32,
        bytes: usize,
    ) {
        require_devices(hip, [to_device, from_device])?;
        submit(
            hip,
            Stream::NULL,
            copy([to, from], bytes, DeviceToDevice),
            Manner::Async,
        )?;
        hip.range_of(to.0)
            .inspect(|target| hip.hand_over_to(target.device));
        Ok(())
    }

    fn hipMemcpyPeerAsync(
        hip: &FakeHip,
        to: Address,
        to_device: i32,
        from: Address,
        from_device: i32,
        bytes: usize,
        on: On,
    ) {
        require_devices(hip, [to_device, from_device])?;
        submit(
            hip,
            on.stream(),
            copy([to, from], bytes, DeviceToDevice),
            Manner::Async,
        )
    }

    /// The attributes are hints, and the copies are done in order.
    fn hipMemcpyBatchAsync(
        hip: &FakeHip,
        targets: In<Address>,
        sources: In<Address>,
        sizes: In<usize>,
        count: usize,
        attributes: In<u8>,
        indices: In<usize>,
        attribute_count: usize,
        failed: Out<usize>,
        on: On,
    ) {
        failed.set_if_wanted(usize::MAX);
        require(count != 0)?;
        (0..count).try_for_each(|at| {
            let ends = [targets.at(at).get()?, sources.at(at).get()?];
            let command = copy(ends, sizes.at(at).get()?, CopyKind::Default);
            submit(hip, on.stream(), command, Manner::Async)
                .inspect_err(|_| failed.set_if_wanted(at))
        })
    }

    fn hipMemset_spt(hip: &FakeHip, start: Address, value: i32, bytes: usize) {
        submit(
            hip,
            implied_stream(),
            fill(start, value as u32, 1, bytes)?,
            Manner::Blocking,
        )
    }

    fn hipMemsetD8(hip: &FakeHip, start: Address, value: u8, count: usize) {
        submit(
            hip,
            Stream::NULL,
            fill(start, value.into(), 1, count)?,
            Manner::Blocking,
        )
    }

    fn hipMemsetD16(hip: &FakeHip, start: Address, value: u16, count: usize) {
        submit(
            hip,
            Stream::NULL,
            fill(start, value.into(), 2, count)?,
            Manner::Blocking,
        )
    }

    fn hipMemsetD32(hip: &FakeHip, start: Address, value: u32, count: usize) {
        submit(
            hip,
            Stream::NULL,
            fill(start, value, 4, count)?,
            Manner::Blocking,
        )
    }

    fn hipMemsetD8Async(hip: &FakeHip, start: Address, value: u8, count: usize, on: On) {
        submit(
            hip,
            on.stream(),
            fill(start, value.into(), 1, count)?,
            Manner::Async,
        )
    }

    fn hipMemsetD16Async(hip: &FakeHip, start: Address, value: u16, count: usize, on: On) {
        submit(
            hip,
            on.stream(),
            fill(start, value.into(), 2, count)?,
            Manner::Async,
        )
    }

    fn hipMemsetD32Async(hip: &FakeHip, start: Address, value: u32, count: usize, on: On) {
        submit(
            hip,
            on.stream(),
            fill(start, value, 4, count)?,
            Manner::Async,
        )
    }
);

/// Gives a stream a command that is made of an entry point's arguments.
pub fn submit(
    hip: &FakeHip,
    stream: Stream,
    command: Command,
    manner: Manner,
) -> Result<(), HipError> {
    // SAFETY: HIP has the same contract for its callers, and they have no Rust references.
    unsafe { hip.submit(stream, command, manner) }
}

pub fn copy_kind(kind: u32) -> Result<CopyKind, HipError> {
    const DEVICE_TO_DEVICE_NO_CU: u32 = 1024;
    if kind == DEVICE_TO_DEVICE_NO_CU {
        return Ok(DeviceToDevice);
    }
    variant!(kind, CopyKind: HostToHost | HostToDevice | DeviceToHost | DeviceToDevice | Default)
        .map_err(|_| HipError::INVALID_COPY_DIRECTION)
}

pub fn copy([to, from]: [Address; 2], bytes: usize, kind: CopyKind) -> Command {
    Command::copy(AnyPtr(to.0), AnyPtr(from.0), bytes, kind)
}

fn require_devices(hip: &FakeHip, devices: [i32; 2]) -> Result<(), HipError> {
    devices
        .into_iter()
        .try_for_each(|it| hip.with_device(it, |_| ()))
}

fn fill(start: Address, value: u32, width: usize, count: usize) -> Result<Command, HipError> {
    let (to, size) = (
        Rows::at(start.0),
        Size::flat(count.checked_mul(width).ok_or(INVALID)?, 1),
    );
    Ok(Command::Fill {
        to,
        size,
        value,
        width,
    })
}

fn blocking_copy(
    hip: &FakeHip,
    [to, from]: [Address; 2],
    bytes: usize,
    kind: CopyKind,
) -> Result<(), HipError> {
    record(hip, &[&to, &from, &bytes, &kind], &|hip| {
        submit(
            hip,
            implied_stream(),
            copy([to, from], bytes, kind),
            Manner::Blocking,
        )
    })
}
