//! Memory that a case registers, and the bytes that it fills it with.

use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Acquire};
use std::sync::{Arc, LazyLock};

use ginproof_seams::hip::{AnyPtr, CopyKind, Hip};
use ginproof_seams::{PointerType, Region};

use super::error::Result;

/// What a destination holds until a transfer arrives.
pub const BLANK: u8 = 0xEE;

/// What a source is overwritten with once its put is done.
pub const REUSED: u8 = 0xEF;

/// Large enough for any system's pages, and for GDRCopy's.
const PAGE: usize = 1 << 16;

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

/// Never freed, since a plugin may write to it for as long as the worker lives.
pub struct Buffer {
    address: u64,
    size: usize,
    gpu: Option<Arc<dyn Hip>>,
}

impl Buffer {
    /// Zeroed memory. Workers are forks, and would all have the same addresses if `rank`
    /// did not shift them (R6).
    pub fn allocate(size: usize, rank: u32, gpu: Option<Arc<dyn Hip>>) -> Result<Self> {
        const SHIFTS: usize = 16;
        let room = size + (SHIFTS + 1) * PAGE;
        let start = match &gpu {
            Some(gpu) => gpu.malloc(room)?.0,
            None => vec![0u8; room].leak().as_mut_ptr().expose_provenance() as u64,
        };
        let address = start.next_multiple_of(PAGE as u64) + (rank as usize % SHIFTS * PAGE) as u64;
        let buffer = Self { address, size, gpu };
        buffer.write(0, &vec![0; size])?;
        Ok(buffer)
    }

    pub fn size(&self) -> usize {
        self.size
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

    /// The signal with this index. What is read afterwards is at least as new.
    pub fn word(&self, index: usize) -> Result<u64> {
        if self.gpu.is_some() {
            let bytes = self.read(8 * index, 8)?;
            return Ok(u64::from_ne_bytes(
                bytes.try_into().expect("8 bytes were read"),
            ));
        }
        let word = ptr::with_exposed_provenance_mut(self.at(8 * index, 8) as usize);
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
