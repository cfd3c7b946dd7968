//! Managed memory. It never moves, so advice is only remembered.

use std::collections::BTreeMap;
use std::ops::Range;

use ginproof_fakes::hip::{Command, FakeHip, Manner, Place};
use ginproof_seams::hip::records::{MemLocation, ON_DEVICE};
use ginproof_seams::hip::{HipError, HostFlags};
use rangemap::RangeMap;

use super::arguments::{Address, INVALID, In, NewBlock, On, Out, Void, require, unshown};
use super::attributes::current;
use super::copies::submit;
use super::extras::extras;
use super::macros::recorded_entry_points;
use super::pointers::NO_DEVICE;

const PAGE: u64 = 4096;
/// `hipCpuDeviceId`.
const CPU: i32 = -1;

/// `hipMemAttachGlobal`, `Host` and `Single`.
const GLOBAL: u32 = 1;
const HOST: u32 = 2;
const SINGLE: u32 = 4;

/// Of `hipMemRangeAttribute`.
const READ_MOSTLY: u32 = 1;
const PREFERRED: u32 = 2;
const ACCESSED_BY: u32 = 3;
const PREFETCHED: u32 = 4;
const COHERENCY: u32 = 100;

unshown!(MemLocation);

/// The value of each attribute for each page. [`ACCESSED_BY`] has a map for each device.
#[derive(Default)]
pub struct Advice(BTreeMap<(u32, i32), RangeMap<u64, i32>>);

impl Advice {
    fn set(&mut self, key: (u32, i32), pages: Range<u64>, value: Option<i32>) {
        let map = self.0.entry(key).or_default();
        match value {
            Some(value) => map.insert(pages, value),
            None => map.remove(pages),
        }
    }

    /// The value, if all of `pages` have the same.
    fn get(&self, key: (u32, i32), pages: &Range<u64>) -> Option<i32> {
        let (range, &value) = self.0.get(&key)?.get_key_value(&pages.start)?;
        (range.end >= pages.end).then_some(value)
    }
}

recorded_entry_points!(
    fn hipMallocManaged(hip: &FakeHip, block: NewBlock, bytes: usize, flags: u32) {
        require(bytes != 0 && [GLOBAL, HOST].contains(&flags))?;
        block.set(|| Ok(hip.allocate(Place::Managed, bytes, flags)?.0))
    }

    fn hipMemPrefetchAsync(hip: &FakeHip, start: Address, bytes: usize, device: i32, on: On) {
        prefetch(hip, start, bytes, device, on)
    }

    fn hipMemPrefetchAsync_v2(
        hip: &FakeHip,
        start: Address,
        bytes: usize,
        to: MemLocation,
        flags: u32,
        on: On,
    ) {
        require(flags == 0)?;
        prefetch(hip, start, bytes, device_of(to), on)
    }

    fn hipMemAdvise(hip: &FakeHip, start: Address, bytes: usize, advice: u32, device: i32) {
        advise(hip, start, bytes, advice, device)
    }

    fn hipMemAdvise_v2(
        hip: &FakeHip,
        start: Address,
        bytes: usize,
        advice: u32,
        location: MemLocation,
    ) {
        advise(hip, start, bytes, advice, device_of(location))
    }

    fn hipMemRangeGetAttribute(
        hip: &FakeHip,
        value: Out<Void>,
        size: usize,
        attribute: u32,
        start: Address,
        bytes: usize,
    ) {
        store_attribute(hip, (value, size), attribute, start, bytes)
    }

    fn hipMemRangeGetAttributes(
        hip: &FakeHip,
        values: In<Out<Void>>,
        sizes: In<usize>,
        attributes: In<u32>,
        count: usize,
        start: Address,
        bytes: usize,
    ) {
        require(
            count != 0
                && hip
                    .range_of(start.0)
                    .is_some_and(|it| it.place.is_on_host()),
        )?;
        let places = values.all(count)?.into_iter().zip(sizes.all(count)?);
        (places.zip(attributes.all(count)?))
            .try_for_each(|(place, it)| store_attribute(hip, place, it, start, bytes))
    }

    fn hipStreamAttachMemAsync(hip: &FakeHip, on: On, start: Address, bytes: usize, flags: u32) {
        hip.stream_info(on.stream())?;
        require([GLOBAL, HOST].contains(&flags) || (flags == SINGLE && on.0 != 0))?;
        match hip.range_of(start.0) {
            Some(range) => require(!range.place.is_on_host() || [0, range.bytes].contains(&bytes)),
            None => {
                require(start.0 != 0 && bytes != 0 && current(hip, "PageableMemoryAccess")? != 0)
            }
        }
    }
);

fn device_of(location: MemLocation) -> i32 {
    if location.kind == ON_DEVICE {
        location.id
    } else {
        CPU
    }
}

fn pages_of(hip: &FakeHip, Address(start): Address, bytes: usize) -> Result<Range<u64>, HipError> {
    require(
        start != 0 && bytes != 0 && hip.range_of(start).is_none_or(|it| bytes <= it.rest(start)),
    )?;
    Ok(start / PAGE
        ..start
            .checked_add(bytes as u64)
            .ok_or(INVALID)?
            .div_ceil(PAGE))
}

fn require_device(hip: &FakeHip, device: i32) -> Result<(), HipError> {
    if device == CPU {
        Ok(())
    } else {
        hip.with_device(device, |_| ())
    }
}

fn prefetch(
    hip: &FakeHip,
    start: Address,
    bytes: usize,
    device: i32,
    on: On,
) -> Result<(), HipError> {
    let pages = pages_of(hip, start, bytes)?;
    require_device(hip, device)?;
    if hip.range_of(start.0).is_none()
        && device != CPU
        && current(hip, "PageableMemoryAccess")? == 0
    {
        return Err(HipError::NOT_SUPPORTED);
    }
    submit(hip, on.stream(), Command::Nothing, Manner::Async)?;
    extras(|it| it.advice.set((PREFETCHED, 0), pages, Some(device)));
    Ok(())
}

/// Each kind of advice is followed by the one that undoes it.
fn advise(
    hip: &FakeHip,
    start: Address,
    bytes: usize,
    advice: u32,
    device: i32,
) -> Result<(), HipError> {
    let (key, value) = match advice {
        1 | 2 => ((READ_MOSTLY, 0), (advice == 1).then_some(1)),
        3 | 4 => ((PREFERRED, 0), (advice == 3).then_some(device)),
        5 | 6 => ((ACCESSED_BY, device), (advice == 5).then_some(device)),
        100 | 101 => ((COHERENCY, 0), (advice == 100).then_some(1)),
        _ => return Err(INVALID),
    };
    if key.0 != READ_MOSTLY {
        require_device(hip, device)?;
    }
    let pages = pages_of(hip, start, bytes)?;
    extras(|it| it.advice.set(key, pages, value));
    Ok(())
}

fn store_attribute(
    hip: &FakeHip,
    (value, size): (Out<Void>, usize),
    attribute: u32,
    start: Address,
    bytes: usize,
) -> Result<(), HipError> {
    let (pages, range) = (pages_of(hip, start, bytes)?, hip.range_of(start.0));
    require(size == 4 || (attribute == ACCESSED_BY && size != 0 && size.is_multiple_of(4)))?;
    let get = |device| extras(|it| it.advice.get((attribute, device), &pages));
    let is_coarse = range.is_some_and(|it| match it.place {
        Place::Pinned => HostFlags(it.flags).contains(HostFlags::NON_COHERENT),
        place => place == Place::Device,
    });
    let values: Vec<i32> = match attribute {
        READ_MOSTLY => vec![get(0).unwrap_or(0)],
        PREFERRED | PREFETCHED => Vec::from_iter(get(0)),
        ACCESSED_BY => (0..hip.devices().len() as i32)
            .chain([CPU])
            .filter_map(get)
            .collect(),
        COHERENCY => vec![get(0).unwrap_or(is_coarse.into())],
        _ => return Err(INVALID),
    };
    (0..size / 4).try_for_each(|at| {
        value
            .cast()
            .at(at)
            .set(|| Ok(*values.get(at).unwrap_or(&NO_DEVICE)))
    })
}
