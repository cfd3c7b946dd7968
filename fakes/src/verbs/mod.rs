//! The fake libibverbs: cards on one fabric, which move real bytes.
//!
//! It refuses what a device refuses, and a queue pair that was wrongly connected or
//! a key that doesn't fit gives the completion that a device gives.

mod fabric;
mod machine;
mod names;
mod objects;
mod queues;

use std::sync::Arc;

use ginproof_seams::Region;
use ginproof_seams::os::Fd;
use ginproof_seams::verbs::{
    Access, Completion, Context, Cq, DeviceInfo, Errno, Gid, Ibv, Interface, MemoryRegion, Pd,
    PortInfo, Qp, Transition, WorkRequest,
};
use parking_lot::Mutex;

use fabric::State;
pub use machine::{Card, Machine, Port};
pub use names::Chain;

use crate::memory::Memory;
use crate::os::FakeOs;
use crate::show::Handle;
use crate::{Fake, Rig, World, fake_seam};

/// An [`Ibv`] on a [`Machine`] of the test's choosing.
pub struct FakeIbv {
    world: World,
    memory: Arc<Memory>,
    os: Arc<FakeOs>,
    state: Mutex<State>,
}

impl Fake for FakeIbv {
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
    impl Ibv for FakeIbv as "ibv" {
        ForkInit = fn fork_init(&self) -> Result<(), Errno> => on_fork_init;
        Devices = fn devices(&self) -> Result<Vec<String>, Errno> => on_devices;
        Interfaces = fn interfaces(&self) -> Result<Vec<Interface>, Errno> => on_interfaces;
        Open = fn open(&self, name: &str as String) -> Result<Context, Errno> => on_open;
        Close = fn close(&self, context: Context)
            -> Result<(), Errno> => on_close excuses context.id();
        QueryDevice = fn query_device(&self, context: Context)
            -> Result<DeviceInfo, Errno> => on_query_device;
        QueryPort = fn query_port(&self, context: Context, port: u8)
            -> Result<PortInfo, Errno> => on_query_port;
        QueryGids = fn query_gids(&self, context: Context, port: u8)
            -> Result<Vec<Gid>, Errno> => on_query_gids;
        AllocPd = fn alloc_pd(&self, context: Context) -> Result<Pd, Errno> => on_alloc_pd;
        DeallocPd = fn dealloc_pd(&self, pd: Pd)
            -> Result<(), Errno> => on_dealloc_pd excuses pd.id();
        RegMr = fn reg_mr(&self, pd: Pd, region: Region, access: Access)
            -> Result<MemoryRegion, Errno> => on_reg_mr;
        RegDmaBufMr = fn reg_dmabuf_mr(
            &self,
            pd: Pd,
            region: Region,
            fd: Fd,
            offset: u64,
            access: Access,
        ) -> Result<MemoryRegion, Errno> => on_reg_dmabuf_mr;
        DeregMr = fn dereg_mr(&self, mr: MemoryRegion)
            -> Result<(), Errno> => on_dereg_mr excuses mr.id();
        CreateCq = fn create_cq(&self, context: Context, entries: u32)
            -> Result<Cq, Errno> => on_create_cq;
        DestroyCq = fn destroy_cq(&self, cq: Cq)
            -> Result<(), Errno> => on_destroy_cq excuses cq.id();
        CreateQp = fn create_qp(&self, pd: Pd, cq: Cq, depth: u32)
            -> Result<Qp, Errno> => on_create_qp;
        ModifyQp = fn modify_qp(&self, qp: Qp, transition: Transition)
            -> Result<(), Errno> => on_modify_qp;
        DestroyQp = fn destroy_qp(&self, qp: Qp)
            -> Result<(), Errno> => on_destroy_qp excuses qp.id();
        PostSend = fn post_send(&self, qp: Qp, chain: &[WorkRequest] as Chain)
            -> Result<(), Errno> => on_post_send;
        PollCq = fn poll_cq(&self, cq: Cq) -> Result<Option<Completion>, Errno> => on_poll_cq;
    }
}

impl FakeIbv {
    /// Changes the hardware. Cards that are open must keep their places.
    pub fn configure(&self, change: impl FnOnce(&mut Machine)) {
        change(&mut self.state.lock().machine);
    }

    /// Takes the chains that were posted since the last time.
    pub fn take_chains(&self) -> Vec<Chain> {
        std::mem::take(&mut self.state.lock().chains)
    }
}
