//! Giving memory back (M6 to M10).

use ginproof_seams::Status;
use ginproof_seams::hip::CopyKind;

use crate::error::{Attempt, Result};
use crate::resource::Owned;
use crate::tracking::entry::{Allocation, Entry, EntryState, Kind, Role};
use crate::tracking::state::ManagerState;
use crate::{Allocators, Communicator, PinnedBlock};

/// The tag of the barrier before memory is taken away, and before it is imported again.
pub(super) const IDLE_TAG: u32 = 0xBEEF;

impl ManagerState {
    pub(super) fn suspend(&mut self, comm: &Communicator, ready: Result<()>) -> Result<()> {
        let hip = comm.process.hip();
        let idle = ready.and_then(|()| hip.device_synchronize().trying_to("wait for the GPU"));
        comm.agree(idle)?;
        comm.barrier(comm.world(), IDLE_TAG)?;
        let released = self.release_all(&comm.process);
        self.recount_backups();
        // A rank that counted as suspended would refuse to join the others' next try.
        comm.agree(released)?;
        self.suspended = true;
        Ok(())
    }

    /// Goes on past an entry that can't be released. A failed backup stops it, because whatever
    /// failed that backup would fail the others.
    fn release_all(&mut self, process: &Allocators) -> Result<()> {
        let mut result = Ok(());
        for entry in self.newest_first(EntryState::Active, true) {
            result = result.and(entry.release(process, None));
        }
        for entry in self.newest_first(EntryState::Active, false) {
            let backup = (entry.kind == Kind::Offload).then(|| back_up(process, entry.at));
            match backup.transpose() {
                Ok(backup) => result = result.and(entry.release(process, backup)),
                Err(error) => return result.and(Err(error)),
            }
        }
        result
    }
}

impl Entry {
    /// An entry that stays active doesn't keep `backup`, which would go stale (B13).
    fn release(&mut self, process: &Allocators, backup: Option<PinnedBlock>) -> Result<()> {
        // A descriptor would keep the physical memory alive.
        drop(self.role.as_local().and_then(|local| local.fd.take()));
        self.unmap(process)?;
        self.state = EntryState::Released;
        match &mut self.role {
            Role::Imported(import) => import.handle.take().map_or(Ok(()), Owned::close),
            Role::Local(local) => {
                local.backup = backup;
                process.release_handle(local.handle)
            }
        }
    }
}

fn back_up(process: &Allocators, at: Allocation) -> Result<PinnedBlock> {
    let backup = process.pinned(at.bytes)?;
    let to = backup.start().ok_or(Status::System);
    let to = to.trying_to("back up an entry of 0 bytes")?.host;
    let (hip, kind) = (process.hip(), CopyKind::DeviceToHost);
    // SAFETY: the backup is ours and is as long, and the copy is done when the call returns.
    unsafe { hip.memcpy(to.into(), at.address.into(), at.bytes, kind) }
        .trying_to("back up device memory")?;
    Ok(backup)
}
