//! What the fake plugin can do, and what it has handed out.

use std::collections::{BTreeMap, HashMap};

use ginproof_seams::rma::{Coll, CollProperties, ContextSet, Mr, MrFlags, OptionalCalls, Request};
use ginproof_seams::{PointerType, Region};

use super::op::Op;
use crate::memory::DmaTarget;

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
    /// [`FakeRma::complete`](super::FakeRma::complete).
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

impl Capabilities {
    pub(super) fn pointer_support(&self) -> PointerType {
        let dmabuf = if self.dmabuf {
            PointerType::DMABUF.0
        } else {
            0
        };
        PointerType(PointerType::HOST.0 + PointerType::DEVICE.0 + dmabuf)
    }
}

/// What a handle of the fake plugin stands for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Registration {
    /// The connection that it was made on.
    pub coll: Coll,
    /// The memory.
    pub region: Region,
    /// Its options.
    pub flags: MrFlags,
}

#[derive(Default)]
pub(super) struct State {
    pub capabilities: Capabilities,
    pub handles: u64,
    pub requests: u64,
    pub ranks: HashMap<Coll, u32>,
    pub sets: HashMap<ContextSet, SetState>,
    /// Deregistered ones stay, so that a late use is not taken for a handle that we never issued.
    pub registrations: HashMap<Mr, Registration>,
    /// The memory of each live registration.
    pub targets: HashMap<Mr, DmaTarget>,
    /// By request number. Each stays until `test` has reported it done.
    pub in_flight: BTreeMap<u64, Pending>,
    pub ops: Vec<Op>,
}

pub(super) struct SetState {
    pub coll: Coll,
    pub contexts: u32,
    /// Once a data call has failed, the unit may give up on what is in flight.
    pub failed: bool,
}

pub(super) struct Pending {
    pub request: Request,
    pub op: Op,
    pub done: bool,
}
