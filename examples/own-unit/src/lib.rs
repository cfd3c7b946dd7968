//! A mailbox: a pinned page that a device reads when its doorbell rings.

mod doorbells;
mod mailbox;

#[cfg(test)]
mod fake;
#[cfg(test)]
mod tests;

pub use doorbells::{Bell, Doorbells};
pub use mailbox::Mailbox;
