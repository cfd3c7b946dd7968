//! The entry points as functions of the program that links this crate, on a rig of that program's.
//!
//! The shared library has its own copy of the fakes, so it can't serve such a rig. Calls take a
//! short path here: no hooks in C, no call sites and no environment. So the journal has them under
//! the seam's names, as it has those of Rust code.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use ginproof_fakes::{Finding, FindingKind, Rig};
use ginproof_seams::hip::HipError;

use crate::api::{self, macros::named};
use crate::entry::{Body, Refusal};
use crate::session::{Entered, Session};

/// Set once a function has been handed out, which the shared library never does.
static IS_IN_USE: AtomicBool = AtomicBool::new(false);

/// The functions that need no rig, and so may be called by a library's constructors.
const RIGLESS: &[api::Entry] = &[
    named!("__hipPopCallConfiguration"),
    named!("__hipPushCallConfiguration"),
    named!("__hipRegisterFatBinary"),
    named!("__hipRegisterFunction"),
    named!("__hipRegisterManagedVar"),
    named!("__hipRegisterSurface"),
    named!("__hipRegisterTexture"),
    named!("__hipRegisterVar"),
    named!("__hipUnregisterFatBinary"),
    named!("hipGetErrorName"),
    named!("hipGetErrorString"),
];

const OF_ROCR: api::Entry = named!("hsa_amd_portable_export_dmabuf");

/// The address of the function of that name. While no rig is [`attach`]ed, a call that needs one
/// gives `hipErrorNotInitialized`.
pub fn function(name: &str) -> Option<usize> {
    IS_IN_USE.store(true, Relaxed);
    let mut all = api::entries().chain(RIGLESS).chain([&OF_ROCR]);
    let (_, function) = all.find(|(known, _)| *known == name)?;
    Some((*function as *const ()).expose_provenance())
}

/// Keeps a rig attached.
#[must_use = "the rig is detached when this is dropped"]
pub struct Attached {
    _entered: Entered,
}

/// Sends the calls of every thread to `rig`.
pub fn attach(rig: &Rig) -> Attached {
    let _entered = Entered::session(Session::of(rig));
    Attached { _entered }
}

pub(crate) fn is_in_use() -> bool {
    IS_IN_USE.load(Relaxed)
}

pub(crate) fn enter(body: Body<'_>) -> u32 {
    let Some(session) = Session::entered() else {
        return HipError::NOT_INITIALIZED.0;
    };
    match body(&session.hip) {
        Ok(()) => 0,
        Err(Refusal::Error(error)) => error.0,
        Err(Refusal::NotFaked(what)) => {
            let finding = Finding::new(FindingKind::NotFaked, what);
            session.report(finding.detail("is not faked (the call failed, and reached no driver)"));
            HipError::NOT_SUPPORTED.0
        }
    }
}
