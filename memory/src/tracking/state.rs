//! The entries of one manager, and their totals (M2 to M5).

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ginproof_seams::DevicePtr;

use super::entry::{Allocation, Entry, EntryState, Kind, Local, Role};
use crate::error::{Result, require};
use crate::heap::Boxed;
use crate::{Allocators, Error};

/// Bytes of each [`Kind`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ByKind {
    /// Of [`Kind::Persist`].
    pub persist: usize,
    /// Of [`Kind::Scratch`].
    pub scratch: usize,
    /// Of [`Kind::Offload`].
    pub offload: usize,
}

/// All that a manager tracks, suspended or not.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Totals {
    /// Our own memory.
    pub local: ByKind,
    /// The memory of other ranks.
    pub imported: ByKind,
    /// The pinned memory that holds offloaded contents.
    pub backups: usize,
}

impl Totals {
    pub(crate) fn of(&mut self, kind: Kind, imported: bool) -> &mut usize {
        let side = if imported {
            &mut self.imported
        } else {
            &mut self.local
        };
        match kind {
            Kind::Persist => &mut side.persist,
            Kind::Scratch => &mut side.scratch,
            Kind::Offload => &mut side.offload,
        }
    }
}

/// What a manager knew about an address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Untracked {
    /// Its kind; persistent if it had no entry.
    pub kind: Kind,
    /// If it was released, only its addresses are left to free.
    pub state: EntryState,
    /// Its size; 0 if it had no entry.
    pub bytes: usize,
}

impl Untracked {
    pub(crate) const UNKNOWN: Self = Self {
        kind: Kind::Persist,
        state: EntryState::Active,
        bytes: 0,
    };
}

pub(crate) struct ManagerState {
    pub process: Allocators,
    pub entries: BTreeMap<DevicePtr, Boxed<Entry>>,
    /// Entries whose blocks were freed during a suspend. They are not resumed.
    orphans: Vec<Boxed<Entry>>,
    serials: std::ops::RangeFrom<u64>,
    pub totals: Totals,
    pub suspended: bool,
}

impl ManagerState {
    pub fn new(process: &Allocators) -> Self {
        Self {
            process: process.clone(),
            entries: BTreeMap::new(),
            orphans: Vec::new(),
            serials: 0.., // ginproof: skip only their order matters
            totals: Totals::default(),
            suspended: false,
        }
    }

    pub fn track(&mut self, at: Allocation, kind: Kind, role: Role) -> Result<()> {
        let refusal = |problem| address_error(at.address, problem);
        require(at.address != DevicePtr::NULL, refusal("is null"))?;
        let is_new = !self.entries.contains_key(&at.address);
        require(is_new, refusal("is tracked already"))?;
        let imported = role.is_imported();
        if kind != Kind::Persist {
            let entry = self.process.boxed(Entry {
                at,
                kind,
                role,
                serial: self.serials.next().unwrap_or_default(),
                state: EntryState::Active,
                mapped: true,
            })?;
            self.entries.insert(at.address, entry);
        }
        *self.totals.of(kind, imported) += at.bytes;
        Ok(())
    }

    pub fn untrack(&mut self, address: DevicePtr) -> Result<Untracked> {
        let Some(entry) = self.entries.get_mut(&address) else {
            return Ok(Untracked::UNKNOWN);
        };
        if entry.state == EntryState::Released {
            entry.unmap(&self.process)?;
        }
        let untracked = Untracked {
            kind: entry.kind,
            state: entry.state,
            bytes: entry.at.bytes,
        };
        self.remove(address);
        Ok(untracked)
    }

    /// Takes over a block that is freed while it is suspended, and says whether it was (A17).
    pub fn adopt_if_suspended(&mut self, address: DevicePtr) -> bool {
        let adopts = self.suspended && self.entry_state(address) == Some(EntryState::Released);
        if adopts {
            let orphan = self.remove(address);
            self.orphans.extend(orphan);
        }
        adopts
    }

    pub fn abandon_orphans(&mut self) {
        for mut orphan in self.orphans.drain(..) {
            orphan.abandon(&self.process);
        }
    }

    pub fn entry_state(&self, address: DevicePtr) -> Option<EntryState> {
        self.entries.get(&address).map(|entry| entry.state)
    }

    pub fn local(&mut self, address: DevicePtr) -> Result<&mut Local> {
        let entry = self.entries.get_mut(&address);
        let entry = entry.ok_or(address_error(address, "has no entry"))?;
        let local = entry.role.as_local();
        local.ok_or(address_error(address, "is imported"))
    }

    /// The entries in this `state`, local or `imported`, newest first.
    pub fn newest_first(&mut self, state: EntryState, imported: bool) -> Vec<&mut Entry> {
        let all = self.entries.values_mut().map(|entry| &mut **entry);
        let mut found: Vec<_> = all
            .filter(|entry| entry.state == state && entry.role.is_imported() == imported)
            .collect();
        found.sort_unstable_by_key(|entry| Reverse(entry.serial));
        found
    }

    /// A suspend or a resume may stop part way, so the total is counted afresh after each.
    pub fn recount_backups(&mut self) {
        let entries = self.entries.values();
        self.totals.backups = entries.map(|entry| entry.backup_bytes()).sum();
    }

    fn remove(&mut self, address: DevicePtr) -> Option<Boxed<Entry>> {
        let entry = self.entries.remove(&address)?;
        *self.totals.of(entry.kind, entry.role.is_imported()) -= entry.at.bytes;
        self.totals.backups -= entry.backup_bytes();
        Some(entry)
    }
}

pub(crate) fn address_error(address: DevicePtr, problem: &'static str) -> Error {
    Error::Address { address, problem }
}

impl Drop for ManagerState {
    fn drop(&mut self) {
        self.orphans
            .extend(std::mem::take(&mut self.entries).into_values());
        self.abandon_orphans();
    }
}
