//! The loader, on a small C library that passes for NCCL.
#![cfg(target_arch = "x86_64")]

mod mock;
mod reading;
mod running;
