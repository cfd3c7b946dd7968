//! What the runtime keeps for each thread: its device, capture mode and last error.

use std::cell::LazyCell;
use std::collections::HashMap;

use ginproof_seams::hip::{CaptureMode, HipError, Runtime, Vendor};
use parking_lot::Mutex;

use super::{
    ErrorString, ExchangeCaptureMode, FakeHip, GetRuntime, PeekLastError, TakeLastError, new_handle,
};
use crate::{Call, Kind, Ledger, World};

/// A thread's time in a capture mode other than the default.
const CAPTURE_MODE: Kind = Kind::new("capture-mode");

#[derive(Default)]
pub(super) struct Thread {
    pub device: i32,
    mode: CaptureMode,
    last_error: Option<HipError>,
}

fn this_thread() -> u64 {
    // `ThreadId` is gone once a thread begins to exit, and C++ destructors call HIP then.
    thread_local!(static ID: LazyCell<u64> = const { LazyCell::new(new_handle) });
    ID.with(|id| **id)
}

/// The rig's path for calls, and after it the last error, which injected failures set too.
pub(super) struct Caller {
    world: World,
    pub runtime: Mutex<Runtime>,
    threads: Mutex<HashMap<u64, Thread>>,
}

/// A reply, as the last error sees it.
pub(super) trait Outcome {
    /// `None` for the calls that leave the last error alone.
    fn outcome(&self) -> Option<Result<(), HipError>> {
        None
    }
}

impl Outcome for Runtime {}
impl Outcome for Option<HipError> {}

impl<T> Outcome for Result<T, HipError> {
    fn outcome(&self) -> Option<Result<(), HipError>> {
        Some(self.as_ref().map(drop).map_err(|&error| error))
    }
}

impl Caller {
    pub fn new(world: World) -> Self {
        Self {
            world,
            runtime: Mutex::new(Runtime::new(Vendor::Hip, 71_260_540)),
            threads: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        self.world.ledger()
    }

    pub fn dispatch<C: Call<Reply: Outcome>>(
        &self,
        call: C,
        behaviour: &dyn Fn(C) -> C::Reply,
        failed: &dyn Fn(C),
    ) -> C::Reply {
        let reply = self.world.dispatch(call, behaviour, failed);
        match reply.outcome() {
            None | Some(Err(HipError::NOT_READY)) => {}
            Some(Err(error)) => self.thread(|thread| thread.last_error = Some(error)),
            // The last error became sticky in HIP 7.0.
            Some(Ok(())) if self.runtime.lock().is_hip_before(7, 0) => {
                self.thread(|thread| thread.last_error = None);
            }
            Some(Ok(())) => {}
        }
        reply
    }

    pub fn thread<T>(&self, with: impl FnOnce(&mut Thread) -> T) -> T {
        with(self.threads.lock().entry(this_thread()).or_default())
    }
}

impl FakeHip {
    /// Changes what the runtime is and can do.
    pub fn configure(&self, change: impl FnOnce(&mut Runtime)) {
        change(&mut self.world.runtime.lock());
    }

    /// This thread's current device. Like the other questions for tests, it is no call.
    pub fn current_device(&self) -> i32 {
        self.world.thread(|thread| thread.device)
    }

    /// This thread's capture mode. One that is not back at the default when the rig goes
    /// is a leak.
    pub fn capture_mode(&self) -> CaptureMode {
        self.world.thread(|thread| thread.mode)
    }

    /// Lets this thread keep its capture mode for good, as a service thread may.
    pub fn keep_capture_mode(&self) {
        self.ledger().excuse(CAPTURE_MODE.id(this_thread()));
    }

    /// Exchanges this thread's last error, for a wrapper that answers a call by itself.
    pub fn replace_last_error(&self, error: Option<HipError>) -> Option<HipError> {
        self.world
            .thread(|thread| std::mem::replace(&mut thread.last_error, error))
    }

    /// The runtime that it plays. Unlike `runtime`, this is no call in the journal.
    pub fn current_runtime(&self) -> Runtime {
        *self.world.runtime.lock()
    }

    pub(super) fn is_cuda(&self) -> bool {
        self.current_runtime().vendor == Vendor::Cuda
    }

    pub(super) fn on_runtime(&self, _: GetRuntime) -> Runtime {
        self.current_runtime()
    }

    pub(super) fn on_take_last_error(&self, _: TakeLastError) -> Option<HipError> {
        self.world.thread(|thread| thread.last_error.take())
    }

    pub(super) fn on_peek_last_error(&self, _: PeekLastError) -> Option<HipError> {
        self.world.thread(|thread| thread.last_error)
    }

    pub(super) fn on_error_string(&self, call: ErrorString) -> Result<String, HipError> {
        let (_, text) = call.error.describe().ok_or(HipError::INVALID_VALUE)?;
        Ok(text.to_owned())
    }

    pub(super) fn on_exchange_capture_mode(
        &self,
        ExchangeCaptureMode { mode }: ExchangeCaptureMode,
    ) -> Result<CaptureMode, HipError> {
        let old = self
            .world
            .thread(|thread| std::mem::replace(&mut thread.mode, mode));
        let id = CAPTURE_MODE.id(this_thread());
        match (old, mode) {
            (CaptureMode::Global, CaptureMode::Global) => {}
            (CaptureMode::Global, _) => self.ledger().acquire(id),
            (_, CaptureMode::Global) => drop(self.ledger().release(id)),
            _ => {}
        }
        Ok(old)
    }

    pub(super) fn capture_mode_stuck(&self, call: ExchangeCaptureMode) {
        if call.mode == CaptureMode::Global {
            self.keep_capture_mode();
        }
    }
}
