//! The debug log of the commands that we run and the children that we fork.

use std::ffi::OsStr;
use std::fmt::Display;
use std::fs::File;
use std::os::fd::AsFd;
use std::process::Command;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::Instant;

use tracing::{Dispatch, Level, debug, dispatcher};
use tracing_subscriber::filter::Targets;

use crate::text::{note, printable};

/// Not the global subscriber, which would take the events of the code under test from the fakes
/// and from a worker's own subscriber.
static LOG: OnceLock<Dispatch> = OnceLock::new();

/// Logs each process on standard error from now on, if `RUST_LOG` asks for debug events.
pub fn start_debug_log() {
    let filter = std::env::var("RUST_LOG").unwrap_or_default();
    let is_wanted = filter.parse::<Targets>().map_or_else(
        |error| {
            note(format_args!("note: RUST_LOG is ignored: {error}"));
            false
        },
        |targets| targets.would_enable(module_path!(), &Level::DEBUG),
    );
    // A forked child's standard error is captured, so it logs its own children to this copy.
    if is_wanted && let Ok(stderr) = std::io::stderr().as_fd().try_clone_to_owned() {
        let subscriber = tracing_subscriber::fmt()
            .with_writer(File::from(stderr))
            .with_max_level(Level::DEBUG)
            .with_target(false)
            .log_internal_errors(false);
        LOG.get_or_init(|| subscriber.finish().into());
    }
}

/// One process in the log, which has a line for its start and a line for its end.
pub struct LogEntry {
    /// With our process id, it pairs the two lines.
    number: u64,
    started: Instant,
}

impl LogEntry {
    /// Logs the start. `describe` is called only if there is a log.
    pub fn start(describe: impl FnOnce() -> String) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        let (number, started) = (NEXT.fetch_add(1, Relaxed), Instant::now());
        let entry = Self { number, started };
        entry.write(describe);
        entry
    }

    pub fn command(command: &Command) -> Self {
        Self::start(|| {
            let words = [command.get_program()].into_iter();
            let dir = command.get_current_dir().map(|dir| dir.as_os_str());
            shell_line(dir, command.get_envs(), words.chain(command.get_args()))
        })
    }

    pub fn end(&self, outcome: impl Display) {
        self.write(|| format!("after {:.1?}: {outcome}", self.started.elapsed()));
    }

    fn write(&self, text: impl FnOnce() -> String) {
        if let Some(log) = LOG.get() {
            let (pid, text) = (std::process::id(), printable(&text()));
            dispatcher::with_default(log, || debug!("[{pid}.{}] {text}", self.number));
        }
    }
}

/// A run as a shell would take it. A variable with no value is one that we unset.
///
/// An inherited value may be a secret. So a variable that has it is left out, and where we have
/// added to it, `${NAME}` stands for it.
pub fn shell_line<'a>(
    dir: Option<&OsStr>,
    variables: impl Iterator<Item = (&'a OsStr, Option<&'a OsStr>)>,
    words: impl Iterator<Item = &'a OsStr>,
) -> String {
    let quote = |word: &str| shell_words::quote(word).into_owned();
    let mut line = vec!["run:".to_owned()];
    line.extend(dir.map(|dir| format!("cd {} &&", quote(&dir.to_string_lossy()))));
    for (name, value) in variables {
        let (inherited, name) = (std::env::var_os(name), name.display());
        let secret = inherited.as_deref().unwrap_or_default().to_string_lossy();
        match value.map(OsStr::to_string_lossy) {
            _ if value == inherited.as_deref() => {}
            None => line.insert(1, format!("unset {name};")),
            Some(value) if secret.is_empty() => line.push(format!("{name}={}", quote(&value))),
            Some(value) => {
                let ours: Vec<_> = value.split(&*secret).map(quote).collect();
                line.push(format!("{name}={}", ours.join(&format!("${{{name}}}"))));
            }
        }
    }
    line.extend(words.map(|word| quote(&word.to_string_lossy())));
    line.join(" ")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_has_what_we_set_and_no_inherited_value() {
        let inherited = |name| std::env::var(name).unwrap();
        let mut command = Command::new("cc");
        command.env("CARGO_PKG_NAME", inherited("CARGO_PKG_NAME"));
        command.env("PATH", format!("/my bin:{}", inherited("PATH")));
        command.env("OURS", "1").env_remove("CARGO_MANIFEST_DIR");
        let words = ["cc", "a b.c"].into_iter().map(OsStr::new);
        assert_eq!(
            shell_line(Some(OsStr::new("/src")), command.get_envs(), words),
            "run: unset CARGO_MANIFEST_DIR; cd /src && OURS=1 PATH='/my bin:'${PATH}'' cc 'a b.c'"
        );
    }
}
