//! The memory behind the fakes: real, guarded, and poisoned once it is freed.

mod blocks;
mod buffer;
mod dma;

pub use blocks::{MAX_BLOCK, Memory, MemoryType};
pub use buffer::Buffer;
pub(crate) use dma::DmaTarget;

pub use crate::ledger::ADDRESS;
pub use crate::storage::{FRESH, View};
