//! Signals in the middle of a mutant, and the flags that set its limits.

use std::io::Read;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rstest::rstest;

use crate::tree::Tree;

const YES: &str = "pub fn yes() -> bool { true }\n";

#[rstest]
// The woven engine takes a short look at a test before it waits for it.
#[case::ctrl_c("woven", libc::SIGINT, 2)]
#[case::killed("woven", libc::SIGKILL, 2)]
#[case::killed_in_cargo_mutants("stock", libc::SIGKILL, 1)]
fn a_signal_leaves_no_mutant_and_no_child_and_the_next_run_works(
    #[case] engine: &str,
    #[case] signal: i32,
    #[case] calls: usize,
) {
    let tree = Tree::empty();
    let socket = tree.root.with_file_name("socket");
    // With the mutant on, a child in a session of its own holds a line to us until we hang up.
    let test = format!(
        r#"#[test] fn t() {{
            if yes() {{ return }}
            let line = std::os::unix::net::UnixStream::connect({socket:?}).unwrap();
            let mut child = std::process::Command::new("setsid");
            child.arg("cat").stdin(std::os::fd::OwnedFd::from(line)).status().unwrap();
        }}"#
    );
    let library = [YES, &test].concat();
    tree.configure("").write("src/lib.rs", &library);
    let listener = UnixListener::bind(&socket).unwrap();
    let mut sweep = tree.command(&format!("mutants --timeout 600 --engine {engine}"));
    sweep.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut sweep = sweep.spawn().unwrap();
    // If the sweep ends early, these calls end our wait, and the test fails.
    let said = sweep.stderr.take().unwrap();
    let said = std::thread::spawn(move || {
        let said = std::io::read_to_string(said).unwrap();
        (0..calls).for_each(|_| drop(UnixStream::connect(&socket)));
        said
    });
    let lines = Vec::from_iter(listener.incoming().take(calls).map(Result::unwrap));
    let mut line = &lines[calls - 1];

    // SAFETY: the child is not yet reaped, so its id is still its own.
    unsafe { libc::kill(sweep.id().cast_signed(), signal) };
    let (status, said) = (sweep.wait().unwrap(), said.join().unwrap());
    assert_eq!(status.signal(), Some(signal), "{said}");
    line.set_read_timeout(Some(Duration::from_secs(120)))
        .unwrap();
    assert_eq!(line.read(&mut [0]).unwrap(), 0, "the child has ended");
    assert_eq!(tree.read("src/lib.rs"), library);

    drop(listener);
    let next = tree.json("mutants").passes();
    assert_eq!(next["total"]["mutants"]["caught"], 1);
}

#[test]
fn the_flags_set_the_limits_on_memory_and_processes() {
    // Left alone, both tests pass in the end.
    let tests = r#"pub fn calm() -> bool { true }
        #[test] fn eats() {
            if !yes() {
                let _held = std::hint::black_box(vec![1u8; 64 << 20]);
                std::thread::sleep(std::time::Duration::from_secs(200));
            }
        }
        #[test] fn forks() {
            if !calm() {
                let script = "for i in 1 2 3 4 5 6 7 8; do sleep 200 & done; wait";
                std::process::Command::new("sh").args(["-c", script]).status().unwrap();
            }
        }"#;
    let tree = Tree::package(&[YES, tests]);
    tree.json("mutants --max-memory 32 --max-processes 4 --timeout 100")
        .passes();
    let results = tree.read("target/ginproof/results.json");
    assert!(results.contains("MiB of memory") && results.contains(" processes"));
}
