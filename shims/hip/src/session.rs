//! The rig that HIP calls go to: the newest that a test has begun, or else the process's.

use std::sync::Arc;

use ginproof_fakes::c_shim::CShim;
use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::os::FakeOs;
use ginproof_fakes::{Fake, Finding, Rig};
use parking_lot::Mutex;

use crate::process::Process;

/// What all threads share of one rig. It keeps the memory mapped once the rig has gone.
pub struct Session {
    pub shim: CShim,
    pub hip: Arc<FakeHip>,
    os: Arc<FakeOs>,
}

static ENTERED: Mutex<Vec<Arc<Session>>> = Mutex::new(Vec::new());

impl Session {
    pub fn of(rig: &Rig) -> Arc<Self> {
        Arc::new(Self {
            shim: CShim(rig.world().clone()),
            hip: rig.hip(),
            os: rig.fake(),
        })
    }

    pub fn current() -> Arc<Self> {
        let entered = ENTERED.lock().last().cloned();
        entered.unwrap_or_else(|| Process::get().session.clone())
    }

    pub fn report(&self, finding: Finding) {
        self.shim.0.ledger().report(finding);
    }

    /// The findings if the rig ended now.
    pub fn findings(&self) -> Vec<Finding> {
        // The program closes descriptors behind our back.
        self.os.finish();
        self.shim.findings()
    }
}

/// Sends the calls of every thread to a test's own rig, until it is dropped.
pub struct Entered(Arc<Session>);

impl Entered {
    pub fn rig(rig: &Rig) -> Self {
        let (process, session) = (Process::get(), Session::of(rig));
        process.note_own_rig();
        process.settings.apply(&session.hip);
        ENTERED.lock().push(session.clone());
        Self(session)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        ENTERED.lock().retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}
