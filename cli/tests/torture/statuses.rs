//! Exit statuses: which are expected, and which mean that an error was lost.

use rstest::rstest;

use crate::command::text;
use crate::programs::programs;
use crate::{Folder, folder};

/// A shell gives a death by signal N the status 128 + N, but a program may exit with that too.
#[rstest]
fn a_high_exit_status_is_no_signal(folder: Folder, #[values(134, 137, 139)] status: i32) {
    let source = format!(
        "int hipSetDevice(int); int main(void) {{ return hipSetDevice(0) ? {status} : 0; }}"
    );
    std::fs::write(folder.0.path().join("exits.c"), source).unwrap();
    folder.build("cc exits.c -Lhip/lib -lamdhip64");
    let passed = "PASS: calls failed 1, runs 2, findings 0\n";
    folder.torture("-- ./a.out").prints(0, passed);
    let run = folder.torture(&format!("-- sh -c 'exit {status}'"));
    run.notes(&format!("exits with status {status}"));
}

#[rstest]
fn a_signal_is_no_exit_status(folder: Folder) {
    let run = folder.torture("-- sh -c 'kill -TERM $$'");
    run.refuses(3, "died of signal: 15");
}

#[rstest]
fn the_run_with_no_fault_may_have_a_status_that_was_given(programs: Folder) {
    let command = "-- ./program fails_its_own_check";
    let run = programs.torture(&format!("--status 1,2 {command}"));
    run.refuses(3, "exits with status 7");
    let passed = "PASS: calls failed 1, runs 2, findings 0\n";
    let run = programs.torture(&format!("--status 1,7 {command}"));
    run.prints(0, passed);
}

#[rstest]
fn empty_launches_are_counted_and_explain_a_bad_status(programs: Folder) {
    let (command, count) = ("-- ./program checks_a_kernel", "launches that ran empty: 2");
    let refused = programs.torture(command).exits(3);
    refused.notes(count).notes("add --status 7");
    let run = programs.torture(&format!("--status 7 {command}"));
    run.exits(0).shows(count);
    let report = programs.json(&format!("--status 7 {command}"));
    assert_eq!(report["empty_launches"], 2);
}

#[rstest]
fn a_replay_keeps_the_status(folder: Folder) {
    let run = folder.torture("--json --status 7 -- sh -c './subject leak; exit 7'");
    let replay = folder.shell(text(&run.finding("leak")["replay"]));
    replay.exits(1).shows("leak: when call 2");
}

#[rstest]
fn an_ignored_error_fails_on_request(programs: Folder) {
    let _ = programs.torture("--json -- ./program ignores").passes();
    let run = programs.torture("--json --fail-ignored -- ./program ignores");
    let replay = programs.shell(text(&run.finding("ignored-error")["replay"]));
    (replay.exits(1)).shows("hipSetDevice failed, and the command exited with status 0");
    let run = programs.torture("--fail-ignored --allow ignored-error -- ./program ignores");
    run.exits(0).shows("ignored-error (excused)");
    let run = programs.torture("--fail-ignored --status 1 -- ./program ignores");
    run.refuses(2, "cannot be used with");
}

#[rstest]
fn an_error_that_is_retried_or_passed_on_is_not_ignored(
    programs: Folder,
    #[values("retries", "spins 1")] mode: &str,
) {
    let run = programs.torture(&format!("--json --fail-ignored -- ./program {mode}"));
    assert_eq!(run.passes()["calls"], 1);
}
