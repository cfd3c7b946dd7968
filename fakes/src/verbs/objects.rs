//! The calls that query a card, and that create and destroy its objects.

use ginproof_seams::PointerType;
use ginproof_seams::os::Fd;
use ginproof_seams::verbs::{
    Context, Cq, DeviceInfo, Errno, Gid, Interface, MemoryRegion, Pd, PortInfo, Qp,
};

use super::fabric::{CompletionQueue, LOCAL_KEYS, QueuePair, REMOTE_KEYS, RegisteredRegion};
use super::*;
use crate::memory::{ADDRESS, DmaTarget};
use crate::show::Handle;

impl FakeIbv {
    pub(super) fn on_fork_init(&self, _: ForkInit) -> Result<(), Errno> {
        let is_in_time = self.state.lock().regions.is_empty();
        is_in_time.then_some(()).ok_or(Errno::INVALID)
    }

    pub(super) fn on_devices(&self, _: Devices) -> Result<Vec<String>, Errno> {
        let cards = &self.state.lock().machine.cards;
        Ok(cards.iter().map(|card| card.name.clone()).collect())
    }

    pub(super) fn on_interfaces(&self, _: Interfaces) -> Result<Vec<Interface>, Errno> {
        Ok(self.state.lock().machine.interfaces.clone())
    }

    pub(super) fn on_open(&self, Open { name }: Open) -> Result<Context, Errno> {
        let named = |card: &Card| card.name == name;
        let card = self.state.lock().machine.cards.iter().position(named);
        let card = card.ok_or(Errno::NO_DEVICE)?;
        let context = self.acquire(Context);
        self.state.lock().cards.insert(context.0, card);
        Ok(context)
    }

    pub(super) fn on_close(&self, Close { context }: Close) -> Result<(), Errno> {
        self.release(context)
    }

    pub(super) fn on_query_device(&self, call: QueryDevice) -> Result<DeviceInfo, Errno> {
        let mut card = self.card(call.context, call.context.0)?;
        card.info.ports = card.ports.len() as u8;
        Ok(card.info)
    }

    pub(super) fn on_query_port(&self, call: QueryPort) -> Result<PortInfo, Errno> {
        let card = self.card(call.context, call.context.0)?;
        Ok(card.port(call.port).ok_or(Errno::INVALID)?.info)
    }

    pub(super) fn on_query_gids(&self, call: QueryGids) -> Result<Vec<Gid>, Errno> {
        let card = self.card(call.context, call.context.0)?;
        Ok(card.port(call.port).ok_or(Errno::INVALID)?.gids.clone())
    }

    pub(super) fn on_alloc_pd(&self, AllocPd { context }: AllocPd) -> Result<Pd, Errno> {
        self.require_live(context)?;
        let pd = self.acquire(Pd);
        self.world.ledger().depend(pd.id(), context.id());
        let cards = &mut self.state.lock().cards;
        cards.insert(pd.0, cards[&context.0]);
        Ok(pd)
    }

    pub(super) fn on_dealloc_pd(&self, DeallocPd { pd }: DeallocPd) -> Result<(), Errno> {
        self.release(pd)
    }

    pub(super) fn on_reg_mr(&self, call: RegMr) -> Result<MemoryRegion, Errno> {
        let RegMr { pd, region, access } = call;
        let peer_memory = self.card(pd, pd.0)?.info.peer_memory;
        if region.pointer_type() != PointerType::HOST && !peer_memory {
            return Err(Errno::FAULT);
        }
        let target = DmaTarget::by_address(region);
        self.register(RegisteredRegion { pd, target, access })
    }

    pub(super) fn on_reg_dmabuf_mr(&self, call: RegDmaBufMr) -> Result<MemoryRegion, Errno> {
        let (pd, region, access) = (call.pd, call.region, call.access);
        if !self.card(pd, pd.0)?.dmabuf {
            return Err(Errno::UNSUPPORTED);
        }
        // With no descriptor at all, a caller only asks whether the verb is there.
        if call.fd == Fd(-1) || !self.os.require_open(call.fd) {
            return Err(Errno::BAD_FD);
        }
        // The kernel maps pages, so the address and the offset must agree within one.
        let page = self.os.current_page_size() as u64;
        if region.address() % page != call.offset % page {
            return Err(Errno::INVALID);
        }
        let target = self.memory.dmabuf_target(region, call.fd, call.offset);
        let target = target.ok_or(Errno::INVALID)?;
        self.register(RegisteredRegion { pd, target, access })
    }

    fn register(&self, registered: RegisteredRegion) -> Result<MemoryRegion, Errno> {
        let (pd, region) = (registered.pd, registered.target.region);
        if region.size() == 0 {
            return Err(Errno::INVALID);
        }
        // A device would take it, and write to whatever lives there next.
        if self.memory.is_freed(region.address()) {
            let freed = ADDRESS.id(region.address());
            self.world.ledger().require_live(freed);
            return Err(Errno::FAULT);
        }
        let mr = self.acquire(|handle| MemoryRegion {
            handle,
            local_key: LOCAL_KEYS + handle as u32,
            remote_key: REMOTE_KEYS + handle as u32,
        });
        for used in [pd.id(), ADDRESS.id(region.address())] {
            self.world.ledger().depend(mr.id(), used);
        }
        self.state.lock().regions.insert(mr.handle, registered);
        Ok(mr)
    }

    pub(super) fn on_dereg_mr(&self, DeregMr { mr }: DeregMr) -> Result<(), Errno> {
        self.state.lock().regions.remove(&mr.handle);
        self.release(mr)
    }

    pub(super) fn on_create_cq(&self, call: CreateCq) -> Result<Cq, Errno> {
        let CreateCq { context, entries } = call;
        if !(1..=self.card(context, context.0)?.info.max_completions).contains(&entries) {
            return Err(Errno::INVALID);
        }
        let cq = self.acquire(Cq);
        self.world.ledger().depend(cq.id(), context.id());
        (self.state.lock().queues).insert(cq, CompletionQueue::new(entries));
        Ok(cq)
    }

    pub(super) fn on_destroy_cq(&self, DestroyCq { cq }: DestroyCq) -> Result<(), Errno> {
        self.release(cq)
    }

    pub(super) fn on_create_qp(&self, CreateQp { pd, cq, depth }: CreateQp) -> Result<Qp, Errno> {
        self.require_live(cq)?;
        if depth > self.card(pd, pd.0)?.info.max_work_requests {
            return Err(Errno::INVALID);
        }
        let qp = self.acquire(|handle| Qp {
            handle,
            number: 0x80_0000 + handle as u32,
        });
        for used in [pd.id(), cq.id()] {
            self.world.ledger().depend(qp.id(), used);
        }
        let mut state = self.state.lock();
        let pair = QueuePair::new(state.cards[&pd.0], pd, cq, depth);
        state.pairs.insert(qp.number, pair);
        Ok(qp)
    }

    pub(super) fn on_destroy_qp(&self, DestroyQp { qp }: DestroyQp) -> Result<(), Errno> {
        self.state.lock().pairs.remove(&qp.number);
        self.release(qp)
    }

    /// The card of a context or a protection domain, whose number is `key`.
    fn card(&self, handle: impl Handle, key: u64) -> Result<Card, Errno> {
        self.require_live(handle)?;
        let state = self.state.lock();
        Ok(state.machine.cards[state.cards[&key]].clone())
    }

    pub(super) fn require_live(&self, handle: impl Handle) -> Result<(), Errno> {
        let live = self.world.ledger().require_live(handle.id());
        live.then_some(()).ok_or(Errno::INVALID)
    }

    fn acquire<H: Handle>(&self, wrap: impl FnOnce(u64) -> H) -> H {
        let mut state = self.state.lock();
        state.handles += 1;
        let handle = wrap(state.handles);
        self.world.ledger().acquire(handle.id());
        handle
    }

    /// If an object is in use only because a fault failed its user's release, the call returns
    /// `EBUSY` with no finding. Any other release of an object in use is a finding.
    fn release(&self, handle: impl Handle) -> Result<(), Errno> {
        let (ledger, id) = (self.world.ledger(), handle.id());
        if ledger.is_stuck(id) {
            ledger.excuse(id);
            return Err(Errno::BUSY);
        }
        ledger.release(id).then_some(()).ok_or(Errno::INVALID)
    }
}
