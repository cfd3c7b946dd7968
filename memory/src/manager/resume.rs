//! Getting memory again, at the old addresses (M11 to M17).

use std::collections::HashMap;

use ginproof_seams::DevicePtr;
use ginproof_seams::hip::{CopyKind, Location};

use super::QUIET;
use super::books::Books;
use super::entry::{Allocation, Entry, Local, Origin, Role, State};
use crate::error::{Attempt, Result, or_warn};
use crate::offer::Offer;
use crate::{Communicator, Error, HeapBlock, PinnedBlock};

const OFFERS: u32 = 0xFEED;
const RESUMED: u32 = 0xCAFE;

/// What the other ranks export, by owner, address and size.
type Offers = HashMap<(u32, DevicePtr, usize), Offer>;

impl Books {
    pub(super) fn resume(&mut self, comm: &Communicator, ready: Result<()>) -> Result<()> {
        let restored = ready.and_then(|()| self.restore_locals(comm));
        self.recount_backups();
        let own = comm.agree(restored.and_then(|()| self.own_offers(comm)))?;
        comm.barrier(comm.world(), QUIET)?;
        let offers = exchange(comm, &own)?;
        let mut imported = Ok(());
        for entry in self.walk(State::Released, true) {
            imported = imported.and(entry.restore(comm, &offers));
        }
        // A rank that counted as resumed would refuse to join the others' next try.
        let votes = comm.gather(comm.world(), &[imported.is_ok().into()])?;
        let imported = imported.and(Communicator::tally(&votes));
        self.suspended = imported.is_err();
        imported.and(comm.barrier(comm.world(), RESUMED))
    }

    fn restore_locals(&mut self, comm: &Communicator) -> Result<()> {
        self.abandon_orphans();
        let mut entries = self.walk(State::Released, false).into_iter();
        entries.try_for_each(|entry| entry.restore(comm, &Offers::new()))
    }

    fn own_offers(&mut self, comm: &Communicator) -> Result<HeapBlock> {
        let mut encoded = Vec::new();
        for Entry { at, role, .. } in self.walk(State::Active, false) {
            if let Some(local) = role.as_local().filter(|local| !local.peers.is_empty()) {
                let (range, location) = ((at.address, at.bytes), Location::Device(at.device));
                let offer = comm.offer(range, local.handle, location, local.handle_type)?;
                encoded.extend(offer.encode());
            }
        }
        let mut message = comm.process.heap(encoded.len())?;
        message.copy_from_slice(&encoded);
        Ok(message)
    }
}

/// Tells every other rank of our offers, and hears theirs.
fn exchange(comm: &Communicator, own: &[u8]) -> Result<Offers> {
    let mut offers = Offers::new();
    let Some(bootstrap) = &comm.bootstrap else {
        return Ok(offers);
    };
    let counts = comm.gather_words(comm.world(), &[(own.len() / Offer::BYTES) as u64])?;
    let others = || comm.world().filter(|&rank| rank != comm.rank);
    for rank in others().filter(|_| !own.is_empty()) {
        let sent = bootstrap.send(rank, OFFERS, own);
        sent.trying_to("send our exports")?;
    }
    for rank in others() {
        let count = counts[rank as usize][0] as usize;
        if count != 0 {
            let message = bootstrap.receive(rank, OFFERS, count * Offer::BYTES);
            let message = message.trying_to("receive a rank's exports")?;
            let keyed = |offer: Offer| ((offer.rank, offer.address, offer.bytes), offer);
            offers.extend(Offer::decode_all(&message).map(keyed));
        }
    }
    Ok(offers)
}

impl Entry {
    fn restore(&mut self, comm: &Communicator, offers: &Offers) -> Result<()> {
        let (process, at) = (&comm.process, self.at);
        let handle = match &self.role {
            Role::Local(local) => {
                let properties = process.device_memory(at.device, local.handle_type);
                process.create(at.bytes, properties)?
            }
            Role::Imported(import) => {
                let Origin { rank, address } = import.origin;
                let offer = offers.get(&(rank, address, at.bytes));
                comm.accept(offer.ok_or(Error::NoExport { rank, address })?)?
            }
        };
        self.remap(process, handle.get(), |entry| match &entry.role {
            Role::Local(local) => local.refill(comm, at),
            Role::Imported(_) => Ok(()),
        })?;
        match &mut self.role {
            Role::Local(local) => (local.handle, local.backup) = (handle.keep(), None),
            Role::Imported(import) => import.handle = Some(handle),
        }
        Ok(())
    }
}

impl Local {
    fn refill(&self, comm: &Communicator, at: Allocation) -> Result<()> {
        // Ranks in this process use our own address, and import nothing.
        let peers = self
            .peers
            .iter()
            .filter_map(|&rank| comm.peers.get(rank as usize));
        for peer in peers.filter(|peer| comm.shares_process_with(peer)) {
            or_warn(
                comm.process
                    .grant(at.address, at.bytes, Location::Device(peer.device)),
            );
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
