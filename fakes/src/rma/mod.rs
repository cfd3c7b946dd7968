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
//! let mr = nic.register(coll, window.region(), MrFlags::default())?;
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
mod setup;
mod windows;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use ginproof_seams::os::Fd;
use ginproof_seams::rma::{
    AbortFlag, Address, Coll, CollProperties, ContextConfig, ContextSet, Lane, Listener, Mr,
    MrFlags, NetProperties, OptionalCalls, Request, Rma, Signal, Transfer,
};
use ginproof_seams::{PointerType, Region, Status};
use parking_lot::Mutex;

pub use data::{Action, Op};
pub use windows::Registration;

use crate::memory::{DmaTarget, Memory};
use crate::os::FakeOs;
use crate::{Fake, Finding, Rig, World, fake_seam};

/// What the fake plugin can do, and how it behaves.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Capabilities {
    /// How many devices it has; 2 by default.
    pub devices: u32,
    /// The devices' `max_recvs`; 1 by default.
    pub max_recvs: i32,
    /// Whether the devices advertise DMA-BUF; they do by default.
    pub dmabuf: bool,
    /// Its optional calls; all by default. A call to another is a finding.
    pub optional_calls: OptionalCalls,
    /// What its connections guarantee; nothing by default.
    pub coll_properties: CollProperties,
    /// Whether a flush takes a request, as by default, or is done at once.
    pub flush_returns_request: bool,
    /// Whether a request finishes when it is first tested. By default it waits for
    /// [`FakeRma::complete`].
    pub completes_when_tested: bool,
}

impl Default for Capabilities {
    fn default() -> Self {
        Self {
            devices: 2,
            max_recvs: 1,
            dmabuf: true,
            optional_calls: OptionalCalls::ALL,
            coll_properties: CollProperties::default(),
            flush_returns_request: true,
            completes_when_tested: false,
        }
    }
}

/// An [`Rma`] that records each operation, checks it against the plugin contract,
/// and moves its bytes when the test completes it.
pub struct FakeRma {
    world: World,
    memory: Arc<Memory>,
    os: Arc<FakeOs>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    capabilities: Capabilities,
    handles: u64,
    requests: u64,
    ranks: HashMap<Coll, u32>,
    sets: HashMap<ContextSet, Set>,
    /// Ended ones stay, so that a late use is not taken for a foreign window.
    registrations: HashMap<Mr, Registration>,
    /// What each live one reaches.
    targets: HashMap<Mr, DmaTarget>,
    /// By request number. Each stays until `test` has reported it done.
    in_flight: BTreeMap<u64, data::Flight>,
    ops: Vec<Op>,
}

struct Set {
    coll: Coll,
    contexts: u32,
    /// Once a data call has failed, the unit may give up on what is in flight.
    failed: bool,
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
            -> Result<(), Status> => on_deregister else registration_stuck;
        DestroyContext = fn destroy_context(&self, set: ContextSet)
            -> Result<(), Status> => on_destroy_context else set_stuck;
        CloseColl = fn close_coll(&self, coll: Coll)
            -> Result<(), Status> => on_close_coll else coll_stuck;
        CloseListener = fn close_listener(&self, listener: Listener)
            -> Result<(), Status> => on_close_listener else listener_stuck;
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

    /// Holds a breach of the contract against the test, and gives the plugin's answer.
    fn refuse(&self, complaint: impl Into<String>) -> Status {
        self.world.ledger().report(Finding::misuse(complaint));
        Status::InvalidArgument
    }

    fn require(&self, holds: bool, complaint: impl FnOnce() -> String) -> Result<(), Status> {
        if holds {
            Ok(())
        } else {
            Err(self.refuse(complaint()))
        }
    }

    fn require_call(&self, name: &str, has: fn(OptionalCalls) -> bool) -> Result<(), Status> {
        let present = has(self.state.lock().capabilities.optional_calls);
        self.require(present, || format!("this plugin has no {name}"))
    }

    fn require_live(&self, handle: impl names::Handle) -> Result<(), Status> {
        self.world
            .ledger()
            .require_live(handle.id())
            .then_some(())
            .ok_or(Status::InvalidArgument)
    }

    fn release(&self, handle: impl names::Handle) -> Result<(), Status> {
        self.world
            .ledger()
            .release(handle.id())
            .then_some(())
            .ok_or(Status::InvalidArgument)
    }

    /// A new handle, entered in the ledger. It is far from any number that a test
    /// would make up, and fits a descriptor's 63 bits.
    fn acquire<H: names::Handle>(&self, wrap: fn(u64) -> H) -> H {
        let mut state = self.state.lock();
        state.handles += 1;
        let handle = wrap(0x5AFE_0000_0000_0000 + 16 * state.handles);
        self.world.ledger().acquire(handle.id());
        handle
    }
}

impl Capabilities {
    fn pointer_support(&self) -> PointerType {
        let dmabuf = if self.dmabuf {
            PointerType::DMABUF.0
        } else {
            0
        };
        PointerType(PointerType::HOST.0 + PointerType::DEVICE.0 + dmabuf)
    }
}
