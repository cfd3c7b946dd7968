//! What a rig remembers only so that C can ask for it again.

use std::collections::BTreeMap;

use ginproof_fakes::hip::Node;

use super::arrays::Descriptor;
use super::attributes::Overrides;
use super::managed::Advice;
use crate::session::Session;

#[derive(Default)]
pub struct Extras {
    pub overrides: Overrides,
    /// By device and `hipLimit_t`.
    pub limits: BTreeMap<(i32, u32), usize>,
    pub device_flags: BTreeMap<i32, u32>,
    /// By stream.
    pub unit_masks: BTreeMap<u64, Vec<u32>>,
    /// By stream: the array that `hipStreamGetCaptureInfo_v2` has lent out.
    pub dependencies: BTreeMap<u64, Vec<Node>>,
    /// By the block that holds each.
    pub arrays: BTreeMap<u64, Descriptor>,
    /// Where each device has each `__device__` variable.
    pub symbols: BTreeMap<(i32, u64), u64>,
    pub advice: Advice,
    /// By block: `HIP_POINTER_ATTRIBUTE_SYNC_MEMOPS`.
    pub synchronous: BTreeMap<u64, bool>,
}

/// Reads or changes those of the current rig.
pub fn extras<T>(with: impl FnOnce(&mut Extras) -> T) -> T {
    with(&mut Session::current().extras.lock())
}
