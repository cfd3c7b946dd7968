//! Starts the command with the library under it.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::Command;
use std::time::Duration;

use tempfile::TempDir;

use super::trial::Trial;
use super::{Aim, Error, Runner, Torture, sanitizers};
use ginproof_hip::{Settings, export, log};

pub struct Launcher<'a> {
    torture: &'a Torture,
    runner: Runner<'a>,
    folder: TempDir,
    library: PathBuf,
}

impl<'a> Launcher<'a> {
    pub fn new(torture: &'a Torture, library: &[u8], runner: Runner<'a>) -> io::Result<Self> {
        let folder = TempDir::with_prefix("ginproof-torture-")?;
        if folder.path().to_string_lossy().contains([' ', ':', ';']) {
            let cause = "LD_PRELOAD can't name a path with a space or a colon; change TMPDIR";
            return Err(io::Error::other(cause));
        }
        Ok(Self {
            torture,
            runner,
            library: export(library, folder.path())?,
            folder,
        })
    }

    pub fn run(&self, aim: Option<Aim>, limit: Duration) -> Result<Trial, Error> {
        let logs = TempDir::new_in(&self.folder)?;
        let reports = TempDir::new_in(&self.folder)?;
        let mut command = Command::new(&self.torture.program);
        command
            .args(&self.torture.arguments)
            .env(log::VARIABLE, logs.path())
            .env(
                Aim::VARIABLE,
                aim.map(|aim| aim.to_string()).unwrap_or_default(),
            );
        if let Some(settings) = &self.torture.settings {
            command.env(Settings::VARIABLE, settings);
        }
        // The path stands in for a runtime that the machine lacks, and preloading gets
        // ahead of one that the program names by its own path.
        put_first(
            &mut command,
            "LD_LIBRARY_PATH",
            self.folder.path().join("lib"),
        );
        put_first(&mut command, "LD_PRELOAD", &self.library);
        // Of two values for one option, a sanitizer takes the last.
        for variable in sanitizers::VARIABLES {
            put_last(&mut command, variable, sanitizers::options(reports.path()));
        }
        put_first(&mut command, "ASAN_OPTIONS", "verify_asan_link_order=0");
        let ended = (self.runner)(&mut command, limit).map_err(|cause| Error::Start {
            program: self.torture.program.clone(),
            cause,
        })?;
        Ok(Trial {
            ended,
            logs: log::read(logs.path())?,
            sanitizer_log: sanitizers::read(reports.path())?,
        })
    }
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
