//! The record through which a kernel finds its rings, counters and signals.

mod fields;
mod v1;
mod v2;
mod v3;

use bytemuck::bytes_of;

pub use fields::GpuContext;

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

    /// Writes the array of contexts that kernels index. Its stride is this layout's own size,
    /// because that is the only size that they know.
    ///
    /// ```
    /// use ginproof_gpucontext::{GpuContext, Layout};
    ///
    /// let context = GpuContext { ranks: 2, queue_size: 32, ..GpuContext::default() };
    /// let array = Layout::V2.write(&[context; 3]);
    /// assert_eq!(array.len(), 3 * 72);
    /// assert_eq!(array[72..80], [2, 0, 0, 0, 32, 0, 0, 0]);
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
