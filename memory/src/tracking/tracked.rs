//! How an allocator has a block tracked, and how the block's free ends that (M2, A17).

use std::sync::Arc;

use ginproof_seams::hip::{Handle, HandleType};
use parking_lot::Mutex;

use super::entry::{Allocation, EntryState, Import, Kind, Origin, Role};
use super::state::ManagerState;
use crate::error::Result;
use crate::resource::Owned;

/// Asks an allocator to have its block tracked, until the block is freed.
#[derive(Clone, Copy)]
pub struct Tracking<'a> {
    /// `None` if the manager is disabled.
    pub(crate) state: Option<&'a Arc<Mutex<ManagerState>>>,
    pub(crate) kind: Kind,
}

/// What a block needs in order to remove its entry.
pub(crate) struct Tracked {
    state: Option<Arc<Mutex<ManagerState>>>,
    at: Allocation,
    kind: Kind,
    imported: bool,
}

/// What a block still has to free once it is untracked (A17).
pub(crate) enum LeftToFree {
    /// The mapping, and for a local entry its current handle.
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
        handle: Option<Owned<Handle>>,
        origin: Origin,
    ) -> Result<Tracked> {
        self.track(at, Role::Imported(Import { origin, handle }))
    }

    fn track(self, at: Allocation, role: Role) -> Result<Tracked> {
        let (Self { state, kind }, imported) = (self, role.is_imported());
        state.map_or(Ok(()), |state| state.lock().track(at, kind, role))?;
        Ok(Tracked {
            state: state.cloned(),
            at,
            kind,
            imported,
        })
    }
}

impl Tracked {
    pub fn untrack(&self) -> Result<LeftToFree> {
        let Some(mut state) = self.state.as_deref().map(Mutex::lock) else {
            return Ok(LeftToFree::Mapping(None));
        };
        if self.kind == Kind::Persist {
            *state.totals.of(self.kind, self.imported) -= self.at.bytes;
        }
        if state.adopt_if_suspended(self.at.address) {
            return Ok(LeftToFree::Nothing);
        }
        let handle = state.local(self.at.address).map(|local| local.handle);
        Ok(match state.untrack(self.at.address)?.state {
            EntryState::Active => LeftToFree::Mapping(handle.ok()),
            EntryState::Released => LeftToFree::Reservation,
        })
    }
}
