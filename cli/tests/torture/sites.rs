//! Which calls are failed, with which errors, and how a replay names them.

use rstest::rstest;
use serde_json::json;

use crate::Folder;
use crate::command::text;
use crate::programs::programs;

#[rstest]
#[case(2, "once:2:hipErrorOutOfMemory")]
#[case(999, "once:2:hipErrorUnknown")]
fn a_leak_that_needs_one_error_is_replayed_with_it(
    programs: Folder,
    #[case] error: u32,
    #[case] fault: &str,
) {
    let command = format!("-- ./program leaks_for_one_error {error}");
    let leak = programs
        .torture(&format!("--json {command}"))
        .finding("leak");
    let replay = format!("ginproof torture --fault {fault} {command}");
    assert_eq!(leak["replay"], replay);
    programs.shell(&replay).exits(1).shows(&replay);
    // A fault with no error means hipErrorUnknown.
    let bare = programs.torture(&format!("--fault once:2 {command}"));
    assert_eq!(bare.status, Some(i32::from(error == 999)));
}

#[rstest]
#[case::first("", 1, true)]
#[case::second("", 2, true)]
#[case::in_between("", 4, false)]
#[case::last("", 6, true)]
#[case("--per-site 4", 4, true)]
#[case("--per-site 4", 6, false)]
#[case("--every-call", 5, true)]
fn the_rounds_of_a_loop_are_failed_as_asked(
    programs: Folder,
    #[case] flags: &str,
    #[case] round: usize,
    #[case] is_found: bool,
) {
    let found = programs.findings(&format!("{flags} -- ./program leaks_in_one_round {round}"));
    let leak = format!("leak: when call {}, hipMemset, fails", 3 * round - 1);
    assert_eq!(found, Vec::from_iter(is_found.then_some(leak)));
}

#[rstest]
fn more_calls_cost_no_more_runs_and_the_report_says_what_was_left(programs: Folder) {
    let expected = "not run:
  repeats of a call site: 997 (the first, second and last were failed; --every-call fails all)

PASS: calls failed 3, runs 4, findings 0\n";
    let run = programs.torture("-- ./program spins 1000");
    run.prints(0, expected);
}

#[rstest]
fn only_a_sweep_of_every_call_has_a_limit(programs: Folder) {
    let command = "-- ./program spins 100001";
    let run = programs.torture(&format!("--every-call {command}"));
    run.refuses(3, "more than 100000 HIP calls");
    assert_eq!(
        programs.json(&format!("--per-site 1 {command}"))["calls"],
        1
    );
}

#[rstest]
fn a_wrapper_is_a_site_for_each_of_its_callers(programs: Folder) {
    let report = programs.torture("--json -- ./program two_callers").passes();
    assert_eq!(report["calls"], 6);
}

#[rstest]
fn threads_that_poll_pass(programs: Folder) {
    let report = programs.torture("--json -- ./program threads").passes();
    assert_eq!(report["calls"], 18);
}

#[rstest]
fn a_leak_on_a_thread_is_replayed_by_its_site(programs: Folder) {
    let run = programs.torture("--json -- ./program threads 1");
    let leak = run.finding("leak");
    let fault = text(&leak["replay"]).split(' ').nth(3).unwrap();
    assert!(fault.ends_with(".1:hipErrorOutOfMemory"), "{fault}");
    let replayed = programs.shell(text(&leak["replay"])).exits(1);
    replayed.shows("hipMemsetAsync, fails").shows(fault);
    let alone = format!("GINPROOF_HIP_FAULT={fault} LD_LIBRARY_PATH=hip/lib ./program threads 1");
    programs.shell(&alone).exits(1).notes("leak: dev#");
}

#[rstest]
fn processes_that_overlap_are_each_failed(programs: Folder) {
    let command = "sh -c './program threads_take_another_path 1 & ./program spins 1; wait'";
    programs.build("touch ran");
    assert_eq!(
        programs.torture(&format!("--json -- {command}")).passes()["calls"],
        2
    );
    let command = "sh -c './program spins 1 & ./program spins 2 & ./program spins 2; wait'";
    let report = programs.torture(&format!("--json -- {command}")).passes();
    assert_eq!(
        (&report["calls"], &report["not_run"]),
        (&json!(5), &json!([]))
    );
}

#[rstest]
#[case("polls_less_later", 1)]
#[case("threads_take_another_path 1", 2)]
fn a_call_that_timing_may_keep_away_is_listed_as_not_run(
    programs: Folder,
    #[case] mode: &str,
    #[case] count: usize,
) {
    let run = programs.torture(&format!("-- ./program {mode}")).exits(0);
    run.shows(&format!("  calls that did not come again: {count}\n"));
}

#[rstest]
fn a_sweep_that_failed_no_call_is_no_pass(programs: Folder) {
    let run = programs.torture("--json -- ./program threads_take_another_path");
    assert_eq!(run.finds(&["unsteady"])["calls"], 0);
}

#[rstest]
fn a_program_that_reads_the_journal_gets_one(programs: Folder) {
    let run = programs.torture("--json -- ./program reads_the_journal_on_an_error");
    assert_eq!(run.passes()["calls"], 1);
}
