//! The loader of released NCCL libraries, which runs them on ginproof's fakes.
//!
//! This crate is internal to the `ginproof` program, and may change in any release: it follows the
//! private symbols of NCCL's releases.

#![allow(missing_docs)]

pub mod library;
