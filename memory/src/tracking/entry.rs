//! One block that can be suspended.

use std::collections::BTreeSet;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Handle, HandleType, Location};
use ginproof_seams::os::Fd;

use crate::error::{Result, or_warn};
use crate::resource::Owned;
use crate::{Allocators, PinnedBlock};

/// What a suspend does to a block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// Nothing. Only its size is counted.
    Persist,
    /// Gives its memory back, and loses the contents.
    Scratch,
    /// Gives its memory back, and keeps the contents in pinned host memory.
    Offload,
}

/// Whether a block has its memory.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum EntryState {
    /// It does.
    Active,
    /// It has only its addresses.
    Released,
}

/// One mapping, which fills its reservation.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Allocation {
    /// Its first byte.
    pub address: DevicePtr,
    /// Its size, as rounded up.
    pub bytes: usize,
    /// The GPU that it is mapped for.
    pub device: i32,
}

/// Whose memory an import is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Origin {
    /// The owner.
    pub rank: u32,
    /// The owner's address for it.
    pub address: DevicePtr,
}

pub(crate) struct Entry {
    pub at: Allocation,
    pub kind: Kind,
    pub role: Role,
    /// Higher for a newer entry.
    pub serial: u64,
    pub state: EntryState,
    /// A released entry stays mapped if a resume failed and could not be rolled back.
    pub mapped: bool,
}

pub(crate) enum Role {
    Local(Local),
    Imported(Import),
}

pub(crate) struct Local {
    /// This is stale while the entry is released. A suspend or the block's owner releases it.
    pub handle: Handle,
    pub handle_type: HandleType,
    pub peers: BTreeSet<u32>,
    pub fd: Option<Owned<Fd>>,
    pub backup: Option<PinnedBlock>,
}

pub(crate) struct Import {
    pub origin: Origin,
    pub handle: Option<Owned<Handle>>,
}

impl Role {
    pub fn local(handle: Handle, handle_type: HandleType) -> Self {
        Self::Local(Local {
            handle,
            handle_type,
            peers: BTreeSet::new(),
            fd: None,
            backup: None,
        })
    }

    pub fn is_imported(&self) -> bool {
        matches!(self, Self::Imported(_))
    }

    pub fn as_local(&mut self) -> Option<&mut Local> {
        match self {
            Self::Local(local) => Some(local),
            Self::Imported(_) => None,
        }
    }
}

impl Entry {
    pub fn backup_bytes(&self) -> usize {
        let has_backup = matches!(
            self.role,
            Role::Local(Local {
                backup: Some(_),
                ..
            })
        );
        if has_backup { self.at.bytes } else { 0 }
    }

    pub fn unmap(&mut self, process: &Allocators) -> Result<()> {
        if self.mapped {
            process.unmap((self.at.address, self.at.bytes))?;
            self.mapped = false;
        }
        Ok(())
    }

    /// Puts `handle` at the old address, and runs `fill`. A failure undoes that (B14).
    pub fn remap(
        &mut self,
        process: &Allocators,
        handle: Handle,
        fill: impl FnOnce(&Self) -> Result<()>,
    ) -> Result<()> {
        let Allocation {
            address,
            bytes,
            device,
        } = self.at;
        self.unmap(process)?;
        process.map(address, bytes, handle)?;
        self.mapped = true;
        let granted = process.grant(address, bytes, Location::Device(device));
        granted.and_then(|()| fill(self)).inspect_err(|_| {
            or_warn(self.unmap(process));
        })?;
        self.state = EntryState::Active;
        Ok(())
    }

    /// Frees the addresses of a released entry that nobody will untrack. Active memory is left
    /// to its owner (M5).
    pub fn abandon(&mut self, process: &Allocators) {
        if self.state == EntryState::Released {
            let extent = (self.at.address, self.at.bytes);
            let unmapped = self.unmap(process);
            or_warn(unmapped.and_then(|()| process.free_addresses(extent)));
        }
    }
}
