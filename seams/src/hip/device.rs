//! What a runtime and its devices are, and the handles of their queues.

use std::fmt;

/// Whose runtime it is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// AMD's HIP.
    Hip,
    /// NVIDIA's CUDA.
    Cuda,
}

impl fmt::Display for Vendor {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::Hip => "HIP",
            Self::Cuda => "CUDA",
        })
    }
}

/// What a runtime is and can do. These are values, so one build tests them all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Runtime {
    /// Whose runtime it is.
    pub vendor: Vendor,
    /// Its version, in the vendor's numbering: HIP 7.0 is 70,000,000.
    pub version: u32,
    /// Whether it has an entry point for [`Hip::export_dmabuf`](super::Hip::export_dmabuf).
    pub dmabuf_export: bool,
    /// Whether it knows fabric handles at all. A device may still lack them.
    pub fabric_api: bool,
    /// Whether uncached memory may be asked for.
    pub uncached_memory: bool,
}

impl Runtime {
    /// A runtime with every optional entry point.
    pub const fn new(vendor: Vendor, version: u32) -> Self {
        Self {
            vendor,
            version,
            dmabuf_export: true,
            fabric_api: true,
            uncached_memory: true,
        }
    }

    /// The major and the minor version.
    pub fn release(self) -> (u32, u32) {
        match self.vendor {
            Vendor::Hip => (self.version / 10_000_000, self.version / 100_000 % 100),
            Vendor::Cuda => (self.version / 1000, self.version / 10 % 100),
        }
    }

    /// Whether this is HIP, and older than `major.minor`.
    pub fn is_hip_before(self, major: u32, minor: u32) -> bool {
        self.vendor == Vendor::Hip && self.version < major * 10_000_000 + minor * 100_000
    }

    /// Whether [`Hip::mem_retain`](super::Hip::mem_retain) gives a reference to release.
    /// Before 7.12 HIP only looks the handle up, and a release would drop the owner's.
    pub fn retain_takes_reference(self) -> bool {
        self.has(super::Feature::RetainTakesReference)
    }
}

/// The vendor and the release.
///
/// ```
/// # use ginproof_seams::hip::{Runtime, Vendor};
/// assert_eq!(Runtime::new(Vendor::Hip, 71_260_540).to_string(), "HIP 7.12");
/// assert_eq!(Runtime::new(Vendor::Cuda, 12_080).to_string(), "CUDA 12.8");
/// ```
impl fmt::Display for Runtime {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (major, minor) = self.release();
        write!(f, "{} {major}.{minor}", self.vendor)
    }
}

/// A `hipDeviceAttribute_t`, with HIP's number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
#[non_exhaustive]
pub enum Attribute {
    /// The bus in its PCI address.
    PciBus = 67,
    /// The device in its PCI address.
    PciDevice = 68,
    /// The domain in its PCI address.
    PciDomain = 69,
    /// Whether it has memory pools.
    MemoryPools = 88,
    /// Whether it has virtual memory management.
    VirtualMemory = 89,
    /// The nearest NUMA node, or -1.
    HostNumaId = 92,
    /// Whether its memory can be exported as a DMA-BUF.
    DmaBuf = 93,
    /// Whether a NIC can reach its VMM memory.
    RdmaWithVirtualMemory = 94,
    /// Whether its memory can be exported as a fabric handle.
    FabricHandles = 95,
}

impl Attribute {
    /// Every attribute.
    pub const ALL: &[Self] = &[
        Self::PciBus,
        Self::PciDevice,
        Self::PciDomain,
        Self::MemoryPools,
        Self::VirtualMemory,
        Self::HostNumaId,
        Self::DmaBuf,
        Self::RdmaWithVirtualMemory,
        Self::FabricHandles,
    ];
}

/// The part of `hipDeviceProp_t` that no [`Attribute`] gives.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct DeviceProperties {
    /// The product's name.
    pub name: String,
    /// `gcnArchName`, such as `gfx942:sramecc+:xnack-`.
    pub architecture: String,
    /// `totalGlobalMem`, in bytes.
    pub total_memory: usize,
}

/// A `hipStream_t`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Stream(pub u64);

impl Stream {
    /// The current device's default stream.
    pub const NULL: Self = Self(0);
}

/// Whether a stream's work is ordered with the default stream's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(u32)]
pub enum StreamFlags {
    /// It is.
    Blocking = 0,
    /// It is not.
    NonBlocking = 1,
}

/// The priorities of a device's streams. A *lower* number is more urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PriorityRange {
    /// The least urgent, and so the highest number.
    pub least: i32,
    /// The most urgent, and so the lowest number.
    pub greatest: i32,
}

/// Which graph captures forbid this thread the calls that can't be captured.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[repr(u32)]
pub enum CaptureMode {
    /// Any thread's.
    #[default]
    Global = 0,
    /// Its own.
    ThreadLocal = 1,
    /// None.
    Relaxed = 2,
}
