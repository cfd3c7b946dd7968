//! A loaded plugin whose every call is noted in a worker's tracker.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, OnceLock};

use ginproof_fakes::memory::{Memory, View};
use ginproof_seams::abi::load::{AnyTable, ContractViolation, LoadError, Loaded};
use ginproof_seams::os::Fd;
use ginproof_seams::rma::{
    AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Listener, Mr,
    MrFlags, NetProperties, OptionalCalls, Request, Rma, Signal, Transfer,
};
use ginproof_seams::{DevicePtr, PointerType, Region, Status};
use parking_lot::Mutex;

use ginproof_harness::ranks::CallTracker;

/// As in NCCL, every rank of a communicator gives the same one.
pub(super) const COMM_ID: u64 = 0x6769_6e70_726f_6f66;

thread_local! {
    /// Like `errno`: `Rma` can return only a status, and a finding needs more.
    static LAST_FAILURE: Cell<Option<FailedCall>> = const { Cell::new(None) };
}

#[derive(Clone, Copy)]
pub struct FailedCall {
    pub call: &'static str,
    pub status: Status,
    pub violation: Option<ContractViolation>,
}

impl FailedCall {
    /// The call on this thread that has just returned `status`, if a plugin's did.
    pub fn take_last(status: Status) -> Option<Self> {
        LAST_FAILURE
            .take()
            .filter(|failure| failure.status == status)
    }

    /// Whether the last failure on this thread was of a data call that accepted its
    /// operation, and only gave no request for it.
    pub fn was_a_null_request() -> bool {
        let violation = LAST_FAILURE.get().and_then(|failure| failure.violation);
        matches!(violation, Some(ContractViolation::NullRequest(_)))
    }
}

/// A plugin in a worker. If it crashes or hangs, the failure names the call, as C does.
pub struct TrackedPlugin {
    plugin: Loaded,
    tracker: CallTracker,
    fake_gpu: OnceLock<Arc<Memory>>,
    /// Keeps fake GPU memory mapped for as long as it is registered.
    views: Mutex<HashMap<(Coll, Mr), View>>,
}

impl TrackedPlugin {
    /// Initialises the plugin of `table`.
    pub fn start(table: AnyTable, tracker: &CallTracker) -> Result<Self, LoadError> {
        let _call = tracker.enter("init");
        Ok(Self {
            plugin: table.init(COMM_ID)?,
            tracker: tracker.clone(),
            fake_gpu: OnceLock::new(),
            views: Mutex::default(),
        })
    }

    /// From now on, registers a rig's GPU memory as the host memory that it really is.
    /// So a plugin that knows nothing of the fakes can serve a proxy that runs on them.
    pub fn accept_fake_gpu_memory(&self, memory: Arc<Memory>) {
        self.fake_gpu.get_or_init(|| memory);
    }

    pub fn finalize(self) -> Result<(), Status> {
        let _call = self.tracker.enter("finalize");
        self.plugin
            .finalize()
            .inspect_err(|&status| remember("finalize", status, None))
    }

    /// Makes a call, which may be one that `Rma` has no form for.
    pub fn call<T>(
        &self,
        name: &'static str,
        call: impl FnOnce(&Loaded) -> Result<T, Status>,
    ) -> Result<T, Status> {
        let _call = self.tracker.enter(name);
        call(&self.plugin)
            .inspect_err(|&status| remember(name, status, self.plugin.take_violation()))
    }
}

fn remember(call: &'static str, status: Status, violation: Option<ContractViolation>) {
    LAST_FAILURE.set(Some(FailedCall {
        call,
        status,
        violation,
    }));
}

/// Defines each method as the plugin's, under its name in C.
macro_rules! tracked {
    ($($name:literal: fn $method:ident($($argument:ident: $type:ty),*) -> $reply:ty;)*) => {$(
        fn $method(&self, $($argument: $type),*) -> Result<$reply, Status> {
            self.call($name, |plugin| plugin.$method($($argument),*))
        }
    )*};
}

impl Rma for TrackedPlugin {
    tracked! {
        "devices": fn devices() -> u32;
        "listen": fn listen(device: u32) -> (Listener, Address);
        "connect": fn connect(listener: Listener, addresses: &[Address], rank: u32, abort: AbortFlag) -> Coll;
        "getRmaProperties": fn coll_properties(coll: Coll) -> CollProperties;
        "createContext": fn create_context(coll: Coll, config: ContextConfig) -> ContextSet;
        "regMrSymDmaBuf": fn register_dmabuf(coll: Coll, region: Region, fd: Fd, at: u64, flags: MrFlags) -> Mr;
        "destroyContext": fn destroy_context(set: ContextSet) -> ();
        "closeColl": fn close_coll(coll: Coll) -> ();
        "closeListen": fn close_listener(listener: Listener) -> ();
        "iput": fn put(lane: Lane, transfer: Transfer) -> Request;
        "iputSignal": fn put_signal(lane: Lane, transfer: Transfer, signal: Signal) -> Request;
        "iget": fn get(lane: Lane, transfer: Transfer) -> Request;
        "iflush": fn flush(lane: Lane, mr: Mr) -> Option<Request>;
        "test": fn test(coll: Coll, request: Request) -> bool;
        "rmaProgress": fn progress(set: ContextSet) -> ();
        "queryLastError": fn last_error(set: ContextSet) -> bool;
    }

    fn optional_calls(&self) -> OptionalCalls {
        self.plugin.optional_calls()
    }

    fn properties(&self, device: u32) -> Result<NetProperties, Status> {
        let mut properties = self.call("getProperties", |plugin| plugin.properties(device))?;
        if self.fake_gpu.get().is_some() {
            // No driver knows a fake DMA-BUF.
            properties.pointer_support.0 &= !PointerType::DMABUF.0;
        }
        Ok(properties)
    }

    fn register(&self, coll: Coll, region: Region, flags: MrFlags) -> Result<Mr, Status> {
        let register =
            |region| self.call("regMrSym", |plugin| plugin.register(coll, region, flags));
        let (PointerType::DEVICE, Some(memory)) = (region.pointer_type(), self.fake_gpu.get())
        else {
            return register(region);
        };
        let view = memory.device_view(DevicePtr(region.address()), region.size());
        let view = view.ok_or(Status::InvalidArgument)?;
        let address = view.as_ptr().expose_provenance() as u64;
        // SAFETY: the view keeps the bytes mapped, and we keep it until `deregister`.
        let mr = register(unsafe { Region::new(address, view.len(), PointerType::HOST) })?;
        self.views.lock().insert((coll, mr), view);
        Ok(mr)
    }

    fn deregister(&self, coll: Coll, mr: Mr) -> Result<(), Status> {
        self.call("deregMrSym", |plugin| plugin.deregister(coll, mr))?;
        self.views.lock().remove(&(coll, mr));
        Ok(())
    }
}
