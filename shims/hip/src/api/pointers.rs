//! Host registration, and the questions about an address.

use ginproof_fakes::hip::{FakeHip, Place};
use ginproof_seams::hip::{AnyPtr, Hip, HipError, PointerAttribute};

use super::arguments::{
    Address, INVALID, In, Out, Released, Void, record, require, unshown, variant,
};
use super::extras::extras;
use super::macros::{entry_points, recorded_entry_points};

/// `hipHostRegisterPortable`, `Mapped`, `IoMemory`, `ReadOnly`, and `hipExtHostRegisterUncached`.
const REGISTER_FLAGS: u32 = 0x8000_000F;

/// Of `hipPointer_attribute`.
const MEMORY_TYPE: u32 = 2;
const SYNC_MEMOPS: u32 = 6;
const ORDINAL: u32 = 9;
const ACCESS_FLAGS: u32 = 16;
const UNSUPPORTED: [u32; 6] = [1, 5, 10, 14, 15, 17];

/// `hipMemoryTypeArray`.
const ARRAY: u32 = 10;
/// `hipInvalidDeviceId`.
pub const NO_DEVICE: i32 = -2;

/// A `hipPointerAttribute_t`.
#[repr(C)]
struct Attributes {
    kind: u32,
    device: i32,
    on_device: u64,
    on_host: u64,
    is_managed: i32,
    flags: u32,
}

unshown!(Attributes);

pub mod one {
    use super::*;

    entry_points!(
        fn hipPointerGetAttribute(
            hip: &FakeHip,
            value: Out<Void>,
            attribute: u32,
            pointer: Address,
        ) {
            let is_an_array = extras(|it| it.arrays.contains_key(&pointer.0));
            match variant!(attribute, PointerAttribute: MemoryType | DeviceOrdinal) {
                Ok(known) if !is_an_array => value
                    .cast()
                    .set(|| hip.pointer_attribute(known, AnyPtr(pointer.0))),
                _ => record(hip, &[&attribute, &pointer], &|hip| {
                    store_attribute(hip, value, attribute, pointer.0)
                }),
            }
        }
    );
}

recorded_entry_points!(
    fn hipHostRegister(hip: &FakeHip, start: Address, bytes: usize, flags: u32) {
        require(flags & !REGISTER_FLAGS == 0)?;
        hip.register_host(start.0, bytes, flags)
    }

    fn hipHostUnregister(hip: &FakeHip, start: Released<Address>) {
        hip.unregister_host(start.0.0)
    }

    fn hipHostGetFlags(hip: &FakeHip, flags: Out<u32>, pointer: Address) {
        let range = hip
            .range_of(pointer.0)
            .filter(|it| it.place == Place::Pinned);
        flags.set(|| Ok(range.ok_or(INVALID)?.flags))
    }

    fn hipMemPtrGetInfo(hip: &FakeHip, pointer: Address, bytes: Out<usize>) {
        bytes.set(|| Ok(hip.range_of(pointer.0).ok_or(INVALID)?.bytes))
    }

    fn hipPointerGetAttributes(hip: &FakeHip, attributes: Out<Attributes>, pointer: Address) {
        require(pointer.0 != 0)?;
        let range = hip.range_of(pointer.0);
        let place = range.map(|it| it.place);
        let is_on_host = place.is_some_and(Place::is_on_host);
        attributes.set(|| {
            Ok(Attributes {
                kind: match place {
                    None => 0,
                    Some(Place::Managed) => 3,
                    Some(_) if is_on_host => 1,
                    Some(_) => 2,
                },
                device: range.map_or(NO_DEVICE, |it| it.device),
                on_device: range.map_or(0, |_| pointer.0),
                on_host: if is_on_host { pointer.0 } else { 0 },
                is_managed: (place == Some(Place::Managed)).into(),
                flags: range.map_or(0, |it| it.flags),
            })
        })
    }

    /// An attribute that the address lacks is no error here.
    fn hipDrvPointerGetAttributes(
        hip: &FakeHip,
        count: u32,
        attributes: In<u32>,
        values: In<Out<Void>>,
        pointer: Address,
    ) {
        require(count != 0 && pointer.0 != 0)?;
        for (attribute, value) in attributes
            .all(count as usize)?
            .into_iter()
            .zip(values.all(count as usize)?)
        {
            let _ = store_attribute(hip, value, attribute, pointer.0);
        }
        Ok(())
    }

    fn hipPointerSetAttribute(hip: &FakeHip, value: In<u32>, attribute: u32, pointer: Address) {
        let value = value.get()?;
        require(attribute == SYNC_MEMOPS && pointer.0 != 0)?;
        let range = hip
            .range_of(pointer.0)
            .ok_or(HipError::INVALID_DEVICE_POINTER)?;
        extras(|it| it.synchronous.insert(range.start, value != 0));
        Ok(())
    }
);

/// Each attribute has a size of its own. For an unknown address most store a zero, and fail.
fn store_attribute(
    hip: &FakeHip,
    value: Out<Void>,
    attribute: u32,
    pointer: u64,
) -> Result<(), HipError> {
    require(!value.is_null() && pointer != 0)?;
    let range = hip.range_of(pointer);
    let host = range.filter(|it| it.place.is_on_host());
    let (size, answer): (usize, Option<u64>) = match attribute {
        MEMORY_TYPE if extras(|it| it.arrays.contains_key(&pointer)) => (4, Some(ARRAY.into())),
        MEMORY_TYPE => (4, range.map(|_| host.map_or(2, |_| 1))),
        3 => (8, range.map(|_| pointer)),
        4 => (8, host.map(|_| pointer)),
        SYNC_MEMOPS => (
            1,
            range.map(|range| extras(|it| it.synchronous.get(&range.start) == Some(&true)).into()),
        ),
        // No address is used twice, so the page tells the block.
        7 => (4, range.map(|it| it.start >> 12)),
        8 => (1, range.map(|it| (it.place == Place::Managed).into())),
        ORDINAL => (4, range.map(|it| it.device as u64)),
        11 => (8, range.map(|it| it.start)),
        12 => (4, range.map(|it| it.bytes as u64)),
        13 => (1, range.map(|_| 1)),
        ACCESS_FLAGS => (4, Some(range.map_or(0, |it| it.flags.into()))),
        _ if UNSUPPORTED.contains(&attribute) => return Err(HipError::NOT_SUPPORTED),
        _ => return Err(INVALID),
    };
    let stored = answer.unwrap_or(if attribute == ORDINAL {
        NO_DEVICE as u64
    } else {
        0
    });
    for (at, &byte) in stored.to_le_bytes()[..size].iter().enumerate() {
        value.cast().at(at).set_if_wanted(byte);
    }
    answer.map(drop).ok_or(INVALID)
}
