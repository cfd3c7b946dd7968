//! Where a worker gets the plugin from.

use std::path::{Path, PathBuf};
use std::ptr;
use std::sync::Arc;

use ginproof_plugins::Shm;
use ginproof_seams::abi::export;
use ginproof_seams::abi::load::{AnyTable, Library, LoadError, NetPlugin};
use ginproof_seams::rma::OptionalCalls;
use serde::{Deserialize, Serialize};

use super::tracked::COMM_ID;
use ginproof_harness::ranks::CallTracker;

/// A plugin that has yet to be loaded.
#[derive(Clone, Default)]
pub enum PluginSource {
    /// Our own `shm`, which is part of this program.
    #[default]
    Shm,
    /// A path or a name, as in `NCCL_RMA_PLUGIN`. Only a worker ever loads it.
    Library(PathBuf),
    /// The table that this makes in each worker.
    Table(Arc<dyn Fn() -> AnyTable + Send + Sync>),
}

/// What a plugin says of itself before it is initialised.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct PluginInfo {
    pub name: String,
    /// The version of the table that was checked.
    pub version: u32,
    /// The versions of all its tables, newest first.
    pub versions: Vec<u32>,
}

impl PluginSource {
    /// The table that NCCL would take. It runs the library's code, so call it in a worker.
    pub(crate) fn table(&self, tracker: &CallTracker) -> Result<AnyTable, LoadError> {
        Ok(self.tables(tracker)?[0])
    }

    pub(crate) fn table_of(
        &self,
        tracker: &CallTracker,
        version: Option<u32>,
    ) -> Result<AnyTable, String> {
        choose(self.tables(tracker), version)
    }

    pub(crate) fn is_a_library(&self) -> bool {
        matches!(self, Self::Library(_))
    }

    /// Loads the library and runs `body`. If that succeeds it must have finalized the plugin,
    /// and the library is closed again.
    pub(crate) fn load_for<E>(
        &self,
        tracker: &CallTracker,
        version: Option<u32>,
        body: impl FnOnce(AnyTable) -> Result<(), E>,
    ) -> Result<Result<(), E>, String> {
        let Self::Library(entry) = self else {
            return self.table_of(tracker, version).map(body);
        };
        let library = open(entry, tracker).map_err(|error| error.to_string())?;
        let table = choose(library.table().map(|_| library.tables()), version)?;
        Ok(body(table).map(|()| {
            let _call = tracker.enter("dlclose");
            // SAFETY: we have done with its table. If its own code runs on, that harms a worker.
            unsafe { library.unload() }
        }))
    }

    pub(crate) fn identify(
        &self,
        tracker: &CallTracker,
        version: Option<u32>,
        init_net: bool,
    ) -> Result<PluginInfo, String> {
        let table = self.table_of(tracker, version)?;
        if init_net {
            // A NET plugin that is there and fails is for the cases to report.
            if let Err(none @ LoadError::NoTable { .. }) = self.init_net(tracker) {
                return Err(none.to_string());
            }
        }
        let tables = self.tables(tracker).unwrap_or_default();
        Ok(PluginInfo {
            name: table.name(),
            version: table.version(),
            versions: tables.iter().map(AnyTable::version).collect(),
        })
    }

    pub(crate) fn init_net(&self, tracker: &CallTracker) -> Result<NetPlugin, LoadError> {
        let Self::Library(entry) = self else {
            let (entry, wanted) = ("the plugin".into(), "a NET table".to_owned());
            return Err(LoadError::NoTable { entry, wanted });
        };
        let library = open(entry, tracker)?;
        let _call = tracker.enter("NET init");
        library.init_net(COMM_ID)
    }

    /// At least one.
    fn tables(&self, tracker: &CallTracker) -> Result<Vec<AnyTable>, LoadError> {
        match self {
            Self::Shm => Ok(embedded().collect()),
            Self::Table(make) => Ok(vec![make()]),
            Self::Library(entry) => {
                let library = open(entry, tracker)?;
                library.table().map(|_| library.tables())
            }
        }
    }
}

fn choose(
    tables: Result<Vec<AnyTable>, LoadError>,
    version: Option<u32>,
) -> Result<AnyTable, String> {
    let tables = tables.map_err(|error| error.to_string())?;
    let version = version.unwrap_or(tables[0].version());
    let table = tables.into_iter().find(|table| table.version() == version);
    table.ok_or_else(|| format!("the plugin has no table of version {version}"))
}

fn open(entry: &Path, tracker: &CallTracker) -> Result<Library, LoadError> {
    let _call = tracker.enter("dlopen");
    // SAFETY: only a worker has a tracker, and harm to a worker is what the suite reports.
    unsafe { Library::open(entry) }
}

/// `shm` goes through the C tables too, so that it is checked as its library would be.
fn embedded() -> impl Iterator<Item = AnyTable> {
    const ALL: OptionalCalls = OptionalCalls::ALL;
    // SAFETY: each is a table of that version, and its code is this program's.
    let tables = unsafe {
        [
            AnyTable::at(ptr::from_ref(&export::v17::<Shm>(ALL)).cast(), 17),
            AnyTable::at(ptr::from_ref(&export::v16::<Shm>(ALL)).cast(), 16),
            AnyTable::at(ptr::from_ref(&export::v15::<Shm>(ALL)).cast(), 15),
            AnyTable::at(ptr::from_ref(&export::v14::<Shm>(ALL)).cast(), 14),
        ]
    };
    tables.into_iter().flatten()
}
