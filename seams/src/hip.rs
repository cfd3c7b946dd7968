//! The GPU runtime: HIP, or CUDA behind the same calls.
//!
//! A method is one runtime call, and fails with the runtime's own code. What the
//! code means is for the unit to decide.

use crate::os::Fd;
use crate::{DevicePtr, Status};

/// A `hipError_t` other than success.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, thiserror::Error)]
#[error("HIP error {0}")]
pub struct HipError(pub u32);

impl HipError {
    /// `hipErrorInvalidValue`.
    pub const INVALID_VALUE: Self = Self(1);
    /// `hipErrorOutOfMemory`.
    pub const OUT_OF_MEMORY: Self = Self(2);
    /// `hipErrorNotSupported`.
    pub const NOT_SUPPORTED: Self = Self(801);
    /// `hipErrorUnknown`.
    pub const UNKNOWN: Self = Self(999);
}

impl From<HipError> for Status {
    fn from(_: HipError) -> Self {
        Self::Hip
    }
}

/// Whose runtime it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// AMD's HIP.
    Hip,
    /// NVIDIA's CUDA.
    Cuda,
}

/// What a runtime is and can do. These are values, so one build tests them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Runtime {
    /// Whose runtime it is.
    pub vendor: Vendor,
    /// Its version, in the vendor's numbering: HIP 7.0 is 70,000,000.
    pub version: u32,
    /// Whether it has an entry point for [`Hip::export_dmabuf`].
    pub dmabuf_export: bool,
}

impl Runtime {
    /// A runtime with every optional entry point.
    pub const fn new(vendor: Vendor, version: u32) -> Self {
        Self {
            vendor,
            version,
            dmabuf_export: true,
        }
    }
}

/// How a NIC is to reach exported memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u64)]
pub enum DmaBufMapping {
    /// The runtime's choice.
    Default = 0,
    /// Straight over PCIe, for NICs with a direct data path. CUDA only.
    Pcie = 1,
}

/// The GPU runtime.
pub trait Hip: Send + Sync {
    /// What this runtime is and can do.
    fn runtime(&self) -> Runtime;

    /// `hipMemGetHandleForAddressRange`: a DMA-BUF for whole pages of GPU memory.
    /// The caller closes it.
    fn export_dmabuf(
        &self,
        start: DevicePtr,
        bytes: usize,
        mapping: DmaBufMapping,
    ) -> Result<Fd, HipError>;
}
