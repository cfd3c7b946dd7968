//! Addresses and ranges of memory, on either side of the bus.

use std::ptr::NonNull;

/// An address that a GPU understands. The CPU can't dereference it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct DevicePtr(pub u64);

impl DevicePtr {
    /// The null address.
    pub const NULL: Self = Self(0);

    /// The address `bytes` further on.
    #[must_use]
    pub fn offset(self, bytes: usize) -> Self {
        Self(self.0 + bytes as u64)
    }
}

/// The start of a block of host memory. Like a raw pointer, it promises nothing.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct HostPtr(pub NonNull<u8>);

// SAFETY: this is only an address; dereferencing it takes an `unsafe` block of its own.
unsafe impl Send for HostPtr {}
// SAFETY: as for `Send`.
unsafe impl Sync for HostPtr {}

impl HostPtr {
    /// The address as a number, which may be cast back to a pointer.
    pub fn address(self) -> u64 {
        self.0.as_ptr().expose_provenance() as u64
    }
}

/// NCCL's `NCCL_PTR_*` values: where a region lies, or, as a mask, what a NIC accepts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct PointerType(pub i32);

impl PointerType {
    /// Host memory.
    pub const HOST: Self = Self(1);
    /// GPU memory.
    pub const DEVICE: Self = Self(2);
    /// GPU memory behind a DMA-BUF descriptor.
    pub const DMABUF: Self = Self(4);

    /// Whether this mask has every bit of `other`.
    pub fn contains(self, other: Self) -> bool {
        self.0 & other.0 == other.0
    }
}

/// A range of memory that a NIC may be given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Region {
    address: u64,
    size: usize,
    pointer_type: PointerType,
}

impl Region {
    /// Describes `size` bytes at `address`.
    ///
    /// # Safety
    ///
    /// The range must be readable and writable memory of that type, with no Rust
    /// reference to it other than to atomics, from when the region is registered
    /// until it is deregistered.
    pub unsafe fn new(address: u64, size: usize, pointer_type: PointerType) -> Self {
        Self {
            address,
            size,
            pointer_type,
        }
    }

    /// The first byte.
    pub fn address(self) -> u64 {
        self.address
    }

    /// The length in bytes.
    pub fn size(self) -> usize {
        self.size
    }

    /// Where the range lies.
    pub fn pointer_type(self) -> PointerType {
        self.pointer_type
    }
}
