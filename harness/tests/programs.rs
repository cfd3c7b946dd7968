//! Programs under a supervisor, from a `Command` and from a fork server.

use std::ffi::OsStr;
use std::io;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use ginproof_harness::process::{self, Budget, Exit, ForkServer, Program};
use rstest::rstest;

const SOON: Duration = Duration::from_millis(150);
const DAEMON: &str = "setsid sh -c 'sleep 600 >&- & echo $!'";
/// Three processes, which print their ids.
const FAMILY: &str = "echo $$; setsid sleep 600 & echo $!; sleep 600 & echo $!";

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command.args(["-c", script]);
    command
}

fn program<'a>(path: &'a str, script: &'a str) -> Program<'a> {
    let variables = ["WORD=one two", "PATH=/usr/bin:/bin"];
    Program {
        dir: OsStr::new("/proc"),
        arguments: [path, "-c", script].map(OsStr::new).into(),
        variables: variables.map(OsStr::new).into(),
        locks: 1 << 40,
    }
}

fn serve(server: &mut ForkServer, path: &str, script: &str) -> io::Result<(Exit, String)> {
    let output = server.run(&program(path, script), &Budget::UNLIMITED)?;
    Ok((output.status, output.text()))
}

fn exists(pid: impl ToString) -> bool {
    Path::new("/proc").join(pid.to_string().trim()).exists()
}

#[test]
fn output_and_status_come_through() {
    let output = process::run(&mut shell("echo out; echo err >&2; exit 7")).unwrap();
    assert_eq!([output.stdout, output.stderr], [b"out\n", b"err\n"]);
    assert_eq!(output.status.code(), Some(7));
}

/// The supervisor blocks some of these, and inherits a handler or `SIG_IGN` for others.
#[rstest]
fn a_signal_and_the_status_that_a_shell_gives_it_stay_apart(
    #[values(1, 6, 9, 11, 13, 15, 40)] signal: i32,
) {
    let exit = |script: String| {
        let mut command = Command::new("env");
        command.args(["--default-signal", "sh", "-c", &script]);
        process::run(&mut command).unwrap().status
    };
    let (kill, code) = (format!("ulimit -c 0; kill -{signal} $$"), 128 + signal);
    assert_eq!(exit(kill), Exit::Signal(signal));
    assert_eq!(exit(format!("exit {code}")), Exit::Code(code));
}

#[test]
fn the_status_of_an_orphan_is_not_the_programs() {
    let script = "orphan=$(true & echo $!); while [ -e /proc/$orphan ]; do :; done; exit 7";
    let output = process::run(&mut shell(script)).unwrap();
    assert_eq!(output.status, Exit::Code(7));
}

#[test]
fn a_program_that_outlasts_its_limit_has_hung() {
    let output = process::run_at_most(&mut shell("sleep 600"), SOON).unwrap();
    assert_eq!(output.status, Exit::Hung);
    assert!(output.usage.wall >= SOON);
}

#[test]
fn a_missing_program_is_an_error() {
    let error = process::run(&mut Command::new("/no/such/program")).unwrap_err();
    assert_eq!(error.kind(), io::ErrorKind::NotFound);
}

#[test]
fn a_daemon_in_its_own_session_ends_with_the_program() {
    assert!(!exists(process::run(&mut shell(DAEMON)).unwrap().text()));
    let mut server = ForkServer::start(100).unwrap();
    assert!(!exists(serve(&mut server, "/bin/sh", DAEMON).unwrap().1));
}

#[test]
fn unwinding_ends_a_running_program_and_its_children() {
    let unwound = std::panic::catch_unwind(|| {
        process::run_sampled(&mut shell(&format!("{FAMILY}; wait")), |processes, _| {
            if processes.len() >= 3 {
                std::panic::resume_unwind(Box::new(processes.to_vec()));
            }
        })
    });
    let processes: Box<Vec<process::Process>> = unwound.unwrap_err().downcast().unwrap();
    assert!(!processes.iter().any(|process| exists(process.pid)));
}

#[test]
fn only_the_end_of_long_output_is_kept() {
    let mut server = ForkServer::start(100).unwrap();
    let (_, text) = serve(&mut server, "/bin/sh", "seq 100000").unwrap();
    assert!(text.len() <= 201 && text.ends_with("99999\n100000\n"));
}

#[test]
fn each_program_of_a_server_has_its_own_setting_status_and_output() {
    let mut server = ForkServer::start(100).unwrap();
    let mut run = |script| serve(&mut server, "/bin/sh", script).unwrap();
    let script = r#"cat; echo "$WORD$HOME"; pwd >&2; exit 7"#;
    assert_eq!(run(script), (Exit::Code(7), "one two\n/proc\n".into()));
    assert_eq!(run("kill -15 $$"), (Exit::Signal(15), String::new()));
    assert_eq!(run("exit 143"), (Exit::Code(143), String::new()));
    let limited = run("grep -c 1099511627776 self/limits");
    assert_eq!(limited, (Exit::Code(0), "1\n".into()));
}

#[test]
fn a_program_that_cannot_start_is_an_error_and_the_next_one_runs() {
    let mut server = ForkServer::start(0).unwrap();
    let mut error = |path, script| serve(&mut server, path, script).unwrap_err().kind();
    let long = "x".repeat(8 << 20);
    assert_eq!(error("/no/such/program", ""), io::ErrorKind::NotFound);
    assert_eq!(error("/bin/sh", &long), io::ErrorKind::ArgumentListTooLong);
    assert!(serve(&mut server, "/bin/sh", "").unwrap().0.success());
}

#[test]
fn a_server_kills_a_program_over_its_budget_with_its_children() {
    let mut server = ForkServer::start(100).unwrap();
    let budget = Budget {
        processes: 2,
        ..Budget::UNLIMITED
    };
    let script = format!("{FAMILY}; wait");
    let output = server.run(&program("/bin/sh", &script), &budget).unwrap();
    assert_eq!(output.status, Exit::Hung);
    assert!(output.usage.processes > 2 && !output.text().lines().any(exists));
    assert!(serve(&mut server, "/bin/sh", "").unwrap().0.success());
}

/// The program sends the signal that the server gets when it is dropped, or when we die.
#[test]
fn ending_a_server_ends_a_running_program_and_its_children() {
    let mut server = ForkServer::start(100).unwrap();
    let file = tempfile::NamedTempFile::new().unwrap();
    let script = format!(
        "exec >{}; {FAMILY}; kill $PPID; wait",
        file.path().display()
    );
    serve(&mut server, "/bin/sh", &script).unwrap_err();
    drop(server);
    let pids = std::fs::read_to_string(&file).unwrap();
    assert_eq!(Vec::from_iter(pids.lines().map(exists)), [false; 3]);
}
