//! The build systems that the gate can drive.

pub mod cargo;
