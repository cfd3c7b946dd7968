//! `ginproof check`, on our proxy and on a small C library that passes for NCCL.
#![cfg(target_arch = "x86_64")]

#[path = "../../shims/tests/library/mock.rs"]
mod mock;

mod command;

use std::path::Path;
use std::process::Command;

use mock::{Mock, wheel};
use serde_json::Value;

/// The mock leaks here, just as NCCL 2.32.3 does.
const KNOWN_LEAK: &str = "--case=a_failure_to_stop_listening_is_reported";

fn ginproof(folder: &Path, arguments: &[&str]) -> (i32, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_ginproof"));
    command::status_and_text(command.current_dir(folder).args(arguments))
}

fn check(mock: &Mock, flags: &[&str]) -> (i32, String) {
    ginproof(
        mock.folder.path(),
        &[&["check", "--library", "libnccl.so.2"], flags].concat(),
    )
}

#[track_caller]
fn assert_says((status, text): (i32, String), expected: i32, parts: &[&str]) {
    let has_all = parts.iter().all(|part| text.contains(part));
    assert!(status == expected && has_all, "status {status}:\n{text}");
}

#[test]
fn our_proxy_passes_every_case_but_the_soak_which_is_not_run() {
    let (status, text) = ginproof(Path::new("/"), &["check", "--json"]);
    let report: Value = serde_json::from_str(&text).unwrap();
    let cases = report["cases"].as_array().unwrap();
    let rest: Vec<_> = cases
        .iter()
        .filter(|case| case["result"] != "passed")
        .collect();
    assert_eq!((status, rest.len(), cases.len() > 140), (0, 1, true));
    assert_eq!(rest[0]["reason"], "it takes minutes; ask with --soak");
}

#[test]
fn a_known_bug_is_a_finding_until_it_is_allowed() {
    let mock = Mock::build(&[]);
    let finding = "\
G13 (known): when the plugin fails to close something, the rest leaks
  at: a_failure_to_stop_listening_is_reported
    leak: 1 heap
      heap#0 (8 B) from call 3, heap.allocate, is still live
  replay: ginproof check --library libnccl.so.2 --case a_failure_to_stop_listening_is_reported

FAIL: 0 passed, 1 show known bugs, 0 failed, 0 not run
";
    let journal = "rma.close_listener(listener#0) -> Timeout (injected)";
    assert_says(
        check(&mock, &[KNOWN_LEAK]),
        1,
        &["NCCL 2.32.3: GIN v14, RMA v16", journal, finding],
    );
    assert_says(
        check(&mock, &[KNOWN_LEAK, "--allow-known"]),
        0,
        &["G13 (known, excused)", "PASS"],
    );
}

#[test]
fn a_known_bug_that_has_gone_fails_the_run() {
    let said = check(&Mock::build(&["-DFIXED"]), &[KNOWN_LEAK, "--allow-known"]);
    assert_says(
        said,
        1,
        &["stale-pin: G13 is pinned on this release, and did not show"],
    );
}

#[test]
fn a_known_bug_excuses_no_other_symptom_of_its_case() {
    let flags = [
        "--case=a_failure_to_disconnect_is_reported",
        "--allow-known",
    ];
    assert_says(
        check(&Mock::build(&[]), &flags),
        1,
        &["P1: crash: the process crashed with SIGSEGV"],
    );
}

#[test]
fn junit_has_each_case_and_a_failure_exactly_when_the_run_fails() {
    let mock = Mock::build(&[]);
    let junit = |flags: &[&str], status, parts: &[&str]| {
        let (actual, _) = check(&mock, &[flags, &["--junit=j.xml"]].concat());
        let xml = std::fs::read_to_string(mock.folder.path().join("j.xml")).unwrap();
        assert_says((actual, xml), status, parts);
    };
    let name = r#"name="a_failure_to_stop_listening_is_reported""#;
    let (failed, passed) = (r#"tests="1" failures="1""#, r#"tests="1" failures="0""#);
    junit(&[KNOWN_LEAK], 1, &[failed, name, r#"<failure type="G13""#]);
    junit(
        &[KNOWN_LEAK, "--allow-known"],
        0,
        &[passed, name, "<skipped"],
    );
    let crashes = "--case=a_failure_to_disconnect_is_reported";
    junit(&[crashes, "--allow-known"], 1, &[r#"<failure type="P1""#]);
    junit(&["--case=gdrcopy"], 3, &[failed, "no case ran"]);
}

#[test]
fn another_release_is_untested_and_has_no_known_bugs() {
    for other in ["-DVERSION=23300", "-DRMA=\"17\""] {
        let said = check(&Mock::build(&[other]), &[KNOWN_LEAK, "--allow-known"]);
        assert_says(said, 1, &["\nuntested: ", "\nG13: when the plugin"]);
    }
}

#[test]
fn a_cuda_call_that_is_not_faked_is_named() {
    let said = check(&Mock::build(&["-DLAUNCHES"]), &["--case=strong_and_va"]);
    assert_says(said, 1, &["\nunfaked: cudaLaunchKernel is not faked\n"]);
}

#[test]
fn a_random_run_that_goes_wrong_is_saved_and_its_replay_line_works() {
    let mock = Mock::build(&[]);
    std::fs::write(
        mock.folder.path().join("my.whl"),
        wheel(&[("libnccl.so.2", &mock.bytes())]),
    )
    .unwrap();
    let flags = [
        "check",
        "--library=my.whl",
        "--case=random",
        "--seed=9",
        "--out=my out",
        "--json",
    ];
    let report: Value = serde_json::from_str(&ginproof(mock.folder.path(), &flags).1).unwrap();
    let line = report["findings"][0]["replay"].as_str().unwrap();
    assert_eq!(
        line,
        "ginproof replay --library my.whl './my out/seed-9.jsonl'"
    );
    let words = shell_words::split(line).unwrap();
    let words: Vec<_> = words[1..].iter().map(String::as_str).collect();
    assert_says(
        ginproof(mock.folder.path(), &words),
        1,
        &["crash: the process crashed with SIGSEGV"],
    );

    let said = check(&mock, &["--case=random", "--out=my.whl"]);
    assert_says(
        said,
        1,
        &["cannot save ./my.whl/seed-0.jsonl", "--seed 0 --runs 1"],
    );
}

#[test]
fn nothing_to_run_is_no_pass() {
    let mock = Mock::build(&[]);
    assert_says(
        check(&mock, &["--case=gdrcopy"]),
        3,
        &["no case ran", "it needs GDRCopy"],
    );
    assert_says(
        check(&mock, &["--case=zebra"]),
        2,
        &["no case has \"zebra\""],
    );
    let short = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/../suites/traces/short-21.jsonl"
    );
    let said = ginproof(
        mock.folder.path(),
        &["replay", "--library=libnccl.so.2", short],
    );
    assert_says(said, 3, &["it needs short descriptors"]);
}

#[test]
fn a_flag_that_would_have_no_effect_is_refused() {
    let mock = Mock::build(&[]);
    for (flags, cause) in [
        (&["--case=G8", "--soak"][..], "ask for a_ring_outlasts"),
        (&["--case=G8", "--runs=9"], "ask for random_runs"),
        (&["--case=G8", "--seed=9"], "ask for random_runs"),
        (&["--ranks=4"], "cannot be used with"),
        (&["--strict"], "cannot be used with"),
        (&["--kernels=k.so"], "cannot be used with"),
    ] {
        assert_says(check(&mock, flags), 2, &[cause]);
    }
    for flags in [
        ["--runtime", "--gpu"],
        ["--runtime", "--runs=9"],
        ["--plugin=shm", "--kernels=k"],
    ] {
        let said = ginproof(Path::new("/"), &[&["check"], &flags[..]].concat());
        assert_says(said, 2, &["cannot be used with"]);
    }
}

#[test]
fn a_file_that_cannot_be_checked_is_refused_by_name() {
    assert_says(
        check(&Mock::build(&["-s"]), &[]),
        2,
        &["error: libnccl.so.2 is stripped"],
    );
    let said = check(&Mock::build(&["-DCRASH_ON_LOAD"]), &[]);
    assert_says(
        said,
        2,
        &["libnccl.so.2 cannot be loaded: the process crashed with SIGABRT"],
    );
}

#[test]
fn a_runtime_that_cannot_be_had_is_never_a_pass() {
    let (status, said) = ginproof(Path::new("/"), &["check", "--runtime", "absent.so"]);
    let expected = match cfg!(feature = "hw") {
        true => (2, "no HIP library could be loaded"),
        false => (3, "--features hw"),
    };
    assert!(status == expected.0 && said.contains(expected.1), "{said}");
}
