//! One end of a copy or a memset: the bytes behind an address, and who may touch them.

use std::ptr;

use ginproof_seams::hip::{Access, HipError};

use super::FakeHip;
use super::blocks::{Place, RangeInfo};
use super::state::State;
use crate::memory::ADDRESS;
use crate::show::name_of;
use crate::storage::{Extent, View};

/// Bytes that queued work can reach. They outlive their addresses, unless they are the program's.
pub(super) enum Bytes {
    Fake(View),
    /// The program's own memory, by its address. Whoever submits the work vouches for it.
    Host(u64),
    /// A copy that was taken when the work was queued.
    Staged(Vec<u8>),
}

impl Bytes {
    pub fn read(&self, offset: usize, len: usize) -> Vec<u8> {
        match self {
            Self::Fake(view) => view.part(offset, len).expect("checked").read(),
            Self::Host(start) => {
                // SAFETY: by the contract of `FakeHip::submit`.
                unsafe { std::slice::from_raw_parts(at(*start, offset), len) }.to_vec()
            }
            Self::Staged(bytes) => bytes[offset..][..len].to_vec(),
        }
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) {
        match self {
            Self::Fake(view) => view
                .part(offset, bytes.len())
                .expect("checked")
                .write(bytes),
            // SAFETY: by the contract of `FakeHip::submit`.
            Self::Host(start) => unsafe {
                at(*start, offset).copy_from(bytes.as_ptr(), bytes.len())
            },
            Self::Staged(_) => unreachable!("only a source is staged"),
        }
    }
}

fn at(start: u64, offset: usize) -> *mut u8 {
    ptr::with_exposed_provenance_mut(start as usize + offset)
}

pub(super) struct End {
    pub start: u64,
    /// What holds it. `None` for pageable memory, which the runtime knows nothing of.
    pub range: Option<RangeInfo>,
    /// `None` for the program's own memory, pageable or registered.
    pub extent: Option<Extent>,
}

impl End {
    pub fn bytes(&self) -> Result<Bytes, HipError> {
        match &self.extent {
            Some(extent) => extent
                .view()
                .map(Bytes::Fake)
                .ok_or(HipError::OUT_OF_MEMORY),
            None => Ok(Bytes::Host(self.start)),
        }
    }

    /// The device that it lies on.
    pub fn device(&self) -> Option<i32> {
        let range = self.range.filter(|range| !range.place.is_on_host());
        range.map(|range| range.device)
    }

    pub fn is_managed(&self) -> bool {
        self.range.is_some_and(|it| it.place == Place::Managed)
    }
}

impl FakeHip {
    /// The `bytes` at `start`, as `device` sees them.
    pub(super) fn end(
        &self,
        state: &State,
        device: i32,
        start: u64,
        bytes: usize,
        access: Access,
    ) -> Result<End, HipError> {
        let name = || name_of(self.ledger(), start);
        if start == 0 {
            return Err(self.misuse(format!("null was given as {bytes} bytes of memory")));
        }
        if !state.mappings.allow(device, start, bytes, access) {
            let error = self.misuse(format!(
                "device {device} has no {access:?} access to {}",
                name()
            ));
            return Err(if self.is_cuda() {
                error
            } else {
                HipError::UNKNOWN
            });
        }
        let (range, extent) = (self.find(state, start), self.memory.extent(start, bytes));
        match range {
            Some(range) if extent.is_none() && bytes > range.rest(start) => {
                let rest = range.rest(start);
                let complaint = format!(
                    "{bytes} bytes at {} run past its end, which is {rest} bytes on",
                    name()
                );
                Err(self.misuse(complaint))
            }
            None if state.arena.contains(start) || self.memory.is_freed(start) => {
                if self.ledger().require_live(ADDRESS.id(start)) {
                    self.misuse(format!("nothing is mapped at {}", name()));
                }
                Err(HipError::INVALID_VALUE)
            }
            _ => Ok(End {
                start,
                range,
                extent,
            }),
        }
    }

    /// Refuses pageable memory.
    pub(super) fn require_known(&self, end: &End) -> Result<RangeInfo, HipError> {
        end.range.ok_or_else(|| {
            let name = name_of(self.ledger(), end.start);
            self.misuse(format!("{name} is not GPU memory"))
        })
    }

    /// A value that a stream writes or waits for.
    pub(super) fn word(
        &self,
        state: &State,
        device: i32,
        at: u64,
        width: usize,
    ) -> Result<Bytes, HipError> {
        let end = self.end(state, device, at, width, Access::Read)?;
        self.require_known(&end)?;
        end.bytes()
    }
}
