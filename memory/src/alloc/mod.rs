//! Allocation of GPU memory, as methods of [`Allocators`](crate::Allocators).

mod adapter;
mod block;
mod device;
mod gates;
mod span;
mod streams;
mod user;
mod vmm;

pub use block::Block;
pub use device::Fill;
pub use span::{Segment, Span};
pub use streams::SideStream;
pub use user::UserBuffer;
