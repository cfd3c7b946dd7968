//! A run that cannot finish leaves no report, least of all an older run's pass.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::UnixListener;
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use rstest::rstest;

use crate::tree::{DOUBLE, REPORTS, Run, TEST, Tree, UNTESTED};

const OUT: &str = "target/ginproof";

fn with_an_old_pass(source: &[&str]) -> Tree {
    let tree = Tree::package(source);
    for report in REPORTS {
        tree.write(&format!("{OUT}/{report}"), "PASS");
    }
    tree
}

#[rstest]
#[case::broken_build("src/lib.rs", "nonsense", 3)]
#[case::broken_manifest("Cargo.toml", "nonsense", 2)]
fn an_error_removes_the_old_reports_and_nothing_else(
    #[case] file: &str,
    #[case] text: &str,
    #[case] status: i32,
) {
    let tree = with_an_old_pass(&[DOUBLE, TEST]);
    tree.write("target/ginproof/notes.txt", "mine");
    tree.write(file, text);
    tree.text("gate").refuses(status, "nonsense");
    assert_eq!(tree.reports_in(OUT), [""; 0]);
    assert_eq!(tree.read("target/ginproof/notes.txt"), "mine");
}

#[rstest]
fn a_signal_ends_the_tests_too_and_the_next_run_works(
    #[values(libc::SIGINT, libc::SIGKILL)] signal: i32,
) {
    // The test calls us, then waits for an answer that never comes.
    let waits = "#[test] fn waits() {
        if let Ok(mut line) = std::os::unix::net::UnixStream::connect(\"socket\") {
            std::io::Read::read_exact(&mut line, &mut [0]).unwrap();
        }
    }";
    let tree = with_an_old_pass(&[DOUBLE, TEST, waits]);
    let listener = UnixListener::bind(tree.root.join("socket")).unwrap();
    let mut gate = tree.command("coverage");
    gate.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut gate = gate.spawn().unwrap();
    // If the gate ends early, nobody calls; this call then ends the wait, and the test fails.
    let (stderr, socket) = (gate.stderr.take().unwrap(), tree.root.join("socket"));
    let stderr = std::thread::spawn(|| {
        let stderr = std::io::read_to_string(stderr).unwrap();
        drop(std::os::unix::net::UnixStream::connect(socket));
        stderr
    });
    let (mut test, _) = listener.accept().unwrap();

    // SAFETY: the child is not yet reaped, so its id is still its own.
    unsafe { libc::kill(gate.id().cast_signed(), signal) };
    let (status, stderr) = (gate.wait().unwrap(), stderr.join().unwrap());
    assert_eq!(status.signal(), Some(signal), "{stderr}");
    let says_so = stderr.contains("interrupted, so there is no verdict");
    assert_eq!(says_so, signal == libc::SIGINT);
    let limit = std::time::Duration::from_secs(120);
    test.set_read_timeout(Some(limit)).unwrap();
    assert_eq!(test.read(&mut [0]).unwrap(), 0, "the test has ended");
    assert_eq!(tree.reports_in(OUT), [""; 0]);

    drop(listener);
    tree.json("coverage").passes();
}

#[test]
fn a_full_disk_under_the_reports_is_no_pass() {
    let tree = with_an_old_pass(&[DOUBLE, TEST]);
    std::os::unix::fs::symlink("/dev/full", tree.root.join(OUT).join(".ginproof.partial")).unwrap();
    tree.text("coverage").refuses(3, "No space left on device");
    assert_eq!(tree.reports_in(OUT), [""; 0]);
}

#[test]
fn an_output_directory_that_cannot_be_made_is_named() {
    Tree::package(&[DOUBLE, TEST])
        .text("gate --out Cargo.toml/out")
        .refuses(3, "Cargo.toml/out: Not a directory");
}

#[rstest]
fn a_read_only_output_directory_is_named(#[values("gate", "merge s0")] command: &str) {
    let tree = Tree::package(&[DOUBLE, TEST]);
    fs::create_dir(tree.root.join("locked")).unwrap();
    fs::set_permissions(tree.root.join("locked"), Permissions::from_mode(0o555)).unwrap();
    let mut gate = tree.command(&format!("{command} --out locked"));
    Run::of(Tree::without_roots_rights(&mut gate)).refuses(3, "locked: Permission denied");
}

#[test]
fn a_closed_pipe_keeps_the_verdict_but_a_full_disk_does_not() {
    let tree = Tree::package(&[DOUBLE, TEST]);
    let closed = || Stdio::from(std::io::pipe().unwrap().1);
    let _ = Run::of(tree.command("coverage").stdout(closed()).stderr(closed())).exits(0);
    let full = File::options().write(true).open("/dev/full").unwrap();
    Run::of(tree.command("coverage").stdout(full)).refuses(3, "cannot print the report");
    tree.library(&[DOUBLE, UNTESTED, TEST]);
    let _ = Run::of(tree.command("coverage").stdout(closed()).stderr(closed())).exits(1);
}

#[test]
fn two_runs_at_once_each_get_their_own_verdict() {
    let tree = Tree::package(&[DOUBLE, TEST, "pub mod bare;"]);
    tree.configure("floors.src = 100")
        .write("src/bare.rs", UNTESTED);
    std::thread::scope(|threads| {
        threads.spawn(|| tree.json("coverage -f lib.rs").passes());
        tree.json("coverage")
            .finds(&["floor-missed", "function-not-run"]);
    });
}
