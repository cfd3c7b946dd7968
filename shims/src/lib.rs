//! ginproof's fakes under compiled code, for `ginproof check --library`.
//!
//! Nothing here is part of the API: it follows the private symbols of NCCL's releases.

#[doc(hidden)]
pub mod library;
