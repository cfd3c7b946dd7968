//! What tells the host or another stream how far a stream is: events, host functions and values.

use std::ffi::c_void;
use std::sync::Arc;

use ginproof_fakes::hip::{Callback, Command, Event, FakeHip, Manner};
use ginproof_seams::hip::HipError;

use super::arguments::{Address, INVALID, In, On, Out, Released, require, unshown};
use super::copies::submit;
use super::macros::recorded_entry_points;

/// A `hipHostFn_t`.
pub type HostFunction = Option<unsafe extern "C" fn(*mut c_void)>;
/// A `hipStreamCallback_t`.
type StreamCallback = Option<unsafe extern "C" fn(On, u32, *mut c_void)>;

/// What the program wants its function to be given.
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct UserData(usize);

impl UserData {
    pub fn pointer(self) -> *mut c_void {
        std::ptr::with_exposed_provenance_mut(self.0)
    }
}

unshown!(HostFunction, StreamCallback, UserData);

/// `hipEventRecordExternal` and `hipEventWaitExternal`: a capture gets a node for the call.
const EXTERNAL: u32 = 1;

/// A `hipStreamBatchMemOpParams`.
#[repr(C)]
struct ValueOperation {
    kind: u32,
    at: Address,
    value: u64,
    flags: u32,
    _rest: [u64; 2],
}

recorded_entry_points!(
    fn hipEventCreate(hip: &FakeHip, event: Out<Event>) {
        event.set(|| hip.create_event(0))
    }

    fn hipEventCreateWithFlags(hip: &FakeHip, event: Out<Event>, flags: u32) {
        event.set(|| hip.create_event(flags))
    }

    fn hipEventDestroy(hip: &FakeHip, event: Released<Event>) {
        hip.destroy_event(event.0)
    }

    #[also("hipEventRecord_spt")]
    fn hipEventRecord(hip: &FakeHip, event: Event, on: On) {
        hip.record_event(event, on.stream())
    }

    fn hipEventRecordWithFlags(hip: &FakeHip, event: Event, on: On, flags: u32) {
        match flags {
            0 => hip.record_event(event, on.stream()),
            EXTERNAL => submit(hip, on.stream(), Command::Record(event), Manner::Async),
            _ => Err(INVALID),
        }
    }

    #[also("hipStreamWaitEvent_spt")]
    fn hipStreamWaitEvent(hip: &FakeHip, on: On, event: Event, flags: u32) {
        match flags {
            0 => hip.stream_wait_event(on.stream(), event),
            EXTERNAL if hip.capture_info(on.stream())?.is_some() => {
                submit(hip, on.stream(), Command::Wait(event), Manner::Async)
            }
            _ => Err(INVALID),
        }
    }

    fn hipEventQuery(hip: &FakeHip, event: Event) {
        hip.query_event(event)
    }

    fn hipEventSynchronize(hip: &FakeHip, event: Event) {
        hip.synchronize_event(event)
    }

    fn hipEventElapsedTime(hip: &FakeHip, milliseconds: Out<f32>, start: Event, stop: Event) {
        milliseconds.set(|| hip.elapsed_time(start, stop))
    }

    #[also("hipLaunchHostFunc_spt")]
    fn hipLaunchHostFunc(hip: &FakeHip, on: On, function: HostFunction, data: UserData) {
        submit(
            hip,
            on.stream(),
            Command::Host(callback(function, data)?),
            Manner::Async,
        )
    }

    #[also("hipStreamAddCallback_spt")]
    fn hipStreamAddCallback(
        hip: &FakeHip,
        on: On,
        function: StreamCallback,
        data: UserData,
        flags: u32,
    ) {
        let function = function.filter(|_| flags == 0).ok_or(INVALID)?;
        if hip.capture_info(on.stream())?.is_some() {
            return Err(HipError::CAPTURE_UNSUPPORTED);
        }
        // SAFETY: the program has asked for this call.
        let call = move || unsafe { function(on, 0, data.pointer()) };
        submit(
            hip,
            on.stream(),
            Command::Host(Arc::new(call)),
            Manner::Async,
        )
    }

    fn hipStreamWriteValue32(hip: &FakeHip, on: On, at: Address, value: u32, flags: u32) {
        write_value(hip, on, at, 4, value.into())
    }

    fn hipStreamWriteValue64(hip: &FakeHip, on: On, at: Address, value: u64, flags: u32) {
        write_value(hip, on, at, 8, value)
    }

    fn hipStreamWaitValue32(hip: &FakeHip, on: On, at: Address, value: u32, flags: u32, mask: u32) {
        wait_value(hip, on, at, 4, [value, mask].map(u64::from), flags)
    }

    fn hipStreamWaitValue64(hip: &FakeHip, on: On, at: Address, value: u64, flags: u32, mask: u64) {
        wait_value(hip, on, at, 8, [value, mask], flags)
    }

    fn hipStreamBatchMemOp(
        hip: &FakeHip,
        on: On,
        count: u32,
        operations: In<ValueOperation>,
        flags: u32,
    ) {
        require(flags == 0 && (1..=256).contains(&count))?;
        operations
            .all(count as usize)?
            .into_iter()
            .try_for_each(|it| {
                let low = u64::from(u32::MAX);
                match it.kind {
                    1 => wait_value(hip, on, it.at, 4, [it.value & low, low], it.flags),
                    2 => write_value(hip, on, it.at, 4, it.value),
                    4 => wait_value(hip, on, it.at, 8, [it.value, u64::MAX], it.flags),
                    5 => write_value(hip, on, it.at, 8, it.value),
                    _ => Err(INVALID),
                }
            })
    }
);

pub fn callback(function: HostFunction, data: UserData) -> Result<Callback, HipError> {
    let function = function.ok_or(INVALID)?;
    // SAFETY: the program has asked for this call.
    Ok(Arc::new(move || unsafe { function(data.pointer()) }))
}

fn write_value(
    hip: &FakeHip,
    on: On,
    Address(at): Address,
    width: usize,
    value: u64,
) -> Result<(), HipError> {
    submit(
        hip,
        on.stream(),
        Command::WriteValue { at, width, value },
        Manner::Async,
    )
}

/// The flags are `hipStreamWaitValueGte`, `Eq`, `And` and `Nor`.
fn wait_value(
    hip: &FakeHip,
    on: On,
    Address(at): Address,
    width: usize,
    [value, mask]: [u64; 2],
    flags: u32,
) -> Result<(), HipError> {
    require(flags <= 3)?;
    let test = Arc::new(move |found: u64| match flags {
        0 => found & mask >= value,
        1 => found & mask == value,
        2 => found & mask & value != 0,
        _ => !(found | value) & mask != 0,
    });
    submit(
        hip,
        on.stream(),
        Command::WaitValue { at, width, test },
        Manner::Async,
    )
}
