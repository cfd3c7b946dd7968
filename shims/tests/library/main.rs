//! The loader, on small C libraries that pass for NCCL and RCCL.
#![cfg(target_arch = "x86_64")]

mod mock;
mod rccl;
mod reading;
mod running;
mod stand_in;
