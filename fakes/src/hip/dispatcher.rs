//! What the runtime keeps for each thread, and the call path that sets the last error.

use std::cell::LazyCell;
use std::collections::HashMap;

use ginproof_seams::hip::{CaptureMode, HipError, Runtime, Vendor};
use parking_lot::Mutex;

use super::support::new_handle;
use crate::{Call, Ledger, World};

#[derive(Default)]
pub(super) struct Thread {
    pub device: i32,
    pub mode: CaptureMode,
    pub last_error: Option<HipError>,
}

pub(super) fn this_thread() -> u64 {
    // `ThreadId` is gone once a thread begins to exit, and C++ destructors call HIP then.
    thread_local!(static ID: LazyCell<u64> = const { LazyCell::new(new_handle) });
    ID.with(|id| **id)
}

/// Wraps [`World::dispatch`] to set the last error, so that injected failures set it too.
pub(super) struct Dispatcher {
    world: World,
    pub runtime: Mutex<Runtime>,
    threads: Mutex<HashMap<u64, Thread>>,
}

/// A reply of the runtime.
pub(super) trait HipReply {
    /// `None` for the calls that leave the last error alone.
    fn result(&self) -> Option<Result<(), HipError>> {
        None
    }
}

impl HipReply for Runtime {}
impl HipReply for Option<HipError> {}

impl<T> HipReply for Result<T, HipError> {
    fn result(&self) -> Option<Result<(), HipError>> {
        Some(self.as_ref().map(drop).map_err(|&error| error))
    }
}

impl Dispatcher {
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

    pub fn dispatch<C: Call<Reply: HipReply>>(
        &self,
        call: C,
        behaviour: &dyn Fn(C) -> C::Reply,
        failed: &dyn Fn(C),
    ) -> C::Reply {
        let reply = self.world.dispatch(call, behaviour, failed);
        match reply.result() {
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
