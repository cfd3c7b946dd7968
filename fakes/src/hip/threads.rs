//! The calls about the runtime itself, and about a thread's capture mode and last error.

use ginproof_seams::hip::{CaptureMode, Feature, HipError, Runtime, Vendor};

use super::dispatcher::this_thread;
use super::{ErrorString, ExchangeCaptureMode, FakeHip, GetRuntime, PeekLastError, TakeLastError};
use crate::Kind;

/// Live while a thread's capture mode is not the default.
const CAPTURE_MODE: Kind = Kind::new("capture-mode");

impl FakeHip {
    /// Changes what the runtime is and can do.
    pub fn configure(&self, change: impl FnOnce(&mut Runtime)) {
        change(&mut self.world.runtime.lock());
    }

    /// This thread's current device. Unlike `get_device`, this is no call in the journal.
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

    pub(super) fn has(&self, feature: Feature) -> bool {
        self.current_runtime().has(feature)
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

    pub(super) fn capture_mode_failed(&self, call: ExchangeCaptureMode) {
        if call.mode == CaptureMode::Global {
            self.keep_capture_mode();
        }
    }
}
