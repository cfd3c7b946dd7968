//! The memory units on a rig's fakes.

use std::sync::Arc;

use ginproof_fakes::Rig;
use ginproof_fakes::bootstrap::Ranks;
use ginproof_fakes::group::FakeGroup;
use ginproof_fakes::heap::FakeHeap;
use ginproof_memory::{Allocators, Communicator, Peer, Seams, ShadowPool, Space};
use ginproof_seams::DevicePtr;
use ginproof_seams::exit::AtExit;
use ginproof_seams::hip::Hip;

use super::subject::{OffsetAllocator, ShadowAllocator, Subject};
use crate::rig_local;

/// Builds the memory units on a [`Rig`]. Set parameters and capabilities first.
pub trait MemoryRig {
    /// Makes `subject` the offset allocator and shadow pool under test, in place of ours.
    fn set_memory_subject(&self, subject: Arc<dyn Subject>);

    /// An empty offset allocator of the subject.
    fn space(&self) -> Box<dyn OffsetAllocator>;

    /// An empty shadow pool of the subject.
    fn shadow_pool(&self) -> Box<dyn ShadowAllocator>;

    /// The rig's fakes, and this process's real exit. A test can replace one with a mock.
    fn memory_seams(&self) -> Seams;

    /// The allocators of a new process.
    fn allocators(&self) -> Allocators;

    /// As [`MemoryRig::allocators`], with cuMem on.
    fn vmm_allocators(&self) -> Allocators;

    /// A communicator of one rank on device 0, in the rig's groups.
    fn alone(&self, allocators: &Allocators) -> Communicator;

    /// One of `ranks`, in the rig's groups. Its device becomes this thread's.
    fn join(
        &self,
        allocators: &Allocators,
        ranks: &Ranks,
        rank: u32,
        peers: &[Peer],
    ) -> Communicator;

    /// What a kernel would read.
    ///
    /// # Panics
    ///
    /// If no GPU can reach all of those bytes.
    fn read_device(&self, start: DevicePtr, bytes: usize) -> Vec<u8>;

    /// Writes as a kernel would.
    ///
    /// # Panics
    ///
    /// If no GPU can reach all of those bytes.
    fn write_device(&self, start: DevicePtr, bytes: &[u8]);
}

/// Ranks on one machine, each with a process and a GPU of its own.
pub fn one_host(ranks: u32) -> Vec<Peer> {
    let peer = |rank: u32| Peer::new(0, rank.into(), rank as i32);
    (0..ranks).map(peer).collect()
}

impl MemoryRig for Rig {
    fn set_memory_subject(&self, subject: Arc<dyn Subject>) {
        rig_local::set(self, subject);
    }

    fn space(&self) -> Box<dyn OffsetAllocator> {
        match rig_local::get::<Arc<dyn Subject>>(self) {
            Some(subject) => subject.space(self),
            None => Box::new(Space::default()),
        }
    }

    fn shadow_pool(&self) -> Box<dyn ShadowAllocator> {
        match rig_local::get::<Arc<dyn Subject>>(self) {
            Some(subject) => subject.shadow_pool(self),
            None => Box::new(ShadowPool::new(&self.allocators())),
        }
    }

    fn memory_seams(&self) -> Seams {
        let host = self.host();
        Seams {
            hip: host.hip,
            heap: self.fake::<FakeHeap>(),
            params: host.params,
            os: host.os,
            exit: Arc::new(AtExit::watch().expect("room for one exit handler")),
        }
    }

    fn allocators(&self) -> Allocators {
        Allocators::new(self.memory_seams())
    }

    fn vmm_allocators(&self) -> Allocators {
        self.set_param("NCCL_CUMEM_ENABLE", 1);
        self.allocators()
    }

    fn alone(&self, allocators: &Allocators) -> Communicator {
        let comm = Communicator::join(allocators, 0, one_host(1), None);
        comm.expect("one rank needs no bootstrap")
            .with_group(self.fake::<FakeGroup>())
    }

    fn join(
        &self,
        allocators: &Allocators,
        ranks: &Ranks,
        rank: u32,
        peers: &[Peer],
    ) -> Communicator {
        let switched = self.hip().set_device(peers[rank as usize].device);
        switched.expect("the rig has the rank's device");
        let comm = Communicator::join(
            allocators,
            rank,
            peers.to_vec(),
            Some(ranks.bootstrap(rank)),
        );
        comm.expect("the rank is a peer")
            .with_group(self.fake::<FakeGroup>())
    }

    #[track_caller]
    fn read_device(&self, start: DevicePtr, bytes: usize) -> Vec<u8> {
        let view = self.memory().device_view(start, bytes);
        view.expect("a GPU can reach the bytes").read()
    }

    #[track_caller]
    fn write_device(&self, start: DevicePtr, bytes: &[u8]) {
        let view = self.memory().device_view(start, bytes.len());
        view.expect("a GPU can reach the bytes").write(bytes);
    }
}
