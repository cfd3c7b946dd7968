//! One rig's blocks and mappings, by address.

use std::collections::BTreeMap;
use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::alloc::Mapped;
use parking_lot::Mutex;

use crate::ledger::ADDRESS;
use crate::os::FakeOs;
use crate::storage::{Backing, Extent, POISON, Pages, Physical, Suballocator, View};
use crate::{Fake, Finding, FindingKind, Kind, Rig, World};

/// A block that belongs to the test.
pub(super) const BUFFER: Kind = ADDRESS.sibling("buffer");

/// The largest block that a fake allocator hands out. A larger request fails.
pub const MAX_BLOCK: usize = 1 << 30;

const GUARD_BYTES: usize = 64;

/// Who can reach a block, and by which address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MemoryType {
    /// Only the CPU.
    Host,
    /// Both, by one address, as with pinned memory.
    Pinned,
    /// Both, each by its own address, as with GDRCopy.
    GdrCopy,
    /// Only the GPU. The CPU faults if it follows the address.
    Device,
}

struct Block {
    name: String,
    bytes: View,
    guard: View,
    /// Where the GPU sees it, if it does.
    device: Option<u64>,
    /// Holds the device addresses, where they are not the host's.
    _reservation: Option<Pages>,
    freed: bool,
}

/// One rig's memory. A freed block keeps its addresses until the rig goes, so a
/// late access is a finding and not a crash.
pub struct Memory {
    pub(super) world: World,
    pub(super) os: Arc<FakeOs>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    /// By the address that the ledger knows: the CPU's, unless it has none.
    blocks: BTreeMap<u64, Block>,
    /// What a GPU can reach, by its address.
    device_map: BTreeMap<u64, View>,
    /// The same for the GPU runtime's memory, with the length that is mapped.
    mappings: BTreeMap<u64, (Arc<Physical>, usize)>,
    suballocator: Suballocator,
}

impl Fake for Memory {
    fn attach(rig: &Rig) -> Self {
        Self {
            world: rig.world().clone(),
            os: rig.fake(),
            state: Mutex::default(),
        }
    }

    fn finish(&self) {
        let is_poison = |view: &View| view.read() == vec![POISON; view.len()];
        let state = self.state.lock();
        let mut blocks: Vec<_> = state.blocks.values().collect();
        blocks.sort_by_key(|block| &block.name);
        for block in blocks {
            if !is_poison(&block.guard) {
                let message = format!("{} was written past its end", block.name);
                self.world.ledger().report(Finding::misuse(message));
            }
            if block.freed && !is_poison(&block.bytes) {
                let finding = Finding::new(FindingKind::UseAfterFree, &block.name);
                self.world.ledger().report(finding.detail("was written"));
            }
        }
    }
}

impl Memory {
    /// A zeroed block, entered in the ledger as a `kind`. `None` if it is too large.
    /// The result always has both addresses; use only those that `memory_type` gives access by.
    pub fn allocate(&self, kind: Kind, bytes: usize, memory_type: MemoryType) -> Option<Mapped> {
        if bytes > MAX_BLOCK {
            return None;
        }
        let pages = Pages::map(bytes + GUARD_BYTES)?;
        let host = pages.start();
        let page = self.os.current_page_size();
        let reservation = match memory_type {
            MemoryType::Host | MemoryType::Pinned => None,
            MemoryType::GdrCopy | MemoryType::Device => {
                Some(Pages::reserve(page + bytes + GUARD_BYTES)?)
            }
        };
        let first_page = |pages: &Pages| pages.start().address().next_multiple_of(page as u64);
        let device = reservation.as_ref().map_or(host.address(), first_page);
        let is_on_device = reservation.is_some();
        let address = if memory_type == MemoryType::Device {
            device
        } else {
            host.address()
        };
        let id = kind.id(address);
        self.world.ledger().acquire_range(id, bytes);

        let whole = View::of(pages);
        let block = Block {
            name: self.world.ledger().name(id),
            bytes: whole.part(0, bytes)?,
            guard: whole.part(bytes, GUARD_BYTES)?,
            device: (memory_type != MemoryType::Host).then_some(device),
            _reservation: reservation,
            freed: false,
        };
        block.guard.fill(POISON);
        let mut state = self.state.lock();
        state
            .device_map
            .extend(block.device.map(|device| (device, block.bytes.clone())));
        state.blocks.insert(address, block);
        drop(state);
        if is_on_device {
            self.suballocate(kind, 0, device, bytes);
        }
        Some(Mapped {
            host,
            device: DevicePtr(device),
        })
    }

    /// Frees the block at `address` as a `kind`, and says whether there was one.
    pub fn free(&self, kind: Kind, address: u64) -> bool {
        if !self.world.ledger().release(kind.id(address)) {
            return false;
        }
        let state = &mut *self.state.lock();
        if let Some(block) = state.blocks.get_mut(&address) {
            block.freed = true;
            block.bytes.fill(POISON);
            if let Some(device) = block.device {
                state.device_map.remove(&device);
                state.suballocator.places.remove(&device);
            }
        }
        true
    }

    /// `len` bytes at `start`, if a GPU could reach them all: in one block, or in VMM
    /// mappings that lie side by side and that some device has access to.
    pub fn device_view(&self, start: DevicePtr, len: usize) -> Option<View> {
        self.extent(start.0, len)?.view()
    }

    /// As [`Memory::device_view`], without allocating pages for the bytes yet.
    pub(crate) fn extent(&self, start: u64, len: usize) -> Option<Extent> {
        let state = self.state.lock();
        if let Some((base, block)) = state.device_map.range(..=start).next_back()
            && let Some(view) = block.part((start - base) as usize, len)
        {
            return Some(Extent::Block(view));
        }
        let end = start.checked_add(len as u64)?;
        let (&first, _) = state.mappings.range(..=start).next_back()?;
        let (mut parts, mut at) = (Vec::new(), start);
        for (&base, (physical, bytes)) in state.mappings.range(first..) {
            let stop = end.min(base + *bytes as u64);
            if !(base..=stop).contains(&at) {
                break;
            }
            parts.push((
                physical.clone(),
                (at - base) as usize..(stop - base) as usize,
            ));
            if stop == end {
                return Some(Extent::Mapped(parts));
            }
            at = stop;
        }
        None
    }

    /// Lets GPUs reach the first `bytes` of `physical` at `start`.
    pub(crate) fn expose(&self, start: u64, physical: Arc<Physical>, bytes: usize) {
        self.state.lock().mappings.insert(start, (physical, bytes));
    }

    /// Undoes [`Memory::expose`].
    pub(crate) fn hide(&self, start: u64) {
        let mut state = self.state.lock();
        state.mappings.remove(&start);
        state.suballocator.places.remove(&start);
    }

    /// Lets the new block at `start` share a backing object with others of `device`.
    pub(crate) fn suballocate(&self, kind: Kind, device: i32, start: u64, bytes: usize) {
        if let Some(block) = self.extent(start, bytes) {
            let (page, suballocator) = (
                self.os.current_page_size(),
                &mut self.state.lock().suballocator,
            );
            suballocator.place(device, start, block, page, kind == BUFFER);
        }
    }

    /// The object that a GPU's `address` lies in, and where in it.
    pub(crate) fn backing_at(&self, address: u64) -> Option<(Arc<Backing>, usize)> {
        let block = self.block_at(address);
        let state = self.state.lock();
        let (start, whole) = match block {
            Some((start, _)) => (start, Extent::Block(state.device_map.get(&start)?.clone())),
            None => {
                let (&start, (physical, mapped)) = state.mappings.range(..=address).next_back()?;
                let whole = Extent::Mapped(vec![(physical.clone(), 0..physical.len())]);
                (address - start < *mapped as u64).then_some((start, whole))?
            }
        };
        let len = whole.len().next_multiple_of(self.os.current_page_size());
        let shared = state.suballocator.places.get(&start).cloned();
        let (backing, offset) = shared.unwrap_or_else(|| (Backing::of(whole, len), 0));
        Some((backing, offset + (address - start) as usize))
    }

    /// The start and size of the live block that a GPU has at `address`.
    pub(crate) fn block_at(&self, address: u64) -> Option<(u64, usize)> {
        let state = self.state.lock();
        let (&start, block) = state.device_map.range(..=address).next_back()?;
        (address - start < block.len() as u64).then_some((start, block.len()))
    }

    /// Whether `address` is in a block that has been freed.
    pub(crate) fn is_freed(&self, address: u64) -> bool {
        let state = self.state.lock();
        let block = state.blocks.range(..=address).next_back();
        block
            .is_some_and(|(start, block)| block.freed && address - start < block.bytes.len() as u64)
    }

    /// `len` bytes at `address`, if they are in one block, freed or not.
    pub(super) fn block_view(&self, address: u64, len: usize) -> Option<View> {
        let state = self.state.lock();
        let (start, block) = state.blocks.range(..=address).next_back()?;
        block.bytes.part((address - start) as usize, len)
    }

    pub(super) fn rename(&self, address: u64, name: &str) {
        self.world.ledger().rename(ADDRESS.id(address), name);
        if let Some(block) = self.state.lock().blocks.get_mut(&address) {
            name.clone_into(&mut block.name);
        }
    }
}
