//! Starts the command with the library under it.

use std::ffi::{OsStr, OsString};
use std::fmt::Display;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use ginproof_harness::Error;
use ginproof_harness::process::run_at_most;
use ginproof_hip::leftovers::export_tracker;
use ginproof_hip::target::FaultTarget;
use ginproof_hip::{Settings, export, log};
use tempfile::TempDir;

use super::options::Options;
use super::run::Run;
use super::{library, sanitizers};

/// The user's command, with the fake library in `LD_PRELOAD`.
pub struct Preloaded<'a> {
    options: &'a Options,
    folder: TempDir,
    library: PathBuf,
    heap_tracker: PathBuf,
}

impl<'a> Preloaded<'a> {
    pub fn new(options: &'a Options) -> Result<Self, Error> {
        let folder = TempDir::with_prefix("ginproof-torture-").map_err(unusable)?;
        if folder.path().to_string_lossy().contains([' ', ':', ';']) {
            return Err(unusable(
                "LD_PRELOAD can't name a path with a space or a colon; change TMPDIR",
            ));
        }
        Ok(Self {
            options,
            library: export(library::bytes()?, folder.path()).map_err(unusable)?,
            heap_tracker: export_tracker(folder.path()).map_err(unusable)?,
            folder,
        })
    }

    pub fn run(
        &self,
        target: Option<FaultTarget>,
        keeps_a_journal: bool,
        limit: Duration,
    ) -> Result<Run, Error> {
        let logs = TempDir::new_in(&self.folder).map_err(unusable)?;
        let reports = TempDir::new_in(&self.folder).map_err(unusable)?;
        let mut command = Command::new(&self.options.program);
        let target = target.map(|target| target.to_string());
        command.args(&self.options.arguments);
        command.env(log::VARIABLE, logs.path());
        command.env(FaultTarget::VARIABLE, target.unwrap_or_default());
        if !keeps_a_journal {
            command.env(log::NO_JOURNAL, "1");
        }
        if let Some(settings) = &self.options.settings {
            command.env(Settings::VARIABLE, settings);
        }
        // LD_LIBRARY_PATH lets a program start on a machine with no HIP. LD_PRELOAD also wins
        // over a runtime that the program names by its full path.
        let lib = self.folder.path().join("lib");
        put_first(&mut command, "LD_LIBRARY_PATH", lib);
        put_first(&mut command, "LD_PRELOAD", &self.library);
        put_first(&mut command, "LD_PRELOAD", &self.heap_tracker);
        // Of two values for one option, a sanitizer takes the last.
        for variable in sanitizers::VARIABLES {
            put_last(&mut command, variable, sanitizers::options(reports.path()));
        }
        put_first(&mut command, "ASAN_OPTIONS", "verify_asan_link_order=0");
        let program = self.options.program.display();
        let ended = run_at_most(&mut command, limit)
            .map_err(|cause| Error::BadInput(format!("cannot run {program}: {cause}")))?;
        Ok(Run {
            exit: ended.status,
            usage: ended.usage,
            output: ended.text(),
            logs: log::read(logs.path()).map_err(unusable)?,
            sanitizer_log: sanitizers::read(reports.path()).map_err(unusable)?,
        })
    }
}

fn unusable(cause: impl Display) -> Error {
    Error::CannotRun(format!("cannot use a temporary folder: {cause}"))
}

fn put_first(command: &mut Command, variable: &str, item: impl AsRef<OsStr>) {
    let items = [Some(item.as_ref().to_owned()), value(command, variable)];
    command.env(variable, joined(items));
}

fn put_last(command: &mut Command, variable: &str, item: impl AsRef<OsStr>) {
    let items = [value(command, variable), Some(item.as_ref().to_owned())];
    command.env(variable, joined(items));
}

/// What the command would get.
fn value(command: &Command, variable: &str) -> Option<OsString> {
    let own = command.get_envs().find(|(name, _)| *name == variable);
    let own = own.and_then(|(_, value)| Some(value?.to_owned()));
    own.or_else(|| std::env::var_os(variable))
}

fn joined(items: [Option<OsString>; 2]) -> OsString {
    let items = items.into_iter().flatten().filter(|item| !item.is_empty());
    items.collect::<Vec<_>>().join(OsStr::new(":"))
}
