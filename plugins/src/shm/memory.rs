//! A rank's registered memory, which only its own process can touch.

use std::collections::HashMap;
use std::ptr;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Release};

use ginproof_seams::hip::Hip;
use ginproof_seams::rma::{Mr, Place};
use ginproof_seams::{DevicePtr, PointerType, Region};
use parking_lot::Mutex;

use super::copier::Copier;
use super::error::Error;

/// The GPU runtime has no atomic add, so a signal there is read, added to and written
/// under this. It is the process's, because several connections may share a word.
static DEVICE_SIGNALS: Mutex<()> = Mutex::new(());

struct Registration {
    start: u64,
    size: u64,
    /// What copies to and from it, if it is GPU memory.
    gpu: Option<Copier>,
    /// The size of each rank's part.
    sizes: Vec<u64>,
}

enum Location<'a> {
    Host(*mut u8),
    Device(&'a Copier, DevicePtr),
}

#[derive(Default)]
pub struct Memory(HashMap<Mr, Registration>);

impl Memory {
    /// Adds our own part first, because a peer may use it as soon as it has received its size.
    pub fn add(&mut self, mr: Mr, region: Region, gpu: Option<&Arc<dyn Hip>>) -> Result<(), Error> {
        let gpu = match (region.pointer_type(), gpu) {
            (PointerType::HOST, _) => None,
            (PointerType::DEVICE, Some(gpu)) => Some(Copier::new(gpu)?),
            (other, _) => return Err(Error::PointerType(other.0)),
        };
        let registration = Registration {
            start: region.address(),
            size: region.size() as u64,
            gpu,
            sizes: Vec::new(),
        };
        self.0.insert(mr, registration);
        Ok(())
    }

    pub fn set_sizes(&mut self, mr: Mr, sizes: Vec<u64>) {
        self.0
            .entry(mr)
            .and_modify(|registration| registration.sizes = sizes);
    }

    pub fn remove(&mut self, mr: Mr) -> Result<(), Error> {
        self.0
            .remove(&mr)
            .map(drop)
            .ok_or(Error::Unknown("registration"))
    }

    /// Whether `rank` has `size` bytes at `place`.
    pub fn check(&self, rank: u32, place: Place, size: u64) -> Result<(), Error> {
        let limit = self.find(place)?.sizes.get(rank as usize);
        fits(place, size, limit.copied().unwrap_or(0))
    }

    pub fn read(&self, place: Place, into: &mut [u8]) -> Result<(), Error> {
        match self.locate(place, into.len())? {
            // SAFETY: it lies in a registered `Region`, and `into` is elsewhere.
            Location::Host(from) => unsafe { from.copy_to(into.as_mut_ptr(), into.len()) },
            Location::Device(gpu, from) => gpu.download(from, into)?,
        }
        Ok(())
    }

    pub fn write(&self, place: Place, bytes: &[u8]) -> Result<(), Error> {
        match self.locate(place, bytes.len())? {
            // SAFETY: it lies in a registered `Region`, and `bytes` is elsewhere.
            Location::Host(to) => unsafe { to.copy_from(bytes.as_ptr(), bytes.len()) },
            Location::Device(gpu, to) => gpu.upload(to, bytes)?,
        }
        Ok(())
    }

    /// Adds to a signal. Whoever sees that also sees every earlier `write` (R14, R15).
    pub fn signal(&self, place: Place, amount: u64) -> Result<(), Error> {
        match self.locate(place, 8)? {
            Location::Host(word) if word.cast::<u64>().is_aligned() => {
                // SAFETY: it is aligned, and a `Region` may be shared only as atomics.
                unsafe { AtomicU64::from_ptr(word.cast()) }.fetch_add(amount, Release);
                Ok(())
            }
            Location::Host(_) => Err(Error::Misaligned),
            Location::Device(..) => {
                let _only_writer = DEVICE_SIGNALS.lock();
                let mut word = [0; 8];
                self.read(place, &mut word)?;
                let sum = u64::from_le_bytes(word).wrapping_add(amount);
                self.write(place, &sum.to_le_bytes())
            }
        }
    }

    fn find(&self, place: Place) -> Result<&Registration, Error> {
        self.0.get(&place.mr).ok_or(Error::Unknown("registration"))
    }

    fn locate(&self, place: Place, size: usize) -> Result<Location<'_>, Error> {
        let registration = self.find(place)?;
        fits(place, size as u64, registration.size)?;
        let address = registration.start + place.offset;
        Ok(match &registration.gpu {
            Some(gpu) => Location::Device(gpu, DevicePtr(address)),
            None => Location::Host(ptr::with_exposed_provenance_mut(address as usize)),
        })
    }
}

fn fits(Place { offset, .. }: Place, size: u64, limit: u64) -> Result<(), Error> {
    match offset.checked_add(size) {
        Some(end) if end <= limit => Ok(()),
        _ => Err(Error::OutOfRange {
            offset,
            size,
            limit,
        }),
    }
}

// A sender checks its ranges first, so only a corrupt peer asks for these.
#[cfg(test)]
mod tests {
    use super::*;

    /// Memory in which the first 16 bytes of `words` are registered as `Mr(1)`.
    fn registered(words: &[AtomicU64; 4]) -> Memory {
        let (start, mut memory) = (words.as_ptr().expose_provenance(), Memory::default());
        // SAFETY: the words are atomics, and each test keeps them for longer.
        let region = unsafe { Region::new(start as u64, 16, PointerType::HOST) };
        memory.add(Mr(1), region, None).unwrap();
        memory
    }

    #[test]
    fn a_rank_has_no_bytes_until_its_size_is_known() {
        let (words, mr) = (Default::default(), Mr(1));
        let refused = registered(&words).check(0, Place { mr, offset: 0 }, 1);
        assert!(matches!(refused, Err(Error::OutOfRange { limit: 0, .. })));
    }

    #[test]
    fn nothing_is_touched_beyond_the_end_of_a_registration() {
        let (words, mut read) = ([7; 4].map(AtomicU64::new), [0; 8]);
        let (memory, at) = (registered(&words), |offset| Place { mr: Mr(1), offset });
        let (wrote, added) = (memory.write(at(9), &[1; 8]), memory.signal(at(16), 1));
        for refused in [wrote, added, memory.read(at(9), &mut read)] {
            assert!(matches!(refused, Err(Error::OutOfRange { limit: 16, .. })));
        }
        assert_eq!((words.map(AtomicU64::into_inner), read), ([7; 4], [0; 8]));
    }
}
