//! What `/proc` says about this process and those that led to it.

use std::collections::HashMap;
use std::ffi::OsString;

/// Shells, which take their commands from a person unless they are given some.
const SHELLS: [&str; 9] = [
    "sh", "ash", "bash", "csh", "dash", "fish", "ksh", "tcsh", "zsh",
];

/// One process. What we may not read of it is empty.
#[derive(Clone, Debug, Default)]
pub struct Process {
    pub pid: i32,
    /// The device number of its controlling terminal, or 0.
    pub terminal: i32,
    pub arguments: Vec<String>,
    /// Those that it was started with.
    pub variables: HashMap<String, String>,
}

/// This process, its parent, and so on as far as we can see. Never empty.
pub fn ancestors() -> Vec<Process> {
    let pid = std::process::id().cast_signed();
    let (mut us, mut parent) = Process::read(pid).unwrap_or_default();
    (us.pid, us.variables) = (pid, as_text(std::env::vars_os()));
    let mut ancestors = vec![us];
    while let Some((process, next)) = Process::read(parent) {
        ancestors.push(process);
        parent = next;
    }
    ancestors
}

impl Process {
    pub fn variable(&self, name: &str) -> Option<&str> {
        self.variables.get(name).map(String::as_str)
    }

    /// Whether it is a shell with `-i`, or with neither a script nor a command.
    pub fn is_interactive_shell(&self) -> bool {
        let Some((program, rest)) = self.arguments.split_first() else {
            return false;
        };
        // A login shell's name starts with a hyphen.
        let name = program.rsplit(['/', '-']).next().unwrap_or(program);
        let flags: Vec<_> = rest.iter().take_while(|it| it.starts_with('-')).collect();
        let forced = |flag: &&String| !flag.starts_with("--") && flag.contains('i');
        SHELLS.contains(&name) && (flags.len() == rest.len() || flags.iter().any(forced))
    }

    /// The process, and its parent's id.
    fn read(pid: i32) -> Option<(Self, i32)> {
        let process = procfs::process::Process::new(pid).ok()?;
        let stat = process.stat().ok()?;
        let process = Self {
            pid,
            terminal: stat.tty_nr,
            arguments: process.cmdline().unwrap_or_default(),
            variables: as_text(process.environ().unwrap_or_default()),
        };
        Some((process, stat.ppid))
    }
}

fn as_text(variables: impl IntoIterator<Item = (OsString, OsString)>) -> HashMap<String, String> {
    let text = |text: OsString| text.to_string_lossy().into_owned();
    let pair = |(name, value)| (text(name), text(value));
    variables.into_iter().map(pair).collect()
}

#[cfg(test)]
mod tests {
    use rstest::rstest;

    use super::*;

    #[test]
    fn the_ancestors_start_with_us_and_our_parent() {
        let pids: Vec<_> = ancestors().iter().map(|it| it.pid as u32).collect();
        let parent = std::os::unix::process::parent_id();
        assert_eq!(pids[..2], [std::process::id(), parent]);
    }

    #[rstest]
    #[case("/bin/bash", true)]
    #[case("-zsh", true)]
    #[case("bash --norc -l", true)]
    #[case("bash -ic gate", true)]
    #[case("bash --login -c gate", false)]
    #[case("/bin/sh ./job.sh -i", false)]
    #[case("./job.sh", false)]
    #[case("", false)]
    fn a_shell_is_interactive_by_its_arguments(#[case] line: &str, #[case] expected: bool) {
        let process = Process {
            arguments: line.split_whitespace().map(String::from).collect(),
            ..Process::default()
        };
        assert_eq!(process.is_interactive_shell(), expected);
    }
}
