//! The calls that reserve addresses, map memory there and grant access to it.

use std::collections::HashMap;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Access, Feature, Grant, HipError, Location};

use super::names::{MAPPING, MEMORY, RESERVATION};
use super::order::{Touch, Verb};
use super::state::{Mapping, State, access_key};
use super::support::require;
use super::{AddressFree, AddressReserve, FakeHip, MemMap, MemSetAccess, MemUnmap};
use crate::show::name_of;
use crate::storage::unalias;
use crate::{Finding, FindingKind, Show};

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
        if bytes == 0 || !bytes.is_multiple_of(granularity) || alignment.count_ones() > 1 {
            return Err(match self.has(Feature::VmmArgumentChecks) {
                true => HipError::INVALID_VALUE,
                false => HipError::OUT_OF_MEMORY,
            });
        }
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
        let size = state.handles.get(ledger, handle)?.physical.len();
        let granularity = state.devices.get(self.current_device())?.granularity;
        let is_aligned = (start as usize | bytes).is_multiple_of(granularity);
        // HIP reports success whatever becomes of the mapping, so an error alone would hide this.
        if !is_aligned || bytes > size || !state.mappings.is_reserved(start, bytes) {
            let (memory, at) = (handle.show(ledger), name_of(ledger, start));
            return Err(self.misuse(format!("{bytes} bytes of {memory} can't be mapped at {at}")));
        }
        if bytes < size && self.is_cuda() {
            return Err(HipError::NOT_SUPPORTED);
        }
        self.require_unmapped(&state, start, bytes, |name, mapping| {
            Finding::misuse(format!("{name} was mapped over {mapping}"))
        })?;
        state.handles.get(ledger, handle)?.mappings += 1;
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
        let (state, mut grants) = (&mut *self.state.lock(), call.grants.0);
        if !self.has(Feature::VmmArgumentChecks) {
            // This HIP reads only a location's number, which is 0 for the host.
            let to_host = grants.iter_mut().filter(|it| it.location == Location::Host);
            to_host.for_each(|grant| grant.location = Location::Device(0));
        }
        let starts = state.mappings.whole(call.start.0, call.bytes)?;
        require(!grants.is_empty())?;
        for start in &starts {
            let handle = state.mappings.mapped[start].handle;
            let owner = state.handles.properties(handle).location;
            let to_host = |grant: &Grant| access_key(grant.location) == Location::Host;
            if self.is_cuda() && access_key(owner) != Location::Host && grants.iter().any(to_host) {
                return Err(HipError::NOT_SUPPORTED);
            }
            let may_reach = |grant: &Grant| self.may_reach(state, grant.location, owner);
            require(grants.iter().all(may_reach))?;
        }
        starts
            .into_iter()
            .try_for_each(|start| self.grant(state, start, &grants))
    }

    pub(super) fn on_mem_unmap(&self, call: MemUnmap) -> Result<(), HipError> {
        self.wait_as_unmap_does(call.start.0, call.bytes);
        let (mut state, start) = (self.state.lock(), call.start.0);
        if start != 0 && state.mappings.holding(start).is_none() {
            // The ledger tells a second unmap from one of what was never mapped.
            self.ledger().release(MAPPING.id(start));
        }
        for start in state.mappings.whole(start, call.bytes)? {
            let Some(mapping) = state.mappings.mapped.remove(&start) else {
                continue;
            };
            self.require_idle(Touch::of(start, mapping.bytes, Verb::Unmapped));
            if mapping.is_mapped_on_host() {
                // SAFETY: the range is in our arena, and the seam's caller is done with it.
                unsafe { unalias(start, mapping.bytes) };
            }
            self.memory.hide(start);
            self.ledger().release(MAPPING.id(start));
            state.handles.unmapped(mapping.handle);
        }
        Ok(())
    }

    /// HIP unmaps on the null stream, and so waits for no stream that is non-blocking, until
    /// [`Feature::UnmapWaitsForDevices`].
    fn wait_as_unmap_does(&self, start: u64, bytes: usize) {
        let devices: Vec<i32> = {
            let state = self.state.lock();
            let mappings = state.mappings.overlapping(start, bytes);
            mappings.flat_map(|(_, it)| it.devices()).collect()
        };
        match self.has(Feature::UnmapWaitsForDevices) {
            true => devices.into_iter().for_each(|it| self.await_device(it)),
            false => self.await_null_stream(self.current_device()),
        }
    }

    /// If a mapping can't be unmapped, its reservation and its handle are no leak either.
    pub(super) fn unmap_failed(&self, call: MemUnmap) {
        let state = &mut *self.state.lock();
        let starts = state.mappings.whole(call.start.0, call.bytes);
        for start in starts.unwrap_or_default() {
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

    /// Fails if anything is mapped in the range. That is a `finding`, unless its unmap was failed.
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
            (host, _) => self.supports(host),
        }
    }

    fn grant(&self, state: &mut State, start: u64, grants: &[Grant]) -> Result<(), HipError> {
        let mapping = state.mappings.mapped.get_mut(&start);
        let mapping = mapping.ok_or(HipError::INVALID_VALUE)?;
        let allocation = state.handles.get(self.ledger(), mapping.handle)?;
        let physical = allocation.physical.clone();
        let host_could = mapping.is_mapped_on_host();
        for grant in grants {
            mapping
                .access
                .insert(access_key(grant.location), grant.access);
        }
        match (host_could, mapping.is_mapped_on_host()) {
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
        match mapping.has_a_device() {
            false => self.memory.hide(start),
            true => self.memory.expose(start, physical, mapping.bytes),
        }
        Ok(())
    }
}
