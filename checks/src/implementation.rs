//! The proxy that `check` and `replay` run on, and the worker process that loads it.

use std::cell::RefCell;
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use ginproof_fakes::{KnownBug, Rig};
use ginproof_harness::process::{Child, ChildFailure, Timeouts};
use ginproof_harness::{Error, Progress, Replay, Report};
use ginproof_shims::library::{Image, Library, LibraryError};
use ginproof_suites::Case;
use ginproof_suites::memory::MemoryRig;
use ginproof_suites::proxy::{Own, ProxyRig, Subject};
use ginproof_suites::releases::{Symptom, known_bugs};
use serde::{Deserialize, Serialize};

use crate::released::Released;
use crate::summary::Identity;

/// For one run. The longest case takes a fortieth of this, and a library may spin in several.
pub const RUN_TIMEOUTS: Timeouts = Timeouts {
    cpu: Duration::from_secs(2),
    ..Timeouts::DEFAULT
};

/// The worker only waits for its own children, and each of those has timeouts.
const NO_TIMEOUTS: Timeouts = Timeouts {
    cpu: Duration::MAX,
    wall: Duration::MAX,
};

#[derive(Clone, Default)]
pub enum Implementation {
    #[default]
    Own,
    /// That of the released library, or the wheel, in this file.
    Library(PathBuf),
    /// Any other, with the name to report it by.
    Other(String, Arc<dyn Subject>),
}

/// An [`Implementation`] in the worker.
pub struct Loaded {
    pub identity: Identity,
    pub released: Option<Arc<Released>>,
    /// The bugs of every release, since one of another release still gives a symptom its id.
    pub known_bugs: Vec<KnownBug<Symptom>>,
    subject: Arc<dyn Subject>,
}

#[derive(Serialize, Deserialize)]
enum WorkerMessage {
    Progress(Progress),
    Done(Box<Result<Report, Error>>),
}

/// One of our own processes failed, which says nothing of the proxy.
pub fn worker_error(failure: ChildFailure) -> Error {
    Error::CannotRun(format!("a worker process {failure}"))
}

impl Implementation {
    /// The start of a command line that runs `command` on this proxy.
    pub(crate) fn command(&self, command: &str) -> Replay {
        Replay::new(command).flags("--library", self.file().map(Path::display))
    }

    /// Loads the proxy in a worker, so that this process runs no foreign code, and does `work`
    /// there.
    pub(crate) fn in_worker(
        &self,
        progress: &dyn Fn(Progress),
        work: impl FnOnce(&Loaded, &dyn Fn(Progress)) -> Result<Report, Error>,
    ) -> Result<Report, Error> {
        // A large wheel takes longer to unpack than the worker has to load it.
        let image = self.file().map(Image::open).transpose();
        let image = image.map_err(|why| self.library_error(why))?;
        let worker = Child::fork("load the library", |parent| {
            // A case's panic is reported as a finding.
            std::panic::set_hook(Box::new(|_| ()));
            let loaded = self.load(image.as_ref());
            parent.send(&loaded.as_ref().map(drop));
            let Ok(loaded) = loaded else { return };
            let parent = RefCell::new(parent);
            let send = |message| parent.borrow_mut().send(&message);
            let done = work(&loaded, &|event| send(WorkerMessage::Progress(event)));
            send(WorkerMessage::Done(Box::new(done)));
        });
        let mut worker = worker.map_err(worker_error)?;
        let refused = |failure| self.about_file(format!("cannot be loaded: the process {failure}"));
        let loaded = worker.receive::<Result<(), Error>>(Timeouts::DEFAULT);
        loaded.map_err(|failure| Error::BadInput(refused(failure)))??;
        loop {
            match worker.receive(NO_TIMEOUTS).map_err(worker_error)? {
                WorkerMessage::Progress(event) => progress(event),
                WorkerMessage::Done(result) => return *result,
            }
        }
    }

    fn load(&self, image: Option<&Image>) -> Result<Loaded, Error> {
        let mut loaded = Loaded {
            identity: Identity {
                name: Rig::OWN.into(),
                tested: true,
                interface: None,
            },
            released: None,
            known_bugs: Vec::new(),
            subject: Arc::new(Own),
        };
        if let Self::Other(name, subject) = self {
            (loaded.identity.name, loaded.identity.tested) = (name.clone(), false);
            loaded.subject = Arc::clone(subject);
        }
        if let Some(image) = image {
            // SAFETY: running it is what the user asked for, and this process is for nothing else.
            let library = unsafe { Library::load(image) }.map_err(|why| self.library_error(why))?;
            let released = Arc::new(Released::of(library));
            loaded.identity = Identity {
                name: released.release.name(),
                tested: released.tested,
                interface: Some(released.release.interface()),
            };
            (loaded.subject, loaded.released) = (released.clone(), Some(released));
        }
        if !loaded.is_own() {
            loaded.known_bugs = known_bugs();
        }
        Ok(loaded)
    }

    fn file(&self) -> Option<&Path> {
        match self {
            Self::Library(file) => Some(file),
            _ => None,
        }
    }

    fn about_file(&self, what: impl Display) -> String {
        format!("{} {what}", self.file().unwrap_or(Path::new("")).display())
    }

    fn library_error(&self, why: LibraryError) -> Error {
        match why {
            LibraryError::Machine => Error::CannotRun(self.about_file(why)),
            _ => Error::BadInput(self.about_file(why)),
        }
    }
}

impl Loaded {
    /// Its name in the table of known bugs, unless it is untested.
    pub fn tested_name(&self) -> Option<&str> {
        self.identity.tested.then_some(&self.identity.name)
    }

    pub fn is_own(&self) -> bool {
        self.identity.tested && self.released.is_none()
    }

    /// The cases of every unit that it has. An [`Implementation::Other`] is only a proxy.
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
