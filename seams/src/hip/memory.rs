//! The arguments of the calls that allocate, copy and map memory.

use crate::os::Fd;
use crate::{DevicePtr, HostPtr};

/// An address on either side of the bus. The runtime works out which.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct AnyPtr(pub u64);

impl From<DevicePtr> for AnyPtr {
    fn from(pointer: DevicePtr) -> Self {
        Self(pointer.0)
    }
}

impl From<HostPtr> for AnyPtr {
    fn from(pointer: HostPtr) -> Self {
        Self(pointer.address())
    }
}

/// A `hipMemcpyKind`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum CopyKind {
    /// From host memory to host memory.
    HostToHost = 0,
    /// From host memory to a GPU's.
    HostToDevice = 1,
    /// From a GPU's memory to the host's.
    DeviceToHost = 2,
    /// From a GPU's memory to a GPU's.
    DeviceToDevice = 3,
    /// Whatever the addresses say.
    Default = 4,
}

/// The flags of `hipExtMallocWithFlags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum MallocKind {
    /// Coarse-grained, as from `hipMalloc`.
    Default = 0,
    /// Coherent while a kernel runs.
    FineGrained = 1,
    /// Bypasses the GPU's caches.
    Uncached = 3,
    /// Physically contiguous.
    Contiguous = 4,
}

/// The flags of `hipHostMalloc`, a mask.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct HostFlags(pub u32);

impl HostFlags {
    /// `hipHostMallocPortable`.
    pub const PORTABLE: Self = Self(1);
    /// `hipHostMallocMapped`.
    pub const MAPPED: Self = Self(2);
    /// `hipHostMallocUncached`.
    pub const UNCACHED: Self = Self(1 << 28);
    /// `hipHostMallocCoherent`.
    pub const COHERENT: Self = Self(1 << 30);
    /// `hipHostMallocNonCoherent`.
    pub const NON_COHERENT: Self = Self(1 << 31);

    /// Whether this mask has every bit of `other`.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

impl std::ops::BitOr for HostFlags {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// A `hipPointer_attribute`, with HIP's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum PointerAttribute {
    /// A `hipMemoryType`: 1 for host memory, 2 for a GPU's.
    MemoryType = 2,
    /// The device that the memory was allocated on, or for.
    DeviceOrdinal = 9,
}

/// A `hipMemPool_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Pool(pub u64);

/// A `hipMemPoolProps`, for pinned device memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PoolProperties {
    /// Whose memory it holds.
    pub device: i32,
    /// How it may be exported.
    pub handle_type: HandleType,
    /// How large it may grow; 0 leaves that to the runtime.
    pub max_bytes: usize,
}

impl PoolProperties {
    /// A pool on `device`.
    pub const fn new(device: i32, handle_type: HandleType, max_bytes: usize) -> Self {
        Self {
            device,
            handle_type,
            max_bytes,
        }
    }
}

/// A `hipMemGenericAllocationHandle_t`: physical memory, with a reference count.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Handle(pub u64);

/// A `hipMemLocation`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Location {
    /// The GPU with this ordinal.
    Device(i32),
    /// The host, with id 0.
    Host,
    /// This NUMA node of the host.
    HostNuma(i32),
}

/// A `hipMemAllocationHandleType`: how physical memory may be exported.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[repr(u32)]
pub enum HandleType {
    /// Not at all.
    None = 0,
    /// As a file descriptor, to processes on this host.
    PosixFd = 1,
    /// As 64 bytes, to any GPU on the same fabric.
    Fabric = 8,
}

/// A `hipMemAllocationProp`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct AllocationProperties {
    /// Where the memory lies.
    pub location: Location,
    /// How it may be exported.
    pub handle_type: HandleType,
    /// `hipMemAllocationTypeUncached` in place of `hipMemAllocationTypePinned`.
    pub uncached: bool,
    /// `gpuDirectRDMACapable`.
    pub rdma_capable: bool,
}

impl AllocationProperties {
    /// Cached memory that no NIC needs to reach.
    pub const fn new(location: Location, handle_type: HandleType) -> Self {
        Self {
            location,
            handle_type,
            uncached: false,
            rdma_capable: false,
        }
    }

    /// Sets whether it bypasses the GPU's caches.
    #[must_use]
    pub const fn uncached(mut self, uncached: bool) -> Self {
        self.uncached = uncached;
        self
    }

    /// Sets whether a NIC can reach it.
    #[must_use]
    pub const fn rdma_capable(mut self, rdma_capable: bool) -> Self {
        self.rdma_capable = rdma_capable;
        self
    }
}

/// Which granularity to ask for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum Granularity {
    /// What sizes and addresses must be multiples of.
    Minimum = 0,
    /// What they should be multiples of, for speed.
    Recommended = 1,
}

/// A `hipMemAccessFlags`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(u32)]
pub enum Access {
    /// None, as for a new mapping.
    None = 0,
    /// Reading.
    Read = 1,
    /// Reading and writing.
    ReadWrite = 3,
}

/// A `hipMemAccessDesc`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Grant {
    /// Who gets it.
    pub location: Location,
    /// What they may do.
    pub access: Access,
}

impl Grant {
    /// Lets `location` read and write.
    pub const fn read_write(location: Location) -> Self {
        Self {
            location,
            access: Access::ReadWrite,
        }
    }
}

/// A `hipMemFabricHandle_t`. It needs no release.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct FabricHandle(pub [u8; 64]);

/// Physical memory, in a form that another process can import.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shareable {
    /// A descriptor, which whoever holds it closes.
    Fd(Fd),
    /// A fabric handle.
    Fabric(FabricHandle),
}

/// How a NIC is to reach exported memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum DmaBufMapping {
    /// The runtime's choice.
    Default = 0,
    /// Straight over PCIe, for NICs with a direct data path. HIP has it from 7.17.
    Pcie = 1,
}

/// A DMA-BUF, and where the exported range lies in it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct DmaBuf {
    /// The descriptor, which whoever holds it closes.
    pub fd: Fd,
    /// The bytes before the range's first.
    pub offset: u64,
}

impl DmaBuf {
    /// CUDA's descriptor is exactly the range that was exported.
    pub(super) fn of_cuda(fd: Fd) -> Self {
        Self { fd, offset: 0 }
    }
}
