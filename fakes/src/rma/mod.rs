//! The fake RMA plugin: a NIC whose completions the test orders.
//!
//! It is a loopback: each peer's window is the local one. A window handle that it
//! never issued is passed through untouched, so tests of decoding need no memory.
//!
//! ```
//! use ginproof_seams::rma::*;
//!
//! let rig = ginproof_fakes::Rig::new();
//! let (nic, window) = (rig.nic(), rig.host_buffer("window", 4));
//! let (listener, address) = nic.listen(0)?;
//! let coll = nic.connect(listener, &[address], 0, None)?;
//! let (traffic_class, peers) = (UNSET_TRAFFIC_CLASS, Peers::Stride(1));
//! let set = nic.create_context(coll, ContextConfig::new(1, traffic_class, peers))?;
//! let mr = nic.register(coll, window.region(), MrFlags::NONE)?;
//!
//! window.write(b"hi");
//! let [source, destination] = [0, 2].map(|offset| Place { mr, offset });
//! let transfer = Transfer::new(source, destination, 2);
//! let request = nic.put(Lane { set, context: 0, peer: 0 }, transfer)?;
//! assert!(!nic.test(coll, request)?);
//! nic.complete(request);
//! assert!(nic.test(coll, request)?);
//! assert_eq!(window.read(), b"hihi");
//!
//! nic.destroy_context(set)?;
//! nic.deregister(coll, mr)?;
//! nic.close_coll(coll).and(nic.close_listener(listener))?;
//! # Ok::<(), ginproof_seams::Status>(())
//! ```

mod data;
mod names;
mod op;
mod setup;
mod state;
mod windows;

use std::sync::Arc;

use ginproof_seams::os::Fd;
use ginproof_seams::rma::{
    AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Listener, Mr,
    MrFlags, NetProperties, OptionalCalls, Request, Rma, Signal, Transfer,
};
use ginproof_seams::{Region, Status};
use parking_lot::Mutex;

pub use op::{Action, Op};
use state::State;
pub use state::{Capabilities, Registration};

use crate::memory::Memory;
use crate::os::FakeOs;
use crate::show::Handle;
use crate::{Fake, Finding, Rig, World, fake_seam};

/// An [`Rma`] that records each operation, checks it against the plugin contract,
/// and moves its bytes when the test completes it.
pub struct FakeRma {
    world: World,
    memory: Arc<Memory>,
    os: Arc<FakeOs>,
    state: Mutex<State>,
}

impl Fake for FakeRma {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            memory: rig.memory(),
            os: rig.fake(),
            state: Mutex::default(),
        }
    }
}

fake_seam! {
    impl Rma for FakeRma as "rma" {
        GetOptionalCalls = fn optional_calls(&self) -> OptionalCalls => on_optional_calls;
        Devices = fn devices(&self) -> Result<u32, Status> => on_devices;
        Properties = fn properties(&self, device: u32)
            -> Result<NetProperties, Status> => on_properties;
        Listen = fn listen(&self, device: u32) -> Result<(Listener, Address), Status> => on_listen;
        Connect = fn connect(
            &self,
            listener: Listener,
            addresses: &[Address] as Vec<Address>,
            rank: u32,
            abort: AbortFlag,
        ) -> Result<Coll, Status> => on_connect;
        GetCollProperties = fn coll_properties(&self, coll: Coll)
            -> Result<CollProperties, Status> => on_coll_properties;
        CreateContext = fn create_context(&self, coll: Coll, config: ContextConfig)
            -> Result<ContextSet, Status> => on_create_context;
        Register = fn register(&self, coll: Coll, region: Region, flags: MrFlags)
            -> Result<Mr, Status> => on_register;
        RegisterDmaBuf = fn register_dmabuf(
            &self,
            coll: Coll,
            region: Region,
            fd: Fd,
            offset: u64,
            flags: MrFlags,
        ) -> Result<Mr, Status> => on_register_dmabuf;
        Deregister = fn deregister(&self, coll: Coll, mr: Mr)
            -> Result<(), Status> => on_deregister excuses mr.id();
        DestroyContext = fn destroy_context(&self, set: ContextSet)
            -> Result<(), Status> => on_destroy_context else destroy_context_failed;
        CloseColl = fn close_coll(&self, coll: Coll)
            -> Result<(), Status> => on_close_coll excuses coll.id();
        CloseListener = fn close_listener(&self, listener: Listener)
            -> Result<(), Status> => on_close_listener excuses listener.id();
        Put = fn put(&self, lane: Lane, transfer: Transfer)
            -> Result<Request, Status> => on_put else put_failed;
        PutSignal = fn put_signal(&self, lane: Lane, transfer: Transfer, signal: Signal)
            -> Result<Request, Status> => on_put_signal else put_signal_failed;
        Get = fn get(&self, lane: Lane, transfer: Transfer)
            -> Result<Request, Status> => on_get else get_failed;
        Flush = fn flush(&self, lane: Lane, mr: Mr)
            -> Result<Option<Request>, Status> => on_flush else flush_failed;
        Test = fn test(&self, coll: Coll, request: Request)
            -> Result<bool, Status> => on_test else test_failed;
        Progress = fn progress(&self, set: ContextSet) -> Result<(), Status> => on_progress;
        LastError = fn last_error(&self, set: ContextSet) -> Result<bool, Status> => on_last_error;
    }
}

impl FakeRma {
    /// Changes what the plugin can do. A unit may read that only once, so call this first.
    pub fn configure(&self, change: impl FnOnce(&mut Capabilities)) {
        change(&mut self.state.lock().capabilities);
    }

    /// What the plugin can do.
    pub fn capabilities(&self) -> Capabilities {
        self.state.lock().capabilities.clone()
    }

    /// Reports a violation of the plugin contract, and returns the error to fail the call with.
    fn refuse(&self, message: impl Into<String>) -> Status {
        self.world.ledger().report(Finding::misuse(message));
        Status::InvalidArgument
    }

    fn require(&self, holds: bool, message: impl FnOnce() -> String) -> Result<(), Status> {
        if holds {
            Ok(())
        } else {
            Err(self.refuse(message()))
        }
    }

    fn require_call(&self, name: &str, has: fn(OptionalCalls) -> bool) -> Result<(), Status> {
        let present = has(self.state.lock().capabilities.optional_calls);
        self.require(present, || format!("this plugin has no {name}"))
    }

    fn require_live(&self, handle: impl Handle) -> Result<(), Status> {
        let live = self.world.ledger().require_live(handle.id());
        live.then_some(()).ok_or(Status::InvalidArgument)
    }

    fn release(&self, handle: impl Handle) -> Result<(), Status> {
        let released = self.world.ledger().release(handle.id());
        released.then_some(()).ok_or(Status::InvalidArgument)
    }

    /// A new handle, entered in the ledger. It is far from any number that a test
    /// would make up, and fits a descriptor's 63 bits.
    fn acquire<H: Handle>(&self, wrap: fn(u64) -> H) -> H {
        let mut state = self.state.lock();
        state.handles += 1;
        let handle = wrap(0x5AFE_0000_0000_0000 + 16 * state.handles);
        self.world.ledger().acquire(handle.id());
        handle
    }
}
