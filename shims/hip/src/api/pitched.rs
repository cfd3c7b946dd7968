//! Memory with rows and slices: its allocation, its memsets and its copies.

use ginproof_fakes::hip::{Command, FakeHip, Manner, Place, Rows, Size};
use ginproof_seams::hip::{CopyKind, HipError, Stream};

use super::arguments::{
    Address, Argument, INVALID, In, NewBlock, On, Out, implied_stream, require,
};
use super::arrays::descriptor_of;
use super::copies::{copy_kind, submit};
use super::macros::recorded_entry_points;

const PITCH_ALIGNMENT: usize = 256;
const MAX_PITCH: usize = i32::MAX as usize;

/// Of `hipMemoryType`.
const ON_HOST: u32 = 1;
const ON_DEVICE: u32 = 2;
const IN_ARRAY: u32 = 10;

/// A `hipPitchedPtr`.
#[derive(Clone, Copy)]
#[repr(C)]
pub struct Pitched {
    start: Address,
    pitch: usize,
    width: usize,
    height: usize,
}

impl Argument for Pitched {
    fn text(&self, ledger: &ginproof_fakes::Ledger) -> String {
        format!("{}, {}", self.start.text(ledger), self.pitch)
    }
}

/// One end of a copy.
#[derive(Clone, Copy)]
pub enum End {
    /// With its pitch, and the rows of a slice. Either may be 0, for no gap.
    Linear(Address, usize, usize),
    Array(Address),
}

/// An end, and the byte, the row and the slice in it at which a copy starts.
pub type Corner = (End, [usize; 3]);

/// A `hipMemcpy3DParms`.
#[repr(C)]
pub struct Copy3D {
    from: RuntimeEnd,
    to: RuntimeEnd,
    size: Size,
    kind: u32,
}

#[repr(C)]
struct RuntimeEnd {
    array: Address,
    position: [usize; 3],
    memory: Pitched,
}

/// One half of a `hip_Memcpy2D`, or with 4 and 2 of a `HIP_MEMCPY3D`.
#[repr(C)]
struct DriverEnd<const POSITION: usize, const PITCHES: usize> {
    position: [usize; POSITION],
    memory_type: u32,
    host: Address,
    device: Address,
    array: Address,
    pitches: [usize; PITCHES],
}

#[repr(C)]
struct DriverCopy<const POSITION: usize, const PITCHES: usize, const SIZE: usize> {
    from: DriverEnd<POSITION, PITCHES>,
    to: DriverEnd<POSITION, PITCHES>,
    size: [usize; SIZE],
}

recorded_entry_points!(
    fn hipMallocPitch(
        hip: &FakeHip,
        block: NewBlock,
        pitch: Out<usize>,
        width: usize,
        height: usize,
    ) {
        allocate_rows(hip, block, pitch, Size::flat(width, height))
    }

    fn hipMemAllocPitch(
        hip: &FakeHip,
        block: NewBlock,
        pitch: Out<usize>,
        width: usize,
        height: usize,
        element: u32,
    ) {
        require(width != 0 && height != 0 && [4, 8, 16].contains(&element))?;
        allocate_rows(hip, block, pitch, Size::flat(width, height))
    }

    fn hipMalloc3D(hip: &FakeHip, block: Out<Pitched>, size: Size) {
        block.set(|| {
            let (start, pitch) = allocate(hip, size)?;
            Ok(Pitched {
                start,
                pitch,
                width: size.width,
                height: size.height,
            })
        })
    }

    #[also("hipMemset2D_spt")]
    fn hipMemset2D(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: i32,
        width: usize,
        height: usize,
    ) {
        fill_rows(
            hip,
            (start, pitch),
            (value as u32, 1),
            [width, height],
            None,
        )
    }

    #[also("hipMemset2DAsync_spt")]
    fn hipMemset2DAsync(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: i32,
        width: usize,
        height: usize,
        on: On,
    ) {
        fill_rows(
            hip,
            (start, pitch),
            (value as u32, 1),
            [width, height],
            Some(on),
        )
    }

    fn hipMemsetD2D8(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: u8,
        width: usize,
        height: usize,
    ) {
        fill_rows(
            hip,
            (start, pitch),
            (value.into(), 1),
            [width, height],
            None,
        )
    }

    fn hipMemsetD2D16(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: u16,
        width: usize,
        height: usize,
    ) {
        fill_rows(
            hip,
            (start, pitch),
            (value.into(), 2),
            [width, height],
            None,
        )
    }

    fn hipMemsetD2D32(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: u32,
        width: usize,
        height: usize,
    ) {
        fill_rows(hip, (start, pitch), (value, 4), [width, height], None)
    }

    fn hipMemsetD2D8Async(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: u8,
        width: usize,
        height: usize,
        on: On,
    ) {
        fill_rows(
            hip,
            (start, pitch),
            (value.into(), 1),
            [width, height],
            Some(on),
        )
    }

    fn hipMemsetD2D16Async(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: u16,
        width: usize,
        height: usize,
        on: On,
    ) {
        fill_rows(
            hip,
            (start, pitch),
            (value.into(), 2),
            [width, height],
            Some(on),
        )
    }

    fn hipMemsetD2D32Async(
        hip: &FakeHip,
        start: Address,
        pitch: usize,
        value: u32,
        width: usize,
        height: usize,
        on: On,
    ) {
        fill_rows(hip, (start, pitch), (value, 4), [width, height], Some(on))
    }

    #[also("hipMemset3D_spt")]
    fn hipMemset3D(hip: &FakeHip, to: Pitched, value: i32, size: Size) {
        run(hip, fill(to.end(), (value as u32, 1), size)?, None)
    }

    #[also("hipMemset3DAsync_spt")]
    fn hipMemset3DAsync(hip: &FakeHip, to: Pitched, value: i32, size: Size, on: On) {
        run(hip, fill(to.end(), (value as u32, 1), size)?, Some(on))
    }

    #[also("hipMemcpy2D_spt")]
    fn hipMemcpy2D(
        hip: &FakeHip,
        to: Address,
        to_pitch: usize,
        from: Address,
        from_pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
    ) {
        run(
            hip,
            copy_2d(
                [(to, to_pitch), (from, from_pitch)],
                Size::flat(width, height),
                kind,
            )?,
            None,
        )
    }

    #[also("hipMemcpy2DAsync_spt")]
    fn hipMemcpy2DAsync(
        hip: &FakeHip,
        to: Address,
        to_pitch: usize,
        from: Address,
        from_pitch: usize,
        width: usize,
        height: usize,
        kind: u32,
        on: On,
    ) {
        run(
            hip,
            copy_2d(
                [(to, to_pitch), (from, from_pitch)],
                Size::flat(width, height),
                kind,
            )?,
            Some(on),
        )
    }

    #[also("hipMemcpy3D_spt")]
    fn hipMemcpy3D(hip: &FakeHip, copy: In<Copy3D>) {
        run(hip, copy.get()?.command()?, None)
    }

    #[also("hipMemcpy3DAsync_spt")]
    fn hipMemcpy3DAsync(hip: &FakeHip, copy: In<Copy3D>, on: On) {
        run(hip, copy.get()?.command()?, Some(on))
    }

    #[also("hipDrvMemcpy2DUnaligned")]
    fn hipMemcpyParam2D(hip: &FakeHip, copy: In<DriverCopy<2, 1, 2>>) {
        run(hip, copy.get()?.command()?, None)
    }

    fn hipMemcpyParam2DAsync(hip: &FakeHip, copy: In<DriverCopy<2, 1, 2>>, on: On) {
        run(hip, copy.get()?.command()?, Some(on))
    }

    fn hipDrvMemcpy3D(hip: &FakeHip, copy: In<DriverCopy<4, 2, 3>>) {
        run(hip, copy.get()?.command()?, None)
    }

    fn hipDrvMemcpy3DAsync(hip: &FakeHip, copy: In<DriverCopy<4, 2, 3>>, on: On) {
        run(hip, copy.get()?.command()?, Some(on))
    }
);

/// A function that takes a stream is asynchronous.
pub fn run(hip: &FakeHip, command: Command, on: Option<On>) -> Result<(), HipError> {
    let (stream, manner): (Stream, _) = match on {
        Some(on) => (on.stream(), Manner::Async),
        None => (implied_stream(), Manner::Blocking),
    };
    submit(hip, stream, command, manner)
}

pub fn copy([to, from]: [Corner; 2], size: Size, kind: CopyKind) -> Result<Command, HipError> {
    let (to, from) = (rows_of(to, size)?, rows_of(from, size)?);
    Ok(Command::Copy {
        to,
        from,
        size,
        kind,
    })
}

pub fn fill(to: End, (value, width): (u32, usize), size: Size) -> Result<Command, HipError> {
    let to = rows_of((to, [0; 3]), size)?;
    Ok(Command::Fill {
        to,
        size,
        value,
        width,
    })
}

/// The start of rows that lie `pitch` bytes apart.
pub fn rows(start: Address, pitch: usize, size: Size) -> Result<Corner, HipError> {
    if pitch < size.width && !size.is_empty() {
        return Err(HipError::INVALID_PITCH);
    }
    Ok((End::Linear(start, pitch, 0), [0; 3]))
}

fn rows_of((end, [x, y, z]): Corner, size: Size) -> Result<Rows, HipError> {
    if size.is_empty() {
        return Ok(Rows::at(0));
    }
    let fits = |start: usize, count, room| {
        require(start.checked_add(count).is_some_and(|end| end <= room))
    };
    let (start, pitch, height) = match end {
        End::Linear(start, pitch, height) => {
            let or_else = |given, count| if given == 0 { count } else { given };
            let (pitch, height) = (or_else(pitch, size.width), or_else(height, size.height));
            require(size.width <= pitch && (size.height <= height || size.depth == 1))?;
            require(pitch < MAX_PITCH || size.height == 1)?;
            (start, pitch, height)
        }
        End::Array(array) => {
            let whole = descriptor_of(array).ok_or(INVALID)?.size();
            fits(x, size.width, whole.width).and(fits(y, size.height, whole.height))?;
            fits(z, size.depth, whole.depth)?;
            (array, whole.width, whole.height)
        }
    };
    let slice_pitch = pitch.checked_mul(height).ok_or(INVALID)?;
    let mut offset = [(x, 1), (y, pitch), (z, slice_pitch)].into_iter();
    let moved = offset.try_fold(start.0, |at, (count, step)| {
        at.checked_add(count.checked_mul(step)? as u64)
    });
    let start = if start.0 == 0 {
        0
    } else {
        moved.ok_or(INVALID)?
    };
    Ok(Rows {
        start,
        pitch,
        slice_pitch,
    })
}

fn allocate(hip: &FakeHip, size: Size) -> Result<(Address, usize), HipError> {
    let pitch = size
        .width
        .checked_next_multiple_of(PITCH_ALIGNMENT)
        .ok_or(INVALID)?;
    let bytes = pitch.saturating_mul(size.height).saturating_mul(size.depth);
    Ok((Address(hip.allocate(Place::Device, bytes, 0)?.0), pitch))
}

fn allocate_rows(
    hip: &FakeHip,
    block: NewBlock,
    pitch: Out<usize>,
    size: Size,
) -> Result<(), HipError> {
    require(!pitch.is_null())?;
    block.set(|| {
        allocate(hip, size)
            .inspect(|it| pitch.set_if_wanted(it.1))
            .map(|it| it.0.0)
    })
}

/// HIP counts the width in bytes, whatever the size of the value.
fn fill_rows(
    hip: &FakeHip,
    (start, pitch): (Address, usize),
    value: (u32, usize),
    [width, height]: [usize; 2],
    on: Option<On>,
) -> Result<(), HipError> {
    require(pitch != 0 || width == 0 || height == 0)?;
    run(
        hip,
        fill(
            End::Linear(start, pitch, 0),
            value,
            Size::flat(width, height),
        )?,
        on,
    )
}

fn copy_2d([to, from]: [(Address, usize); 2], size: Size, kind: u32) -> Result<Command, HipError> {
    let kind = copy_kind(kind)?;
    copy(
        [rows(to.0, to.1, size)?, rows(from.0, from.1, size)?],
        size,
        kind,
    )
}

impl Pitched {
    fn end(self) -> End {
        End::Linear(self.start, self.pitch, self.height)
    }
}

impl Copy3D {
    /// Where an array takes part, widths count its elements.
    pub fn command(self) -> Result<Command, HipError> {
        let ends = [&self.to, &self.from];
        require(
            ends.iter()
                .all(|end| (end.array.0 == 0) != (end.memory.start.0 == 0)),
        )?;
        let elements = ends.map(|end| descriptor_of(end.array).map(|it| it.element()));
        require(elements[0].zip(elements[1]).is_none_or(|(a, b)| a == b))?;
        if ends.iter().any(|end| end.memory.pitch < end.memory.width) {
            return Err(HipError::INVALID_PITCH);
        }
        let width = self
            .size
            .width
            .saturating_mul(elements[0].or(elements[1]).unwrap_or(1));
        let corner = |end: &RuntimeEnd, element: Option<usize>| {
            let [x, y, z] = end.position;
            if end.array.0 != 0 {
                return Ok((
                    End::Array(end.array),
                    [x.saturating_mul(element.unwrap_or(1)), y, z],
                ));
            }
            let Pitched { pitch, height, .. } = end.memory;
            let fits = x.saturating_add(width) <= pitch
                && (height == 0 || y.saturating_add(self.size.height) <= height);
            require(pitch < MAX_PITCH && (fits || self.size.is_empty()))
                .map(|()| (end.memory.end(), end.position))
        };
        let corners = [corner(ends[0], elements[0])?, corner(ends[1], elements[1])?];
        copy(corners, Size { width, ..self.size }, copy_kind(self.kind)?)
    }
}

impl<const POSITION: usize, const PITCHES: usize> DriverEnd<POSITION, PITCHES> {
    fn corner(&self) -> Corner {
        let (pitch, height) = (self.pitches[0], self.pitches.get(1).copied().unwrap_or(0));
        let end = match self.memory_type {
            ON_HOST => End::Linear(self.host, pitch, height),
            IN_ARRAY => End::Array(self.array),
            _ => End::Linear(self.device, pitch, height),
        };
        (
            end,
            std::array::from_fn(|axis| self.position.get(axis).copied().unwrap_or(0)),
        )
    }
}

impl<const POSITION: usize, const PITCHES: usize, const SIZE: usize>
    DriverCopy<POSITION, PITCHES, SIZE>
{
    fn command(self) -> Result<Command, HipError> {
        let [width, height, depth] =
            std::array::from_fn(|axis| self.size.get(axis).copied().unwrap_or(1));
        let kind = match [self.from.memory_type, self.to.memory_type] {
            [ON_DEVICE, ON_DEVICE] => CopyKind::DeviceToDevice,
            [ON_DEVICE, _] => CopyKind::DeviceToHost,
            [_, ON_DEVICE] => CopyKind::HostToDevice,
            _ => CopyKind::Default,
        };
        copy(
            [self.to.corner(), self.from.corner()],
            Size {
                width,
                height,
                depth,
            },
            kind,
        )
    }
}
