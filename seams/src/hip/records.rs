//! The C records and numbers of the calls that both vendors have. HIP has laid them out as
//! CUDA does since 6.0.
//!
//! `scripts/real/hip-layouts` compiles this file beside an independent binding, so it
//! uses nothing else of this crate.

/// `hipMemAllocationTypePinned`.
pub const PINNED: u32 = 1;
/// `hipMemAllocationTypeUncached`.
pub const UNCACHED: u32 = 0x4000_0000;
/// `hipMemLocationTypeDevice`.
pub const ON_DEVICE: u32 = 1;
/// `hipMemLocationTypeHost`.
pub const ON_HOST: u32 = 2;
/// `hipMemLocationTypeHostNuma`.
pub const ON_HOST_NUMA: u32 = 3;
/// `hipMemRangeHandleTypeDmaBufFd`.
pub const DMABUF_FD: u32 = 1;

/// `hipMemLocation`.
#[derive(Clone, Copy, Default)]
#[repr(C)]
pub struct MemLocation {
    pub kind: u32,
    pub id: i32,
}

/// `hipMemAllocationProp`.
#[derive(Default)]
#[repr(C)]
pub struct AllocationProp {
    pub kind: u32,
    pub handle_types: u32,
    pub location: MemLocation,
    pub win32_metadata: u64,
    pub compression: u8,
    pub rdma_capable: u8,
    /// The usage hints and what CUDA reserves, where HIP has padding.
    pub unused: [u8; 6],
}

/// `hipMemAccessDesc`.
#[repr(C)]
pub struct AccessDesc {
    pub location: MemLocation,
    pub flags: u32,
}

/// `hipMemPoolProps`.
#[derive(Default)]
#[repr(C)]
pub struct PoolProps {
    pub kind: u32,
    pub handle_types: u32,
    pub location: MemLocation,
    pub win32_security: u64,
    pub max_size: usize,
    pub reserved: [u64; 7],
}

/// The fields that we read of `hipDeviceProp_tR0600`. CUDA's driver has no such record.
#[repr(C)]
pub struct DeviceProp {
    pub name: [u8; 256],
    _ids: [u8; 32],
    pub total_memory: usize,
    _limits: [u8; 864],
    pub architecture: [u8; 256],
    _rest: [u8; 56],
}

impl Default for DeviceProp {
    fn default() -> Self {
        Self {
            name: [0; _],
            _ids: [0; _],
            total_memory: 0,
            _limits: [0; _],
            architecture: [0; _],
            _rest: [0; _],
        }
    }
}
