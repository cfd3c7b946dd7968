//! One block that can be suspended.

use std::collections::BTreeSet;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{Handle, HandleType, Location};
use ginproof_seams::os::Fd;

use crate::error::{Result, or_warn};
use crate::held::{Held, Mapping, Reservation, Resource};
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
pub enum State {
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

pub(super) struct Entry {
    pub at: Allocation,
    pub kind: Kind,
    pub role: Role,
    /// Higher for a newer entry.
    pub serial: u64,
    pub state: State,
    /// Still true of a released entry if undoing a failed resume failed too.
    pub mapped: bool,
}

pub(super) enum Role {
    Local(Local),
    Imported(Import),
}

pub(super) struct Local {
    /// Stale while released. Unless we release it in a suspend, the block's owner does.
    pub handle: Handle,
    pub handle_type: HandleType,
    pub peers: BTreeSet<u32>,
    pub fd: Option<Held<Fd>>,
    pub backup: Option<PinnedBlock>,
}

pub(super) struct Import {
    pub origin: Origin,
    pub handle: Option<Held<Handle>>,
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
            Mapping(self.at.address, self.at.bytes).release(process)?;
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
        self.state = State::Active;
        Ok(())
    }

    /// For an entry that nobody will untrack. Memory that is active is its owner's (M5).
    pub fn abandon(&mut self, process: &Allocators) {
        if self.state == State::Released {
            let reservation = Reservation(self.at.address, self.at.bytes);
            or_warn(
                self.unmap(process)
                    .and_then(|()| reservation.release(process)),
            );
        }
    }
}
