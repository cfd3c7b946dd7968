//! Signals in the middle of a mutant, and the flags that set its limits.

use std::io::Read;
use std::os::unix::net::{UnixListener, UnixStream};
use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;
use std::time::Duration;

use rstest::rstest;

use crate::command::text;
use crate::tree::{Tree, YES};

#[rstest]
// The woven engine takes a short look at a test before it waits for it.
#[case::ctrl_c("woven", libc::SIGINT, 2)]
#[case::killed("woven", libc::SIGKILL, 2)]
#[case::killed_in_a_rebuild("stock", libc::SIGKILL, 1)]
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
    let mut run = tree.command(&format!("mutants --timeout 600 --engine {engine}"));
    run.stdout(Stdio::null()).stderr(Stdio::piped());
    let mut run = run.spawn().unwrap();
    // If the run ends early, these calls end our wait, and the test fails.
    let stderr = run.stderr.take().unwrap();
    let stderr = std::thread::spawn(move || {
        let stderr = std::io::read_to_string(stderr).unwrap();
        (0..calls).for_each(|_| drop(UnixStream::connect(&socket)));
        stderr
    });
    let lines = Vec::from_iter(listener.incoming().take(calls).map(Result::unwrap));
    let mut line = &lines[calls - 1];

    // SAFETY: the child is not yet reaped, so its id is still its own.
    unsafe { libc::kill(run.id().cast_signed(), signal) };
    let (status, stderr) = (run.wait().unwrap(), stderr.join().unwrap());
    assert_eq!(status.signal(), Some(signal), "{stderr}");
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

#[test]
fn two_tests_that_share_a_port_do_not_kill_each_others_survivors() {
    // The first and the last test never meet in a plain run. Nothing checks `checksum`.
    let tree = Tree::empty();
    let source = r#"pub fn serve(x: u32) -> u32 { x * 2 }
        pub fn one() -> bool { true }
        pub fn checksum(a: u32) -> u32 { a.rotate_left(3) }
        pub fn two() -> bool { true }
        pub fn three() -> bool { true }
        pub fn four() -> bool { true }
        #[cfg(test)]
        mod tests {
            use super::*;
            fn work(ms: u64) { std::thread::sleep(std::time::Duration::from_millis(ms)) }
            fn bind() -> std::fs::File {
                let port = std::fs::File::create(PORT).unwrap();
                port.try_lock().expect("address in use");
                port
            }
            #[test] fn a_server() { let _port = bind(); work(200); assert_eq!(serve(3), 6) }
            #[test] fn m() { work(200); assert!(one() && two() && three() && four()) }
            #[test] fn z_client() { work(30); let _port = bind(); checksum(1); }
        }"#;
    let port = format!("{:?}", tree.root.with_file_name("port"));
    tree.configure("")
        .write("src/lib.rs", source.replace("PORT", &port));
    tree.json("mutants --jobs 2 --operators cargo-mutants")
        .finds(&["mutant-survived"; 2]);
    let survivors = ["0", "1"].map(|it| format!("replace checksum -> u32 with {it}"));
    assert_eq!(tree.survivors(), survivors);
}

#[test]
fn a_verdict_that_changes_from_run_to_run_says_so() {
    let tree = Tree::empty();
    let mark = tree.root.with_file_name("mark");
    let racy =
        format!("#[test] fn racy() {{ assert!(yes() || std::fs::create_dir({mark:?}).is_err()) }}");
    tree.configure("").library(&[YES, &racy]);
    let finding = tree.json("mutants").finding("mutant-survived");
    assert!(text(&finding["detail"]).contains("changes from run to run: tiny racy"));
}

#[test]
fn the_example_in_the_help_selects_all_mutants_of_its_function_and_no_other() {
    let tree = Tree::package(&["pub struct Ring;
        impl Ring {
            pub fn poll(a: bool) -> bool { !a }
            pub fn poll_all() -> bool { true }
        }"]);
    let help = tree.text("mutants --help").exits(0).stdout;
    let example = help.lines().find(|line| line.contains("Ring::poll"));
    let args = example.unwrap().trim().strip_prefix("ginproof ").unwrap();
    let report = tree.json(args).exits(1).object();
    assert_eq!(report["summary"], "0 of 3 mutants caught");
}
