//! The rig that HIP calls go to: the newest that a test has begun, or else the process's.

use std::sync::{Arc, Weak};

use ginproof_fakes::c_shim::CShim;
use ginproof_fakes::hip::FakeHip;
use ginproof_fakes::os::FakeOs;
use ginproof_fakes::{Fake, Finding, Rig};
use parking_lot::Mutex;

use crate::api::{self, Extras};
use crate::process::Process;

/// What all threads share of one rig. It keeps the memory mapped once the rig has gone.
pub struct Session {
    pub shim: CShim,
    pub hip: Arc<FakeHip>,
    pub extras: Mutex<Extras>,
    os: Arc<FakeOs>,
}

static ENTERED: Mutex<Vec<Arc<Session>>> = Mutex::new(Vec::new());

/// Every session, entered or not.
static ALL: Mutex<Vec<Weak<Session>>> = Mutex::new(Vec::new());

impl Session {
    pub fn of(rig: &Rig) -> Arc<Self> {
        let session = Arc::new(Self {
            shim: CShim(rig.world().clone()),
            hip: rig.hip(),
            extras: Mutex::default(),
            os: rig.fake(),
        });
        session.hip.configure_devices(crate::settings::set_defaults);
        api::adopt_managed(&session.hip);
        let mut all = ALL.lock();
        all.retain(|other| other.strong_count() > 0);
        all.push(Arc::downgrade(&session));
        session
    }

    /// Unlike [`Session::current`], this doesn't make the process one that has used HIP.
    pub fn for_each(with: impl Fn(&Self)) {
        let all = Vec::from_iter(ALL.lock().iter().filter_map(Weak::upgrade));
        all.iter().for_each(|session| with(session));
    }

    pub fn current() -> Arc<Self> {
        Self::entered().unwrap_or_else(|| Process::get().session.clone())
    }

    pub fn entered() -> Option<Arc<Self>> {
        ENTERED.lock().last().cloned()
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
        process.settings.apply(&session);
        Self::session(session)
    }

    pub fn session(session: Arc<Session>) -> Self {
        ENTERED.lock().push(session.clone());
        Self(session)
    }
}

impl Drop for Entered {
    fn drop(&mut self) {
        ENTERED.lock().retain(|other| !Arc::ptr_eq(other, &self.0));
    }
}
