//! The implementation under check, and the process that holds it.

use std::sync::Arc;
use std::time::Duration;

use ginproof_fakes::Rig;
use ginproof_shims::library::{Image, Library};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Error, Progress, Tell};
use crate::released::Released;
use ginproof_harness::process::{Child, ChildFailure, Timeouts};
use ginproof_suites::Case;
use ginproof_suites::memory::MemoryRig;
use ginproof_suites::proxy::{Own, ProxyRig, Subject};

/// The host only waits for its own children, each of which has a watchdog.
const UNLIMITED: Timeouts = Timeouts {
    cpu: Duration::MAX,
    wall: Duration::MAX,
};

/// Where the proxy under check comes from.
#[derive(Clone)]
#[non_exhaustive]
pub enum Source {
    /// Our own.
    Own,
    /// A released library.
    Library(Image),
    /// Any other, with the name to report it by.
    Other(String, Arc<dyn Subject>),
}

/// What was checked.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Identity {
    /// Such as `NCCL 2.32.3`.
    pub name: String,
    /// Whether ginproof has been run on this release, and so knows its bugs.
    pub tested: bool,
    /// For a library, the versions of its tables, contexts and descriptors.
    pub interface: Option<String>,
}

/// A [`Source`] that is loaded.
pub(super) struct Target {
    pub identity: Identity,
    pub released: Option<Arc<Released>>,
    subject: Arc<dyn Subject>,
}

#[derive(Serialize, Deserialize)]
enum Message<T> {
    Progress(Progress),
    Done(Result<T, Error>),
}

impl Source {
    /// Loads the proxy in a child, so that this process runs no foreign code, and does
    /// `work` there.
    pub(super) fn host<T: Serialize + DeserializeOwned>(
        &self,
        work: impl FnOnce(&Target, Tell) -> Result<T, Error>,
        mut progress: impl FnMut(Progress),
    ) -> Result<T, Error> {
        let host = Child::fork(|parent| {
            // A case's panic is a finding, with its text.
            std::panic::set_hook(Box::new(|_| ()));
            let target = self.load();
            parent.send(&target.as_ref().map(drop));
            let done = target.and_then(|target| {
                work(&target, &mut |unit, done, total| {
                    let unit = unit.to_owned();
                    parent.send(&Message::<T>::Progress(Progress { unit, done, total }));
                })
            });
            parent.send(&Message::Done(done));
        });
        let mut host = host.map_err(Error::Worker)?;
        let refused =
            |lost: ChildFailure| Error::Refused(format!("cannot be loaded: the process {lost}"));
        let loaded: Result<(), Error> = host.receive(Timeouts::DEFAULT).map_err(refused)?;
        loaded?;
        loop {
            match host.receive(UNLIMITED).map_err(Error::Worker)? {
                Message::Progress(news) => progress(news),
                Message::Done(result) => return result,
            }
        }
    }

    fn load(&self) -> Result<Target, Error> {
        let plain = |name: &str, tested, subject| Target {
            identity: Identity {
                name: name.to_owned(),
                tested,
                interface: None,
            },
            released: None,
            subject,
        };
        let image = match self {
            Self::Own => return Ok(plain(Rig::OWN, true, Arc::new(Own))),
            Self::Other(name, subject) => return Ok(plain(name, false, Arc::clone(subject))),
            Self::Library(image) => image,
        };
        // SAFETY: running it is what the user asked for, and this process is for nothing else.
        let library = unsafe { Library::load(image) };
        let library = library.map_err(|refusal| Error::Refused(refusal.to_string()))?;
        let released = Arc::new(Released::of(library));
        Ok(Target {
            identity: Identity {
                name: released.release.name(),
                tested: released.tested,
                interface: Some(released.release.interface()),
            },
            subject: released.clone(),
            released: Some(released),
        })
    }
}

impl Target {
    /// The release, if it is one whose bugs are pinned.
    pub fn tested_version(&self) -> Option<u32> {
        let tested = self.released.as_ref().filter(|released| released.tested);
        tested.map(|released| released.release.version)
    }

    pub fn is_own(&self) -> bool {
        self.identity.tested && self.released.is_none()
    }

    /// The cases of every unit that it has. Any other subject is only a proxy.
    pub fn cases(&self) -> Vec<Case> {
        let mut cases = ginproof_suites::proxy::cases();
        if self.is_own() || self.released.is_some() {
            cases.extend(ginproof_suites::memory::cases());
        }
        cases
    }

    /// A fresh rig with this as its subject.
    pub fn rig(&self) -> Rig {
        let rig = Rig::testing(&self.identity.name);
        rig.set_subject(Arc::clone(&self.subject));
        if let Some(released) = &self.released {
            rig.set_memory_subject(released.clone());
        }
        rig
    }
}
