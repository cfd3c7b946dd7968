//! From the user's address to our own slice (W4, W5).

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use ginproof_seams::DevicePtr;
use parking_lot::Mutex;

/// The memories that are linked. It has a lock of its own, which is never held across a
/// call to a seam, so a plugin may use it from inside its register and deregister calls.
#[derive(Clone, Default)]
pub struct Directory(Arc<Mutex<Linked>>);

#[derive(Default)]
struct Linked {
    flat: Range<DevicePtr>,
    /// Each segment's size and its place in our slice, by its start and then its memory's
    /// age. Memories may overlap, but two segments are either the same or apart.
    segments: BTreeMap<(DevicePtr, u64), (usize, DevicePtr)>,
}

/// Keeps one memory in the directory.
pub(super) struct Link {
    directory: Directory,
    keys: Vec<(DevicePtr, u64)>,
}

impl Directory {
    /// Where `address` is in the flat range: itself if it lies there, or else its place in
    /// our slice of the newest memory that holds it.
    pub fn own_address(&self, address: DevicePtr) -> Option<DevicePtr> {
        let linked = self.0.lock();
        if linked.flat.contains(&address) {
            return Some(address);
        }
        let nearest = linked.segments.range(..=(address, u64::MAX)).next_back();
        let (&(start, _), &(bytes, slice)) = nearest?;
        let displacement = (address.0 - start.0) as usize;
        (displacement < bytes).then(|| slice.offset(displacement))
    }

    pub(super) fn set_flat(&self, flat: Range<DevicePtr>) {
        self.0.lock().flat = flat;
    }

    /// Links segments, each an offset and a size, which lie both at `primary` and at `slice`.
    pub(super) fn link(
        &self,
        serial: u64,
        primary: DevicePtr,
        slice: DevicePtr,
        segments: impl Iterator<Item = (usize, usize)>,
    ) -> Link {
        let mut linked = self.0.lock();
        let enter = |(offset, bytes)| {
            let key = (primary.offset(offset), serial);
            linked.segments.insert(key, (bytes, slice.offset(offset)));
            key
        };
        Link {
            keys: segments.map(enter).collect(),
            directory: self.clone(),
        }
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        let mut linked = self.directory.0.lock();
        for key in &self.keys {
            linked.segments.remove(key);
        }
    }
}
