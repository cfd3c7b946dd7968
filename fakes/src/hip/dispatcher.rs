//! What the runtime keeps for each thread, and the call path that sets the last error.

use std::cell::LazyCell;
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ginproof_seams::hip::{CaptureMode, Feature, HipError, Runtime, Vendor};
use parking_lot::Mutex;

use super::errors::is_a_wait;
use super::support::new_handle;
use super::{ErrorString, FakeHip};
use crate::call_site::current_call;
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
    pub world: World,
    pub runtime: Mutex<Runtime>,
    /// With no device, the runtime refuses a call before it looks at the arguments.
    pub has_no_device: AtomicBool,
    threads: Mutex<BTreeMap<u64, Thread>>,
}

/// A reply of the runtime.
pub(super) trait HipReply: Sized {
    /// `None` for the calls that leave the last error alone.
    fn result(&self) -> Option<Result<(), HipError>> {
        None
    }

    /// The reply when there is no device, if that is another one.
    fn no_device() -> Option<Self> {
        None
    }
}

impl HipReply for Runtime {}

impl HipReply for Option<HipError> {
    fn no_device() -> Option<Self> {
        Some(Some(HipError::NO_DEVICE))
    }
}

impl<T> HipReply for Result<T, HipError> {
    fn result(&self) -> Option<Result<(), HipError>> {
        Some(self.as_ref().map(drop).map_err(|&error| error))
    }

    fn no_device() -> Option<Self> {
        Some(Err(HipError::NO_DEVICE))
    }
}

/// A call that the seam lacks, as only compiled code makes it.
pub trait OtherCall {
    /// The arguments, for the journal.
    fn arguments(&self, ledger: &Ledger) -> Vec<String>;

    /// Does it, with the methods of [`FakeHip`] that are not the seam's.
    fn run(&self, hip: &FakeHip) -> Result<(), HipError>;

    /// A fault or a hook has failed it in the fake's place.
    fn failed(&self, hip: &FakeHip);

    /// What it gave back, for the journal.
    fn results(&self, ledger: &Ledger) -> Vec<String>;
}

#[derive(Clone)]
struct Other;

impl Call for Other {
    const NAME: &'static str = "hip";
    type Reply = Result<(), HipError>;

    fn show_arguments(&self, _: &Ledger) -> Vec<String> {
        Vec::new()
    }
}

impl FakeHip {
    /// Sends a call that the seam lacks down the path of every fake call.
    pub fn call(&self, call: &dyn OtherCall) -> Result<(), HipError> {
        let (this, ledger) = (&self.world, self.ledger());
        let show = |reply: &Result<(), HipError>| match reply.map(|()| call.results(ledger)) {
            Ok(results) if !results.is_empty() => results.join(", "),
            _ => crate::Show::show(reply, ledger),
        };
        let failed = |other| {
            if current_call().is_some_and(|(_, name)| is_a_wait(name)) {
                self.wait_failed(other);
            }
            call.failed(self);
        };
        let reply = this.world.dispatch_shown(
            Other,
            &|| call.arguments(ledger),
            &|_| this.refusal::<Other>().unwrap_or_else(|| call.run(self)),
            &failed,
            &show,
        );
        self.note_result(reply);
        reply
    }

    /// Whether the machine has no device, so that nearly every call is refused.
    pub fn has_no_device(&self) -> bool {
        self.world.has_no_device.load(Relaxed)
    }

    /// Sets this thread's last error as a call with this result does.
    pub fn note_result(&self, result: Result<(), HipError>) {
        self.world.note_result(result);
    }
}

impl Dispatcher {
    pub fn new(world: World) -> Self {
        Self {
            world,
            runtime: Mutex::new(Runtime::new(Vendor::Hip, 71_260_540)),
            has_no_device: AtomicBool::new(false),
            threads: Mutex::default(),
        }
    }

    pub fn ledger(&self) -> &Ledger {
        self.world.ledger()
    }

    #[track_caller]
    pub fn dispatch<C: Call<Reply: HipReply>>(
        &self,
        call: C,
        behaviour: &dyn Fn(C) -> C::Reply,
        failed: &dyn Fn(C),
    ) -> C::Reply {
        let behaviour = |call| self.refusal::<C>().unwrap_or_else(|| behaviour(call));
        let reply = self.world.dispatch(call, &behaviour, failed);
        reply.result().inspect(|&result| self.note_result(result));
        reply
    }

    pub fn thread<T>(&self, with: impl FnOnce(&mut Thread) -> T) -> T {
        with(self.threads.lock().entry(this_thread()).or_default())
    }

    fn refusal<C: Call<Reply: HipReply>>(&self) -> Option<C::Reply> {
        let is_refused = self.has_no_device.load(Relaxed) && C::NAME != ErrorString::NAME;
        is_refused.then(C::Reply::no_device)?
    }

    fn note_result(&self, result: Result<(), HipError>) {
        let is_an_error = result.is_err_and(|error| error != HipError::NOT_READY);
        if is_an_error || !self.runtime.lock().has(Feature::StickyLastError) {
            self.thread(|thread| thread.last_error = result.err());
        }
    }
}
