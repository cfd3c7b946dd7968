//! Managers to test: one that is alone, or several that share memory.

use std::sync::Arc;

use ginproof_fakes::bootstrap::Ranks;
use ginproof_fakes::group::FakeGroup;
pub use ginproof_memory::manager::{
    Allocation, EntryState, Kind, Manager, Origin, SUSPEND_MEM, Stat, Untracked,
};
use ginproof_memory::{Block, Peer};
use ginproof_seams::group::Group;
use ginproof_seams::hip::Shareable;

pub use crate::support::*;

pub fn untrack(manager: &Manager, address: DevicePtr) -> Result<Untracked, Error> {
    // SAFETY: the tests untrack only memory that they own themselves.
    unsafe { manager.untrack(address) }
}

/// How an importer names `block` of the rank `rank`.
pub fn origin(rank: u32, block: &Block) -> Origin {
    let address = block.address();
    Origin { rank, address }
}

/// A mapping on device 0.
pub fn at(address: u64, bytes: usize) -> Allocation {
    Allocation {
        address: DevicePtr(address),
        bytes,
        device: 0,
    }
}

pub fn first_bytes<const N: usize>(rig: &Rig, blocks: &[Block; N]) -> [u8; N] {
    let first = |block: &Block| rig.read_device(block.address(), 1)[0];
    blocks.each_ref().map(first)
}

pub struct Rank {
    pub process: Allocators,
    pub manager: Manager,
}

impl Rank {
    pub fn alone(rig: &Rig) -> Self {
        let process = rig.vmm_allocators();
        let manager = Manager::start(&rig.alone(&process));
        Self { process, manager }
    }

    pub fn block(&self, kind: Kind, pages: usize) -> Block {
        self.try_block(kind, pages).unwrap()
    }

    pub fn try_block(&self, kind: Kind, pages: usize) -> Result<Block, Error> {
        let tracking = Some(self.manager.tracking(kind));
        self.process.vmm(pages * PAGE, FD, tracking)
    }

    /// Maps the first page of `memory`.
    pub fn import(&self, memory: Shareable, origin: Origin, kind: Kind) -> Result<Block, Error> {
        let tracking = self.manager.tracking(kind);
        self.process.import(memory, 1, origin, tracking)
    }

    pub fn suspend(&self) -> Result<(), Status> {
        status(self.manager.suspend(SUSPEND_MEM))
    }

    pub fn resume(&self) -> Result<(), Status> {
        status(self.manager.resume())
    }

    pub fn is_suspended(&self) -> bool {
        self.manager.stat(Stat::Suspended) == Ok(1)
    }

    pub fn states<const N: usize>(&self, blocks: &[Block; N]) -> [EntryState; N] {
        let state = |block: &Block| self.manager.state(block.address()).unwrap();
        blocks.each_ref().map(state)
    }
}

pub struct Job<'rig> {
    rig: &'rig Rig,
    network: Ranks<'rig>,
    peers: Vec<Peer>,
    pub ranks: Vec<Rank>,
}

impl<'rig> Job<'rig> {
    pub fn of(rig: &'rig Rig, peers: Vec<Peer>) -> Self {
        Self::in_group(rig, peers, rig.fake::<FakeGroup>())
    }

    pub fn in_group(rig: &'rig Rig, peers: Vec<Peer>, group: Arc<dyn Group>) -> Self {
        rig.hip().set_device_count(peers.len());
        rig.hip().configure_devices(|device| device.fabric = true);
        let network = Ranks::new(rig, peers.len() as u32);
        let rank = |rank| {
            let process = rig.vmm_allocators();
            let comm = rig.join(&process, &network, rank, &peers);
            let manager = Manager::start(&comm.with_group(group.clone()));
            Rank { process, manager }
        };
        let ranks = (0..peers.len() as u32).map(rank).collect();
        Self {
            rig,
            network,
            peers,
            ranks,
        }
    }

    pub fn each<T: Send>(&self, body: impl Fn(&Rank) -> T + Sync) -> Vec<T> {
        self.network.run(|rank| body(&self.ranks[rank as usize]))
    }

    /// A page of `rank` that is offloaded, and whose first byte is `tag`.
    pub fn own(&self, rank: usize, handle_type: HandleType, tag: u8) -> Block {
        let Rank { process, manager } = self.enter(rank);
        let block = process
            .vmm(PAGE, handle_type, Some(manager.tracking(Kind::Offload)))
            .unwrap();
        self.rig.write_device(block.address(), &[tag]);
        block
    }

    /// `block` of the rank `from`, mapped by the rank `to`.
    pub fn share(&self, block: &Block, from: usize, to: usize) -> Block {
        self.share_as(block, from, to, origin(from as u32, block))
    }

    pub fn share_as(&self, block: &Block, from: usize, to: usize, origin: Origin) -> Block {
        let shareable = self.ranks[from].manager.export(block, to as u32).unwrap();
        let imported = self.enter(to).import(shareable, origin, Kind::Offload);
        imported.unwrap()
    }

    pub fn enter(&self, rank: usize) -> &Rank {
        self.rig.hip().set_device(self.peers[rank].device).unwrap();
        &self.ranks[rank]
    }
}
