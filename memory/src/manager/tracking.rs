//! Telling a manager about memory (M2 to M4). A disabled manager hears none of it.

use std::sync::Arc;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Handle, HandleType, Shareable};
use parking_lot::Mutex;

use super::Manager;
use super::books::{Books, Totals, Untracked, address_error};
use super::entry::{Allocation, Import, Kind, Origin, Role, State};
use crate::error::{Result, require};
use crate::held::Held;
use crate::{Block, Error};

/// Asks an allocator to have its block tracked, until the block is freed.
#[derive(Clone, Copy)]
pub struct Tracking<'a> {
    manager: &'a Manager,
    kind: Kind,
}

/// A block's side of its entry.
pub(crate) struct Tracked {
    books: Option<Arc<Mutex<Books>>>,
    at: Allocation,
    kind: Kind,
    imported: bool,
}

/// What a block still has to free once it is untracked (A17).
pub(crate) enum Left {
    /// With the handle that a local entry has now.
    Mapping(Option<Handle>),
    Reservation,
    Nothing,
}

impl Tracking<'_> {
    pub(crate) fn local(self, at: Allocation, handle: Handle, of: HandleType) -> Result<Tracked> {
        self.track(at, Role::local(handle, of))
    }

    pub(crate) fn imported(
        self,
        at: Allocation,
        handle: Option<Held<Handle>>,
        origin: Origin,
    ) -> Result<Tracked> {
        self.track(at, Role::Imported(Import { origin, handle }))
    }

    fn track(self, at: Allocation, role: Role) -> Result<Tracked> {
        let (Self { manager, kind }, imported) = (self, role.is_imported());
        manager.with_books(Ok(()), |books| books.track(at, kind, role))?;
        Ok(Tracked {
            books: manager.books.clone(),
            at,
            kind,
            imported,
        })
    }
}

impl Tracked {
    pub fn untrack(&self) -> Result<Left> {
        let Some(mut books) = self.books.as_deref().map(Mutex::lock) else {
            return Ok(Left::Mapping(None));
        };
        if self.kind == Kind::Persist {
            *books.totals.of(self.kind, self.imported) -= self.at.bytes;
        }
        if books.adopt_if_suspended(self.at.address) {
            return Ok(Left::Nothing);
        }
        let handle = books.local(self.at.address).map(|local| local.handle);
        Ok(match books.untrack(self.at.address)?.state {
            State::Active => Left::Mapping(handle.ok()),
            State::Released => Left::Reservation,
        })
    }
}

impl Manager {
    /// For an allocator: track the block as this `kind`.
    pub fn tracking(&self, kind: Kind) -> Tracking<'_> {
        let manager = self;
        Tracking { manager, kind }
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
        self.with_books(Ok(Untracked::UNKNOWN), |books| books.untrack(address))
    }

    /// Notes that `peer` has imported our memory at `address`, and will again on resume.
    pub fn mark_exported(&self, address: DevicePtr, peer: u32) -> Result<()> {
        self.with_books(Ok(()), |books| {
            let is_new = books.local(address)?.peers.insert(peer);
            require(
                is_new,
                address_error(address, "is exported to that rank already"),
            )
        })
    }

    /// Exports a block that has an entry, for `peer`, and marks that. A descriptor stays
    /// the manager's, until the next suspend or the block's end.
    pub fn export(&self, block: &Block, peer: u32) -> Result<Shareable, Error> {
        let mut books = self.enabled()?.lock();
        let local = books.local(block.address())?;
        let shareable = match &local.fd {
            Some(fd) => Shareable::Fd(fd.get()),
            None => block.export(local.handle_type)?,
        };
        if let Shareable::Fd(fd) = shareable {
            local.fd.get_or_insert_with(|| self.comm.process.hold(fd));
        }
        local.peers.insert(peer);
        Ok(shareable)
    }

    /// The state of the entry at `address`, if there is one.
    pub fn state(&self, address: DevicePtr) -> Option<State> {
        self.with_books(None, |books| books.state(address))
    }

    /// All that is tracked.
    pub fn totals(&self) -> Totals {
        self.with_books(Totals::default(), |books| books.totals)
    }

    fn with_books<T>(&self, if_disabled: T, action: impl FnOnce(&mut Books) -> T) -> T {
        let books = self.books.as_ref();
        books.map_or(if_disabled, |books| action(&mut books.lock()))
    }
}
