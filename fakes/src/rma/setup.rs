//! What the fake plugin does for the set-up and teardown calls.

use ginproof_seams::rma::{
    Address, Coll, CollProperties, ContextSet, Listener, Mr, MrFlags, NetProperties, OptionalCalls,
};
use ginproof_seams::{Region, Status};

use super::state::{Registration, SetState};
use super::{
    CloseColl, CloseListener, Connect, CreateContext, Deregister, DestroyContext, Devices, FakeRma,
    GetCollProperties, GetOptionalCalls, Listen, Properties, Register, RegisterDmaBuf,
};
use crate::memory::{ADDRESS, DmaTarget};
use crate::show::Handle;

impl FakeRma {
    pub(super) fn on_optional_calls(&self, _: GetOptionalCalls) -> OptionalCalls {
        self.capabilities().optional_calls
    }

    pub(super) fn on_devices(&self, _: Devices) -> Result<u32, Status> {
        Ok(self.capabilities().devices)
    }

    pub(super) fn on_properties(&self, call: Properties) -> Result<NetProperties, Status> {
        let capabilities = self.capabilities();
        if call.device >= capabilities.devices {
            return Err(Status::InvalidArgument);
        }
        let name = format!("fake{}", call.device);
        Ok(NetProperties::new(
            &name,
            capabilities.pointer_support(),
            capabilities.max_recvs,
        ))
    }

    pub(super) fn on_listen(&self, call: Listen) -> Result<(Listener, Address), Status> {
        if call.device >= self.capabilities().devices {
            return Err(Status::InvalidArgument);
        }
        let listener = self.acquire(Listener);
        Ok((listener, address_of(listener)))
    }

    pub(super) fn on_connect(&self, call: Connect) -> Result<Coll, Status> {
        self.require_live(call.listener)?;
        let own = call.addresses.get(call.rank as usize);
        self.require(own == Some(&address_of(call.listener)), || {
            format!("the address of rank {} is not this listener's", call.rank)
        })?;
        let coll = self.acquire(Coll);
        self.state
            .lock()
            .ranks
            .insert(coll, call.addresses.len() as u32);
        Ok(coll)
    }

    pub(super) fn on_coll_properties(
        &self,
        call: GetCollProperties,
    ) -> Result<CollProperties, Status> {
        self.require_live(call.coll)?;
        Ok(self.capabilities().coll_properties)
    }

    pub(super) fn on_create_context(&self, call: CreateContext) -> Result<ContextSet, Status> {
        self.require_live(call.coll)?;
        let set = self.acquire(ContextSet);
        let about = SetState {
            coll: call.coll,
            contexts: call.config.contexts,
            failed: false,
        };
        self.state.lock().sets.insert(set, about);
        Ok(set)
    }

    pub(super) fn on_register(&self, call: Register) -> Result<Mr, Status> {
        self.require_registrable(call.coll, call.region)?;
        Ok(self.add_registration(call.coll, DmaTarget::by_address(call.region), call.flags))
    }

    pub(super) fn on_register_dmabuf(&self, call: RegisterDmaBuf) -> Result<Mr, Status> {
        self.require(self.capabilities().dmabuf, || {
            "this device has no DMA-BUF".to_owned()
        })?;
        if !self.os.require_open(call.fd) {
            return Err(Status::InvalidArgument);
        }
        self.require_registrable(call.coll, call.region)?;
        let target = self.memory.dmabuf_target(call.region, call.fd, call.offset);
        Ok(self.add_registration(
            call.coll,
            target.ok_or(Status::InvalidArgument)?,
            call.flags,
        ))
    }

    fn require_registrable(&self, coll: Coll, region: Region) -> Result<(), Status> {
        self.require_live(coll)?;
        self.require_reachable(region)
    }

    fn add_registration(&self, coll: Coll, target: DmaTarget, flags: MrFlags) -> Mr {
        let (mr, region) = (self.acquire(Mr), target.region);
        for kind in [ADDRESS, crate::hip::MAPPING] {
            let memory = kind.id(region.address());
            self.world.ledger().depend(mr.id(), memory);
        }
        let registration = Registration {
            coll,
            region,
            flags,
        };
        let mut state = self.state.lock();
        state.registrations.insert(mr, registration);
        state.targets.insert(mr, target);
        mr
    }

    pub(super) fn on_deregister(&self, call: Deregister) -> Result<(), Status> {
        self.require_live(call.coll)?;
        self.state.lock().targets.remove(&call.mr);
        self.release(call.mr)
    }

    pub(super) fn on_destroy_context(&self, call: DestroyContext) -> Result<(), Status> {
        self.release(call.set)?;
        let ledger = self.world.ledger();
        let mut state = self.state.lock();
        let SetState { coll, failed, .. } = state.sets[&call.set];
        // A plugin's contexts point into their connection.
        ledger.require_live(coll.id());
        for (_, pending) in state
            .in_flight
            .extract_if(.., |_, pending| pending.op.lane.set == call.set)
        {
            // The NIC has let go of the memory. Unless something failed, though, the
            // unit lost track of the request, and it stays in the ledger as a leak.
            ledger.detach(pending.request.id());
            if failed {
                ledger.release(pending.request.id());
            }
        }
        Ok(())
    }

    pub(super) fn on_close_coll(&self, call: CloseColl) -> Result<(), Status> {
        self.release(call.coll)
    }

    pub(super) fn on_close_listener(&self, call: CloseListener) -> Result<(), Status> {
        self.release(call.listener)
    }

    /// If a context that was not destroyed has requests in flight, the NIC may still use any
    /// registration of its connection, so none of them is a leak.
    pub(super) fn destroy_context_failed(&self, call: DestroyContext) {
        let ledger = self.world.ledger();
        ledger.excuse(call.set.id());
        let state = self.state.lock();
        let mut has_requests = false;
        for pending in state.in_flight.values() {
            if pending.op.lane.set == call.set {
                ledger.excuse(pending.request.id());
                has_requests = true;
            }
        }
        if has_requests {
            let coll = state.sets[&call.set].coll;
            let on_coll = state
                .registrations
                .iter()
                .filter(|(_, about)| about.coll == coll);
            on_coll.for_each(|(mr, _)| ledger.excuse(mr.id()));
            ledger.excuse(coll.id());
        }
    }
}

/// Uses all 128 bytes, so that a short copy shows.
fn address_of(listener: Listener) -> Address {
    Address(std::array::from_fn(|index| {
        listener.0.to_le_bytes()[index % 8] ^ index as u8
    }))
}
