//! A small seam to test the framework on.

use ginproof_fakes::{Fake, Kind, Rig, World, fake_seam};
use ginproof_seams::Status;

pub trait Locks {
    fn take(&self, lock: u64) -> Result<(), Status>;
    fn give(&self, lock: u64) -> Result<(), Status>;
    fn echo(&self, number: u64) -> Result<u64, Status>;
    fn count(&self) -> usize;
}

pub const LOCK: Kind = Kind::new("lock");

pub struct FakeLocks {
    world: World,
}

impl Fake for FakeLocks {
    fn attach(rig: &Rig) -> Self {
        let world = rig.world().clone();
        Self { world }
    }
}

fake_seam! {
    impl Locks for FakeLocks as "locks" {
        Take = fn take(&self, lock: u64) -> Result<(), Status> => on_take;
        Give = fn give(&self, lock: u64) -> Result<(), Status> => on_give else stuck;
        Echo = fn echo(&self, number: u64) -> Result<u64, Status> => on_echo;
        Count = fn count(&self) -> usize => on_count;
    }
}

impl FakeLocks {
    fn on_take(&self, call: Take) -> Result<(), Status> {
        self.world.ledger().acquire(LOCK.id(call.lock));
        Ok(())
    }

    fn on_give(&self, call: Give) -> Result<(), Status> {
        let released = self.world.ledger().release(LOCK.id(call.lock));
        released.then_some(()).ok_or(Status::Internal)
    }

    fn stuck(&self, call: Give) {
        self.world.ledger().excuse(LOCK.id(call.lock));
    }

    fn on_echo(&self, call: Echo) -> Result<u64, Status> {
        Ok(call.number)
    }

    fn on_count(&self, _: Count) -> usize {
        self.world.ledger().live().len()
    }
}

pub fn locks(rig: &Rig) -> std::sync::Arc<FakeLocks> {
    rig.fake()
}
