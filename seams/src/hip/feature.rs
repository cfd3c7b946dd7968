//! What changed between HIP's releases. The binding, the fake and the contract all go by this table.

use super::{Runtime, Vendor};

/// Something that HIP has done since one release, by AMD's source and changelog.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Feature {
    /// Only an error replaces the last error, and "not ready" is none.
    StickyLastError,
    /// `hipFreeAsync` takes null.
    FreeAsyncOfNull,
    /// `hipFree` of a pool's block doesn't wait for the device.
    PoolFreeWithoutWait,
    /// VMM calls refuse a bad size, device or location with CUDA's codes.
    VmmArgumentChecks,
    /// `hipMemGetHandleForAddressRange`.
    DmaBufExport,
    /// `hipMemAllocationTypeUncached`.
    UncachedVmm,
    /// An import takes a descriptor's value, and not its address.
    ImportByValue,
    /// A retained handle is a reference to release.
    RetainTakesReference,
    /// VMM memory on the host.
    HostVmm,
    /// [`Attribute::DmaBuf`](super::Attribute::DmaBuf).
    DmaBufAttribute,
    /// [`Attribute::RdmaWithVirtualMemory`](super::Attribute::RdmaWithVirtualMemory).
    RdmaWithVmm,
    /// Fabric handles.
    FabricHandles,
    /// Retaining the address of a block is an error, and not a crash.
    RetainRefusesBlocks,
    /// VMM memory on a NUMA node of the host.
    HostNumaVmm,
    /// `hipMemUnmap` waits for every device that has access, and not only for blocking streams.
    UnmapWaitsForDevices,
    /// A DMA-BUF of host memory.
    HostDmaBuf,
    /// [`DmaBufMapping::Pcie`](super::DmaBufMapping::Pcie).
    PcieDmaBuf,
}

impl Feature {
    /// The first version of HIP that has it.
    fn since(self) -> u32 {
        match self {
            Self::StickyLastError
            | Self::FreeAsyncOfNull
            | Self::PoolFreeWithoutWait
            | Self::VmmArgumentChecks
            | Self::DmaBufExport => 70_000_000,
            // ROCm 7.0.2.
            Self::UncachedVmm => 70_051_831,
            Self::ImportByValue => 70_100_000,
            Self::RetainTakesReference | Self::HostVmm | Self::DmaBufAttribute => 71_200_000,
            Self::RdmaWithVmm => 71_300_000,
            Self::FabricHandles | Self::RetainRefusesBlocks => 71_400_000,
            Self::HostNumaVmm | Self::UnmapWaitsForDevices => 71_500_000,
            Self::HostDmaBuf => 71_600_000,
            Self::PcieDmaBuf => 71_700_000,
        }
    }
}

impl Runtime {
    /// Whether this release has `feature`. CUDA has all but two of them.
    pub fn has(self, feature: Feature) -> bool {
        match self.vendor {
            Vendor::Hip => self.version >= feature.since(),
            Vendor::Cuda => !matches!(
                feature,
                Feature::UncachedVmm | Feature::UnmapWaitsForDevices
            ),
        }
    }
}
