//! VMM's addresses: reservations, the mappings in them, and who has access.

use std::collections::{BTreeMap, HashMap};

use ginproof_seams::hip::{Access, Handle, HipError, Location};

use crate::hip::support::require;

pub(crate) struct Mapping {
    pub bytes: usize,
    pub handle: Handle,
    /// Every host location is kept as [`Location::Host`].
    pub access: HashMap<Location, Access>,
    /// Whether unmapping it failed through no fault of the code under test.
    pub stuck: bool,
}

impl Mapping {
    /// The devices that have any access to it.
    pub fn devices(&self) -> impl Iterator<Item = i32> {
        self.access.iter().filter_map(|(who, &access)| match who {
            Location::Device(device) if access != Access::None => Some(*device),
            _ => None,
        })
    }

    pub fn has_a_device(&self) -> bool {
        self.devices().next().is_some()
    }

    pub fn is_mapped_on_host(&self) -> bool {
        self.access_of(Location::Host) != Access::None
    }

    pub fn access_of(&self, location: Location) -> Access {
        self.access
            .get(&access_key(location))
            .copied()
            .unwrap_or(Access::None)
    }
}

/// Access is the same for all host locations.
pub(crate) fn access_key(location: Location) -> Location {
    match location {
        Location::HostNuma(_) => Location::Host,
        other => other,
    }
}

#[derive(Default)]
pub(crate) struct Mappings {
    pub reserved: BTreeMap<u64, usize>,
    pub mapped: BTreeMap<u64, Mapping>,
}

impl Mappings {
    pub fn holding(&self, address: u64) -> Option<(u64, &Mapping)> {
        self.overlapping(address, 1).next()
    }

    /// Whether each mapping in the range gives `device` this much access.
    pub fn allow(&self, device: i32, start: u64, bytes: usize, access: Access) -> bool {
        let mut mappings = self.overlapping(start, bytes);
        mappings.all(|(_, mapping)| mapping.access_of(Location::Device(device)) >= access)
    }

    /// The mappings that overlap the range, last first.
    pub fn overlapping(&self, start: u64, bytes: usize) -> impl Iterator<Item = (u64, &Mapping)> {
        let before_end = self
            .mapped
            .range(..start.saturating_add(bytes as u64))
            .rev();
        before_end
            .map(|(&base, mapping)| (base, mapping))
            .take_while(move |(base, mapping)| base + mapping.bytes as u64 > start)
    }

    /// The starts of the mappings that make up exactly this range.
    pub fn whole(&self, start: u64, bytes: usize) -> Result<Vec<u64>, HipError> {
        let (mut starts, mut covered) = (Vec::new(), 0);
        while covered < bytes {
            let at = start + covered as u64;
            covered += self.mapped.get(&at).ok_or(HipError::INVALID_VALUE)?.bytes;
            starts.push(at);
        }
        require(bytes > 0 && covered == bytes).map(|()| starts)
    }

    pub fn is_reserved(&self, start: u64, bytes: usize) -> bool {
        let reservation = self.reserved.range(..=start).next_back();
        reservation
            .is_some_and(|(base, &size)| (start - base).saturating_add(bytes as u64) <= size as u64)
    }
}
