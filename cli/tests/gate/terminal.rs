//! What a terminal is sent: no colour, and sentences that fit 80 columns.

use std::fs::File;
use std::io::Read;
use std::os::fd::{FromRawFd, OwnedFd};
use std::process::{Command, Stdio};
use std::ptr::{null, null_mut};

use rstest::rstest;

use crate::tree::{DOUBLE, TEST, Tree};

/// What `command` prints on a terminal that is its standard output, or else its standard error.
fn shown(mut command: Command, as_stdout: bool) -> String {
    let (mut ours, mut theirs) = (0, 0);
    // SAFETY: the pointers are to live locals or null, and nothing else owns the new descriptors.
    let (mut screen, terminal) = unsafe {
        let opened = libc::openpty(&raw mut ours, &raw mut theirs, null_mut(), null(), null());
        assert_eq!(opened, 0);
        // A child of another test must not hold the terminal open.
        libc::fcntl(theirs, libc::F_SETFD, libc::FD_CLOEXEC);
        (File::from_raw_fd(ours), OwnedFd::from_raw_fd(theirs))
    };
    match as_stdout {
        true => command.stdout(terminal).stderr(Stdio::null()),
        false => command.stdout(Stdio::null()).stderr(terminal),
    };
    command.env("TERM", "xterm-256color").env_remove("NO_COLOR");
    let mut child = command.spawn().unwrap();
    drop(command);
    let mut bytes = Vec::new();
    // Once its other side is closed, a terminal gives an error in place of an end.
    let _ = screen.read_to_end(&mut bytes);
    child.wait().unwrap();
    String::from_utf8(bytes).unwrap()
}

#[rstest]
#[case::help("gate --help", true, "Examples:")]
#[case::bad_usage("gate --nonsense", false, "unexpected argument")]
#[case::error(
    "merge a-shard-that-was-never-run-at-all",
    false,
    "holds no results.json"
)]
#[case::finding("coverage", true, "floor-unmeasured: the floor")]
fn text_is_plain_and_fits(#[case] args: &str, #[case] as_stdout: bool, #[case] words: &str) {
    let tree = Tree::package(&[DOUBLE, TEST, "pub mod without_any_function;"]);
    tree.configure("floors.'src/without_any_function.rs' = 100")
        .write("src/without_any_function.rs", "");
    let text = shown(tree.command(args), as_stdout);
    assert!(text.contains(words) && !text.contains('\x1b'), "{text:?}");
    assert_eq!(text.lines().find(|line| line.chars().count() > 80), None);
}
