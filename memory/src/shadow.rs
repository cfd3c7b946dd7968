//! Device objects with copies on the host: NCCL's `ncclShadowPool` (H1 to H6).

use std::collections::{BTreeMap, HashMap};
use std::mem;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Attribute, HandleType, Pool, PoolProperties, Stream};
use ginproof_seams::params::Param;

use crate::error::{Attempt, Result, or_warn};
use crate::resource::Owned;
use crate::{Allocators, Error, HeapBlock};

const MAX_SIZE: Param = Param {
    name: "NCCL_SHADOW_MEMPOOL_MAX_SIZE",
    default: 0x4000_0000,
};

const PAGE_BYTES: usize = 65_536;
const PAGE_SLOTS: usize = 64;
/// A third of a page. Anything larger gets an allocation of its own.
const LARGEST_PAGED: usize = 21_845;

/// Small objects in GPU memory, each with a copy in host memory.
pub struct ShadowPool {
    process: Allocators,
    /// `None` until the first object.
    backing: Option<Backing>,
    objects: BTreeMap<DevicePtr, Object>,
    pages: Vec<Page>,
    /// For each size class, the pages that have a free slot. The last is used first.
    partial_pages: HashMap<usize, Vec<usize>>,
}

enum Backing {
    Pool(Owned<Pool>),
    Malloc,
}

struct Object {
    host_copy: HeapBlock,
    /// A page and a slot in it, unless the object is large.
    slot: Option<(usize, usize)>,
}

struct Page {
    start: DevicePtr,
    class: usize,
    slots: usize,
    /// A bit for each slot.
    used: u64,
}

impl Page {
    fn lowest_free(&self) -> usize {
        self.used.trailing_ones() as usize
    }

    fn is_full(&self) -> bool {
        self.lowest_free() == self.slots
    }

    fn flip(&mut self, slot: usize) {
        self.used ^= 1 << slot;
    }
}

/// Sizes that agree in their top four bits share pages, so an eighth at most is wasted.
fn class_of(size: usize) -> usize {
    size.next_multiple_of(1 << size.ilog2().saturating_sub(3))
}

impl ShadowPool {
    /// An empty pool, for the device that is current at its first use.
    pub fn new(allocators: &Allocators) -> Self {
        Self {
            process: allocators.clone(),
            backing: None,
            objects: BTreeMap::new(),
            pages: Vec::new(),
            partial_pages: HashMap::new(),
        }
    }

    /// An object with a zeroed host copy; null for size 0. New device memory is zeroed on
    /// `stream`, and a slot that is used again holds what it held.
    pub fn alloc(&mut self, size: usize, stream: Stream) -> Result<DevicePtr> {
        if size == 0 {
            return Ok(DevicePtr::NULL);
        }
        if self.backing.is_none() {
            self.backing = Some(self.choose_backing()?);
        }
        let host_copy = self.process.heap(size)?;
        let (address, slot) = if size <= LARGEST_PAGED {
            let (address, slot) = self.take_slot(class_of(size), stream)?;
            (address, Some(slot))
        } else {
            (self.zeroed(size, stream)?, None)
        };
        self.objects.insert(address, Object { host_copy, slot });
        Ok(address)
    }

    /// The host copy of `object`; empty for null.
    pub fn host_copy(&mut self, object: DevicePtr) -> Result<&mut [u8]> {
        if object == DevicePtr::NULL {
            return Ok(&mut []);
        }
        let found = self.objects.get_mut(&object).ok_or(unknown(object))?;
        Ok(&mut found.host_copy)
    }

    /// Frees an object. Its page stays until the pool goes.
    pub fn free(&mut self, object: DevicePtr, stream: Stream) -> Result<()> {
        if object == DevicePtr::NULL {
            return Ok(());
        }
        let found = self.objects.remove(&object).ok_or(unknown(object))?;
        let Some((index, slot)) = found.slot else {
            return self.free_device(object, stream);
        };
        let page = &mut self.pages[index];
        if page.is_full() {
            self.partial_pages
                .entry(page.class)
                .or_default()
                .push(index);
        }
        page.flip(slot);
        Ok(())
    }

    /// Frees every object and page, waits for `stream`, and leaves the pool as new. It
    /// goes on after a failure, and returns the first.
    pub fn clear(&mut self, stream: Stream) -> Result<()> {
        if self.backing.is_none() {
            return Ok(());
        }
        let objects = mem::take(&mut self.objects).into_iter();
        let large = objects.filter_map(|(at, object)| object.slot.is_none().then_some(at));
        let pages = mem::take(&mut self.pages).into_iter();
        let mut result = Ok(());
        for start in large.chain(pages.map(|page| page.start)) {
            result = result.and(self.free_device(start, stream));
        }
        self.partial_pages.clear();
        let process = &self.process;
        result = result
            .and(process.unless_exiting("wait for a stream", |hip| hip.stream_synchronize(stream)));
        if let Some(Backing::Pool(pool)) = self.backing.take() {
            result = result.and(pool.close());
        }
        result
    }

    /// Writes `bytes` at `offset` in the host copy of `object`, and starts to copy them over.
    pub(crate) fn write(
        &mut self,
        object: DevicePtr,
        offset: usize,
        bytes: &[u8],
        stream: Stream,
    ) -> Result<()> {
        let found = self.objects.get_mut(&object).ok_or(unknown(object))?;
        let part = &mut found.host_copy[offset..][..bytes.len()];
        part.copy_from_slice(bytes);
        self.process
            .start_upload(object.offset(offset), part, stream)
    }

    fn choose_backing(&self) -> Result<Backing> {
        let (hip, device) = (self.process.hip(), self.process.current_device()?);
        let has_pools = hip.device_attribute(Attribute::MemoryPools, device);
        if has_pools.trying_to("ask for memory pools")? == 0 {
            return Ok(Backing::Malloc);
        }
        let pool = hip.pool_create(PoolProperties::new(
            device,
            HandleType::None,
            self.process.param(MAX_SIZE).max(0) as usize,
        ));
        let pool = pool.trying_to("create a memory pool")?;
        Ok(Backing::Pool(self.process.own(pool, |process, pool| {
            process.unless_exiting("destroy a memory pool", |hip| hip.pool_destroy(pool))
        })))
    }

    fn take_slot(&mut self, class: usize, stream: Stream) -> Result<(DevicePtr, (usize, usize))> {
        let index = match self.partial_pages.get_mut(&class).and_then(Vec::pop) {
            Some(index) => index,
            None => self.add_page(class, stream)?,
        };
        let page = &mut self.pages[index];
        let slot = page.lowest_free();
        page.flip(slot);
        if !page.is_full() {
            self.partial_pages.entry(class).or_default().push(index);
        }
        Ok((page.start.offset(slot * class), (index, slot)))
    }

    fn add_page(&mut self, class: usize, stream: Stream) -> Result<usize> {
        let (index, bytes) = (self.pages.len(), PAGE_BYTES.min(PAGE_SLOTS * class));
        let start = self.zeroed(bytes, stream)?;
        self.pages.push(Page {
            start,
            class,
            slots: bytes / class,
            used: 0,
        });
        Ok(index)
    }

    fn zeroed(&self, bytes: usize, stream: Stream) -> Result<DevicePtr> {
        let hip = self.process.hip();
        let start = match &self.backing {
            Some(Backing::Pool(pool)) => hip.malloc_from_pool_async(bytes, pool.get(), stream),
            Some(Backing::Malloc) | None => hip.malloc(bytes),
        };
        let start = start.trying_to("allocate a device object")?;
        let zeroing = self.process.start_zeroing(start, bytes, stream);
        zeroing.map(|()| start).inspect_err(|_| {
            or_warn(self.free_device(start, stream));
        })
    }

    fn free_device(&self, start: DevicePtr, stream: Stream) -> Result<()> {
        let process = &self.process;
        match self.backing {
            Some(Backing::Pool(_)) => {
                process.unless_exiting("free a device object", |hip| hip.free_async(start, stream))
            }
            Some(Backing::Malloc) | None => process.free_plain(start),
        }
    }
}

fn unknown(address: DevicePtr) -> Error {
    let problem = "is not an object of the shadow pool";
    Error::Address { address, problem }
}

impl Drop for ShadowPool {
    fn drop(&mut self) {
        or_warn(self.clear(Stream::NULL));
    }
}
