//! From the user's address to our own slice (W4, W5).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::DevicePtr;
use parking_lot::Mutex;

/// Where each memory is mapped. It has a lock of its own, which is never held across a
/// call to a seam, so a plugin may use it from inside its register and deregister calls.
#[derive(Clone, Default)]
pub struct Directory(Arc<Mutex<Contents>>);

#[derive(Default)]
struct Contents {
    flat: Range<DevicePtr>,
    /// Each segment's size and its place in our slice, by its start and then its memory's
    /// age. Memories may overlap, but two segments are either the same or apart.
    segments: BTreeMap<(DevicePtr, u64), (usize, DevicePtr)>,
}

/// Keeps one memory in the directory.
pub(super) struct DirectoryEntry {
    directory: Directory,
    keys: Vec<(DevicePtr, u64)>,
}

impl Directory {
    /// Where `address` is in the flat range: itself if it lies there, or else its place in
    /// our slice of the newest memory that holds it.
    pub fn own_address(&self, address: DevicePtr) -> Option<DevicePtr> {
        let contents = self.0.lock();
        if contents.flat.contains(&address) {
            return Some(address);
        }
        let nearest = contents.segments.range(..=(address, u64::MAX)).next_back();
        let (&(start, _), &(bytes, slice)) = nearest?;
        let displacement = (address.0 - start.0) as usize;
        (displacement < bytes).then(|| slice.offset(displacement))
    }

    pub(super) fn set_flat(&self, flat: Range<DevicePtr>) {
        self.0.lock().flat = flat;
    }

    /// Enters segments, each an offset and a size, which lie both at `primary` and at `slice`.
    pub(super) fn enter(
        &self,
        serial: u64,
        primary: DevicePtr,
        slice: DevicePtr,
        segments: impl Iterator<Item = (usize, usize)>,
    ) -> DirectoryEntry {
        let mut contents = self.0.lock();
        let insert = |(offset, bytes)| {
            let key = (primary.offset(offset), serial);
            contents.segments.insert(key, (bytes, slice.offset(offset)));
            key
        };
        DirectoryEntry {
            keys: segments.map(insert).collect(),
            directory: self.clone(),
        }
    }
}

impl Drop for DirectoryEntry {
    fn drop(&mut self) {
        let mut contents = self.directory.0.lock();
        for key in &self.keys {
            contents.segments.remove(key);
        }
    }
}
