//! The check that comes before any test of `shm` with several ranks.

use ginproof_plugins::Shm;
use ginproof_seams::rma::{Abort, MrFlags, Rma};
use ginproof_seams::{PointerType, Region};

/// A lone rank never has to wait, so it gets through with the abort flag raised. If set-up
/// is broken this fails at once, where several ranks would wait for each other for ever.
pub fn assert_set_up_ends() {
    let shm = Shm::default();
    let (listener, address) = shm.listen(0).unwrap();
    let coll = shm
        .connect(listener, &[address], 0, Some(Abort::raised()))
        .unwrap();
    // SAFETY: it has no bytes.
    let nothing = unsafe { Region::new(0, 0, PointerType::HOST) };
    shm.register(coll, nothing, MrFlags::NONE).unwrap();
}
