//! Memsets and copies, in up to three dimensions, and which of them a call waits for.

use std::ops::Range;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Access, AnyPtr, CopyKind, HipError, Stream};

use super::blocks::Place;
use super::commands::{Command, Manner, Prepared};
use super::ends::{Bytes, End};
use super::order::{Touch, Verb, Work};
use super::state::State;
use super::{FakeHip, Memcpy, MemcpyAsync, Memset, MemsetAsync};

/// HIP stages this much pageable memory for an asynchronous copy, and waits for a larger one.
const STAGED_BYTES: usize = 1 << 20;

/// Bytes are moved in pieces of this size, so that a large copy needs no buffer as large.
const PIECE: usize = 1 << 20;

/// How much a copy or a memset covers.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(C)]
pub struct Size {
    /// The bytes of a row.
    pub width: usize,
    /// The rows of a slice.
    pub height: usize,
    /// The slices.
    pub depth: usize,
}

impl Size {
    /// One slice.
    pub fn flat(width: usize, height: usize) -> Self {
        Self {
            width,
            height,
            depth: 1,
        }
    }

    /// Whether it covers no byte.
    pub fn is_empty(self) -> bool {
        [self.width, self.height, self.depth].contains(&0)
    }
}

/// Where the rows of one end lie.
#[derive(Clone, Copy, Debug)]
pub struct Rows {
    /// The first byte.
    pub start: u64,
    /// The bytes from one row to the next.
    pub pitch: usize,
    /// The bytes from one slice to the next.
    pub slice_pitch: usize,
}

impl Rows {
    /// A single row.
    pub fn at(start: u64) -> Self {
        Self {
            start,
            pitch: 0,
            slice_pitch: 0,
        }
    }

    /// The bytes from the first to the last, gaps included.
    fn span(self, size: Size) -> usize {
        let rows = self.pitch.saturating_mul(size.height - 1);
        let slices = self.slice_pitch.saturating_mul(size.depth - 1);
        size.width.saturating_add(rows).saturating_add(slices)
    }

    fn offsets(self, size: Size) -> impl Iterator<Item = usize> {
        let rows = move |z| (0..size.height).map(move |y| z * self.slice_pitch + y * self.pitch);
        (0..size.depth).flat_map(rows)
    }

    /// The rows as ranges from the start, with neighbours joined.
    fn runs(self, size: Size) -> Vec<Range<usize>> {
        let mut runs: Vec<Range<usize>> = Vec::new();
        for offset in self.offsets(size) {
            match runs.last_mut().filter(|run| run.end == offset) {
                Some(run) => run.end += size.width,
                None => runs.push(offset..offset + size.width),
            }
        }
        runs
    }
}

impl Command {
    /// A copy of one row.
    pub fn copy(to: AnyPtr, from: AnyPtr, bytes: usize, kind: CopyKind) -> Self {
        Self::Copy {
            to: Rows::at(to.0),
            from: Rows::at(from.0),
            size: Size::flat(bytes, 1),
            kind,
        }
    }

    /// A memset of one row of bytes.
    pub fn fill(start: DevicePtr, value: u8, bytes: usize) -> Self {
        Self::Fill {
            to: Rows::at(start.0),
            size: Size::flat(bytes, 1),
            value: value.into(),
            width: 1,
        }
    }
}

impl FakeHip {
    pub(super) fn on_memset(&self, call: Memset) -> Result<(), HipError> {
        let command = Command::fill(call.start, call.value, call.bytes);
        // SAFETY: the seam has the same contract.
        unsafe { self.submit(Stream::NULL, command, Manner::Blocking) }
    }

    pub(super) fn on_memset_async(&self, call: MemsetAsync) -> Result<(), HipError> {
        let command = Command::fill(call.start, call.value, call.bytes);
        // SAFETY: the seam has the same contract.
        unsafe { self.submit(call.stream, command, Manner::Async) }
    }

    /// Unlike `hipMemcpy`, the seam waits for every kind of copy.
    pub(super) fn on_memcpy(&self, call: Memcpy) -> Result<(), HipError> {
        let command = Command::copy(call.to, call.from, call.bytes, call.kind);
        // SAFETY: the seam has the same contract.
        unsafe { self.submit(Stream::NULL, command, Manner::Blocking) }?;
        self.await_null_stream(self.current_device());
        Ok(())
    }

    pub(super) fn on_memcpy_async(&self, call: MemcpyAsync) -> Result<(), HipError> {
        let command = Command::copy(call.to, call.from, call.bytes, call.kind);
        // SAFETY: the seam has the same contract.
        unsafe { self.submit(call.stream, command, Manner::Async) }
    }

    pub(super) fn prepare_fill(
        &self,
        state: &State,
        device: i32,
        to: Rows,
        size: Size,
        pattern: Vec<u8>,
        manner: Option<Manner>,
    ) -> Result<Prepared, HipError> {
        let end = self.end(state, device, to.start, to.span(size), Access::ReadWrite)?;
        let range = self.require_known(&end)?;
        let runs = to.runs(size);
        let touches = touches(state, &end, &runs, Verb::Written);
        let is_one_byte = pattern.iter().all(|&byte| byte == pattern[0]);
        let work = match end.extent {
            // This costs nothing where the memory has no pages yet.
            Some(extent) if is_one_byte => Work::inline(move || {
                let parts = runs.into_iter().filter_map(|run| extent.part(run));
                parts.for_each(|part| part.fill(pattern[0]));
            }),
            _ => {
                let bytes = end.bytes()?;
                Work::inline(move || {
                    let piece = pattern.repeat(runs[0].len().min(PIECE).div_ceil(pattern.len()));
                    for run in runs {
                        for at in run.clone().step_by(piece.len()) {
                            bytes.write(at, &piece[..piece.len().min(run.end - at)]);
                        }
                    }
                })
            }
        };
        // `hipMemset` returns early only from the base of plain device memory.
        let returns_early =
            range.place == Place::Device && range.start == to.start && !self.is_cuda();
        Ok(Prepared {
            work: work.touching(touches),
            is_awaited: manner == Some(Manner::Blocking) && !returns_early,
            owner: None,
        })
    }

    pub(super) fn prepare_copy(
        &self,
        state: &State,
        device: i32,
        [to, from]: [Rows; 2],
        size: Size,
        kind: CopyKind,
        manner: Option<Manner>,
    ) -> Result<Prepared, HipError> {
        let target = self.end(state, device, to.start, to.span(size), Access::ReadWrite)?;
        let source = self.end(state, device, from.start, from.span(size), Access::Read)?;
        if matches!(kind, CopyKind::HostToDevice | CopyKind::DeviceToDevice) {
            self.require_known(&target)?;
        }
        if matches!(kind, CopyKind::DeviceToHost | CopyKind::DeviceToDevice) {
            self.require_known(&source)?;
        }
        let mut touched = touches(state, &target, &to.runs(size), Verb::Written);
        touched.extend(touches(state, &source, &from.runs(size), Verb::Read));

        let is_awaited =
            manner.is_some_and(|it| self.waits_for_copy(&target, &source, from.span(size), it));
        let (output, mut input) = (target.bytes()?, source.bytes()?);
        if source.range.is_none() && manner.is_some() && !is_awaited {
            input = Bytes::Staged(input.read(0, from.span(size)));
        }
        let copy = move || {
            for (to, from) in to.offsets(size).zip(from.offsets(size)) {
                for at in (0..size.width).step_by(PIECE) {
                    output.write(to + at, &input.read(from + at, PIECE.min(size.width - at)));
                }
            }
        };
        let owner = match (target.device(), source.device()) {
            (Some(one), Some(other)) if one != other => None,
            (one, other) => one.or(other),
        };
        Ok(Prepared {
            work: Work::inline(copy).touching(touched),
            is_awaited,
            owner: owner.filter(|_| manner.is_some() && !self.is_cuda()),
        })
    }

    fn waits_for_copy(&self, to: &End, from: &End, bytes: usize, manner: Manner) -> bool {
        let is_host = |end: &End| end.device().is_none() && !end.is_managed();
        if to.range.is_none() || (is_host(to) && is_host(from)) {
            return true;
        }
        match manner {
            Manner::Blocking => to.device().is_none() || to.device() != from.device(),
            Manner::Async => from.range.is_none() && bytes > STAGED_BYTES && !self.is_cuda(),
        }
    }
}

/// Pageable memory has none: work on it is staged or awaited, and its addresses are reused.
fn touches(state: &State, end: &End, runs: &[Range<usize>], verb: Verb) -> Vec<Touch> {
    let mut touches = Vec::new();
    for run in runs.iter().filter(|_| end.range.is_some()) {
        let (start, address) = (end.start + run.start as u64, end.start);
        let own = Touch::of(start, run.len(), verb).bytes;
        let shared = state.physical_places(start, run.len());
        touches.extend(shared.chain([own]).map(|bytes| Touch {
            bytes,
            verb,
            address,
        }));
    }
    touches
}
