//! The memory manager on the runtime under test: what a suspend takes, a resume brings back.

use std::ops::Range;
use std::sync::Arc;

use ginproof_fakes::bootstrap::Ranks;
use ginproof_memory::manager::{Kind, Manager, Origin, SUSPEND_MEM};
use ginproof_memory::{Allocators, Communicator, Peer, Seams};
use ginproof_seams::Status;
use ginproof_seams::bootstrap::Bootstrap;
use ginproof_seams::os::Fd;
use ginproof_suites::hip::prelude::*;

/// Rank `rank` of `ranks`, all in this process and on device 0.
fn rank_of(
    gpu: &GpuRuntime,
    rank: u32,
    ranks: usize,
    bootstrap: Option<Arc<dyn Bootstrap>>,
) -> (Allocators, Manager) {
    let has_vmm = gpu.has(Attribute::VirtualMemory) && !gpu.runtime().is_hip_before(7, 0);
    gpu.need(has_vmm, "the VMM that a suspend needs");
    let allocators = Allocators::new(Seams::real(gpu.shared()).unwrap());
    let peers = vec![Peer::new(1, 1, 0); ranks];
    let comm = Communicator::join(&allocators, rank, peers, bootstrap).unwrap();
    (allocators, Manager::start(&comm))
}

fn pattern(len: usize) -> Vec<u8> {
    let period: Vec<u8> = (1..=251).collect();
    period.repeat(len.div_ceil(period.len()))[..len].to_vec()
}

/// The rig's bootstrap, but for descriptors, which must come from the runtime under test.
struct Exporting(Arc<dyn Bootstrap>, Arc<dyn Hip>);

impl Bootstrap for Exporting {
    fn barrier(&self, team: Range<u32>, tag: u32) -> Result<(), Status> {
        self.0.barrier(team, tag)
    }

    fn all_gather(&self, team: Range<u32>, bytes: &[u8]) -> Result<Vec<Vec<u8>>, Status> {
        self.0.all_gather(team, bytes)
    }

    fn send(&self, to: u32, tag: u32, bytes: &[u8]) -> Result<(), Status> {
        self.0.send(to, tag, bytes)
    }

    fn receive(&self, from: u32, tag: u32, len: usize) -> Result<Vec<u8>, Status> {
        self.0.receive(from, tag, len)
    }

    fn fetch_fd(&self, _: u32, handle: Handle) -> Result<Fd, Status> {
        match self.1.mem_export(handle, HandleType::PosixFd)? {
            Shareable::Fd(fd) => Ok(fd),
            Shareable::Fabric(_) => Err(Status::Internal),
        }
    }
}

cases!(
    #[rules(Suspend)]
    fn a_resume_brings_the_bytes_back_to_their_address(rig: &Rig) {
        let gpu = GpuRuntime::of(rig);
        let (allocators, manager) = rank_of(&gpu, 0, 1, None);
        let block = |kind, bytes: &[u8]| {
            let tracking = Some(manager.tracking(kind));
            let block = allocators.vmm(bytes.len(), HandleType::PosixFd, tracking);
            block.inspect(|it| gpu.write(it.address(), bytes)).unwrap()
        };
        let bytes = pattern(2 * gpu.granule() + 1);
        let (kept, fixed) = (block(Kind::Offload, &bytes), block(Kind::Persist, b"fixed"));
        let scratch = block(Kind::Scratch, b"lost");
        for _ in 0..2 {
            manager.suspend(SUSPEND_MEM).unwrap();
            for gone in [kept.address(), scratch.address()] {
                assert_eq!(gpu.mem_retain(gone), Err(HipError::INVALID_VALUE));
            }
            assert_eq!(gpu.read(fixed.address(), 5), b"fixed");
            manager.resume().unwrap();
            assert!(gpu.read(kept.address(), bytes.len()) == bytes);
            gpu.write(scratch.address(), b"anew");
            assert_eq!(gpu.read(scratch.address(), 4), b"anew");
        }
    }

    #[rules(Suspend)]
    fn an_import_is_its_owners_memory_again_after_a_resume(rig: &Rig) {
        let (gpu, ranks) = (GpuRuntime::of(rig), Ranks::new(rig, 2));
        let [(owner, exporter), (peer, importer)] = [0, 1].map(|rank| {
            let bootstrap = Exporting(ranks.bootstrap(rank), gpu.shared());
            rank_of(&gpu, rank, 2, Some(Arc::new(bootstrap)))
        });
        let tracking = Some(exporter.tracking(Kind::Offload));
        let here = owner.vmm(64, HandleType::PosixFd, tracking).unwrap();
        let (shared, address) = (exporter.export(&here, 1).unwrap(), here.address());
        let (origin, tracking) = (
            Origin { rank: 0, address },
            importer.tracking(Kind::Offload),
        );
        let there = peer.import(shared, here.bytes(), origin, tracking).unwrap();
        gpu.write(address, b"before");

        let managers = [&exporter, &importer];
        let suspended = ranks.run(|rank| managers[rank as usize].suspend(SUSPEND_MEM).is_ok());
        assert_eq!(suspended, [true; 2]);
        let retained = gpu.mem_retain(there.address());
        assert_eq!(retained, Err(HipError::INVALID_VALUE));
        ranks.run(|rank| managers[rank as usize].resume().unwrap());
        gpu.write(address.offset(6), b", after");
        assert_eq!(gpu.read(there.address(), 13), b"before, after");
    }
);
