//! Telling a manager about memory (M2 to M4). A disabled manager ignores these calls.

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Handle, HandleType, Shareable};

use super::Manager;
use crate::error::{Result, require};
use crate::tracking::Tracking;
use crate::tracking::entry::{Allocation, EntryState, Kind, Origin};
use crate::tracking::state::{ManagerState, Totals, Untracked, address_error};
use crate::{Allocators, Block, Error};

impl Manager {
    /// What to pass to an allocator, to have its block tracked as this `kind`.
    pub fn tracking(&self, kind: Kind) -> Tracking<'_> {
        let state = self.state.as_ref();
        Tracking { state, kind }
    }

    /// Tracks memory that no [`Block`] owns, until [`Manager::untrack`].
    ///
    /// # Safety
    ///
    /// The caller must own the mapping and one reference to `handle`, which a suspend
    /// takes away.
    pub unsafe fn track(
        &self,
        kind: Kind,
        allocation: Allocation,
        handle: Handle,
        handle_type: HandleType,
    ) -> Result<()> {
        let tracked = self.tracking(kind).local(allocation, handle, handle_type);
        tracked.map(drop)
    }

    /// Tracks a mapping of another rank's memory that no [`Block`] owns, and whose handle
    /// the caller has released.
    ///
    /// # Safety
    ///
    /// The caller must own the mapping, which a suspend takes away.
    pub unsafe fn track_import(&self, kind: Kind, at: Allocation, origin: Origin) -> Result<()> {
        self.tracking(kind).imported(at, None, origin).map(drop)
    }

    /// Forgets memory from [`Manager::track`] or [`Manager::track_import`], with its backup
    /// and its descriptor. Persistent memory has no entry, and stays in the totals.
    ///
    /// # Safety
    ///
    /// No [`Block`] may own the memory, for it would not learn what a suspend has done.
    pub unsafe fn untrack(&self, address: DevicePtr) -> Result<Untracked> {
        self.with_state(Ok(Untracked::UNKNOWN), |state| state.untrack(address))
    }

    /// Notes that `peer` has imported our memory at `address`, and will again on resume.
    pub fn mark_exported(&self, address: DevicePtr, peer: u32) -> Result<()> {
        self.with_state(Ok(()), |state| {
            let is_new = state.local(address)?.peers.insert(peer);
            require(
                is_new,
                address_error(address, "is exported to that rank already"),
            )
        })
    }

    /// Exports a block that has an entry, for `peer`, and marks that. A descriptor stays
    /// the manager's, until the next suspend or the block's end.
    pub fn export(&self, block: &Block, peer: u32) -> Result<Shareable, Error> {
        let mut state = self.enabled()?.lock();
        let local = state.local(block.address())?;
        let shareable = match &local.fd {
            Some(fd) => Shareable::Fd(fd.get()),
            None => block.export(local.handle_type)?,
        };
        if let Shareable::Fd(fd) = shareable {
            let own = || self.comm.process.own(fd, Allocators::close_fd);
            local.fd.get_or_insert_with(own);
        }
        local.peers.insert(peer);
        Ok(shareable)
    }

    /// The state of the entry at `address`, if there is one.
    pub fn state(&self, address: DevicePtr) -> Option<EntryState> {
        self.with_state(None, |state| state.entry_state(address))
    }

    /// All that is tracked.
    pub fn totals(&self) -> Totals {
        self.with_state(Totals::default(), |state| state.totals)
    }

    fn with_state<T>(&self, if_disabled: T, action: impl FnOnce(&mut ManagerState) -> T) -> T {
        let state = self.state.as_ref();
        state.map_or(if_disabled, |state| action(&mut state.lock()))
    }
}
