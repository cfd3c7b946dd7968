//! The bytes behind fake memory. Nothing here knows the rig or the ledger.

mod arena;
mod backing;
mod extent;
mod pages;
mod physical;
mod view;

pub(crate) use arena::Arena;
pub(crate) use backing::{Backing, POISON, Suballocator};
pub(crate) use extent::Extent;
pub(crate) use pages::{Pages, new_file, unalias};
pub use physical::FRESH;
pub(crate) use physical::Physical;
pub use view::View;
