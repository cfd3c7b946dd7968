//! `ginproof check`, on our proxy and on a small C library that passes for NCCL.
#![cfg(target_arch = "x86_64")]

mod command;
#[path = "../../shims/tests/library/mock.rs"]
mod mock;

use command::{Run, attributes, shell, text};
use mock::{Mock, wheel};
use rstest::rstest;

/// The mock leaks here, just as NCCL 2.32.3 does.
const KNOWN_LEAK: &str = "--case=a_failure_to_stop_listening_is_reported";
const CRASH: &str = "--case=a_failure_to_disconnect_is_reported --allow-known";

fn check(mock: &Mock, flags: &str) -> Run {
    let line = format!("ginproof check --library libnccl.so.2 {flags}");
    shell(&mock.folder, &line)
}

fn allowing_the_leak(mock: &Mock) -> Run {
    check(mock, &format!("{KNOWN_LEAK} --allow-known"))
}

#[test]
fn our_proxy_passes_every_case_but_the_soak_which_is_not_run() {
    let report = shell("/", "ginproof check --json").passes();
    let cases = report["cases"].as_array().unwrap();
    let rest = Vec::from_iter(cases.iter().filter(|case| case["result"] != "passed"));
    assert_eq!((rest.len(), cases.len() > 140), (1, true));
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
    let run = check(&mock, KNOWN_LEAK).exits(1);
    run.shows("NCCL 2.32.3: GIN v14, RMA v16").shows(finding);
    run.shows("rma.close_listener(listener#0) -> Timeout (injected)");
    let run = allowing_the_leak(&mock).exits(0);
    run.shows("G13 (known, excused)").shows("PASS");
}

#[test]
fn a_known_bug_that_has_gone_fails_the_run() {
    let run = allowing_the_leak(&Mock::build(&["-DFIXED"])).exits(1);
    run.shows("stale-pin: G13 is a known bug of this release, and did not show");
}

#[test]
fn a_known_bug_excuses_no_other_symptom_of_its_case() {
    let run = check(&Mock::build(&[]), CRASH).exits(1);
    run.shows("P1: crash: the process crashed with SIGSEGV");
}

#[test]
fn junit_has_each_case_and_a_failure_exactly_when_the_run_fails() {
    let mock = Mock::build(&[]);
    let junit = |flags: &str, status, failures: &[&str]| {
        let _ = check(&mock, &format!("{flags} --junit=j.xml")).exits(status);
        let xml = std::fs::read_to_string(mock.folder.path().join("j.xml")).unwrap();
        assert_eq!(attributes(&xml, "failure", "type"), failures);
        let names = attributes(&xml, "testcase", "name");
        (names.join(" "), xml.contains("<skipped"))
    };
    let name = String::from("a_failure_to_stop_listening_is_reported");
    assert_eq!(junit(KNOWN_LEAK, 1, &["G13"]), (name.clone(), false));
    let allowed = format!("{KNOWN_LEAK} --allow-known");
    assert_eq!(junit(&allowed, 0, &[]), (name, true));
    junit(CRASH, 1, &["P1", "stale-pin"]);
    let (name, _) = junit("--case=gdrcopy", 3, &["no-verdict"]);
    assert!(name.starts_with("no case ran"), "{name}");
    junit(&allowed, 0, &[]);
    junit("--runs x", 2, &["no-verdict"]);
}

#[rstest]
fn another_release_is_untested_and_has_no_known_bugs(
    #[values("-DVERSION=23300", "-DRMA=\"17\"")] other: &str,
) {
    let run = allowing_the_leak(&Mock::build(&[other])).exits(1);
    run.shows("\nuntested: ").shows("\nG13: when the plugin");
}

#[test]
fn a_cuda_call_that_is_not_faked_is_named() {
    let run = check(&Mock::build(&["-DLAUNCHES"]), "--case=strong_and_va").exits(1);
    run.shows("\nunfaked: cudaLaunchKernel is not faked\n");
}

#[test]
fn a_random_run_that_goes_wrong_is_saved_and_its_replay_line_works() {
    let mock = Mock::build(&[]);
    let wheel = wheel(&[("libnccl.so.2", &mock.bytes())]);
    std::fs::write(mock.folder.path().join("my.whl"), wheel).unwrap();
    let line = "ginproof check --library=my.whl --case=random --seed=9 '--out=my out' --json";
    let report = shell(&mock.folder, line).object();
    let replay = "ginproof replay --library my.whl './my out/seed-9.jsonl'";
    assert_eq!(text(&report["findings"][0]["replay"]), replay);
    let run = shell(&mock.folder, replay).exits(1);
    run.shows("crash: the process crashed with SIGSEGV");

    let run = check(&mock, "--case=random --out=my.whl").exits(1);
    run.shows("cannot save ./my.whl/seed-0.jsonl");
    run.shows("--seed 0 --runs 1");
}

#[test]
fn nothing_to_run_is_no_pass() {
    let mock = Mock::build(&[]);
    let run = check(&mock, "--case=gdrcopy").exits(3);
    run.notes("no case ran").notes("it needs GDRCopy");
    check(&mock, "--case=zebra").refuses(2, "no case has \"zebra\"");
    let line = "ginproof replay --library=libnccl.so.2 \
                \"$CARGO_MANIFEST_DIR/../suites/traces/short-21.jsonl\"";
    shell(&mock.folder, line).refuses(3, "it needs short descriptors");
}

#[test]
fn a_flag_that_would_have_no_effect_is_refused() {
    let mock = Mock::build(&[]);
    check(&mock, "--case=G8 --soak").refuses(2, "ask for a_ring_outlasts");
    check(&mock, "--case=G8 --runs=9").refuses(2, "ask for random_runs");
    check(&mock, "--case=G8 --seed=9").refuses(2, "ask for random_runs");
    for flag in ["--ranks=4", "--strict", "--kernels=k.so"] {
        check(&mock, flag).refuses(2, "cannot be used with");
    }
    for flags in [
        "runtime --gpu",
        "runtime --runs=9",
        "plugin=shm --kernels=k",
    ] {
        shell("/", &format!("ginproof check --{flags}")).refuses(2, "cannot be used with");
    }
}

#[test]
fn a_file_that_cannot_be_checked_is_refused_by_name() {
    check(&Mock::build(&["-s"]), "").refuses(2, "error: libnccl.so.2 is stripped");
    let cause = "libnccl.so.2 cannot be loaded: the process crashed with SIGABRT";
    check(&Mock::build(&["-DCRASH_ON_LOAD"]), "").refuses(2, cause);
}

#[test]
fn a_runtime_that_cannot_be_had_is_never_a_pass() {
    let run = shell("/", "ginproof check --runtime absent.so");
    match cfg!(feature = "hw") {
        true => run.refuses(2, "no HIP library could be loaded"),
        false => run.refuses(3, "--features hw"),
    }
}
