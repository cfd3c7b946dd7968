//! The ranks of one communicator, with their buffers.

use std::sync::Arc;

use ginproof_fakes::bootstrap::Ranks;
pub use ginproof_fakes::bootstrap::running_rank;
use ginproof_fakes::hip::MAPPING;
use ginproof_fakes::registry::FakeRegistry;
pub use ginproof_fakes::rma::{Deregister, Register};
pub use ginproof_memory::Peer;
pub use ginproof_memory::windows::{Backend, Flags, Info, Options, Window, Windows};
use ginproof_proxy::Proxy;
use ginproof_seams::hip::Vendor;
pub use ginproof_seams::registry::{LocalRegistration, MockRegistry};
use ginproof_seams::{PointerType, Region};
use parking_lot::Mutex;

pub use crate::support::*;

/// The fake's recommended granularity, and so the distance between small windows.
pub const STEP: u64 = 2 << 20;

/// A segment of so many pages, on the rank's GPU or on the host.
#[derive(Clone, Copy, Debug)]
pub enum Pages {
    Gpu(usize),
    Host(usize),
}
pub use Pages::{Gpu, Host};

/// Ranks on machines of their own, which makes each a team.
pub fn apart(ranks: u32) -> Vec<Peer> {
    (0..ranks)
        .map(|rank| Peer::new(rank.into(), 0, rank as i32))
        .collect()
}

pub fn region(start: DevicePtr, bytes: usize) -> Region {
    // SAFETY: a job keeps its buffers until its windows have gone.
    unsafe { Region::new(start.0, bytes, PointerType::DEVICE) }
}

pub struct Rank {
    pub index: usize,
    pub process: Allocators,
    pub windows: Windows,
}

impl Rank {
    pub fn register(&self, start: DevicePtr, bytes: usize, flags: Flags) -> Result<Window, Error> {
        let pending = self.windows.register(region(start, bytes), flags)?;
        Ok(pending.window().unwrap())
    }

    pub fn create_device_comm(&self, bytes: usize, gin: bool) -> Result<Window, Error> {
        let pending = self.windows.create_device_comm(bytes, gin)?;
        Ok(pending.window().unwrap())
    }

    pub fn info(&self, window: Window) -> Info {
        self.windows.info(window).unwrap()
    }
}

pub struct Job<'rig> {
    rig: &'rig Rig,
    network: Ranks<'rig>,
    pub ranks: Vec<Rank>,
    buffers: Mutex<Vec<Buffer<'rig>>>,
    pub handle_type: HandleType,
}

impl<'rig> Job<'rig> {
    /// With no network.
    pub fn local(rig: &'rig Rig, peers: Vec<Peer>) -> Self {
        Self::with(rig, peers, |_, _| ())
    }

    /// One rank with GIN active, whose registry is a mock.
    pub fn mocking(rig: &'rig Rig, registry: MockRegistry) -> Self {
        let registry = Arc::new(registry);
        let job = Self::with(rig, one_host(1), |options, backend| {
            (options.registry, options.gin) = (registry.clone(), Some(backend));
        });
        job.ranks[0].create_device_comm(0, true).unwrap();
        job
    }

    /// With GIN on two connections, not yet active, and RMA on two more.
    pub fn networked(rig: &'rig Rig, peers: Vec<Peer>) -> Self {
        Self::with(rig, peers, |options, mut backend| {
            backend.devices = vec![0, 1];
            (options.gin, options.rma) = (Some(backend.clone()), Some(backend));
        })
    }

    /// As [`Job::networked`], with GIN active.
    pub fn active(rig: &'rig Rig, peers: Vec<Peer>) -> Self {
        let job = Self::networked(rig, peers);
        job.each(|rank| rank.create_device_comm(0, true).unwrap());
        job
    }

    /// `configure` is given the proxy as a back end. Its plugin registers by address, in one call.
    pub fn with(
        rig: &'rig Rig,
        peers: Vec<Peer>,
        configure: impl Fn(&mut Options, Backend),
    ) -> Self {
        rig.hip().set_device_count(peers.len());
        rig.nic().configure(|nic| nic.dmabuf = false);
        let network = Ranks::new(rig, peers.len() as u32);
        let rank = |index: usize| {
            let (process, mut options) = (rig.vmm_allocators(), Options::default());
            options.registry = rig.fake::<FakeRegistry>();
            let proxy = Proxy::start(rig.nic(), process.host());
            configure(&mut options, Backend::new(Arc::new(proxy)));
            let comm = rig.join(&process, &network, index as u32, &peers);
            let comm = comm.with_group(Arc::new(ginproof_seams::group::Ungrouped));
            let windows = Windows::new(&comm, options).unwrap();
            Rank {
                index,
                process,
                windows,
            }
        };
        let ranks = (0..peers.len()).map(rank).collect();
        let (buffers, handle_type) = (Mutex::default(), FD);
        Self {
            rig,
            network,
            ranks,
            buffers,
            handle_type,
        }
    }

    pub fn each<T: Send>(&self, body: impl Fn(&Rank) -> T + Sync) -> Vec<T> {
        self.network.run(|rank| body(&self.ranks[rank as usize]))
    }

    /// Memory of `rank`, whose device has the same number.
    pub fn buffer(&self, rank: usize, segments: &[Pages]) -> DevicePtr {
        let (rig, hip) = (self.rig, self.rig.hip());
        let host = match hip.runtime().vendor {
            Vendor::Hip => Location::Host,
            Vendor::Cuda => Location::HostNuma(0),
        };
        let placed = segments.iter().map(|segment| match *segment {
            Gpu(pages) => (pages * PAGE, Location::Device(rank as i32)),
            Host(pages) => (pages * PAGE, host),
        });
        let placed: Vec<_> = placed.collect();
        hip.set_device(rank as i32).unwrap();
        let (start, handles) = map_segments_as(rig, &placed, self.handle_type);
        handles
            .into_iter()
            .for_each(|handle| hip.mem_release(handle).unwrap());
        let mut buffers = self.buffers.lock();
        hip.rename(start, &format!("buf{}", buffers.len()));
        let sizes = placed.iter().map(|&(bytes, _)| bytes).collect();
        buffers.push(Buffer { rig, start, sizes });
        start
    }

    /// A buffer for each rank, of the segments at its index or else of the last given.
    pub fn buffers(&self, shapes: &[&[Pages]]) -> Vec<(DevicePtr, usize)> {
        let buffer = |rank: usize| {
            let shape = shapes[rank.min(shapes.len() - 1)];
            let pages: usize = shape.iter().map(|(Gpu(pages) | Host(pages))| pages).sum();
            (self.buffer(rank, shape), pages * PAGE)
        };
        (0..self.ranks.len()).map(buffer).collect()
    }

    pub fn register(&self, buffers: &[(DevicePtr, usize)]) -> Vec<Result<Window, Error>> {
        self.each(|rank| {
            let (start, bytes) = buffers[rank.index];
            rank.register(start, bytes, Flags::default())
        })
    }

    /// How the registration of such buffers ends on each rank.
    pub fn attempt(&self, shapes: &[&[Pages]]) -> Vec<Result<(), Status>> {
        self.register(&self.buffers(shapes))
            .into_iter()
            .map(status)
            .collect()
    }

    /// A window on each rank, over such buffers.
    pub fn windows(&self, shapes: &[&[Pages]]) -> Vec<Window> {
        self.register(&self.buffers(shapes))
            .into_iter()
            .map(Result::unwrap)
            .collect()
    }
}

struct Buffer<'rig> {
    rig: &'rig Rig,
    start: DevicePtr,
    sizes: Vec<usize>,
}

/// Like a correct user, this leaks a segment that a plugin failed to deregister.
impl Drop for Buffer<'_> {
    fn drop(&mut self) {
        let (hip, mut at, mut stuck) = (self.rig.hip(), self.start, false);
        for &bytes in &self.sizes {
            if self.rig.ledger().is_stuck(MAPPING.id(at.0)) {
                stuck = true;
            } else {
                // SAFETY: the mapping is ours, and the CPU has no access to it.
                unsafe { hip.mem_unmap(at, bytes) }.unwrap();
            }
            at = at.offset(bytes);
        }
        if !stuck {
            hip.address_free(self.start, self.sizes.iter().sum())
                .unwrap();
        }
    }
}

/// A window's descriptor, as a kernel reads it.
#[derive(Debug, PartialEq)]
pub struct Descriptor {
    pub base: DevicePtr,
    /// The team rank, the world rank, the stride, and the multicast and GIN offsets.
    pub numbers: [u32; 5],
    pub gin: [u64; 4],
    /// Of each segment that is counted: its handles, its size and its location.
    pub segments: Vec<([u64; 4], u64, u64)>,
}

pub fn words(rig: &Rig, start: DevicePtr, count: usize) -> Vec<u64> {
    let bytes = rig.read_device(start, count * 8);
    bytes
        .as_chunks()
        .0
        .iter()
        .map(|&word| u64::from_le_bytes(word))
        .collect()
}

pub fn descriptor(rig: &Rig, window: Window) -> Descriptor {
    let own = words(rig, window.0, 11);
    assert_eq!((own[0], own[4] >> 32), (0, 0));
    let segments = words(rig, DevicePtr(own[9]), own[10] as usize * 6);
    let segments = segments
        .chunks(6)
        .map(|of| (of[..4].try_into().unwrap(), of[4], of[5]));
    Descriptor {
        base: DevicePtr(own[1]),
        numbers: [0, 1, 2, 3, 4].map(|at| (own[2 + at / 2] >> (at % 2 * 32)) as u32),
        gin: own[5..9].try_into().unwrap(),
        segments: segments.collect(),
    }
}

/// Every entry of the table of windows, block by block: a start, a size and a window.
pub fn table(rig: &Rig, rank: &Rank) -> Vec<[u64; 3]> {
    let (mut entries, mut block) = (Vec::new(), rank.windows.device_table());
    while block != DevicePtr::NULL && entries.len() < 1000 {
        let all = words(rig, block, 97);
        entries.extend_from_slice(all.as_chunks().0);
        block = DevicePtr(all[96]);
    }
    entries
}
