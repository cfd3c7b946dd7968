//! Getting memory again, at the old addresses (M11 to M17).

use std::collections::HashMap;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{CopyKind, Location};

use super::suspend::IDLE_TAG;
use crate::error::{Attempt, Result, or_warn};
use crate::export::ExportDescriptor;
use crate::tracking::entry::{Allocation, Entry, EntryState, Local, Origin, Role};
use crate::tracking::state::ManagerState;
use crate::{Communicator, Error, HeapBlock, PinnedBlock};

const EXPORTS_TAG: u32 = 0xFEED;
const RESUMED_TAG: u32 = 0xCAFE;

/// What the other ranks export, by owner, address and size.
type Exports = HashMap<(u32, DevicePtr, usize), ExportDescriptor>;

impl ManagerState {
    pub(super) fn resume(&mut self, comm: &Communicator, ready: Result<()>) -> Result<()> {
        let restored = ready.and_then(|()| self.restore_locals(comm));
        self.recount_backups();
        let own = comm.agree(restored.and_then(|()| self.own_exports(comm)))?;
        comm.barrier(comm.world(), IDLE_TAG)?;
        let exports = exchange(comm, &own)?;
        let mut imported = Ok(());
        for entry in self.newest_first(EntryState::Released, true) {
            imported = imported.and(entry.restore(comm, &exports));
        }
        // A rank that counted as resumed would refuse to join the others' next try.
        let votes = comm.gather(comm.world(), &[imported.is_ok().into()])?;
        let imported = imported.and(Communicator::check_votes(&votes));
        self.suspended = imported.is_err();
        imported.and(comm.barrier(comm.world(), RESUMED_TAG))
    }

    fn restore_locals(&mut self, comm: &Communicator) -> Result<()> {
        self.abandon_orphans();
        let mut entries = self.newest_first(EntryState::Released, false).into_iter();
        entries.try_for_each(|entry| entry.restore(comm, &Exports::new()))
    }

    fn own_exports(&mut self, comm: &Communicator) -> Result<HeapBlock> {
        let mut encoded = Vec::new();
        for Entry { at, role, .. } in self.newest_first(EntryState::Active, false) {
            if let Some(local) = role.as_local().filter(|local| !local.peers.is_empty()) {
                let (range, location) = ((at.address, at.bytes), Location::Device(at.device));
                let export = comm.export(range, local.handle, location, local.handle_type)?;
                encoded.extend(export.encode());
            }
        }
        let mut message = comm.process.heap(encoded.len())?;
        message.copy_from_slice(&encoded);
        Ok(message)
    }
}

/// Sends our exports to every other rank, and receives theirs.
fn exchange(comm: &Communicator, own: &[u8]) -> Result<Exports> {
    let mut exports = Exports::new();
    let Some(bootstrap) = &comm.bootstrap else {
        return Ok(exports);
    };
    let counts = comm.gather_words(
        comm.world(),
        &[(own.len() / ExportDescriptor::BYTES) as u64],
    )?;
    let others = || comm.world().filter(|&rank| rank != comm.rank);
    for rank in others().filter(|_| !own.is_empty()) {
        let sent = bootstrap.send(rank, EXPORTS_TAG, own);
        sent.trying_to("send our exports")?;
    }
    for rank in others() {
        let count = counts[rank as usize][0] as usize;
        if count != 0 {
            let message = bootstrap.receive(rank, EXPORTS_TAG, count * ExportDescriptor::BYTES);
            let message = message.trying_to("receive a rank's exports")?;
            let keyed =
                |export: ExportDescriptor| ((export.rank, export.address, export.bytes), export);
            exports.extend(ExportDescriptor::decode_all(&message).map(keyed));
        }
    }
    Ok(exports)
}

impl Entry {
    fn restore(&mut self, comm: &Communicator, exports: &Exports) -> Result<()> {
        let (process, at) = (&comm.process, self.at);
        let handle = match &self.role {
            Role::Local(local) => {
                let properties = process.device_memory(at.device, local.handle_type);
                process.create(at.bytes, properties)?
            }
            Role::Imported(import) => {
                let Origin { rank, address } = import.origin;
                let export = exports.get(&(rank, address, at.bytes));
                comm.import(export.ok_or(Error::NoExport { rank, address })?)?
            }
        };
        self.remap(process, handle.get(), |entry| match &entry.role {
            Role::Local(local) => local.refill(comm, at),
            Role::Imported(_) => Ok(()),
        })?;
        match &mut self.role {
            Role::Local(local) => (local.handle, local.backup) = (handle.into_inner(), None),
            Role::Imported(import) => import.handle = Some(handle),
        }
        Ok(())
    }
}

impl Local {
    fn refill(&self, comm: &Communicator, at: Allocation) -> Result<()> {
        // Ranks in this process use our own address, and import nothing.
        let peer = |&rank: &u32| comm.peers.get(rank as usize);
        let peers = self.peers.iter().filter_map(peer);
        for peer in peers.filter(|peer| comm.shares_process_with(peer)) {
            let device = Location::Device(peer.device);
            or_warn(comm.process.grant(at.address, at.bytes, device));
        }
        let Some(backup) = self.backup.as_ref().and_then(PinnedBlock::start) else {
            return Ok(());
        };
        let (hip, kind) = (comm.process.hip(), CopyKind::HostToDevice);
        // SAFETY: the backup is ours and is as long, and the copy is done when the call returns.
        unsafe { hip.memcpy(at.address.into(), backup.host.into(), at.bytes, kind) }
            .trying_to("restore device memory")
    }
}
