//! Arrays. Here each is a device block with its rows side by side, and its handle is the address.

use ginproof_fakes::hip::{FakeHip, Place, Size};
use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{CopyKind, HipError};

use super::arguments::{Address, INVALID, In, On, Out, Released, require, unshown};
use super::attributes::current;
use super::copies::copy_kind;
use super::extras::extras;
use super::macros::recorded_entry_points;
use super::pitched::{Corner, End, copy, rows, run};

/// `hipArrayLayered`, `SurfaceLoadStore` and `TextureGather`.
const LAYERED: u32 = 1;
const GATHER: u32 = 8;
const FLAGS: u32 = LAYERED | 2 | GATHER;

/// Each `hipArray_Format`, with its `hipChannelFormatKind` and its bits.
const FORMATS: [(u32, u32, i32); 8] = [
    (0x01, 1, 8),
    (0x02, 1, 16),
    (0x03, 1, 32),
    (0x08, 0, 8),
    (0x09, 0, 16),
    (0x0A, 0, 32),
    (0x10, 2, 16),
    (0x20, 2, 32),
];

/// A `HIP_ARRAY3D_DESCRIPTOR`. The width counts elements, and a dimension that it lacks is 0.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Descriptor {
    extent: Size,
    format: u32,
    channels: u32,
    flags: u32,
}

/// A `HIP_ARRAY_DESCRIPTOR`.
#[repr(C)]
struct FlatDescriptor {
    width: usize,
    height: usize,
    format: u32,
    channels: u32,
}

/// A `hipChannelFormatDesc`.
#[derive(Clone, Copy)]
#[repr(C)]
struct Channels {
    bits: [i32; 4],
    kind: u32,
}

unshown!(Descriptor, FlatDescriptor, Channels);

impl Descriptor {
    fn of(channels: Channels, extent: Size, flags: u32) -> Result<Self, HipError> {
        let Channels { bits, kind } = channels;
        let count = bits.iter().take_while(|&&it| it == bits[0]).count();
        require(bits[count..].iter().all(|&it| it == 0))?;
        let format = FORMATS
            .into_iter()
            .find(|it| (it.1, it.2) == (kind, bits[0]));
        Ok(Self {
            extent,
            format: format.ok_or(INVALID)?.0,
            channels: count as u32,
            flags,
        })
    }

    fn channels(self) -> Option<Channels> {
        let (_, kind, bits) = FORMATS.into_iter().find(|it| it.0 == self.format)?;
        let bits = std::array::from_fn(|at| if at < self.channels as usize { bits } else { 0 });
        Some(Channels { bits, kind })
    }

    /// The bytes of one element.
    pub fn element(self) -> usize {
        self.channels()
            .map_or(0, |it| it.bits.iter().sum::<i32>() as usize / 8)
    }

    /// In bytes, rows and slices.
    pub fn size(self) -> Size {
        let Size {
            width,
            height,
            depth,
        } = self.extent;
        Size {
            width: width * self.element(),
            height: height.max(1),
            depth: depth.max(1),
        }
    }
}

pub fn descriptor_of(array: Address) -> Option<Descriptor> {
    extras(|it| it.arrays.get(&array.0).copied())
}

#[unsafe(no_mangle)]
extern "C" fn hipCreateChannelDesc(x: i32, y: i32, z: i32, w: i32, kind: u32) -> Channels {
    Channels {
        bits: [x, y, z, w],
        kind,
    }
}

recorded_entry_points!(
    fn hipMallocArray(
        hip: &FakeHip,
        array: Out<Address>,
        channels: In<Channels>,
        width: usize,
        height: usize,
        flags: u32,
    ) {
        array.set(|| {
            create(
                hip,
                Descriptor::of(
                    channels.get()?,
                    Size {
                        width,
                        height,
                        depth: 0,
                    },
                    flags,
                )?,
            )
        })
    }

    fn hipMalloc3DArray(
        hip: &FakeHip,
        array: Out<Address>,
        channels: In<Channels>,
        extent: Size,
        flags: u32,
    ) {
        array.set(|| create(hip, Descriptor::of(channels.get()?, extent, flags)?))
    }

    fn hipArrayCreate(hip: &FakeHip, array: Out<Address>, descriptor: In<FlatDescriptor>) {
        let FlatDescriptor {
            width,
            height,
            format,
            channels,
        } = descriptor.get()?;
        let extent = Size {
            width,
            height,
            depth: 0,
        };
        array.set(|| {
            create(
                hip,
                Descriptor {
                    extent,
                    format,
                    channels,
                    flags: 0,
                },
            )
        })
    }

    fn hipArray3DCreate(hip: &FakeHip, array: Out<Address>, descriptor: In<Descriptor>) {
        array.set(|| create(hip, descriptor.get()?))
    }

    #[also("hipArrayDestroy")]
    fn hipFreeArray(hip: &FakeHip, array: Released<Address>) {
        require(array.0.0 != 0).and(hip.require_no_capture())?;
        extras(|it| it.arrays.remove(&array.0.0));
        hip.deallocate(DevicePtr(array.0.0))
            .map_err(|_| HipError::CONTEXT_DESTROYED)
    }

    fn hipArrayGetInfo(
        _hip: &FakeHip,
        channels: Out<Channels>,
        extent: Out<Size>,
        flags: Out<u32>,
        array: Address,
    ) {
        let descriptor = known(array)?;
        descriptor
            .channels()
            .inspect(|&it| channels.set_if_wanted(it));
        extent.set_if_wanted(descriptor.extent);
        flags.set_if_wanted(descriptor.flags);
        Ok(())
    }

    fn hipArrayGetDescriptor(_hip: &FakeHip, descriptor: Out<FlatDescriptor>, array: Address) {
        let Descriptor {
            extent: Size { width, height, .. },
            format,
            channels,
            ..
        } = known(array)?;
        descriptor.set(|| {
            Ok(FlatDescriptor {
                width,
                height,
                format,
                channels,
            })
        })
    }

    fn hipArray3DGetDescriptor(_hip: &FakeHip, descriptor: Out<Descriptor>, array: Address) {
        known(array).and_then(|it| descriptor.set(|| Ok(it)))
    }

    #[also("hipMemcpy2DToArray_spt")]
    fn hipMemcpy2DToArray(
        hip: &FakeHip,
        to: Address,
        x: usize,
        y: usize,
        from: Address,
        pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) {
        let (kind, size) = (copy_kind(kind)?, Size::flat(width, height));
        run(
            hip,
            copy([at(to, x, y)?, rows(from, pitch, size)?], size, kind)?,
            None,
        )
    }

    #[also("hipMemcpy2DToArrayAsync_spt")]
    fn hipMemcpy2DToArrayAsync(
        hip: &FakeHip,
        to: Address,
        x: usize,
        y: usize,
        from: Address,
        pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
        on: On,
    ) {
        let (kind, size) = (copy_kind(kind)?, Size::flat(width, height));
        run(
            hip,
            copy([at(to, x, y)?, rows(from, pitch, size)?], size, kind)?,
            Some(on),
        )
    }

    #[also("hipMemcpy2DFromArray_spt")]
    fn hipMemcpy2DFromArray(
        hip: &FakeHip,
        to: Address,
        pitch: usize,
        from: Address,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) {
        let (kind, size, from) = (copy_kind(kind)?, Size::flat(width, height), at(from, x, y)?);
        run(hip, copy([rows(to, pitch, size)?, from], size, kind)?, None)
    }

    #[also("hipMemcpy2DFromArrayAsync_spt")]
    fn hipMemcpy2DFromArrayAsync(
        hip: &FakeHip,
        to: Address,
        pitch: usize,
        from: Address,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        kind: u32,
        on: On,
    ) {
        let (kind, size, from) = (copy_kind(kind)?, Size::flat(width, height), at(from, x, y)?);
        run(
            hip,
            copy([rows(to, pitch, size)?, from], size, kind)?,
            Some(on),
        )
    }

    fn hipMemcpy2DArrayToArray(
        hip: &FakeHip,
        to: Address,
        to_x: usize,
        to_y: usize,
        from: Address,
        x: usize,
        y: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) {
        run(
            hip,
            copy(
                [at(to, to_x, to_y)?, at(from, x, y)?],
                Size::flat(width, height),
                copy_kind(kind)?,
            )?,
            None,
        )
    }

    fn hipMemcpyToArray(
        hip: &FakeHip,
        to: Address,
        x: usize,
        y: usize,
        from: Address,
        bytes: usize,
        kind: u32,
    ) {
        run(
            hip,
            copy(
                [(End::Array(to), [x, y, 0]), linear(from)],
                in_rows(to, bytes)?,
                copy_kind(kind)?,
            )?,
            None,
        )
    }

    #[also("hipMemcpyFromArray_spt")]
    fn hipMemcpyFromArray(
        hip: &FakeHip,
        to: Address,
        from: Address,
        x: usize,
        y: usize,
        bytes: usize,
        kind: u32,
    ) {
        run(
            hip,
            copy(
                [linear(to), (End::Array(from), [x, y, 0])],
                in_rows(from, bytes)?,
                copy_kind(kind)?,
            )?,
            None,
        )
    }

    #[also("hipMemcpyDtoA")]
    fn hipMemcpyHtoA(hip: &FakeHip, to: Address, x: usize, from: Address, bytes: usize) {
        copy_row(hip, [first_row(to, x), linear(from)], bytes, None)
    }

    #[also("hipMemcpyAtoD")]
    fn hipMemcpyAtoH(hip: &FakeHip, to: Address, from: Address, x: usize, bytes: usize) {
        copy_row(hip, [linear(to), first_row(from, x)], bytes, None)
    }

    fn hipMemcpyAtoA(
        hip: &FakeHip,
        to: Address,
        to_x: usize,
        from: Address,
        x: usize,
        bytes: usize,
    ) {
        copy_row(hip, [first_row(to, to_x), first_row(from, x)], bytes, None)
    }

    fn hipMemcpyHtoAAsync(
        hip: &FakeHip,
        to: Address,
        x: usize,
        from: Address,
        bytes: usize,
        on: On,
    ) {
        copy_row(hip, [first_row(to, x), linear(from)], bytes, Some(on))
    }

    fn hipMemcpyAtoHAsync(
        hip: &FakeHip,
        to: Address,
        from: Address,
        x: usize,
        bytes: usize,
        on: On,
    ) {
        copy_row(hip, [linear(to), first_row(from, x)], bytes, Some(on))
    }
);

fn create(hip: &FakeHip, descriptor: Descriptor) -> Result<Address, HipError> {
    let Descriptor {
        extent: Size {
            width,
            height,
            depth,
        },
        channels,
        flags,
        ..
    } = descriptor;
    require([1, 2, 4].contains(&channels) && descriptor.element() != 0 && flags & !FLAGS == 0)?;
    require(flags & GATHER == 0 || (height != 0 && depth == 0))?;
    require(width != 0 && (height != 0 || depth == 0 || flags & LAYERED != 0))?;
    if current(hip, "ImageSupport")? == 0 {
        return Err(HipError::NOT_SUPPORTED);
    }
    for (count, limit) in [
        (width, "MaxTexture3DWidth"),
        (height, "MaxTexture3DHeight"),
        (depth, "MaxTexture3DDepth"),
    ] {
        require(count <= current(hip, limit)? as usize)?;
    }
    let size = descriptor.size();
    let DevicePtr(start) = hip.allocate(Place::Device, size.width * size.height * size.depth, 0)?;
    extras(|it| it.arrays.insert(start, descriptor));
    Ok(Address(start))
}

fn known(array: Address) -> Result<Descriptor, HipError> {
    descriptor_of(array).ok_or(HipError::INVALID_HANDLE)
}

fn at(array: Address, x: usize, y: usize) -> Result<Corner, HipError> {
    known(array).map(|_| (End::Array(array), [x, y, 0]))
}

fn first_row(array: Address, x: usize) -> Corner {
    (End::Array(array), [x, 0, 0])
}

fn linear(start: Address) -> Corner {
    (End::Linear(start, 0, 0), [0; 3])
}

/// `bytes` as a part of one row, or as whole rows.
fn in_rows(array: Address, bytes: usize) -> Result<Size, HipError> {
    let row = descriptor_of(array).ok_or(INVALID)?.size().width;
    require(bytes <= row || bytes.is_multiple_of(row))?;
    Ok(Size::flat(bytes.min(row), bytes.div_ceil(row)))
}

fn copy_row(
    hip: &FakeHip,
    corners: [Corner; 2],
    bytes: usize,
    on: Option<On>,
) -> Result<(), HipError> {
    run(
        hip,
        copy(corners, Size::flat(bytes, 1), CopyKind::Default)?,
        on,
    )
}
