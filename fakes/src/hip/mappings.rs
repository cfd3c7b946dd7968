//! VMM's addresses: reservations, the mappings in them, and who has access.

use std::collections::{BTreeMap, HashMap};

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Access, Grant, Handle, HipError, Location};

use super::names::{MAPPING, MEMORY, RESERVATION};
use super::{AddressFree, AddressReserve, FakeHip, MemMap, MemSetAccess, MemUnmap, State, require};
use crate::memory::{name_of, unalias};
use crate::{Finding, FindingKind};

pub(super) struct Mapping {
    pub bytes: usize,
    pub handle: Handle,
    /// Every host location is kept as [`Location::Host`].
    access: HashMap<Location, Access>,
    /// Whether unmapping it failed through no fault of the code under test.
    stuck: bool,
}

impl Mapping {
    fn device_access(&self) -> Access {
        let devices = self
            .access
            .iter()
            .filter(|(who, _)| **who != Location::Host);
        devices
            .map(|(_, &access)| access)
            .max()
            .unwrap_or(Access::None)
    }

    fn access_of(&self, location: Location) -> Access {
        self.access
            .get(&key(location))
            .copied()
            .unwrap_or(Access::None)
    }
}

fn key(location: Location) -> Location {
    match location {
        Location::HostNuma(_) => Location::Host,
        other => other,
    }
}

#[derive(Default)]
pub(super) struct Mappings {
    reserved: BTreeMap<u64, usize>,
    mapped: BTreeMap<u64, Mapping>,
}

impl Mappings {
    pub fn holding(&self, address: u64) -> Option<(u64, &Mapping)> {
        self.overlapping(address, 1).next()
    }

    /// Whether each mapping in the range gives some device this much access.
    pub fn allow(&self, start: u64, bytes: usize, access: Access) -> bool {
        let mut mappings = self.overlapping(start, bytes);
        mappings.all(|(_, mapping)| mapping.device_access() >= access)
    }

    /// The last one first.
    fn overlapping(&self, start: u64, bytes: usize) -> impl Iterator<Item = (u64, &Mapping)> {
        let before_end = self
            .mapped
            .range(..start.saturating_add(bytes as u64))
            .rev();
        before_end
            .map(|(&base, mapping)| (base, mapping))
            .take_while(move |(base, mapping)| base + mapping.bytes as u64 > start)
    }

    /// The starts of the mappings that make up exactly this range.
    fn whole(&self, start: u64, bytes: usize) -> Result<Vec<u64>, HipError> {
        let (mut starts, mut covered) = (Vec::new(), 0);
        while covered < bytes {
            let at = start + covered as u64;
            covered += self.mapped.get(&at).ok_or(HipError::INVALID_VALUE)?.bytes;
            starts.push(at);
        }
        require(bytes > 0 && covered == bytes).map(|()| starts)
    }

    fn is_reserved(&self, start: u64, bytes: usize) -> bool {
        let reservation = self.reserved.range(..=start).next_back();
        reservation
            .is_some_and(|(base, &size)| (start - base).saturating_add(bytes as u64) <= size as u64)
    }
}

impl FakeHip {
    /// What `location` may do at `address`; `None` if nothing is mapped there.
    pub fn access(&self, address: DevicePtr, location: Location) -> Option<Access> {
        let state = self.state.lock();
        Some(state.mappings.holding(address.0)?.1.access_of(location))
    }

    /// Calls the memory at `start` by `name`, and its mapping and handle too, if it has them.
    pub fn rename(&self, start: DevicePtr, name: &str) {
        self.ledger().rename(RESERVATION.id(start.0), name);
        if let Some(mapping) = self.state.lock().mappings.mapped.get(&start.0) {
            self.ledger().rename(MAPPING.id(start.0), name);
            self.ledger().rename(MEMORY.id(mapping.handle.0), name);
        }
    }

    pub(super) fn on_address_reserve(&self, call: AddressReserve) -> Result<DevicePtr, HipError> {
        let AddressReserve { bytes, alignment } = call;
        let mut state = self.state.lock();
        let granularity = state.devices.get(self.current_device())?.granularity;
        require(bytes > 0 && bytes.is_multiple_of(granularity))?;
        require(alignment == 0 || alignment.is_power_of_two())?;
        let start = state.arena.take(bytes, alignment.max(granularity));
        let start = start.ok_or(HipError::OUT_OF_MEMORY)?;
        state.mappings.reserved.insert(start, bytes);
        self.ledger().acquire_range(RESERVATION.id(start), bytes);
        Ok(DevicePtr(start))
    }

    pub(super) fn on_address_free(&self, call: AddressFree) -> Result<(), HipError> {
        let (start, bytes) = (call.start.0, call.bytes);
        let mut state = self.state.lock();
        require(start != 0)?;
        let Some(&reserved) = state.mappings.reserved.get(&start) else {
            return Err(self.bad_release(RESERVATION, start));
        };
        if bytes != reserved {
            let name = name_of(self.ledger(), start);
            return Err(self.misuse(format!(
                "{name} has {reserved} bytes, and was freed as {bytes}"
            )));
        }
        self.require_unmapped(&state, start, bytes, |name, mapping| {
            Finding::new(FindingKind::FreedInUse, name)
                .detail(format!("was still used by {mapping}"))
        })?;
        state.mappings.reserved.remove(&start);
        state.arena.give_back(start);
        self.ledger().release(RESERVATION.id(start));
        Ok(())
    }

    pub(super) fn on_mem_map(&self, call: MemMap) -> Result<(), HipError> {
        let (start, bytes, handle) = (call.start.0, call.bytes, call.handle);
        let (mut state, ledger) = (self.state.lock(), self.ledger());
        require(start != 0 && bytes > 0)?;
        let size = state.handles.given(ledger, handle)?.physical.len();
        let granularity = state.devices.get(self.current_device())?.granularity;
        let is_aligned = (start as usize | bytes).is_multiple_of(granularity);
        // HIP reports success whatever becomes of the mapping, so an error alone would hide this.
        if !is_aligned || bytes > size || !state.mappings.is_reserved(start, bytes) {
            let (memory, at) = (crate::Show::show(&handle, ledger), name_of(ledger, start));
            return Err(self.misuse(format!("{bytes} bytes of {memory} can't be mapped at {at}")));
        }
        if bytes < size && self.is_cuda() {
            return Err(HipError::NOT_SUPPORTED);
        }
        self.require_unmapped(&state, start, bytes, |name, mapping| {
            Finding::misuse(format!("{name} was mapped over {mapping}"))
        })?;
        state.handles.given(ledger, handle)?.mappings += 1;
        let mapping = Mapping {
            bytes,
            handle,
            access: HashMap::new(),
            stuck: false,
        };
        state.mappings.mapped.insert(start, mapping);
        ledger.acquire_range(MAPPING.id(start), bytes);
        ledger.depend(MAPPING.id(start), RESERVATION.id(start));
        Ok(())
    }

    pub(super) fn on_mem_set_access(&self, call: MemSetAccess) -> Result<(), HipError> {
        let (state, grants) = (&mut *self.state.lock(), call.grants.0);
        let starts = state.mappings.whole(call.start.0, call.bytes)?;
        require(!grants.is_empty())?;
        for start in &starts {
            let owner = state
                .handles
                .properties(state.mappings.mapped[start].handle)
                .location;
            let to_host = |grant: &Grant| key(grant.location) == Location::Host;
            if self.is_cuda() && key(owner) != Location::Host && grants.iter().any(to_host) {
                return Err(HipError::NOT_SUPPORTED);
            }
            require(
                grants
                    .iter()
                    .all(|grant| self.may_reach(state, grant.location, owner)),
            )?;
        }
        starts
            .into_iter()
            .try_for_each(|start| self.grant(state, start, &grants))
    }

    pub(super) fn on_mem_unmap(&self, call: MemUnmap) -> Result<(), HipError> {
        let (mut state, start) = (self.state.lock(), call.start.0);
        if start != 0 && state.mappings.holding(start).is_none() {
            // The ledger tells a second unmap from one of what was never mapped.
            self.ledger().release(MAPPING.id(start));
        }
        for start in state.mappings.whole(start, call.bytes)? {
            let Some(mapping) = state.mappings.mapped.remove(&start) else {
                continue;
            };
            if mapping.access_of(Location::Host) != Access::None {
                // SAFETY: the range is in our arena, and the seam's caller is done with it.
                unsafe { unalias(start, mapping.bytes) };
            }
            self.memory.hide(start);
            self.ledger().release(MAPPING.id(start));
            state.handles.unmapped(mapping.handle);
        }
        Ok(())
    }

    pub(super) fn reservation_stuck(&self, call: AddressFree) {
        self.ledger().excuse(RESERVATION.id(call.start.0));
    }

    /// The owner of a mapping that won't go may keep its addresses and its handle.
    pub(super) fn mapping_stuck(&self, call: MemUnmap) {
        let state = &mut *self.state.lock();
        for start in state
            .mappings
            .whole(call.start.0, call.bytes)
            .unwrap_or_default()
        {
            let Some(mapping) = state.mappings.mapped.get_mut(&start) else {
                continue;
            };
            mapping.stuck = true;
            self.ledger().excuse(MAPPING.id(start));
            if let Some(&oldest) = state.handles.references(mapping.handle).first() {
                self.ledger().excuse(oldest);
            }
        }
    }

    /// Fails if anything is mapped in the range. That is a `finding`, unless it is stuck.
    fn require_unmapped(
        &self,
        state: &State,
        start: u64,
        bytes: usize,
        finding: impl FnOnce(String, String) -> Finding,
    ) -> Result<(), HipError> {
        let mappings = || state.mappings.overlapping(start, bytes);
        if let Some((at, _)) = mappings().find(|(_, mapping)| !mapping.stuck) {
            let ledger = self.ledger();
            ledger.report(finding(name_of(ledger, start), ledger.name(MAPPING.id(at))));
        }
        require(mappings().next().is_none())
    }

    fn may_reach(&self, state: &State, who: Location, owner: Location) -> bool {
        match (who, owner) {
            (Location::Device(who), Location::Device(owner)) => {
                let device = state.devices.get(who);
                device.is_ok_and(|device| !device.unreachable_peers.contains(&owner))
            }
            (Location::Device(who), _) => state.devices.get(who).is_ok(),
            (_, Location::Device(_)) => false,
            (host, _) => self.knows(host),
        }
    }

    fn grant(&self, state: &mut State, start: u64, grants: &[Grant]) -> Result<(), HipError> {
        let mapping = state
            .mappings
            .mapped
            .get_mut(&start)
            .ok_or(HipError::INVALID_VALUE)?;
        let physical = state
            .handles
            .given(self.ledger(), mapping.handle)?
            .physical
            .clone();
        let host_could = mapping.access_of(Location::Host) != Access::None;
        mapping.access.extend(
            grants
                .iter()
                .map(|grant| (key(grant.location), grant.access)),
        );
        match (
            host_could,
            mapping.access_of(Location::Host) != Access::None,
        ) {
            (false, true) => {
                let pages = physical
                    .shared()
                    .and_then(|pages| pages.part(0, mapping.bytes));
                // SAFETY: the range is in our arena, and the CPU could not use it before.
                let aliased = pages.and_then(|pages| unsafe { pages.alias_at(start) });
                aliased.ok_or(HipError::OUT_OF_MEMORY)?;
            }
            // SAFETY: the range is in our arena. A later access faults, as it really would.
            (true, false) => unsafe { unalias(start, mapping.bytes) },
            _ => {}
        }
        match mapping.device_access() {
            Access::None => self.memory.hide(start),
            _ => self.memory.expose(start, physical, mapping.bytes),
        }
        Ok(())
    }
}
