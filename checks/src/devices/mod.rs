//! The GPUs and NICs of this machine, for `ginproof doctor`.

pub mod gpus;
pub mod verbs;
