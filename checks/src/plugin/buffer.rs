//! Memory that a case registers, and the bytes that it fills it with.

use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::sync::{Arc, LazyLock};
use std::{io, ptr};

use ginproof_seams::hip::{AnyPtr, CopyKind, Hip};
use ginproof_seams::rma::{Mr, Place};
use ginproof_seams::{PointerType, Region};
use rustix::mm::{MapFlags, MprotectFlags, ProtFlags, mmap_anonymous, mprotect};

use super::error::Result;

/// What a destination holds until a transfer arrives.
pub const BLANK: u8 = 0xEE;

/// What a source is overwritten with once its put is done.
pub const REUSED: u8 = 0xEF;

/// Large enough for any system's pages, and for GDRCopy's.
pub const PAGE: usize = 1 << 16;

/// How many bytes before and after a buffer are checked for stray writes.
pub const GUARD: usize = 4096;

/// `size` bytes from `offset` in the endless pattern `seed`. None is [`BLANK`] or [`REUSED`].
pub fn pattern(seed: u32, offset: usize, size: usize) -> Vec<u8> {
    // A prime, so that bytes which are misplaced by a power of two differ.
    const PERIOD: usize = 8191;
    static BLOCK: LazyLock<Vec<u8>> = LazyLock::new(|| {
        let mut rng = fastrand::Rng::with_seed(1);
        (0..PERIOD).map(|_| rng.u8(1..BLANK)).collect()
    });
    let mut bytes = Vec::with_capacity(size);
    while bytes.len() < size {
        let rest = &BLOCK[(seed as usize * 1009 + offset + bytes.len()) % PERIOD..];
        bytes.extend_from_slice(&rest[..rest.len().min(size - bytes.len())]);
    }
    bytes
}

/// The index of the first byte that differs.
pub fn difference(found: &[u8], expected: &[u8]) -> Option<usize> {
    // Comparing slices is quick even in a build that is not optimised.
    const STRIDE: usize = 256;
    if found == expected {
        return None;
    }
    let mut chunks = found.chunks(STRIDE).zip(expected.chunks(STRIDE));
    let start = STRIDE * chunks.position(|(a, b)| a != b)?;
    (start..found.len()).find(|&at| found[at] != expected[at])
}

/// Registered memory.
#[derive(Clone)]
pub struct Window {
    /// What a finding calls it.
    pub name: String,
    pub buffer: Buffer,
    pub mr: Mr,
}

impl Window {
    pub fn at(&self, offset: usize) -> Place {
        let (mr, offset) = (self.mr, offset as u64);
        Place { mr, offset }
    }
}

/// Never freed, since a plugin may write to it for as long as the worker lives.
#[derive(Clone)]
pub struct Buffer {
    address: u64,
    size: usize,
    /// Where in a rank's [`pattern`] its first byte is. That is the same on every rank.
    origin: usize,
    gpu: Option<Arc<dyn Hip>>,
}

impl Buffer {
    /// Zeroed memory, with room for guards. Workers are forks, and would all have the same
    /// addresses if `rank` did not shift them (R6).
    pub fn allocate(size: usize, rank: u32, gpu: Option<Arc<dyn Hip>>) -> Result<Self> {
        const SHIFTS: usize = 16;
        let room = size + (SHIFTS + 2) * PAGE;
        let start = match &gpu {
            Some(gpu) => gpu.malloc(room)?.0,
            None => vec![0u8; room].leak().as_mut_ptr().expose_provenance() as u64,
        };
        let aligned = (start + GUARD as u64).next_multiple_of(PAGE as u64);
        let address = aligned + (rank as usize % SHIFTS * PAGE) as u64;
        // SAFETY: it lies in the room, which is never freed.
        let mut buffer = unsafe { Self::of_host_memory(address, size) };
        buffer.gpu = gpu;
        if buffer.gpu.is_some() {
            buffer.write(0, &vec![0; size])?;
        }
        Ok(buffer)
    }

    /// Whole pages of host memory, with a page on each side that can't be touched.
    pub fn between_holes(size: usize) -> io::Result<Self> {
        let (none, all) = (
            ProtFlags::empty(),
            MprotectFlags::READ | MprotectFlags::WRITE,
        );
        // SAFETY: the mapping is new, is never unmapped, and only its middle is used.
        unsafe {
            let room = mmap_anonymous(ptr::null_mut(), size + 2 * PAGE, none, MapFlags::PRIVATE)?;
            let start = room.byte_add(PAGE);
            mprotect(start, size, all)?;
            Ok(Self::of_host_memory(start.expose_provenance() as u64, size))
        }
    }

    /// # Safety
    ///
    /// The bytes must be writable, be reached only through raw pointers, and never be freed.
    pub unsafe fn of_host_memory(address: u64, size: usize) -> Self {
        Self {
            address,
            size,
            origin: GUARD,
            gpu: None,
        }
    }

    /// Gives the `nth` of a case's buffers other bytes than the rest have.
    pub fn numbered(mut self, nth: usize) -> Self {
        self.origin += 577 * nth;
        self
    }

    /// Leaves out the first bytes, and keeps the place in the pattern.
    pub fn moved_by(&self, shift: usize) -> Self {
        let origin = self.origin;
        Self {
            origin,
            ..self.part(shift, self.size - shift)
        }
    }

    /// A buffer from [`Buffer::allocate`], and the [`GUARD`] bytes on each side of it.
    pub fn with_guards(&self) -> Self {
        Self {
            address: self.address - GUARD as u64,
            size: self.size + 2 * GUARD,
            origin: self.origin - GUARD,
            gpu: self.gpu.clone(),
        }
    }

    pub fn part(&self, offset: usize, size: usize) -> Self {
        Self {
            address: self.at(offset, size),
            size,
            origin: self.origin + offset,
            gpu: self.gpu.clone(),
        }
    }

    pub fn address(&self) -> u64 {
        self.address
    }

    pub fn size(&self) -> usize {
        self.size
    }

    /// What the rank whose seed this is fills a range with.
    pub fn pattern(&self, seed: u32, offset: usize, size: usize) -> Vec<u8> {
        pattern(seed, self.origin + offset, size)
    }

    pub fn region(&self) -> Region {
        match self.gpu {
            Some(_) => self.region_as(PointerType::DEVICE),
            None => self.region_as(PointerType::HOST),
        }
    }

    pub fn region_as(&self, pointer_type: PointerType) -> Region {
        // SAFETY: the memory is never freed, and we reach it only through raw pointers.
        unsafe { Region::new(self.address, self.size, pointer_type) }
    }

    pub fn read(&self, offset: usize, size: usize) -> Result<Vec<u8>> {
        let mut bytes = vec![0; size];
        let to = bytes.as_mut_ptr().expose_provenance() as u64;
        self.copy(to, self.at(offset, size), size, CopyKind::DeviceToHost)?;
        Ok(bytes)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Result {
        let (from, size) = (bytes.as_ptr().expose_provenance() as u64, bytes.len());
        self.copy(self.at(offset, size), from, size, CopyKind::HostToDevice)?;
        // A copy from pageable memory may return before it has landed.
        let landed = self.gpu.as_ref().map(|gpu| gpu.device_synchronize());
        Ok(landed.unwrap_or(Ok(()))?)
    }

    /// The signal at `offset`. What is read afterwards is at least as new.
    pub fn word(&self, offset: usize) -> Result<u64> {
        if self.gpu.is_some() {
            let bytes = self.read(offset, 8)?;
            return Ok(u64::from_ne_bytes(
                bytes.try_into().expect("8 bytes were read"),
            ));
        }
        let word = ptr::with_exposed_provenance_mut(self.at(offset, 8) as usize);
        // SAFETY: it is aligned host memory that is never freed.
        Ok(unsafe { AtomicU64::from_ptr(word) }.load(Acquire))
    }

    fn at(&self, offset: usize, size: usize) -> u64 {
        assert!(
            offset + size <= self.size,
            "a case reaches outside its buffer"
        );
        self.address + offset as u64
    }

    fn copy(&self, to: u64, from: u64, size: usize, kind: CopyKind) -> Result {
        let host = |address| ptr::with_exposed_provenance_mut::<u8>(address as usize);
        // SAFETY: one end is the caller's slice, and `at` has checked the other.
        unsafe {
            match &self.gpu {
                Some(gpu) => gpu.memcpy(AnyPtr(to), AnyPtr(from), size, kind)?,
                None => ptr::copy(host(from), host(to), size),
            }
        }
        Ok(())
    }
}
