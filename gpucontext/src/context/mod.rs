//! The record through which a kernel finds its rings, counters and signals.

mod v1;
mod v2;
mod v3;

use bytemuck::bytes_of;

/// Everything that any layout tells a kernel about one context. Addresses are the
/// GPU's, and 0 is null.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct GpuContext {
    /// Ranks in the communicator, and so rings in the context.
    pub ranks: i32,
    /// Slots in each ring.
    pub queue_size: u32,
    /// The rings, peer by peer.
    pub rings: u64,
    /// The next index to post at: a `u32` for each peer.
    pub produced: u64,
    /// The oldest index that is not yet done: a `u32` for each peer.
    pub consumed: u64,
    /// This context's counters, a `u64` each.
    pub counters: u64,
    /// This context's signals, a `u64` each.
    pub signals: u64,
    /// What each signal was at its last reset. From v2.
    pub signal_offsets: u64,
    /// The index of the last get: a `u32` for each peer. From v2.
    pub last_issued_get: u64,
    /// The index of the last flushed get: a `u32` for each peer. From v2.
    pub last_visible_get: u64,
    /// Whether any signal exposes every put already received. From v3.
    pub flushes_all_puts_on_any_signal: bool,
}

/// A version of the GPU context. Each extends the one before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[non_exhaustive]
pub enum Layout {
    /// Device code of NCCL 2.30.3 and 2.30.4.
    V1,
    /// From NCCL 2.30.5.
    V2,
    /// From NCCL 2.32.
    V3,
}

/// A backend version that names no layout.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("backend version {0} is not a known GPU context layout (1 to 3)")]
pub struct UnknownLayout(pub i32);

impl Layout {
    /// The layout of NCCL's backend version `version`.
    pub fn from_version(version: i32) -> Result<Self, UnknownLayout> {
        match version {
            1 => Ok(Self::V1),
            2 => Ok(Self::V2),
            3 => Ok(Self::V3),
            _ => Err(UnknownLayout(version)),
        }
    }

    /// The array that kernels index. Its stride is this layout's own size, because
    /// that is the only size that they know.
    ///
    /// ```
    /// use ginproof_gpucontext::{GpuContext, Layout};
    ///
    /// assert_eq!(Layout::V2.write(&[GpuContext::default(); 3]).len(), 3 * 72);
    /// ```
    pub fn write(self, contexts: &[GpuContext]) -> Vec<u8> {
        let mut array = Vec::new();
        for context in contexts {
            match self {
                Self::V1 => array.extend(bytes_of(&v1::write(context))),
                Self::V2 => array.extend(bytes_of(&v2::write(context))),
                Self::V3 => array.extend(bytes_of(&v3::write(context))),
            }
        }
        array
    }
}
