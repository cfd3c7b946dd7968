//! The objects that GPU memory lies in, and that a DMA-BUF names.

use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::sync::Arc;

use parking_lot::Mutex;

use super::extent::Extent;
use super::view::View;

/// What freed memory and the guard after each block are filled with.
pub(crate) const POISON: u8 = 0xDD;

/// The size of the objects that ROCr carves small blocks from.
const SHARED_BYTES: usize = 2 << 20;

/// One backing object. Each block keeps its own bytes, and this records its offset.
pub(crate) struct Backing {
    len: usize,
    /// By offset. What lies between them reads as poison, and writes to it are lost.
    extents: Mutex<BTreeMap<usize, Extent>>,
}

impl Backing {
    /// An object of `len` bytes that starts with `extent`.
    pub fn of(extent: Extent, len: usize) -> Arc<Self> {
        let extents = Mutex::new(BTreeMap::from([(0, extent)]));
        Arc::new(Self { len, extents })
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn read(&self, offset: usize, len: usize) -> Option<Vec<u8>> {
        let mut bytes = vec![POISON; len];
        for (range, view) in self.views(offset, len)? {
            bytes[range].copy_from_slice(&view.read());
        }
        Some(bytes)
    }

    pub fn write(&self, offset: usize, bytes: &[u8]) -> Option<()> {
        for (range, view) in self.views(offset, bytes.len())? {
            view.write(&bytes[range]);
        }
        Some(())
    }

    /// The parts of blocks that lie in `len` bytes at `offset`, each with its range in those bytes.
    pub fn views(&self, offset: usize, len: usize) -> Option<Vec<(Range<usize>, View)>> {
        let (extents, end) = (self.extents.lock(), offset + len);
        let last_first = extents.range(..end).rev();
        let overlapping = last_first.take_while(|&(at, extent)| at + extent.len() > offset);
        let view = |(&at, extent): (&usize, &Extent)| {
            let (start, stop) = (at.max(offset), end.min(at + extent.len()));
            let view = extent.part(start - at..stop - at)?.view()?;
            Some((start - offset..stop - offset, view))
        };
        overlapping.filter(|_| len != 0).map(view).collect()
    }
}

/// Lays small blocks side by side in objects that they share. No place is used twice.
#[derive(Default)]
pub(crate) struct Suballocator {
    /// Each device's newest object, and how much of it is taken.
    newest: HashMap<i32, (Arc<Backing>, usize)>,
    /// The object and offset of each live block, by its GPU address.
    pub places: HashMap<u64, (Arc<Backing>, usize)>,
}

impl Suballocator {
    /// Finds `block` a place, unless it is large enough for an object of its own.
    ///
    /// A block at offset 0 would hide a unit that forgets to pass the offset. So the first
    /// page goes only to a block that `may_be_first`, which is a buffer of the test.
    pub fn place(
        &mut self,
        device: i32,
        address: u64,
        block: Extent,
        page: usize,
        may_be_first: bool,
    ) {
        let size = block.len().next_multiple_of(page);
        if size == 0 || size + page > SHARED_BYTES {
            return;
        }
        let new_object = || {
            let (len, extents) = (SHARED_BYTES, Mutex::default());
            (Arc::new(Backing { len, extents }), page)
        };
        let newest = self.newest.entry(device).or_insert_with(new_object);
        if newest.1 + size > SHARED_BYTES {
            *newest = new_object();
        }
        let (object, taken) = newest;
        let mut extents = object.extents.lock();
        let offset = if may_be_first && extents.is_empty() {
            0
        } else {
            *taken
        };
        *taken = offset + size;
        extents.insert(offset, block);
        self.places.insert(address, (Arc::clone(object), offset));
    }
}
