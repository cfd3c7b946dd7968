//! What `--allow` excuses, and what must never pass for something that it does.

use rstest::rstest;

use crate::{Folder, folder};

const ALL: &str = "leak,double-free,wrong-free,freed-in-use,use-after-free,race,misuse,not-faked,\
                   idle-hook,crash,abort,hang,unchecked,unsteady,ignored-error";

impl Folder {
    /// The exit status, and the ids of the findings that are not excused.
    fn unexcused(&self, variables: &str, allowed: &str, command: &str) -> (i32, Vec<String>) {
        let line = format!("{variables} ginproof torture --json --allow {allowed} -- {command}");
        let run = self.shell(&line);
        let report = run.object();
        let findings = report["findings"].as_array().unwrap().iter();
        let ids = findings.filter(|it| it["excused"] == false);
        let ids = ids.map(|it| it["id"].as_str().unwrap().into());
        (run.status.unwrap(), ids.collect())
    }

    fn build_sanitized(&self, sanitizers: &str) {
        let cc = format!("cc -g -w -pthread -fsanitize={sanitizers} subject.c");
        self.build(&format!("{cc} -o sanitized -Lhip/lib -lamdhip64"));
    }
}

#[rstest]
#[case("leak", "./subject leak")]
#[case("abort", "./subject asserts")]
#[case("abort", "sh -c './subject give_up || exit 1'")]
#[case("crash", "./subject segfault")]
#[case("unchecked", "./subject vanish")]
#[case("unchecked", "./subject forks_on_error")]
#[case("unsteady", "./subject unsteady")]
fn what_is_named_is_excused(folder: Folder, #[case] id: &str, #[case] command: &str) {
    let run = folder.torture(&format!("--allow {id} -- {command}"));
    run.exits(0).shows(&format!("{id} (excused): "));
}

#[rstest]
#[case("leak", "./subject always_leak")]
#[case("unchecked", "./subject out_of_reach")]
#[case(
    "crash",
    "sh -c 'GINPROOF_HIP=devices=0 ./subject segfault; ./subject clean'"
)]
#[case::the_fault_misses("leak", "./subject leak_when_unsteady")]
fn a_run_with_no_call_failed_is_never_excused(
    folder: Folder,
    #[case] id: &str,
    #[case] command: &str,
) {
    assert_eq!(folder.unexcused("", ALL, command), (1, vec![id.into()]));
}

#[rstest]
fn a_finding_says_why_it_was_not_excused(folder: Folder) {
    let run = folder.torture("--allow leak -- ./subject always_leak");
    run.shows("--allow does not cover a run in which no call");
}

#[rstest]
#[case::in_a_script("sh -c './subject segfault || exit 1'")]
#[case::with_no_stack_left("sh -c 'ulimit -s 1024; ./subject stack_overflow || exit 1'")]
#[case::handled_by_exit("./subject handler_leaves")]
#[case::handled_by_abort("./subject handler_aborts")]
#[case::found_by_the_c_library("sh -c './subject host_double_free 2>/dev/null'")]
fn a_crash_is_neither_an_abort_nor_unchecked(folder: Folder, #[case] command: &str) {
    let outcome = folder.unexcused("", "abort,unchecked", command);
    assert_eq!(outcome, (1, vec!["crash".into()]));
}

#[rstest]
fn an_abort_does_not_stand_for_another_process_that_went_unjudged(folder: Folder) {
    let command = "sh -c './subject vanish || GINPROOF_HIP=devices=0 ./subject give_up'";
    let outcome = folder.unexcused("", "abort", command);
    assert_eq!(outcome, (1, vec!["unchecked".into()]));
}

#[rstest]
fn a_fork_may_die(folder: Folder) {
    assert_eq!(folder.findings("-- ./subject death_test"), [""; 0]);
}

#[rstest]
#[case("address", "", "host_double_free")]
#[case("address", "ASAN_OPTIONS=exitcode=0", "host_double_free")]
#[case(
    "address",
    "ASAN_OPTIONS=abort_on_error=1:log_path=mine",
    "host_double_free"
)]
#[case("address", "ASAN_OPTIONS=detect_leaks=1", "host_leak")]
#[case("leak", "", "host_leak")]
#[case("undefined", "", "overflow")]
#[case("undefined", "", "always_overflow")]
#[case("undefined", "UBSAN_OPTIONS=halt_on_error=1", "overflow")]
#[case("address,undefined", "", "overflow")]
#[case("thread", "", "race")]
fn a_sanitizers_report_is_never_excused(
    folder: Folder,
    #[case] sanitizers: &str,
    #[case] variables: &str,
    #[case] mode: &str,
) {
    folder.build_sanitized(sanitizers);
    // GCC's ThreadSanitizer can't start under every kernel's address randomization.
    let command = format!("setarch -R sh -c './sanitized {mode} 2>/dev/null'");
    let outcome = folder.unexcused(variables, ALL, &command);
    assert_eq!(outcome, (1, vec!["sanitizer".into()]));
}

#[rstest]
fn a_report_is_quoted_even_if_the_command_has_options_of_its_own(folder: Folder) {
    folder.build_sanitized("undefined");
    let run = folder.torture("-- env UBSAN_OPTIONS= ./sanitized overflow");
    assert!(run.stdout.starts_with("sanitizer: when call 1"), "{run:?}");
    run.shows("| subject.c:");
    run.exits(1).shows("signed integer overflow");
}

#[rstest]
fn a_report_that_stops_the_first_run_is_shown(folder: Folder) {
    folder.build_sanitized("address");
    let run = folder.torture("--hip devices=0 -- ./sanitized host_double_free");
    run.refuses(3, "attempting double-free");
}

#[rstest]
#[case("address,undefined")]
#[case("leak")]
fn a_sound_program_passes_under_a_sanitizer(folder: Folder, #[case] sanitizers: &str) {
    folder.build_sanitized(sanitizers);
    let passed = "PASS: calls failed 3, runs 6, findings 0\n";
    folder.torture("-- ./sanitized clean").prints(0, passed);
}
